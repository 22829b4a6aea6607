/** The `code` of a `VibeError` or of a failed turn. Codes are stable, so branch on them and not on messages. */
export type ErrorCode =
  // The caller's side
  | "forbidden"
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
  | "no_progress"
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
  | "session_full"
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

  static {
    recogniseAcrossCopies(VibeError, "VibeError");
  }
}

/**
 * Makes `instanceof type` true also for the same class of another installed copy of this package, such as a plugin's.
 * Its subclasses keep the ordinary test, unless they are marked too.
 */
export function recogniseAcrossCopies(type: { prototype: object }, name: string): void {
  const mark = Symbol.for(`vibe-sdk.${name}`);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, value);
      return typeof value === "object" && value !== null && mark in value;
    },
  });
}

/**
 * The message of anything thrown. Many libraries throw plain objects, and Node fails a connection with an
 * `AggregateError` whose only messages are those of the errors inside it.
 */
export function messageOf(error: unknown): string {
  const { message, errors } = Object(error);
  if (!message && Array.isArray(errors)) return errors.map(messageOf).join("; ");
  return typeof message === "string" ? message : String(error);
}

const warned = new Set<string>();

/** Gives each warning once in a process, for a problem that every session or every run would meet again. */
export function warnOnce(text: string): void {
  if (!warned.has(text)) process.emitWarning(text, "VibeWarning");
  warned.add(text);
}
