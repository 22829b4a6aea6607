/** Arguments, results, images and diffs. */
import type { ImageBlock, Json, JsonObject } from "../src/client/index.js";
import { isObject } from "../src/support/json.js";
import { button, type Child, h, link } from "./dom.js";
import { visible } from "./format.js";

const CHARS_AT_FIRST = 20_000;
const DIFF_LINES_AT_FIRST = 400;
const GIST_KEYS = ["command", "path", "file_path", "pattern", "query", "url", "task"];

/** An object as labelled fields, so that code and output keep their lines. */
export function valueView(value: Json): HTMLElement {
  if (!isObject(value)) return textView(value);
  const fields = Object.entries(value).filter(([, field]) => field !== "");
  return h("dl.fields", {}, ...fields.flatMap(([name, field]) => [h("dt", visible(name)), h("dd", textView(field))]));
}

function textView(value: Json): HTMLElement {
  const text = visible(typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const pre = h("pre", text.slice(0, CHARS_AT_FIRST));
  if (text.length <= CHARS_AT_FIRST) return pre;
  const more = button(`Show all ${text.length.toLocaleString()} characters`, () => {
    pre.textContent = text;
    more.remove();
  });
  return h("div", pre, more);
}

/** One line that tells a call from its neighbours. */
export function gistOf(input: Json): string {
  const text = firstText(input) ?? JSON.stringify(input).replace(/^(\{\}|null)$/, "");
  return visible(text.slice(0, 200)).replace(/\s+/g, " ");
}

function firstText(value: Json | undefined): string | undefined {
  if (typeof value !== "object" || value === null) return typeof value === "string" ? value : undefined;
  const key = GIST_KEYS.find((name) => name in value);
  return key ? firstText((value as JsonObject)[key]) : Object.values(value).map(firstText).find(Boolean);
}

export function imageView({ image_url }: ImageBlock): Child {
  return image_url.startsWith("data:") ? h("img", { src: image_url, alt: "Image" }) : link(image_url, "Image");
}

/** A unified diff, with the line numbers of the new file. */
export function diffView(diff: string): HTMLElement {
  let number = 0;
  let inHunk = false;
  const rowOf = (line: string): Child => {
    const hunk = /^@@ -\S+ \+(\d+)/.exec(line);
    if (hunk) [number, inHunk] = [Number(hunk[1]), true];
    if (!inHunk && /^(---|===|Index:|diff )/.test(line)) return undefined;
    if (!inHunk) return h("div.line.file", line.replace(/^\+\+\+ (b\/)?/, ""));
    const kind = { "+": "added", "-": "removed", " ": "same" }[line.charAt(0)] ?? "hunk";
    return h(`div.line.${kind}`, h("span.number", kind === "added" || kind === "same" ? String(number++) : ""), line);
  };

  const lines = visible(diff).trimEnd().split("\n");
  const rows = h("div.rows");
  const show = (count: number): void => {
    for (const line of lines.splice(0, count)) rows.append(rowOf(line) || "");
    more.textContent = `Show ${lines.length.toLocaleString()} more lines`;
    more.hidden = lines.length === 0;
  };
  const more = button("", () => show(lines.length));
  show(DIFF_LINES_AT_FIRST);
  return h("div.diff", rows, more);
}
