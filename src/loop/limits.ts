/** What stops a turn short of an answer: limits on its steps, spending, repeats and time, and a cancellation. */

import type { Budget } from "../models/budget.js";
import type { Model, ToolCall } from "../models/model.js";
import { type CallEntries, callAt, isReply, lastOpening, lastTurnIndex } from "../protocol/history.js";
import type { HistoryEntry, MessageEntry, Usage } from "../protocol/record.js";
import { isNote } from "../protocol/record.js";
import { LONGEST_TIMER_MS, onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { isObject, sameJson } from "../support/json.js";
import { invalidConfig } from "../support/options.js";
import type { TaskRecord } from "./task-record.js";

/**
 * When a turn is stopped. Each limit is for one turn. Tokens and cost include subagents and are checked before each
 * model call, so calls under way can overshoot.
 *
 * Compaction counts too. A reply that is cancelled on its way is estimated, and an attempt that fails is counted if its
 * reply came whole.
 */
export interface Limits {
  /** Model calls. Past it, the turn fails with `step_limit`. Default: 100. */
  maxSteps?: number | undefined;
  /**
   * Steps in a row that repeat recent calls and get the same results. The model is told from the third, and past the
   * limit the turn fails with `no_progress`. Polling starts the count again: that is a command with `sleep` in it, or a
   * call that succeeds after a second or more. A slow command that fails is polling only if it waits, as with `timeout`
   * or `retry`. The durations and ISO times that a command prints are ignored. Within one reply, repeats of a call past
   * the limit do not run. Default: 30.
   */
  maxRepeats?: number | undefined;
  /** Input plus output. Past it, the turn fails with `token_limit`. */
  maxTokens?: number | undefined;
  /** Past it, the turn fails with `cost_limit`. It is refused at once if a model has no price. */
  maxCostUsd?: number | undefined;
  /** A cap on spending that several runs share. Unlike the limits above, calls under way do not overshoot it. */
  budget?: Budget | undefined;
  /**
   * The time that the turn may work, over all its runs. Time spent parked, or between processes, does not count. Past
   * it, the turn fails with `time_limit`.
   */
  maxTimeMs?: number | undefined;
  /** Calls of one step that run at once. Default: 8. */
  maxConcurrentTools?: number | undefined;
  /**
   * How much of a result the model sees. It can read the rest from the record. Default: 40,000.
   *
   * The record keeps 8 million characters of a command's output, and 2 million of what a background process wrote since
   * it was last read. The commands of one session can keep 64 million, plus 100,000 for each command that it has run.
   * Beyond these limits the middle is lost, and the result says so. Of over 24 MB, one megabyte is kept.
   */
  maxToolResultChars?: number | undefined;
  /**
   * How many subagents a turn may start, at any depth. Any agent that a tool starts with `nested.runAgent` counts.
   * Default: 50. Past this limit or the next, the call fails and the model reads why.
   */
  maxSubagents?: number | undefined;
  /** How deep subagents may nest. Default: 3. */
  maxSubagentDepth?: number | undefined;
}

export const DEFAULT_LIMITS = {
  maxSteps: 100,
  maxRepeats: 30,
  maxConcurrentTools: 8,
  maxToolResultChars: 40_000,
  maxSubagents: 50,
  maxSubagentDepth: 3,
};

export function checkSteps({ maxSteps }: typeof DEFAULT_LIMITS, steps: number): void {
  if (steps < maxSteps) return;
  throw new VibeError("step_limit", `The turn took ${maxSteps} steps without an answer. Raise limits.maxSteps.`);
}

export function checkSpending({ maxTokens, maxCostUsd }: Limits, { total_tokens, cost_usd }: Usage): void {
  if (maxTokens !== undefined && total_tokens >= maxTokens) {
    throw new VibeError("token_limit", `The turn used ${total_tokens} tokens of ${maxTokens}. Raise limits.maxTokens.`);
  }
  if (maxCostUsd !== undefined && (cost_usd ?? 0) >= maxCostUsd) {
    throw new VibeError(
      "cost_limit",
      `The turn cost $${cost_usd?.toFixed(4)} of $${maxCostUsd}. Raise limits.maxCostUsd.`,
    );
  }
}

export function limitsCost(limits: Limits, budgets: readonly Budget[]): boolean {
  return [limits, ...budgets].some(({ maxCostUsd }) => maxCostUsd !== undefined);
}

/** Throws if a model has no price. Call it where cost is limited. */
export function checkPriced(models: readonly Model[]): void {
  const unpriced = models.find((model) => !model.price);
  if (!unpriced) return;
  const remedy = "Give the model a price, or use limits.maxTokens.";
  throw invalidConfig(`limits.maxCostUsd needs the price of ${unpriced.id}, which is unknown. ${remedy}`);
}

/** A cycle of repeated steps is noticed if it has up to this many. */
const LONGEST_CYCLE = 10;
/** A call that takes this long and succeeds may be waiting for something, which is worth repeating. */
const POLLING_MS = 1000;
const SLEEPS = /\bsleep +[\d.$"]/;
const WAITS = /\b(?:wait|watch|timeout|until|retry)\b/;
const PRINTED_TIME = /(?<![\d.])\d+\.\d+ ?m?s\b|(?<![\d.])\d+ ?ms\b|duration_ms:? [\d.]+|\d{4}-\d\d-\d\dT[\d:_.]+Z/g;

/**
 * Counts the steps in a row that made the same calls as a recent step and got the same results. The count is stored on
 * the step's last result, so that the model can be told of it. At `limits.maxRepeats` this throws.
 */
export function checkProgress(record: TaskRecord, { maxRepeats }: typeof DEFAULT_LIMITS): void {
  if (!endsWithRepeatedCall(record.history)) return;
  if (isNote(record.history.at(-1), "reopened")) return;
  const earlier = latestSteps(record.history, LONGEST_CYCLE + 1);
  const latest = earlier.shift();
  const last = latest?.at(-1);
  if (!latest || !last || !earlier.some((step) => isSameStep(step, latest)) || latest.some(isPolling)) return;
  const repeats = (earlier[0]?.at(-1)?.result.annotations?.repeats ?? 0) + 1;
  record.annotate(last.index, { repeats });
  if (repeats < maxRepeats) return;
  throw new VibeError(
    "no_progress",
    `The model repeated its calls (${last.call.payload.name}) ${repeats} times and got the same results. ` +
      "Give it more to go on, or raise limits.maxRepeats if that is intended.",
  );
}

/** The calls of one reply that repeat an earlier one of it more than `limits.maxRepeats` times. */
export function surplusCalls(calls: readonly ToolCall[], { maxRepeats }: typeof DEFAULT_LIMITS): Set<ToolCall> {
  if (calls.length <= maxRepeats) return new Set();
  const counts = new Map<string, number>();
  const repeatsOf = ({ name, arguments: args }: ToolCall): number => {
    const earlier = counts.get(name + args) ?? 0;
    counts.set(name + args, earlier + 1);
    return earlier;
  };
  return new Set(calls.filter((call) => repeatsOf(call) > maxRepeats));
}

/** A quick test that lets most steps skip the full comparison. */
function endsWithRepeatedCall(history: readonly HistoryEntry[]): boolean {
  let last: Call | undefined;
  for (let index = history.length - 1, steps = 0; index >= 0 && steps <= LONGEST_CYCLE; index--) {
    const entry = history[index];
    if (entry && isReply(entry)) steps++;
    if (entry?.type !== "task_result") continue;
    if (last && isSameCall(last, entry.payload)) return true;
    last ??= entry.payload;
  }
  return false;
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
  return a.length === b.length && a.every(({ result }, at) => isSameCall(result.payload, b[at]?.result.payload));
}

type Call = CallEntries["result"]["payload"];

/** Compares what the model sent and saw. Annotations are left out, since they may hold times. */
function isSameCall(a: Call, b: Call | undefined): boolean {
  if (a.name !== b?.name || !sameJson(a.state.input, b.state.input)) return false;
  return sameJson(comparable(a), comparable(b));
}

/** A call's output without what differs between runs that are otherwise the same: annotations and printed times. */
function comparable({ state: { output } }: Call): object {
  const value = output.status === "completed" && output.value;
  if (!isObject(value) || typeof value.stdout !== "string") return { ...output, annotations: null };
  const [stdout, stderr] = [value.stdout, value.stderr].map((text) => String(text).replace(PRINTED_TIME, ""));
  return { ...value, stdout, stderr };
}

function isPolling({ result }: CallEntries): boolean {
  const { started_at, ended_at = 0 } = result.annotations ?? {};
  const { input, output } = result.payload.state;
  if (output.status !== "completed") return false;
  if (isObject(input) && typeof input.command === "string") {
    if (SLEEPS.test(input.command)) return true;
    // A slow command that fails is more likely a test suite than a wait.
    if (isObject(output.value) && output.value.returncode && !WAITS.test(input.command)) return false;
  }
  return ended_at - (started_at ?? ended_at) >= POLLING_MS;
}

/** How long a cancelled turn waits for tools and hooks to stop, before it ends without them. */
const GRACE_MS = 250;

/** The signal of one run of a turn. */
export interface StopSignal {
  readonly signal: AbortSignal;
  /** Rejects a grace period after `signal` aborts. Race it against work that may ignore the signal. */
  readonly abandoned: Promise<never>;
  /** Once `signal` has aborted: whether the turn was cancelled or ran out of time. */
  reason(): VibeError | undefined;
  release(): void;
}

/** Joins the caller's signal and the time limit, of which earlier runs have used `workedMs`. */
export function stopSignal(outer: AbortSignal, maxTimeMs = Number.POSITIVE_INFINITY, workedMs = 0): StopSignal {
  // Making a signal costs a tenth of a plain turn, so the caller's is used unless there is a limit.
  const limited = maxTimeMs <= LONGEST_TIMER_MS ? new AbortController() : undefined;
  const signal = limited?.signal ?? outer;
  process.getBuiltinModule("node:events").setMaxListeners(0, signal);
  let reason: VibeError | undefined;
  let timer: NodeJS.Timeout | undefined;
  let abandon: (reason: unknown) => void;
  const abandoned = new Promise<never>((_, reject) => {
    abandon = reject;
  });
  const stop = (why: VibeError): void => {
    if (reason) return;
    reason = why;
    clearTimeout(timer);
    timer = setTimeout(() => abandon(why), GRACE_MS);
    limited?.abort(why);
  };
  const cancel = (): void => stop(new VibeError("canceled", "The turn was cancelled.", { cause: outer.reason }));
  const expire = (): void =>
    stop(new VibeError("time_limit", `The turn ran for ${maxTimeMs} ms. Raise limits.maxTimeMs.`));

  if (limited && !outer.aborted) {
    if (workedMs < maxTimeMs) timer = setTimeout(expire, maxTimeMs - workedMs);
    else expire();
  }
  const stopListening = onAbort(outer, cancel);
  const release = (): void => {
    clearTimeout(timer);
    stopListening();
  };
  return { signal, abandoned, reason: () => reason, release };
}

/**
 * Notes that the unfinished turn runs again, and returns the milliseconds that it has run before. That time is stored
 * on the turn's opening message, so that the time limit holds across parks and processes.
 */
export function startClock(record: TaskRecord): number {
  const start = lastTurnIndex(record.history);
  // A run that died never stopped the clock. It ran at least until its latest entry.
  const lastSeenAt = record.history.slice(start).reduce((latest, entry) => Math.max(latest, timeOf(entry)), 0);
  const worked_ms = workedUntil(lastOpening(record.history), lastSeenAt);
  record.annotate(start, { clock: { worked_ms, running_since: Date.now() } });
  return worked_ms;
}

export function stopClock(record: TaskRecord): void {
  const start = lastTurnIndex(record.history);
  const worked_ms = workedUntil(lastOpening(record.history), Date.now());
  record.annotate(start, { clock: { worked_ms, running_since: null } });
}

function workedUntil(opening: MessageEntry | undefined, time: number): number {
  const annotations = opening?.annotations;
  const { worked_ms, running_since } = annotations?.clock ?? {
    worked_ms: 0,
    running_since: annotations?.turn?.started_at,
  };
  return worked_ms + (running_since ? Math.max(0, time - running_since) : 0);
}

function timeOf({ annotations }: HistoryEntry): number {
  return Number(annotations?.ended_at ?? annotations?.started_at ?? 0);
}
