/** The tool calls of one program, by the ids that the program knows them under. */
import { toolCallsIn } from "../../protocol/history.js";
import { ToolError } from "../../protocol/tool-result.js";
import { messageOf } from "../../support/errors.js";
import { repairToolName } from "../../tools/repair.js";
import { type NestedCall, type NestedWork, Parked, type Tool } from "../../tools/tool.js";
import type { Settlement } from "./engine/messages.js";

interface InnerCallsOptions {
  nested: NestedWork;
  tools: readonly Tool[];
  maxMemoryMb: number;
  /** Called with its id when a call has ended, and without an id when a call has stopped running but is still open. */
  onChange(finishedId?: number): void;
}

export class InnerCalls {
  readonly #options: InnerCallsOptions;
  readonly #recordedCount: number;
  readonly #calls = new Map<number, NestedCall>();
  readonly #running = new Map<number, { controller: AbortController; ended: Promise<void> }>();
  readonly #parked = new Map<number, Parked>();
  readonly #failures: unknown[] = [];
  #recordedChars = 0;

  constructor(options: InnerCallsOptions) {
    this.#options = options;
    this.#recordedCount = toolCallsIn(options.nested.history).length;
  }

  get busy(): boolean {
    return this.#running.size > 0;
  }

  /** Whether every call of an earlier run has been made again. */
  get caughtUp(): boolean {
    return this.#calls.size >= this.#recordedCount;
  }

  /** Records a new call, or matches it to the earlier run's. It does not start yet. */
  add(id: number, written: string, json: string): void {
    const { nested, tools } = this.#options;
    const name = repairToolName(written, tools);
    const directOnly = tools.some((tool) => tool.name === name && tool.access === "direct");
    const refusal = directOnly ? `A program cannot call ${name}. Call it directly.` : undefined;
    this.#calls.set(id, nested.call(name, JSON.parse(json), { tools, refusal }));
  }

  start(id: number): void {
    const call = this.#calls.get(id) as NestedCall;
    const controller = new AbortController();
    const run = async (): Promise<void> => {
      await call.run(controller.signal).catch((error: unknown) => {
        if (error instanceof Parked) this.#parked.set(id, error);
        else if (!(error instanceof ToolError)) this.#failures.push(error);
      });
      this.#running.delete(id);
      this.#options.onChange(call.output.status === "running" ? undefined : id);
    };
    this.#parked.delete(id);
    this.#running.set(id, { controller, ended: run() });
  }

  /** Runs the parked calls again, so that they can take an answer that came while the program was busy. */
  restartParked(): void {
    for (const id of [...this.#parked.keys()]) this.start(id);
  }

  /** What the program gets from a finished call. */
  settlement(id: number): Settlement {
    const call = this.#calls.get(id);
    if (!call || call.output.status === "running") throw divergence();
    this.#count(JSON.stringify(call.output));
    try {
      return { id, json: JSON.stringify(call.result()) };
    } catch (error) {
      return { id, error: messageOf(error) };
    }
  }

  /** Throws what the pipeline could not record, such as a failure of the store. */
  throwIfBroken(): void {
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  throwIfParked(): void {
    const callbackIds = new Set([...new Set(this.#parked.values())].flatMap((parked) => parked.callbackIds));
    if (callbackIds.size > 0) throw new Parked([...callbackIds]);
  }

  /** Cancels the calls that have not begun. The others stop only with the program's own signal. */
  cancelUnstarted(): void {
    for (const [id, { controller }] of this.#running) if (!this.#calls.get(id)?.hasStarted) controller.abort();
  }

  /** Waits for what is running. */
  async close(): Promise<void> {
    await Promise.all(Array.from(this.#running.values(), ({ ended }) => ended));
  }

  /** Counts a result against the memory limit. The record keeps every result, even after the program has dropped it. */
  #count(json: string): void {
    const { maxMemoryMb } = this.#options;
    this.#recordedChars += json.length;
    if (this.#recordedChars > maxMemoryMb * 2 ** 20)
      throw new ToolError(`A program's calls may return ${maxMemoryMb} MB in all. Ask for less.`);
  }
}

export function divergence(): ToolError {
  return new ToolError("The program was stopped: on resuming, it did not make the same calls as before.");
}
