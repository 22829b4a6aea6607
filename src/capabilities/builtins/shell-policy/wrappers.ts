/** Finds what a command may run under another name, so that a rule against it still holds. */
import { posix } from "node:path";
import { splitGitOptions } from "./git.js";

const setOf = (names: string): ReadonlySet<string> => new Set(names.split(/\s+/));

/** These run their arguments as a command. */
const RUNNERS = setOf(`env command builtin exec time timeout nice ionice nohup setsid stdbuf sudo doas chroot chrt
  taskset unshare nsenter busybox strace ltrace caffeinate xargs parallel watch flock script su runuser ssh`);
/** These run an argument as shell code. */
const EVALUATORS = setOf("eval trap alias env watch flock script su runuser ssh parallel");
const SHELLS = setOf("sh bash dash zsh ksh ash fish source .");

const MOST_STARTS = 64;

export interface Unwrapped {
  /** Whether it runs a command that is given in its arguments or its input. */
  readonly wraps: boolean;
  /** The commands that it may amount to, its own included, each with the bare name of its program first. */
  readonly commands: string[][];
  /** Shell code that it may run. */
  readonly scripts: string[];
  /** What is known only when the command runs: more of its arguments, or the inner command itself. */
  readonly unknown: "arguments" | "command" | undefined;
}

export function programOf(word: string): string {
  return posix.basename(word).toLowerCase();
}

/** A wrapper's own options are not parsed: each of its words is taken for the start of a command. */
export function unwrap(words: readonly string[]): Unwrapped {
  const program = programOf(words[0] ?? "");
  const isAction = (word: string | undefined): boolean => /^-(exec|ok)(dir)?$/.test(word ?? "");
  const runs = RUNNERS.has(program) || (program === "find" && words.some(isAction));
  const starts = runs ? [...words.keys()].filter((at) => at === 0 || !words[at]?.startsWith("-")) : [0];
  const commands: string[][] = [];
  const scripts = new Set<string>();
  let unknown: Unwrapped["unknown"];
  let evaluates = starts.length > MOST_STARTS;

  for (const at of starts.slice(0, MOST_STARTS)) {
    const [name, args] = [programOf(words[at] ?? ""), words.slice(at + 1)];
    commands.push([name, ...args]);
    if (name === "git") commands.push([name, ...splitGitOptions(args).rest]);
    // In `find . -exec`, the dot is a folder.
    if (at > 0 && name === ".") continue;
    const hasCode = SHELLS.has(name) && args.some((word) => /^-[a-zA-Z]*c/.test(word));
    if (hasCode || EVALUATORS.has(name)) {
      for (const word of args) scripts.add(word.replace(/^(-S|[\w-]+=)/, ""));
      if (name === "eval") scripts.add(args.join(" "));
    } else if (SHELLS.has(name) && readsCodeFromInput(args)) evaluates = true;
    if (name === "xargs" || name === "parallel" || (name === "find" && runs)) unknown = "arguments";
    if (name === "xargs" && args.some((word) => /^(-[a-z0]*[IiJ]|--replace)/.test(word))) evaluates = true;
    if (name === "hash" && args.length > 0) evaluates = true;
  }
  const feedsWrapper = commands.slice(1).some(([name = ""]) => (SHELLS.has(name) ? name !== "." : RUNNERS.has(name)));
  const runsFound = program === "find" && words.some((word, at) => isAction(words[at - 1]) && word.includes("{}"));
  if (evaluates || runsFound || (unknown && feedsWrapper)) unknown = "command";
  return { wraps: runs || evaluates || scripts.size > 0, commands, scripts: [...scripts], unknown };
}

function readsCodeFromInput(args: readonly string[]): boolean {
  const [first = "-"] = args;
  return (first !== "--version" && /^[-+]/.test(first) && !/^-[eux]+$/.test(first)) || !args.some(isScriptFile);
}

function isScriptFile(word: string): boolean {
  return word === "--version" || !/^($|-|\/dev\/|\/proc\/)/.test(word);
}
