/** Writes to the record what is said to a turn and how it ends: feedback, steering, its outcome, and a retry. */

import { lastOpening, lastTurnIndex, usageOf } from "../protocol/history.js";
import {
  type ContentBlock,
  type HistoryEntry,
  isNote,
  noteEntry,
  type TaskOutput,
  userEntry,
} from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import type { Secrets } from "../support/secrets.js";
import type { TaskRecord } from "./task-record.js";

/** Tells the model why it must answer again. With `discards`, hosts drop the reply before it. */
export function addFeedback(
  { record, secrets }: { record: TaskRecord; secrets: Secrets },
  text: string,
  more?: { discards: true },
): void {
  record.add(userEntry([{ type: "text", text: secrets.hide(text) }], { source: "feedback", ...more }));
}

/** Makes the latest turn unfinished again, if it failed. Its steps and spending still count, but its clock restarts. */
export function reopenTurn(record: TaskRecord): void {
  const opening = lastOpening(record.history);
  const { outcome, ended_at: _, ...kept } = opening?.annotations ?? {};
  if (!opening || outcome?.status !== "failed") return;
  if (opening.payload.content.length === 0)
    throw new VibeError(
      "invalid_input",
      "This turn failed before a hook had passed its prompt. Send the prompt again.",
    );
  const annotations = { ...kept, clock: { worked_ms: 0, running_since: null } };
  record.replace(lastTurnIndex(record.history), { ...opening, annotations });
  record.add(noteEntry("reopened", { error: outcome.error, code: outcome.code ?? "internal" }));
}

/** Queues a message in the record itself, so that a crash cannot lose it. */
export function queueSteering(record: TaskRecord, content: ContentBlock[], idempotencyKey: string | undefined): void {
  record.add(noteEntry("steering", content, idempotencyKey ? { idempotency_key: idempotencyKey } : undefined));
}

export function wasSteeredWith(history: readonly HistoryEntry[], idempotencyKey: string): boolean {
  return history.some((entry) => entry.type === "state" && entry.annotations?.idempotency_key === idempotencyKey);
}

/** Turns the steering queued at or after index `from` into user messages, and says whether there was any. */
export function deliverSteering(record: TaskRecord, from: number): boolean {
  const end = record.history.length;
  for (let index = from; index < end; index++) {
    const entry = record.history[index];
    if (!isNote(entry, "steering") || entry.annotations?.delivered) continue;
    record.annotate(index, { delivered: true });
    record.add(userEntry(entry.payload.content, { source: "steering" }));
  }
  return record.history.length > end;
}

/** Ends the latest turn, leaving nothing open. Returns the outcome, with the turn's usage. */
export function endTurn(record: TaskRecord, output: TaskOutput): TaskOutput {
  const start = lastTurnIndex(record.history);
  record.cancelOpenEntries(start);
  deliverSteering(record, start);
  const outcome = { ...output, usage: usageOf(record.history, start) };
  record.annotate(start, { outcome, ended_at: Date.now() });
  return outcome;
}
