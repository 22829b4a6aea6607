/** What the compiler knows of an agent from its options. Nothing here exists at run time. */

import type { ApprovalDecision, ApprovalRequest } from "../protocol/events.js";
import type { Prompt, TurnState } from "../protocol/record.js";
import type { AgentSession } from "../protocol/session.js";
import type { MaybePromise } from "../support/async.js";
import type { Json, JsonObject } from "../support/json.js";
import type { SessionInput, Tool } from "./tool.js";

/** A call that an agent can make. `arguments` are as the model wrote them, and `parsed` as the tool gets them. */
export interface CallType<Name = string, Given = JsonObject, Parsed = Given, Result = unknown> {
  name: Name;
  arguments: Given;
  parsed: Parsed;
  result: Result;
}

type SomeCall = CallType<string, unknown>;

/**
 * What the compiler knows of one agent. `calls` and `inputs` are unions that include those of its subagents and
 * handoffs.
 */
export interface AgentTypes {
  name: string;
  /** The typed answer, as JSON. */
  output: unknown;
  calls: SomeCall;
  inputs: SessionInput;
}

export type TypesOf<Member> = Member extends { _types?: infer Types extends AgentTypes } ? Types : AgentTypes;

export type CallOf<T> =
  T extends Tool<infer Args, infer Result, infer Name, infer Given>
    ? unknown extends Args
      ? CallType<Name>
      : CallType<Name, unknown extends Given ? Args : Given, Args, Result>
    : never;

/** Values by name, for the inputs whose names are known. */
export type InputValues<Inputs extends SessionInput> = {
  [Input in Inputs as string extends Input["name"] ? never : Input["name"]]: Exclude<Input["_given"], undefined>;
};

/** Removes `undefined` from the type, since a model writes JSON. */
type AsJson<T> = unknown extends T
  ? Json
  : T extends Json
    ? T
    : { [Key in keyof T]: AsJson<Exclude<T[Key], undefined>> };

type KeysOf<Args> = Args extends unknown ? (string extends keyof Args ? never : keyof Args) : never;

/**
 * One tool's arguments, plus the other tools' as optional fields, so that a hook can read any field without checking
 * the tool's name first. The added fields have the type `null`, since with `never` the object would not count as JSON.
 */
type Among<Args, All> = Extract<AsJson<Args>, JsonObject> & {
  [Key in Exclude<KeysOf<All>, keyof Args>]?: null;
};

/**
 * A union with one member for each tool, so that checking `name` narrows `arguments`. If the compiler does not know
 * every tool's name, `arguments` is any JSON object.
 */
export type NamedCall<Calls extends SomeCall, Each extends SomeCall = Calls> = string extends Calls["name"]
  ? { name: string; arguments: JsonObject }
  : Each extends unknown
    ? { name: Each["name"]; arguments: Among<Each["arguments"], Calls["arguments"]> }
    : never;

/**
 * The arguments that an approver sees: after the schema's defaults and transforms, unless those give something that is
 * not JSON.
 */
type Shown<Call extends SomeCall> = Call["parsed"] extends JsonObject ? Call["parsed"] : Call["arguments"];

type NamedRequest<Calls extends SomeCall, Each extends SomeCall = Calls> = string extends Calls["name"]
  ? { tool: string; arguments: JsonObject }
  : Each extends unknown
    ? { tool: Each["name"]; arguments: Among<Shown<Each>, Calls["arguments"]> }
    : never;

/** A run's options, with an `onApproval` in which `tool` narrows `arguments`. */
export type WithApprovals<Options, Calls extends SomeCall> = Omit<Options, "onApproval"> & {
  onApproval?:
    | ((
        request: Omit<ApprovalRequest, "tool" | "arguments"> & NamedRequest<Calls> & { id: string },
        signal: AbortSignal,
      ) => MaybePromise<ApprovalDecision | undefined>)
    | undefined;
};

/** The methods of a session that take a run's options. */
export interface TypedRuns<Options, State = TurnState> {
  run(prompt: Prompt, options?: Options): ReturnType<AgentSession["run"]>;
  runToCompletion(prompt: Prompt, options?: Options): Promise<State>;
  resume(options?: Options): ReturnType<AgentSession["run"]>;
  resumeToCompletion(options?: Options): Promise<State>;
  retry(options?: Options): Promise<State>;
}
