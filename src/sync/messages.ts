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
 * A method of the session numbered `session`. `open` and `fork` give a new one, as `Opened`.
 * `run` marks a method that takes run options last, and lists the handlers that the caller gave beside its other options.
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
  | { session: number; handler: HandlerName; told: unknown[] }
  | { session: number; handler: HandlerName; question: number; argument: unknown };

/**
 * A history is sent as the number of entries that it shares with the last one, and the rest. Sending it whole would
 * cost more with each turn.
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

/** Reads the error's fields without `instanceof`, since the user's module may hold another copy of the package. */
export function flatten(error: unknown): PlainError {
  const { code = "internal", state, usage, sessionId, callbacks } = Object(error) as RunError;
  return { code, message: messageOf(error), ...(state && { details: { state, usage, sessionId, callbacks } }) };
}

export function revive({ code, message, details }: PlainError): VibeError {
  return details ? new RunError(code, message, details) : new VibeError(code, message);
}
