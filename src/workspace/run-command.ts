import { LONGEST_TIMER_MS, onAbort } from "../support/async.js";
import type { ShownOutput } from "./command-output.js";
import type { SpawnOptions, Workspace } from "./workspace.js";

/** The options of `runCommand`. */
export interface CommandOptions extends Pick<SpawnOptions, "cwd" | "env" | "onOutput"> {
  /** The command's standard input. */
  input?: string | undefined;
  /** Stops the command, and rejects at once. */
  signal?: AbortSignal | undefined;
  /** Stops the command, and gives its output so far. No limit by default. */
  timeoutMs?: number | undefined;
  /**
   * The most output that is kept, counted as JSON. Default: 10 million characters. If the output has over three times
   * as many bytes, at most a megabyte is kept.
   */
  maxChars?: number | undefined;
}

type Ending = { returncode: number; timed_out?: true };
/** A command's output, and how it ended. */
export type CommandResult = ShownOutput & Ending;

/** Runs a bash command to its end. A nonzero exit is a result, not an error. */
export async function runCommand(
  workspace: Workspace,
  command: string,
  options: CommandOptions = {},
): Promise<CommandResult> {
  // Loaded here, so that the root import does without it.
  const { CommandOutput } = await import("./command-output.js");
  const output = new CommandOutput(options.maxChars ?? 10_000_000);
  const ending = await runToEnd(workspace, command, {
    ...options,
    onOutput(chunk, stream) {
      output.add(chunk, stream);
      options.onOutput?.(chunk, stream);
    },
  });
  return { ...output.take(), ...ending };
}

/** As `runCommand`, but the output goes only to `onOutput`. */
export async function runToEnd(workspace: Workspace, command: string, options: CommandOptions): Promise<Ending> {
  const { cwd, env, input, signal, timeoutMs = Infinity, onOutput } = options;
  signal?.throwIfAborted();
  const child = workspace.spawn(command, { cwd, env, interactive: input !== undefined, onOutput });
  if (input !== undefined) void Promise.resolve(child.write(Buffer.from(input))).then(() => child.endInput());

  let stopping: Promise<void> | undefined;
  const stop = (): void => {
    stopping = child.stop();
  };
  const timer = timeoutMs <= LONGEST_TIMER_MS ? setTimeout(stop, timeoutMs) : undefined;
  let stopListening = (): void => {};
  const returncode = await new Promise<number>((resolve, reject) => {
    stopListening = onAbort(signal, () => {
      stop();
      reject(signal?.reason);
    });
    child.exited.then(resolve, reject);
  }).finally(() => {
    clearTimeout(timer);
    stopListening();
  });
  // The shell's children may take longer to die than the shell.
  await stopping;
  return { returncode, ...(stopping && { timed_out: true }) };
}
