/** Starts or resumes a turn, keeps its time limit, and leaves the record in order however the turn stops. */

import { isUnfinished, lastOpening, lastTurnIndex } from "../protocol/history.js";
import { noteEntry } from "../protocol/notes.js";
import type { ContentBlock, HistoryEntry, MessageEntry, TaskOutput } from "../protocol/record.js";
import { LONGEST_TIMER_MS, onAbort } from "../support/async.js";
import { messageOf, VibeError } from "../support/errors.js";
import { Parked } from "../tools/tool.js";
import { abandonCalls } from "./conversation.js";
import { screenPrompt, screenStoredHistory } from "./guardrails.js";
import { GuardrailRefusal } from "./hooks.js";
import { loop } from "./loop.js";
import type { TaskRecord } from "./task-record.js";
import { StoreFailure } from "./task-record.js";
import { type Opening, Turn, type TurnEnd, type TurnOptions } from "./turn.js";
import { endTurn, userEntry } from "./turn-entries.js";

/** Without `opening`, continues the unfinished turn. Rejects only if the store fails. */
export async function runTurn(options: TurnOptions, opening?: Opening): Promise<TurnEnd> {
  const { telemetry, limits } = options.conversation.setup;
  const tracing =
    options.parent?.turn.tracing ?? (telemetry && (await (await import("./tracing.js")).startTracing(telemetry)));
  const workedMs = opening || limits.maxTimeMs === undefined ? 0 : startClock(options.record);
  const stop = stopSignal(options.signal, limits.maxTimeMs, workedMs);
  const turn = new Turn(options, stop.signal, tracing);
  const run = () => runToEnd(turn, opening, stop);
  try {
    return await (tracing ? tracing.turn(turn, run) : run());
  } finally {
    stop.release();
  }
}

async function runToEnd(turn: Turn, opening: Opening | undefined, stop: StopSignal): Promise<TurnEnd> {
  const { signal } = turn;
  const { record, conversation } = turn.options;
  if (opening && isUnfinished(record.history)) {
    abandonCalls(record.history, conversation);
    endTurn(record, { status: "canceled" });
    turn.followHandoffs();
  }
  let end: TurnEnd;
  try {
    const output = await Promise.race([openAndLoop(turn, opening), stop.abandoned]);
    end = output === "paused" ? { stop: "paused" } : { stop: "ended", output };
  } catch (error) {
    if (error instanceof StoreFailure) throw error;
    if (error instanceof Parked && !signal.aborted) end = { stop: "parked", parked: error };
    else {
      // A prompt that a hook has not passed stays out of the record, where later turns would send it.
      if (opening && !isUnfinished(record.history)) record.add(openingEntry(opening, []));
      abandonCalls(record.history, conversation);
      const cause = stop.reason() ?? error;
      end = { stop: "ended", output: endTurn(record, outputOf(turn, cause)), cause };
    }
  } finally {
    turn.record.seal();
    turn.options.callbacks.withdrawCancelled();
  }
  if (end.stop !== "ended" && turn.setup.limits.maxTimeMs !== undefined) stopClock(record);
  await record.journal.commit();
  return end;
}

async function openAndLoop(turn: Turn, opening: Opening | undefined): ReturnType<typeof loop> {
  const { record, setup, signal, context, options } = turn;
  const screened = opening && setup.hooks.some((hooks) => hooks.beforeTurn);
  if (opening && !screened) record.add(openingEntry(opening, opening.content));
  signal.throwIfAborted();
  await options.conversation.ready(signal);
  if (screened) {
    const recordHistory = await screenStoredHistory(turn);
    const content = await screenPrompt(opening.content, setup.hooks, context);
    recordHistory();
    record.add(openingEntry(opening, content));
  }
  if (!opening) {
    for (let index = lastTurnIndex(record.history); index < record.history.length; index++) {
      if (record.isOpen(index) && record.history[index]?.type !== "task_result")
        record.replace(index, noteEntry("discarded", null));
    }
    turn.countEarlierRuns();
  }
  return loop(turn, runTurn);
}

function openingEntry({ id, idempotencyKey, settings, hasOwnKeys }: Opening, content: ContentBlock[]) {
  return userEntry(content, {
    turn: { id, started_at: Date.now(), ...(idempotencyKey && { idempotency_key: idempotencyKey }) },
    ...(settings && { settings }),
    ...(hasOwnKeys && { has_own_keys: true }),
  });
}

function outputOf({ secrets }: Turn, cause: unknown): TaskOutput {
  const code = cause instanceof VibeError ? cause.code : "internal";
  if (code === "canceled") return { status: "canceled" };
  const failed = { status: "failed", error: secrets.hide(messageOf(cause)), code } as const;
  if (code !== "refusal") return failed;
  return { ...failed, refused_by: cause instanceof GuardrailRefusal ? "guardrail" : "model" };
}

/** How long a cancelled turn waits for tools and hooks to notice, before it leaves them behind. */
const GRACE_MS = 250;

interface StopSignal {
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
