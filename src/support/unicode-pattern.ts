/**
 * A regular expression that names Unicode properties, made on first use. V8 builds the character sets of such a literal
 * as it parses the file, even in a function that never runs. Five of them made up a fifth of the root import's cost.
 */
export function unicodePattern(source: string, flags = ""): () => RegExp {
  let pattern: RegExp | undefined;
  return () => (pattern ??= new RegExp(source, `${flags}u`));
}
