/** The user messages of a turn: the one that opens it and holds its outcome, steering, and feedback. */

import { sortedByContent } from "../protocol/attachments.js";
import { lastOpening, lastTurnIndex, usageOf } from "../protocol/history.js";
import { isNote, noteEntry } from "../protocol/notes.js";
import type {
  ContentBlock,
  HistoryEntry,
  ImageBlock,
  MessageAnnotations,
  MessageEntry,
  Prompt,
  PromptBlock,
  TaskOutput,
} from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { isObject } from "../support/json.js";
import type { Secrets } from "../support/secrets.js";
import type { TaskRecord } from "./task-record.js";

const MAX_DOCUMENT_MB = 50;
const FILE_URL = /^(https?:\/\/|data:[^,]*,)/i;
const IMAGE_URL = /^(https?:\/\/|data:image\/)/i;
const BLOCK_FIELDS = {
  text: ["type", "text"],
  image: ["type", "image_url"],
  document: ["type", "document_url", "document_name"],
};

/** Checks a prompt, and copies it into blocks, with each file as what its bytes show it to be. */
export function promptBlocks(prompt: Prompt): ContentBlock[] {
  const blocks = checkedBlocks(prompt, FILE_URL);
  if (typeof prompt !== "string") prompt.forEach(refuseOtherFields);
  return blocks.map((block) => (block.type === "text" ? block : sortedByContent(block)));
}

function refuseOtherFields(block: PromptBlock): void {
  const fields = BLOCK_FIELDS[block.type];
  const [other] = Object.entries(block).find(([name, value]) => value != null && !fields.includes(name)) ?? [];
  if (other)
    throw new VibeError("invalid_input", `A prompt's ${block.type} has no "${other}". It takes ${fields.join(", ")}.`);
}

/** Checks and copies the images of a tool's result. */
export function checkedImages(images: readonly ImageBlock[]): ImageBlock[] {
  return checkedBlocks(images).filter((block) => block.type === "image");
}

/** Checks only the form of the blocks. They keep their labels, so by default an image must be labelled as one. */
export function checkedBlocks(prompt: Prompt, imageUrl = IMAGE_URL): PromptBlock[] {
  if (typeof prompt === "string" && prompt.trim()) return [{ type: "text", text: prompt }];
  const given: unknown = typeof prompt === "string" ? [] : prompt;
  const blocks = (Array.isArray(given) ? given : [undefined]).flatMap((block: unknown): PromptBlock[] => {
    const { type, text, image_url, document_url, document_name } = isObject(block)
      ? block
      : ({} as Record<string, unknown>);
    if (type === "text" && typeof text === "string") return text.trim() ? [{ type, text }] : [];
    if (type === "image" && typeof image_url === "string" && imageUrl.test(image_url)) return [{ type, image_url }];
    if (type === "document" && typeof document_url === "string" && FILE_URL.test(document_url)) {
      if (document_url.length > (MAX_DOCUMENT_MB * 2 ** 20 * 4) / 3)
        throw new VibeError("invalid_input", `A document may have ${MAX_DOCUMENT_MB} MB at most. Split it.`);
      if (document_name == null) return [{ type, document_url }];
      if (typeof document_name === "string") return [{ type, document_url, document_name }];
    }
    const forms =
      '{ type: "text", text }, { type: "image", image_url } with an http(s) or data:image/ URL, and { type: "document", document_url, document_name? } with an http(s) or data: URL';
    throw new VibeError("invalid_input", `A prompt is a string, or a list of ${forms}.`);
  });
  if (blocks.length === 0)
    throw new VibeError("invalid_input", "The prompt is empty. To continue a turn, use resume().");
  return blocks;
}

export function userEntry(content: ContentBlock[], annotations?: MessageAnnotations): MessageEntry {
  return {
    type: "message",
    payload: { role: "user", content, channel: null },
    generation_status: "complete",
    ...(annotations && { annotations }),
  };
}

/** Tells the model why it must answer again. With `discards`, hosts drop the reply before it. */
export function addFeedback(
  { record, secrets }: { record: TaskRecord; secrets: Secrets },
  text: string,
  more?: { discards: true },
): void {
  record.add(userEntry([{ type: "text", text: secrets.hide(text) }], { source: "feedback", ...more }));
}

/**
 * Makes the latest turn unfinished again, if it failed. Its steps and its spending still count, but its clock restarts.
 */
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
