/** The small commands that `corrections` writes into a script. */
import { isUtf8 } from "node:buffer";
import { failed, type Program, printed } from "./program.js";

export const STEPS: Record<string, Program> = {
  __status: async ([status]) => printed("", Number(status)),

  __refuse_shared_input: async () =>
    failed("bash: this shell cannot share one input among programs. Give each the file, or take lines with read"),

  async __decode([status, ...names], { env }) {
    const hasCount = names.some((word) => /^-[a-z]*n\d*$/i.test(word));
    if (hasCount && names.some((name) => /[\x80-\xff]/.test(env.get(name) ?? "")))
      return failed("bash: read -n: this shell cannot count characters that are not ASCII. Use cut -c");
    for (const name of names) if (env.has(name)) env.set(name, decoded(env.get(name) as string));
    return printed("", Number(status));
  },

  async __decode_array([status, name = "", ...values], { assignShellVariable }) {
    for (const [at, value] of values.entries()) await assignShellVariable?.(name, decoded(value), String(at));
    return printed("", Number(status));
  },

  /** Puts the folders among a wildcard's matches in an array, or the wildcard itself if there are none. */
  async __folders([name = "", wildcard = "", ...matches], { fs, cwd, assignShellVariable }) {
    const folders: string[] = [];
    for (const match of matches) {
      const stats = await fs.stat(fs.resolvePath(cwd, match)).catch(() => undefined);
      if (stats?.isDirectory) folders.push(match.replace(/\/*$/, "/"));
    }
    if (folders.length === 0 && matches.length > 0) folders.push(wildcard);
    for (const [at, folder] of folders.entries()) await assignShellVariable?.(name, folder, String(at));
    return printed("");
  },
};

function decoded(text: string): string {
  const bytes = Buffer.from(text, "latin1");
  return bytes.toString("latin1") === text && isUtf8(bytes) ? bytes.toString() : text;
}
