/** What the two ways of confining the guest have in common. */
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
  /** The host's. */
  readonly ripgrep: string | undefined;
}

/** A sandbox that is running. */
export interface Container {
  readonly link: GuestLink;
  /** For every command. The user's toolchains are added to `PATH`. */
  readonly env: Environment & { PATH: string };
  readonly ripgrep: string;
  readonly usage?: UsageWatch;
}

/** A private folder of the host's that holds these files, by name. */
export function stagingFolder(filesIn: (folder: string) => Record<string, string>): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "vibe-sandbox-")));
  for (const [name, text] of Object.entries(filesIn(folder))) writeFileSync(join(folder, name), text);
  return folder;
}
