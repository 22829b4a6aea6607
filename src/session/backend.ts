/** How a client reaches a session whose turns run on a server or a worker: it sends commands, and follows events. */

import type { Failure } from "../protocol/errors.js";
import type { CallbackCallEvent, Grant, HistoryUpdateEvent } from "../protocol/events.js";
import type { Patch } from "../protocol/patches.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { Answerer, ForkOptions, PlainRunSettings, RunContext } from "../protocol/session.js";
import type { MaybePromise } from "../support/async.js";
import { type Json, type JsonObject, parseJson } from "../support/json.js";

/**
 * Everything that can be asked of such a session. A command travels unchanged from the client to the process that runs
 * the turn. Each is safe to carry out twice, as happens when a worker dies before it has replied.
 */
export type Command =
  | { do: "send"; prompt: Prompt; key?: string | undefined; settings?: PlainRunSettings | undefined }
  | { do: "steer"; prompt: Prompt; key?: string | undefined }
  | { do: "answer"; callbackId: string; value: Json; by?: Answerer | undefined }
  | { do: "reject"; callbackId: string; error: string; by?: Answerer | undefined }
  | { do: "rewind"; turnId: string }
  | { do: "resume" | "retry"; settings?: PlainRunSettings | undefined }
  | { do: "compact"; instructions?: string | undefined }
  | { do: "listGrants" }
  | { do: "revokeGrant"; grant: Grant }
  | { do: "cancel" }
  /** Only a server sends these two: when the last reader of a chat's turn hangs up, and when one comes back. */
  | { do: "leave"; turnId: string; cancelAfterMs: number }
  | { do: "rejoin" };

/** What each command resolves with. */
export interface Results {
  /** The turn's id, once its prompt is stored. A repeated key resumes the turn that was first sent with that key. */
  send: string;
  steer: boolean;
  /** After this and `reject`, a parked turn goes on by itself. */
  answer: boolean;
  reject: boolean;
  rewind: Prompt;
  /** Sets the unfinished turn going, unless it runs already or there is none. */
  resume: unknown;
  /** As `resume`, for a failed turn too. */
  retry: unknown;
  cancel: unknown;
  /** No tool starts from then on. The turn is cancelled, unless a `rejoin` comes in time. */
  leave: unknown;
  rejoin: unknown;
  /** The history's length when the summary was started. The summary goes on, and an `activity` event marks its end. */
  compact: number;
  listGrants: Grant[];
  revokeGrant: boolean;
}

/**
 * Sends a command to a backend's session. If the session's owner asked, `request` is their HTTP request. It is used to
 * make the run's context, and never leaves this process.
 */
export type Ask = <C extends Command>(command: C, request?: Request) => Promise<Results[C["do"]]>;

/** What a server or a worker makes a run's context from. It always describes the session's own user. */
export interface ContextSource {
  /** The `id` that `authenticate` gave the session's owner, and their `tenant`. */
  user: string | undefined;
  tenant: string | undefined;
  inputs: JsonObject;
  /**
   * The owner's request that set the turn going. There is none when an approver did, after a restart, when another
   * replica took the request, or on a worker.
   */
  request: Request | undefined;
}

/**
 * Makes the `context` of a run on a server or a worker. Called as each run starts. On a server, returning nothing when
 * there is no `request` leaves the turn for the next one.
 *
 * The turn stays `interrupted` until its user resumes it, which a client that follows it does by itself.
 */
export type MakeContext = (source: ContextSource) => MaybePromise<RunContext | undefined>;

/** Reads a server's `metadata.owner`, which is `[namespace, user?, tenant?]` as JSON. */
export function ownerIn({ owner }: JsonObject): Pick<ContextSource, "user" | "tenant"> {
  const parts = typeof owner === "string" ? parseJson(owner) : undefined;
  const [, user, tenant] = Array.isArray(parts) ? (parts as string[]) : [];
  return { user, tenant };
}

/** How the task protocol describes an agent. */
export type Card = {
  name: string;
  description: string;
  input_schema: JsonObject | null;
  output_schema: JsonObject | null;
  callbacks: { type: "task_callback"; card: Card }[];
  /** The JSON Schema of the `inputs` that a caller must give a new session. Absent if there are none. */
  session_inputs?: JsonObject;
  /** The roles that a server's `authenticate` gave whoever asked. */
  caller_roles?: string[];
  /** Set if those roles count in the caller's own sessions too. */
  caller_approves_own?: boolean;
};

/**
 * Whether a backend's session has a turn under way. `running` is false for a turn that has ended or parked, and is
 * durable. `error` says why one stopped short.
 */
export type Activity = { running: boolean; error?: Failure };

/**
 * The events of a whole session, over all its turns. A `snapshot` replaces everything before it.
 *
 * `GET /sessions/{id}/events` sends them as server-sent events, whose data is `{ type, payload }`:
 *
 * - `snapshot`: the history. With `?turns=20` it has only the latest turns, and `history_start` counts the entries left
 *   out.
 * - `history_update`: patches for `applyPatches`. Streamed text is gathered for 40 ms.
 * - `callback_call`: a callback is open. It is announced again each time the turn resumes.
 * - `activity`: `running` is false once the turn has ended or parked. Its outcome is on the message that opened it.
 * - `ready`, with no payload: the reader has caught up.
 *
 * With `Last-Event-ID`, the stream continues after that event. If the events since are gone, as after a restart or a
 * long gap, it starts with a snapshot. Either way, folding the events gives the server's exact history.
 */
export type SessionEvent =
  | { type: "snapshot"; payload: Activity & { history: HistoryEntry[]; history_start?: number } }
  | { type: "activity"; payload: Activity }
  | HistoryUpdateEvent
  | CallbackCallEvent;

type Header = { id: string; created_at: number; inputs: JsonObject; metadata: JsonObject };

/** The session that the server asks a `Backend` to open or create. */
export interface BackendOpening {
  id: string;
  /** Like the two below, given only for a new session. */
  inputs?: JsonObject | undefined;
  metadata?: JsonObject | undefined;
  /** From a caller, so not to be trusted: import it as `agent.session({ history })` does. */
  history?: readonly HistoryEntry[] | undefined;
}

/** What the HTTP server needs of whatever runs its sessions. */
export interface Backend {
  card(): Promise<Card>;
  /** What is fixed about a session. It is given even if the history is damaged. */
  find(id: string): Promise<Header | undefined>;
  history(id: string): Promise<HistoryEntry[]>;
  /** As a store's `readEnd`. */
  historyEnd?(id: string, turns: number): Promise<{ history: HistoryEntry[]; start: number } | undefined>;
  /**
   * Most recently updated first. `running` marks a turn that another process runs.
   * With `owner`, it may leave out the sessions whose `metadata.owner` is another.
   */
  list(owner?: string): Promise<(Header & { updated_at: number; running?: boolean })[]>;
  /** As `list`, but it may leave out the sessions that wait for no approver. */
  listWaiting?(): Promise<(Header & { updated_at: number })[]>;
  /** Opens a session, or with `metadata` creates it. `listener` gets a `snapshot` at once, then every event. */
  open(opening: BackendOpening, listener: (event: SessionEvent) => void): Promise<BackendSession>;
  /**
   * Cancels and deletes a session that is not open here, even one that can no longer be opened.
   * With `unlessOpen`, one that another process has open may be refused with `session_locked`.
   */
  delete(id: string, options?: { unlessOpen: boolean }): Promise<void>;
}

/** A session that a `Backend` has opened. */
export interface BackendSession {
  /** Resolves only once the listener has heard of the command's effect, `running: true` included. */
  ask: Ask;
  /** Called before each request. Resolves once the listener has heard of what other processes have done so far. */
  catchUp?(): Promise<void> | undefined;
  /**
   * Called when a reader of events arrives. Returns a function to call when that reader leaves. While there is no
   * reader, streamed text may be left out until it is whole.
   */
  watch?(): () => void;
  /** Stores a copy of the session. */
  fork(copy: ForkOptions & { id: string; metadata: JsonObject }): Promise<void>;
  /** Lets go of the session. A turn that cannot outlive this process has `graceMs` to end or pause. */
  close(graceMs: number): Promise<void>;
}

export interface SessionUpdate {
  history: HistoryEntry[];
  /** Whether turns before `history` were left out. */
  hasEarlier?: boolean | undefined;
  /** The changes since the previous update. Absent in the first update, and whenever `history` is replaced whole. */
  patches?: Patch[] | undefined;
  /** Absent while catching up, when `history` may be out of date. */
  activity?: Activity | undefined;
}

export interface Following {
  /** Says that the caller will stop following once the current turn has ended, so the stream may end there too. */
  oneTurn?: boolean;
  /** If false, streamed text and tools' progress may be left out. Default: true. */
  wantsStream?: boolean;
}

/**
 * The connection to one remote session. HTTP and Temporal each implement it, and `RemoteSession` is built on it. Only
 * `create` creates the session. Until then, the other methods reject with `not_found`.
 */
export interface SessionLink {
  readonly id: string;
  /** How long a run that was aborted waits for the other side to confirm. Default: until it does. */
  readonly abortPatienceMs?: number;
  /** Creates the session from the link's options, or checks them against the one that exists. */
  create(): Promise<void>;
  ask: Ask;
  history(): Promise<HistoryEntry[]>;
  /** Calls `listener` until `signal` aborts. Rejects if the listener throws, or the session cannot be reached. */
  follow(listener: (update: SessionUpdate) => void, signal: AbortSignal, how?: Following): Promise<void>;
  fork(options: ForkOptions): Promise<SessionLink>;
}
