/** What stands in a request for old text. Each pointer gives the id under which `read_output` has that text. */
import { ToolError } from "../../protocol/tool-result.js";
import { isObject, type Json, type JsonObject } from "../../support/json.js";

export const READ_OUTPUT = "read_output";

/** An argument of up to this length, as JSON, stays whole. */
const LONGEST_KEPT_ARGUMENT = 160;
const OPENING_CHARS = 80;
const CUT_MARK = new RegExp(`\\[cut: ${READ_OUTPUT} id (\\d+)\\]`);

const cutMark = (id: number): string => `[cut: ${READ_OUTPUT} id ${id}]`;

export const oldResult = (id: number): string => `[Old result. ${READ_OUTPUT} id ${id} has it.]`;

export const sameResult = (id: number): string =>
  `[Unchanged since you last made this call: see that result above, or ${READ_OUTPUT} id ${id} for a copy.]`;

/** The start of the first line that is not blank, which is often enough to tell what the text was. */
export function oldText(text: string, id: number): string {
  const [opening = ""] = /^\s*.*/.exec(text.slice(0, OPENING_CHARS)) ?? [];
  return `${opening.toWellFormed()} ${cutMark(id)}`;
}

/**
 * Long arguments keep their types and fields, since a model takes its earlier calls as examples. They keep their
 * openings too, since it often places a new edit by the line that placed an earlier one.
 */
export function oldArguments(args: JsonObject, id: number): JsonObject {
  const outline = (value: Json): Json => {
    if (typeof value === "string") return value.length > OPENING_CHARS ? oldText(value, id) : value;
    if (isObject(value)) return mapValues(value as JsonObject, outline);
    return Array.isArray(value) ? value.map(outline) : value;
  };
  return mapValues(args, (value) => (JSON.stringify(value).length > LONGEST_KEPT_ARGUMENT ? outline(value) : value));
}

/** A model that copies or imitates an old call must not write a pointer into a file, or run half of a command. */
export function refuseCutArguments(args: JsonObject): void {
  const [mark] = CUT_MARK.exec(JSON.stringify(args)) ?? [];
  if (mark)
    throw new ToolError(`${mark} only marks text left out of an old call. Nothing was done. Send the real text.`);
}

function mapValues(object: JsonObject, change: (value: Json) => Json): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));
}
