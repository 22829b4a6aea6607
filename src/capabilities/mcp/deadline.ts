import { LONGEST_TIMER_MS, onAbort } from "../../support/async.js";
import { Failure } from "./failure.js";

/** A signal that aborts with its parent, or after too long a silence. It keeps the program alive meanwhile. */
export class Deadline {
  readonly #controller = new AbortController();
  readonly #timer: NodeJS.Timeout;
  readonly #stopFollowing: () => void;
  #holds = 0;

  constructor(timeoutMs: number, parent?: AbortSignal) {
    parent?.throwIfAborted();
    this.#stopFollowing = onAbort(parent, () => this.#controller.abort(parent?.reason));
    const expire = (): void => {
      if (this.#holds === 0) this.#controller.abort(new Failure("timeout", `it did not answer within ${timeoutMs} ms`));
    };
    this.#timer = setTimeout(expire, Math.min(timeoutMs, LONGEST_TIMER_MS));
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  restart(): void {
    this.#timer.refresh();
  }

  /** Stops the clock while the wait is not the server's doing. */
  holdFor(wait: Promise<unknown>): void {
    this.#holds++;
    const release = (): void => {
      this.#holds--;
      this.restart();
    };
    wait.then(release, release);
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#stopFollowing();
  }
}

/** Stops waiting when `signal` aborts, and leaves the work to go on for whoever else needs it. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    work.then(resolve, reject).finally(onAbort(signal, () => reject(signal.reason)));
  });
}
