/** Apart from `Turn`, which the pipeline imports, so that the imports of `loop/` form no cycle. */

import { isToolCall } from "../../protocol/history.js";
import type { HistoryEntry } from "../../protocol/record.js";

type Calls = typeof import("./index.js");

let calls: Calls | undefined;

/** Kept, since importing a module again costs more than a whole tool call. */
export async function loadCalls(): Promise<Calls> {
  calls ??= await import("./index.js");
  return calls;
}

/** Call before a history is read for the model: one that was reopened or imported may hold results to show. */
export function loadCallsFor(history: readonly HistoryEntry[]): Promise<Calls> | undefined {
  return !calls && history.some(isToolCall) ? loadCalls() : undefined;
}

/** For code that cannot wait, and comes after `loadCallsFor`. */
export function loadedCalls(): Calls {
  return calls as Calls;
}
