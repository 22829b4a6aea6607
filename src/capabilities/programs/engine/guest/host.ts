/**
 * This folder runs inside QuickJS, before the model's code, and has nothing of Node. The interpreter evaluates its
 * bundle as the body of a function that takes `host`.
 */
import type { Effect, GuestHost } from "../messages.js";

declare const host: GuestHost;

/** Saved before the program runs, so that it cannot garble its messages by replacing them. */
export const { parse, stringify } = JSON;
export const callLocaleMethod = host.callLocaleMethod;
export const controls = host.controls;

/** The only way in which a program acts. */
export function send(effect: Effect): void {
  host.emit(stringify({ __proto__: null, ...effect }));
}
