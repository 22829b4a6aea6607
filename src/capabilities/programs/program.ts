/**
 * Drives one program. Each step's time and the order of its results are noted in the record, so a later run, in any
 * process, reaches the same state by replaying them, and goes on from there.
 */
import { hash } from "node:crypto";
import { isNote, NOTE_TYPES, type NoteContents } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { onAbort } from "../../support/async.js";
import { cut } from "../../support/text.js";
import type { Tool, ToolContext } from "../../tools/tool.js";
import { Machine } from "./engine/machine.js";
import { type Effect, outOfMemory, PROGRAM_FILE } from "./engine/messages.js";
import { divergence, InnerCalls } from "./inner-calls.js";
import type { ProgramLimits } from "./options.js";
import { Timers } from "./timers.js";

const MAX_ERROR_CHARS = 2000;
const MAX_QUOTED_CHARS = 200;

type NotedStep = NoteContents["programStep"];

/** Resolves with what the model reads. Throws `Parked` when only unanswered callbacks are left. */
export function runProgram(
  code: string,
  limits: ProgramLimits,
  tools: readonly Tool[],
  context: ToolContext,
): Promise<string> {
  return new Program(code, limits, tools, context).run();
}

class Program {
  readonly #context: ToolContext;
  readonly #machine: Machine;
  readonly #calls: InnerCalls;
  readonly #timers: Timers;
  /**
   * The ids of calls and timers that have not been started. None starts during a replay, since a later step may show
   * that it has already finished.
   */
  readonly #unstarted = new Set<number>();
  readonly #finished: number[] = [];
  readonly #output: string[] = [];
  #returned: { text?: string } | undefined;
  #sleptMs = 0;
  #wake = (): void => {};

  constructor(code: string, limits: ProgramLimits, tools: readonly Tool[], context: ToolContext) {
    const onChange = (finishedId?: number): void => {
      if (finishedId !== undefined) this.#finished.push(finishedId);
      this.#wake();
    };
    const seed = hash("sha256", context.callId, "buffer").readInt32LE();
    const toolNames = tools.filter(({ access }) => access !== "direct").map(({ name }) => name);
    this.#context = context;
    this.#machine = new Machine({ code, seed, toolNames, limits });
    this.#calls = new InnerCalls({ nested: context.nested, tools, maxMemoryMb: limits.maxMemoryMb, onChange });
    this.#timers = new Timers(onChange);
  }

  async run(): Promise<string> {
    const { signal } = this.#context;
    const stopListening = onAbort(signal, () => {
      this.#machine.close();
      this.#wake();
    });
    try {
      await this.#replay();
      while (await this.#waitForResults()) await this.#step(this.#note(this.#finished.splice(0)));
      const { text } = this.#returned ?? {};
      if (text !== undefined) this.#output.push(cut(text, this.#machine.start.limits.maxOutputChars));
      else if (this.#timers.remainingMs !== undefined) this.#output.push("Timers that nothing awaited were dropped.");
      return this.#output.join("\n").toWellFormed() || "The program returned and printed nothing.";
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      this.#calls.cancelUnstarted();
      await this.#close();
      this.#calls.throwIfBroken();
      throw new ToolError(this.#explain(error.message.replace(/^Error: /, "")));
    } finally {
      await this.#close();
      stopListening();
    }
  }

  async #replay(): Promise<void> {
    const noted = this.#context.nested.history.flatMap<NotedStep>((entry) =>
      isNote(entry, "programStep") ? entry.payload.content : [],
    );
    for (const step of noted.length > 0 ? noted : [this.#note([])]) await this.#step(step);
    if (!this.#calls.caughtUp) throw divergence();
  }

  /**
   * Records a step. Its note comes before the calls that the step leads to, so any commit that stores those stores the
   * note too.
   */
  #note(settled: number[]): NotedStep {
    const step = { at: Date.now(), settled };
    this.#context.nested.note(NOTE_TYPES.programStep, step);
    return step;
  }

  async #step({ at, settled: ids }: NotedStep): Promise<void> {
    const { signal } = this.#context;
    const settled = ids.map((id) => (this.#timers.has(id) ? { id } : this.#calls.settlement(id)));
    for (const { id, error } of settled) {
      this.#unstarted.delete(id);
      if (error && this.#returned) this.#output.push(`Failed after the program's end: ${cut(error, MAX_QUOTED_CHARS)}`);
    }
    signal.throwIfAborted();
    const effects = await this.#machine.step({ at, settled });
    signal.throwIfAborted();
    for (const effect of effects) this.#apply(effect);
  }

  #apply(effect: Effect): void {
    switch (effect.type) {
      case "call":
        this.#calls.add(effect.id, effect.name, effect.json);
        this.#unstarted.add(effect.id);
        break;
      case "timer":
        this.#timers.add(effect.id, effect.ms);
        this.#unstarted.add(effect.id);
        break;
      case "clear":
        this.#timers.clear(effect.id);
        this.#unstarted.delete(effect.id);
        break;
      case "print":
        this.#output.push(effect.text);
        break;
      case "return":
        this.#returned = effect;
        break;
      case "throw":
        throw new ToolError(cut(effect.text, MAX_ERROR_CHARS) + locate(effect.stack, this.#machine.start.code));
    }
  }

  /** Starts what the program has asked for, and waits until some of it ends. False when the program is over. */
  async #waitForResults(): Promise<boolean> {
    for (const id of this.#unstarted) (this.#timers.has(id) ? this.#timers : this.#calls).start(id);
    this.#unstarted.clear();
    this.#calls.restartParked();
    for (;;) {
      this.#context.signal.throwIfAborted();
      this.#calls.throwIfBroken();
      if (this.#finished.length > 0) return true;
      if (!this.#calls.busy) {
        // Timers neither delay parking nor outlive the program: most are timeouts that are no longer needed.
        this.#calls.throwIfParked();
        if (this.#returned) return false;
        this.#chargeSleep();
      }
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  /**
   * Called when only timers are left to wait for. Counts the wait against `maxSleepMs`, and throws if there is no timer
   * either.
   */
  #chargeSleep(): void {
    const { full, start } = this.#machine;
    const { maxSleepMs } = start.limits;
    const { remainingMs } = this.#timers;
    // A program with no memory left may be unable to report its own end.
    if (remainingMs === undefined && full) throw new ToolError(outOfMemory(start.limits));
    if (remainingMs === undefined) throw new ToolError("The program awaits a promise that nothing can settle.");
    this.#sleptMs += remainingMs;
    if (this.#sleptMs > maxSleepMs) throw new ToolError(`A program may sleep for ${maxSleepMs} ms in all.`);
  }

  #explain(problem: string): string {
    const parts = [problem];
    if (this.#output.length > 0) parts.push("Printed:", ...this.#output);
    return parts.join("\n").toWellFormed();
  }

  #close(): Promise<void> {
    this.#machine.close();
    this.#timers.close();
    return this.#calls.close();
  }
}

/** Quotes the innermost line of the model's code in `stack`. */
function locate(stack: string | undefined, code: string): string {
  const number = Number.parseInt(stack?.split(`${PROGRAM_FILE}:`)[1] ?? "", 10);
  const line = code.split("\n")[number - 1];
  return line === undefined ? "" : `\nLine ${number}: ${cut(line.trim(), MAX_QUOTED_CHARS)}`;
}
