/** The tool calls of one program, each nested in its record and taken through the pipeline. */
import { isDeepStrictEqual } from "node:util";
import { ParkedCalls } from "../../loop/callbacks.js";
import type { CallContext } from "../../loop/calls/call-context.js";
import { resultText } from "../../loop/calls/result-text.js";
import { callTool } from "../../loop/calls/tool-pipeline.js";
import { newId } from "../../loop/task-record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { Semaphore } from "../../support/async.js";
import type { Json } from "../../support/json.js";
import { isShallow } from "../../support/json.js";
import { Parked } from "../../tools/context.js";
import type { Tool } from "../../tools/tool.js";
import type { Settlement } from "./engine/messages.js";

const MAX_ARGUMENT_DEPTH = 100;

export class InnerCalls {
  readonly #context: CallContext;
  readonly #tools: readonly Tool[];
  readonly #slots: Semaphore;
  readonly #onChange: (finishedId?: number) => void;
  /** Where the calls of an earlier run are, in the order in which this run must make them again. */
  readonly #recorded: number[];
  /** From the program's id for a call to the index of its result entry. */
  readonly #indexes = new Map<number, number>();
  readonly #running = new Map<number, { controller: AbortController; ended: Promise<void> }>();
  readonly #parked: ParkedCalls;
  readonly #failures: unknown[] = [];

  constructor(context: CallContext, tools: readonly Tool[], onChange: (finishedId?: number) => void) {
    const { record, turn } = context;
    this.#context = context;
    this.#tools = tools;
    this.#slots = new Semaphore(turn.setup.limits.maxConcurrentTools);
    this.#onChange = onChange;
    this.#recorded = record.history.flatMap((entry, index) =>
      entry.type === "task_call" && entry.payload.type === "child_task" ? index + 1 : [],
    );
    this.#parked = new ParkedCalls(turn.options.callbacks, (id) => this.start(id));
  }

  get busy(): boolean {
    return this.#running.size > 0;
  }

  /** Whether every call of an earlier run has been made again. */
  get caughtUp(): boolean {
    return this.#indexes.size >= this.#recorded.length;
  }

  /** Records a new call, or matches it to the earlier run's. It does not start yet. */
  add(id: number, name: string, json: string): void {
    const { record, turn } = this.#context;
    const args: Json = JSON.parse(json);
    if (!isShallow(args, MAX_ARGUMENT_DEPTH))
      throw new ToolError(`The arguments of ${name} nest over ${MAX_ARGUMENT_DEPTH} deep.`);
    const input = turn.secrets.toJson(args);
    let index = this.#recorded[this.#indexes.size];
    if (index === undefined) {
      const defect = this.#defectOf(name);
      index = record.addCall({ type: "child_task", id: newId(), name, input }, defect ? { defect } : undefined);
    } else {
      const { payload } = record.call(index);
      if (payload.name !== name || !isDeepStrictEqual(payload.input, input)) throw divergence();
    }
    this.#indexes.set(id, index);
  }

  #defectOf(name: string): string | undefined {
    const { place, index } = this.#context;
    if (place.record.call(index).annotations?.withheld?.includes(name)) return "This tool is not available now.";
    const directOnly = this.#tools.some((tool) => tool.name === name && tool.access === "direct");
    return directOnly ? `A program cannot call ${name}. Call it directly.` : undefined;
  }

  start(id: number): void {
    const { record, turn, path } = this.#context;
    const index = this.#indexes.get(id) as number;
    if (!record.isOpen(index)) {
      this.#onChange(id);
      return;
    }
    const controller = new AbortController();
    const place = { turn, record, path, signal: controller.signal, tools: this.#tools, slots: this.#slots };
    const run = async (): Promise<void> => {
      let parked: Parked | undefined;
      try {
        await callTool(place, index);
      } catch (error) {
        if (error instanceof Parked) parked = error;
        else this.#failures.push(error);
      }
      this.#running.delete(id);
      if (parked) this.#parked.add(id, parked);
      this.#onChange(record.isOpen(index) ? undefined : id);
    };
    this.#running.set(id, { controller, ended: run() });
  }

  /** What the program gets from a finished call. */
  settlement(id: number): Settlement {
    const { record } = this.#context;
    const index = this.#indexes.get(id);
    if (index === undefined || record.isOpen(index)) throw divergence();
    const entry = record.result(index);
    const { name, state } = entry.payload;
    if (state.output.status === "completed") return { id, json: JSON.stringify(state.output.value) };
    return { id, error: resultText(entry).replace(/^Error/, name) };
  }

  /** Throws what the pipeline could not record, such as a failure of the store. */
  throwIfBroken(): void {
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  throwIfParked(): void {
    this.#parked.throwIfAny();
  }

  /** Cancels the calls that have not begun, or with `all` every call. */
  cancel({ all }: { all: boolean }): void {
    const { record, signal } = this.#context;
    for (const [id, { controller }] of this.#running) {
      const begun = record.result(this.#indexes.get(id) as number).annotations?.started_at;
      if (all || !begun) controller.abort(signal.reason);
    }
  }

  /** Starts nothing more, and waits for what is running. */
  async close(): Promise<void> {
    this.#parked.close();
    await Promise.all(Array.from(this.#running.values(), ({ ended }) => ended));
  }

  /** The calls that were carried out, such as `read ×2, write ×1`. */
  tally(): string {
    const counts = new Map<string, number>();
    for (const entry of this.#context.record.history) {
      if (entry.type !== "task_result" || !entry.annotations?.started_at) continue;
      const { name, state } = entry.payload;
      if (state.output.status === "completed") counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    return Array.from(counts, ([name, count]) => `${name} ×${count}`).join(", ");
  }
}

export function divergence(): ToolError {
  return new ToolError("The program was stopped: on resuming, it did not make the same calls as before.");
}
