/** Work for the interpreter, shown to the rest of the SDK as a process. */
import type { Bash } from "just-bash";
import { messageOf } from "../../../support/errors.js";
import type { SpawnOptions, WorkspaceProcess } from "../../../workspace/workspace.js";

/** Not 1, which from a search means that nothing matched. */
const FAILED = 2;
const STOPPED = 143;

export type Outcome = { stdout: string; stderr: string; exitCode: number };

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
export function startJob(bash: Bash, job: Job, options: SpawnOptions): WorkspaceProcess {
  const { cwd = bash.getCwd(), env, interactive, onOutput } = options;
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
    return bash.exec(command, { cwd, env: { ...env }, args, stdin, stdinKind: "bytes", rawScript: true, signal });
  };
  const print: JobContext["print"] = ({ stdout, stderr, exitCode }) => {
    if (stdout) onOutput?.(Buffer.from(stdout), "stdout");
    if (stderr) onOutput?.(Buffer.from(stderr), "stderr");
    return exitCode;
  };
  const exited = inputEnded
    .then(() => job({ cwd, signal, run, print }))
    .catch((error) => print({ stdout: "", stderr: `${messageOf(error)}\n`, exitCode: FAILED }))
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
