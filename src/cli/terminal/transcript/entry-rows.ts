/** How messages and notes look in the transcript. */

import { type Item, noteText } from "../../../index.js";
import { partsOf } from "../../interactive/attachments.js";
import { accent, bold, count, dim, italic, oneLine, plain, red, wrap, yellow } from "../style.js";
import { callRows } from "./call-rows.js";

const PROMPT_LINES = 20;
const THINKING_ROWS = 3;

/** Of any item but a reply, which is laid out as it streams. Thinking shows its first words. */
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

/** The latest words of thinking that goes on. */
export function thinkingRows(paragraph: string, width: number): string[] {
  return ["", ...wrap(plain(paragraph), width, dim("∴ "), faint).slice(-THINKING_ROWS)];
}

export function notice(text: string, width: number): string[] {
  return ["", ...wrap(plain(text), width, yellow("! "), yellow)];
}

export function failure(text: string, width: number): string[] {
  return ["", ...wrap(plain(text), width, red("✗ "), red)];
}

/** What the user sent, with what went along. */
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
