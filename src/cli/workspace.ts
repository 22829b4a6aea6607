/** Settles where the command works. */
import { resolve } from "node:path";
import { realFolder, resolvePath, vibeHome } from "./config/files.js";
import type { McpServers } from "./config/mcp-servers.js";
import { trustOf } from "./config/trust.js";
import type { Flags } from "./flags.js";
import { usageError } from "./problems.js";

/** The flags, with what a worktree or an editor adds to them. */
export interface SettledFlags extends Flags {
  /** In a worktree, the topmost folder that counts as trusted. */
  trustedFrom?: string | undefined;
  /** Like `addDir`, but nothing in them configures the agent. */
  untrustedDirs?: string[] | undefined;
  /** The MCP servers that an editor supplies. They join the configured ones. */
  servers?: McpServers | undefined;
}

/** Settles `--workdir` and `--worktree`. Call it once: the flags that it returns can be loaded any number of times. */
export async function enterWorkspace(flags: Flags, prompt = flags.initialPrompt): Promise<SettledFlags> {
  const workdir = requireFolder("--workdir", flags.workdir || ".");
  const { worktree, systemPromptFile } = flags;
  const settled = { ...flags, workdir, systemPromptFile: systemPromptFile && resolve(systemPromptFile) };
  if (worktree === undefined) return settled;
  const { enterWorktree } = await import("./worktree.js");
  const home = vibeHome();
  const folders = enterWorktree(workdir, home, worktree, prompt);
  // A worktree holds the same files as its repository, so it is trusted just as far.
  const trustedLevels = trustOf(workdir, home, flags).folders.length;
  const trustedFrom = folders.slice(0, trustedLevels).at(-1);
  return { ...settled, workdir: folders[0], worktree: undefined, trustedFrom };
}

export function requireFolder(what: string, path: string, base?: string): string {
  const folder = realFolder(resolvePath(path, base));
  if (!folder) throw usageError(`${what} does not exist or is not a directory: ${path}`);
  return folder;
}
