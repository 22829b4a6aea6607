import { type ErrorCode, messageOf, recogniseAcrossCopies, VibeError } from "../support/errors.js";
import { type Callback, isApproval, mayAnswer, rolesFor } from "./events.js";
import { NO_USAGE, openCallbacks } from "./history.js";
import type { TaskState, Usage } from "./record.js";

export type RunErrorDetails = { state: TaskState; usage: Usage; sessionId: string; callbacks: Callback[] };

/**
 * A turn that gave no answer, with all that it did.
 *
 * Its `code` is that of a limit, that of a `ModelError`, `output_truncated` for a cut-off reply, `refusal`,
 * `empty_reply`, `invalid_output`, `hook_failed`, `canceled`, or `callback_pending` for a turn that waits. If closing
 * the session fails, as a sandbox's `onDestroy` can, `agent.run` rejects with `cleanup_failed` and the finished state.
 *
 * @example
 * ```ts
 * import { Agent, RunError } from "vibe-sdk";
 *
 * try {
 *   await new Agent({ model: "mistral-large-4" }).run("Hello");
 * } catch (error) {
 *   if (!(error instanceof RunError)) throw error;
 *   console.error(error.code, error.message);
 * }
 * ```
 */
export class RunError extends VibeError {
  override name = "RunError";
  declare readonly state: TaskState;
  readonly usage: Usage;
  readonly sessionId: string;
  /** The open callbacks, when `code` is `callback_pending`. */
  readonly callbacks: Callback[];
  /** Whether a hook refused or the model did, when `code` is `refusal`. */
  declare readonly refusedBy: "guardrail" | "model" | undefined;

  constructor(code: ErrorCode, message: string, details: RunErrorDetails, options?: ErrorOptions) {
    super(code, message, options);
    // Not enumerable, so that logging the error does not print the conversation.
    Object.defineProperty(this, "state", { value: details.state });
    this.usage = details.usage;
    this.sessionId = details.sessionId;
    this.callbacks = details.callbacks;
    const { output } = details.state;
    if (output.status === "failed" && output.refused_by) this.refusedBy = output.refused_by;
  }

  static {
    recogniseAcrossCopies(RunError, "RunError");
  }
}

export function sessionBusy(): VibeError {
  return new VibeError(
    "session_busy",
    "A turn is already running in this session. Wait for it, steer() it or cancel() it.",
  );
}

export function turnUnfinished(): VibeError {
  return new VibeError("session_busy", "A turn is unfinished. Resume or cancel it before compacting.");
}

export function sessionClosed(id: string, remedy: string): VibeError {
  return new VibeError("session_closed", `Session ${id} is closed. ${remedy}`);
}

export function noSuchSession(id: string): VibeError {
  return new VibeError("not_found", `There is no session ${JSON.stringify(id)}. It may have been deleted.`);
}

export function idTaken(id: string): VibeError {
  return new VibeError("invalid_input", `The session id ${id} is taken. Choose another.`);
}

export function alreadyExists(id: string): VibeError {
  return new VibeError("invalid_input", `Session ${id} exists. Import into a new session.`);
}

export type Failure = { code: ErrorCode; message: string };

export function failureOf(error: unknown): Failure {
  return { code: error instanceof VibeError ? error.code : "internal", message: messageOf(error) };
}

/** The error for a turn that has no answer, or none yet. */
export function runErrorOf(state: TaskState, sessionId: string, cause?: unknown): RunError {
  const { output } = state;
  const error = (code: ErrorCode, message: string): RunError => turnError(code, message, state, sessionId, cause);
  if (output.status === "failed") return error((output.code ?? "internal") as ErrorCode, output.error);
  if (output.status !== "running") return error("canceled", "The turn was cancelled.");
  const callbacks = openCallbacks(state.history);
  if (callbacks.length === 0) return error("paused", `The turn is paused. Resume session ${sessionId} to finish it.`);
  const names = callbacks.map((callback) =>
    isApproval(callback) ? [`approval of ${callback.input.tool}`, ...rolesFor(callback)].join(" by ") : callback.name,
  );
  const howToAnswer = callbacks.some((callback) => mayAnswer(callback))
    ? `Pass onApproval or onCallback, or answer it in session ${sessionId} and resume.`
    : `An approver must answer it in session ${sessionId}.`;
  const remedy = cause === undefined ? howToAnswer : `Its handler failed: ${messageOf(cause)}`;
  return error("callback_pending", `The turn waits for ${[...new Set(names)].join(", ")}. ${remedy}`);
}

/** A `RunError` that carries the turn's state, usage and open callbacks. */
export function turnError(
  code: ErrorCode,
  message: string,
  state: TaskState,
  sessionId: string,
  cause?: unknown,
): RunError {
  const details = { state, usage: state.output.usage ?? NO_USAGE, sessionId, callbacks: openCallbacks(state.history) };
  return new RunError(code, message, details, cause === undefined ? {} : { cause });
}
