/** What stands in a request for old text. Each pointer gives the id under which `read_output` has that text. */
import { ToolError } from "../../protocol/tool-result.js";
import { isObject, type Json, type JsonObject } from "../../support/json.js";
import { READ_OUTPUT } from "./shorten.js";

/** An argument of up to this length, as JSON, stays whole. */
const LONGEST_KEPT_ARGUMENT = 160;
const OPENING_CHARS = 80;
const CUT_MARK = new RegExp(`\\[cut: ${READ_OUTPUT} id (\\d+)\\]`);

const cutMark = (id: number): string => `[cut: ${READ_OUTPUT} id ${id}]`;

export const oldResult = (id: number): string => `[Old result. ${READ_OUTPUT} id ${id} has it.]`;

export const sameResult = (id: number): string =>
  `[Unchanged since you last made this call: see that result above, or ${READ_OUTPUT} id ${id} for a copy.]`;

/** The start of the first line, which is often enough to tell what the text was. */
export function oldText(text: string, id: number): string {
  const [opening = ""] = text.slice(0, OPENING_CHARS).split("\n", 1);
  return `${opening.toWellFormed()} ${cutMark(id)}`;
}

/** Long arguments keep their types and fields, since a model takes its earlier calls as examples. */
export function oldArguments(args: JsonObject, id: number): JsonObject {
  const outline = (value: Json): Json => {
    if (typeof value === "string") return cutMark(id);
    if (Array.isArray(value)) return value.slice(0, 1).map(outline);
    return isObject(value) ? mapValues(value as JsonObject, outline) : value;
  };
  return mapValues(args, (value) => {
    if (JSON.stringify(value).length <= LONGEST_KEPT_ARGUMENT) return value;
    return typeof value === "string" ? oldText(value, id) : outline(value);
  });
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
