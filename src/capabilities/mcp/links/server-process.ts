/**
 * The life of a server's process. The official transport signals only the child, which orphans a server started through
 * `npx`, so here the child has a process group, and all of it ends with the session or with this program.
 */
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { Socket } from "node:net";
import { GRACE_MS, ProcessTree, Watchdog } from "../../../workspace/process-tree.js";

const running = new Set<ServerProcess>();
/** For when a signal kills this program, which then runs no listener. */
let watchdog: Watchdog | undefined;

export class ServerProcess {
  readonly child: ChildProcessWithoutNullStreams;
  readonly tree: ProcessTree;
  readonly #closed: Promise<unknown>;
  #ending: Promise<void> | undefined;

  /** Of a child that has started, in a group of its own. */
  constructor(child: ChildProcessWithoutNullStreams) {
    this.child = child;
    this.tree = new ProcessTree(child);
    this.#closed = new Promise((resolve) => child.once("close", resolve));
    // A broken pipe means that the server is gone, which its exit reports better.
    child.stdin.on("error", () => {});
    // An idle server does not keep the program alive. A request's timer does. Under Bun, its input has no `unref`.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) (handle as Socket).unref?.();
    enlist(this);
  }

  end(): Promise<void> {
    this.#ending ??= this.#end();
    return this.#ending;
  }

  async #end(): Promise<void> {
    const { stdin, stdout, stderr } = this.child;
    stdin.end();
    await this.#closedOrLate();
    // Even a server that left politely may have left children.
    await this.tree.end();
    await this.#closedOrLate();
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
    await discharge(this);
  }

  #closedOrLate(): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, GRACE_MS);
      void this.#closed.then(() => resolve(clearTimeout(timer)));
    });
  }
}

function enlist(server: ServerProcess): void {
  if (running.size === 0) {
    process.on("beforeExit", endRunning).on("exit", killRunning);
    watchdog = new Watchdog();
  }
  running.add(server);
  watchRunning();
}

async function discharge(server: ServerProcess): Promise<void> {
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
