/** The one loop. What it does next is read off the record, so any process can continue any turn. */

import { lastTurnIndex, openResults } from "../protocol/history.js";
import { type HistoryEntry, type MessageEntry, type TaskOutput, textOf } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { MAX_REPAIRS, REPAIR_PREFIX, readTypedAnswer } from "../tools/schemas/typed-answer.js";
import { runCalls } from "./calls/nested-work.js";
import { runHooks } from "./hooks.js";
import { askModel } from "./model-step.js";
import type { RunTurn, Turn } from "./turn.js";
import { checkProgress } from "./turn.js";
import { addFeedback, deliverSteering, endTurn } from "./turn-entries.js";

type Next = { do: "ask" } | { do: "call"; open: number[] } | { do: "conclude"; answer: MessageEntry };

/** Takes steps until the turn has an answer, or is asked to pause. Throws whatever else stops it. */
export async function loop(turn: Turn, runTurn: RunTurn): Promise<TaskOutput | "paused"> {
  const { record, signal, options } = turn;
  let steeredUpTo = lastTurnIndex(record.history);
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
    else if (next.do === "conclude") {
      const output = await conclude(turn, next.answer);
      if (output && !steer()) return endTurn(record, output);
    } else if (options.pause?.aborted) return "paused";
    else {
      checkProgress(turn);
      turn.checkLimits();
      await askModel(turn);
    }
  }
}

/** Looks back as far as the latest message. */
function whatIsNext(history: readonly HistoryEntry[]): Next {
  const open = openResults(history);
  if (open.length > 0) return { do: "call", open };
  const last = history.findLast(({ type }) => type === "message" || type === "task_result");
  return last?.type === "message" && last.payload.role !== "user" ? { do: "conclude", answer: last } : { do: "ask" };
}

/** Accepts the answer, sends it back with feedback, or throws because it is no answer. */
async function conclude(turn: Turn, { payload, annotations }: MessageEntry): Promise<TaskOutput | undefined> {
  const { setup, record, context } = turn;
  const text = textOf(payload.content);
  if (annotations?.finish_reason === "length") {
    throw new VibeError(
      "output_truncated",
      "The reply was cut off at the output limit. Raise the model's maxTokens, or ask for less.",
    );
  }
  if (annotations?.finish_reason === "refusal")
    throw new VibeError("refusal", `The model refused to answer. ${text}`.trim());
  if (!text.trim()) throw new VibeError("empty_reply", "The model's reply was empty. Ask again, or try another model.");

  const typed = setup.outputSchema && (await readTypedAnswer(setup.outputSchema, text));
  if (typed?.problem !== undefined) {
    if (repairsSoFar(record.history) >= MAX_REPAIRS) {
      throw new VibeError(
        "invalid_output",
        `The answer does not fit outputSchema after ${MAX_REPAIRS} repairs: ${typed.problem}.`,
      );
    }
    addFeedback(turn, `${REPAIR_PREFIX}${typed.problem}. Answer again with only the JSON.`);
    return undefined;
  }

  const output = typed && turn.secrets.toJson(typed.value);
  const { feedback } = await runHooks(setup.hooks, "afterTurn", { text, output }, context);
  if (!feedback)
    return { status: "completed", value: output === undefined ? { response: text } : { response: text, output } };
  addFeedback(turn, feedback);
  return undefined;
}

function repairsSoFar(history: readonly HistoryEntry[]): number {
  const isRepair = (entry: HistoryEntry): boolean =>
    entry.type === "message" &&
    entry.annotations?.source === "feedback" &&
    textOf(entry.payload.content).startsWith(REPAIR_PREFIX);
  return history.slice(lastTurnIndex(history)).filter(isRepair).length;
}
