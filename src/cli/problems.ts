/** What the command tells its user when something is wrong. */

import { VibeError } from "../index.js";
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

/** Prints to standard error. The text may quote a file or a server, so its control characters are dropped. */
export function report(label: "Error" | "Warning" | "Note" | "Stopped", message: string): void {
  process.stderr.write(`${label}: ${inert(message)}\n`);
}
