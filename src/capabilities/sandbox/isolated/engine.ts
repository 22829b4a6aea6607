/**
 * What the two engines, bubblewrap and sandbox-runtime, have in common. Each confines the guest, which is the program
 * in guest.ts.
 */
import { mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Environment } from "../local/host-setup.js";
import type { IsolatedSandboxOptions } from "../sandboxes.js";
import type { Protections } from "./guard.js";
import type { GuestLink } from "./guest-link.js";
import type { UsageWatch } from "./limits.js";
import type { NetworkProxy } from "./network.js";
import type { Toolchains } from "./toolchains.js";

export interface Layout {
  readonly options: IsolatedSandboxOptions;
  /** The root comes first. */
  readonly writable: readonly string[];
  /** The paths of the `readOnly` option. */
  readonly shown: readonly string[];
  readonly protections: Protections;
  readonly toolchains: Toolchains;
  readonly proxy: NetworkProxy | undefined;
  /** The path of the packaged ripgrep on the host. */
  readonly ripgrep: string | undefined;
}

/** A sandbox that is running. */
export interface Container {
  readonly link: GuestLink;
  /** The environment of every command. The user's toolchains are added to its `PATH` later. */
  readonly env: Environment & { PATH: string };
  readonly ripgrep: string;
  readonly usage?: UsageWatch;
}

/** Makes a private folder on the host, and writes the files that `filesIn` gives for it, by name. */
export function stagingFolder(filesIn: (folder: string) => Record<string, string>): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "vibe-sandbox-")));
  for (const [name, text] of Object.entries(filesIn(folder))) writeFileSync(join(folder, name), text);
  return folder;
}
