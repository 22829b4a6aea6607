import { messageOf } from "../../../support/errors.js";
import { GRACE_MS } from "../../../workspace/process-tree.js";
import type { SpawnOptions, WorkspaceFiles, WorkspaceProcess } from "../../../workspace/workspace.js";
import { grantedEnvironment, openFolders, packagedRipgrep } from "../local/host-setup.js";
import { type Argv, bashArgv, CLOSED, unstartedProcess } from "../local/processes.js";
import type { OpenWorkspace, SandboxContext } from "../sandbox.js";
import type { IsolatedSandboxOptions } from "../sandboxes.js";
import { GUEST_ENVIRONMENT, GUEST_RIPGREP, isolationUnavailable, launchGuest } from "./bubblewrap.js";
import { GuestLink } from "./guest-link.js";

const STOP_DEADLINE_MS = 5 * GRACE_MS;
const KILLED = 137;

/** Names a process or an open file to its guest. */
let lastKey = 0;

export async function openIsolatedWorkspace(
  options: IsolatedSandboxOptions,
  context: SandboxContext,
): Promise<OpenWorkspace> {
  const folders = await openFolders(options, context);
  const env = { ...GUEST_ENVIRONMENT, ...grantedEnvironment(options) };
  const ripgrep = await packagedRipgrep();
  const launch = (): GuestLink => new GuestLink(launchGuest(folders, options, ripgrep));
  let link = launch();
  let closed = false;
  await link.call("ping", []).catch((error) => {
    throw isolationUnavailable(messageOf(error));
  });

  /** A command can kill the guest, as with `kill -9 -1`. The next use starts another. */
  function guest(): GuestLink {
    if (closed) throw new Error(CLOSED);
    if (!link.alive) link = launch();
    return link;
  }

  function start(argv: Argv, given: SpawnOptions = {}): WorkspaceProcess {
    try {
      return guestProcess(guest(), argv, { ...given, env: { ...env, ...given.env } });
    } catch (error) {
      return unstartedProcess(messageOf(error), given);
    }
  }

  return {
    ...folders,
    isolated: true,
    files: guestFiles(guest),
    spawn: (command, given) => start(bashArgv(command), given),
    ripgrep: (args, given) => start([GUEST_RIPGREP, ...args], given),
    async close() {
      closed = true;
      await link.call("close", [], { deadlineMs: STOP_DEADLINE_MS }).catch(ignoreDeadGuest);
      await link.kill();
    },
  };
}

function guestFiles(guest: () => GuestLink): WorkspaceFiles {
  return {
    resolve: async (path) => guest().call("resolve", [path]),
    stat: async (path) => guest().call("stat", [path]),
    list: async (path) => guest().call("list", [path]),
    write: async (path, body, options = {}) => guest().call("write", [path, options], { body }),
    async *read(path) {
      const link = guest();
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

function guestProcess(link: GuestLink, argv: Argv, options: SpawnOptions): WorkspaceProcess {
  const { onOutput, background, ...sent } = options;
  const key = ++lastKey;
  const exited = link.call("run", [key, argv, sent], { onOutput, background }).catch((error) => {
    onOutput?.(Buffer.from(`${messageOf(error)}\n`), "stderr");
    return KILLED;
  });
  return {
    exited,
    write: (body) => link.call("input", [key], { body, background }).catch(ignoreDeadGuest),
    endInput: () => void link.call("endInput", [key]).catch(ignoreDeadGuest),
    async stop() {
      await link.call("stop", [key], { deadlineMs: STOP_DEADLINE_MS }).catch(ignoreDeadGuest);
      await exited;
    },
  };
}

/** A dead guest has no processes or open files left to act on. */
function ignoreDeadGuest(): void {}
