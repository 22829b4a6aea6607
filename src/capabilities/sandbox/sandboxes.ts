/** The built-in sandboxes. Each loads its workspace on first use. */

import type { MaybePromise } from "../../support/async.js";
import { isObject } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, type Rules } from "../../support/options.js";
import type { MemoryWorkspace } from "./memory/workspace.js";
import type { OpenWorkspace, Sandbox, SandboxContext, SandboxHooks } from "./sandbox.js";

/** The options of `hostSandbox`. `isolatedSandbox` takes them too. */
export interface FolderSandboxOptions extends SandboxHooks {
  /**
   * The workspace's folder. A function gives each session its own, which is created if it is missing. A missing fixed
   * one is an error, unless there is an `onCreate` or the session is reopened. It is never deleted.
   */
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
  /**
   * Whether commands can use the network. An object filters by host, through a proxy. `true` shares the host's network,
   * loopback included. Default: false.
   */
  network?: boolean | NetworkOptions | undefined;
  /**
   * Shows the programs on the PATH, such as pyenv's, nvm's and cargo's, read-only. Default: true. Their installations
   * come too, without logins or caches, as do variables that choose a version or a registry.
   */
  toolchains?: boolean | undefined;
  /** Further paths of the host to show. */
  readOnly?: readonly string[] | undefined;
  /**
   * Protected names to make writable, such as `.vscode`. Commands can then plant code for the host. `[".git"]` turns
   * off the guards on git, which are:
   * - A repository that exists when the container starts cannot be removed, and its config, hooks, `core.hooksPath` and
   *   included files are read-only. Logins in its config are left out.
   * - In a repository that a command makes, hooks and settings that could start a program are renamed to
   *   `*.untrusted-*` when the command ends, and the model is told. So is a `commondir` that a command plants in any
   *   repository. Until then, or if your program is killed first, git on the host would obey them.
   */
  unprotect?: readonly string[] | undefined;
  /**
   * Secret files to show, such as `.env.test`, as globs from the root. The others are hidden. In the isolated sandbox,
   * a command finds a read-only comment in the file's place, and git never commits it. If your editor saves a hidden
   * file by replacing it, the container is killed at once, a few milliseconds after the file has become readable. If
   * you add a secret file, or change git's config, the container restarts before the next command: file tools refuse
   * the file at once, but commands can read it until those that are running have ended. Either way `/tmp` and
   * background processes are lost, and the model is told.
   *
   * The system does not say who wrote a file. One that appears or changes during a command stays visible only if that
   * command names it, or if its folder is new too, as after `git clone`. So a `.env` that `npm run setup` writes is
   * hidden from the next command on, unless it is listed here.
   *
   * At most 1,000 paths are guarded. The workspace's folders are checked before and after each command, which takes
   * about 35 ms of CPU with 50,000 files in 5,000 folders.
   */
  allowSecretFiles?: readonly string[] | undefined;
  /**
   * Lets the model ask to run a command on the host. Each one needs approval. Default: false. `bash` gets the argument
   * `outside_sandbox`, which asks as a call of `outside_sandbox` with `{ command }`. A rule that allows `bash` does not
   * answer that, one for `*` does, and denials of `bash` hold.
   */
  askToRunOutside?: boolean | undefined;
  /** For all of a session's commands together. Only bubblewrap has limits. */
  limits?: SandboxLimits | undefined;
  /**
   * Default: bubblewrap, but on macOS the package `@anthropic-ai/sandbox-runtime`. That package differs in these ways:
   * - There are no `limits` and no `network: true`. Home and temporary folders are hidden, and the rest of the system
   *   can be read.
   * - A secret file cannot be opened at all, which may stop git if it is tracked. Logins in git's config are visible.
   * - On macOS, commands share the host's loopback, and a daemon can outlive its session.
   */
  engine?: "bubblewrap" | "sandbox-runtime" | undefined;
}

/**
 * Which hosts the commands of an isolated sandbox may reach.
 *
 * Commands reach the network only through an HTTP proxy, which `HTTPS_PROXY` and its kin name. SSH and DNS do not get
 * out, and the proxy does not use a proxy of the host's.
 */
export interface NetworkOptions {
  /**
   * Such as `example.com`, `*.example.com`, `localhost:4873` or `10.0.0.0/8`. A private address is refused unless it is
   * listed, even if a listed or approved name resolves to it. A listed port of `localhost`, from 1024 up, can also be
   * reached at the same port inside the sandbox, with any protocol.
   */
  allow?: readonly string[] | undefined;
  /**
   * Whether another host is put to the user, as a call of `network_access` to approve. Default: true. Rules and grants
   * can answer it, by its `{ host }`. The command waits, so this question never parks a turn: unanswered, it is a
   * refusal. It can be asked only while `bash` or `process_output` runs.
   */
  ask?: boolean | undefined;
  /** Gives a name's addresses. Default: the system's resolver. */
  resolve?: ((host: string) => MaybePromise<readonly string[]>) | undefined;
}

/**
 * How much of the machine the commands of an isolated sandbox may use.
 *
 * Memory and processes are added up over a session's commands ten times a second. Past a limit, the container is
 * killed, the command is told why, and the next one gets a new container. CPU, the disk and memory that no process maps
 * are not limited.
 */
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

const GLOBS = is.rule(
  'a list of globs from the root, such as [".env.test"], with no absolute path',
  (value) => is.STRINGS.accepts(value) && !(value as string[]).some((glob) => /^~?\//.test(glob)),
);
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
  allowSecretFiles: GLOBS,
  askToRunOutside: is.FLAG,
  limits: is.OBJECT,
  engine: is.oneOf("bubblewrap", "sandbox-runtime"),
};
const NETWORK_RULES: Rules<NetworkOptions> = { allow: is.STRINGS, ask: is.FLAG, resolve: is.FUNCTION };
const LIMIT_RULES: Rules<SandboxLimits> = { memoryMb: is.COUNT, processes: is.COUNT, tmpMb: is.COUNT };
const isContent = (value: unknown): boolean => typeof value === "string" || value instanceof Uint8Array;
const MEMORY_RULES: Rules<MemorySandboxOptions> = {
  root: is.TEXT,
  allowSecretFiles: GLOBS,
  files: is.rule("an object of strings or bytes", (value) => isObject(value) && Object.values(value).every(isContent)),
  ...COMMON_RULES,
};

/**
 * The user's own machine, guarded only by permissions.
 *
 * On the host, commands inherit your environment, less:
 *
 * - the agent's keys, under any name;
 * - names that look secret, such as `NPM_TOKEN`, `DB_PASSWORD` and `STRIPE_KEY`;
 * - values that look secret, such as a private key or a URL with a password (a proxy's too);
 * - `BASH_ENV`, `CDPATH`, exported functions and other settings that change what a command means.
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
 * A container in which only the workspace is writable. If the system cannot make such a container, the sandbox refuses
 * to open.
 *
 * Inside the container:
 * - `root` and `extraRoots` are writable, at their own paths. One that holds your home folder is refused.
 * - `.husky`, `.vibe`, `.agents`, `.vscode` and the like are read-only at the top of those folders, since programs on
 *   the host act on them later. One that a command makes, or links elsewhere, is renamed to `*.untrusted-*` when the
 *   command ends, and the model is told.
 * - `/tmp`, with `HOME` in it, is the session's own, in memory. So is loopback, so a command can reach a server that an
 *   earlier one started.
 * - `/usr`, system libraries, a few settings from `/etc`, and the running Node with its npm are read-only.
 * - The host's other files, environment and processes are invisible.
 *
 * The model is told these rules in a sentence.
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
 * Its limits:
 * - Commands run in Node processes that all sessions share, up to 32, and four for one session. One that times out, or
 *   needs over 512 MB of heap, is killed, and the files keep what it had written. A workspace holds up to 512 MB of
 *   files.
 * - just-bash is loaded from `node_modules` as the program runs, also in a bundled app.
 * - A command gives its output only when it ends. There are no `process_*` tools, and no `sandboxTool`.
 * - A loop ends with an error after 100,000 rounds, and a script after 400,000 commands.
 * - Under `root`, commands cannot follow symbolic links, and files over 256 MiB cannot be read.
 * - It is not bash in every detail, but the tests hold over 250 everyday commands to bash's result or to a refusal. It
 *   refuses hard links, `trap`, `/dev/stdin`, `sed -i` on a link, programs that share one input, as in
 *   `(head -1; sort) < file`, some options, and text that it would garble.
 * - `jq` fails on a wrong type in arithmetic, `+=` and its kin, `.[]`, `.[0]` and most functions. It refuses to assign
 *   to or delete a path with `select`, a comma, a slice or `?`, and to delete one with `[]`.
 * - `jq` can still give a wrong value with no error: for an operator inside `"\(…)"` or beside a bare `if … end`, for
 *   `.[]` in a program that assigns or deletes, and in `has`, `first`, `last`, `reverse`, `any(…)` and rarer functions.
 *   Assigning to a field of a number or a string does nothing, `|= empty` gives `null`, `path` is right only for
 *   constant steps, `break` loses earlier results, and keys that are numbers come first.
 * - It also differs in these ways, with no error. `grep -r` skips names that start with a dot, as the model is told.
 *   `rg -A` prints no `--` between files. `sort -f` puts `_` before letters. Columns are padded differently. A script
 *   in a file may be given input that another program has read. Text is ordered as in the C locale, whatever `LANG`
 *   says.
 * - In `grep`'s patterns, `\w` and `\b` know only ASCII, and the only flags that work are a leading `(?i)` or `(?-i)`,
 *   and `(?i:…)`. It misses accented text in a file that is not valid UTF-8, and finds nothing in a binary one.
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
