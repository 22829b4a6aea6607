/** Starts or resumes a turn, and sees to it that the record is whole however the turn stops. */

import { isUnfinished, lastTurnIndex, promptOf } from "../protocol/history.js";
import type { ContentBlock, TaskOutput } from "../protocol/record.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { SessionContext } from "../tools/context.js";
import { Parked } from "./callbacks.js";
import { abandonCalls } from "./calls/abandon.js";
import { type Hooks, runHooks } from "./hooks.js";
import { StoreFailure } from "./journal.js";
import { loop } from "./loop.js";
import { DISCARDED } from "./reply-writer.js";
import { stopSignal } from "./stop-signal.js";
import { Turn, type TurnOptions } from "./turn.js";
import { startClock, stopClock } from "./turn-clock.js";
import { endTurn, promptBlocks, userEntry } from "./turn-entries.js";

export type Opening = { id: string; content: ContentBlock[]; idempotencyKey?: string | undefined };

export type TurnEnd =
  { stop: "ended"; output: TaskOutput; cause?: unknown } | { stop: "parked"; parked: Parked } | { stop: "paused" };

/** Without `opening`, continues the unfinished turn. Rejects only if the store fails. */
export async function runTurn(options: TurnOptions, opening?: Opening): Promise<TurnEnd> {
  const { telemetry, limits } = options.conversation.setup;
  const tracing =
    options.parent?.turn.tracing ?? (telemetry && (await (await import("./tracing.js")).startTracing(telemetry)));
  const workedMs = opening || limits.maxTimeMs === undefined ? 0 : startClock(options.record);
  const { signal, abandoned, release } = stopSignal(options.signal, limits.maxTimeMs, workedMs);
  const turn = new Turn(options, signal, tracing);
  const run = () => runToEnd(turn, opening, abandoned);
  try {
    return await (tracing ? tracing.turn(turn, run) : run());
  } finally {
    release();
  }
}

async function runToEnd(turn: Turn, opening: Opening | undefined, abandoned: Promise<never>): Promise<TurnEnd> {
  const { signal } = turn;
  const { record, conversation } = turn.options;
  if (opening && isUnfinished(record.history)) {
    abandonCalls(record.history, conversation);
    endTurn(record, { status: "canceled" });
  }
  let end: TurnEnd;
  try {
    const output = await Promise.race([openAndLoop(turn, opening), abandoned]);
    end = output === "paused" ? { stop: "paused" } : { stop: "ended", output };
  } catch (error) {
    if (error instanceof StoreFailure) throw error;
    if (error instanceof Parked && !signal.aborted) end = { stop: "parked", parked: error };
    else {
      // A prompt that a hook has not passed stays out of the record, where later turns would send it.
      if (opening && !isUnfinished(record.history)) record.add(openingEntry(opening, []));
      abandonCalls(record.history, conversation);
      const cause = signal.aborted ? signal.reason : error;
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
  await options.conversation.toolbox.ready(signal);
  if (screened) record.add(openingEntry(opening, await screenPrompt(opening.content, setup.hooks, context)));
  if (!opening) {
    for (let index = lastTurnIndex(record.history); index < record.history.length; index++) {
      if (record.isOpen(index) && record.history[index]?.type !== "task_result") record.replace(index, DISCARDED);
    }
    turn.recall();
  }
  return loop(turn);
}

export async function screenPrompt(
  content: ContentBlock[],
  hooks: readonly Hooks[],
  context: SessionContext,
): Promise<ContentBlock[]> {
  return promptBlocks((await runHooks(hooks, "beforeTurn", { prompt: promptOf(content) }, context)).prompt);
}

function openingEntry({ id, idempotencyKey }: Opening, content: ContentBlock[]) {
  return userEntry(content, {
    turn: { id, started_at: Date.now(), ...(idempotencyKey && { idempotency_key: idempotencyKey }) },
  });
}

function outputOf({ secrets }: Turn, cause: unknown): TaskOutput {
  const code = cause instanceof VibeError ? cause.code : "internal";
  return code === "canceled"
    ? { status: "canceled" }
    : { status: "failed", error: secrets.hide(messageOf(cause)), code };
}
