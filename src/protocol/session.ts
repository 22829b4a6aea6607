/** The session interface, the same for a local agent, an HTTP server and a workflow. */
import type { MaybePromise } from "../support/async.js";
import type { Json } from "../support/json.js";
import * as is from "../support/option-rules.js";
import type { Rules } from "../support/options.js";
import { APPROVAL, type ApprovalDecision, type ApprovalRequest, type Callback, type TaskEvent } from "./events.js";
import type { Prompt, TurnState } from "./record.js";

export interface RunOptions {
  /** Cancels the turn. What finished is kept, and the session stays usable. */
  signal?: AbortSignal | undefined;
  /** Receives the agent's own text as it streams. A retry does not repeat what was already delivered. */
  onText?: ((text: string) => void) | undefined;
  /** Called when a retry answers differently: `text` was delivered, and is no part of the answer. */
  onDiscard?: ((text: string) => void) | undefined;
  /** Returning `undefined` leaves the approval open. `signal` aborts once the answer is no longer needed. */
  onApproval?:
    | ((request: ApprovalRequest & { id: string }, signal: AbortSignal) => MaybePromise<ApprovalDecision | undefined>)
    | undefined;
  /** Answers the callbacks that `onApproval` does not get. Returning `undefined` leaves one open. */
  onCallback?: ((callback: Callback, signal: AbortSignal) => MaybePromise<Json | undefined>) | undefined;
  /** A repeated send with the same key gives the first one's turn instead of a new one. */
  idempotencyKey?: string | undefined;
}

export const RUN_RULES: Rules<RunOptions> = {
  signal: is.withMethod("addEventListener", "an AbortSignal, such as controller.signal"),
  onText: is.FUNCTION,
  onDiscard: is.FUNCTION,
  onApproval: is.FUNCTION,
  onCallback: is.FUNCTION,
  idempotencyKey: is.rule(
    "a string of 1 to 256 characters",
    (key) => typeof key === "string" && /^.{1,256}$/s.test(key),
  ),
};

export interface AgentSession extends AsyncDisposable {
  readonly id: string;
  /**
   * Runs a turn and streams it. Leaving the loop early cancels the turn.
   * A failed turn does not throw: it ends with a `task_result`, as every run does.
   */
  run(prompt: Prompt, options?: RunOptions): AsyncIterable<TaskEvent>;
  /** Resolves with the final state, whatever its status. Rejects with `callback_pending` if the turn parks. */
  runToCompletion(prompt: Prompt, options?: RunOptions): Promise<TurnState>;
  /** Continues a turn that was parked or cut short by a crash. For one that has ended, gives its result. */
  resume(options?: RunOptions): AsyncIterable<TaskEvent>;
  resumeToCompletion(options?: RunOptions): Promise<TurnState>;
  /** The latest turn as it stands, with the whole history. */
  state(): Promise<TurnState>;
  callbacks(): Promise<Callback[]>;
  /** Answers an open callback. Resolves with false if it was already settled: the first answer wins. */
  answer(callbackId: string, value: unknown): Promise<boolean>;
  /** Settles an open callback with an error, which the model reads. */
  reject(callbackId: string, error: string): Promise<boolean>;
  /** Adds a message to the unfinished turn at its next safe point. Resolves with false if there is no such turn. */
  steer(prompt: Prompt, options?: { idempotencyKey?: string | undefined }): Promise<boolean>;
  /** Ends the unfinished turn, running or parked. */
  cancel(): Promise<void>;
  /** A new session with a copy of this one's history. */
  fork(): Promise<AgentSession>;
  close(): Promise<void>;
}

/** Asks the handler that `options` has for a callback. Gives the answer, a promise of it, or `undefined`. */
export function consult(
  callback: Callback,
  options: Pick<RunOptions, "onApproval" | "onCallback">,
  signal: AbortSignal,
): ReturnType<NonNullable<RunOptions["onCallback"]>> {
  const { id, name, input } = callback;
  return name === APPROVAL && options.onApproval
    ? options.onApproval({ ...(input as ApprovalRequest), id }, signal)
    : options.onCallback?.(callback, signal);
}
