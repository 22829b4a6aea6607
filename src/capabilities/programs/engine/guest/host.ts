/**
 * This folder runs inside QuickJS, before the model's code, and has nothing of Node. The interpreter evaluates its
 * bundle as the body of a function that takes `host`.
 */
import type { Effect, GuestHost } from "../messages.js";

declare const host: GuestHost;

/** Taken now, so that a program which replaces them cannot garble what it sends. */
export const { parse, stringify } = JSON;
export const callLocaleMethod = host.callLocaleMethod;
export const controls = host.controls;

/** The only way in which a program acts. */
export function send(effect: Effect): void {
  host.emit(stringify({ __proto__: null, ...effect }));
}
