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

export type HistoryUpdateEvent = { type: "history_update"; payload: { task_id: string; patches: Patch[] } };
export type CallbackCallEvent = { type: "callback_call"; payload: Callback };
/** Always a run's last event. A `running` output means that the turn is parked and can be resumed. */
export type TaskResultEvent = { type: "task_result"; payload: { task_id: string; result: TaskState } };
export type TaskEvent = HistoryUpdateEvent | CallbackCallEvent | TaskResultEvent;

/** The name of every approval callback. The dot keeps it apart from tool names. */
export const APPROVAL = "agent.approval";

export function isApproval(callback: Callback): callback is Callback & { input: ApprovalRequest } {
  return callback.name === APPROVAL;
}

/** The input of an approval callback. */
export type ApprovalRequest = {
  tool: string;
  arguments: JsonObject;
  /** Why the call needs approval. */
  reason?: string;
  /** What the call would do, for the approver's eyes. */
  preview?: { diff?: string; [key: string]: Json | undefined };
  /** Names the state that the preview was made from, so that the tool can refuse if it has changed. */
  revision?: string;
};

/** A `session` grant covers later calls of the same tool with the same arguments, or any with `allArguments`. */
export type ApprovalDecision =
  | "allow"
  | "deny"
  | { decision: "allow"; scope?: "once" | "session"; allArguments?: boolean }
  | { decision: "deny"; reason?: string };
