import type { Json, JsonObject } from "../support/json.js";
import type { Patch } from "./patches.js";
import type { TaskState } from "./record.js";

/** A question that a turn waits on: an approval, a client tool or a sign-in. */
export type Callback = {
  id: string;
  name: string;
  input: Json;
  /** Ids of the tool calls that it is nested in, outermost first. */
  path: string[];
};

/** A change to the record, as patches to give to `applyPatches`. */
export type HistoryUpdateEvent = { type: "history_update"; payload: { task_id: string; patches: Patch[] } };
/** Tells that the turn has opened a callback, and waits for its answer. */
export type CallbackCallEvent = { type: "callback_call"; payload: Callback };
/**
 * The state in which a run left its turn. Always a run's last event. A `running` output means that the turn is parked
 * and can be resumed.
 */
export type TaskResultEvent = { type: "task_result"; payload: { task_id: string; result: TaskState } };
/** One event of a run's stream. */
export type TaskEvent = HistoryUpdateEvent | CallbackCallEvent | TaskResultEvent;

/** The name of every approval callback. The dot keeps it apart from tool names. */
export const APPROVAL = "agent.approval";

/** Whether the callback asks for permission to run a tool call. */
export function isApproval(callback: Callback): callback is Callback & { input: ApprovalRequest } {
  return callback.name === APPROVAL;
}

/** The roles that whoever answers a callback must have. If there are none, the session's own user answers it. */
export function rolesFor({ name, input }: Pick<Callback, "name" | "input">): readonly string[] {
  return (name === APPROVAL && (input as ApprovalRequest).roles) || [];
}

/** Whether someone with these roles may answer the callback. */
export function mayAnswer(callback: Pick<Callback, "name" | "input">, roles: readonly string[] = []): boolean {
  return rolesFor(callback).every((role) => roles.includes(role));
}

/** The input of an approval callback. */
export type ApprovalRequest = {
  tool: string;
  arguments: JsonObject;
  /** Why the call needs approval. */
  reason?: string;
  /** Whoever answers must have each of these. Such an approval covers one call, and no grant can replace it. */
  roles?: string[];
  /** What the call would do, to show to the approver. */
  preview?: { diff?: string; [key: string]: Json | undefined };
  /** Names the state that the preview was made from, so that the tool can refuse if it has changed. */
  revision?: string;
  /** The kinds of call that an answer with `similar` allows from then on, such as `npm run deploy *`. */
  patterns?: string[];
  /** If the call would run in a subagent's own sandbox: that agent's name and root. A grant then holds only there. */
  sandbox?: string;
  /** Whether the agent can keep those for later sessions, so that the scope `always` is on offer. */
  savable?: true;
};

/** What an approver has allowed beyond one call: for the rest of a session, or for every session of the agent. */
export type Grant = { name: string; scope: "session" | "always" };

/**
 * The answer to an approval. A `session` grant covers later calls of the same tool with the same arguments, or any with
 * `allArguments`. With `similar`, it covers the request's `patterns`, and can have the scope `always` if the request is
 * `savable`.
 *
 * A denial is final: the call never runs, whatever the permissions say by the time the turn resumes. An answer with an
 * unknown field is refused, and the question stays open.
 *
 * Edited `arguments` replace the call's, but a required one that is left out keeps its value. They pass the schema,
 * `beforeTool` and the rules that deny. Ones that do not fit the schema are refused, and the question stays open.
 */
export type ApprovalDecision =
  | "allow"
  | "deny"
  | {
      decision: "allow";
      scope?: "once" | "session" | "always";
      similar?: boolean;
      allArguments?: boolean;
      /** Runs this one call with other arguments. */
      arguments?: JsonObject;
    }
  | { decision: "deny"; reason?: string };

/** The answer to an approval in its long form. */
export function readDecision(answer: Json): Exclude<ApprovalDecision, string> {
  return (typeof answer === "string" ? { decision: answer } : answer) as Exclude<ApprovalDecision, string>;
}

/** The pattern that covers edits in the workspace, except to secrets and to files that the host later runs. */
export const ORDINARY_EDITS = "edits in this folder";
