/** Work for the interpreter, shown to the rest of the SDK as a process. */
import { messageOf } from "../../../support/errors.js";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";
import type { Outcome, Script } from "./shell-process.js";

/** Not 1, which from a search means that nothing matched. */
const FAILED = 2;
const STOPPED = 143;

export type Interpreter = (script: Script, signal: AbortSignal) => Promise<Outcome>;

export interface JobContext {
  readonly cwd: string;
  readonly signal: AbortSignal;
  /** `args` go to the command as they are. `input` is the job's own by default. */
  run(command: string, options?: { args?: string[]; input?: string }): Promise<Outcome>;
  /** Delivers the output, and returns the exit code. */
  print(outcome: Outcome): number;
}

/** Resolves with an exit code. */
export type Job = (context: JobContext) => Promise<number>;

/** The interpreter takes its input whole, so an interactive job starts when its input ends. */
export function startJob(interpret: Interpreter, job: Job, options: SpawnOptions & { cwd: string }): WorkspaceProcess {
  const { cwd, env, interactive, onOutput } = options;
  const stopper = new AbortController();
  const { signal } = stopper;
  const written: Uint8Array[] = [];
  let endInput = (): void => {};
  const inputEnded = new Promise<void>((resolve) => {
    endInput = resolve;
  });
  if (!interactive) endInput();

  const run: JobContext["run"] = (command, { args = [], input } = {}) => {
    const stdin = (input === undefined ? Buffer.concat(written) : Buffer.from(input)).toString("latin1");
    return interpret({ command, cwd, env: { ...env }, args, stdin }, signal);
  };
  const print: JobContext["print"] = ({ stdout, stderr, exitCode }) => {
    if (stdout) onOutput?.(Buffer.from(stdout), "stdout");
    if (stderr) onOutput?.(Buffer.from(stderr), "stderr");
    return exitCode;
  };
  const exited = inputEnded
    .then(() => job({ cwd, signal, run, print }))
    .catch((error) => print({ stdout: "", stderr: signal.aborted ? "" : `${messageOf(error)}\n`, exitCode: FAILED }))
    .then((exitCode) => (signal.aborted ? STOPPED : exitCode));
  return {
    exited,
    write: (chunk) => void written.push(chunk),
    endInput,
    async stop() {
      stopper.abort();
      endInput();
      await exited;
    },
  };
}
