/**
 * Watches what a sandbox's processes use in total. The kernel's own limits are not enough: memory limits count each
 * process separately, the process limit does not hold for root, and most users may not make a cgroup.
 */
import { readdirSync, readFileSync } from "node:fs";
import { totalmem } from "node:os";
import { withDefaults } from "../../../support/options.js";
import type { SandboxLimits } from "../sandboxes.js";
import { attempt } from "./host-paths.js";

const POLL_MS = 100;
/** The ids, inside the sandbox, of bubblewrap's first process and of the guest. */
const OWN_PROCESSES = ["1", "2"];

export type Limits = { [Name in keyof SandboxLimits]-?: number };

export function limitsOf(given: SandboxLimits = {}): Limits {
  const machineMb = Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 20;
  return withDefaults({ memoryMb: Math.ceil(machineMb / 2), tmpMb: Math.ceil(machineMb / 4), processes: 4096 }, given);
}

export class UsageWatch {
  readonly #proc: string;
  readonly #limits: Limits;
  readonly #onExcess: (reason: string) => void;
  #timer: NodeJS.Timeout | undefined;
  #commands = 0;

  /** `pid` is the host's number for the sandbox's first process. */
  constructor(pid: number, limits: Limits, onExcess: (reason: string) => void) {
    this.#proc = `/proc/${pid}/root/proc`;
    this.#limits = limits;
    this.#onExcess = onExcess;
    // Throws if the sandbox cannot be watched.
    readdirSync(this.#proc);
  }

  /** Whether no command, and no job that one left, is running. */
  get isQuiet(): boolean {
    return this.#processes().length === 0;
  }

  /** Watches until the command, and every job that it leaves, has ended. */
  during(command: Promise<unknown>): void {
    this.#commands++;
    void command.then(() => this.#commands--);
    this.#timer ??= setInterval(() => this.#check(), POLL_MS).unref();
  }

  #processes(): string[] {
    const names = attempt(() => readdirSync(this.#proc)) ?? [];
    return names.filter((name) => /^\d+$/.test(name) && !OWN_PROCESSES.includes(name));
  }

  #check(): void {
    const { memoryMb, processes } = this.#limits;
    const running = this.#processes();
    let [threads, kilobytes] = [0, 0];
    for (const pid of running) {
      const status = attempt(() => readFileSync(`${this.#proc}/${pid}/status`, "latin1")) ?? "";
      const count = (name: string): number => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
      threads += count("Threads");
      kilobytes += count("RssAnon") + count("RssShmem") + count("VmSwap");
    }
    if (threads > processes) this.#onExcess(`it ran more than ${processes} processes and threads`);
    else if (kilobytes > memoryMb * 1024) this.#onExcess(`it used more than ${memoryMb} MB of memory`);
    if (running.length > 0 || this.#commands > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
