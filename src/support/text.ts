/** Cuts, joins and searches long text, and makes text from outside safe to show. */

const SEARCH_TIMEOUT_MS = 1000;
/** Of a long line, this much is shown on each side of a match. */
export const AROUND_MATCH = 150;
const POSIX_CLASSES: Record<string, string> = {
  "[:alnum:]": "a-zA-Z0-9",
  "[:alpha:]": "a-zA-Z",
  "[:digit:]": "0-9",
  "[:space:]": "\\s",
};
const CAPITAL = unicodePattern(String.raw`(?<!\\)\p{Lu}`);
const PLAIN_WORD = unicodePattern(String.raw`^[\p{L}\p{N}_@%+=:,./-]+$`);
const CONTROL = unicodePattern(String.raw`[^\P{Cc}\n\t]`, "g");
const HIDDEN = unicodePattern(String.raw`(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]`, "g");

/**
 * A regular expression that names Unicode properties, made on first use. V8 builds the character sets of such a literal
 * as it parses the file, even in a function that never runs. Five of them made up a fifth of the root import's cost.
 */
export function unicodePattern(source: string, flags = ""): () => RegExp {
  let pattern: RegExp | undefined;
  return () => (pattern ??= new RegExp(source, `${flags}u`));
}

/** Shortens `text` by leaving out its middle. */
export function cut(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.max(1, Math.floor(maxChars / 2));
  const gap = `\n[... ${text.length - 2 * half} of ${text.length} characters cut ...]\n`;
  return (text.slice(0, half) + gap + text.slice(-half)).toWellFormed();
}

/**
 * Interleaves a command's two streams as they were written. `order` lists how many characters to take from each stream
 * in turn, starting with stdout.
 */
export function inOrder({ stdout, stderr }: { stdout: string; stderr: string }, order: unknown): string {
  const streams = [stdout, stderr];
  let text = "";
  for (const [turn, length] of (Array.isArray(order) ? order : []).entries()) {
    const rest = streams[turn % 2] as string;
    text += rest.slice(0, length);
    streams[turn % 2] = rest.slice(length);
  }
  const [out = "", err = ""] = streams;
  return text + out + (out && err && !out.endsWith("\n") ? "\n" : "") + err;
}

/**
 * Finds up to `most` matches, each as the index of its line and its column. Only a long line can have several. The
 * first line is searched from `column` on. Gives undefined if the search takes too long.
 */
export function firstMatches(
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

/** Drops control characters, which a terminal would obey. */
export function inert(text: string): string {
  return text.replace(CONTROL(), "");
}

/** Writes the characters that could hide or reorder text as escapes. */
export function spelledOut(text: string): string {
  return text.replace(HIDDEN(), (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** `text` as one word of a shell command. It is quoted only if it must be, so that it reads as people write it. */
export function shellWord(text: string): string {
  return PLAIN_WORD().test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
