/** Notices a model that goes round in circles. */
import { type CallEntries, callAt, isReply } from "../protocol/history.js";
import type { HistoryEntry, TaskOutput } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { sameJson } from "../support/json.js";
import type { Turn } from "./turn.js";

/** The longest circle that is noticed, in steps. */
const LONGEST_CIRCLE = 4;
/** A call that takes this long and succeeds may be waiting for something, which is worth repeating. */
const POLLING_MS = 1000;

/**
 * Counts the steps in a row that made the same calls as a recent step and got the same results. The count is kept on
 * the step's last result, where the model is told of it, and ends the turn at `limits.maxRepeats`.
 */
export function checkProgress({ record, setup }: Turn): void {
  const [latest, ...earlier] = latestSteps(record.history, LONGEST_CIRCLE + 1);
  const last = latest?.at(-1);
  if (!latest || !last || !earlier.some((step) => isSameStep(step, latest)) || latest.some(isPolling)) return;
  const repeats = (earlier[0]?.at(-1)?.result.annotations?.repeats ?? 0) + 1;
  record.annotate(last.index, { repeats });
  if (repeats < setup.limits.maxRepeats) return;
  throw new VibeError(
    "no_progress",
    `The model repeated its calls (${last.call.payload.name}) ${repeats} times and got the same results. ` +
      "Give it more to go on, or raise limits.maxRepeats if that is intended.",
  );
}

/** The calls of each step since the user last spoke, newest step first. */
function latestSteps(history: readonly HistoryEntry[], most: number): CallEntries[][] {
  const steps: CallEntries[][] = [];
  let calls: CallEntries[] = [];
  for (let index = history.length - 1, entry = history[index]; entry && steps.length < most; entry = history[--index]) {
    if (entry.type === "message" && entry.payload.role === "user") break;
    const call = callAt(history, index);
    if (call) calls.push(call);
    if (!isReply(entry)) continue;
    steps.push(calls.reverse());
    calls = [];
  }
  return steps;
}

function isSameStep(a: readonly CallEntries[], b: readonly CallEntries[]): boolean {
  return (
    a.length === b.length &&
    a.every(({ result }, at) => sameJson(gistOf(result.payload), gistOf(b[at]?.result.payload)))
  );
}

/** What the model sent and saw. Annotations are left out, since they may hold times. */
function gistOf(call: CallEntries["result"]["payload"] | undefined): unknown {
  const output: (TaskOutput & { value?: unknown; images?: unknown; error?: unknown }) | undefined = call?.state.output;
  return [call?.name, call?.state.input, output?.value, output?.images, output?.error];
}

function isPolling({ result }: CallEntries): boolean {
  const { started_at, ended_at = 0 } = result.annotations ?? {};
  return result.payload.state.output.status === "completed" && ended_at - (started_at ?? ended_at) >= POLLING_MS;
}
