/**
 * Spaces out the requests that share a provider's rate limit, so that they back off together.
 *
 * A burst that is larger than the provider has lately taken starts at a moderate rate, which doubles quickly. When
 * refusals show that the limit is reached, all requests pause. They go on at the rate that the provider was accepting,
 * and that rate grows slowly until the next pause. Scattered refusals, which no rate would avoid, pause nothing.
 */

import { type MaybePromise, onAbort } from "../support/async.js";
import type { ModelError, Quota } from "./model.js";

/** The gap between requests starts at `gapMs`, and halves in each `halfLifeMs`. */
interface Pace {
  gapMs: number;
  readonly halfLifeMs: number;
}

/**
 * Until there is a refusal, this many requests may be under way with no spacing, or more if the provider has lately
 * taken more.
 */
const FREE_REQUESTS = 12;
/** How long to remember how many requests the provider took at once. */
const MEMORY_MS = 10 * 60_000;
/** The spacing of a burst's further requests. However many there are, that delays them by about half a second. */
const FIRST_PACE: Pace = { gapMs: 5, halfLifeMs: 150 };
/**
 * The pace after a pause before which nothing was accepted, as in an outage. There is no measured rate, so this one
 * rises quickly.
 */
const PROBING_PACE: Pace = { gapMs: 70, halfLifeMs: 300 };
/** The limit is reached when, over some stretch of requests, this many more were refused than accepted. */
const SURE_EXCESS = 5;
/** It is also reached when the provider asks for a wait this long, which it does not do by chance. */
const SURE_WAIT_MS = 5000;
/**
 * If this many requests in a row are accepted after a pause, then the pause helped, and the next refusal means that the
 * limit is reached again.
 */
const CLEAN_START = 5;
/**
 * Under a steady limit, the rate doubles slowly: in the time of this many requests or of this many pauses, whichever is
 * longer.
 */
const DOUBLING = { requests: 32, pauses: 8 };
/** Once the rate has doubled this often without a pause, the limit that caused the last one is gone. */
const DOUBLINGS_TO_RECOVER = 6;
/**
 * A provider that says how long to wait has spare capacity when the wait ends, so the rate restarts this many times
 * higher.
 */
const CATCH_UP = 3;
/** The rate never restarts higher than the refused rate divided by this, unless the measured rate is. */
const BELOW_REFUSED = 1.3;
/**
 * A lone refusal after a pause shows that slowing down has not helped, so the rate is multiplied by this. That undoes a
 * slowdown that was caused only by bad luck. If the limit is real, it soon causes another pause.
 */
const AFTER_SCATTERED = 1.3;
/** The gap never grows beyond this. A lower limit is kept to by pauses instead. */
const WIDEST_GAP_MS = 2000;
/** The provider's rate is measured on the latest requests. */
const MEASURED_REQUESTS = { least: 16, most: 256 };

/** How long a request is willing to wait on a provider that refuses others. */
export interface Patience {
  /** How many refusals in a row, with nothing accepted between them. */
  readonly attempts: number;
  readonly longestPauseMs: number;
}

/** A request that has been allowed to go. */
export interface Ticket {
  readonly sentAt: number;
  refused: boolean;
}

export interface RateRefusal {
  readonly error: ModelError;
  /** How long every request should wait, after this many rounds in a row in which nothing was accepted. */
  pauseMs(fruitlessRounds: number): number;
}

interface Pause {
  readonly error: ModelError;
  readonly ms: number;
  readonly until: number;
}

interface Waiter extends Patience {
  admit(ticket: Ticket): void;
  refuse(reason: unknown): void;
}

/**
 * The latest of the requests that were sent since the last pause. A refusal comes much sooner than a reply, so a
 * request counts as accepted until it is refused.
 */
class Round {
  /** Set when the pause that follows it begins. */
  isOver = false;
  readonly requests: Ticket[] = [];

  add(ticket: Ticket): void {
    if (this.requests.push(ticket) > MEASURED_REQUESTS.most) this.requests.shift();
  }

  /** The requests up to the last refused one. Later ones may be about to be refused too, so they prove nothing. */
  get #settled(): Ticket[] {
    return this.requests.slice(0, this.requests.findLastIndex(({ refused }) => refused) + 1);
  }

  get isFruitless(): boolean {
    return this.#settled.every(({ refused }) => refused);
  }

  get startedClean(): boolean {
    return this.requests.findIndex(({ refused }) => refused) >= CLEAN_START;
  }

  /** Soon after a pause a limit is expected, and fewer refusals prove it. */
  hasReachedLimit(isExpected: boolean): boolean {
    const settled = this.#settled;
    if (isExpected && (this.startedClean || (this.isFruitless && settled.length > 1))) return true;
    const excess = settled.reduce((sum, { refused }) => Math.max(0, sum + (refused ? 1 : -1)), 0);
    return excess >= SURE_EXCESS;
  }

  /** The narrowest average gap between accepted requests, over any stretch of several that ends at the time `until`. */
  acceptedGapMs(until: number): number {
    const accepted = this.requests.filter(({ refused }) => !refused);
    const gaps = accepted.map(({ sentAt }, index) => (until - sentAt) / (accepted.length - index));
    return Math.min(WIDEST_GAP_MS, ...gaps.slice(0, Math.max(1, gaps.length - MEASURED_REQUESTS.least)));
  }
}

/** A steady clock. The global `performance` would load a dozen of Node's modules into every first turn. */
function clockMs(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}

/** By quota id. A pacer is dropped once it has nothing to remember. */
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
  /**
   * The most requests that were under way when one was accepted. It raises `#freeRequests` only for later bursts, since
   * the others in this burst may still be refused.
   */
  #mostAtOnce: number;
  #timer: NodeJS.Timeout | undefined;
  /** When the next request may go. */
  #nextAt = 0;
  #pace: (Pace & { since: number }) | undefined;
  /** The latest pause. */
  #pause: Pause | undefined;
  /** Until this time, the limit that caused the latest pause is expected again. */
  #recoversAt = 0;
  #round = new Round();
  /** How many rounds in a row had no request accepted. */
  #fruitlessRounds = 0;

  constructor(id: string) {
    this.#id = id;
    this.#freeRequests = this.#mostAtOnce = taken.get(id)?.atOnce ?? FREE_REQUESTS;
  }

  /**
   * Resolves when a request may be sent, with a ticket, which must be given to `leave`. If another request's refusal
   * has caused a longer wait than `patience` allows, it rejects with that refusal.
   */
  enter(patience: Patience, isRetry: boolean, signal: AbortSignal): MaybePromise<Ticket> {
    if (this.#isFree && this.#waiting.length === 0) return this.#admit(clockMs());
    const pause = this.#pause;
    if (pause && pause.until - clockMs() > patience.longestPauseMs) return Promise.reject(pause.error);
    return new Promise((resolve, reject) => {
      let stopListening: (() => void) | undefined;
      const admit = (ticket: Ticket): void => {
        stopListening?.();
        stopListening = () => {};
        resolve(ticket);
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

  /** Ends a request. With `refusal`, the provider said that it was over its limit. */
  leave(ticket: Ticket, refusal?: RateRefusal): void {
    if (!refusal) this.#mostAtOnce = Math.max(this.#mostAtOnce, this.#underWay);
    this.#underWay--;
    ticket.refused = refusal !== undefined;
    const round = this.#round;
    // A refusal is ignored if its request was sent before the latest pause began, since the pause has dealt with it.
    if (refusal && !round.isOver && round.requests.includes(ticket)) {
      const isSure = (refusal.error.retryAfterMs ?? 0) >= SURE_WAIT_MS;
      if (isSure || round.hasReachedLimit(clockMs() < this.#recoversAt)) this.#startPause(refusal);
      else if (this.#pause && this.#pace && !round.isFruitless) this.#pace.gapMs /= AFTER_SCATTERED;
    }
    this.#admitThoseDue();
  }

  /** Whether the provider is taking requests, so that a refusal among them is probably down to chance. */
  get isAccepting(): boolean {
    return !this.#round.isOver && !this.#round.isFruitless;
  }

  #startPause({ error, pauseMs }: RateRefusal): void {
    const fruitlessRounds = this.#round.isFruitless ? this.#fruitlessRounds + 1 : 0;
    const ms = pauseMs(fruitlessRounds);
    this.#round.isOver = true;
    this.#nextAt = clockMs() + ms;
    this.#pause = { error, ms, until: this.#nextAt };
    const wantedMs = error.retryAfterMs ?? 0;
    this.#dismiss((waiter) => wantedMs > waiter.longestPauseMs || fruitlessRounds >= waiter.attempts, error);
  }

  /** The rate is measured only now, when the requests that were under way as the pause began have been refused too. */
  #endPause(pause: Pause): void {
    this.#pace = { ...this.#paceAfter(pause), since: pause.until };
    this.#recoversAt = pause.until + DOUBLINGS_TO_RECOVER * this.#pace.halfLifeMs;
    this.#fruitlessRounds = this.#round.isFruitless ? this.#fruitlessRounds + 1 : 0;
    this.#round = new Round();
  }

  #paceAfter({ error, ms, until }: Pause): Pace {
    const { isFruitless, startedClean } = this.#round;
    const isRepeated = until - ms < this.#recoversAt;
    if (isFruitless) {
      const earlier = isRepeated ? this.#pace : undefined;
      return earlier && earlier.gapMs > PROBING_PACE.gapMs ? earlier : PROBING_PACE;
    }
    const measuredMs = this.#round.acceptedGapMs(until);
    const caughtUpMs = error.retryAfterMs && startedClean ? measuredMs / CATCH_UP : measuredMs;
    const refusedMs = isRepeated ? this.#gapMs(until - ms) : 0;
    const gapMs = Math.min(measuredMs, Math.max(caughtUpMs, refusedMs * BELOW_REFUSED));
    // One pause may be a passing fault, so the rate comes back quickly. A second shows a steady limit.
    const halfLifeMs = isRepeated ? Math.max(gapMs * DOUBLING.requests, ms * DOUBLING.pauses) : ms;
    return { gapMs, halfLifeMs: Math.max(1, halfLifeMs) };
  }

  #gapMs(now: number): number {
    const pace = this.#pace;
    return pace ? pace.gapMs / 2 ** ((now - pace.since) / pace.halfLifeMs) : 0;
  }

  /** Whether a request may go without any spacing. */
  get #isFree(): boolean {
    return !this.#pause && !this.leastGapMs && this.#underWay < this.#freeRequests;
  }

  #admit(now: number): Ticket {
    const ticket = { sentAt: now, refused: false };
    this.#underWay++;
    this.#round.add(ticket);
    return ticket;
  }

  #admitThoseDue(): void {
    clearTimeout(this.#timer);
    const now = clockMs();
    for (let waiter = this.#waiting[0]; waiter; waiter = this.#waiting[0]) {
      const isFree = this.#isFree;
      if (!isFree && now < this.#nextAt) {
        this.#timer = setTimeout(() => this.#admitThoseDue(), this.#nextAt - now);
        return;
      }
      if (this.#pause && this.#round.isOver) this.#endPause(this.#pause);
      if (!isFree) {
        this.#pace ??= { ...FIRST_PACE, since: now };
        // A timer cannot fire within less than a millisecond, so the schedule may catch up by that much.
        this.#nextAt = Math.max(this.#nextAt, now - 1) + Math.max(this.#gapMs(now), this.leastGapMs);
      }
      this.#waiting.shift();
      waiter.admit(this.#admit(now));
    }
    if (this.#underWay === 0) this.#forgetWhenCalm(now);
  }

  /**
   * Drops this pacer once it is idle. After a refusal that takes ten times the pause, by when the rate has grown back.
   */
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
