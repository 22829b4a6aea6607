/** Reads the conversations that Mistral's original `vibe` has stored. It only reads: the original keeps its files. */
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gunzipSync } from "node:zlib";
import type { HistoryEntry, ImportedHistory, Json, JsonObject, TaskOutput } from "../../index.js";
import { fieldsOf, parseJson } from "../../support/json.js";
import { exists, readText } from "../config/files.js";
import { asToolName, toolNamed } from "../config/tool-names.js";

/**
 * The newest `store_format_minor` that this reads, which the original's 3.2.10 writes. A session with a higher one is
 * refused.
 */
const NEWEST_MINOR = 11;
const MOST_CHUNK_BYTES = 256 * 2 ** 20;

/** Throws, with the cause, if the session in `folder` is damaged or of an unknown format. */
export function readConversation(folder: string): ImportedHistory {
  return exists(join(folder, "CURRENT")) ? readEntries(folder).flatMap(fromEntry) : readMessages(folder);
}

export function readObject(...path: string[]): JsonObject {
  return fieldsOf(JSON.parse(readFileSync(join(...path), "utf8")));
}

/** Version 3 keeps a snapshot of the entries that it shows, cut into chunks, and a journal of the changes since. */
function readEntries(folder: string): JsonObject[] {
  const { generation, store_format_minor: minor = 0 } = readObject(folder, "CURRENT");
  if (typeof generation !== "string" || Number(minor) > NEWEST_MINOR)
    throw new Error(`Its format (${minor}) is newer than this command knows.`);
  const snapshotFolder = join(folder, "generations", basename(generation));
  const { projection_state, recovery_journal_segment } = readObject(snapshotFolder, "manifest.json");
  const { chunks } = fieldsOf(projection_state);
  const stored = Array.isArray(chunks)
    ? chunks.flatMap((name) => readChunk(join(folder, "chunks", basename(String(name)))))
    : entriesOf(readObject(snapshotFolder, "projection-state.json").snapshot);

  let entries = byId(stored);
  const journal = join(folder, "journal", basename(String(fieldsOf(recovery_journal_segment).path)));
  for (const { type, payload } of readLines(journal)) {
    const { snapshot, delta } = fieldsOf(payload);
    if (type === "projection_advanced") entries = byId(entriesOf(snapshot));
    for (const { op, id, entry, entries: all } of type === "projection_delta" ? objectsIn(delta) : []) {
      if (op === "append_entry" || op === "replace_entry") entries.set(id ?? fieldsOf(entry).id, fieldsOf(entry));
      else if (op === "remove_entry") entries.delete(id);
      else if (op === "set_history_entries") entries = byId(objectsIn(all));
    }
  }
  return [...entries.values()];
}

function readChunk(path: string): JsonObject[] {
  const bytes = exists(`${path}.json.gz`)
    ? gunzipSync(readFileSync(`${path}.json.gz`), { maxOutputLength: MOST_CHUNK_BYTES })
    : readFileSync(`${path}.json`);
  return objectsIn(JSON.parse(bytes.toString()));
}

function entriesOf(snapshot: Json | undefined): JsonObject[] {
  return objectsIn(fieldsOf(fieldsOf(snapshot).history).entries);
}

function byId(entries: JsonObject[]): Map<Json | undefined, JsonObject> {
  return new Map(entries.map((entry) => [entry.id, entry]));
}

function fromEntry({ type, id, role, content, outcome, detail, state }: JsonObject): ImportedHistory {
  if (type === "message") return fieldsOf(outcome).type === "discarded" ? [] : message(role, content);
  if (type !== "effect") return [];
  const { toolName, input } = fieldsOf(detail);
  const { status, output = null, outputText, error, reason } = fieldsOf(state);
  const { structured_content, content: blocks } = fieldsOf(output);
  const problem = fieldsOf(error).message ?? reason;
  const value = structured_content ?? (textIn(blocks) || outputText || output);
  const failure: TaskOutput = problem ? { status: "failed", error: String(problem) } : { status: "canceled" };
  return call(String(id), String(toolName), input, status === "completed" ? { status, value } : failure);
}

/** Version 2 keeps chat messages, one on each line. */
function readMessages(folder: string): ImportedHistory {
  const file = join(folder, "messages.jsonl");
  if (!exists(file)) throw new Error("It has no messages.");
  const imported: ImportedHistory[] = [];
  const messages = readLines(file);
  for (const [index, { role, content, tool_calls }] of messages.entries()) {
    imported.push(message(role, content));
    const calls = objectsIn(tool_calls);
    // Some models use a call's id again, so a result is looked for only just after its call.
    const results = messages.slice(index + 1, index + 1 + calls.length);
    for (const [at, { id, function: called }] of calls.entries()) {
      const { name, arguments: args } = fieldsOf(called);
      const result = results.find(({ tool_call_id }) => tool_call_id === id);
      const output: TaskOutput = result
        ? { status: "completed", value: textIn(result.content) }
        : { status: "canceled" };
      // A model's arguments are stored as it wrote them, which need not be JSON.
      const input = parseJson(String(args)) ?? { text: String(args) };
      imported.push(call(`call-${index}-${at}`, String(name), input, output));
    }
  }
  return imported.flat();
}

function message(role: Json | undefined, content: Json | undefined): ImportedHistory {
  const text = textIn(content);
  return (role === "user" || role === "assistant") && text.trim() ? [{ role, content: text }] : [];
}

/**
 * A call and its result. Only `bash` is the same tool in both commands. The original's other tools have different
 * arguments and results, so their calls are named `earlier_NAME`, which the model cannot take for one of ours.
 */
function call(id: string, tool: string, args: Json | undefined, given: TaskOutput): HistoryEntry[] {
  const ours = toolNamed(tool);
  const name = ours === "bash" ? ours : `earlier_${asToolName(ours)}`.slice(0, 64);
  const input = fieldsOf(args);
  const isBareText = name === "bash" && given.status === "completed" && fieldsOf(given.value).stdout === undefined;
  const output = isBareText ? { ...given, value: { stdout: textIn(given.value), stderr: "", returncode: 0 } } : given;
  return [
    { type: "task_call", payload: { type: "child_task", id, name, input }, generation_status: "complete" },
    {
      type: "task_result",
      payload: { id, name, state: { id, input, output, history: [] } },
      generation_status: "complete",
    },
  ];
}

/** The text of a message or a result. An attachment that is not text becomes a note that it was not imported. */
function textIn(content: Json | undefined): string {
  if (typeof content === "string") return content;
  return objectsIn(content)
    .map(({ type, text, resource }) => text ?? fieldsOf(resource).text ?? `[${type}, not imported]`)
    .join("\n\n");
}

function objectsIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.map((each) => fieldsOf(each)) : [];
}

/** A last line that a crash cut short is left out. Damage anywhere else throws. */
function readLines(file: string): JsonObject[] {
  const lines = (readText(file) ?? "").split("\n");
  return lines.flatMap((line, index) => {
    const value = parseJson(line);
    if (value !== undefined) return [fieldsOf(value)];
    if (!line.trim() || index === lines.length - 1) return [];
    throw new Error(`Line ${index + 1} of ${basename(file)} is damaged.`);
  });
}
