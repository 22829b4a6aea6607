import { openResults } from "../../protocol/history.js";
import type { HistoryEntry, TaskResultEntry } from "../../protocol/record.js";
import type { Conversation } from "../conversation.js";

/** Tells the tools of the open calls in `history`, at any depth, that these will never go on. */
export function abandonCalls(history: readonly HistoryEntry[], conversation: Conversation): void {
  const { setup, sessionId } = conversation;
  for (const index of openResults(history)) {
    const { id: callId, name, state } = (history[index] as TaskResultEntry).payload;
    const tool = setup.familyTools.find((each) => each.name === name && each.onAbandon);
    // The call is over whether or not the tool can be told.
    (async () => tool?.onAbandon?.({ sessionId, callId }))().catch(() => {});
    abandonCalls(state.history, conversation);
  }
}
