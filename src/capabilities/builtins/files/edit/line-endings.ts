/** The model sees and writes LF. A file keeps the endings that it has. */
import { withLf } from "../../../../workspace/file-text.js";

export function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** The ending of most lines, if there is any. */
export function endingOf(text: string): string | undefined {
  let crlfLead = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) {
    crlfLead += text[at - 1] === "\r" ? 1 : -1;
  }
  if (crlfLead > 0) return "\r\n";
  return text.includes("\n") ? "\n" : undefined;
}

export function hasOnlyCrlf(text: string): boolean {
  return text.includes("\r\n") && !/\r(?!\n)|(?<!\r)\n/.test(text);
}

/** `wanted`, with the endings that its lines had in `old`, and `ending` on new lines. */
export function withEndingsOf(old: string, wanted: string, ending: string | undefined): string {
  if (!ending || !wanted.includes("\n")) return wanted;
  const endings = new Map<string, string[]>();
  for (const line of linesOf(old).reverse()) {
    const key = withLf(line);
    const known = endings.get(key);
    if (known) known.push(line);
    else endings.set(key, [line]);
  }
  return linesOf(withLf(wanted))
    .map((line) => endings.get(line)?.pop() ?? line.replace("\n", ending))
    .join("");
}

/** Maps offsets in `withLf(text)`, asked in rising order, to offsets in `text`. */
export function offsetsIn(text: string): (offset: number) => number {
  let dropped = 0;
  let next = text.indexOf("\r\n");
  return (offset) => {
    for (; next >= 0 && next - dropped < offset; dropped++) next = text.indexOf("\r\n", next + 2);
    return offset + dropped;
  };
}
