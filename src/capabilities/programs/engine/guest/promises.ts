/**
 * QuickJS cannot report an unhandled rejection, so this file tracks the promises that nothing has awaited. `await` and
 * `then` both read a promise's `constructor`, so a getter there shows when a promise gets a listener.
 */
import { TRACK } from "../messages.js";

type AnyPromise = Promise<unknown>;

const Native = Promise;
const { then: nativeThen, finally: nativeFinally } = Native.prototype;
const unawaited = new Set<AnyPromise>();
let peeking = false;

export function track<T extends AnyPromise>(promise: T): T {
  unawaited.add(promise);
  return promise;
}

export function anyUnawaited(): boolean {
  return unawaited.size > 0;
}

/** Waits for the promises that nothing awaits, and throws the first error that nothing has handled by then. */
export async function drain(): Promise<void> {
  const errors = new Map<AnyPromise, unknown>();
  for (const promise of unawaited) await peek(promise, (error) => errors.set(promise, error));
  for (const [promise, error] of errors) if (unawaited.has(promise)) throw error;
}

export function onUnawaitedError(report: (error: unknown) => void): void {
  for (const promise of unawaited) void peek(promise, report);
}

/** Listens for a promise's failure, without that counting as awaiting it. */
function peek(promise: AnyPromise, onError: (error: unknown) => void): AnyPromise {
  peeking = true;
  const ended = nativeThen.call(promise, undefined, onError);
  peeking = false;
  return ended;
}

export function trackPromises(): void {
  const { prototype } = Native;
  Object.defineProperty(prototype, "constructor", {
    get(this: AnyPromise) {
      if (!peeking) unawaited.delete(this);
      return Native;
    },
  });
  define(prototype, "then", function (this: AnyPromise, onValue?: () => unknown, onError?: () => unknown) {
    const isWork = isWritten(onValue) || (unawaited.has(this) && isWritten(onError));
    const next = nativeThen.call(this, onValue, onError);
    return isWork ? track(next) : next;
  });
  define(prototype, "finally", function (this: AnyPromise, onEnd?: () => void) {
    return track(nativeFinally.call(this, onEnd));
  });
  for (const name of ["all", "allSettled", "any", "race", "reject"] as const) {
    const combine = Native[name] as (given: unknown) => AnyPromise;
    define(Native, name, function (this: unknown, given: unknown) {
      return track(combine.call(this, given));
    });
  }
  // As text or JSON, a promise would pass for a value.
  for (const name of ["toJSON", Symbol.toPrimitive]) {
    define(prototype, name, () => {
      throw new TypeError("This is a promise: await it.");
    });
  }
  define(globalThis, TRACK, track);
}

/** Whether the program wrote this callback. The engine's own callbacks only pass an outcome on to another promise. */
function isWritten(callback: unknown): boolean {
  return typeof callback === "function" && !String(callback).includes("[native code]");
}

function define(owner: object, name: PropertyKey, value: unknown): void {
  Object.defineProperty(owner, name, { value, configurable: true, writable: true });
}
