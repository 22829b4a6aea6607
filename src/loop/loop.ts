/** The one loop. What it does next is read off the record, so any process can continue any turn. */

import { lastTurnIndex, openResults, toolCallsIn } from "../protocol/history.js";
import type { HistoryEntry, MessageEntry, TaskOutput } from "../protocol/record.js";
import type { Json } from "../support/json.js";
import { answerWith, conclude } from "./answer.js";
import { runCalls } from "./calls/nested-work.js";
import { askModel } from "./model-step.js";
import type { RunTurn, Turn } from "./turn.js";
import { deliverSteering, endTurn } from "./turn-entries.js";

type Next =
  | { do: "ask" }
  | { do: "call"; open: number[] }
  | { do: "answer"; value: Json }
  | { do: "conclude"; answer: MessageEntry };

/** Takes steps until the turn has an answer, or is asked to pause. Throws whatever else stops it. */
export async function loop(turn: Turn, runTurn: RunTurn): Promise<TaskOutput | "paused"> {
  const { record, signal, conversation } = turn;
  let steeredUpTo = lastTurnIndex(record.history);
  /** Delivers the steering that has been queued since the last look, and says whether there was any. */
  const steer = (): boolean => {
    const steered = deliverSteering(record, steeredUpTo);
    steeredUpTo = record.history.length;
    return steered;
  };

  for (;;) {
    signal.throwIfAborted();
    const next = whatIsNext(record.history);
    if (next.do === "call") await runCalls(turn, next.open, runTurn);
    else if (steer()) continue;
    else if (next.do === "answer") await answerWith(turn, next.value);
    else if (next.do === "conclude") {
      const output = await conclude(turn, next.answer);
      if (output && !steer()) return endTurn(record, output);
    } else if (turn.pause?.aborted) return "paused";
    else {
      if (turn.followHandoffs()) await conversation.ready(signal);
      turn.checkLimits();
      await askModel(turn);
    }
  }
}

/** Reads the next move off the end of the history: the latest message, and the calls after it. */
function whatIsNext(history: readonly HistoryEntry[]): Next {
  const open = openResults(history);
  if (open.length > 0) return { do: "call", open };
  const lastAt = history.findLastIndex(({ type }) => type === "message");
  const last = history[lastAt];
  if (last?.type !== "message" || last.payload.role === "user") return { do: "ask" };
  const calls = toolCallsIn(history, lastAt);
  if (calls.length === 0) return { do: "conclude", answer: last };
  for (const { call, result } of calls) {
    const { output } = result.payload.state;
    if (call.annotations?.ends_turn && output.status === "completed") return { do: "answer", value: output.value };
  }
  return { do: "ask" };
}
