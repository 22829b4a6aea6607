import { callAt, isToolCall } from "../../protocol/history.js";
import type { HistoryEntry, TaskResultEntry } from "../../protocol/record.js";

/** The results of an agent's own calls, newest first. Its programs' calls count, but its subagents' calls do not. */
export function* latestResults(history: readonly HistoryEntry[]): Generator<TaskResultEntry["payload"]> {
  for (let index = history.length - 1; index >= 0; index--) {
    const entries = callAt(history, index);
    if (!entries || !isToolCall(entries.call)) continue;
    yield entries.result.payload;
    const nested = entries.result.payload.state.history;
    if (!nested.some(({ type }) => type === "message")) yield* latestResults(nested);
  }
}
