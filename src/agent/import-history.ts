import { promptBlocks, userEntry } from "../loop/turn-entries.js";
import type { ContentBlock, HistoryEntry, TaskOutput, TaskResultEntry } from "../protocol/record.js";
import type { ImportedHistory, PlainMessage } from "../protocol/session.js";
import { VibeError } from "../support/errors.js";
import { copyJson, isObject } from "../support/json.js";

/**
 * Makes a record from a history that cannot be trusted. Only what was said is kept: system messages, notes, callbacks
 * and nested histories are dropped, and every call is closed, so that it cannot instruct, approve or run anything.
 */
export function importHistory(given: ImportedHistory): HistoryEntry[] {
  if (!Array.isArray(given))
    throw new VibeError("invalid_input", "A history is an array of record entries or messages.");
  const items: (HistoryEntry | PlainMessage)[] = copyJson(given);
  const results = new Map<unknown, TaskResultEntry[]>();
  // Last first, so that each call pops the earliest result that has its id.
  for (const item of (items as HistoryEntry[]).toReversed()) {
    if (item?.type === "task_result" && !results.get(item.payload?.id)?.push(item))
      results.set(item.payload?.id, [item]);
  }
  return items.flatMap((item, index) => {
    try {
      return importItem(item, results);
    } catch (cause) {
      const problem = `Item ${index} of the history is neither a record entry nor a { role, content } message.`;
      throw new VibeError("invalid_input", problem, { cause });
    }
  });
}

function importItem(item: HistoryEntry | PlainMessage, results: Map<unknown, TaskResultEntry[]>): HistoryEntry[] {
  if ("role" in item) return importMessage(item);
  if (item.type === "message") return importMessage(item.payload);
  if (item.type === "state" || item.type === "task_result") return [];
  const { type, id, name, input = {} } = item.payload;
  if (item.type !== "task_call" || typeof id !== "string" || typeof name !== "string")
    throw new TypeError("not a call");
  if (type !== "child_task") return [];
  const state = { id, input, output: importOutput(results.get(id)?.pop()?.payload.state.output), history: [] };
  return [
    { type: "task_call", payload: { type, id, name, input }, generation_status: "complete" },
    {
      type: "task_result",
      payload: { id, name, state },
      generation_status: "complete",
      annotations: { started_at: Date.now() },
    },
  ];
}

function importMessage({ role, content }: { role: string; content: string | readonly ContentBlock[] }): HistoryEntry[] {
  if (role === "system") return [];
  const blocks = typeof content === "string" ? [{ type: "text" as const, text: content }] : content;
  const said = blocks
    .filter((block) => block.type !== "thinking")
    .filter((block) => block.type !== "text" || block.text.trim());
  if (role === "user") return said.length > 0 ? [userEntry(promptBlocks(said))] : [];
  if (role !== "assistant") throw new TypeError("not a role");
  const text = said.filter((block) => block.type === "text");
  return [{ type: "message", payload: { role, content: text, channel: "message" }, generation_status: "complete" }];
}

function importOutput(output: TaskOutput | undefined): TaskOutput {
  if (output?.status === "failed")
    return { status: "failed", error: String(output.error), ...(output.hidden && { hidden: true }) };
  if (output?.status !== "completed") return { status: "canceled" };
  const { value = null, annotations, images } = output;
  const shown = images?.length ? promptBlocks(images).filter((block) => block.type === "image") : undefined;
  return { status: "completed", value, ...(isObject(annotations) && { annotations }), ...(shown && { images: shown }) };
}
