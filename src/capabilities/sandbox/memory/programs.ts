/** just-bash's programs, where one would quietly do something other than the real one. Each is made to agree, or refuses. */
import type { ExecResult, FsStat, ResolvedCommandContext } from "just-bash";
import { withCorrectedCalls } from "./jq-calls.js";
import { MERGED } from "./merged-output.js";

export type Program = (args: string[], context: ResolvedCommandContext) => Promise<ExecResult>;

/** Runs just-bash's own program of the same name. */
export const original: Program = (args, { origCommand }) => (origCommand as NonNullable<typeof origCommand>)(args);

const SED_ADDRESS = String.raw`(?:\d+|\$|/(?:\\.|[^/\\])*/)`;
/** The backslash in `2a\text`. */
const SED_TEXT = new RegExp(String.raw`(?<=^(?:${SED_ADDRESS}(?:,${SED_ADDRESS})?)? *[aic])\\(?=\S)`);
const SED_RANGE_CHANGE = new RegExp(`^${SED_ADDRESS},${SED_ADDRESS} *c`);
const AWK_STRING = /"(?:\\.|[^"\\])*"/g;
/** The start of a call that formats, and what must not be searched for one: strings, patterns and comments. */
const AWK_FORMAT = new RegExp(
  String.raw`${AWK_STRING.source}|(?<=(?:^|[~(,!&|;}\n])\s*)/(?:\\.|[^/\\])*/|#.*|\b(s?printf)\b\s*(\(?)\s*`,
  "g",
);
/** Converts `x` as the format `f` takes its argument number `n`. */
const AWK_ARGUMENT = `function __argument(f, n, x, parts) { gsub(/%%/, "", f); while (sub(/%[-+ #0-9.]*[*]/, "%d%", f)) {}
  split(f, parts, "%"); f = parts[n + 1]; return f ~ /^[^a-zA-Z]*l*[di]/ ? int(x + 0) : f ~ /^[^a-zA-Z]*l*[eEfgGxXo]/ ? x + 0 : x }`;
/** What can part or end a list of arguments, and what must not be taken for that: strings, patterns and `||`. */
const AWK_TOKEN = new RegExp(
  String.raw`${AWK_STRING.source}|(?<=[~(,]\s*)/(?:\\.|[^/\\])*/|\|\||,\s*|[()[\];}\n#>|]|$`,
  "g",
);

export const PROGRAMS: Record<string, Program> = {
  /** It would leave out the backup that `-i.bak` asks for, edit a link's target, and misread some scripts. */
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

  /**
   * It would take `print > FILENAME ".out"` to name `FILENAME` alone, and overwrite that. It ignores `RS`, `-vx=1` and
   * separators that `-v` sets, and `int` rounds down.
   */
  async awk(given, context) {
    const args = given.flatMap((arg) => (/^-v\w+=/.test(arg) ? ["-v", arg.slice(2)] : arg));
    const [at = -1] = operandsAt(args, /^-[Fv]$/);
    let program = args[at];
    if (program === undefined) return original(args, context);
    const code = program.replace(AWK_STRING, '""');
    const settings = args.slice(0, at).filter((_, index) => args[index - 1] === "-v");
    if (/\bprintf?\b[^;{}\n]*>\s*(""|\$?\w+\b(\[[^\]]*\]|\([^()]*\))?)[ \t]*["$\w]/.test(code))
      return failed(`awk: this shell needs parentheses around a joined file name, as in print > ($1 ".txt")`);
    if (/\bRS\s*=(?!=)/.test([code, ...settings].join(" ")))
      return failed("awk: this shell cannot set RS. Turn the records into lines first, as with tr");
    // What it prints to these files would be lost.
    if (program.includes('"/dev/stderr"')) return failed("awk: this shell cannot print to /dev/stderr. Name a file");
    program = withNumbersToFormat(program).replace(/>>?\s*"\/dev\/stdout"/g, "");
    if (/\bint\(/.test(program)) {
      const calls = new RegExp(`(${AWK_STRING.source})|\\bint\\(`, "g");
      program = program.replace(calls, (_, text) => text ?? "__int(");
      program = `function __int(x) { return x + 0 < 0 ? 0 - int(0 - x) : int(x) }\n${program}`;
    }
    for (const setting of settings.toReversed()) {
      const [, name, value = ""] = /^(O?FS|ORS|OFMT|SUBSEP)=(.*)$/s.exec(setting) ?? [];
      const text = value.replace(/\\.|["\n]/gs, (each) => (each[1] ? each : JSON.stringify(each).slice(1, -1)));
      if (name) program = `BEGIN { ${name} = "${text}" }\n${program}`;
    }
    return original(args.with(at, program), context);
  },

  grep,
  egrep: (args, context) => grep(["-E", ...args], context),
  fgrep: (args, context) => grep(["-F", ...args], context),

  /** It gives fields in the order of the list, and empties a line that has no delimiter. */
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

  /** With `-u`, it may keep a later line in place of the first. */
  sort: (args, context) =>
    original(args.some((arg) => /^-[a-zA-Z]*u|^--unique/.test(arg)) ? ["-s", ...args] : args, context),

  tail: async (args, context) =>
    /(^| )(-c ?|--bytes=)\+/.test(args.join(" "))
      ? failed("tail: this shell cannot start at a byte. Give the number of bytes to keep")
      : original(args, context),

  /** It ignores `-a`, works out a definition's arguments too early, and gets some calls wrong. */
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

  /** It would rename a file to `missing` when told to move it into `missing/`. */
  mv: refusingEmptyNames("mv", async (args, context) => {
    const [source = "", target = ""] = args.slice(-2);
    const isFolder = async (path: string) => (await statOf(path, context))?.isDirectory;
    if (!target.endsWith("/") || (await isFolder(target)) || (await isFolder(source))) return original(args, context);
    return failed(`mv: cannot move '${source}' to '${target}': Not a directory`);
  }),

  cp: refusingEmptyNames("cp"),
  chmod: refusingEmptyNames("chmod"),

  /** It would remove the working folder when given an empty name or `.`. */
  async rm(args, context) {
    if (args.some((arg) => /(^|\/)\.\.?\/*$/.test(arg))) return failed("rm: refusing to remove '.' or '..' directory");
    if (!args.some((arg) => /^(-\w*f|--force$)/.test(arg))) return refusingEmptyNames("rm")(args, context);
    return original(args.filter(Boolean), context);
  },

  /** It replaces `{}` only as a whole word, and lets `-regex` match a part of a path, in another syntax. */
  async find(args, context) {
    // Elsewhere an empty argument can be a pattern.
    if (args[0] === "") return failed("find: '': No such file or directory");
    if (args.some((arg) => arg !== "{}" && arg.includes("{}")))
      return failed(`find: this shell needs {} as a word of its own, as in -exec sh -c 'cp "$1" "$1.bak"' _ {} \\;`);
    const swapped = (all: string): string => (/^\\[()|]/.test(all) ? all.slice(1) : all[1] ? all : `\\${all}`);
    const whole = (pattern: string): string => `^(?:${pattern.replace(/\[[^\]]*\]|\\.|[()|]/g, swapped)})$`;
    return original(
      args.map((arg, at) => (/^-i?regex$/.test(args[at - 1] ?? "") ? whole(arg) : arg)),
      context,
    );
  },

  /** It joins bytes into characters only when they are given in hexadecimal. */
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

  /** It knows `-n 1` but not `-n1`, splits lines into words under `-I`, and reads no quotes. */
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

/** Converts the arguments that a format takes as numbers. `printf` would round -2.5 down for `%d`, and take "12ms" for 0. */
function withNumbersToFormat(program: string): string {
  const additions: string[] = new Array(program.length + 1).fill("");
  for (const { 0: opening, 1: call, 2: parenthesis, index } of program.matchAll(AWK_FORMAT)) {
    const start = index + opening.length;
    const [, literal] = new RegExp(String.raw`^(${AWK_STRING.source})\s*,`).exec(program.slice(start)) ?? [];
    const conversions = (literal?.match(/%[^a-zA-Z%]*./g) ?? []).flatMap((each) => each.match(/[*a-zA-Z]/g) ?? []);
    let [depth, count, closing] = [0, 0, ""];
    for (const { 0: token, index: at } of call ? program.slice(start).matchAll(AWK_TOKEN) : []) {
      if (/^[([]/.test(token)) depth++;
      else if (depth > 0) depth -= Number(/^[)\]]/.test(token));
      else if (token.startsWith(",") && !literal) {
        // Any other format is worked out once, and read as the program runs.
        if (count === 0) additions[start] += `"" (__format${start} = `;
        additions[start + at] += ")";
        additions[start + at + token.length] += `__argument(__format${start}, ${++count}, `;
        closing = ")";
      } else if (token.startsWith(",")) {
        const conversion = conversions.shift() ?? "";
        additions[start + at] += closing;
        closing = /[dieEfgGxXo]/.test(conversion) ? ") + 0)" : "";
        if (closing) additions[start + at + token.length] += /[di]/.test(conversion) ? "int((" : "((";
      } else if (parenthesis ? token === ")" : /^([;}\n#>|]|)$/.test(token)) {
        additions[start + at] += closing;
        break;
      }
    }
  }
  const converted = additions.map((addition, at) => addition + program.charAt(at)).join("");
  return converted.includes("__argument(") ? `${AWK_ARGUMENT}\n${converted}` : converted;
}

/** It takes `\+` and `\?` for plain characters. With `-r` it needs a path, and spells those that it finds otherwise. */
async function grep(given: string[], context: ResolvedCommandContext): Promise<ExecResult> {
  const operands = operandsAt(given, /^-[a-zA-Z]*[efABCm]$/);
  const has = (option: RegExp): boolean => given.some((arg, at) => option.test(arg) && !operands.includes(at));
  const repeats: Record<string, string> = { "\\+": "\\{1,\\}", "\\?": "\\{0,1\\}" };
  const isBasic = !has(/^-[a-zA-Z]*[EFP]|^--(extended|fixed|perl)/);
  let args = isBasic ? given.map((arg) => arg.replace(/\[[^\]]*\]|\\./g, (all) => repeats[all] ?? all)) : given;
  const paths = operands.slice(has(/^-[a-zA-Z]*[ef]$|^--(regexp|file)(=|$)/) ? 0 : 1);
  const isRecursive = has(/^-[a-zA-Z]*[rR]|^--recursive/);
  const isOneFile = paths.length === 1 && (await statOf(given[paths[0] as number] as string, context))?.isFile;
  // It drops a lone "." from what it prints, and doubles a slash that ends a path.
  const respelled = (path: string): string => path.replace(/(?<=.)\/+$/, "").replace(/^\.$/, "./");
  if (isRecursive) args = args.map((arg, at) => (paths.includes(at) ? respelled(arg) : arg));
  if (isRecursive && paths.length === 0) args.push(".");
  const hasNames = !has(/^-[a-zA-Z]*h|^--no-filename/) || has(/^-[a-zA-Z]*[lL]|^--files-with/);
  const run = async (...more: string[]): Promise<ExecResult> => {
    const end = args.includes("--") ? args.indexOf("--") : args.length;
    const result = await original(args.toSpliced(end, 0, ...more, ...(isOneFile ? ["-h"] : [])), context);
    const isRespelled = isRecursive && hasNames && !isOneFile;
    return isRespelled ? { ...result, stdout: result.stdout.replace(/^\.\/\//gm, "./") } : result;
  };
  if (!has(/^-[ABC]\d*$/) || has(/^-[a-zA-Z]*[clLq]|^--(count|files-with|quiet|silent)/)) return run();
  const isAmongFiles = !isOneFile && (isRecursive || paths.length > 1);
  if (has(/^-[a-zA-Z]*o|^--only/) || (isAmongFiles && !hasNames) || !/(^| )-[ABC] ?0*[1-9]/.test(given.join(" ")))
    return failed("grep: this shell cannot group lines with -o, with -h, or with a context of 0. Leave that out", 2);
  return inGroups(run, isAmongFiles);
}

/** grep would leave out the `--` between two files, and mark a match among another's context lines as context. */
async function inGroups(run: (...more: string[]) => Promise<ExecResult>, hasNames: boolean) {
  const result = await run();
  const files = hasNames ? (await run("-l")).stdout.split("\n") : [];
  const matching = new Set((await run("-C0")).stdout.split("\n"));
  const stdout = result.stdout.replace(/^(?!--$)[^\n]+/gm, (line) => {
    const ifStarts = (file: string): string => (line.startsWith(`${file}:`) || line.startsWith(`${file}-`) ? file : "");
    const [name = "", next = ""] = files.slice(0, 2).map(ifStarts);
    const isNext = next.length > name.length;
    const file = isNext ? next : name;
    if (isNext) files.shift();
    const marks = file ? /^-(\d+-)?/ : /^\d+-/;
    const asMatch = file + line.slice(file.length).replace(marks, (text) => text.replaceAll("-", ":"));
    return (isNext ? "--\n" : "") + (matching.has(asMatch) ? asMatch : line);
  });
  return { ...result, stdout };
}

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

/** Where the arguments are that are neither an option nor the value of one that is `valued`. */
function operandsAt(args: readonly string[], valued: RegExp): number[] {
  const operands: number[] = [];
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] as string;
    if (arg === "--") return [...operands, ...[...args.keys()].slice(at + 1)];
    if (valued.test(arg)) at++;
    else if (!/^-./.test(arg)) operands.push(at);
  }
  return operands;
}

function statOf(path: string, { fs, cwd }: ResolvedCommandContext): Promise<FsStat | undefined> {
  return fs.stat(fs.resolvePath(cwd, path)).catch(() => undefined);
}

export function printed(stdout: string, exitCode = 0): ExecResult {
  return { stdout, stderr: "", exitCode };
}

export function failed(stderr: string, exitCode = 1): ExecResult {
  return { stdout: "", stderr: `${stderr}\n`, exitCode };
}

/** It takes an empty name, which an unset variable gives, for the working folder. */
function refusingEmptyNames(name: string, program: Program = original): Program {
  return async (args, context) =>
    args.includes("") ? failed(`${name}: '': No such file or directory`) : program(args, context);
}
