/** Replaces the older part of what the model sees with a summary. The record keeps everything. */

import { lastTurnIndex } from "../../protocol/history.js";
import { type HistoryEntry, type MessageEntry, textOf } from "../../protocol/record.js";
import { messageOf } from "../../support/errors.js";
import { cut, resultText } from "../calls/result-text.js";
import { stateEntry } from "../task-record.js";
import type { Turn } from "../turn.js";
import { COMPACTION, type Compaction, latestCompaction } from "./context-window.js";
import { Summarizer } from "./summarizer.js";
import { Transcript } from "./transcript.js";

/** Shares of the threshold, in tokens: the latest steps kept as they are, and the text carried forward word for word. */
const TAIL_SHARE = 0.25;
const VERBATIM_SHARE = 0.15;

/** Resolves with false if there was nothing to summarise. If it throws, the model still sees all that it saw. */
export async function compact(turn: Turn, { keepTail }: { keepTail: boolean }): Promise<boolean> {
  const { record, setup, options } = turn;
  const { history } = record;
  const { window } = options.conversation;
  const { maxToolResultChars } = setup.limits;
  const threshold = window.threshold(setup);
  const previous = latestCompaction(history);
  const from = previous?.keep_from ?? 0;
  const keepFrom = startOfTail(history, from, keepTail ? threshold * TAIL_SHARE : 0, maxToolResultChars);
  const older = new Transcript(maxToolResultChars, from).update(history, keepFrom);
  if (older.length === 0) return false;

  const details = { threshold: Math.round(threshold), old_context_tokens: window.tokens() };
  const entry = (content: Compaction | null, compaction: object) => ({
    ...stateEntry(COMPACTION, content),
    annotations: { compaction: { ...details, ...compaction }, usage: summarizer.usage },
  });
  const summarizer = new Summarizer(turn, threshold);
  const index = record.add({ ...entry(null, { status: "running" }), generation_status: "generating" });
  try {
    const summary = await summarizer.summarize(previous?.summary, older);
    const verbatim = carriedForward(turn, keepFrom, threshold * VERBATIM_SHARE * 3);
    record.replace(
      index,
      entry({ summary, verbatim, keep_from: keepFrom }, { status: "completed", summary_length: summary.length }),
    );
  } catch (error) {
    record.replace(index, entry(null, { status: "failed", error: turn.secrets.hide(messageOf(error)) }));
    throw error;
  }
  window.forget();
  return true;
}

/** The earliest step boundary from which the rest fits in `budget`. What the user has just said is always kept. */
function startOfTail(history: readonly HistoryEntry[], from: number, budget: number, maxResultChars: number): number {
  const turnStart = lastTurnIndex(history);
  let unanswered = turnStart >= 0 && history[turnStart]?.annotations?.outcome === undefined;
  let start = history.length;
  for (let index = start - 1; index >= from; index--) {
    const entry = history[index];
    const before = history[index - 1];
    if (entry?.type !== "message" || (before?.type === "message" && before.payload.channel === "thinking")) continue;
    unanswered &&= entry.payload.role === "user" && index >= turnStart;
    const part = new Transcript(maxResultChars, index);
    part.update(history, start);
    budget -= part.estimatedTokens;
    if (budget < 0 && !unanswered) break;
    start = index;
  }
  return start;
}

/** The goal and the plan, which a summary of a summary would wear down. */
function carriedForward({ record, options }: Turn, end: number, maxChars: number): string {
  const older = record.history.slice(0, end);
  const fromUser = (entry: HistoryEntry): entry is MessageEntry =>
    entry.type === "message" &&
    entry.payload.role === "user" &&
    entry.annotations?.source !== "feedback" &&
    entry.payload.content.length > 0;
  const [first = "", ...later] = older.filter(fromUser).map(({ payload }) => textOf(payload.content));
  // The goal may have come in any turn, so as many as fit are kept, from the newest back.
  const recent: string[] = [];
  let room = maxChars / 3;
  for (const text of later.reverse()) {
    room -= text.length;
    if (room < 0 && recent.length > 0) break;
    recent.unshift(text);
  }
  const sections: [title: string, text: string][] = [
    ["The user's first request", first],
    ["The user's latest requests", recent.join("\n\n")],
  ];
  for (const { name, pinned } of options.conversation.toolbox.tools) {
    if (!pinned) continue;
    const result = older.findLast(
      (entry) =>
        entry.type === "task_result" &&
        entry.payload.name === name &&
        entry.payload.state.output.status === "completed",
    );
    if (result?.type === "task_result") sections.push([`The latest result of ${name}`, resultText(result)]);
  }
  const filled = sections.filter(([, text]) => text);
  return filled.map(([title, text]) => `## ${title}\n${cut(text, maxChars / filled.length)}`).join("\n\n");
}
