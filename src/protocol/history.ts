/** Queries on a history, the events that carry one, and copies of one. */

import type { Json } from "../support/json.js";
import { APPROVAL, type ApprovalRequest, type Callback, type TaskEvent } from "./events.js";
import type { Patch } from "./patches.js";
import type {
  ContentBlock,
  HistoryEntry,
  MessageEntry,
  OpeningEntry,
  TaskCallEntry,
  TaskResultEntry,
  TaskState,
  TurnState,
  Usage,
} from "./record.js";

export const NO_USAGE: Usage = Object.freeze({
  input_tokens: 0,
  output_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
  reasoning_tokens: 0,
  total_tokens: 0,
  cost_usd: 0,
});

/** The sum of two usages. Its cost is null if either's is. */
export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input_tokens: a.input_tokens + b.input_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    cache_read_tokens: a.cache_read_tokens + b.cache_read_tokens,
    cache_write_tokens: a.cache_write_tokens + b.cache_write_tokens,
    reasoning_tokens: a.reasoning_tokens + b.reasoning_tokens,
    total_tokens: a.total_tokens + b.total_tokens,
    cost_usd: typeof a.cost_usd === "number" && typeof b.cost_usd === "number" ? a.cost_usd + b.cost_usd : null,
  };
}

/** What the entries from index `from` on have used, subagents and compactions included. */
export function usageOf(history: readonly HistoryEntry[], from = 0): Usage {
  let total = NO_USAGE;
  for (let index = from, entry = history[index]; entry; entry = history[++index]) {
    if (entry.type === "task_call") continue;
    const usage = entry.type === "task_result" ? usageOf(entry.payload.state.history) : entry.annotations?.usage;
    if (usage && usage !== NO_USAGE) total = addUsage(total, usage);
  }
  return total;
}

/** Whether the entry is a call of a tool, a subagent or a program, and not a callback. */
export function isToolCall(
  entry: HistoryEntry | undefined,
): entry is TaskCallEntry & { payload: { type: "child_task" } } {
  return entry?.type === "task_call" && entry.payload.type === "child_task";
}

/** Whether the entry opens a callback: an approval, a client tool's question or a sign-in. */
export function isCallback(
  entry: HistoryEntry | undefined,
): entry is TaskCallEntry & { payload: { type: "callback" } } {
  return entry?.type === "task_call" && entry.payload.type === "callback";
}

/** The two entries of a tool call or a callback. `index` is that of `result`. */
export type CallEntries = { call: TaskCallEntry; result: TaskResultEntry; index: number };

/** The tool call or callback whose result entry is at `index`, if there is one. */
export function callAt(history: readonly HistoryEntry[], index: number): CallEntries | undefined {
  const call = history[index - 1];
  const result = history[index];
  return call?.type === "task_call" && result?.type === "task_result" ? { call, result, index } : undefined;
}

/** The tool calls from index `from` on, each with its result. It does not look inside them. */
export function toolCallsIn(history: readonly HistoryEntry[], from = 0): CallEntries[] {
  return callsIn(history, from, isToolCall);
}

/** The callbacks, open or settled, each with its result. It does not look inside calls. */
export function callbacksIn(history: readonly HistoryEntry[]): CallEntries[] {
  return callsIn(history, 0, isCallback);
}

/** Whether this is the approval that comes before a call runs, and not one that a running tool asks for. */
export function isCallApproval({ payload, annotations }: TaskCallEntry): boolean {
  return payload.name === APPROVAL && !annotations;
}

/** Given a call's nested history: the approvals that were asked for before the call ran. */
export function approvalsIn(history: readonly HistoryEntry[]): CallEntries[] {
  return callbacksIn(history).filter(({ call }) => isCallApproval(call));
}

/** What an approval asks, given its result entry. */
export function requestOf(approval: TaskResultEntry): ApprovalRequest {
  return approval.payload.state.input as ApprovalRequest;
}

/** Every tool call and callback in `history`, each followed by those that are nested in it. */
export function callsAtAnyDepth(history: readonly HistoryEntry[]): CallEntries[] {
  return callsIn(history, 0, () => true).flatMap((each) => [
    each,
    ...callsAtAnyDepth(each.result.payload.state.history),
  ]);
}

function callsIn(
  history: readonly HistoryEntry[],
  from: number,
  isWanted: (call: HistoryEntry) => boolean,
): CallEntries[] {
  const found: CallEntries[] = [];
  for (let index = from; index < history.length; index++) {
    const entries = callAt(history, index);
    if (entries && isWanted(entries.call)) found.push(entries);
  }
  return found;
}

/** Whether the entry is the user message that starts a turn. */
export function opensTurn(entry: HistoryEntry | undefined): entry is OpeningEntry {
  return entry?.type === "message" && entry.annotations?.turn !== undefined;
}

/** The message at `index`, if it opens a turn. */
export function openingAt(history: readonly HistoryEntry[], index: number): OpeningEntry | undefined {
  const entry = history[index];
  return opensTurn(entry) ? entry : undefined;
}

/** The message that opens the latest turn. */
export function lastOpening(history: readonly HistoryEntry[]): OpeningEntry | undefined {
  return history.findLast(opensTurn);
}

/** The index of the message that opens the latest turn, or -1. */
export function lastTurnIndex(history: readonly HistoryEntry[]): number {
  return history.findLastIndex(opensTurn);
}

/** The indexes of the open result entries. They follow the last message, since none is added while a call is open. */
export function openResults(history: readonly HistoryEntry[]): number[] {
  const open: number[] = [];
  for (let index = history.length - 1; index >= 0 && history[index]?.type !== "message"; index--) {
    const entry = history[index];
    if (entry?.type === "task_result" && entry.generation_status === "generating") open.push(index);
  }
  return open.reverse();
}

/** The tool calls and callbacks that are open. It does not look inside them. */
export function openCalls(history: readonly HistoryEntry[]): CallEntries[] {
  return openResults(history).flatMap((index) => callAt(history, index) ?? []);
}

/** The callbacks that await an answer, at any depth. */
export function openCallbacks(history: readonly HistoryEntry[], path: string[] = []): Callback[] {
  return openCalls(history).flatMap(({ call, result }) => {
    const { id, name, state } = result.payload;
    return isCallback(call) ? { id, name, input: state.input, path } : openCallbacks(state.history, [...path, id]);
  });
}

/** Whether the entry is the model's text, and not its thinking. Each step has one such entry. */
export function isReply(entry: HistoryEntry): entry is MessageEntry & { payload: { role: "assistant" } } {
  return entry.type === "message" && entry.payload.role === "assistant" && entry.payload.channel !== "thinking";
}

/** Whether the entry is a reply from a model call, and not the result of a tool that ends the turn. */
export function isStep(entry: HistoryEntry): entry is MessageEntry {
  return isReply(entry) && entry.annotations?.finish_reason !== TOOL_ANSWER;
}

/** The `finish_reason` of the reply that holds the result of a tool that ends the turn. */
export const TOOL_ANSWER = "tool_result";

/**
 * The names of the specialists that the conversation was handed through, ending with the one that has it now. Empty
 * while the first agent has it. A handoff takes effect once all the calls of its step have ended.
 */
export function handoffRoute(history: readonly HistoryEntry[]): readonly string[] {
  const end = openResults(history).length > 0 ? history.findLastIndex(isReply) : history.length;
  for (let index = end - 1; index >= 0; index--) {
    const entry = history[index];
    const route = entry?.type === "task_call" && entry.annotations?.hands_to;
    if (route && callAt(history, index + 1)?.result.payload.state.output.status === "completed") return route;
  }
  return [];
}

/** Whether the latest turn has failed, and so can be retried. */
export function hasTurnFailed(history: readonly HistoryEntry[]): boolean {
  return lastOpening(history)?.annotations.outcome?.status === "failed";
}

/** Whether the latest turn has yet to end: it is running, waiting for an answer, or was cut short by a crash. */
export function isUnfinished(history: readonly HistoryEntry[]): boolean {
  const opening = lastOpening(history);
  return opening !== undefined && opening.annotations.outcome === undefined;
}

/** A message's content as a prompt: a string if it is one text block, and otherwise its blocks without thinking. */
export function promptOf(content: ContentBlock[]): string | Exclude<ContentBlock, { type: "thinking" }>[] {
  const [first] = content;
  return content.length === 1 && first?.type === "text"
    ? first.text
    : content.filter((block) => block.type !== "thinking");
}

/** The state of the turn that opens at index `start`, by default the latest. */
export function turnState(history: readonly HistoryEntry[], start = lastTurnIndex(history)): TurnState {
  const opening = openingAt(history, start);
  let end = start + 1;
  while (end < history.length && !opensTurn(history[end])) end++;
  return {
    id: opening?.annotations.turn.id ?? "",
    input: opening ? (promptOf(opening.payload.content) as Json) : null,
    output: (opening?.annotations.outcome as TurnState["output"] | undefined) ?? {
      status: "running",
      usage: usageOf(history, Math.max(start, 0)),
    },
    history: snapshot(end < history.length ? history.slice(0, end) : history),
  };
}

export function updateEvent(turnId: string, patch: Patch): TaskEvent {
  return { type: "history_update", payload: { task_id: turnId, patches: [patch] } };
}

/** The event that gives a reader the whole history, in place of what it had. */
export function replacementEvent(turnId: string, history: HistoryEntry[]): TaskEvent {
  return updateEvent(turnId, { op: "replace", path: "/history", value: history });
}

export function resultEvent(result: TaskState): TaskEvent {
  return { type: "task_result", payload: { task_id: result.id, result } };
}

/**
 * What a session is doing. A `waiting` session needs an answer to a callback. An `interrupted` turn was cut short by a
 * restart, and can be resumed.
 */
export type SessionStatus = "new" | "running" | "waiting" | "interrupted" | "completed" | "failed" | "canceled";

export function statusOf(history: readonly HistoryEntry[], running: boolean): SessionStatus {
  const opening = lastOpening(history);
  const outcome = opening?.annotations.outcome;
  if (opening && !outcome && openCallbacks(history).length > 0) return "waiting";
  if (running) return "running";
  return opening ? (outcome?.status ?? "interrupted") : "new";
}

/** The index of the message that opens the latest turn with this id or idempotency key, or -1. */
export function findTurn(history: readonly HistoryEntry[], by: "id" | "idempotency_key", value: string): number {
  return history.findLastIndex((entry) => opensTurn(entry) && entry.annotations.turn[by] === value);
}

/** Whether the callback is live: its tool cannot run again, and so stays running for the answer instead of parking. */
export function isLive(history: readonly HistoryEntry[], { id, path }: Callback): boolean {
  let entries = history;
  for (const callId of path) {
    const result = entries.findLast((entry) => entry.type === "task_result" && entry.payload.id === callId);
    entries = result?.type === "task_result" ? result.payload.state.history : [];
  }
  return entries.some((entry) => entry.type === "task_call" && entry.payload.id === id && entry.annotations?.live);
}

/** A copy of `history` that later writes leave alone. */
export function snapshot(history: readonly HistoryEntry[]): HistoryEntry[] {
  const copy = history.slice();
  // At the top level, whatever comes before a complete message is complete too.
  for (let index = copy.length - 1, entry = copy[index]; entry; entry = copy[--index]) {
    if (entry.type === "message" && entry.generation_status === "complete") break;
    copy[index] = detach(entry);
  }
  return copy;
}

/** The entry as it may be stored: without the calls that its model was still writing. */
export function withoutDrafts(entry: HistoryEntry): HistoryEntry {
  if (entry.type === "task_result" && entry.generation_status === "generating") {
    const { state } = entry.payload;
    return { ...entry, payload: { ...entry.payload, state: { ...state, history: state.history.map(withoutDrafts) } } };
  }
  if (entry.type !== "message" || !entry.payload.drafts) return entry;
  const { drafts: _, ...payload } = entry.payload;
  return { ...entry, payload };
}

/** A copy of the entry that later writes leave alone. A complete entry never changes, so it is returned as it is. */
export function detach(entry: HistoryEntry): HistoryEntry {
  if (entry.generation_status === "complete") return entry;
  if (entry.type === "message") {
    return { ...entry, payload: { ...entry.payload, content: entry.payload.content.map((block) => ({ ...block })) } };
  }
  if (entry.type !== "task_result") return entry;
  const { id, name, state } = entry.payload;
  return {
    ...entry,
    payload: {
      id,
      name,
      state: { id: state.id, input: state.input, output: state.output, history: state.history.map(detach) },
    },
  };
}
