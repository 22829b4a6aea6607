/** The code that runs tool calls and shows their results is loaded on first use, since a plain turn needs none of it. */

import { isToolCall } from "../../protocol/history.js";
import type { HistoryEntry } from "../../protocol/record.js";
import type { MaybePromise } from "../../support/async.js";
import { provideResultCode } from "../context/results.js";

type Calls = typeof import("./index.js");

/** Cached, since a second `import()` of a module costs more than a whole tool call. */
let calls: Calls | undefined;

export function loadCalls(): MaybePromise<Calls> {
  return calls ?? importCalls();
}

async function importCalls(): Promise<Calls> {
  calls = await import("./index.js");
  provideResultCode(calls);
  return calls;
}

/** Call before a history is read for the model: one that was reopened or imported may hold results to show. */
export function loadCallsFor(history: readonly HistoryEntry[]): Promise<Calls> | undefined {
  return !calls && history.some(isToolCall) ? importCalls() : undefined;
}
