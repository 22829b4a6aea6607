/**
 * Spaces out the requests that share a provider's rate limit, so that they back off together.
 *
 * A burst starts at a moderate rate, which keeps doubling until the provider refuses two requests close together.
 * Then all wait, and go on at the rate that the provider has been accepting, which doubles again, but more slowly.
 */

import { onAbort } from "../support/async.js";
import type { ModelError, Quota } from "./model.js";

/** Until a refusal, this many requests may be under way without any spacing. */
const FREE_REQUESTS = 12;
/** The spacing of a burst's further requests. However many there are, that delays them by about half a second. */
const FIRST_PACE = { gapMs: 5, halfLifeMs: 150 };
/** A refusal that is no nearer than this many requests to the last one is taken for chance, and holds up no other. */
const CHANCE_DISTANCE = 4;
/** After a pause, the rate doubles in this many times its length. */
const PAUSES_TO_DOUBLE = 1;
/** A provider that says how long to wait has room saved up by then, so the rate starts this many times higher. */
const CATCH_UP = 3;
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
  #timer: NodeJS.Timeout | undefined;
  /** When the next request may go. */
  #nextAt = 0;
  /** The gap between requests is `gapMs` at the time `since`, and halves from then on. */
  #pace: (typeof FIRST_PACE & { since: number }) | undefined;
  /** The requests since the provider last began to accept them. */
  #stretch = { since: performance.now(), accepted: 0 };
  #pause: { error: ModelError; ms: number; until: number; isOver: boolean } | undefined;
  /** Requests are numbered. A round is those that are sent between two pauses. */
  #sent = 0;
  #roundStart = 0;
  #lastRefused = Number.NEGATIVE_INFINITY;
  #acceptedInRound = 0;
  #fruitlessRounds = 0;
  #measuredGapMs = Number.POSITIVE_INFINITY;

  constructor(id: string) {
    this.#id = id;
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
    this.#underWay--;
    if (refusal) this.#stretch.accepted = Math.max(0, this.#stretch.accepted - 1);
    // The refusal of a request that was under way when the last pause began is no news.
    if (refusal && ticket >= this.#roundStart) {
      this.#acceptedInRound--;
      if (Math.abs(ticket - this.#lastRefused) < CHANCE_DISTANCE) {
        this.#fruitlessRounds = this.#acceptedInRound > 0 ? 0 : this.#fruitlessRounds + 1;
        this.#startPause(refusal.error, refusal.pauseMs(this.#fruitlessRounds));
      }
      this.#lastRefused = ticket;
    }
    this.#admitThoseDue();
  }

  #startPause(error: ModelError, ms: number): void {
    this.#roundStart = this.#sent;
    this.#acceptedInRound = 0;
    this.#nextAt = performance.now() + ms;
    this.#pause = { error, ms, until: this.#nextAt, isOver: false };
    const wantedMs = error.retryAfterMs ?? 0;
    this.#dismiss((waiter) => wantedMs > waiter.longestPauseMs || this.#fruitlessRounds >= waiter.attempts, error);
  }

  /** The rate is measured only now, since the refusals of a burst go on arriving during the pause. */
  #endPause({ error, ms: pauseMs }: { error: ModelError; ms: number }, now: number): void {
    const { since, accepted } = this.#stretch;
    const widestMs = this.#measuredGapMs * MOST_SLOWING;
    this.#measuredGapMs = Math.min((now - since) / Math.max(1, accepted), pauseMs, widestMs);
    const gapMs = this.#measuredGapMs / (error.retryAfterMs ? CATCH_UP : 1);
    this.#pace = { gapMs, halfLifeMs: Math.max(1, PAUSES_TO_DOUBLE * pauseMs), since: now };
    this.#stretch = { since: now, accepted: 0 };
  }

  #gapMs(now: number): number {
    const pace = this.#pace;
    return pace ? pace.gapMs / 2 ** ((now - pace.since) / pace.halfLifeMs) : 0;
  }

  #admitThoseDue(): void {
    clearTimeout(this.#timer);
    const now = performance.now();
    for (let waiter = this.#waiting[0]; waiter; waiter = this.#waiting[0]) {
      const isFree = !this.#pause && !this.leastGapMs && this.#underWay < FREE_REQUESTS;
      if (!isFree && now < this.#nextAt) {
        this.#timer = setTimeout(() => this.#admitThoseDue(), this.#nextAt - now);
        return;
      }
      if (this.#pause?.isOver === false) {
        this.#pause.isOver = true;
        this.#endPause(this.#pause, now);
      }
      if (!isFree) {
        this.#pace ??= { ...FIRST_PACE, since: now };
        // Timers are no finer than a millisecond, so up to one is made up for.
        this.#nextAt = Math.max(this.#nextAt, now - 1) + Math.max(this.#gapMs(now), this.leastGapMs);
      }
      this.#underWay++;
      this.#acceptedInRound++;
      this.#stretch.accepted++;
      this.#waiting.shift();
      waiter.admit();
    }
    if (this.#underWay === 0) this.#forgetWhenCalm(now);
  }

  /** A refusal is remembered for a few of its pauses, by when the rate has grown back. */
  #forgetWhenCalm(now: number): void {
    const calmAt = Math.max(this.leastGapMs && this.#nextAt, this.#pause ? this.#pause.until + 10 * this.#pause.ms : 0);
    if (now >= calmAt) pacers.delete(this.#id);
    else this.#timer = setTimeout(() => this.#admitThoseDue(), calmAt - now).unref();
  }

  #dismiss(isDismissed: (waiter: Waiter) => boolean, reason: unknown): void {
    for (const waiter of this.#waiting.filter(isDismissed)) waiter.refuse(reason);
    this.#waiting = this.#waiting.filter((waiter) => !isDismissed(waiter));
  }
}
