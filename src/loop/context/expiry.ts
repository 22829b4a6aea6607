/**
 * Decides when old results give way to pointers. Every step pays a little to send them again from the provider's
 * cache. Replacing them pays the full price once, for all that comes after the first of them. So they go in a batch,
 * when keeping them has cost as much as replacing them will. The outcome depends on the history alone, so any process
 * sends the same messages.
 */

/** What a cached token costs, as a share of a fresh one. */
const CACHED_PRICE = 0.1;
/** The results of this many of the latest steps always stay. */
const RECENT_STEPS = 10;
/** A task that is done sooner would not earn back the cost of a batch. */
const FIRST_BATCH_STEP = 20;
const FEWEST_STEPS_BETWEEN = 10;
const FEWEST_SAVED_TOKENS = 3000;

/** A result that may expire. */
export interface Expirable {
  /** Its place among the messages. */
  at: number;
  pointer: string;
  /** What replacing it saves. */
  savedTokens: number;
}

export class Expiry {
  readonly #waiting: (Expirable & { step: number })[] = [];
  #steps = 0;
  #nextBatchStep = FIRST_BATCH_STEP;
  /** How many of `#waiting` are old, and what replacing those would save at each step. */
  #old = 0;
  #oldTokens = 0;
  #costOfKeeping = 0;

  add(result: Expirable): void {
    this.#waiting.push({ ...result, step: this.#steps });
  }

  /** Call after each step. Gives the results to replace now. `tokensFrom` measures the messages from one on. */
  endStep(tokensFrom: (at: number) => number): Expirable[] {
    this.#steps++;
    for (; (this.#waiting[this.#old]?.step ?? this.#steps) < this.#steps - RECENT_STEPS; this.#old++) {
      this.#oldTokens += (this.#waiting[this.#old] as Expirable).savedTokens;
    }
    this.#costOfKeeping += this.#oldTokens * CACHED_PRICE;
    if (this.#steps < this.#nextBatchStep || this.#oldTokens < FEWEST_SAVED_TOKENS) return [];
    const sentAfresh = tokensFrom((this.#waiting[0] as Expirable).at) - this.#oldTokens;
    if (this.#costOfKeeping < sentAfresh * (1 - CACHED_PRICE)) return [];

    const batch = this.#waiting.splice(0, this.#old);
    this.#old = this.#oldTokens = this.#costOfKeeping = 0;
    this.#nextBatchStep = this.#steps + FEWEST_STEPS_BETWEEN;
    return batch;
  }
}
