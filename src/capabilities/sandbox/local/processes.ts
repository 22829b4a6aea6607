import type { SpawnOptions } from "../../../workspace/workspace.js";
import { CLOSED, unstartedProcess } from "../unstarted-process.js";
import type { Environment } from "./environment.js";
import { type LocalProcess, startProcess } from "./process.js";

/** A program and its arguments. */
export type Argv = readonly [program: string, ...args: string[]];

/** Without --norc, bash would take the socket on its input for a remote login, and read ~/.bashrc. */
export const bashArgv = (command: string): Argv => ["bash", "--norc", "-c", "--", command];

/** The process groups of one workspace. */
export class LocalProcesses {
  readonly #root: string;
  readonly #env: () => Environment;
  readonly #onChange: ((groups: number[]) => void) | undefined;
  readonly #living = new Set<LocalProcess>();
  #closed = false;

  constructor(root: string, env: () => Environment, onChange?: (groups: number[]) => void) {
    this.#root = root;
    this.#env = env;
    this.#onChange = onChange;
  }

  start([program, ...args]: Argv, options: SpawnOptions = {}): LocalProcess {
    if (this.#closed) return unstartedProcess(CLOSED, options);
    const cwd = options.cwd ?? this.#root;
    const child = startProcess(program, args, { ...options, cwd, env: { ...this.#env(), PWD: cwd, ...options.env } });
    if (child.groupEnded) {
      this.#living.add(child);
      this.#report();
      void child.groupEnded.then(() => {
        this.#living.delete(child);
        this.#report();
      });
    }
    return child;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(Array.from(this.#living, (child) => child.stop()));
    this.#living.clear();
    this.#report();
  }

  #report(): void {
    this.#onChange?.(Array.from(this.#living, ({ pid }) => pid as number));
  }
}
