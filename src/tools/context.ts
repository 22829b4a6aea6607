import type { ApprovalRequest } from "../protocol/events.js";
import type { HistoryEntry, Usage } from "../protocol/record.js";
import type { Json } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import type { Secrets } from "../support/secrets.js";
import type { Workspace } from "../workspace/workspace.js";
import { type Infer, SCHEMA, type Schema } from "./schemas/schema.js";

/** What tools, hooks and permission checks all know. */
export interface SessionContext {
  readonly sessionId: string;
  /** Aborts when the turn is cancelled or out of time, and for a tool when its own timeout passes. */
  readonly signal: AbortSignal;
  /** The conversation so far. Read it; do not keep or change it. */
  readonly history: readonly HistoryEntry[];
  /** The session's sandbox, if the agent has one. */
  readonly workspace: Workspace | undefined;
  /** Hides the agent's keys in text. A tool that cuts text must do that first. */
  readonly secrets: Secrets;
  /** Reads a session input. List it under `inputs` too, so that a missing one fails at the start. */
  input<Value>(input: SessionInput<Value>): Value;
}

export interface Question {
  name: string;
  input: Json;
  /** Finds the question again when the tool runs again. By default it is found by name and input. */
  key?: string | undefined;
  /** An answer that does not fit is refused, and the callback stays open. */
  answerSchema?: Schema | undefined;
  /**
   * Whether the tool may run again from its start to collect the answer, which lets the turn park.
   * Defaults to the tool's `idempotent`. Otherwise a question that no handler answers fails with a `ToolError`.
   */
  replay?: boolean | undefined;
}

export interface ToolContext extends SessionContext {
  /** Unique, and the same when a call runs again after a crash: a good idempotency key. */
  readonly callId: string;
  /** What the approver saw, if this call needed approval. */
  readonly approved: ApprovalRequest | undefined;
  /** Shows the host how the call is going. Each update replaces the last, and none is stored. */
  progress(update: unknown): void;
  /**
   * Reports all that this call has used elsewhere so far, earlier attempts included.
   * It counts towards the turn's limits, and throws a `ToolError` past one.
   */
  spent(total: Usage): void;
  /** Opens a callback and waits for its answer. If the turn parks, this rejects: let the error pass. */
  ask(question: Question): Promise<Json>;
}

/** A value fixed when a session starts. Tools and hooks read it; the model neither sees nor sets it. */
export interface SessionInput<Value = unknown> {
  readonly name: string;
  readonly schema: Schema | undefined;
  /** Carries the type only. */
  readonly _value?: Value;
}

export function sessionInput<S extends Schema>(options: { name: string; schema: S }): SessionInput<Infer<S>>;
export function sessionInput<Value = string>(options: { name: string }): SessionInput<Value>;
export function sessionInput(options: { name: string; schema?: Schema }): SessionInput {
  checkOptions("sessionInput()", options, { name: is.TEXT, schema: SCHEMA }, { required: ["name"] });
  return { name: options.name, schema: options.schema };
}

export const SESSION_INPUTS: is.Rule = is.listOf(
  is.rule("made by sessionInput()", (input) => is.TEXT.accepts((input as SessionInput | null)?.name)),
);

/** Unwinds a call that waits on callbacks, leaving it open in the record. */
export class Parked extends Error {
  override name = "Parked";
  readonly callbackIds: readonly string[];

  constructor(callbackIds: readonly string[]) {
    super("The call waits for an answer. Let this error pass, and the call will run again once there is one.");
    this.callbackIds = callbackIds;
  }
}
