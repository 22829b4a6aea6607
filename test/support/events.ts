import { applyPatches, createTaskState, textOf } from "vibe-sdk";

/** Reads a run to its end, folding its patches as a host would. */
export async function fold(events, onEvent = async (_event, _state) => {}) {
  let folded = createTaskState("");
  let result;
  const seen = [];
  for await (const event of events) {
    seen.push(event);
    if (event.type === "history_update") folded = applyPatches(folded, event.payload.patches);
    else if (event.type === "task_result") result = event.payload.result;
    await onEvent(event, folded);
  }
  return { folded, result, events: seen };
}

/** The outputs of a history's calls, in order. */
export const outputsOf = ({ history }) =>
  history.filter((entry) => entry.type === "task_result").map((entry) => entry.payload.state.output);

/** What the model was told of each call in `request`. */
export const toolTexts = (request) => request.messages.filter(({ role }) => role === "tool").map(({ text }) => text);

/** The text of each message in a history. */
export const said = ({ history }) =>
  history.filter(({ type }) => type === "message").map((it) => textOf(it.payload.content));
