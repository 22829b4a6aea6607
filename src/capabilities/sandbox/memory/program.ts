/** What the replacements for just-bash's programs are made from. */
import type { ExecResult, FsStat, ResolvedCommandContext } from "just-bash";

export type Program = (args: string[], context: ResolvedCommandContext) => Promise<ExecResult>;

/** Runs just-bash's own program of the same name. */
export const original: Program = (args, { origCommand }) => (origCommand as NonNullable<typeof origCommand>)(args);

/**
 * The indexes of the operands: the arguments that are neither an option nor the value of an option that matches
 * `valued`.
 */
export function operandsAt(args: readonly string[], valued: RegExp): number[] {
  const operands: number[] = [];
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] as string;
    if (arg === "--") return [...operands, ...[...args.keys()].slice(at + 1)];
    if (valued.test(arg)) at++;
    else if (!/^-./.test(arg)) operands.push(at);
  }
  return operands;
}

export function statOf(path: string, { fs, cwd }: ResolvedCommandContext): Promise<FsStat | undefined> {
  return fs.stat(fs.resolvePath(cwd, path)).catch(() => undefined);
}

export function printed(stdout: string, exitCode = 0): ExecResult {
  return { stdout, stderr: "", exitCode };
}

export function failed(stderr: string, exitCode = 1): ExecResult {
  return { stdout: "", stderr: `${stderr}\n`, exitCode };
}
