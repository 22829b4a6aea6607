/** One program in its own instance of QuickJS. Nothing is freed piecemeal: the whole instance is dropped. */
import { workerData } from "node:worker_threads";
import variant from "@jitl/quickjs-wasmfile-release-sync";
import wasm from "@jitl/quickjs-wasmfile-release-sync/wasm";
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSHandle,
  type QuickJSSyncVariant,
} from "quickjs-emscripten-core";
import { messageOf } from "../../../support/errors.js";
import { compile } from "./compile.js";
import { callLocaleMethod } from "./locale.js";
import {
  type Controls,
  type Effect,
  outOfMemory,
  outOfTime,
  PROGRAM_FILE,
  type Report,
  type Start,
  type Step,
} from "./messages.js";

type Memory = { buffer: ArrayBuffer };
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Memory: new (pages: { initial: number; maximum: number }) => Memory;
};

const PAGES_PER_MB = 16;
const STACK_BYTES = 1024 * 1024;
/** JS_EVAL_FLAG_ASYNC: a script with top-level `await`. */
const ASYNC_SCRIPT = 1 << 7;
/** The main thread hands over the bundle of guest/. */
const GUEST = `(host) => {${workerData}}`;
const wasmModule = new WebAssembly.Module(Buffer.from(wasm, "base64"));

// QuickJS reads the time and the zone from this thread's Date. A replay must see the same of both.
// Each reading takes a moment, so that a loop that waits on the clock ends.
let clock = 0;
Date.now = () => (clock += 0.01);
Date.prototype.getTimezoneOffset = () => 0;

export class Interpreter {
  readonly #context: QuickJSContext;
  readonly #memory: Memory;
  readonly #controls: QuickJSHandle;
  #start!: Start;
  #effects: Effect[] = [];
  #clock = 0;
  #cpuMs = 0;
  #deadline = Infinity;
  /** Why the program must stop, whatever it catches. */
  #breach: string | undefined;
  readonly #used = { call: 0, timer: 0, argumentChars: 0, printedChars: 0 };

  /** QuickJS's own memory limit does not hold, so the cap is on the WebAssembly memory. */
  static async create(maxMemoryMb: number): Promise<Interpreter> {
    const wasmMemory = new WebAssembly.Memory({ initial: 16 * PAGES_PER_MB, maximum: maxMemoryMb * PAGES_PER_MB });
    const custom = newVariant(variant as unknown as QuickJSSyncVariant, { wasmModule, wasmMemory });
    return new Interpreter((await newQuickJSWASMModuleFromVariant(custom)).newContext(), wasmMemory);
  }

  private constructor(context: QuickJSContext, memory: Memory) {
    this.#context = context;
    this.#memory = memory;
    context.runtime.setMaxStackSize(STACK_BYTES);
    context.runtime.setInterruptHandler(() => this.#mustStop());
    const emit = context.newFunction("emit", (json) => this.#accept(JSON.parse(context.getString(json))));
    const locale = context.newFunction("locale", (json) =>
      context.newString(callLocaleMethod(context.getString(json))),
    );
    const host = context.newObject();
    this.#controls = context.newObject();
    context.setProp(host, "emit", emit);
    context.setProp(host, "callLocaleMethod", locale);
    context.setProp(host, "controls", this.#controls);
    context.callFunction(context.evalCode(GUEST, "guest", 0).unwrap(), context.undefined, host).unwrap();
  }

  /** Runs one step of the program. Only the first step is given `start`. */
  step({ at, settled }: Step, start?: Start): Report {
    if (start) this.#start = start;
    const began = performance.now();
    this.#deadline = began + this.#start.limits.maxCpuMs - this.#cpuMs;
    this.#effects = [];
    clock = Math.max(this.#clock, at);
    try {
      if (start) this.#begin(start);
      for (const settlement of settled) this.#settle(JSON.stringify(settlement));
      this.#runJobs();
      this.#control("idle", this.#context.undefined);
      this.#runJobs();
    } catch (error) {
      this.#effects.push(thrown(error));
    }
    this.#clock = clock;
    this.#cpuMs += performance.now() - began;
    const full = this.#memory.buffer.byteLength > 0.95 * this.#start.limits.maxMemoryMb * 2 ** 20;
    return { effects: this.#withCause(this.#effects, full), cpuMs: this.#cpuMs, full };
  }

  #begin({ code, seed, toolNames }: Start): void {
    const context = this.#context;
    const { script, body } = compile(code);
    this.#control("begin", context.newString(JSON.stringify({ seed, toolNames })));
    // An async script fails at once only if it does not parse, so nothing runs twice.
    const asScript = context.evalCode(script, PROGRAM_FILE, ASYNC_SCRIPT);
    const completion = asScript.error && !this.#breach ? context.evalCode(body, PROGRAM_FILE, 0) : asScript;
    this.#control("watch", completion.unwrap());
  }

  #runJobs(): void {
    const { runtime } = this.#context;
    while (runtime.hasPendingJob() && !this.#mustStop()) runtime.executePendingJobs(1000).unwrap();
  }

  #settle(json: string): void {
    // `newString` does not check that its allocation succeeded, so the guest first checks that there is room.
    this.#control("reserve", this.#context.newNumber(Buffer.byteLength(json) + 1024));
    this.#control("settle", this.#context.newString(json));
  }

  #control(name: keyof Controls, argument: QuickJSHandle): void {
    argument.consume((handle) => this.#context.callMethod(this.#controls, name, [handle]).unwrap().dispose());
  }

  #mustStop(): boolean {
    if (performance.now() > this.#deadline) this.#breach ??= outOfTime(this.#start.limits);
    return this.#breach !== undefined;
  }

  #accept(effect: Effect): void {
    const { maxCalls, maxMemoryMb, maxOutputChars } = this.#start.limits;
    const used = this.#used;
    if (effect.type === "print") {
      const room = maxOutputChars - used.printedChars;
      used.printedChars += effect.text.length + 1;
      if (room < 0) return;
      if (effect.text.length >= room) effect.text = `${effect.text.slice(0, room)}\n[... further output cut ...]`;
    } else if (effect.type === "call" || effect.type === "timer") {
      if (++used[effect.type] > maxCalls)
        this.#breach ??= `A program may start ${maxCalls} ${effect.type}s. Do less at once.`;
      if (effect.type === "call") used.argumentChars += effect.json.length;
      if (used.argumentChars > (maxMemoryMb / 4) * 2 ** 20)
        this.#breach ??= `A program may pass ${maxMemoryMb / 4} MB of arguments in all. Send less.`;
    }
    this.#effects.push(effect);
  }

  /** If the program hit a limit, replaces its own error with one that names the limit. */
  #withCause(effects: Effect[], full: boolean): Effect[] {
    const error = effects.find((effect) => effect.type === "throw");
    // With no memory left, QuickJS cannot even make an error, and throws null.
    const starved =
      error && (error.text === "InternalError: out of memory" || (full && !error.stack?.includes(PROGRAM_FILE)));
    const text = this.#breach ?? (starved ? outOfMemory(this.#start.limits) : undefined);
    if (text === undefined) return effects;
    return [...effects.filter(({ type }) => type === "print"), { ...error, type: "throw", text }];
  }
}

/** Converts an error from the compiler, which has `loc`, or from QuickJS, whose `cause` is the program's error. */
function thrown(error: unknown): Effect {
  const { loc, cause } = error as { loc?: { line: number }; cause?: Partial<Error> | null };
  if (loc) {
    const text = `SyntaxError: ${messageOf(error).replace(/ \(\d+:\d+\)$/, "")}`;
    return { type: "throw", text, stack: `${PROGRAM_FILE}:${loc.line}` };
  }
  return { type: "throw", text: `${cause?.name ?? "Error"}: ${messageOf(error)}`, stack: String(cause?.stack) };
}
