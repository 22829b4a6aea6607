export type ErrorCode =
  // The caller's side
  | "invalid_config"
  | "invalid_input"
  | "invalid_patch"
  | "missing_api_key"
  | "not_found"
  | "session_busy"
  | "session_closed"
  | "unavailable"
  // The provider's side
  | "authentication"
  | "invalid_model"
  | "invalid_request"
  | "context_overflow"
  | "rate_limited"
  | "provider_error"
  | "network"
  | "stalled"
  // Turns that end without an answer
  | "canceled"
  | "callback_pending"
  | "paused"
  | "step_limit"
  | "token_limit"
  | "cost_limit"
  | "time_limit"
  | "output_truncated"
  | "empty_reply"
  | "refusal"
  | "invalid_output"
  | "hook_failed"
  | "cleanup_failed"
  // Storage
  | "session_locked"
  | "store_failed"
  | "store_damaged"
  | "store_too_new"
  | "internal";

/** The base of every error that the SDK throws. `code` is stable; `message` names the cause and the remedy. */
export class VibeError extends Error {
  override name = "VibeError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
