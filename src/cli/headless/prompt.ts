/** Where a headless run gets its prompt. */
import type { Stats } from "node:fs";
import type { Readable } from "node:stream";
import { messageOf } from "../../support/errors.js";
import { decode, plainText } from "../config/files.js";
import type { Flags } from "../flags.js";
import { report, usageError, type Warning } from "../problems.js";

const MAX_PROMPT_BYTES = 16 * 1024 * 1024;
/** How long to wait for a pipe to start. A program that starts the command often leaves its input open and unused. */
const SILENT_PIPE_SECONDS = 3;
const NO_PROMPT = "No prompt provided for programmatic mode";
const NOTHING_TO_ADD = 'Standard input was empty, so "-" has nothing to add to the prompt.';
const PIPE_EMPTY = "The pipe on standard input was empty, so the prompt goes alone.";
const PIPE_SILENT = `Standard input was silent for ${SILENT_PIPE_SECONDS} seconds, so the prompt goes alone. End the command with " -" to wait for it, or with "</dev/null" to skip the wait.`;

const fs = process.getBuiltinModule("node:fs");

type Warn = (warning: Warning) => void;

/** The prompt from the arguments or a file, followed by whatever standard input brings. */
export async function readPrompt(flags: Flags, signal: AbortSignal, warn: Warn): Promise<string> {
  const { prompt, promptFile, initialPrompt, withStdin } = flags;
  const afterFlag = prompt === true || prompt === "-" ? undefined : prompt;
  const given = afterFlag || initialPrompt;
  if (given && promptFile !== undefined) throw usageError("Pass either -p TEXT or --prompt-file");
  let own = given ? given.trim() : undefined;
  if (promptFile !== undefined) own = await readStream(fs.createReadStream(promptFile), promptFile, signal, warn);

  if (own === undefined || withStdin) {
    const piped = process.stdin.isTTY ? "" : await readStream(process.stdin, "standard input", signal, warn);
    if (!piped) throw usageError(own === undefined ? `${NO_PROMPT}. Standard input was empty.` : NOTHING_TO_ADD);
    return own ? `${own}\n\n${piped}` : piped;
  }
  if (!own) throw usageError(NO_PROMPT);
  const piped = promptFile === "/dev/stdin" ? "" : await readRedirected(signal, warn);
  return piped ? `${own}\n\n${piped}` : own;
}

/** What a pipe or a file on standard input brings. Only a shell's pipeline is given long to start. */
async function readRedirected(signal: AbortSignal, warn: Warn): Promise<string> {
  const input = fs.fstatSync(0);
  if (input.isCharacterDevice() || input.isDirectory()) return "";
  if (!(await startsSoon(process.stdin, signal))) {
    if (!(input.isFIFO() && (isShellPipe(input) ?? process.stderr.isTTY))) {
      process.stdin.destroy();
      warn({ message: PIPE_SILENT });
      return "";
    }
    report("Note", 'Waiting for standard input. If none is meant to come, end the command with "</dev/null".');
  }
  const text = await readStream(process.stdin, "standard input", signal, warn);
  if (text) report("Note", `Added ${Buffer.byteLength(text)} bytes from standard input to the prompt.`);
  else if (input.isFIFO()) warn({ message: PIPE_EMPTY });
  return text;
}

/**
 * Whether a shell has made this pipe for another command, which will end. The shell then holds neither end of it. A
 * program that has left our input open holds the writing end, and a wrapper such as `npx` only the reading end.
 * Undefined if it cannot be told: without /proc, or if the pipe comes from outside, as under `ssh` or `docker -i`.
 */
function isShellPipe(pipe: Stats, pid = process.ppid): boolean | undefined {
  try {
    const ends = fs
      .readdirSync(`/proc/${pid}/fd`)
      .map((fd) => `/proc/${pid}/fd/${fd}`)
      .filter((link) => {
        const file = fs.statSync(link, { throwIfNoEntry: false });
        return file?.ino === pipe.ino && file.dev === pipe.dev;
      });
    if (ends.length === 0) return true;
    if (ends.some((link) => fs.lstatSync(link).mode & fs.constants.S_IWUSR)) return false;
    return isShellPipe(pipe, Number(/^PPid:\s*(\d+)/m.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]));
  } catch {
    return undefined;
  }
}

/** Whether the stream gives data, ends or fails before the wait is over. */
function startsSoon(stream: Readable, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, SILENT_PIPE_SECONDS * 1000, false);
    const started = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    stream.once("readable", started).once("end", started).once("error", started);
    signal.addEventListener("abort", () => reject(signal.reason));
  });
}

/** Reads all of a stream as text. */
async function readStream(stream: Readable, source: string, signal: AbortSignal, warn: Warn): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of process.getBuiltinModule("node:stream").addAbortSignal(signal, stream)) {
      size += chunk.length;
      if (size > MAX_PROMPT_BYTES) throw new Error("it is over 16 MiB. Name the file in a shorter prompt instead.");
      chunks.push(chunk);
    }
  } catch (error) {
    const name = stream === process.stdin ? source : `the prompt file ${source}`;
    throw usageError(`Cannot read ${name}: ${messageOf(error)}`);
  }
  const { text, guessed } = decode(Buffer.concat(chunks));
  if (guessed.length > 0)
    warn({ message: `${source} is not all UTF-8. Lines whose characters had to be guessed: ${guessed.length}.` });
  const plain = plainText({ text, guessed: [] }, source);
  // Line endings that differ may be the point, as in a diff. So may the first line's indent, as in `git status -s`.
  const kept = /(?<!\r)\n/.test(text) ? text.replace(/^\uFEFF/, "") : plain;
  const lines = kept.split("\n");
  const hasText = (line: string): boolean => line.trim() !== "";
  return lines.slice(lines.findIndex(hasText), lines.findLastIndex(hasText) + 1).join("\n");
}
