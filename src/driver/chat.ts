import { once } from "node:events";
import { spawn } from "cross-spawn";
import { LONGEST_TIMER_MS } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import { ProcessTree } from "../workspace/process-tree.js";
import { commandFor } from "./command.js";
import { failedRun, VibeCliError } from "./errors.js";
import {
  type ChatMessage,
  checkChat,
  type VibeCliCommand,
  type VibeCliOptions,
  type VibeCliReply,
  type VibeCliResult,
} from "./options.js";
import { RunReader } from "./run-reader.js";

type Conversation = string | readonly ChatMessage[];

const DEFAULT_TIMEOUT_SECONDS = 300;
/** How long the command has to save its session and stop its own tools. */
const GRACE_MS = 2000;
const KEPT_STDERR_CHARS = 16_000;

/**
 * Sends a conversation to the `vibe` command. Resolves only with this run's reply; otherwise rejects with a `VibeCliError`.
 *
 * @example
 * ```ts
 * import { vibeCliChat } from "vibe-sdk/driver";
 *
 * const { reply } = await vibeCliChat("What is a TypeScript enum?");
 * console.log(reply.content);
 * ```
 */
export function vibeCliChat(
  messages: Conversation,
  options: VibeCliOptions & { dryRun: true },
): Promise<VibeCliCommand>;
export function vibeCliChat(
  messages: Conversation,
  options?: VibeCliOptions & { dryRun?: false },
): Promise<VibeCliResult>;
export function vibeCliChat(messages: Conversation, options: VibeCliOptions): Promise<VibeCliResult | VibeCliCommand>;
export async function vibeCliChat(
  given: Conversation,
  options: VibeCliOptions = {},
): Promise<VibeCliResult | VibeCliCommand> {
  const messages: readonly ChatMessage[] = typeof given === "string" ? [{ role: "user", content: given }] : given;
  checkChat(messages, options);
  const command = commandFor(messages, options);
  if (options.dryRun) return command;
  const reply = await run(command, options);
  if (options.stream === true) process.stdout.write("\n");
  if (options.verbose) process.stderr.write(`vibe: ${JSON.stringify(reply.metadata)}\n`);
  return { messages: [...messages, reply], reply };
}

async function run({ binary, args, stdin, cwd, env }: VibeCliCommand, options: VibeCliOptions): Promise<VibeCliReply> {
  const { signal, timeout = DEFAULT_TIMEOUT_SECONDS } = options;
  if (signal?.aborted) throw new VibeCliError("canceled", "The run was cancelled.");
  const child = spawn(binary, args, { cwd, env: { ...process.env, ...options.env, ...env }, windowsHide: true });
  const tree = new ProcessTree(child);
  const reader = new RunReader(options);
  let stderr = "";
  child.stdin.on("error", () => {}).end(stdin);
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARS);
    if (options.verbose) process.stderr.write(text);
  });

  const deadline = AbortSignal.timeout(Math.min(Math.ceil(timeout * 1000), LONGEST_TIMER_MS));
  const stop = signal ? AbortSignal.any([signal, deadline]) : deadline;
  const closed = once(child, "close", { signal: stop }).catch((error: unknown) => {
    const details = { stderr, sessionId: reader.sessionId };
    if (signal?.aborted) throw new VibeCliError("canceled", "The run was cancelled.", details);
    if (deadline.aborted) throw new VibeCliError("time_limit", `vibe took over ${timeout} s. Raise timeout.`, details);
    throw new VibeCliError("unavailable", `Cannot start ${binary} in ${cwd}: ${messageOf(error)}`, details);
  });
  try {
    const [[exitCode]] = await Promise.all([closed, readLines(child.stdout.setEncoding("utf8"), reader)]);
    const details = { exitCode, stderr, sessionId: reader.sessionId };
    if (exitCode !== 0) throw failedRun(details);
    const reply = reader.reply();
    if (reply) return reply;
    const hint = reader.sessionId ? "Ask again." : "The driver needs Mistral Vibe 3 or later, or vibe-sdk's command.";
    throw new VibeCliError("empty_reply", `vibe printed no reply. ${hint}`, details);
  } finally {
    await tree.end(GRACE_MS);
    child.stdout.destroy();
    child.stderr.destroy();
  }
}

/** Splits at LF alone: readline would also split at the Unicode separators that JSON leaves unescaped. */
async function readLines(output: AsyncIterable<string>, reader: RunReader): Promise<void> {
  let partial = "";
  for await (const chunk of output) {
    const [first, ...rest] = chunk.split("\n");
    partial += first;
    for (const next of rest) {
      reader.read(partial);
      partial = next;
    }
  }
  reader.read(partial);
}
