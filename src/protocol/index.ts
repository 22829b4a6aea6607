/** The record, its events and patches, and errors. Runs in a browser. */
export { type ErrorCode, VibeError } from "../support/errors.js";
export type { Json, JsonObject } from "../support/json.js";
export { RunError } from "./errors.js";
export {
  APPROVAL,
  type ApprovalDecision,
  type ApprovalRequest,
  type Callback,
  type CallbackCallEvent,
  type HistoryUpdateEvent,
  isApproval,
  type TaskEvent,
  type TaskResultEvent,
} from "./events.js";
export { isReply, isUnfinished, lastTurnIndex, openCallbacks, opensTurn, usageOf } from "./history.js";
export { applyPatches, type Patch } from "./patches.js";
export {
  type Annotations,
  type AnswerValue,
  type ContentBlock,
  createTaskState,
  type HistoryEntry,
  type ImageBlock,
  type MessageEntry,
  type Prompt,
  type StateEntry,
  type StepUsage,
  type TaskCallEntry,
  type TaskOutput,
  type TaskResultEntry,
  type TaskState,
  type TextBlock,
  type ThinkingBlock,
  type TurnState,
  textOf,
  type Usage,
} from "./record.js";
export type { AgentSession, RunOptions } from "./session.js";
