import { Markdown, type MarkdownTheme, setCapabilities } from "@earendil-works/pi-tui";
import type { TokenType } from "sugar-high/core";
import {
  accent,
  bold,
  cyan,
  dim,
  green,
  italic,
  magenta,
  type Paint,
  plain,
  struck,
  underline,
  wrap,
  yellow,
} from "../style.js";

const THEME: MarkdownTheme = {
  bold,
  italic,
  underline,
  strikethrough: struck,
  heading: accent,
  listBullet: accent,
  code: cyan,
  codeBlock: cyan,
  link: cyan,
  linkUrl: dim,
  codeBlockBorder: dim,
  quote: dim,
  quoteBorder: dim,
  hr: dim,
};

/** A longer block or line is cut into several, since an open one is laid out again in every frame. */
const MOST_BLOCK_CHARS = 4000;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})(.*)/;
const LIST_ITEM = /^([-*+]|\d+[.)]) /;
const TABLE_RULE = /^[ |:]*-[ |:-]*$/;

/** Lays out Markdown as it streams in. Each block's rows are returned once, when later text cannot change them. */
export class MarkdownStream {
  /** The text after the last line break. */
  #partial = "";
  /** The lines of the open block. */
  #block: string[] = [];
  /** The code block that is open, if any. For `carried`, see `highlightLine`. */
  #fence: { indent: string; marks: string; language: string; carried: string } | undefined;
  /** Whether any rows have been returned yet. */
  #started = false;
  /** Whether a blank line came after the last rows. */
  #gap = false;

  /** Returns the rows that `text` has finished. */
  write(text: string, width: number): string[] {
    const lines = (this.#partial + text).split("\n").flatMap(shortLines);
    this.#partial = lines.pop() ?? "";
    return lines.flatMap((line) => this.#addLine(plain(line), width));
  }

  end(width: number): string[] {
    return [...(this.#partial ? this.write("\n", width) : []), ...this.#closeBlock(width)];
  }

  /** The rows that `end` would give. */
  preview(width: number): string[] {
    const copy = new MarkdownStream();
    copy.#partial = this.#partial;
    copy.#block = [...this.#block];
    copy.#fence = this.#fence;
    copy.#started = this.#started;
    copy.#gap = this.#gap;
    return copy.end(width);
  }

  #addLine(line: string, width: number): string[] {
    const [, indent = "", marks, info = ""] = FENCE.exec(line) ?? [];
    if (this.#fence) {
      const open = this.#fence;
      const closes = marks?.startsWith(open.marks) && !info.trim() && indent.length < open.indent.length + 4;
      if (closes) {
        this.#fence = undefined;
        return [dim(line)];
      }
      const { row, carried } = highlightLine(line, open.language, open.carried);
      this.#fence = { ...open, carried };
      // A long line of code is left for the terminal to wrap, so that it is still one line when it is copied.
      return [row];
    }
    if (marks) {
      const before = this.#closeBlock(width);
      this.#fence = { indent, marks, language: /[\w#+-]+/.exec(info)?.[0] ?? "", carried: "" };
      return [...before, ...this.#spaced([dim(line)])];
    }
    const block = this.#block;
    if (!line.trim() && (block.length === 0 || block.at(-1) === "")) {
      if (block.length === 0) this.#gap = true;
      return [];
    }
    const startsBlock = /^\S/.test(line) && (block.at(-1) === "" || LIST_ITEM.test(line));
    const isFull = block.reduce((sum, each) => sum + each.length + 1, line.length) > MOST_BLOCK_CHARS;
    const rows = startsBlock || isFull ? this.#closeBlock(width) : [];
    // If a table has been cut, its next part repeats the heading.
    if (isFull && !startsBlock && line.includes("|") && TABLE_RULE.test(block[1] ?? ""))
      this.#block = block.slice(0, 2);
    this.#block.push(line.trim() && line);
    return rows;
  }

  #closeBlock(width: number): string[] {
    const block = this.#block;
    if (block.length === 0) return [];
    this.#block = [];
    const rows = this.#spaced(layOut(block, width));
    this.#gap = block.at(-1) === "";
    return rows;
  }

  #spaced(rows: string[]): string[] {
    const gap = this.#gap && this.#started;
    this.#gap = false;
    this.#started = true;
    return gap ? ["", ...rows] : rows;
  }
}

/** Cuts a very long line, at spaces if it has any. The cuts fall in the same places however the line streams in. */
function shortLines(line: string): string[] {
  const lines: string[] = [];
  let start = 0;
  while (line.length - start > MOST_BLOCK_CHARS) {
    const piece = line.slice(start, start + MOST_BLOCK_CHARS);
    const length = piece.lastIndexOf(" ") + 1 || (piece.isWellFormed() ? piece.length : piece.length - 1);
    lines.push(piece.slice(0, length));
    start += length;
  }
  return [...lines, line.slice(start)];
}

/** A block that starts indented is the rest of a list item that a code block interrupted, and keeps that indent. */
function layOut(block: string[], width: number): string[] {
  const indent = Math.min(block[0]?.search(/\S/) ?? 0, width >> 1);
  const text = block.map((line) => line.slice(Math.min(indent, line.search(/\S|$/)))).join("\n");
  // Without hyperlinks, a link shows where it leads.
  setCapabilities({ images: null, trueColor: false, hyperlinks: false });
  let rows: string[];
  try {
    rows = new Markdown(text.trimEnd(), 0, 0, THEME).render(width - indent);
  } catch {
    // Quotes and lists that nest thousands deep overflow the parser's stack.
    rows = wrap(text, width - indent);
  }
  return rows.map((row) => (" ".repeat(indent) + row).trimEnd());
}

const COLOURS: Partial<Record<TokenType, Paint>> = {
  keyword: magenta,
  string: green,
  comment: dim,
  class: yellow,
  entity: cyan,
};
/** An open comment or string is parsed again with each new line, so past this length it is no longer tracked. */
const MOST_CARRIED_CHARS = 2000;

let highlighter: (typeof import("sugar-high/core") & typeof import("sugar-high/lang")) | undefined;

/** Call it once there is a reply to show, so that start-up does not pay for it. Until then, code has one colour. */
export async function loadHighlighter(): Promise<void> {
  highlighter ??= { ...(await import("sugar-high/core")), ...(await import("sugar-high/lang")) };
}

/**
 * Colours one line of code. `carried` holds the earlier lines of a comment or a string that may still be open: start
 * with "", and pass each result's `carried` to the next call. Code in an unknown language has one colour.
 */
function highlightLine(line: string, language: string, carried: string): { row: string; carried: string } {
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
