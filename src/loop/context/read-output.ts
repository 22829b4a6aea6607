/** Gives back whatever the model was not sent of a result. It reads the record, so it needs no sandbox. */

import { isToolCall } from "../../protocol/history.js";
import { type HistoryEntry, thinkingOf } from "../../protocol/record.js";
import { ToolError, ToolResult } from "../../protocol/tool-result.js";
import type { JsonObject } from "../../support/json.js";
import { INTEGER, object, STRING } from "../../support/json-schema.js";
import { unicodePattern } from "../../support/text.js";
import type { Tool, ToolContext } from "../../tools/tool.js";
import { firstLineOf, resultText } from "../calls/result-text.js";
import { READ_OUTPUT } from "./pointers.js";

type ReadOutputArgs = {
  id: number;
  pattern?: string;
  context?: number;
  start_line?: number;
  limit?: number;
  column?: number;
};
type Source = { history: readonly HistoryEntry[]; maxChars: number; toolNamed: (name: string) => Tool | undefined };
/** `lines` start at line `start`, and the first is read from `column` on. `room` counts characters. */
type Range = { lines: readonly string[]; start: number; column: number; room: number };

/** Left for the note that says how to read on. */
const NOTE_CHARS = 80;
const MOST_MATCHES = 2000;
const SEARCH_TIMEOUT_MS = 1000;
/** Of a long line, this much is shown on each side of a match. */
const AROUND_MATCH = 150;
const POSIX_CLASSES: Record<string, string> = {
  "[:alnum:]": "a-zA-Z0-9",
  "[:alpha:]": "a-zA-Z",
  "[:digit:]": "0-9",
  "[:space:]": "\\s",
};
const CAPITAL = unicodePattern(String.raw`(?<!\\)\p{Lu}`);

export function readOutputTool(maxChars: number, toolNamed: Source["toolNamed"]): Tool {
  return {
    name: READ_OUTPUT,
    description: "Read or search an earlier result in full.",
    inputSchema: object(
      { id: INTEGER },
      { pattern: STRING, context: INTEGER, start_line: INTEGER, limit: INTEGER, column: INTEGER },
    ),
    repairArguments: withEndAsLimit,
    access: "direct",
    idempotent: true,
    isExemptFromPermissions: true,
    expires: true,
    execute: async (args: ReadOutputArgs, { history }: ToolContext) =>
      readOutput(args, { history, maxChars, toolNamed }),
  };
}

function withEndAsLimit(given: JsonObject): JsonObject {
  const { end_line, ...rest } = given;
  const limit = Number(end_line) - Number(rest.start_line) + 1;
  return limit > 0 && !rest.limit ? { ...rest, limit } : given;
}

function readOutput(args: ReadOutputArgs, { history, maxChars, toolNamed }: Source): string | ToolResult {
  const entry = history[args.id];
  const text = entry?.generation_status === "complete" ? wholeText(entry, toolNamed) : undefined;
  if (text === undefined) {
    throw new ToolError(`No result has the id ${args.id}. Use the id that a shortened result gives.`);
  }
  const all = text.replace(/\n$/, "").split("\n");
  const first = entry?.type === "task_result" ? firstLineOf(entry) : 1;
  const last = first + all.length - 1;
  const start = Math.max(first, args.start_line ?? first);
  if (start > last) throw new ToolError(`start_line ${start} is past the end: the last line is ${last}.`);
  const lines = all.slice(start - first, args.limit && args.limit > 0 ? start - first + args.limit : undefined);
  const room = Math.max(maxChars - NOTE_CHARS, 1);
  // Lines count from 1, so a model that asks for column 1 means the start.
  const range = { lines, start, column: args.column && args.column > 1 ? args.column : 0, room };
  if (args.pattern) return search(range, args.pattern, Math.max(0, args.context ?? 0));
  const output = entry?.type === "task_result" ? entry.payload.state.output : undefined;
  const images = output?.status === "completed" ? output.images : undefined;
  return new ToolResult({ value: page(range, last), images });
}

/** A result, a call's arguments or the model's thinking: all that a pointer can stand for. */
function wholeText(entry: HistoryEntry, toolNamed: (name: string) => Tool | undefined): string | undefined {
  if (entry.type === "task_result") return resultText(entry, toolNamed(entry.payload.name));
  if (isToolCall(entry)) return argumentsText(entry.payload.input, "");
  return (entry.type === "message" && thinkingOf(entry.payload.content)) || undefined;
}

/** Each value under its name, and without JSON's escapes, so that code can be quoted from it. */
function argumentsText(value: unknown, name: string): string {
  if (typeof value !== "object" || value === null) return `[${name}]\n${value}\n`;
  return Object.entries(value)
    .map(([key, inner]) => argumentsText(inner, name ? `${name}.${key}` : key))
    .join("");
}

/** As many of `lines` as fit, or else a piece of the first. */
function page({ lines, start, column, room }: Range, total: number): string {
  const texts: string[] = [];
  let left = room;
  for (const whole of lines) {
    const text = texts.length === 0 ? whole.slice(column) : whole;
    if (text.length > left && texts.length === 0) {
      const end = room + ((text.codePointAt(room - 1) ?? 0) > 0xffff ? 1 : 0);
      return `${text.slice(0, end).toWellFormed()}\n[Next: start_line ${start}, column ${column + end}]`;
    }
    left -= text.length + 1;
    if (left < -1) break;
    texts.push(text);
  }
  const next = start + texts.length;
  return texts.join("\n").toWellFormed() + (next > total ? "" : `\n[Next: start_line ${next} of ${total}]`);
}

function search({ lines, start, column, room }: Range, pattern: string, context: number): string {
  const rows: string[] = [];
  let left = room;
  let shownUpTo = -1;
  const matches = firstMatches(lines, pattern, { column, most: MOST_MATCHES + 1 });
  if (!matches) throw new ToolError("The search took too long. Use a simpler pattern.");
  for (const [count, [at, offset]] of matches.entries()) {
    const isLong = (lines[at] as string).length > 2 * AROUND_MATCH;
    const from = Math.max(at - context, isLong ? Math.min(shownUpTo + 1, at) : shownUpTo + 1, 0);
    shownUpTo = Math.max(at, Math.min(at + context, (matches[count + 1]?.[0] ?? lines.length) - 1));
    const group = lines
      .slice(from, shownUpTo + 1)
      .map((line, index) => rowOf(line, start + from + index, from + index === at ? offset : 0));
    left -= group.join("\n").length + 1;
    if (count > 0 && (left < 0 || count === MOST_MATCHES)) {
      rows.push(`[More from start_line ${start + at}${isLong ? `, column ${offset}` : ""}]`);
      break;
    }
    rows.push(group.join("\n"));
  }
  if (rows.length > 0) return rows.join("\n");
  return pattern.includes("\\|") ? "No line matches. For either of two, write a|b, not a\\|b." : "No line matches.";
}

function rowOf(text: string, number: number, offset: number): string {
  if (text.length <= 2 * AROUND_MATCH) return `${number}:${text}`;
  const start = Math.max(0, offset - AROUND_MATCH);
  return `${number}:[column ${start}] ${text.slice(start, start + 2 * AROUND_MATCH).toWellFormed()}...`;
}

/**
 * Finds up to `most` matches, each as the index of its line and its column. Only a long line can have several. The
 * first line is searched from `column` on. Gives undefined if the search takes too long.
 */
function firstMatches(
  lines: readonly string[],
  pattern: string,
  { column = 0, most }: { column?: number; most: number },
): [at: number, offset: number][] | undefined {
  const regex = compile(pattern);
  const matches: [number, number][] = [];
  const find = (): void => {
    for (const [at, text] of lines.entries()) {
      regex.lastIndex = at === 0 ? column : 0;
      for (let match = regex.exec(text); match && matches.length < most; match = regex.exec(text)) {
        matches.push([at, match.index]);
        if (text.length <= 2 * AROUND_MATCH) break;
        regex.lastIndex = match.index + AROUND_MATCH;
      }
    }
  };
  try {
    // Only a timeout of `vm` can stop a pattern that backtracks without end.
    process.getBuiltinModule("node:vm").runInNewContext("find()", { find }, { timeout: SEARCH_TIMEOUT_MS });
  } catch {
    return undefined;
  }
  return matches;
}

/**
 * Letter case matters only if the pattern has a capital. As in grep, a set may hold a class such as `[:digit:]`. A
 * pattern that is not a valid regular expression is searched for as plain text.
 */
function compile(pattern: string): RegExp {
  const flags = CAPITAL().test(pattern) && !pattern.startsWith("(?i)") ? "g" : "gi";
  const source = pattern.replace(/^\(\?i\)/, "").replace(/\[:\w+:\]/g, (name) => POSIX_CLASSES[name] ?? name);
  try {
    return new RegExp(source, flags);
  } catch {
    return new RegExp(pattern.replace(/[^\w\s]/g, "\\$&"), flags);
  }
}
