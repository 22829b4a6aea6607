/** Rewrites ripgrep's patterns so that just-bash's `rg` finds the same lines, and finds them sooner. */

const LEADING_CASE_FLAG = /^\(\?(-?)i\)/;
/** The parts of a pattern whose capitals are syntax: a class, an escaped letter, a group's name or flags, a count. */
const SYNTAX = /\\\\|\\[pP](?:\{.*?\}|.)|\\[a-zA-Z]|\[:\w+:\]|\(\?(?:P?<\w+>|[a-zA-Z-]+)|\{[\d,]+\}|[\^$.|?*+()[\]]/g;
/** just-bash takes `\(?` for the start of a group, and knows the edges of a word only as `\b`. */
const RESPELLED: Record<string, string> = { "\\(": "\\x28", "\\<": "\\b", "\\>": "\\b" };

/**
 * The patterns as options, with an explicit choice of letter case. just-bash would drop `(?i)`, and its smart case
 * takes `\S` for a capital but not `É`.
 */
export function patternOptions(patterns: readonly string[], hasSmartCase: boolean): string[] {
  const flag = patterns.length === 1 ? LEADING_CASE_FLAG.exec(patterns[0] as string) : null;
  const literals = patterns.join("|").replace(SYNTAX, "");
  const ignoresCase = flag ? !flag[1] : hasSmartCase && literals !== "" && !/\p{Lu}/u.test(literals);
  const respell = (pattern: string): string =>
    pattern.slice(flag?.[0].length).replace(/\\./g, (escaped) => RESPELLED[escaped] ?? escaped);
  return [ignoresCase ? "--ignore-case" : "--case-sensitive", ...patterns.map((text) => `--regexp=${respell(text)}`)];
}

const ANY_TEXT = /(?:)/;
/** An escape that stands for one character or place, a simple set, a count, or any other one character. */
const TOKEN = /\\[bBdDsSwW\W]|\[\^?[^\][\\]+\]|\{\d+(?:,\d*)?\}|./gsu;
/** A token like these starts an escape, a set or a count that `TOKEN` does not understand. */
const UNCLEAR = ["\\", "[", "{"];
const QUANTIFIER = /^[*+?{]/;
/** A character that stands for itself, here and in JavaScript. */
const LITERAL = /^(?:[^\\^$.|?*+()[\]{}]|\\[\\^$.|?*+()[\]{}/])$/u;

/**
 * A cheap test that rules out most lines before the patterns are tried on them. It looks for a literal stretch of each
 * alternative, so text that fails it cannot match.
 */
export function hintsOf(patterns: readonly string[]): RegExp {
  const words = patterns.flatMap(requiredWords);
  return words.includes("") ? ANY_TEXT : new RegExp(words.join("|"), "iu");
}

/** For each alternative, the longest run of literals outside groups. It is empty where none is certain. */
function requiredWords(pattern: string): string[] {
  const tokens: string[] = pattern.match(TOKEN) ?? [];
  if (tokens.some((token) => UNCLEAR.includes(token))) return [""];
  const words: string[] = [];
  let longest = "";
  let word = "";
  let depth = 0;
  for (const [index, token] of tokens.entries()) {
    const isRequired = depth === 0 && LITERAL.test(token) && !QUANTIFIER.test(tokens[index + 1] ?? "");
    word = isRequired ? word + token : "";
    if (word.length > longest.length) longest = word;
    if (token === "(") depth++;
    else if (token === ")") depth--;
    else if (token === "|" && depth === 0) {
      words.push(longest);
      longest = "";
    }
  }
  return [...words, longest];
}
