/**
 * Decides when old results, arguments and thinking are replaced by pointers, which `read_output` can follow.
 *
 * Keeping them costs a little at every step, at the price of cached tokens. Replacing them breaks the provider's cache,
 * so everything after the first of them is paid for in full, once. The total is least if they are replaced in batches,
 * each when keeping it has cost as much as replacing it will. The outcome depends on the history alone, so every
 * process sends the same messages.
 */

/** What a cached token costs, as a share of a fresh one. */
const CACHED_PRICE = 0.1;
/** A part stays if it was made or repeated within this many steps. */
const RECENT_STEPS = 8;
/** A task that is done sooner would not earn back the cost of a batch. */
const FIRST_BATCH_STEP = 20;
const FEWEST_SAVED_TOKENS = 3000;

/** A part of a message that may expire. */
export interface Expirable {
  /** The message's place among the messages. */
  readonly at: number;
  /** What replacing the part saves. */
  readonly savedTokens: number;
  replace(): void;
}

/** `dueAt` is the step from which a part may go, and `cost` what keeping it since then has cost. */
type Wait = { dueAt: number; cost: number };

export class Expiry {
  /** In the order of the messages. */
  readonly #waiting = new Map<Expirable, Wait>();
  #steps = 0;

  add(part: Expirable): void {
    this.#waiting.set(part, { dueAt: this.#steps + RECENT_STEPS + 1, cost: 0 });
  }

  /** Restarts the age of `part`. Returns false if it has already been replaced. */
  renew(part: Expirable): boolean {
    if (!this.#waiting.has(part)) return false;
    this.add(part);
    return true;
  }

  /** Lets `part` go with the next batch, since a later result has taken its place. */
  supersede(part: Expirable): void {
    const wait = this.#waiting.get(part);
    if (wait) wait.dueAt = this.#steps;
  }

  /** Call after each step. Returns the parts to replace now. `tokensFrom` counts the tokens from a message on. */
  endStep(tokensFrom: (at: number) => number): Expirable[] {
    this.#steps++;
    if (this.#waiting.size === 0) return [];
    const due: [Expirable, Wait][] = [];
    for (const [part, wait] of this.#waiting) {
      if (wait.dueAt > this.#steps) continue;
      wait.cost += part.savedTokens * CACHED_PRICE;
      due.push([part, wait]);
    }
    if (this.#steps < FIRST_BATCH_STEP) return [];

    // Replacing a part loses the cache of all after it, so a batch leaves out early parts that do not pay for that.
    let best = { start: due.length, gain: 0 };
    let [saved, costOfKeeping] = [0, 0];
    for (let start = due.length - 1; start >= 0; start--) {
      const [part, wait] = due[start] as [Expirable, Wait];
      saved += part.savedTokens;
      costOfKeeping += wait.cost;
      const gain = costOfKeeping - (tokensFrom(part.at) - saved) * (1 - CACHED_PRICE);
      if (saved >= FEWEST_SAVED_TOKENS && gain >= best.gain) best = { start, gain };
    }
    const batch = due.slice(best.start).map(([part]) => part);
    for (const part of batch) this.#waiting.delete(part);
    return batch;
  }
}
