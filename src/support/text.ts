/** Cuts and joins long text, and makes text from outside safe to show. */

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
