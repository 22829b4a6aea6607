/** How the command reports what is wrong, and how it ends. */

import { VibeError } from "../index.js";
import { messageOf } from "../support/errors.js";
import { inert } from "../support/text.js";

export interface Warning {
  message: string;
  /** The file that it is about. */
  source?: string;
}

export function usageError(message: string): VibeError {
  return new VibeError("invalid_input", message);
}

export function configError(message: string): VibeError {
  return new VibeError("invalid_config", message);
}

/** How the SDK's messages name its options, and what the command's user writes for each. */
const OPTION_NAMES: [sdk: RegExp, command: string][] = [
  [/\benvKeyNames\b/g, "env_key_names"],
  [/\bthe key in scopedHeaders, or set oauth: \{\}/g, 'api_key_env and headers, or set auth.type = "oauth"'],
  [/\bscopedHeaders\b/g, "headers"],
  [/\bapiKeyEnvVar\b/g, "api_key_env_var"],
  [/\bthe model's startTimeoutMs\b/g, "api_timeout"],
  [/, or raise (limits\.maxRepeats if that is intended|the model's \w+TimeoutMs)/g, ""],
  [/\blimits\.maxSteps\b/g, "--max-turns"],
  [/\blimits\.maxTokens\b/g, "--max-tokens"],
  [/\blimits\.maxCostUsd\b/g, "--max-price"],
  [/(?<=model's |Set )maxTokens\b/g, "max_output_tokens"],
  [/\b(httpMcp|stdioMcp|mistral\(\)|openaiCompatible\(\)) needs/g, "It needs"],
];

/** A message of the SDK about the coding agent, with the command's keys and flags in place of the SDK's options. */
export function inCommandTerms(message: string): string {
  return OPTION_NAMES.reduce((text, [sdk, command]) => text.replace(sdk, command), message);
}

/** Prints to standard error. The text may quote a file or a server, so its control characters are dropped. */
export function report(label: "Error" | "Warning" | "Note" | "Stopped", message: string): void {
  process.stderr.write(`${label}: ${inert(message)}\n`);
}

/** The signals that ask the command to stop. */
export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** How long tools and servers have to end, once the command has been asked to stop. */
export const WIND_DOWN_MS = 10_000;

let writeFailure: string | undefined;

/** Writes to standard output. `outputFailure` tells whether that has worked. */
export function writeOutput(text: string): void {
  const fs = process.getBuiltinModule("node:fs");
  // A reader that has gone, as `head` does, has all that it wanted.
  const note = (error?: NodeJS.ErrnoException | null): void => {
    if (error && error.code !== "EPIPE") writeFailure ??= `Cannot write to standard output: ${error.message}`;
  };
  if (process.stdout.listenerCount("error") === 0) process.stdout.on("error", note);
  if (!fs.fstatSync(1).isFile()) return void process.stdout.write(text, note);
  try {
    // Node's stream does not notice if a disk fills up in the middle of a write.
    fs.writeFileSync(1, text);
  } catch (error) {
    note(error as Error);
    process.stdout.emit("error", error);
  }
}

/** Waits until the output has been delivered. Resolves with the reason if some of it could not be. */
export function outputFailure(): Promise<string | undefined> {
  return new Promise((resolve) => process.stdout.write("", () => resolve(writeFailure)));
}

/** Exits once the output has been delivered, whatever else is still open. */
export function exit(code: number): void {
  void outputFailure().then((failure) => {
    if (failure && code === 0) report("Error", failure);
    process.stderr.write("", () => process.exit(code || (failure ? 1 : 0)));
  });
}

export function fail(error: unknown): void {
  report("Error", messageOf(error));
  exit(1);
}
