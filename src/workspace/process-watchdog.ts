import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";

/** Reads lists of process groups. At the end of its input, it ends the last list and every process that has the mark. */
const SCRIPT = `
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

/** A shell that ends a workspace's processes when this process cannot: its input closes even on SIGKILL. */
export class Watchdog {
  /** A variable for commands to inherit. On Linux it finds those that have left their group, as daemons do. */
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
    const shell = spawn("/bin/sh", ["-c", SCRIPT, "vibe-watchdog", this.mark], {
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
