import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../support/errors.js";
import { OWN_GROUP, ProcessTree } from "../../../workspace/process-tree.js";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import { unstartedProcess } from "../unstarted-process.js";
import { takePipe } from "./output-pipes.js";

/** How often a command that has ended is checked for jobs that it left. */
const JOBS_POLL_MS = 1000;
/** How long output is awaited after the exit, since a job left in the background keeps the pipes open. */
const DRAIN_MS = 50;
const STREAMS = ["stdout", "stderr"] as const;

export interface LocalProcess extends WorkspaceProcess {
  /** Of the process and its group, if it started. */
  readonly pid?: number | undefined;
  /** Resolves when the jobs that it left in the background have ended too. */
  readonly groupEnded?: Promise<void> | undefined;
}

/** Starts a program in a process group of its own. `options.env` is its whole environment. */
export function startProcess(program: string, args: readonly string[], options: SpawnOptions): LocalProcess {
  const { cwd, env, interactive } = options;
  const pipes = STREAMS.map(takePipe);
  const readers = pipes.map((pipe) => pipe && new Socket({ fd: pipe.readFd, writable: false }).resume());
  const refusal = (error: unknown): string =>
    (error as NodeJS.ErrnoException).code === "E2BIG"
      ? "The command is too long for the system. Write it to a file, and run that."
      : `Could not start ${program} in ${cwd}: ${messageOf(error)}${basename(program) === "rg" ? ". Install ripgrep on the PATH." : ""}`;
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
