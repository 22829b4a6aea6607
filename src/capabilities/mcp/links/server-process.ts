/**
 * The life of a server's process. The official transport signals only the child, which orphans a server started through
 * `npx`, so here the child has a process group, and all of it ends with the session or with this program.
 */
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { Socket } from "node:net";
import { GRACE_MS, ProcessTree, Watchdog } from "../../../workspace/process-tree.js";
import { waitAtMost } from "../deadline.js";

const running = new Set<ServerProcess>();
/** Ends the servers if a signal kills this program, in which case no exit listener runs. */
let watchdog: Watchdog | undefined;

export class ServerProcess {
  readonly child: ChildProcessWithoutNullStreams;
  readonly tree: ProcessTree;
  readonly #closed: Promise<unknown>;
  #ending: Promise<void> | undefined;

  /** `child` must have started, in a process group of its own. */
  constructor(child: ChildProcessWithoutNullStreams) {
    this.child = child;
    this.tree = new ProcessTree(child);
    this.#closed = new Promise((resolve) => child.once("close", resolve));
    // A broken pipe means that the server is gone, which its exit reports better.
    child.stdin.on("error", () => {});
    // An idle server does not keep the program alive; a request's timer does. Under Bun, stdin has no `unref`.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) (handle as Socket).unref?.();
    register(this);
  }

  end(): Promise<void> {
    this.#ending ??= this.#end();
    return this.#ending;
  }

  async #end(): Promise<void> {
    const { stdin, stdout, stderr } = this.child;
    stdin.end();
    await waitAtMost(this.#closed, GRACE_MS);
    // Even a server that has exited by itself may have left child processes.
    await this.tree.end();
    await waitAtMost(this.#closed, GRACE_MS);
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
    await unregister(this);
  }
}

function register(server: ServerProcess): void {
  if (running.size === 0) {
    process.on("beforeExit", endRunning).on("exit", killRunning);
    watchdog = new Watchdog();
  }
  running.add(server);
  watchRunning();
}

async function unregister(server: ServerProcess): Promise<void> {
  running.delete(server);
  watchRunning();
  if (running.size > 0) return;
  process.off("beforeExit", endRunning).off("exit", killRunning);
  await watchdog?.close();
}

function watchRunning(): void {
  watchdog?.watch(Array.from(running, ({ child }) => child.pid as number));
}

/** A program that runs out of work has time to let its servers save their state. */
function endRunning(): void {
  for (const server of running) void server.end();
}

function killRunning(): void {
  for (const { tree } of running) tree.kill();
}
