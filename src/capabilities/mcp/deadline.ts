import { LONGEST_TIMER_MS, onAbort, sleep } from "../../support/async.js";
import { Failure } from "./failure.js";

/**
 * A signal that aborts with its parent, or once `timeoutMs` pass without a `restart`. Until it is cleared, its timer
 * keeps the program alive.
 */
export class Deadline {
  readonly #controller = new AbortController();
  readonly #timer: NodeJS.Timeout;
  readonly #stopFollowing: () => void;
  #pauses = 0;

  constructor(timeoutMs: number, parent?: AbortSignal) {
    parent?.throwIfAborted();
    this.#stopFollowing = onAbort(parent, () => this.#controller.abort(parent?.reason));
    const expire = (): void => {
      if (this.#pauses === 0)
        this.#controller.abort(new Failure("timeout", `it did not answer within ${timeoutMs} ms`));
    };
    this.#timer = setTimeout(expire, Math.min(timeoutMs, LONGEST_TIMER_MS));
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  restart(): void {
    this.#timer.refresh();
  }

  /** Stops the clock until `wait` settles, for a wait that is not the server's fault, such as for the user's answer. */
  pauseDuring(wait: Promise<unknown>): void {
    this.#pauses++;
    const resume = (): void => {
      this.#pauses--;
      this.restart();
    };
    wait.then(resume, resume);
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#stopFollowing();
  }
}

/** Stops waiting when `signal` aborts, and leaves the work to go on for whoever else needs it. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stopListening);
  });
}

/** Resolves when `work` succeeds or fails, or after `ms` if that comes first. */
export function waitAtMost(work: Promise<unknown>, ms: number): Promise<void> {
  const over = new AbortController();
  Promise.allSettled([work]).then(() => over.abort());
  return sleep(ms, over.signal);
}
