/** Where the agent's tools work, and what they must not change there. */
import { dirname } from "node:path";
import { hostSandbox, type IsolatedSandboxOptions, isolatedSandbox, type Sandbox } from "../../index.js";
import { contains, realFile, realFolder, resolvePath } from "../config/files.js";
import { wordsOf } from "../config/patterns.js";
import { noteSandboxed } from "../config/trust.js";
import type { Project } from "../project.js";

const INTERPRETER = /(^|\/)((ba|z)?sh|python[\d.]*|node|tsx|bun|ruby|perl)$/;

export function sandboxOf(project: Project): Sandbox {
  const { cwd, addedFolders, config, home } = project;
  const options = { root: cwd, extraRoots: addedFolders, env: { VIBE_SESSION: "1" } };
  if (!config.sandbox?.enabled) return hostSandbox(options);
  return {
    async open(context) {
      const folders = [cwd, ...addedFolders];
      const { holdConfigFolders } = await import("./placeholders.js");
      const release = holdConfigFolders(folders, home);
      try {
        const workspace = await isolatedSandbox({ ...options, ...isolationOf(project) }).open(context);
        for (const folder of folders) noteSandboxed(folder, home);
        return { ...workspace, close: () => workspace.close().finally(release) };
      } catch (error) {
        release();
        throw error;
      }
    },
  };
}

/** From the `[sandbox]` table. */
function isolationOf(project: Project): Omit<IsolatedSandboxOptions, "root"> {
  const {
    allowed_hosts,
    allowed_secret_files,
    read_only = [],
    memory_mb,
    processes,
    tmp_mb,
  } = project.config.sandbox ?? {};
  const limits = { memoryMb: memory_mb, processes, tmpMb: tmp_mb };
  return {
    network: { allow: allowed_hosts },
    askToRunOutside: true,
    allowSecretFiles: allowed_secret_files,
    readOnly: [...controllingPaths(project), ...read_only.map((path) => resolvePath(path, project.cwd))],
    limits: Object.values(limits).some((limit) => limit !== undefined) ? limits : undefined,
  };
}

/**
 * The home folder, the sessions with their flags, and the hooks' scripts, if they lie inside the workspace. Whoever can
 * change them can run code on the host.
 */
export function controllingPaths({ cwd, addedFolders, home, hooks, sessionFolder, keepsSessions }: Project): string[] {
  const scripts = hooks.flatMap(({ command, folder = cwd }) => {
    const script = wordsOf(command).find((word) => !INTERPRETER.test(word) && !word.startsWith("-"));
    return realFile(resolvePath(script ?? ".", folder)) ?? [];
  });
  const isInWorkspace = (path: string): boolean => [cwd, ...addedFolders].some((folder) => contains(folder, path));
  const saved = keepsSessions && !contains(home, sessionFolder) ? [dirname(sessionFolder)] : [];
  return [...[home, ...saved].map((folder) => realFolder(folder) ?? folder), ...scripts].filter(isInWorkspace);
}
