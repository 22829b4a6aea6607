import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import spawn from "cross-spawn";
import { messageOf } from "../../support/errors.js";
import { readText } from "../config/files.js";
import { wordsOf } from "../config/patterns.js";
import { configError } from "../problems.js";

/**
 * Opens `text` in the user's own editor, which must have the terminal to itself.
 * Resolves with what they saved, or with undefined if the editor exits with a failure, as vim's `:cq` does.
 */
export async function editExternally(text: string, signal: AbortSignal): Promise<string | undefined> {
  const { VISUAL, EDITOR } = process.env;
  const [program = process.platform === "win32" ? "notepad" : "vi", ...args] = wordsOf(VISUAL || EDITOR);
  const folder = mkdtempSync(join(tmpdir(), "vibe-"));
  const file = join(folder, "message.md");
  try {
    writeFileSync(file, text);
    const [code] = await once(spawn(program, [...args, file], { stdio: "inherit", signal }), "close").catch((error) => {
      throw configError(`The editor "${program}" did not run (${messageOf(error)}). Set VISUAL or EDITOR.`);
    });
    return code === 0 ? readText(file)?.trimEnd() : undefined;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
