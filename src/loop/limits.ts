/** What stops a turn short of an answer: its steps, its spending, its time, and a cancellation. */

import type { Budget } from "../models/budget.js";
import type { Model } from "../models/model.js";
import { lastOpening, lastTurnIndex } from "../protocol/history.js";
import type { HistoryEntry, MessageEntry, Usage } from "../protocol/record.js";
import { LONGEST_TIMER_MS, onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { invalidConfig } from "../support/options.js";
import type { TaskRecord } from "./task-record.js";

/**
 * When a turn is stopped. Each limit is for one turn. Tokens and cost include subagents and are checked before each
 * model call, so calls under way can overshoot.
 */
export interface Limits {
  /** Model calls. Default: 100. */
  maxSteps?: number | undefined;
  /** Steps in a row that repeat earlier calls and get the same results. Slow calls, as in polling, do not count. Default: 30. */
  maxRepeats?: number | undefined;
  /** Input plus output. */
  maxTokens?: number | undefined;
  maxCostUsd?: number | undefined;
  /** A cap that all the runs that are given it share, and that calls under way do not overshoot. */
  budget?: Budget | undefined;
  /** Over all runs of the turn. Time spent parked, or between processes, is free. */
  maxTimeMs?: number | undefined;
  /** Calls of one step that run at once. Default: 8. */
  maxConcurrentTools?: number | undefined;
  /** How much of a result the model sees. The record keeps it whole. Default: 40,000. */
  maxToolResultChars?: number | undefined;
  /** Agents that tools start with `nested.runAgent`, as subagents are, in all and at any depth. Default: 50. */
  maxSubagents?: number | undefined;
  /** How deep those may nest. Default: 3. */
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

export function limitsCost({ maxCostUsd, budget }: Limits): boolean {
  return (maxCostUsd ?? budget?.maxCostUsd) !== undefined;
}

export function checkPriced(limits: Limits, models: readonly Model[]): void {
  const unpriced = limitsCost(limits) && models.find((model) => !model.price);
  if (!unpriced) return;
  const remedy = "Give the model a price, or use limits.maxTokens.";
  throw invalidConfig(`limits.maxCostUsd needs the price of ${unpriced.id}, which is unknown. ${remedy}`);
}

/** How long a cancelled turn waits for tools and hooks to notice, before it leaves them behind. */
const GRACE_MS = 250;

export interface StopSignal {
  readonly signal: AbortSignal;
  /** Rejects a grace period after `signal` aborts. */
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
 * Notes that the unfinished turn runs again, and returns the milliseconds that it has run before.
 * They are kept on its opening message, so that the time limit holds across parks and processes.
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
