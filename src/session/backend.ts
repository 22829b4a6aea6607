/** What the HTTP server needs of whatever runs its sessions. */

import type { Failure } from "../protocol/errors.js";
import type { CallbackCallEvent, HistoryUpdateEvent } from "../protocol/events.js";
import type { Patch } from "../protocol/patches.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { AgentSession } from "../protocol/session.js";
import type { Json, JsonObject } from "../support/json.js";

/** How the task protocol describes an agent. */
export type Card = {
  name: string;
  description: string;
  input_schema: JsonObject | null;
  output_schema: JsonObject | null;
  callbacks: { type: "task_callback"; card: Card }[];
};

/** `running` is false for a turn that has ended or parked, and is durable. `error` says why one stopped short. */
export type Activity = { running: boolean; error?: Failure };

/** The events of a whole session, over all its turns. A `snapshot` replaces everything before it. */
export type SessionEvent =
  | { type: "snapshot"; payload: Activity & { history: HistoryEntry[] } }
  | { type: "activity"; payload: Activity }
  | HistoryUpdateEvent
  | CallbackCallEvent;

type Header = { id: string; created_at: number; inputs: JsonObject; metadata: JsonObject };

export interface BackendOpening {
  id: string;
  /** Like the two below, given only for a new session. */
  inputs?: JsonObject | undefined;
  metadata?: JsonObject | undefined;
  /** From a caller, so not to be trusted: import it as `agent.session({ history })` does. */
  history?: readonly HistoryEntry[] | undefined;
}

export interface Backend {
  card(): Promise<Card>;
  /** What is fixed about a session. It is given even if the history is damaged. */
  find(id: string): Promise<Header | undefined>;
  history(id: string): Promise<HistoryEntry[]>;
  /**
   * Most recently updated first. `running` marks a turn that another process runs.
   * With `owner`, it may leave out the sessions whose `metadata.owner` is another.
   */
  list(owner?: string): Promise<(Header & { updated_at: number; running?: boolean })[]>;
  /** Opens or creates a session. `listener` gets a `snapshot` before this resolves, then every event until `close`. */
  open(opening: BackendOpening, listener: (event: SessionEvent) => void): Promise<BackendSession>;
  /** Cancels and deletes a session that is not open here, even one that can no longer be opened. */
  delete(id: string): Promise<void>;
}

/**
 * Turns run with nobody waiting on them, and a parked one goes on by itself after `answer` or `reject`.
 * Each method resolves only once the listener has heard of its effect, `running: true` included.
 */
export interface BackendSession extends Pick<AgentSession, "reject" | "steer" | "cancel"> {
  /** Starts a turn, and resolves with its id once the prompt is durable. A repeated key resumes the first one's. */
  send(prompt: Prompt, idempotencyKey: string | undefined): Promise<string>;
  answer(callbackId: string, value: Json): Promise<boolean>;
  /** Sets the unfinished turn going, unless it runs already or there is none. */
  resume(): Promise<void>;
  /** Stores a copy of the session. */
  fork(copy: { id: string; metadata: JsonObject }): Promise<void>;
  /** Lets go of the session. A turn that cannot outlive this process has `graceMs` to end or pause. */
  close(graceMs: number): Promise<void>;
}

/** How a session that runs elsewhere is reached. `RemoteSession` makes an `AgentSession` of it. */

export interface SessionUpdate {
  history: HistoryEntry[];
  /** What led here from the previous update. Absent when `history` starts afresh, as the first one's does. */
  patches?: Patch[] | undefined;
  /** Absent while catching up, when `history` may be out of date. */
  activity?: Activity | undefined;
}

export interface SessionLink extends Omit<BackendSession, "fork" | "close"> {
  readonly id: string;
  /** How long a run that was aborted waits for the other side to confirm. Default: until it does. */
  readonly abortPatienceMs?: number;
  history(): Promise<HistoryEntry[]>;
  /**
   * Calls `listener` until `signal` aborts. Rejects if the listener throws, or the session cannot be reached.
   * `oneTurn` promises that `signal` aborts, at the latest, on hearing that no turn is running or unfinished.
   */
  follow(listener: (update: SessionUpdate) => void, signal: AbortSignal, oneTurn?: boolean): Promise<void>;
  fork(): Promise<SessionLink>;
}
