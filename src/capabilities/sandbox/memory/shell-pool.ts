/**
 * The processes that interpret commands, shared by every memory sandbox. They are processes and not threads, because a
 * thread that overshoots its heap in one step takes the whole program with it.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { onAbort } from "../../../support/async.js";
import { messageOf } from "../../../support/errors.js";
import { SHELL_METHODS, type ShellFiles } from "./shell-files.js";
import type { FileCall, FromShell, Outcome, Script, ToShell } from "./shell-process.js";
import shellSource from "./shell-process.js?source";

const HEAP_MB = 512;
const MOST_SHELLS = 32;
const MOST_SHELLS_OF_A_WORKSPACE = 4;
const IDLE_MS = 10_000;
const KILLED = 137;

interface ShellRequest {
  /** The path of just-bash. */
  readonly library: string;
  /** Identifies the workspace, so that no workspace can take every shell. */
  readonly owner: object;
  readonly script: Script;
  readonly files: ShellFiles;
  readonly signal: AbortSignal;
}

type Task = ShellRequest & { finish(outcome: Outcome): void };

const shells = new Set<Shell>();
const queue = new Set<Task>();

/** On `signal`, the shell is killed. Files keep what it had written by then. */
export async function interpret(request: ShellRequest): Promise<Outcome> {
  request.signal.throwIfAborted();
  let stopListening = (): void => {};
  return new Promise<Outcome>((finish) => {
    const task = { ...request, finish };
    queue.add(task);
    stopListening = onAbort(request.signal, () => {
      queue.delete(task);
      for (const shell of shells) if (shell.task === task) shell.end();
      finish({ stdout: "", stderr: "", exitCode: KILLED });
    });
    dispatch();
  }).finally(() => stopListening());
}

/** Shells start one at a time, so a burst of quick commands is served by a few, and only slow ones grow the pool. */
function dispatch(): void {
  for (const task of queue) {
    const all = [...shells];
    if (all.filter((shell) => shell.task?.owner === task.owner).length >= MOST_SHELLS_OF_A_WORKSPACE) continue;
    const idle = all.find((shell) => shell.ready && !shell.task);
    if (!idle) {
      if (all.length < MOST_SHELLS && all.every(({ ready }) => ready)) shells.add(new Shell(task.library));
      return;
    }
    queue.delete(task);
    idle.take(task);
  }
}

class Shell {
  ready = false;
  task: Task | undefined;
  readonly #process: ChildProcess;
  #expiry: NodeJS.Timeout | undefined;

  constructor(library: string) {
    const program = ["--input-type=module", "--eval", shellSource, "--", library, ...SHELL_METHODS];
    this.#process = spawn(process.execPath, [`--max-old-space-size=${HEAP_MB}`, ...program], {
      env: { ELECTRON_RUN_AS_NODE: "1" },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      serialization: "advanced",
      windowsHide: true,
    });
    this.#process.on("message", (message: FromShell) => {
      if (message !== "ready" && "id" in message) return void this.#serve(message);
      if (message !== "ready") this.task?.finish(message.outcome);
      this.#rest();
    });
    this.#process.on("error", (error) => this.#died(messageOf(error)));
    this.#process.on("exit", (code, signal) => this.#died(`it ended with ${signal ?? `code ${code}`}`));
  }

  take(task: Task): void {
    this.task = task;
    clearTimeout(this.#expiry);
    this.#process.ref();
    this.#process.channel?.ref();
    this.#send({ script: task.script });
  }

  end(): void {
    this.task = undefined;
    shells.delete(this);
    this.#process.kill("SIGKILL");
    dispatch();
  }

  /** An idle shell does not keep the program from exiting. */
  #rest(): void {
    this.ready = true;
    this.task = undefined;
    this.#process.unref();
    this.#process.channel?.unref();
    this.#expiry = setTimeout(() => this.end(), IDLE_MS).unref();
    dispatch();
  }

  #died(reason: string): void {
    if (!shells.has(this)) return;
    const problem = this.ready
      ? `The command was ended, most likely for using over ${HEAP_MB} MB of memory`
      : "The shell could not start";
    // If the shell never started, the first waiting command fails. Otherwise it would start one failing shell after
    // another.
    const [task] = this.ready ? [this.task] : queue;
    if (task) queue.delete(task);
    task?.finish({ stdout: "", stderr: `${problem}: ${reason}.\n`, exitCode: KILLED });
    this.end();
  }

  async #serve({ id, method, args }: FileCall): Promise<void> {
    try {
      const files = (this.task as Task).files;
      this.#send({ id, value: await Reflect.apply(files[method as keyof ShellFiles], files, args) });
    } catch (error) {
      this.#send({ id, error: messageOf(error) });
    }
  }

  /** A message to a shell that has died is dropped, since `#died` deals with its exit. */
  #send(message: ToShell): void {
    this.#process.send(message, () => {});
  }
}
