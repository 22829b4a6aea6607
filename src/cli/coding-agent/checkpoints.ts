import { join } from "node:path";
import { type Checkpoints, checkpoints } from "../../index.js";
import type { Project } from "../project.js";

/** What `/rewind` and `/diff` read. A user who keeps no sessions gets no copies of their files either. */
export function checkpointsOf({ cwd, addedFolders, home, sessionFolder, config }: Project): Checkpoints | undefined {
  if (config.session_logging?.enabled === false) return undefined;
  const folder = join(sessionFolder, "..", "checkpoints");
  return checkpoints({ root: cwd, extraRoots: addedFolders, folder, exclude: [home, sessionFolder] });
}
