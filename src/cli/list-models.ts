/** `vibe --list-models`. */
import type { Flags } from "./flags.js";
import { loadProject } from "./project.js";

/** Prints the models that the chosen model's provider offers to its key, one a line, with the window if it is given. */
export async function runListModels(flags: Flags): Promise<number> {
  const { model } = await loadProject(flags);
  const listed = (await model.model.listModels?.()) ?? [];
  const lines = listed.map(
    ({ id, contextWindow }) => `${id.replace(/\p{C}/gu, "\ufffd")}${contextWindow ? `\t${contextWindow}` : ""}\n`,
  );
  process.stdout.write([...new Set(lines)].sort().join(""));
  return 0;
}
