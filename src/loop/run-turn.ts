/** Starts or resumes a turn, keeps its time limit, and leaves the record in order however the turn stops. */

import { isUnfinished, lastTurnIndex } from "../protocol/history.js";
import { type ContentBlock, noteEntry, type TaskOutput, userEntry } from "../protocol/record.js";
import { messageOf, VibeError } from "../support/errors.js";
import { sameJson } from "../support/json.js";
import { Parked } from "../tools/tool.js";
import { abandonCalls } from "./conversation.js";
import { screenPrompt, screenStoredHistory } from "./guardrails.js";
import { GuardrailRefusal } from "./hooks.js";
import { type StopSignal, startClock, stopClock, stopSignal } from "./limits.js";
import { loop } from "./loop.js";
import { StoreFailure, type TaskRecord } from "./task-record.js";
import { type Opening, Turn, type TurnEnd, type TurnOptions } from "./turn.js";
import { endTurn } from "./turn-entries.js";

/** Without `opening`, continues the unfinished turn. Rejects only if the store fails. */
export async function runTurn(options: TurnOptions, opening?: Opening): Promise<TurnEnd> {
  const { telemetry, limits } = options.conversation.setup;
  const tracing =
    options.parent?.turn.tracing ?? (telemetry && (await (await import("./tracing.js")).startTracing(telemetry)));
  const workedMs = opening || limits.maxTimeMs === undefined ? 0 : startClock(options.record);
  const stop = stopSignal(options.signal, limits.maxTimeMs, workedMs);
  const turn = new Turn(options, stop.signal, tracing);
  const run = () => runToEnd(turn, options.record, opening, stop);
  try {
    return await (tracing ? tracing.turn(turn, run) : run());
  } finally {
    stop.release();
  }
}

/**
 * Runs the turn, and records how it stopped. `turn.record` is sealed at the end, so that a tool that is still running
 * cannot write. The ending is therefore written through `record`, the session's own handle.
 */
async function runToEnd(
  turn: Turn,
  record: TaskRecord,
  opening: Opening | undefined,
  stop: StopSignal,
): Promise<TurnEnd> {
  const { signal, conversation } = turn;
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
      // If hooks have not passed the prompt, the turn is recorded without it, so that later turns do not send it.
      if (opening && !isUnfinished(record.history)) record.add(openingEntry(opening, []));
      abandonCalls(record.history, conversation);
      const cause = stop.reason() ?? error;
      end = { stop: "ended", output: endTurn(record, outputOf(turn, cause)), cause };
    }
  } finally {
    turn.record.seal();
    turn.callbacks.withdrawCancelled();
  }
  if (end.stop !== "ended" && turn.setup.limits.maxTimeMs !== undefined) stopClock(record);
  await record.journal.commit();
  return end;
}

/** Opens the capabilities and records the prompt, or tidies up after an earlier run, and then runs the loop. */
async function openAndLoop(turn: Turn, opening: Opening | undefined): ReturnType<typeof loop> {
  const { record, setup, signal, context, conversation } = turn;
  const mustScreen = opening && setup.hooks.some((hooks) => hooks.beforeTurn);
  if (opening && !mustScreen) record.add(openingEntry(opening));
  signal.throwIfAborted();
  await conversation.ready(signal);
  if (mustScreen) {
    const recordScreenedHistory = await screenStoredHistory(turn);
    const content = await screenPrompt(opening.content, setup.hooks, context);
    recordScreenedHistory();
    record.add(openingEntry(opening, content));
  }
  if (!opening) {
    // Discard a reply or a summary that a crash cut short. The loop will ask for it again.
    for (let index = lastTurnIndex(record.history); index < record.history.length; index++) {
      if (record.isOpen(index) && record.history[index]?.type !== "task_result")
        record.replace(index, noteEntry("discarded", null));
    }
    turn.countEarlierRuns();
  }
  return await loop(turn, runTurn);
}

/** Summarises the conversation between turns. Resolves with false if there was nothing to summarise. */
export async function runCompaction(options: TurnOptions, instructions: string | undefined): Promise<boolean> {
  const { compact } = await import("./context/compaction.js");
  const { record } = options;
  const stop = stopSignal(options.signal);
  const turn = new Turn(options, stop.signal);
  const from = record.history.length;
  try {
    return await Promise.race([compact(turn, { keepTail: false, instructions }), stop.abandoned]);
  } catch (error) {
    throw stop.reason() ?? error;
  } finally {
    stop.release();
    turn.record.seal();
    record.cancelOpenEntries(from);
    await record.journal.commit();
  }
}

/** With `screened`, the entry holds that in place of the prompt as it was sent. */
function openingEntry({ id, content, idempotencyKey, settings, hasContext }: Opening, screened?: ContentBlock[]) {
  return userEntry(screened ?? content, {
    turn: { id, started_at: Date.now(), ...(idempotencyKey && { idempotency_key: idempotencyKey }) },
    ...(settings && { settings }),
    ...(hasContext && { has_context: true }),
    ...(idempotencyKey && sameJson(screened, content) && { as_sent: true }),
  });
}

function outputOf({ secrets }: Turn, cause: unknown): TaskOutput {
  const code = cause instanceof VibeError ? cause.code : "internal";
  if (code === "canceled") return { status: "canceled" };
  const failed = { status: "failed", error: secrets.hide(messageOf(cause)), code } as const;
  if (code !== "refusal") return failed;
  return { ...failed, refused_by: cause instanceof GuardrailRefusal ? "guardrail" : "model" };
}
