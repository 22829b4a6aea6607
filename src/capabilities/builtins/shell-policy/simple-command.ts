/** Judges one program with its arguments. */

import { shellWord } from "../../../support/text.js";
import type { AssessedPart } from "../../../tools/tool.js";
import { gitReader } from "./git.js";
import { NotUnderstood } from "./options.js";
import type { Reach } from "./reach.js";
import { ENQUIRY, READERS, type Reader } from "./readers.js";
import { spellingsOf } from "./spellings.js";
import type { Argument } from "./words.js";
import { programOf, type Unwrapped, unwrap } from "./wrappers.js";

interface Examination {
  /** Whether it is known only to read. */
  readonly readOnly: boolean;
  /** Why it is not fully understood. */
  readonly doubt: string | undefined;
  /** Whether it may read files that could not be named. */
  readonly readsUnknown: boolean;
}

/** Programs that never read a file, whatever their arguments. */
const PRINTERS = ["echo", "printf", "true", "false", ":", "sleep", "seq", "basename", "dirname", "tr", "which", "type"];

/** The command as rules see it, and the other ways in which it could be written. */
export function spell(args: readonly Argument[]): Pick<AssessedPart, "aliases" | "prefixes"> & Unwrapped {
  const words = args.map(({ text }) => text);
  const unwrapped = unwrap(words);
  const lines = (commands: string[][]): string[] => commands.map((command) => command.join(" "));
  const beginnings = unwrapped.unknown === "arguments" ? lines(unwrapped.commands).map((line) => `${line} `) : [];
  const firstUnknown = args.findIndex(({ kind }) => kind !== "literal");
  const runsUnknownCode = firstUnknown > 0 && unwrapped.scripts.length > 0;
  // The empty beginning stands for any command.
  if (unwrapped.unknown === "command" || firstUnknown === 0 || runsUnknownCode) beginnings.push("");
  else if (firstUnknown > 0) {
    const known = [...words.slice(0, firstUnknown), words[firstUnknown]?.split(/[*?[]/)[0] ?? ""];
    beginnings.push(known.join(" "), ...lines(unwrap(known).commands));
  }
  const asArguments = (commands: string[]) => [...new Set(commands)].map((command) => ({ command }));
  return {
    ...unwrapped,
    aliases: asArguments(lines([words, ...unwrapped.commands]).flatMap(spellingsOf)),
    prefixes: asArguments(beginnings),
  };
}

export function lineOf(args: readonly Argument[]): string {
  return args.map(({ text, kind }) => (kind === "glob" && !/\s/.test(text) ? text : shellWord(text))).join(" ");
}

/** Finds out whether a command only reads, and tells `reach` which files it reads. */
export async function examine(args: readonly Argument[], unwrapped: Unwrapped, reach: Reach): Promise<Examination> {
  const [name = "", ...written] = args.map(({ text }) => text);
  const program = programOf(name);
  const isLiteral = args.every(({ kind }) => kind === "literal");
  // A program that the PATH finds in the workspace is not the one that we know by that name. If bash itself is found
  // there, no program can be trusted.
  const isImpostor = (await reach.holdsProgram(program)) || (await reach.holdsProgram("bash"));
  if (isLiteral && !isImpostor && ENQUIRY.test(lineOf(args)))
    return { readOnly: true, doubt: undefined, readsUnknown: false };
  let words = written;
  try {
    const expansion = await expand(args.slice(1), reach);
    words = expansion.words;
    if (args[0]?.kind !== "literal" || args.some(({ kind }) => kind === "dynamic")) {
      throw new NotUnderstood("has a word that is known only when it runs");
    }
    if (unwrapped.wraps) throw new NotUnderstood("runs another command");
    if (!expansion.exact) throw new NotUnderstood("has a wildcard whose matches are unclear");
    const reader = readerOf(program, words);
    if (!reader) {
      await reach.mentions(possiblePaths(words));
      return { readOnly: false, doubt: undefined, readsUnknown: false };
    }
    if (isImpostor) throw new NotUnderstood("may run a program of that name from the workspace, which is on the PATH");
    await reader(words, reach);
    // A wildcard's matches come in an order that depends on the locale, so we cannot tell which one would land in
    // the place of a pattern or an option's value. It is safe only if the reader took every one of them for a path.
    if (program !== "echo" && !expansion.matches.every((match) => reach.judged.has(match))) {
      throw new NotUnderstood("has a wildcard where no path belongs");
    }
    // With a path before its name, or in another letter case, it may be a different program.
    return { readOnly: name === program, doubt: undefined, readsUnknown: false };
  } catch (error) {
    if (!(error instanceof NotUnderstood)) throw error;
    if (!PRINTERS.includes(program)) await reach.mentions(possiblePaths(words)).catch(() => {});
    const readsFiles = ([inner = "", ...rest]: string[]): boolean =>
      !PRINTERS.includes(inner) && readerOf(inner, rest) !== undefined;
    return { readOnly: false, doubt: error.message, readsUnknown: unwrapped.commands.some(readsFiles) };
  }
}

function readerOf(program: string, args: readonly string[]): Reader | undefined {
  return program === "git" ? gitReader(args) : READERS.get(program);
}

async function expand(args: readonly Argument[], reach: Reach) {
  let words: string[] = [];
  let matches: string[] = [];
  let exact = true;
  for (const { text, pattern } of args) {
    const found = pattern ? await reach.expand(pattern.text) : [];
    if (found.length === 0) words.push(text);
    else {
      exact &&= pattern?.exact === true && !found.some((match) => match.startsWith("-"));
      words = words.concat(found);
      matches = matches.concat(found);
    }
  }
  return { words, matches, exact };
}

/** Each word, and the path in forms such as `--file=path`, `-Fpath`, `@path` and `HEAD:path`. */
function possiblePaths(words: readonly string[]): Set<string> {
  return new Set(words.flatMap((word) => [word, word.replace(/^[^=@:]*[=@:]@?/, ""), word.replace(/^-\w/, "")]));
}
