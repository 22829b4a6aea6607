/**
 * Runs programs off the main thread. They share one worker. When one of them keeps it busy for too long, the others
 * move to a new worker, where their steps are replayed.
 */
import { Worker } from "node:worker_threads";
import guestSource from "./guest/main.js?source";
import { type Effect, type Order, outOfTime, type Report, type Start, type Step } from "./messages.js";
import workerSource from "./worker.js?worker";

/** How long a step may keep other programs waiting. */
const PATIENCE_MS = 250;
/**
 * QuickJS cannot be interrupted inside a built-in function, so the worker is ended once a program is this far past its
 * limit.
 */
const GRACE_MS = 1000;
/** How many waiting programs can each get a worker of their own, when several slow programs come in a row. */
const MOST_SPREAD = 8;
const IDLE_MS = 60_000;

let shared: Lane | undefined;
let lastId = 0;

/** One program. It takes one step at a time. */
export class Machine {
  readonly id = ++lastId;
  readonly start: Start;
  readonly steps: Step[] = [];
  cpuMs = 0;
  /** Whether the program's memory has grown to its limit. */
  full = false;
  lane: Lane | undefined;
  #resolve: ((effects: Effect[]) => void) | undefined;

  constructor(start: Start) {
    this.start = start;
  }

  step(step: Step): Promise<Effect[]> {
    this.steps.push(step);
    return new Promise((resolve) => {
      this.#resolve = resolve;
      this.enqueue();
    });
  }

  enqueue(): void {
    if (!this.lane) {
      shared ??= new Lane();
      this.lane = shared;
    }
    this.lane.add(this);
  }

  finishStep(effects: Effect[]): void {
    this.#resolve?.(effects);
  }

  /** A step that is under way ends with no effects. */
  close(): void {
    this.lane?.remove(this);
    this.finishStep([]);
  }
}

/** A worker, and the programs that live in it or wait for it. */
class Lane {
  readonly #worker = new Worker(workerSource, {
    eval: true,
    workerData: guestSource,
    env: {},
    execArgv: [],
    resourceLimits: { stackSizeMb: 64 },
  });
  readonly #residents = new Set<Machine>();
  readonly #queue = new Set<Machine>();
  #ready = false;
  /** Whether this worker has finished any step. */
  #served = false;
  #running: Machine | undefined;
  #runningSince = 0;
  #watchdog: NodeJS.Timeout | undefined;

  constructor() {
    this.#worker.on("error", (error) => this.#end(`The program's engine failed: ${error.message}`));
    this.#worker.on("message", (report: Report | "ready") => {
      if (report === "ready") this.#ready = true;
      else if (this.#running) {
        this.#served = true;
        this.#running.cpuMs = report.cpuMs;
        this.#running.full = report.full;
        this.#running.finishStep(report.effects);
        this.#running = undefined;
      }
      this.#runNext();
    });
  }

  add(machine: Machine): void {
    this.#queue.add(machine);
    if (this.#ready && !this.#running) this.#runNext();
  }

  remove(machine: Machine): void {
    machine.lane = undefined;
    this.#queue.delete(machine);
    if (this.#running === machine || this !== shared) this.#end("The program was stopped.");
    else if (this.#residents.delete(machine)) this.#send({ program: machine.id });
  }

  #runNext(): void {
    clearTimeout(this.#watchdog);
    const [machine] = this.#queue;
    if (!machine) {
      this.#worker.unref();
      this.#watchdog = setTimeout(() => this.#residents.size === 0 && this.#end(""), IDLE_MS).unref();
      return;
    }
    const { id: program, start, steps } = machine;
    this.#worker.ref();
    this.#send(this.#residents.has(machine) ? { program, steps: steps.slice(-1) } : { program, start, steps });
    if (!this.#residents.has(machine)) machine.cpuMs = 0;
    this.#queue.delete(machine);
    this.#residents.add(machine);
    this.#running = machine;
    this.#runningSince = performance.now();
    // The check comes after pending messages, so that a busy main thread is not blamed on the program.
    this.#watchdog = setInterval(() => setImmediate(() => this.#check()), PATIENCE_MS / 2);
  }

  #check(): void {
    if (!this.#running) return;
    const { cpuMs, start } = this.#running;
    const elapsed = performance.now() - this.#runningSince;
    if (cpuMs + elapsed > start.limits.maxCpuMs + GRACE_MS) this.#end(outOfTime(start.limits));
    else if (elapsed > PATIENCE_MS && this.#queue.size > 0) this.#evictOthers();
  }

  /** Leaves the worker to the program that is running. */
  #evictOthers(): void {
    if (shared === this) shared = undefined;
    // If this worker's very first step was slow, more slow programs may be waiting. In one queue each would hold up the
    // rest in turn, so they are spread over new workers.
    const spread = this.#served ? [] : [...this.#queue].slice(0, -1).slice(0, MOST_SPREAD);
    for (const machine of new Set([...this.#residents, ...this.#queue])) {
      if (machine === this.#running) continue;
      machine.lane = spread.includes(machine) ? new Lane() : undefined;
      this.#residents.delete(machine);
      if (this.#queue.delete(machine)) machine.enqueue();
    }
  }

  #end(text: string): void {
    // If the worker never started, the programs that wait for it fail, since another worker would not start either.
    const failed = this.#ready ? [this.#running] : [...this.#queue];
    if (!this.#ready) this.#queue.clear();
    this.#running = undefined;
    this.#evictOthers();
    for (const machine of failed) machine?.finishStep([{ type: "throw", text }]);
    clearTimeout(this.#watchdog);
    void this.#worker.terminate();
  }

  #send(order: Order): void {
    this.#worker.postMessage(order);
  }
}
