/** What passes between the blocked thread and the worker that runs the agent. */
import type { MessagePort } from "node:worker_threads";
import { RunError, type RunErrorDetails } from "../protocol/errors.js";
import type { TaskEvent } from "../protocol/events.js";
import type { HistoryEntry } from "../protocol/record.js";
import { type ErrorCode, messageOf, VibeError } from "../support/errors.js";

export type WorkerData = { module: string; port: MessagePort; posted: Int32Array };

export const HANDLERS = ["onText", "onDiscard", "onPartial", "onApproval", "onCallback"] as const;
export type HandlerName = (typeof HANDLERS)[number];

/**
 * A call of a method on the session numbered `session`. `open` and `fork` make a new session, and give `Opened`. `run`
 * is set if the method takes run options. Functions cannot cross threads, so it lists the handlers by name.
 */
export type Call = {
  session: number;
  method: string;
  args: unknown[];
  run?: { handlers: HandlerName[]; options: object } | undefined;
};
export type Request = Call | { answered: number; value?: unknown; error?: string };

export type Opened = { session: number; id: string };

export type Reply =
  | { value: unknown }
  | { error: PlainError; fatal?: true }
  /** Call a handler that gives no answer, once with each of `values`. */
  | { session: number; handler: HandlerName; values: unknown[] }
  /** Call a handler, and send back its answer under the number `question`. */
  | { session: number; handler: HandlerName; question: number; argument: unknown };

/**
 * A history, as sent between the threads: how many entries of the previous history it keeps, and the entries after
 * them. Sending it whole would cost more with each turn.
 */
export type HistoryChange = { kept: number; added: HistoryEntry[] };

/** Gives a state or an event with `convert` applied to the histories in it, and any other value as it is. */
export function mapHistories<History>(value: unknown, convert: (history: History) => unknown): unknown {
  const found: TaskEvent | { type?: undefined; history?: History } = Object(value);
  switch (found.type) {
    case undefined:
      return found.history ? { ...found, history: convert(found.history) } : value;
    case "task_result":
      return { ...found, payload: { ...found.payload, result: mapHistories(found.payload.result, convert) } };
    case "history_update": {
      const patches = found.payload.patches.map((patch) =>
        patch.op === "replace" && patch.path === "/history"
          ? { ...patch, value: convert(patch.value as History) }
          : patch,
      );
      return { ...found, payload: { ...found.payload, patches } };
    }
    default:
      return value;
  }
}

type PlainError = { code: ErrorCode; message: string; details?: RunErrorDetails };

/** An error as plain data, which can cross threads. `revive` makes an error of it again. */
export function flatten(error: unknown): PlainError {
  const { code = "internal", state, usage, sessionId, callbacks } = Object(error) as RunError;
  return { code, message: messageOf(error), ...(state && { details: { state, usage, sessionId, callbacks } }) };
}

export function revive({ code, message, details }: PlainError): VibeError {
  return details ? new RunError(code, message, details) : new VibeError(code, message);
}
