import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { MaybePromise } from "../../../support/async.js";
import { messageOf } from "../../../support/errors.js";
import { OWN_GROUP, ProcessTree } from "../../../workspace/process-tree.js";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import type { Environment } from "./host-setup.js";
import { takePipe } from "./output-pipes.js";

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

/** How often a command that has ended is checked for jobs that it left. */
const JOBS_POLL_MS = 1000;
/** How long output is awaited after the exit, since a job left in the background keeps the pipes open. */
const DRAIN_MS = 50;
const STREAMS = ["stdout", "stderr"] as const;

interface LocalProcess extends WorkspaceProcess {
  /** The id of the process and of its group. Unset if it did not start. */
  readonly pid?: number | undefined;
  /** Resolves when the jobs that it left in the background have ended too. */
  readonly groupEnded?: Promise<void> | undefined;
}

/** Starts a program in a process group of its own. `options.env` is its whole environment. */
function startProcess(program: string, args: readonly string[], options: SpawnOptions): LocalProcess {
  const { cwd, env, interactive } = options;
  const pipes = STREAMS.map(takePipe);
  const readers = pipes.map((pipe) => pipe && new Socket({ fd: pipe.readFd, writable: false }).resume());
  const refusal = (error: unknown): string => {
    if ((error as NodeJS.ErrnoException).code === "E2BIG")
      return "The command is too long for the system. Write it to a file, and run that.";
    const remedy = basename(program) === "rg" ? ". Install ripgrep on the PATH." : "";
    return `Could not start ${program} in ${cwd}: ${messageOf(error)}${remedy}`;
  };
  try {
    const child = spawn(program, args, {
      cwd,
      env,
      ...OWN_GROUP,
      stdio: [interactive ? "pipe" : "ignore", ...pipes.map((pipe) => pipe?.writeFd ?? "pipe")],
    });
    if (child.pid === undefined) {
      return unstartedProcess(new Promise((resolve) => child.on("error", resolve)).then(refusal), options);
    }
    const outputs = STREAMS.map((stream, index) => readers[index] ?? (child[stream] as Socket));
    return follow(child, outputs, options);
  } catch (error) {
    return unstartedProcess(refusal(error), options);
  } finally {
    for (const pipe of pipes) if (pipe) closeSync(pipe.writeFd);
  }
}

function follow(child: ChildProcess, outputs: Socket[], options: SpawnOptions): LocalProcess {
  let { onOutput } = options;
  const stdin = child.stdin as Socket | null;
  for (const [index, stream] of STREAMS.entries()) outputs[index]?.on("data", (chunk) => onOutput?.(chunk, stream));
  for (const socket of [stdin, ...outputs]) socket?.on("error", () => {}).unref();
  if (options.background) child.unref();

  const drained = Promise.all(outputs.map((output) => new Promise((resolve) => output.on("close", resolve))));
  const exited = new Promise<number>((resolve) => {
    child.on("exit", (code, signal) => {
      const finish = (): void => {
        clearTimeout(timer);
        onOutput = undefined;
        resolve(code ?? 128 + constants.signals[signal as NodeJS.Signals]);
      };
      // The immediate lets a busy event loop read the pipes once more.
      const timer = setTimeout(() => setImmediate(finish), DRAIN_MS);
      void drained.then(finish);
    });
  });
  const tree = new ProcessTree(child);
  const groupEnded = exited.then(async () => {
    while (tree.isAlive()) await sleep(JOBS_POLL_MS, undefined, { ref: false });
  });

  return {
    pid: child.pid,
    exited,
    groupEnded,
    write: (input) => new Promise((resolve) => (stdin ? stdin.write(input, () => resolve()) : resolve())),
    endInput: () => void stdin?.end(),
    async stop() {
      child.ref();
      await tree.end();
      await exited;
    },
  };
}

export const CLOSED = "The workspace is closed.";

/** Reports a failure to start as a shell would. */
export function unstartedProcess(reason: MaybePromise<string>, { onOutput }: SpawnOptions): WorkspaceProcess {
  const exited = Promise.resolve(reason).then((text) => {
    onOutput?.(Buffer.from(`${text}\n`), "stderr");
    return 127;
  });
  return { exited, write() {}, endInput() {}, stop: async () => void (await exited) };
}
