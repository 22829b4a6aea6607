import type { ExecResult, ResolvedCommandContext } from "just-bash";
import { failed, operandsAt, original, statOf } from "./program.js";

/**
 * Corrects just-bash's `grep`. That takes `\+` and `\?` for plain characters. With `-r` it needs a path, and it prints
 * paths differently from the real grep.
 */
export async function grep(given: string[], context: ResolvedCommandContext): Promise<ExecResult> {
  const operands = operandsAt(given, /^-[a-zA-Z]*[efABCm]$/);
  const has = (option: RegExp): boolean => given.some((arg, at) => option.test(arg) && !operands.includes(at));
  const repeats: Record<string, string> = { "\\+": "\\{1,\\}", "\\?": "\\{0,1\\}" };
  const isBasic = !has(/^-[a-zA-Z]*[EFP]|^--(extended|fixed|perl)/);
  let args = isBasic ? given.map((arg) => arg.replace(/\[[^\]]*\]|\\./g, (all) => repeats[all] ?? all)) : given;
  const paths = operands.slice(has(/^-[a-zA-Z]*[ef]$|^--(regexp|file)(=|$)/) ? 0 : 1);
  const isRecursive = has(/^-[a-zA-Z]*[rR]|^--recursive/);
  const isOneFile = paths.length === 1 && (await statOf(given[paths[0] as number] as string, context))?.isFile;
  // just-bash drops a lone "." from the paths that it prints, and doubles a slash that ends a path.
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

/**
 * Corrects output with context lines. just-bash leaves out the `--` between two files, and marks a match as context if
 * it is near another match.
 */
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
