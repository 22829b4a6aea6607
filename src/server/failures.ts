/** What callers are told when something goes wrong. */

import { isVibeError } from "../protocol/errors.js";
import { type ErrorCode, VibeError } from "../support/errors.js";

/** An error whose HTTP status does not follow from its code. */
export class HttpError extends VibeError {
  readonly status: number;

  constructor(status: number, code: ErrorCode, message: string) {
    super(code, message);
    this.status = status;
  }
}

const STATUS: Partial<Record<ErrorCode, number>> = {
  invalid_input: 400,
  refusal: 403,
  not_found: 404,
  session_busy: 409,
  session_locked: 409,
  session_closed: 409,
  session_full: 413,
  rate_limited: 429,
  unavailable: 503,
};

export function failureResponse(error: unknown, onError: (error: unknown) => void): Response {
  const known = isVibeError(error) ? error : undefined;
  const status = error instanceof HttpError ? error.status : known && STATUS[known.code];
  if (!status) onError(error);
  const message = status ? known?.message : "The server failed. Its log has the cause.";
  return Response.json({ error: message, code: known?.code ?? "internal" }, { status: status ?? 500 });
}
