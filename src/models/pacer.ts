/**
 * Spaces out the requests that share a provider's rate limit, so that they back off together.
 *
 * A burst that is larger than the provider has lately taken starts at a moderate rate, which keeps doubling until the
 * provider refuses two requests close together.
 * Then all wait, and go on at the rate that the provider has been accepting, which doubles again in the time that they
 * waited. Each rise ends in refusals, so while the limit stays where it was, each is slower than the one before.
 */

import { onAbort } from "../support/async.js";
import type { ModelError, Quota } from "./model.js";

/** Until a refusal, this many requests may be under way without any spacing, or as many as have been before. */
const FREE_REQUESTS = 12;
/** How long after the last request that number is remembered. */
const MEMORY_MS = 10 * 60_000;
/** The spacing of a burst's further requests. However many there are, that delays them by about half a second. */
const FIRST_PACE = { gapMs: 5, halfLifeMs: 150 };
/** After refusals with nothing accepted before them, as in an outage, there is no rate to go by. This finds one quickly. */
const PROBING_PACE = { gapMs: 100, halfLifeMs: 250 };
/** A refusal that is no nearer than this many requests to the last one is taken for chance, and holds up no other. */
const CHANCE_DISTANCE = 4;
/**
 * A provider that says how long to wait has room saved up by then, and each such pause is dear. So the rate starts up
 * to this many times higher, and grows as many times more slowly.
 */
const CATCH_UP = 3;
/** Where the provider does not say how long to wait, a steady limit makes the rate grow up to this many times more slowly. */
const MOST_CAUTION = 8;
const BELOW_REFUSED = 1.4;
/** A limit that is lower than this is met by pauses. */
const WIDEST_GAP_MS = 1000;
/** One pause makes the gap at most this much wider than the last one did, as the pause itself lowers the measured rate. */
const MOST_SLOWING = 1.1;

/** How long a request is willing to wait on a provider that refuses others. */
export interface Patience {
  /** How many refusals in a row, with nothing accepted between them. */
  readonly attempts: number;
  readonly longestPauseMs: number;
}

interface Waiter extends Patience {
  admit(): void;
  refuse(reason: unknown): void;
}

/** By quota. One that has nothing to remember is dropped. */
const pacers = new Map<string, Pacer>();
/** By quota: how many requests the provider has lately taken at once, with no pause. */
const taken = new Map<string, { atOnce: number; timer: NodeJS.Timeout }>();

export function pacerOf({ id, requestsPerMinute }: Quota): Pacer {
  const pacer = pacers.get(id) ?? new Pacer(id);
  pacers.set(id, pacer);
  if (requestsPerMinute) pacer.leastGapMs = Math.max(pacer.leastGapMs, 60_000 / requestsPerMinute);
  return pacer;
}

export class Pacer {
  /** The spacing that a model's options demand. */
  leastGapMs = 0;
  readonly #id: string;
  #waiting: Waiter[] = [];
  #underWay = 0;
  readonly #freeRequests: number;
  /** The most that were under way when one was accepted. It frees only later bursts, as the rest may yet be refused. */
  #mostAtOnce: number;
  #timer: NodeJS.Timeout | undefined;
  /** When the next request may go. */
  #nextAt = 0;
  /** The gap between requests is `gapMs` at the time `since`, and halves from then on. */
  #pace: (typeof FIRST_PACE & { since: number }) | undefined;
  /** The latest round in which the provider accepted any request. */
  #fruitful = { since: performance.now(), accepted: 0 };
  #pause: { error: ModelError; ms: number; until: number } | undefined;
  /** Requests are numbered. A round is those that are sent between two pauses. */
  #sent = 0;
  #round = { first: 0, since: performance.now(), refused: 0 };
  #lastRefused = Number.NEGATIVE_INFINITY;
  #fruitlessRounds = 0;
  #measuredGapMs = Number.POSITIVE_INFINITY;
  #caution = 1;

  constructor(id: string) {
    this.#id = id;
    this.#freeRequests = this.#mostAtOnce = taken.get(id)?.atOnce ?? FREE_REQUESTS;
  }

  /**
   * Resolves when a request may be sent, with its number, which must be given to `leave`. Rejects with the refusal of
   * another request, if this one has no patience for the wait that follows from it.
   */
  enter(patience: Patience, isRetry: boolean, signal: AbortSignal): Promise<number> {
    const pause = this.#pause;
    if (pause && pause.until - performance.now() > patience.longestPauseMs) return Promise.reject(pause.error);
    return new Promise((resolve, reject) => {
      let stopListening: (() => void) | undefined;
      const admit = (): void => {
        stopListening?.();
        stopListening = () => {};
        resolve(this.#sent++);
      };
      const refuse = (reason: unknown): void => {
        stopListening?.();
        reject(reason);
      };
      const waiter = { ...patience, admit, refuse };
      // A retry goes first, where it is least likely to be refused again.
      if (isRetry) this.#waiting.unshift(waiter);
      else this.#waiting.push(waiter);
      this.#admitThoseDue();
      stopListening ??= onAbort(signal, () => {
        this.#dismiss((other) => other === waiter, signal.reason);
        this.#admitThoseDue();
      });
    });
  }

  /** Ends a request. With `refusal`, the provider was over its limit, and `pauseMs` says how long all should wait. */
  leave(ticket: number, refusal?: { error: ModelError; pauseMs(fruitlessRounds: number): number }): void {
    if (!refusal) this.#mostAtOnce = Math.max(this.#mostAtOnce, this.#underWay);
    this.#underWay--;
    const round = this.#round;
    // The refusal of a request that was under way when the last pause began is no news.
    if (refusal && ticket >= round.first) {
      round.refused++;
      if (Math.abs(ticket - this.#lastRefused) < CHANCE_DISTANCE) {
        // Refusals come about in the order of their requests, so the earlier ones that have had none were accepted.
        const accepted = ticket + 1 - round.first - round.refused;
        if (accepted > 0) this.#fruitful = { since: round.since, accepted };
        this.#fruitlessRounds = accepted > 0 ? 0 : this.#fruitlessRounds + 1;
        this.#startPause(refusal.error, refusal.pauseMs(this.#fruitlessRounds));
      }
      this.#lastRefused = ticket;
    }
    this.#admitThoseDue();
  }

  #startPause(error: ModelError, ms: number): void {
    this.#caution = this.#wasPaceSustained() ? Math.min(this.#caution * 2, MOST_CAUTION) : 1;
    this.#round = { first: this.#sent, since: performance.now() + ms, refused: 0 };
    const until = this.#round.since;
    this.#nextAt = until;
    const refusedGapMs = this.#pause ? this.#gapMs(until - ms) : 0;
    this.#pause = { error, ms, until };

    const { since, accepted } = this.#fruitful;
    const widestMs = this.#fruitlessRounds > 0 ? WIDEST_GAP_MS : this.#measuredGapMs * MOST_SLOWING;
    this.#measuredGapMs = Math.min((until - since) / Math.max(1, accepted), ms, widestMs, WIDEST_GAP_MS);
    const catchUp = error.retryAfterMs ? CATCH_UP : 1;
    // However it catches up, the rate starts well below the one that was just refused.
    const gapMs = Math.max(this.#measuredGapMs / catchUp, Math.min(this.#measuredGapMs, refusedGapMs * BELOW_REFUSED));
    const halfLifeMs = Math.max(1, ms * (error.retryAfterMs ? CATCH_UP : this.#caution));
    this.#pace = accepted > 0 ? { gapMs, halfLifeMs, since: until } : { ...PROBING_PACE, since: until };

    const wantedMs = error.retryAfterMs ?? 0;
    this.#dismiss((waiter) => wantedMs > waiter.longestPauseMs || this.#fruitlessRounds >= waiter.attempts, error);
  }

  /** Whether the provider took the rate that followed the last pause, and refused only once it had grown. */
  #wasPaceSustained(): boolean {
    if (!this.#pause || !this.#pace || this.#fruitlessRounds > 0) return false;
    return performance.now() - this.#pace.since > this.#pace.halfLifeMs / 2;
  }

  #gapMs(now: number): number {
    const pace = this.#pace;
    return pace ? pace.gapMs / 2 ** ((now - pace.since) / pace.halfLifeMs) : 0;
  }

  #admitThoseDue(): void {
    clearTimeout(this.#timer);
    const now = performance.now();
    for (let waiter = this.#waiting[0]; waiter; waiter = this.#waiting[0]) {
      const isFree = !this.#pause && !this.leastGapMs && this.#underWay < this.#freeRequests;
      if (!isFree && now < this.#nextAt) {
        this.#timer = setTimeout(() => this.#admitThoseDue(), this.#nextAt - now);
        return;
      }
      if (!isFree) {
        this.#pace ??= { ...FIRST_PACE, since: now };
        // Timers are no finer than a millisecond, so up to one is made up for.
        this.#nextAt = Math.max(this.#nextAt, now - 1) + Math.max(this.#gapMs(now), this.leastGapMs);
      }
      this.#underWay++;
      this.#waiting.shift();
      waiter.admit();
    }
    if (this.#underWay === 0) this.#forgetWhenCalm(now);
  }

  /** A refusal is remembered for a few of its pauses, by when the rate has grown back. */
  #forgetWhenCalm(now: number): void {
    const calmAt = Math.max(this.leastGapMs && this.#nextAt, this.#pause ? this.#pause.until + 10 * this.#pause.ms : 0);
    if (now < calmAt) this.#timer = setTimeout(() => this.#admitThoseDue(), calmAt - now).unref();
    else {
      pacers.delete(this.#id);
      clearTimeout(taken.get(this.#id)?.timer);
      taken.delete(this.#id);
      if (this.#pause || this.#mostAtOnce === FREE_REQUESTS) return;
      const timer = setTimeout(() => taken.delete(this.#id), MEMORY_MS).unref();
      taken.set(this.#id, { atOnce: this.#mostAtOnce, timer });
    }
  }

  #dismiss(isDismissed: (waiter: Waiter) => boolean, reason: unknown): void {
    for (const waiter of this.#waiting.filter(isDismissed)) waiter.refuse(reason);
    this.#waiting = this.#waiting.filter((waiter) => !isDismissed(waiter));
  }
}
