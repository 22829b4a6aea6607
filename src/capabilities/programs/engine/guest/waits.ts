/** The calls and timers that a program waits for. */
import { LONGEST_TIMER_MS } from "../../../../support/async.js";
import type { Settlement } from "../messages.js";
import { parse, send } from "./host.js";
import { track } from "./promises.js";
import { toJson } from "./text.js";

export const calls = new Map<number, (settlement: Settlement) => void>();
export const timers = new Map<number, () => void>();
let lastId = 0;

export function callTool(name: string, args: unknown = {}): Promise<unknown> {
  // Made now, so that its stack holds the line of the call.
  const failure = new Error();
  const result = new Promise((resolve, reject) => {
    const json = toJson(args);
    const id = ++lastId;
    calls.set(id, ({ json = "null", error: message }) => {
      if (message === undefined) resolve(parse(json));
      else reject(Object.assign(failure, { name: "ToolError", message }));
    });
    send({ type: "call", id, name, json });
  });
  return track(result);
}

export function setTimer(callback: (...args: unknown[]) => void, ms: unknown, ...args: unknown[]): number {
  const id = ++lastId;
  timers.set(id, () => callback(...args));
  send({ type: "timer", id, ms: Math.min(Math.max(0, Number(ms) || 0), LONGEST_TIMER_MS) });
  return id;
}

export function clearTimer(id: number): void {
  if (timers.delete(id)) send({ type: "clear", id });
}

/** Ends the wait for a call or a timer. There may be none, since a timer can be cleared after it has fired. */
export function settle(settlement: Settlement): void {
  const { id } = settlement;
  const wake = calls.get(id) ?? timers.get(id);
  calls.delete(id);
  timers.delete(id);
  wake?.(settlement);
}
