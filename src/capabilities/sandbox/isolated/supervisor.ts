/** Keeps a workspace's container running between commands, and restarts it when a path is no longer guarded. */

import { oneAtATime } from "../../../support/async.js";
import { GRACE_MS } from "../../../workspace/process-tree.js";
import { CLOSED } from "../local/processes.js";
import type { Container } from "./engine.js";
import type { WorkspaceGuard } from "./guard.js";
import type { NetworkProxy } from "./network.js";

export const STOP_DEADLINE_MS = 5 * GRACE_MS;

interface WorkOptions {
  /** The work goes on while the user works too, so a secret file that appears meanwhile may be the user's. */
  background?: boolean | undefined;
  /** The work as it was asked for: a path, or a command and its input. It tells which secret files the work made. */
  request?: readonly string[];
  /** Gets what the sandbox has done or refused, for the model to read. */
  notify?: (notice: string) => void;
}

export class Supervisor {
  readonly #guard: WorkspaceGuard;
  readonly #proxy: NetworkProxy | undefined;
  readonly #launch: () => Promise<Container>;
  readonly #notices: string[] = [];
  #current: Container | undefined;
  readonly #inQueue = oneAtATime();
  #working = 0;
  #inForeground = 0;
  /** Whether nothing has run in the sandbox since the guard last checked the workspace. */
  #isQuiet = true;
  #closing: Promise<void> | undefined;
  /** Set once the current container has been told to end, so that no command is given to it. */
  #killing: Promise<void> | undefined;
  #stopWatching: (() => void) | undefined;

  constructor(guard: WorkspaceGuard, proxy: NetworkProxy | undefined, launch: () => Promise<Container>) {
    this.#guard = guard;
    this.#proxy = proxy;
    this.#launch = launch;
  }

  /** The running container. A command can kill it, as with `kill -9 -1`, and then this starts another. */
  async container(): Promise<Container> {
    return this.#current?.link.alive && !this.#closing && !this.#killing
      ? this.#current
      : this.#inQueue(() => this.#running());
  }

  /** Runs work that may change files or see them. */
  async run<Result>(work: (container: Container) => Promise<Result>, options: WorkOptions = {}): Promise<Result> {
    const foreground = options.background ? 0 : 1;
    const container = await this.#inQueue(async () => {
      if (this.#inForeground === 0) await this.#restartIfUnguarded();
      const running = await this.#running();
      this.#isQuiet = false;
      this.#working++;
      this.#inForeground += foreground;
      return running;
    });
    try {
      return await work(container);
    } finally {
      await this.#inQueue(async () => {
        this.#working--;
        this.#inForeground -= foreground;
        if (this.#inForeground === 0) this.#proxy?.forgetAnswers();
        await this.#settle(options.background ? undefined : options.request?.join("\n"));
      });
      const { notify } = options;
      if (notify) {
        const refusals = this.#proxy?.takeRefusals() ?? [];
        for (const notice of [...this.#notices.splice(0), ...refusals]) notify(notice);
      }
    }
  }

  close(): Promise<void> {
    this.#closing ??= this.#inQueue(async () => {
      await this.#current?.link.call("close", [], { deadlineMs: STOP_DEADLINE_MS }).catch(ignoreDeadGuest);
      await this.#current?.link.kill();
      this.#stopWatching?.();
      this.#proxy?.close();
      if (!this.#isQuiet) await this.#settle();
    });
    return this.#closing;
  }

  async #running(): Promise<Container> {
    if (this.#closing) throw new Error(CLOSED);
    await this.#killing;
    if (this.#current?.link.alive) return this.#current;
    // A new container trusts every repository as it finds it, so what commands left behind is set aside first.
    if (!this.#isQuiet) await this.#settle();
    this.#stopWatching?.();
    this.#current = await this.#launch();
    this.#killing = undefined;
    this.#stopWatching = this.#guard.watchHidden((path) => {
      if (this.#current?.link.alive) void this.#killToGuard(path);
    });
    return this.#current;
  }

  async #restartIfUnguarded(): Promise<void> {
    const path = this.#current?.link.alive && !this.#closing && (await this.#guard.unguarded(this.#isQuiet));
    if (path) await this.#killToGuard(path);
  }

  #killToGuard(path: string): Promise<void> {
    this.#killing ??= (async () => {
      await this.#current?.link.kill(`it had to restart to guard ${path}`);
      const notice = `It restarted to guard ${path}, which is new or has changed.`;
      this.#notices.push(`${notice} Background processes and /tmp were lost.`);
    })();
    return this.#killing;
  }

  async #settle(request?: string): Promise<void> {
    // This is read before the guard's check, since a job that ends during the check may have changed a folder that was
    // already checked.
    const isQuiet = this.#working === 0 && (!this.#current?.link.alive || this.#current.usage?.isQuiet === true);
    this.#notices.push(...(await this.#guard.settle(request)));
    this.#isQuiet = isQuiet;
  }
}

/** Ignores the failure of a call to a dead guest, which has no processes or open files left to act on. */
export function ignoreDeadGuest(): void {}
