import { createHash } from "node:crypto";
import { mkdir, realpath, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { invalidConfig } from "../../../support/options.js";
import type { OpenWorkspace, SandboxContext } from "../sandbox.js";
import type { FolderSandboxOptions } from "../sandboxes.js";
import { localFiles } from "./files.js";

export type Folders = Pick<OpenWorkspace, "root" | "extraRoots" | "storageId">;

/** Finds a session's folders on the host. */
export async function openFolders(options: FolderSandboxOptions, context: SandboxContext): Promise<Folders> {
  const path = typeof options.root === "string" ? options.root : await options.root(context);
  // Otherwise a missing root is most likely a typing mistake.
  const mayCreate = typeof options.root !== "string" || options.onCreate !== undefined || context.reopened;
  if (mayCreate && !(await localFiles.stat(path))) await mkdir(path, { recursive: true });
  const root = await existingFolder(path);
  const place = `${hostname()}:${(await stat(root)).ino}:${root}`;
  return {
    root,
    extraRoots: await Promise.all((options.extraRoots ?? []).map(existingFolder)),
    storageId: createHash("sha256").update(place).digest("hex").slice(0, 16),
  };
}

export async function existingFolder(path: string): Promise<string> {
  if ((await localFiles.stat(path))?.kind === "directory") return realpath(path);
  throw invalidConfig(`The sandbox has no folder at ${path}. Create it, or correct the path.`);
}
