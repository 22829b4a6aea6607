/**
 * Ends a child process and all that it started, even if this process is killed first.
 * The root import must not reach this file, since it loads Node's modules.
 */
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const WINDOWS = process.platform === "win32";
const LONGEST_POLL_MS = 100;

/** How long a process has between SIGTERM and SIGKILL. */
export const GRACE_MS = 1000;
/**
 * Spawn options that give a child its own process group. The group holds the child's jobs even after the child has
 * ended.
 */
export const OWN_GROUP = { detached: !WINDOWS, windowsHide: true };

/** A child, its process group if it leads one, and their descendants in any group. Create it right after the spawn. */
export class ProcessTree {
  readonly #child: ChildProcess;
  /** Once the group is seen to be empty, its id may be reused by an unrelated process. */
  #ended = false;

  constructor(child: ChildProcess) {
    this.#child = child;
    child.once("exit", () => this.isAlive());
  }

  /** Whether the child, or anything in its group, is left. */
  isAlive(): boolean {
    this.#ended ||= !this.#childRuns() && !this.#signalGroup(0);
    return !this.#ended;
  }

  /** Sends SIGTERM to the child and its group. When they have ended, or after `graceMs`, kills all that is left. */
  async end(graceMs = GRACE_MS): Promise<void> {
    if (WINDOWS || !this.isAlive()) return this.kill();
    // Listed first, since a process whose parent has ended can no longer be traced.
    const members = this.#members([]);
    if (!this.#signalGroup("SIGTERM")) this.#child.kill("SIGTERM");
    const deadline = performance.now() + graceMs;
    for (let pause = 1; performance.now() < deadline; pause = Math.min(2 * pause, LONGEST_POLL_MS)) {
      await sleep(pause);
      if (!this.#isWorking()) break;
    }
    this.#kill(members);
  }

  /** Kills the whole tree at once, without waiting, so an `exit` listener can call it. */
  kill(): void {
    if (!this.isAlive()) return;
    if (WINDOWS) spawnSync("taskkill", ["/pid", String(this.#child.pid), "/t", "/f"], { windowsHide: true });
    else this.#kill([]);
  }

  #kill(known: readonly number[]): void {
    const members = this.#members(known);
    if (this.isAlive()) this.#signalGroup("SIGKILL");
    for (const pid of members) send(pid, "SIGKILL");
  }

  #members(known: readonly number[]): number[] {
    const processes = listProcesses();
    const leader = this.isAlive() ? this.#child.pid : undefined;
    const inGroup = processes.filter(({ pid, group }) => pid === leader || group === leader);
    const members = new Set([...known, ...inGroup.map(({ pid }) => pid)]);
    // The loop also visits the members that it adds.
    for (const member of members) {
      for (const { pid, parent } of processes) if (parent === member) members.add(pid);
    }
    return [...members];
  }

  /** As `isAlive`, but ignores zombies. A zombie stays in its group, and in a container nothing may ever collect it. */
  #isWorking(): boolean {
    if (this.#childRuns()) return true;
    return this.isAlive() && listProcesses().some(({ group, isZombie }) => group === this.#child.pid && !isZombie);
  }

  #childRuns(): boolean {
    const { pid, exitCode, signalCode } = this.#child;
    return pid !== undefined && exitCode === null && signalCode === null;
  }

  #signalGroup(signal: NodeJS.Signals | 0): boolean {
    const { pid } = this.#child;
    return !WINDOWS && pid !== undefined && send(-pid, signal);
  }
}

/** Sends a signal, and returns whether any process received it. */
function send(target: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}

function listProcesses(): { pid: number; parent: number; group: number; isZombie: boolean }[] {
  return processTable().map((line) => {
    const [pid, state, parent, group] = line.trim().split(/ +/, 4);
    return { pid: Number(pid), parent: Number(parent), group: Number(group), isZombie: /^Z/.test(state ?? "") };
  });
}

/** A line for each process, which starts with its id, its state, its parent and its group. */
function processTable(): string[] {
  if (process.platform !== "linux") {
    const { stdout } = spawnSync("ps", ["-A", "-opid=", "-ostate=", "-oppid=", "-opgid="], { encoding: "utf8" });
    return stdout?.match(/.+/g) ?? [];
  }
  // Slim containers have no ps.
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    try {
      const programName = /\(.*\)/s;
      return readFileSync(`/proc/${pid}/stat`, "latin1").replace(programName, "");
    } catch {
      // The process has just ended.
      return [];
    }
  });
}

/**
 * Each line of its input lists the current process groups. When the input closes, the script ends the groups of the
 * last line, and every process whose environment has the mark in `$1`.
 */
const WATCHDOG_SCRIPT = `
while read -r line; do groups=$line; done
signal() {
  found=1
  for target in $groups $(grep -lsF "$2" /proc/[0-9]*/environ | cut -d/ -f3); do kill -s "$1" -- "$target" && found=0; done
  return $found
}
signal TERM "$1" || exit 0
for tick in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; signal 0 "$1" || exit 0; done
signal KILL "$1"
`;

/** A shell that ends a workspace's processes once its input closes, which happens even if this process gets SIGKILL. */
export class Watchdog {
  /**
   * The name of a variable that commands inherit. On Linux the watchdog uses it to find processes that have left their
   * group, as daemons do.
   */
  readonly mark = `VIBE_WORKSPACE_${randomBytes(8).toString("hex")}`;
  #shell: ChildProcess | undefined;
  #ended: Promise<unknown> | undefined;

  watch(groups: readonly number[]): void {
    if (groups.length > 0) this.#shell ??= this.#start();
    this.#shell?.stdin?.write(`${groups.map((group) => -group).join(" ")}\n`);
  }

  async close(): Promise<void> {
    this.#shell?.ref();
    this.#shell?.stdin?.end();
    await this.#ended;
  }

  #start(): ChildProcess {
    const shell = spawn("/bin/sh", ["-c", WATCHDOG_SCRIPT, "vibe-watchdog", this.mark], {
      cwd: "/",
      env: { PATH: "/usr/bin:/bin:/run/current-system/sw/bin" },
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.#ended = new Promise((resolve) => shell.on("exit", resolve).on("error", resolve));
    // Under Bun, the stream has no `unref`.
    (shell.stdin as Socket | undefined)?.on("error", () => {}).unref?.();
    shell.unref();
    return shell;
  }
}
