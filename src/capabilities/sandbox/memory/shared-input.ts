/**
 * Finds scripts in which several programs share one input. In just-bash, only `read` and `mapfile` use up their input.
 * After any other program, or a `read` in a subshell, the next reader would get the same text again, as in `(head -1;
 * sort) < file` or `while read line; do cat; done < file`.
 */
import type { CommandNode, ScriptNode, SimpleCommandNode, WordNode } from "just-bash";
import { SHELLS } from "./merged-output.js";
import { literalOf, nodesIn, type SyntaxNode } from "./syntax.js";

export const LINE_READERS = ["read", "mapfile", "readarray"];

/**
 * Programs that read their input if they are given no file. Each has the number of operands that come before its files,
 * and the letters of its options that take a value.
 */
export const FILTERS = new Map<string, readonly [operands: number, options?: string]>(
  Object.entries({
    ...Object.fromEntries(
      "cat tac rev nl wc base64 md5sum sha1sum sha256sum strings gzip gunzip zcat"
        .split(" ")
        .map((name) => [name, [0]]),
    ),
    ...Object.fromEntries(["tr", "tee", "xargs"].map((name) => [name, [Number.POSITIVE_INFINITY]])),
    head: [0, "nc"],
    tail: [0, "nc"],
    sort: [0, "kto"],
    uniq: [0, "fsw"],
    cut: [0, "bcdf"],
    paste: [0, "d"],
    fold: [0, "w"],
    expand: [0, "t"],
    column: [0, "sco"],
    od: [0, "AjNt"],
    sed: [1],
    awk: [1, "Fv"],
    grep: [1, "ABCm"],
    egrep: [1, "ABCm"],
    fgrep: [1, "ABCm"],
    jq: [1],
  }),
);

export const hasOwnInput = ({ redirections }: CommandNode): boolean =>
  redirections.some(({ operator, fd }) => operator[0] === "<" && !fd);

/** The words of the command that runs in the end, as `cat` does in `env A=1 timeout 5 cat`. */
function unwrapped(words: WordNode[]): WordNode[] {
  const texts = words.map(literalOf);
  if (!/^(command|builtin|exec|env|timeout|time)$/.test(texts[0] ?? "") || /^-[vV]$/.test(texts[1] ?? "")) return words;
  const isOwn = ({ parts: [first] }: WordNode): boolean =>
    first?.type === "Literal" && /^(-|\d|\w+=)/.test(first.value);
  const start = words.findIndex((word, at) => at > 0 && !isOwn(word));
  return start < 0 ? [] : unwrapped(words.slice(start));
}

/** A word's text, with a stand-in for each part that is known only when it runs. */
function textOf({ parts }: Pick<WordNode, "parts">): string {
  return parts
    .map((part) => ("value" in part ? part.value : part.type === "DoubleQuoted" ? textOf(part) : "x"))
    .join("");
}

/** The script of `eval` or `sh -c`. */
function scriptIn(name: string, args: WordNode[]): string | undefined {
  if (name === "eval") return args.map(textOf).join(" ");
  const script = args.find((_, at) => at > 0 && /^-\w*c$/.test(literalOf(args[at - 1] as WordNode)));
  return script && SHELLS.includes(name) ? textOf(script) : undefined;
}

/** Whether a program with these arguments reads its standard input. */
export function filtersInput(name: string, args: WordNode[]): boolean {
  const [before, valued = ""] = FILTERS.get(name) ?? [];
  if (before === undefined) return false;
  const words = args.map(literalOf);
  const needsNoInput = { grep: /^-\w*[rR]/, jq: /^(-\w*n|--null-input)/ }[name];
  if (words.some((word) => needsNoInput?.test(word) || /^--(help|version)$/.test(word))) return false;
  if (name === "awk" && nodesIn(args).some(({ value }) => /^\s*BEGIN\s*\{[^}]*\}\s*$/.test(String(value))))
    return false;
  const isOption = args.map(({ parts: [first] }) => first?.type === "Literal" && first.value.startsWith("-"));
  const isValue = (at: number): boolean => [...valued].some((letter) => words[at - 1] === `-${letter}`);
  return words.includes("-") || args.filter((_, at) => !isOption[at] && !isValue(at)).length <= before;
}

/**
 * Whether anything in a command or a script may read input that bash would already have used up. If `doubtful` is
 * given, a filter whose file is not yet known, such as `cat $name`, counts as a reader and is added to that set.
 */
export function readsInputTwice(
  command: CommandNode | ScriptNode,
  functions: Map<string, unknown>,
  parse: (script: string) => ScriptNode,
  doubtful?: Set<SimpleCommandNode>,
): boolean {
  const calling = new Set<string>();
  let found = false;

  /** Undefined on a syntax error, which the shell reports when it gets there. */
  function parsed(script: string): ScriptNode | undefined {
    try {
      return parse(script);
    } catch {
      return undefined;
    }
  }

  /** Takes and returns whether the input is stale: it still holds text that bash would have used up. */
  function visit(value: unknown, isStale: boolean, inSubshell: boolean): boolean {
    if (typeof value !== "object" || value === null) return isStale;
    const node = value as SyntaxNode;
    const inOrder = (parts: unknown[], stale = isStale, nested = inSubshell): boolean =>
      parts.reduce<boolean>((soFar, part) => visit(part, soFar, nested), stale);
    const oneOf = (branches: unknown[], stale: boolean): boolean =>
      branches.map((branch) => visit(branch, stale, inSubshell)).includes(true);
    if (node.type === "FunctionDef") return isStale;
    if (value !== command && node.redirections && hasOwnInput(value as CommandNode)) return isStale;
    switch (node.type) {
      case "Pipeline":
        return inOrder((node.commands as unknown[]).slice(0, 1));
      case "Subshell":
      case "CommandSubstitution":
        return inOrder([node.body], isStale, value !== command);
      case "If": {
        const clauses = node.clauses as SyntaxNode[];
        const tested = inOrder(clauses.map(({ condition }) => condition));
        return oneOf([...clauses.map(({ body }) => body), node.elseBody], tested);
      }
      case "Case":
        return oneOf([...(node.items as unknown[]), undefined], inOrder([node.word]));
      case "For":
      case "CStyleFor":
      case "While":
      case "Until": {
        const words = (node.words ?? []) as SimpleCommandNode["args"];
        const runsOnce = words.length === 1 && words.every((word) => /^[\w.]+$/.test(literalOf(word)));
        const round = [node.condition, node.body];
        const before = inOrder(words);
        const after = inOrder(round, before);
        return runsOnce || after === before ? after : inOrder(round, after);
      }
      case "SimpleCommand": {
        const simple = value as SimpleCommandNode;
        const [first, ...args] = unwrapped(simple.name ? [simple.name, ...simple.args] : []);
        const name = first ? literalOf(first).replace(/^(\/usr)?\/bin\//, "") : "";
        const stale = inOrder([simple.assignments, simple.args]);
        if (functions.has(name) && !calling.has(name)) {
          calling.add(name);
          const after = inOrder([functions.get(name)], stale);
          calling.delete(name);
          return after;
        }
        const script = scriptIn(name, args);
        if (script) return inOrder([parsed(script)], stale, inSubshell || (name !== "eval" && value !== command));
        const readsLine = LINE_READERS.includes(name) && !args.some((word) => /^-\w*u/.test(literalOf(word)));
        // A program whose name is in a variable, and that is given nothing else, may well be a filter.
        const isUnknown = first !== undefined && name === "" && args.length === 0;
        if (FILTERS.has(name) && nodesIn(args).some(({ type }) => /(Expansion|Substitution)$/.test(`${type}`)))
          doubtful?.add(simple);
        if (!readsLine && !isUnknown && !filtersInput(name, args) && !doubtful?.has(simple)) return stale;
        found ||= stale;
        return !readsLine || inSubshell;
      }
      default:
        return inOrder(Object.values(node));
    }
  }

  visit(command, false, false);
  return found;
}
