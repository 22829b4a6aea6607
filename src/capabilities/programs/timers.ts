/** The real timers behind a program's `setTimeout`. */
export class Timers {
  /** The delay of each timer that the program has set. */
  readonly #delays = new Map<number, number>();
  readonly #running = new Map<number, { handle: NodeJS.Timeout; due: number }>();
  readonly #onFired: (id: number) => void;

  constructor(onFired: (id: number) => void) {
    this.#onFired = onFired;
  }

  /** The time until the next timer fires, or `undefined` if none is running. */
  get remainingMs(): number | undefined {
    if (this.#running.size === 0) return undefined;
    const due = [...this.#running.values()].reduce((first, { due }) => Math.min(first, due), Infinity);
    return Math.max(0, due - performance.now());
  }

  /** Records a timer without starting it. */
  add(id: number, ms: number): void {
    this.#delays.set(id, ms);
  }

  has(id: number): boolean {
    return this.#delays.has(id);
  }

  start(id: number): void {
    const ms = this.#delays.get(id);
    const fire = (): void => {
      this.#running.delete(id);
      this.#onFired(id);
    };
    if (ms !== undefined) this.#running.set(id, { handle: setTimeout(fire, ms), due: performance.now() + ms });
  }

  /** Stops a timer. Its id stays known, since the timer may have fired already. */
  clear(id: number): void {
    clearTimeout(this.#running.get(id)?.handle);
    this.#running.delete(id);
  }

  close(): void {
    for (const id of this.#running.keys()) this.clear(id);
  }
}
