/**
 * Makes a record from a history that cannot be trusted. Only what was said and done is kept: system messages, notes,
 * callbacks and nested histories are dropped, and every call is closed, so that it cannot instruct, approve or run
 * anything.
 */

import { checkedBlocks, checkedImages } from "../protocol/prompt.js";
import { type ContentBlock, type HistoryEntry, type TaskOutput, userEntry } from "../protocol/record.js";
import type { ImportedHistory } from "../protocol/session.js";
import { VibeError } from "../support/errors.js";
import { copyJson, isObject, type Json, parseModelJson } from "../support/json.js";

/** A `PlainMessage` of any role, in either spelling. */
interface Message {
  role: string;
  content?: string | readonly ContentBlock[] | null;
  tool_calls?: readonly MessageCall[];
  toolCalls?: readonly MessageCall[];
  tool_call_id?: string;
  toolCallId?: string;
}
type MessageCall = { id: string; function: { name: string; arguments: Json } };
type Item = HistoryEntry | Message;

/** Gives the earliest result of this id that no earlier call has taken. Models reuse ids, so there may be several. */
type TakeResult = (id: string) => TaskOutput | undefined;

export function importHistory(given: ImportedHistory): HistoryEntry[] {
  if (!Array.isArray(given)) throw invalid("A history is an array of record entries or messages.");
  const items: Item[] = copyJson(given);
  const results = new Map<unknown, Item[]>();
  for (const item of items.toReversed()) {
    const id = resultIdOf(item);
    if (id !== undefined && !results.get(id)?.push(item)) results.set(id, [item]);
  }
  const takeResult: TakeResult = (id) => {
    const item = results.get(id)?.pop();
    if (item && "role" in item) return { status: "completed", value: item.content as Json };
    return item?.type === "task_result" ? item.payload.state.output : undefined;
  };
  return items.flatMap((item, index) => {
    try {
      if (!("role" in item)) return importEntry(item, takeResult);
      if (item.role !== "tool") return importMessage(item, takeResult);
      const untaken = results.get(resultIdOf(item));
      if (untaken && untaken.at(-1) !== item) return [];
      throw invalid("Its tool_call_id is not among the tool_calls before it. Add the call, or leave out the result.");
    } catch (cause) {
      const why =
        cause instanceof VibeError
          ? `cannot be imported. ${cause.message}`
          : "is neither a record entry nor a { role, content } message.";
      throw new VibeError("invalid_input", `Item ${index} of the history ${why}`, { cause });
    }
  });
}

/** The id of the call that `item` answers, if it is a result. */
function resultIdOf(item: Item | null): string | undefined {
  if (typeof item !== "object" || item === null) return undefined;
  if ("role" in item) return item.role === "tool" ? (item.tool_call_id ?? item.toolCallId) : undefined;
  return item.type === "task_result" ? item.payload?.id : undefined;
}

function importEntry(entry: HistoryEntry, takeResult: TakeResult): HistoryEntry[] {
  if (entry.type === "message") return importMessage(entry.payload, takeResult);
  if (entry.type === "state" || entry.type === "task_result") return [];
  if (entry.type !== "task_call") throw new TypeError("not an entry");
  const { type, id, name, input = {} } = entry.payload;
  return type === "child_task" ? closedCall(id, name, input, takeResult(id)) : [];
}

function importMessage(message: Message, takeResult: TakeResult): HistoryEntry[] {
  const { role, content, tool_calls: calls = message.toolCalls } = message;
  if (role === "system") return [];
  const given = content === null || calls?.length ? (content ?? []) : (content as NonNullable<Message["content"]>);
  const said = (typeof given === "string" ? [{ type: "text" as const, text: given }] : given)
    .filter((block) => block.type !== "thinking")
    .filter((block) => block.type !== "text" || block.text.trim());
  if (role === "user") return said.length > 0 ? [userEntry(checkedBlocks(said))] : [];
  if (role !== "assistant") throw new TypeError("not a role");
  const text = said.filter((block) => block.type === "text");
  if (text.length < said.length) throw invalid("A reply's content may only be text. Give its calls as tool_calls.");
  return [
    { type: "message", payload: { role, content: text, channel: "message" }, generation_status: "complete" },
    ...(calls ?? []).flatMap(({ id, function: { name, arguments: written } }) => {
      const input = typeof written === "string" ? parseModelJson(written || "{}") : written;
      if (!isObject(input)) throw invalid(`The arguments of its call ${id} must be a JSON object.`);
      return closedCall(id, name, input, takeResult(id));
    }),
  ];
}

function closedCall(id: string, name: string, input: Json, output: TaskOutput | undefined): HistoryEntry[] {
  if (typeof id !== "string" || typeof name !== "string") throw new TypeError("not a call");
  return [
    { type: "task_call", payload: { type: "child_task", id, name, input }, generation_status: "complete" },
    {
      type: "task_result",
      payload: { id, name, state: { id, input, output: importOutput(output), history: [] } },
      generation_status: "complete",
      annotations: { started_at: Date.now() },
    },
  ];
}

function importOutput(output: TaskOutput | undefined): TaskOutput {
  if (output?.status === "failed")
    return { status: "failed", error: String(output.error), ...(output.hidden && { hidden: true }) };
  if (output?.status !== "completed") return { status: "canceled" };
  const { value = null, annotations, images } = output;
  const shown = images?.length ? checkedImages(images) : undefined;
  return { status: "completed", value, ...(isObject(annotations) && { annotations }), ...(shown && { images: shown }) };
}

function invalid(problem: string): VibeError {
  return new VibeError("invalid_input", problem);
}
