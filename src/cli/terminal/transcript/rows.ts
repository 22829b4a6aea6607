/** How messages, notes, calls and diffs look in the transcript. */

import { visibleWidth } from "@earendil-works/pi-tui";
import {
  type CallItem,
  diffOf,
  hasFailed,
  type Item,
  noteText,
  outputText,
  summarizeCall,
  type TaskOutput,
  type TodoList,
  type UserAnswers,
} from "../../../index.js";
import { fieldsOf } from "../../../support/json.js";
import { type DiffLine, parseDiff } from "../../../support/unified-diff.js";
import { partsOf } from "../../interactive/attachments.js";
import { inCommandTerms } from "../../problems.js";
import {
  accent,
  bold,
  chop,
  clip,
  count,
  dim,
  green,
  italic,
  literal,
  oneLine,
  plain,
  red,
  struck,
  wrap,
  yellow,
} from "../style.js";

const PROMPT_LINES = 20;
const THINKING_ROWS = 3;

/** The rows for any item but a reply, which is laid out as it streams. Thinking shows only its first words. */
export function itemRows(item: Item, width: number): string[] {
  if (item.type === "call") return ["", ...callRows(item, width)];
  if (item.type === "thinking") return ["", faint(`∴ ${oneLine(item.text, width - 2)}`)];
  if (item.type === "note") {
    const text = noteText(item);
    return text ? notice(text, width) : [];
  }
  if (item.type !== "turn" && item.type !== "user") return [];
  const { typed, attached } = partsOf(item.content);
  const source = item.type === "user" ? item.source : undefined;
  if (source === "system") return [];
  return source === "feedback" ? notice(typed, width) : promptRows(typed, width, attached);
}

/** The latest words, while the model is still thinking. */
export function thinkingRows(paragraph: string, width: number): string[] {
  return ["", ...wrap(plain(paragraph), width, dim("∴ "), faint).slice(-THINKING_ROWS)];
}

export function notice(text: string, width: number): string[] {
  return ["", ...wrap(plain(inCommandTerms(text)), width, yellow("! "), yellow)];
}

export function failure(text: string, width: number): string[] {
  return ["", ...wrap(plain(inCommandTerms(text)), width, red("✗ "), red)];
}

/** What the user typed, and a label for each attachment. */
export function promptRows(typed: string, width: number, attached: string[] = []): string[] {
  const rows = wrap(plain(typed.slice(0, PROMPT_LINES * width * 2)), width, accent("› "), bold);
  return [
    "",
    ...rows.slice(0, PROMPT_LINES),
    ...(rows.length > PROMPT_LINES ? [dim(`  … ${count(typed.length, "character")} in all`)] : []),
    ...attached.map((label) => dim(`  + ${oneLine(label, width - 4)}`)),
  ];
}

export function queuedRows(typed: string, width: number): string[] {
  return ["", dim(`› ${oneLine(typed, width - 11)} (queued)`)];
}

function faint(text: string): string {
  return dim(italic(text));
}

const OUTPUT_ROWS = 5;
const DIFF_ROWS = 24;
const NESTED_CALLS = 6;
const TODO_MARKS = { pending: "○", in_progress: "◐", completed: "✓", cancelled: "✗", blocked: "!" };

function callRows(call: CallItem, width: number): string[] {
  const inner = width - 4;
  const body = [...nestedRows(call, inner), ...resultRows(call, inner)];
  return [heading(call, width), ...body.map((row, index) => `  ${index === 0 ? dim("└") : " "} ${row}`)];
}

/** A call with nothing cut, for Ctrl+O. */
export function wholeCallRows({ name, input, output }: CallItem, width: number): string[] {
  const { verb, subject } = summarizeCall(name, input);
  const diff = diffOf(output);
  const rows = diff ? diffRows(diff, width) : plain(outputText(output)).split("\n");
  return [...wrap(`${bold(plain(verb))} ${plain(subject)}`, width, `${markOf(output)} `), ...rows];
}

/** The last rows of a command's output. A progress bar shows its latest state. */
export function tailRows(text: string, width: number): string[] {
  const trimmed = text.trimEnd().replace(/^\s*\n/, "");
  const lines = trimmed ? trimmed.split("\n") : [];
  const latest = (line: string): string => line.trimEnd().split("\r").at(-1) ?? "";
  return lastOf(lines, OUTPUT_ROWS, "line", (line) => dim(clip(plain(latest(line).slice(0, width * 8)), width)));
}

function heading({ name, input, output }: CallItem, width: number): string {
  const { verb, subject } = summarizeCall(name, input);
  const start = `${markOf(output)} ${bold(oneLine(verb, width - 2))}`;
  return `${start} ${oneLine(subject, width - visibleWidth(start) - 1)}`.trimEnd();
}

function markOf(output: TaskOutput): string {
  if (output.status === "running") return accent("○");
  if (output.status === "canceled") return yellow("✗");
  return hasFailed(output) ? red("✗") : green("✓");
}

/** The calls of a subagent or a program. */
function nestedRows({ items }: CallItem, width: number): string[] {
  return lastOf(
    items.filter((item) => item.type === "call"),
    NESTED_CALLS,
    "call",
    (call) => (call.done ? heading(call, width) : callRows(call, width)),
  );
}

function resultRows({ name, output }: CallItem, width: number): string[] {
  if (output.status === "failed") return firstOf(wrap(plain(output.error.slice(0, 2000)), width, "", red), OUTPUT_ROWS);
  if (output.status !== "completed") return tailRows(outputText(output), width);
  const diff = diffOf(output);
  if (diff) return firstOf(diffRows(diff, width), DIFF_ROWS);
  const { lines_read, match_count, files, stdout } = fieldsOf(output.value);
  if (name === "read_file" && typeof lines_read === "number") return [dim(count(lines_read, "line"))];
  if (name === "grep") return [dim(count(Number(match_count), "matching line"))];
  if (name === "glob" && Array.isArray(files)) return [dim(count(files.length, "file"))];
  if (name === "skill") return [];
  if (name === "todo") return todoRows(output.value as TodoList, width);
  if (name === "ask_user_question") return answerRows(output.value as UserAnswers, width);
  if (stdout !== undefined) return tailRows(outputText(output), width);
  const lines = outputText(output).trim().split("\n");
  return firstOf(lines, OUTPUT_ROWS, (line) => dim(oneLine(line, width)));
}

function todoRows({ todos = [] }: TodoList, width: number): string[] {
  return todos.flatMap(({ content, status }) => {
    const paint =
      status === "in_progress" ? bold : status === "completed" ? (text: string) => dim(struck(text)) : String;
    return wrap(plain(content), width, `${TODO_MARKS[status]} `, paint);
  });
}

function answerRows({ answers = [], cancelled }: UserAnswers, width: number): string[] {
  if (cancelled) return [dim("Not answered")];
  return answers.flatMap(({ question, answer }) => wrap(`${dim(plain(question))} ${plain(answer)}`, width));
}

/** The first `most` lines, and a count of the rest. If only one is left, it is shown in place of the count. */
function firstOf(lines: string[], most: number, show = (line: string): string => line): string[] {
  if (lines.length <= most + 1) return lines.map(show);
  return [...lines.slice(0, most).map(show), dim(`… ${count(lines.length - most, "more line")}`)];
}

function lastOf<T>(items: T[], most: number, noun: string, show: (item: T) => string | string[]): string[] {
  if (items.length <= most + 1) return items.flatMap(show);
  return [dim(`… ${count(items.length - most, `earlier ${noun}`)}`), ...items.slice(-most).flatMap(show)];
}

const LOOKS = {
  added: { sign: "+", paint: green },
  removed: { sign: "-", paint: red },
  same: { sign: " ", paint: dim },
};

/** A unified diff in colour, with line numbers. Long lines wrap. */
export function diffRows(diff: string, width: number): string[] {
  const { hunks } = parseDiff(diff);
  const highest = hunks.flat().reduce((most, { number }) => Math.max(most, number), 0);
  const digits = width < 40 ? 0 : String(highest).length + 1;
  const rowsOf = ({ kind, text, number }: DiffLine): string[] => {
    if (kind === "remark") return chop(literal(text), width).map(dim);
    const { sign, paint } = LOOKS[kind];
    const label = digits ? `${number} `.padStart(digits) : "";
    return chop(literal(text), width - digits - 2).map(
      (row, at) => dim(at === 0 ? label : " ".repeat(digits)) + paint(`${at === 0 ? sign : "↪"} ${row}`),
    );
  };
  return hunks.flatMap((lines, at) => [...(at === 0 ? [] : [dim("⋮".padStart(digits - 1))]), ...lines.flatMap(rowsOf)]);
}
