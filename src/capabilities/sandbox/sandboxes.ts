/** The built-in sandboxes. Each loads its workspace on first use. */

import type { MaybePromise } from "../../support/async.js";
import { isObject } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, type Rules } from "../../support/options.js";
import type { MemoryWorkspace } from "./memory/workspace.js";
import type { OpenWorkspace, Sandbox, SandboxContext, SandboxHooks } from "./sandbox.js";

/** The options of `hostSandbox`. `isolatedSandbox` takes them too. */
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

/** The options of `isolatedSandbox`. */
export interface IsolatedSandboxOptions extends FolderSandboxOptions {
  /** An object filters by host, through a proxy. `true` shares the host's network, loopback included. Default: false. */
  network?: boolean | NetworkOptions | undefined;
  /** Shows the programs on the PATH, such as pyenv's, nvm's and cargo's, read-only. Default: true. */
  toolchains?: boolean | undefined;
  /** Further paths of the host to show. */
  readOnly?: readonly string[] | undefined;
  /** Protected names to make writable, such as `.vscode`. Commands can then plant code for the host. */
  unprotect?: readonly string[] | undefined;
  /** Secret files to show, such as `.env.test`, as globs from the root. The others are hidden. */
  allowSecretFiles?: readonly string[] | undefined;
  /** Lets the model ask to run a command on the host. Each one needs approval. Default: false. */
  askToRunOutside?: boolean | undefined;
  /** For all of a session's commands together. Only bubblewrap has limits. */
  limits?: SandboxLimits | undefined;
  /** Default: bubblewrap, but on macOS the package `@anthropic-ai/sandbox-runtime`. */
  engine?: "bubblewrap" | "sandbox-runtime" | undefined;
}

/** Which hosts the commands of an isolated sandbox may reach. */
export interface NetworkOptions {
  /** Such as `example.com`, `*.example.com`, `localhost:4873` or `10.0.0.0/8`. A private address is closed unless listed. */
  allow?: readonly string[] | undefined;
  /** Whether another host is put to the user, as a call of `network_access` to approve. Default: true. */
  ask?: boolean | undefined;
  /** Gives a name's addresses. Default: the system's resolver. */
  resolve?: ((host: string) => MaybePromise<readonly string[]>) | undefined;
}

/** How much of the machine the commands of an isolated sandbox may use. */
export interface SandboxLimits {
  /** Default: half of the machine's memory. */
  memoryMb?: number | undefined;
  /** Threads count too. Default: 4,096. */
  processes?: number | undefined;
  /** The size of `/tmp`, which holds the home folder, and of `/dev/shm`. Default: a quarter of the machine's memory. */
  tmpMb?: number | undefined;
}

/** The options of `memorySandbox`. */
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
  network: is.rule(
    'true, false or an object such as { allow: ["example.com"] }',
    is.either(is.FLAG, is.OBJECT).accepts,
  ),
  toolchains: is.FLAG,
  readOnly: is.STRINGS,
  unprotect: is.STRINGS,
  allowSecretFiles: is.STRINGS,
  askToRunOutside: is.FLAG,
  limits: is.OBJECT,
  engine: is.oneOf("bubblewrap", "sandbox-runtime"),
};
const NETWORK_RULES: Rules<NetworkOptions> = { allow: is.STRINGS, ask: is.FLAG, resolve: is.FUNCTION };
const LIMIT_RULES: Rules<SandboxLimits> = { memoryMb: is.COUNT, processes: is.COUNT, tmpMb: is.COUNT };
const isContent = (value: unknown): boolean => typeof value === "string" || value instanceof Uint8Array;
const MEMORY_RULES: Rules<MemorySandboxOptions> = {
  root: is.TEXT,
  allowSecretFiles: is.STRINGS,
  files: is.rule("an object of strings or bytes", (value) => isObject(value) && Object.values(value).every(isContent)),
  ...COMMON_RULES,
};

/**
 * The user's own machine, guarded only by permissions.
 *
 * @example
 * ```ts
 * import { Agent, hostSandbox } from "vibe-sdk";
 *
 * const agent = new Agent({ model: "mistral-large-4", sandbox: hostSandbox({ root: "." }) });
 * await agent.run("Write a summary of this project to SUMMARY.md.", {
 *   onApproval: ({ tool }) => (tool === "write_file" ? "allow" : "deny"),
 * });
 * ```
 */
export function hostSandbox(options: FolderSandboxOptions): Sandbox {
  checkOptions("hostSandbox()", options ?? {}, FOLDER_RULES, { required: ["root"] });
  return define(options, async (context) => (await import("./local/workspace.js")).openHostWorkspace(options, context));
}

/**
 * A container in which only the workspace is writable. Where that is unavailable, it refuses to open.
 *
 * @example
 * ```ts
 * import { Agent, isolatedSandbox } from "vibe-sdk";
 *
 * const sandbox = isolatedSandbox({ root: "./project", network: { allow: ["registry.npmjs.org"] } });
 * await new Agent({ model: "mistral-large-4", sandbox }).run("The tests fail. Fix them.");
 * ```
 */
export function isolatedSandbox(options: IsolatedSandboxOptions): Sandbox {
  checkOptions("isolatedSandbox()", options ?? {}, ISOLATED_RULES, { required: ["root"] });
  if (isObject(options.network)) checkOptions("isolatedSandbox()'s network", options.network, NETWORK_RULES);
  if (options.limits) checkOptions("isolatedSandbox()'s limits", options.limits, LIMIT_RULES);
  return define(options, async (context) =>
    (await import("./isolated/workspace.js")).openIsolatedWorkspace(options, context),
  );
}

/**
 * An emulated shell over files in memory, for any system. Needs the `just-bash` package.
 *
 * @example
 * ```ts
 * import { Agent, memorySandbox } from "vibe-sdk";
 *
 * const sandbox = memorySandbox({ files: { "sales.csv": "month,euros\nMay,120\nJune,90\n" } });
 * await new Agent({ model: "mistral-large-4", sandbox }).run("Add up the sales in sales.csv.");
 * ```
 */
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
