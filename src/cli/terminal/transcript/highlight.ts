/** Colours for fenced code. The highlighter is loaded once there is a reply to show, so start-up does not pay for it. */
import type { TokenType } from "sugar-high/core";
import { cyan, dim, green, magenta, type Paint, yellow } from "../style.js";

const COLOURS: Partial<Record<TokenType, Paint>> = {
  keyword: magenta,
  string: green,
  comment: dim,
  class: yellow,
  entity: cyan,
};
/** A longer comment or string is forgotten, since it is parsed again with each of its lines. */
const MOST_CARRIED_CHARS = 2000;

let highlighter: (typeof import("sugar-high/core") & typeof import("sugar-high/lang")) | undefined;

export async function loadHighlighter(): Promise<void> {
  highlighter ??= { ...(await import("sugar-high/core")), ...(await import("sugar-high/lang")) };
}

/**
 * Colours one line, as soon as it is whole. `carried` holds the lines before it that a comment or a string may run on
 * from: start with "", and pass each result's to the next call. Code in an unknown language has one colour.
 */
export function highlightLine(line: string, language: string, carried: string): { row: string; carried: string } {
  const id = highlighter?.lang(language);
  const config = highlighter?.languages.find((each) => each.id === id)?.config;
  if (!highlighter || !config) return { row: cyan(line), carried: "" };
  if (!line.trim()) return { row: line, carried };
  const tokens = highlighter.parse(carried + line, config).lines.at(-1)?.tokens ?? [];
  // What is shown must be what the model wrote, whatever the highlighter made of it.
  if (tokens.map(({ value }) => value).join("") !== line) return { row: line, carried: "" };
  const last = tokens.at(-1)?.type;
  const runsOn = (last === "comment" || last === "string") && carried.length < MOST_CARRIED_CHARS;
  return {
    row: tokens.map(({ type, value }) => COLOURS[type]?.(value) ?? value).join(""),
    carried: runsOn ? `${carried}${line}\n` : "",
  };
}
