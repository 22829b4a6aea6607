/** Keeps a workspace's container running and its guards true, from one command to the next. */

import { oneAtATime } from "../../../support/queues.js";
import { GRACE_MS } from "../../../workspace/process-tree.js";
import { CLOSED } from "../local/processes.js";
import type { Container } from "./engine.js";
import type { WorkspaceGuard } from "./guard.js";
import type { NetworkProxy } from "./network.js";

export const STOP_DEADLINE_MS = 5 * GRACE_MS;

interface WorkOptions {
  /** It runs on while the user works, so a secret file that appears meanwhile may be theirs. */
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
  /** Nothing has run in the sandbox since the guard last looked. */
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

  /** A command can kill the container, as with `kill -9 -1`. The next use starts another. */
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
    // A new container takes the repositories as they are for the user's.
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
    // Asked first, since a job that ends during the guard's look may have changed what it had passed.
    const isQuiet = this.#working === 0 && (!this.#current?.link.alive || this.#current.usage?.isQuiet === true);
    this.#notices.push(...(await this.#guard.settle(request)));
    this.#isQuiet = isQuiet;
  }
}

/** A dead guest has no processes or open files left to act on. */
export function ignoreDeadGuest(): void {}
