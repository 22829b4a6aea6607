/** Where sessions are kept. Implement `SessionStore` to add a place. */

import type { Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { isObject, type JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";

/** What is fixed when a session is created. */
export type SessionHeader = {
  id: string;
  /** Milliseconds since the epoch. */
  created_at: number;
  inputs: JsonObject;
  /** The host's own labels, such as an owner or a folder. */
  metadata: JsonObject;
};

/** A session as a store holds it. */
export type StoredSession = SessionHeader & { history: HistoryEntry[] };
/** The latest entries of a history. The first opens a turn, and `start` is its index. */
export type HistoryEnd = { history: HistoryEntry[]; start: number };
/** A session in a store's list, without its history. */
export type SessionSummary = SessionHeader & { updated_at: number };

/** What a caller of `list` needs. A store of your own may ignore it and give every session. */
export interface ListFilter {
  /** Only the sessions whose last `append` had `waiting` set. */
  waiting?: boolean | undefined;
  /** Only those whose metadata has each of these values. */
  metadata?: Readonly<Record<string, string>> | undefined;
  /** At most this many sessions. */
  limit?: number | undefined;
}

/** The sole right to write one session, held until `close`. */
export interface SessionWriter {
  /** The session as it was when opened. The caller owns it. */
  readonly session: StoredSession;
  /**
   * Adds patches to the stored session, all or none, and durably by the time it returns or resolves.
   * Calls never overlap. Paths start with `/history`, and values are never changed afterwards.
   * `waiting` says that the session then waits for an approver. A store may note that for `list`.
   */
  append(patches: readonly Patch[], waiting?: boolean): void | Promise<void>;
  /**
   * Offered the patches that are not stored, such as text deltas, for live readers.
   * One may extend an entry that is not stored yet: `commit` appends what is outstanding.
   */
  publish?(patch: Patch, commit: () => Promise<void>): void;
  close(): Promise<void>;
}

/**
 * Where sessions are kept. Implement it for your own database, and check it with `storeConformance`.
 *
 * Nothing is stored that could not be read back, from any store or over HTTP. The limits, as JSON, and what
 * happens beyond each:
 * - 64 MiB for a prompt, an answer or a note: `invalid_input`, and nothing changes. Steering and a call's arguments are
 *   recorded twice, so they have half.
 * - 64 MiB for a tool's result: the call fails with `result_lost`, and the model is told that it ran.
 * - 8 million characters for a reply: the turn fails with `output_truncated`.
 * - 256 MiB for a session: new prompts and calls get `session_full`, and large results are lost. It can still be read,
 *   answered, cancelled, rewound, and forked before a turn.
 */
export interface SessionStore {
  /**
   * Claims the session `header.id`, creating it from `header` if it is new. The id is safe as a file name.
   * While someone else holds it, rejects with a `VibeError` whose code is `session_locked`.
   */
  open(header: SessionHeader): Promise<SessionWriter>;
  /** Reads a session without claiming it. */
  read(id: string): Promise<StoredSession | undefined>;
  /** As `read`, without the cost of the history. It is given even if the history is damaged. */
  readHeader?(id: string): Promise<SessionHeader | undefined>;
  /**
   * At least the latest `turns` turns of a long session, without the cost of reading the rest. It gives nothing if
   * there is no such session or if little would be saved, and the caller then reads the whole session.
   */
  readEnd?(id: string, turns: number): Promise<HistoryEnd | undefined>;
  /** Most recently updated first. */
  list(only?: ListFilter): Promise<SessionSummary[]>;
  /** Resolves with false if there was no such session. Rejects with `session_locked` while it is open. */
  delete(id: string): Promise<boolean>;
  /**
   * Lets this process hear from the others that use the store, under an `address` that is safe as a file name.
   * With it, several servers can serve the same session. Without it, only the one that has the session open can.
   */
  connect?(address: string, hear: (message: unknown) => void): Promise<Mailbox>;
}

/** Carries JSON between processes. A message may be lost, but those of one sender to one address keep their order. */
export interface Mailbox {
  /** Without `to`, it goes to every process, perhaps this one too. Calls for one `to` never overlap. */
  send(to: string | undefined, message: unknown): Promise<void>;
  close(): Promise<void>;
}

const isPlainValue = (value: unknown): boolean => value === null || /^(string|number|boolean)$/.test(typeof value);
const FILTER_RULES: Rules<ListFilter> = {
  metadata: is.rule("an object of strings", (value) => isObject(value) && Object.values(value).every(isPlainValue)),
  limit: is.AMOUNT,
  waiting: is.FLAG,
};

/** A filter that is not understood would list sessions that the caller meant to leave out, such as another user's. */
export function checkFilter(only: ListFilter): void {
  checkOptions("store.list()", only, FILTER_RULES);
}

/** Whether a session has the `metadata` that a filter asks for. */
export function isListed(session: SessionHeader, { metadata }: ListFilter): boolean {
  return !metadata || Object.entries(metadata).every(([name, value]) => session.metadata?.[name] === value);
}

export function headerIn(
  store: Pick<SessionStore, "read" | "readHeader">,
  id: string,
): Promise<SessionHeader | undefined> {
  return store.readHeader ? store.readHeader(id) : store.read(id);
}

/** A session may be reopened with the inputs that it has, or without them. Only `names` are compared. */
export function refuseChangedInputs(
  id: string,
  stored: JsonObject,
  given: JsonObject,
  names: readonly string[] = Object.keys(given),
): void {
  const changed = names.find(
    (name) => !process.getBuiltinModule("node:util").isDeepStrictEqual(given[name], stored[name]),
  );
  if (changed === undefined) return;
  throw new VibeError(
    "invalid_input",
    `Session ${id} was started with another "${changed}". Inputs are fixed; start a new session.`,
  );
}
