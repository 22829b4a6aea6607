/**
 * Replaces those of just-bash's programs that would quietly do something other than the real ones. Each replacement
 * gives the real result, or refuses.
 */
import type { ExecResult, ResolvedCommandContext } from "just-bash";
import { awk } from "./awk.js";
import { grep } from "./grep.js";
import { withCorrectedCalls } from "./jq-calls.js";
import { MERGED } from "./merged-output.js";
import { failed, operandsAt, original, type Program, statOf } from "./program.js";

const SED_ADDRESS = String.raw`(?:\d+|\$|/(?:\\.|[^/\\])*/)`;
/** The backslash in `2a\text`. */
const SED_TEXT = new RegExp(String.raw`(?<=^(?:${SED_ADDRESS}(?:,${SED_ADDRESS})?)? *[aic])\\(?=\S)`);
const SED_RANGE_CHANGE = new RegExp(`^${SED_ADDRESS},${SED_ADDRESS} *c`);

export const PROGRAMS: Record<string, Program> = {
  /** just-bash's `sed` makes no backup for `-i.bak`, edits a link's target, and misreads some scripts. */
  async sed(given, context) {
    const { fs, cwd } = context;
    const args = given.map((arg) => arg.replace(SED_TEXT, ""));
    if (args.some((arg) => /(?<!\\)(\\\\)*\\[ULul]/.test(arg)))
      return failed("sed: this shell cannot change case with \\U or \\L. Use awk's toupper, or tr");
    if (args.some((arg) => SED_RANGE_CHANGE.test(arg)))
      return failed("sed: this shell cannot change a range of lines with c. Use i and d");
    const inPlace = args.some((arg) => /^(-[nErsz]*i|--in-place)/.test(arg));
    for (const arg of inPlace ? args : []) {
      if ((await fs.lstat(fs.resolvePath(cwd, arg)).catch(() => undefined))?.isSymbolicLink)
        return failed(`sed: ${arg}: this shell cannot edit a symbolic link in place. Name the file that it leads to`);
    }
    const suffix = args.map((arg) => /^(?:-[nErs]*i|--in-place=)(\W.*|bak|orig)$/.exec(arg)?.[1]).find(Boolean);
    for (const path of suffix ? args.map((arg) => fs.resolvePath(cwd, arg)) : []) {
      if ((await fs.stat(path).catch(() => undefined))?.isFile) await fs.cp(path, path + suffix);
    }
    return original(args, context);
  },

  awk,
  grep,
  egrep: (args, context) => grep(["-E", ...args], context),
  fgrep: (args, context) => grep(["-F", ...args], context),

  /** just-bash's `cut` gives fields in the order of the list, and empties a line that has no delimiter. */
  async cut(given, context) {
    const args = given.flatMap((arg) => (/^-f./.test(arg) ? ["-f", arg.slice(2)] : arg));
    const at = args.indexOf("-f") + 1;
    if (at === 0 || !args[at]) return original(given, context);
    const fields = (list: string): Promise<ExecResult> => original(args.with(at, list), context);
    const start = (range: string): number => Number(range.split("-")[0]);
    const result = await fields(
      args[at]
        .split(",")
        .sort((a, b) => start(a) - start(b))
        .join(),
    );
    if (args.includes("-s") || args.includes("--only-delimited")) return result;
    const [first, whole] = [(await fields("1")).stdout.split("\n"), (await fields("1-")).stdout.split("\n")];
    const lines = result.stdout.split("\n").map((line, row) => (first[row] === whole[row] ? whole[row] : line));
    return { ...result, stdout: lines.join("\n") };
  },

  /** With `-u`, just-bash's `sort` may keep a later line in place of the first. */
  sort: (args, context) =>
    original(args.some((arg) => /^-[a-zA-Z]*u|^--unique/.test(arg)) ? ["-s", ...args] : args, context),

  tail: async (args, context) =>
    /(^| )(-c ?|--bytes=)\+/.test(args.join(" "))
      ? failed("tail: this shell cannot start at a byte. Give the number of bytes to keep")
      : original(args, context),

  /** just-bash's `jq` ignores `-a`, evaluates a definition's arguments too early, and gets some calls wrong. */
  async jq(args, context) {
    if (args.some((arg) => /^-[a-zA-Z]*a|^--ascii/.test(arg))) return failed("jq: this shell has no option -a");
    const isValue = (at: number): boolean => /^--(arg|argjson|rawfile|slurpfile)$/.test(args[at - 2] ?? "");
    const at = operandsAt(args, /^--(arg|argjson|rawfile|slurpfile)$/).find((index) => !isValue(index)) ?? -1;
    const program = args[at];
    if (program === undefined || args.some((arg) => /^-[a-zA-Z]*f|^--from-file/.test(arg)))
      return original(args, context);
    if (/\bdef\s+\w+\s*\((\s*\$\w+\s*;)*\s*\w/.test(program))
      return failed("jq: this shell cannot pass a filter to a definition. Pass a value, as in def f($x)");
    return original(args.with(at, withCorrectedCalls(program)), context);
  },

  /** just-bash's `mv` renames a file to `missing` when told to move it into `missing/`. */
  mv: refusingEmptyNames("mv", async (args, context) => {
    const [source = "", target = ""] = args.slice(-2);
    const isFolder = async (path: string) => (await statOf(path, context))?.isDirectory;
    if (!target.endsWith("/") || (await isFolder(target)) || (await isFolder(source))) return original(args, context);
    return failed(`mv: cannot move '${source}' to '${target}': Not a directory`);
  }),

  cp: refusingEmptyNames("cp"),
  chmod: refusingEmptyNames("chmod"),

  /** just-bash's `rm` removes the working folder when given an empty name or `.`. */
  async rm(args, context) {
    if (args.some((arg) => /(^|\/)\.\.?\/*$/.test(arg))) return failed("rm: refusing to remove '.' or '..' directory");
    if (!args.some((arg) => /^(-\w*f|--force$)/.test(arg))) return refusingEmptyNames("rm")(args, context);
    return original(args.filter(Boolean), context);
  },

  /** just-bash's `find` replaces `{}` only as a whole word. Its `-regex` has another syntax, and is not anchored. */
  async find(args, context) {
    // Only the first argument is checked, since a later empty one can be a pattern.
    if (args[0] === "") return failed("find: '': No such file or directory");
    if (args.some((arg) => arg !== "{}" && arg.includes("{}")))
      return failed(`find: this shell needs {} as a word of its own, as in -exec sh -c 'cp "$1" "$1.bak"' _ {} \\;`);
    // To the real find, `\(`, `\)` and `\|` are syntax, and the bare characters are plain. Here it is the reverse.
    const swapped = (token: string): string => {
      if (token.length === 1) return `\\${token}`;
      return /^\\[()|]/.test(token) ? token.slice(1) : token;
    };
    const whole = (pattern: string): string => `^(?:${pattern.replace(/\[[^\]]*\]|\\.|[()|]/g, swapped)})$`;
    return original(
      args.map((arg, at) => (/^-i?regex$/.test(args[at - 1] ?? "") ? whole(arg) : arg)),
      context,
    );
  },

  /** just-bash's `printf` joins bytes into characters only if they are given in hexadecimal, not in octal. */
  printf(args, context) {
    const format = args[0] === "-v" ? 2 : args[0] === "--" ? 1 : 0;
    const inHex = (text: string): string =>
      text.replace(/\\([23][0-7]{2}|.)/g, (all, code) =>
        code[1] ? `\\x${Number.parseInt(code, 8).toString(16)}` : all,
      );
    return original(
      args.map((arg, at) => (at === format ? inHex(arg) : arg)),
      context,
    );
  },

  /** just-bash's `xargs` knows `-n 1` but not `-n1`, splits lines into words under `-I`, and does not read quotes. */
  async xargs(args, context) {
    const [command = args.length] = operandsAt(args, /^-[nIPd]$/);
    const options = args
      .slice(0, command)
      .flatMap((arg) => (/^-[nIPd]./.test(arg) ? [arg.slice(0, 2), arg.slice(2)] : arg));
    if (!options.some((option) => /^(-[rt]*0|-d$|--null)/.test(option))) {
      if (/["'\\]/.test(String(context.stdin)))
        return failed("xargs: this shell cannot read quotes in its input. Add -d '\\n' or -0");
      if (options.includes("-I")) options.push("-d", "\n");
    }
    return original([...options, ...args.slice(command)], context);
  },
};

/** The variables that a program hands to the command that it starts. */
export function exportedBy(name: string, args: string[], context: ResolvedCommandContext): Record<string, string> {
  const exported = new Map(Object.entries(context.exportedEnv ?? {}));
  const command = operandsAt(args, /^-u$/).find((at) => !args[at]?.includes("=") && args[at] !== MERGED);
  for (const [at, arg] of name === "env" ? args.slice(0, command).entries() : []) {
    const [, variable, value = ""] = /^(\w+)=(.*)$/s.exec(arg) ?? [];
    if (variable) exported.set(variable, value);
    else if (/^(-i|--ignore-environment)$/.test(arg)) exported.clear();
    else exported.delete(args[at - 1] === "-u" ? arg : arg.replace(/^(-u|--unset=)/, ""));
  }
  return Object.fromEntries(exported);
}

/** Refuses an empty name, as an unset variable gives. just-bash would take it for the working folder. */
function refusingEmptyNames(name: string, program: Program = original): Program {
  return async (args, context) =>
    args.includes("") ? failed(`${name}: '': No such file or directory`) : program(args, context);
}
