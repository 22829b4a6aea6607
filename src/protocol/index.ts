/** The record, its events and patches, and errors. Runs in a browser. */
export { type ErrorCode, VibeError } from "../support/errors.js";
export type { Json, JsonObject } from "../support/json.js";
export { spelledOut } from "../support/text.js";
export {
  approvalChoices,
  type CallSummary,
  diffOf,
  hasFailed,
  noteText,
  outputText,
  summarizeCall,
} from "./display.js";
export { RunError } from "./errors.js";
export {
  APPROVAL,
  type ApprovalDecision,
  type ApprovalRequest,
  type Callback,
  type CallbackCallEvent,
  type Grant,
  type HistoryUpdateEvent,
  isApproval,
  mayAnswer,
  ORDINARY_EDITS,
  type TaskEvent,
  type TaskResultEvent,
} from "./events.js";
export {
  addUsage,
  type CallEntries,
  callsAtAnyDepth,
  isReply,
  isUnfinished,
  lastTurnIndex,
  openCallbacks,
  opensTurn,
  toolCallsIn,
  usageOf,
} from "./history.js";
export type {
  CallItem,
  CallState,
  Item,
  NoteItem,
  QuestionItem,
  ReplyItem,
  ThinkingItem,
  TurnItem,
  UserItem,
} from "./items.js";
export { applyPatches, type Patch } from "./patches.js";
export {
  type Annotations,
  type AnswerValue,
  type CallDraft,
  type ContentBlock,
  createTaskState,
  type DocumentBlock,
  type HistoryEntry,
  type ImageBlock,
  isNote,
  type MessageEntry,
  NOTE_TYPES,
  type NoteContents,
  type NoteEntry,
  type NoteKind,
  type OpeningEntry,
  type Prompt,
  type PromptBlock,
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
export type {
  AgentSession,
  Answerer,
  AnswerOptions,
  CompactOptions,
  ForkOptions,
  ImportedHistory,
  PlainMessage,
  RunContext,
  RunOptions,
  SessionOptions,
} from "./session.js";
export { RecordView, type Step, stepsOf, type ViewEvent } from "./view.js";
