/** What callers are told when something goes wrong. */

import { ModelError } from "../models/model.js";
import { attachmentProblemIn } from "../models/workarounds.js";
import { failureOf } from "../protocol/errors.js";
import type { TaskOutput } from "../protocol/record.js";
import { NOTE_TYPES } from "../protocol/record.js";
import { type ErrorCode, VibeError } from "../support/errors.js";
import { isObject } from "../support/json.js";
import type { ServedSession } from "./served-session.js";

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
  forbidden: 403,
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
  const { status, ...body } = failureReply(error, onError);
  return Response.json(body, { status });
}

/** An error that is not the caller's doing goes to `onError`, and the caller hears only that the server failed. */
export function failureReply(
  error: unknown,
  onError: (error: unknown) => void,
): { error: string; code: ErrorCode; status: number } {
  // A provider's refusal is the server's own problem, and its text may name an account.
  const known = error instanceof VibeError && !(error instanceof ModelError) ? error : undefined;
  const status = error instanceof HttpError ? error.status : known && STATUS[known.code];
  if (!status) onError(error);
  const message = status && known ? known.message : "The server failed. Its log has the cause.";
  return { error: message, code: known?.code ?? "internal", status: status ?? 500 };
}

type Fields = Record<string, unknown>;

/**
 * The failures whose text a caller that `authenticate` names may read, since they are about the turn itself.
 * The text of any other may name a host, a path or an account.
 */
const SHOWN_CODES: unknown[] = [
  ...["step_limit", "no_progress", "token_limit", "cost_limit", "time_limit", "output_truncated", "empty_reply"],
  ...["refusal", "invalid_input", "invalid_output", "tool_denied", "session_full", undefined],
];
const OWN_NOTES: unknown[] = Object.values(NOTE_TYPES);
const FAILED = "It failed on the server.";
/** These messages take the place of a store's or a backend's own, which may name a path or a host. */
const REFUSALS: Partial<Record<ErrorCode, string>> = {
  not_found: "There is no such session, turn or callback. If the session has expired, delete it to use its id again.",
  session_locked: "The session is open in another process. Try again shortly.",
  unavailable: "The server cannot run the session now. Its log has the cause.",
};

/** What a caller may hear of the error that ended its request. */
export function concealedRefusal(error: unknown, onError: (error: unknown) => void): unknown {
  const { code } = failureOf(error);
  const message = REFUSALS[code];
  if (!message || error instanceof HttpError) return error;
  if (code === "unavailable") onError(error);
  return new VibeError(code, message);
}

/** The failure that has just stopped the session's turn, if it is one whose text the caller is not shown. */
export function concealedFailure({ id, feed }: ServedSession): VibeError | undefined {
  const outcome = feed.latestView().turn?.outcome;
  const ofTurn = outcome?.status === "failed" ? { code: outcome.code, message: outcome.error } : undefined;
  const failure = feed.activity.error ?? ofTurn;
  if (!failure || SHOWN_CODES.includes(failure.code)) return undefined;
  return new VibeError(failure.code as ErrorCode, `Session ${id} failed: ${failure.message}`);
}

/**
 * A JSON replacer for callers that `authenticate` names. It leaves out stacks and the text of errors from exceptions,
 * providers and stores, and gives the redacted copy of a call's arguments or result.
 *
 * Most of these are recognised by their key and their parent, so that a tool's own data of the same shape stays as it
 * is.
 */
export function conceal(this: Fields, key: string, given: unknown): unknown {
  if (!isObject(given)) return given;
  const part = redacted(given);
  const hasFailed = part.status === "failed";
  if (hasFailed && (part.code === "tool_threw" || part.code === "result_lost"))
    return { ...part, annotations: undefined, ...(part.hidden === true && { error: "The tool failed." }) };
  if (isActivityError(this, key)) return { ...part, message: turnFailed(part) };
  if (hasFailed && isOutput(this, key) && !SHOWN_CODES.includes(part.code)) return { ...part, error: turnFailed(part) };
  if ("error" in part && isNote(this, key, part)) return { ...part, error: errorInNote(this, part) };
  return part;
}

/** The output of a turn or a call, as `conceal` leaves it in a task's state. */
export function concealedOutput(output: TaskOutput): TaskOutput {
  return conceal.call({ history: [] }, "output", output) as TaskOutput;
}

function redacted(part: Fields): Fields {
  // A call's annotations also travel without their entry, in a patch.
  if (part.edited_arguments && part.redacted_input) return { ...part, edited_arguments: part.redacted_input };
  if (!isObject(part.annotations)) return part;
  const { redacted_input: input, redacted_output: output } = part.annotations;
  if (isObject(output)) return { ...part, ...output };
  if (input === undefined || !isObject(part.payload)) return part;
  const { payload } = part;
  return {
    ...part,
    payload: isObject(payload.state) ? { ...payload, state: { ...payload.state, input } } : { ...payload, input },
  };
}

function isActivityError(parent: Fields, key: string): boolean {
  return key === "error" && typeof parent.running === "boolean";
}

/** Whether the field is the output of a turn or of a call. */
function isOutput(parent: Fields, key: string): boolean {
  return (key === "outcome" && "turn" in parent) || (key === "output" && "history" in parent);
}

/** Whether the field is the content of any of the SDK's notes, or the details of a compaction or an MCP server. */
function isNote(parent: Fields, key: string, part: Fields): boolean {
  return (
    (key === "content" && OWN_NOTES.includes(parent.type)) ||
    (key === "compaction" && "threshold" in part) ||
    (key === "detail" && "mcp_name" in parent)
  );
}

/** The note of a turn that was retried repeats its failure, and shows as much of it as its outcome did. */
function errorInNote({ type }: Fields, content: Fields): unknown {
  if (type !== NOTE_TYPES.reopened) return FAILED;
  return SHOWN_CODES.includes(content.code) ? content.error : turnFailed(content);
}

function turnFailed({ code, error }: Fields): string {
  return attachmentProblemIn(String(error)) ?? `The turn failed on the server (${code}). Its log has the cause.`;
}
