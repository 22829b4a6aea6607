/** How a run ended, in the original's words and exit codes. */

import { type ErrorCode, type TaskOutput, VibeError } from "../../index.js";
import { LONGEST_TIMER_MS } from "../../support/async.js";
import { messageOf } from "../../support/errors.js";
import type { Flags } from "../flags.js";
import { inCommandTerms, STOP_SIGNALS, WIND_DOWN_MS } from "../problems.js";

const OUTCOMES = {
  finished: { exitCode: 0, stopReason: null },
  usage_error: { exitCode: 1, stopReason: null },
  config_error: { exitCode: 1, stopReason: null },
  infrastructure_failure: { exitCode: 2, stopReason: null },
  turn_limit: { exitCode: 3, stopReason: "limit" },
  no_progress: { exitCode: 3, stopReason: "limit" },
  token_limit: { exitCode: 3, stopReason: "interrupted" },
  price_limit: { exitCode: 3, stopReason: "interrupted" },
  deadline: { exitCode: 3, stopReason: "interrupted" },
  terminated: { exitCode: 3, stopReason: "interrupted" },
  length: { exitCode: 3, stopReason: "length" },
  refusal: { exitCode: 3, stopReason: null },
  invalid_output: { exitCode: 3, stopReason: null },
} as const;

export type Outcome = keyof typeof OUTCOMES;

export interface Ending {
  readonly outcome: Outcome;
  readonly exitCode: number;
  readonly stopReason: string | null;
  /** A run with an error prints no result. */
  readonly error: { message: string; code: string | null } | null;
}

/** The errors that only stop a run, which still prints what it has. The original counts an empty reply as an answer. */
const STOPS: Partial<Record<ErrorCode, Outcome>> = {
  empty_reply: "finished",
  step_limit: "turn_limit",
  no_progress: "no_progress",
  token_limit: "token_limit",
  cost_limit: "price_limit",
  output_truncated: "length",
};

const FAILURES: Partial<Record<ErrorCode, Outcome>> = {
  invalid_input: "usage_error",
  not_found: "usage_error",
  session_locked: "usage_error",
  invalid_config: "config_error",
  missing_api_key: "config_error",
  authentication: "config_error",
  invalid_model: "config_error",
  context_overflow: "length",
  refusal: "refusal",
  invalid_output: "invalid_output",
};

/** The original's names for errors, where it has them. */
const ERROR_CODES: Partial<Record<ErrorCode, string>> = {
  authentication: "invalid_api_key",
  invalid_request: "backend_error",
  provider_error: "backend_error",
};

export function ending(outcome: Outcome, error: Ending["error"] = null): Ending {
  return { outcome, ...OUTCOMES[outcome], error };
}

export function endingOfError(error: unknown): Ending {
  return failure(error instanceof VibeError ? error.code : "internal", messageOf(error));
}

/** `stop` is the signal that cancels the turn; its reason is an outcome. */
export function endingOfTurn(output: TaskOutput, flags: Flags, stop: AbortSignal, keyVariable?: string): Ending {
  if (output.status === "failed") {
    const code = output.code as ErrorCode;
    const stopped = STOPS[code];
    return stopped ? ending(stopped) : failure(code, `${errorPrefix(code, output.error, keyVariable)}${output.error}`);
  }
  if (output.status !== "completed") return ending(stop.reason ?? "terminated");
  // An answer that overshoots a budget is printed, and still counts as a stop.
  if ((output.usage?.cost_usd ?? 0) > (flags.maxPrice ?? Infinity)) return ending("price_limit");
  return ending((output.usage?.total_tokens ?? 0) > (flags.maxTokens ?? Infinity) ? "token_limit" : "finished");
}

function failure(code: ErrorCode, message: string): Ending {
  return ending(FAILURES[code] ?? "infrastructure_failure", {
    message: inCommandTerms(message),
    code: ERROR_CODES[code] ?? code,
  });
}

/** The words with which the original starts such an error. Programs that wrap the command look for them. */
function errorPrefix(code: ErrorCode, message: string, keyVariable: string | undefined): string {
  const status = /^\S+ answered (\d{3})\b/.exec(message)?.[1];
  // With a 403 the key is valid, and only lacks a permission.
  if (code === "authentication" && status !== "403")
    return keyVariable ? `Invalid API key (from env var ${keyVariable}). ` : "";
  return status ? `API error occurred: Status ${status}. ` : "";
}

/**
 * Stops the run on a process signal or at its time limit. The reason of `signal` is the outcome. `overdue` resolves if
 * the run has not ended `WIND_DOWN_MS` after that.
 */
export function watchForStop(timeLimit: number | undefined): { signal: AbortSignal; overdue: Promise<Ending> } {
  const controller = new AbortController();
  const { signal } = controller;
  const stopWith = (outcome: Outcome) => () => controller.abort(outcome);
  for (const name of STOP_SIGNALS) process.on(name, stopWith("terminated"));
  // The reader of the output has gone.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", stopWith("terminated"));
  if (timeLimit) setTimeout(stopWith("deadline"), Math.min((timeLimit - process.uptime()) * 1000, LONGEST_TIMER_MS));
  const overdue = new Promise<Ending>((settle) => {
    signal.addEventListener("abort", () => setTimeout(settle, WIND_DOWN_MS, ending(signal.reason)));
  });
  return { signal, overdue };
}
