/** `vibe --list-models`. */
import { hasKey } from "./config/keys.js";
import type { Flags } from "./flags.js";
import { report, writeOutput } from "./problems.js";
import { loadProject, unattendedWarnings } from "./project.js";

/** Prints the models that the chosen model's provider offers to its key, one a line, with the window if it is given. */
export async function runListModels(flags: Flags): Promise<number> {
  const project = await loadProject(flags);
  for (const { message } of unattendedWarnings(project)) report("Warning", message);
  // This fetches a key from the keyring if need be. Having none is no error, since some servers list without one.
  hasKey(project.model);
  const listed = (await project.model.model.listModels?.()) ?? [];
  const lines = listed.map(
    ({ id, contextWindow }) => `${id.replace(/\p{C}/gu, "\ufffd")}${contextWindow ? `\t${contextWindow}` : ""}\n`,
  );
  writeOutput([...new Set(lines)].sort().join(""));
  return 0;
}
