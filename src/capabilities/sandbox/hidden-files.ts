/** Which files of a workspace the isolated and memory sandboxes keep from the model. */
import picomatch from "picomatch";
import { isSecretPath } from "../../workspace/sensitive-files.js";
import { fileError } from "./file-error.js";

/** Installed packages are public, and some need the certificates and sample keys that they ship with. */
const PACKAGE_FOLDERS: readonly string[] = ["node_modules", "site-packages"];

/** Gives a test of a file's path from the root. `granted` holds the patterns of `allowSecretFiles`. */
export function hiddenNames(granted: readonly string[] = []): (path: string) => boolean {
  const isGranted = picomatch([...granted], { dot: true });
  return (path) =>
    isSecretPath(path) && !isGranted(path) && !path.split("/").some((name) => PACKAGE_FOLDERS.includes(name));
}

export function hiddenFileError(path: string): NodeJS.ErrnoException {
  return fileError("EACCES", "permission denied: the sandbox hides files that may hold secrets", path);
}
