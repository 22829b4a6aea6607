import { cpSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";

/**
 * Installs the running Node under `prefix`, and gives its path. A Node such as conda's also needs the libraries that it
 * has loaded from its own `lib`.
 */
export function copyOfNode(prefix) {
  const node = realpathSync(process.execPath);
  const ownLibraries = `${join(node, "../../lib")}/`;
  for (const path of process.report.getReport().sharedObjects) {
    if (join(path).startsWith(ownLibraries)) cpSync(realpathSync(path), join(prefix, "lib", basename(path)));
  }
  cpSync(node, join(prefix, "bin/node"));
  return join(prefix, "bin/node");
}
