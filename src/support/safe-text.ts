/** Outside text, made safe to show. */

/** Drops control characters, which a terminal would obey. */
export function inert(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "");
}

/** Writes the characters that could hide or reorder text as escapes. */
export function spelledOut(text: string): string {
  const hidden = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
  return text.replace(hidden, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}
