import { opensTurn, toolCallsIn } from "../../protocol/history.js";
import type { HistoryEntry, TaskResultEntry } from "../../protocol/record.js";

/** The results of an agent's own calls, newest first. Its programs' calls count, but its subagents' calls do not. */
export function* latestResults(history: readonly HistoryEntry[]): Generator<TaskResultEntry["payload"]> {
  for (const { result } of toolCallsIn(history).reverse()) {
    yield result.payload;
    const nested = result.payload.state.history;
    if (!nested.some(opensTurn)) yield* latestResults(nested);
  }
}
