/** The built-in sandboxes. Each loads its workspace on first use. */

import type { MaybePromise } from "../../support/async.js";
import { isObject } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, type Rules } from "../../support/options.js";
import type { MemoryWorkspace } from "./memory/workspace.js";
import type { OpenWorkspace, Sandbox, SandboxContext, SandboxHooks } from "./sandbox.js";

export interface FolderSandboxOptions extends SandboxHooks {
  /** The workspace's folder. A function gives each session its own, which is created if it is missing. */
  root: string | ((context: SandboxContext) => MaybePromise<string>);
  /** Further folders that count as inside the workspace. */
  extraRoots?: readonly string[] | undefined;
  /** Variables to set for commands. */
  env?: Readonly<Record<string, string>> | undefined;
  /** Variables of the host that commands get, even if they are secret. */
  envKeyNames?: readonly string[] | undefined;
}

export interface IsolatedSandboxOptions extends FolderSandboxOptions {
  /** Shares the host's network, its loopback services included. Default: false. */
  network?: boolean | undefined;
  /** Further paths of the host to show, such as a toolchain. */
  readOnly?: readonly string[] | undefined;
  /** Protected names to make writable, such as `.git` to allow commits. Commands can then plant code for the host. */
  unprotect?: readonly string[] | undefined;
}

export interface MemorySandboxOptions extends SandboxHooks<MemoryWorkspace> {
  /** A folder of the host to start from. It is read as needed, and never written. */
  root?: string | undefined;
  /** Files to start with, by path from the workspace's root. */
  files?: Readonly<Record<string, string | Uint8Array>> | undefined;
  /** Secret files to show, such as `.env.test`, as globs from the root. The others are hidden. */
  allowSecretFiles?: readonly string[] | undefined;
  /** Variables to set for commands. */
  env?: Readonly<Record<string, string>> | undefined;
}

const COMMON_RULES = { inputs: is.LIST, onCreate: is.FUNCTION, onDestroy: is.FUNCTION, env: is.OBJECT };
const FOLDER_RULES: Rules<FolderSandboxOptions> = {
  root: is.rule('a folder such as ".", or a function that gives one', is.either(is.TEXT, is.FUNCTION).accepts),
  extraRoots: is.STRINGS,
  envKeyNames: is.VARIABLES,
  ...COMMON_RULES,
};
const ISOLATED_RULES: Rules<IsolatedSandboxOptions> = {
  ...FOLDER_RULES,
  network: is.rule("true or false. It cannot filter by host", is.FLAG.accepts),
  readOnly: is.STRINGS,
  unprotect: is.STRINGS,
};
const isContent = (value: unknown): boolean => typeof value === "string" || value instanceof Uint8Array;
const MEMORY_RULES: Rules<MemorySandboxOptions> = {
  root: is.TEXT,
  allowSecretFiles: is.STRINGS,
  files: is.rule("an object of strings or bytes", (value) => isObject(value) && Object.values(value).every(isContent)),
  ...COMMON_RULES,
};

/** The user's own machine, guarded only by permissions. */
export function hostSandbox(options: FolderSandboxOptions): Sandbox {
  checkOptions("hostSandbox()", options ?? {}, FOLDER_RULES, { required: ["root"] });
  return define(options, async (context) => (await import("./local/workspace.js")).openHostWorkspace(options, context));
}

/** A bubblewrap container in which only the workspace is writable. Where that is unavailable, it refuses to open. */
export function isolatedSandbox(options: IsolatedSandboxOptions): Sandbox {
  checkOptions("isolatedSandbox()", options ?? {}, ISOLATED_RULES, { required: ["root"] });
  return define(options, async (context) =>
    (await import("./isolated/workspace.js")).openIsolatedWorkspace(options, context),
  );
}

/** An emulated shell over files in memory, for any system. Needs the `just-bash` package. */
export function memorySandbox(options: MemorySandboxOptions = {}): Sandbox<MemoryWorkspace> {
  checkOptions("memorySandbox()", options, MEMORY_RULES);
  return define(options, async () => (await import("./memory/workspace.js")).openMemoryWorkspace(options));
}

function define<Opened extends OpenWorkspace>(
  { inputs, onCreate, onDestroy }: SandboxHooks<Opened>,
  open: Sandbox<Opened>["open"],
): Sandbox<Opened> {
  return { inputs, open, ...(onCreate && { onCreate }), ...(onDestroy && { onDestroy }) };
}
