import { type ErrorCode, VibeError } from "../support/errors.js";

type Details = { exitCode?: number | null; stderr?: string; sessionId?: string | undefined };

/**
 * A run of the command that gave no reply.
 *
 * Its `code` is one of:
 * - `step_limit`, `cost_limit`, `output_truncated`: `maxTurns`, `maxBudgetUsd` or the model's output limit stopped it.
 * - `time_limit`, `canceled`: `timeout` or `signal` stopped it. The command and all that it started are ended.
 * - `no_progress`: the model kept repeating calls and getting the same results.
 * - `not_found`: no such command or session. `session_locked`: another process has the session open.
 * - `missing_api_key`, `authentication`, `invalid_config`: Vibe's set-up is at fault.
 * - `rate_limited`, `provider_error`, `context_overflow`, `refusal`, `empty_reply`: the model gave no answer.
 * - `unavailable`: the command could not start, or was killed.
 */
export class VibeCliError extends VibeError {
  override name = "VibeCliError";
  /** Null if the command did not exit by itself. */
  readonly exitCode: number | null;
  readonly stderr: string;
  /** The session that the run left behind, which can be resumed. */
  readonly sessionId: string | undefined;

  constructor(code: ErrorCode, message: string, { exitCode = null, stderr = "", sessionId }: Details = {}) {
    super(code, message);
    this.exitCode = exitCode;
    this.stderr = stderr;
    this.sessionId = sessionId;
  }
}

/** What the command prints to standard error for each cause. The first pattern that matches decides. */
const CAUSES: [RegExp, ErrorCode][] = [
  [/^Stopped: turn_limit/m, "step_limit"],
  [/^Stopped: no_progress/m, "no_progress"],
  [/^Stopped: price_limit/m, "cost_limit"],
  [/^Stopped: token_limit/m, "token_limit"],
  [/^Stopped: length/m, "output_truncated"],
  [/^Stopped: /m, "canceled"],
  [/^Error: Missing \w+ environment variable/m, "missing_api_key"],
  [/^Error: Invalid API key/m, "authentication"],
  [/^Error: Session not found/m, "not_found"],
  [/^Error: .*Status (429|402)/m, "rate_limited"],
  [/^Error: Session \S+ is open in/m, "session_locked"],
  [/^Error: .*Shorten the conversation/m, "context_overflow"],
];
const BY_EXIT_CODE: Record<number, ErrorCode> = { 1: "invalid_config", 2: "provider_error", 3: "refusal" };
const QUOTED_CHARS = 500;

export function failedRun(details: Details & { stderr: string }): VibeCliError {
  const { exitCode, stderr } = details;
  const code = CAUSES.find(([pattern]) => pattern.test(stderr))?.[1] ?? BY_EXIT_CODE[exitCode ?? -1] ?? "unavailable";
  const how = exitCode === null ? "was killed" : `exited with status ${exitCode}`;
  return new VibeCliError(code, `vibe ${how} without a reply. ${stderr.trim().slice(-QUOTED_CHARS)}`.trim(), details);
}
