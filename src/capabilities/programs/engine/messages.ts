/**
 * What passes between the main thread, the worker, and the guest code in QuickJS.
 * A program's state is a function of its start and its steps.
 */
import type { ProgramLimits } from "../options.js";

export interface Start {
  code: string;
  /** The seed of `Math.random`. */
  seed: number;
  /** The keys of `tools`. */
  toolNames: string[];
  limits: ProgramLimits;
}

/** How a call or a timer ended. A timer has neither `json` nor `error`. */
export type Settlement = { id: number; json?: string; error?: string };

/** Sets the clock, hands over results, and runs the program until it waits. The first step has no results. */
export interface Step {
  at: number;
  settled: Settlement[];
}

export type Effect =
  | { type: "call"; id: number; name: string; json: string }
  | { type: "timer"; id: number; ms: number }
  | { type: "clear"; id: number }
  | { type: "print"; text: string }
  /** The code has ended. Calls that it no longer waits for, as after a race, may go on. */
  | { type: "return"; text?: string | undefined }
  | { type: "throw"; text: string; stack?: string };

/** A message to the worker. It has `start` if the program is new there, and no `steps` if the program is over. */
export type Order = { program: number; start?: Start | undefined; steps?: Step[] };

export interface Report {
  /** The effects of the order's last step. */
  effects: Effect[];
  /** The time that all the program's steps have taken. */
  cpuMs: number;
  /** Whether its memory has grown to the limit. */
  full: boolean;
}

/** How the interpreter drives the guest. Each takes one value, and a string is JSON. */
export interface Controls {
  /** Takes the `seed` and the `toolNames`. */
  begin(json: string): void;
  /** Reports how the compiled code ends. */
  watch(completion: Promise<{ value: unknown }>): Promise<void>;
  /** Takes a `Settlement`. */
  settle(json: string): void;
  /** Called when a step has nothing left to run. */
  idle(): void;
  /** Throws unless this much memory is free. */
  reserve(bytes: number): void;
}

/** All that the guest has of the worker. */
export interface GuestHost {
  /** Takes an `Effect`. */
  emit(json: string): void;
  callLocaleMethod(json: string): string;
  /** For the guest to fill in. */
  controls: Partial<Controls>;
}

export const DATE_METHODS = ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"] as const;

export interface LocaleCall {
  method: "compare" | "formatNumber" | (typeof DATE_METHODS)[number];
  /** As text, since JSON has no NaN. */
  values: [string, string?];
  locales: unknown;
  options: unknown;
}

export const PROGRAM_FILE = "program.ts";
/** The global through which compiled code hands over the promise of each async function. */
export const TRACK = "__track";

export function outOfTime({ maxCpuMs }: ProgramLimits): string {
  return `The program computed for over ${maxCpuMs} ms. Look for an endless loop, or do less at once.`;
}

export function outOfMemory({ maxMemoryMb }: ProgramLimits): string {
  return `The program ran out of its ${maxMemoryMb} MB of memory. Keep less data at once.`;
}
