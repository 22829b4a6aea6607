import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf } from "../../../support/errors.js";
import { invalidConfig } from "../../../support/options.js";
import { isSecretPath } from "../../../workspace/sensitive-files.js";
import type { SpawnOptions, WorkspaceFiles, WorkspaceProcess } from "../../../workspace/workspace.js";
import { hiddenFileError } from "../hidden-files.js";
import { grantedEnvironment, openFolders, packagedRipgrep } from "../local/host-setup.js";
import { type Argv, bashArgv } from "../local/processes.js";
import { openHostWorkspace } from "../local/workspace.js";
import type { OpenWorkspace, SandboxContext } from "../sandbox.js";
import type { IsolatedSandboxOptions } from "../sandboxes.js";
import { startBubblewrap } from "./bubblewrap.js";
import type { Container } from "./engine.js";
import { WorkspaceGuard } from "./guard.js";
import type { GuestLink } from "./guest-link.js";
import { checkMountable, contains, foldersAbove, isSystem, isWithin, realPathOf, statOf } from "./host-paths.js";
import { NetworkProxy } from "./network.js";
import { startSandboxRuntime } from "./sandbox-runtime.js";
import { ignoreDeadGuest, STOP_DEADLINE_MS, Supervisor } from "./supervisor.js";
import { findToolchains, NO_TOOLCHAINS } from "./toolchains.js";

const UNSTARTED = 127;
const KILLED = 137;
/** How much of an input is searched for the names of secret files. A `sandboxTool` sends its source that way. */
const MOST_REQUEST_BYTES = 2 ** 16;

/** The last key that was given to a command or an open file, by which a guest knows it. */
let lastKey = 0;

export async function openIsolatedWorkspace(
  options: IsolatedSandboxOptions,
  context: SandboxContext,
): Promise<OpenWorkspace> {
  const folders = await openFolders(options, context);
  const writable = [folders.root, ...folders.extraRoots];
  const tooWide = writable.find((folder) => contains(folder, realPathOf(homedir())));
  if (tooWide) throw invalidConfig(`${tooWide} holds the home folder, so it cannot be isolated. Use a subfolder.`);

  const { network, engine = process.platform === "darwin" ? "sandbox-runtime" : "bubblewrap" } = options;
  const proxy = typeof network === "object" ? new NetworkProxy(network, context.permit) : undefined;
  const toolchains = options.toolchains === false ? NO_TOOLCHAINS : findToolchains(writable, context.secretEnvVars);
  const shown = (options.readOnly ?? []).map((path) => resolve(path));
  const layout = { options, writable, shown, toolchains, proxy, ripgrep: await packagedRipgrep() };
  const guard = await WorkspaceGuard.open(writable, options);
  const supervisor = new Supervisor(guard, proxy, async () => {
    for (const path of [...shown, ...(options.extraRoots ?? [])]) checkMountable(resolve(path), writable);
    const start = engine === "bubblewrap" ? startBubblewrap : startSandboxRuntime;
    return start({ ...layout, protections: await guard.protections() });
  });
  await supervisor.container().catch((error) => {
    proxy?.close();
    throw error;
  });
  const outside = options.askToRunOutside ? await openHostWorkspace({ ...options, ...folders }, context) : undefined;

  const granted = grantedEnvironment(options);
  const start = (argvIn: (container: Container) => Argv, given: SpawnOptions = {}, command = ""): WorkspaceProcess =>
    guestProcess(supervisor, given, command, (container) => {
      // The running Node comes after the user's own programs, and before the system's.
      const { searchPath } = toolchains;
      const PATH = [
        ...searchPath.filter((folder) => !isSystem(folder)),
        container.env.PATH,
        ...searchPath.filter(isSystem),
      ].join(":");
      return { argv: argvIn(container), env: { ...toolchains.env, ...container.env, PATH, ...granted, ...given.env } };
    });

  return {
    ...folders,
    isolated: true,
    rules: rulesOf(options, proxy, writable),
    outside,
    files: guestFiles(supervisor, guard),
    spawn: (command, given) => start(() => bashArgv(command), given, command),
    ripgrep: (args, given) => start(({ ripgrep }) => [ripgrep, ...args], given),
    close: async () => void (await Promise.all([supervisor.close(), outside?.close()])),
  };
}

function rulesOf(
  { network, askToRunOutside }: IsolatedSandboxOptions,
  proxy: NetworkProxy | undefined,
  writable: readonly string[],
): string {
  const reach = proxy?.rules ?? (network ? "the network is open" : "there is no network");
  const files = "only the workspace and temporary files are writable, secret files such as .env are hidden";
  const wayOut = askToRunOutside ? " If it blocks a command that you need, set outside_sandbox to ask the user." : "";
  const root = writable[0] as string;
  const top = [root, ...foldersAbove(root)].find((folder) => statOf(join(folder, ".git")));
  const git =
    top && !isWithin(writable, top)
      ? "the git repository around the workspace is out of reach"
      : "git can commit but its hooks and config are read-only";
  return `Commands run in a sandbox: ${files}, ${git}, and ${reach}.${wayOut}`;
}

function guestFiles(supervisor: Supervisor, guard: WorkspaceGuard): WorkspaceFiles {
  const guest = async (): Promise<GuestLink> => (await supervisor.container()).link;
  return {
    resolve: async (path) => (await guest()).call("resolve", [path]),
    stat: async (path) => (await guest()).call("stat", [path]),
    list: async (path) => (await guest()).call("list", [path]),
    write: (path, body, options = {}) =>
      supervisor.run(
        ({ link }) => {
          if (guard.hides(path)) throw hiddenFileError(path);
          return link.call("write", [path, options], { body });
        },
        { request: [path] },
      ),
    async *read(path) {
      // The user may have made the file since the last command. Running empty work makes the guard check again.
      if (isSecretPath(path)) await supervisor.run(async () => {});
      if (guard.hides(path)) throw hiddenFileError(path);
      const link = await guest();
      const key = ++lastKey;
      const chunks: Uint8Array[] = [];
      try {
        const onOutput = (chunk: Uint8Array): void => void chunks.push(chunk);
        while (await link.call("read", [key, path], { onOutput })) yield* chunks.splice(0);
      } finally {
        await link.call("endRead", [key]).catch(ignoreDeadGuest);
      }
    },
  };
}

function guestProcess(
  supervisor: Supervisor,
  options: SpawnOptions,
  command: string,
  commandIn: (container: Container) => { argv: Argv; env: Record<string, string> },
): WorkspaceProcess {
  const { onOutput, background, ...sent } = options;
  const key = ++lastKey;
  const say = (text: string): void => onOutput?.(Buffer.from(`${text}\n`), "stderr");
  let onStart = (_: GuestLink | undefined): void => {};
  const started = new Promise<GuestLink | undefined>((resolve) => {
    onStart = resolve;
  });

  function run(container: Container): Promise<number> {
    const { argv, env } = commandIn(container);
    const ended = container.link.call("run", [key, argv, { ...sent, env }], { onOutput, background }).catch((error) => {
      say(messageOf(error));
      return KILLED;
    });
    container.usage?.during(ended);
    onStart(container.link);
    return ended;
  }

  const request = [command, ...Object.values(sent.env ?? {})];
  const notify = (notice: string): void => say(`[sandbox] ${notice}`);
  const exited = supervisor.run(run, { background, request, notify }).catch((error) => {
    onStart(undefined);
    say(messageOf(error));
    return UNSTARTED;
  });
  return {
    exited,
    async write(body) {
      if (!background) request.push(Buffer.from(body.subarray(0, MOST_REQUEST_BYTES)).toString());
      await (await started)?.call("input", [key], { body, background }).catch(ignoreDeadGuest);
    },
    endInput: async () => (await started)?.call("endInput", [key]).catch(ignoreDeadGuest),
    async stop() {
      await (await started)?.call("stop", [key], { deadlineMs: STOP_DEADLINE_MS }).catch(ignoreDeadGuest);
      await exited;
    },
  };
}
