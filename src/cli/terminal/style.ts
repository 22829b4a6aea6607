/** Colours, and making outside text safe to print. */

import { stripVTControlCharacters } from "node:util";
import { truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { inert, spelledOut } from "../../support/text.js";

export type Paint = (text: string) => string;

function sgr(open: string, close: string): Paint {
  const enabled = process.stdout.isTTY && process.stdout.hasColors();
  return (text) => (enabled && text ? `\x1b[${open}m${text}\x1b[${close}m` : text);
}

export const bold = sgr("1", "22");
export const dim = sgr("2", "22");
export const italic = sgr("3", "23");
export const underline = sgr("4", "24");
export const struck = sgr("9", "29");
export const red = sgr("31", "39");
export const green = sgr("32", "39");
export const yellow = sgr("33", "39");
export const magenta = sgr("35", "39");
export const cyan = sgr("36", "39");
export const accent = sgr("38;5;208", "39");

/** Text without its escape codes and control characters. */
export function plain(text: string): string {
  return inert(stripVTControlCharacters(text))
    .replace(/\p{Bidi_Control}/gu, "")
    .replaceAll("\t", "    ");
}

/** Text for an approver to read: invisible characters are spelled out, and none is dropped. */
export function literal(text: string): string {
  return spelledOut(text).replaceAll("\t", "    ");
}

/** Outside text on one line of at most `width` columns. */
export function oneLine(text: string, width: number): string {
  return clip(
    plain(text.slice(0, width * 8))
      .replace(/\s+/g, " ")
      .trim(),
    width,
  );
}

export function clip(line: string, width: number): string {
  if (visibleWidth(line) <= width) return line;
  // The library adds a code that resets every style at the cut. Text that had no styles must not gain it.
  const cut = truncateToWidth(line, width, "…");
  return line.includes("\x1b") ? cut : stripVTControlCharacters(cut);
}

/** Wraps at words. `lead` starts the first line, and the others are indented to match. */
export function wrap(text: string, width: number, lead = "", paint: Paint = (line) => line): string[] {
  const indent = " ".repeat(visibleWidth(lead));
  return wrapTextWithAnsi(text, Math.max(width - indent.length, 2)).map(
    (line, index) => (index === 0 ? lead : indent) + paint(line),
  );
}

const graphemes = new Intl.Segmenter();

/** Breaks an unstyled line anywhere, so that every space in it is kept. */
export function chop(line: string, width: number): string[] {
  const rows = [""];
  let used = 0;
  // Segmenting takes time in the square of a string's length, so it gets short pieces.
  for (const piece of line.match(/.{1,200}/gsu) ?? []) {
    const isAscii = /^[ -~]*$/.test(piece);
    for (const character of isAscii ? piece : Array.from(graphemes.segment(piece), ({ segment }) => segment)) {
      const columns = isAscii ? 1 : visibleWidth(character);
      if (used > 0 && used + columns > width) {
        rows.push("");
        used = 0;
      }
      rows[rows.length - 1] += character;
      used += columns;
    }
  }
  return rows;
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}
