/** A session in the server's memory, and the events that its readers follow. */

import { isWorkspaceNote } from "../capabilities/sandbox/reopening.js";
import type { HistoryUpdateEvent } from "../protocol/events.js";
import { isUnfinished, lastOpening, turnState } from "../protocol/history.js";
import { applyPatches, mergePatch, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import { RecordView } from "../protocol/view.js";
import type { Activity, Backend, BackendOpening, BackendSession, SessionEvent } from "../session/backend.js";
import type { SessionView } from "../session/server-wire.js";
import { BoundedMap } from "../support/bounded-map.js";
import type { JsonObject } from "../support/json.js";
import { type KnownSession, type Labels, publicIdOf } from "./access.js";
import { charsOf, frameOf, PIECE_CHARS, type Replacer } from "./event-stream.js";
import { HttpError } from "./failures.js";
import { latestOf, type Wanted } from "./latest-turns.js";

const REMEMBERED_REQUESTS = 64;

interface Observer {
  /** `running` or `idle` may have changed. */
  onChange(): void;
  /** A turn has ended, parked or failed. */
  onStop(): void;
}

/** An open session. It stays in memory while a turn runs, a request works on it or a reader follows it. */
export class ServedSession {
  readonly id: string;
  readonly labels: Labels;
  readonly inputs: JsonObject;
  readonly feed: Feed;
  /** Set by `open`. */
  backend!: BackendSession;
  running = false;
  closed = false;
  /** Another process has deleted it, or workers have refused it. */
  deleted = false;
  readonly #observer: Observer;
  readonly #results = new BoundedMap<Promise<unknown>>(REMEMBERED_REQUESTS);
  #holds = 0;
  #hasRun = false;
  #sawSandbox = false;
  /** How many entries have been searched for a sandbox's note. */
  #searched = 0;

  constructor({ id, labels, inputs }: KnownSession, replacer: Replacer, observer: Observer) {
    this.id = id;
    this.labels = labels;
    this.inputs = inputs;
    this.feed = new Feed(replacer);
    this.#observer = observer;
  }

  async open(backend: Backend, opening: BackendOpening): Promise<void> {
    this.backend = await backend.open(opening, (event) => this.#hear(event));
  }

  get idle(): boolean {
    return this.#holds === 0 && !this.running;
  }

  /** Whether its turn is unfinished, and nothing runs it. */
  get stopped(): boolean {
    return !this.running && isUnfinished(this.feed.latestHistory());
  }

  get hasOpenSandbox(): boolean {
    if (!this.#hasRun) return false;
    const history = this.feed.latestHistory();
    this.#sawSandbox ||= history.slice(this.#searched).some(isWorkspaceNote);
    this.#searched = history.length;
    return this.#sawSandbox;
  }

  /** Keeps the session in memory until the returned function is called. */
  hold(): () => void {
    this.#holds++;
    this.#observer.onChange();
    return () => {
      this.#holds--;
      this.#observer.onChange();
    };
  }

  /** As `hold`, and calls `wake` whenever there are new events or the session closes. */
  follow(wake: () => void): () => void {
    const release = this.hold();
    const stopWatching = this.backend.watch?.();
    this.feed.readers.add(wake);
    return () => {
      stopWatching?.();
      if (this.feed.readers.delete(wake)) release();
    };
  }

  /** A request that is repeated with the same key, because its reply was lost, gets the first one's result. */
  once<T>(key: string | undefined, act: () => Promise<T>): Promise<T> {
    if (key === undefined) return act();
    const result = (this.#results.get(key) as Promise<T> | undefined) ?? act();
    this.#results.set(key, result);
    result.catch(() => this.#results.delete(key));
    return result;
  }

  /** For a repeated request whose reply tells of the latest turn, which must still be the one that it started. */
  refuseIfOvertaken(turnId: string | undefined): void {
    if (this.feed.latestView().turn?.id === turnId) return;
    const problem = "The request with this Idempotency-Key was carried out, and the session has gone on since.";
    throw new HttpError(409, "invalid_input", `${problem} Read the session, or use a new key.`);
  }

  view(wanted: Wanted = {}): SessionView {
    const { history, ...start } = latestOf(this.feed.latestHistory(), wanted);
    return {
      id: publicIdOf(this),
      state: turnState(history),
      ...start,
      running: this.running,
      last_event_id: this.feed.lastEventId,
    };
  }

  async close(graceMs: number): Promise<void> {
    try {
      await this.backend.close(graceMs);
    } finally {
      this.feed.flush();
      this.closed = true;
      for (const wake of this.feed.readers) wake();
    }
  }

  #hear(event: SessionEvent): void {
    this.feed.push(event);
    if (event.type !== "activity" && event.type !== "snapshot") return;
    const { running, error } = event.payload;
    const hasStopped = this.running && !running;
    this.running = running;
    this.#hasRun ||= running;
    this.deleted ||= error?.code === "not_found";
    this.#observer.onChange();
    if (hasStopped) this.#observer.onStop();
  }
}

/**
 * The `last_event_id` of a finished session that is read straight from its store. `start` is how many entries are
 * missing from the front of `history`.
 */
export function storedEventId(history: readonly HistoryEntry[], start = 0): string {
  return `stored-${lastOpening(history)?.annotations.turn.id}-${start + history.length}`;
}

/** Streamed text is gathered for this long. A write costs far more than a token does, and nobody sees the delay. */
const GATHER_MS = 40;
/**
 * At least this much of the latest events is kept for readers that are behind. One that is further behind gets a
 * snapshot.
 */
const REPLAY_CHARS = 64 * 1024;

/** A small event is turned into text once, for all readers. A large one stays a reference to the record's entries. */
type Frame = { chars: number; pieces(): Iterable<string> };

/**
 * Numbers an open session's events and keeps the latest. A reader is only a position in the feed, so a slow reader
 * costs nothing. Event ids start with a random epoch, so that an id from another process is never taken for one of
 * these.
 */
class Feed {
  /** As of `lastEventId`, like `activity`. */
  history: HistoryEntry[] = [];
  activity: Activity = { running: false };
  /** An upper bound on the characters in `history`. `measure` makes it exact. */
  historyChars = 0;
  /** Called after each flush. */
  readonly readers = new Set<() => void>();
  readonly #view = new RecordView();
  /** The history that `#view` last took in. */
  #viewed = this.history;
  readonly #replacer: Replacer;
  readonly #epoch = `${crypto.randomUUID().slice(0, 8)}-`;
  #count = 0;
  /** The latest snapshot's number and `storedEventId`. A reader that has that id can go on without a snapshot. */
  #snapshot: { storedId: string; count: number } | undefined;
  #frames: Frame[] = [];
  #chars = 0;
  /** Grows to the size of the last snapshot, so that a slow reader's snapshots cost no more than its events would. */
  #replayChars = REPLAY_CHARS;
  #pending: SessionEvent[] = [];
  #gathering: NodeJS.Timeout | undefined;
  #flushing: NodeJS.Immediate | undefined;

  constructor(replacer: Replacer) {
    this.#replacer = replacer;
  }

  get lastEventId(): string {
    return this.#epoch + this.#count;
  }

  isOwn(eventId: string): boolean {
    return eventId.startsWith(this.#epoch);
  }

  /** Flushes, so that `history`, `activity` and `lastEventId` are up to date. */
  latestHistory(): HistoryEntry[] {
    this.flush();
    return this.history;
  }

  /** The view of `history`, which all readers share. It is brought up to date only when it is asked for. */
  get view(): RecordView {
    if (this.#viewed !== this.history) this.#view.update(this.history);
    this.#viewed = this.history;
    return this.#view;
  }

  latestView(): RecordView {
    this.flush();
    return this.view;
  }

  push(event: SessionEvent): void {
    if (event.type === "history_update") this.#gather(event);
    else this.#pending.push(event);
    const isStreamedText = event.type === "history_update" && event.payload.patches.every(({ op }) => op === "append");
    if (isStreamedText) this.#gathering ??= setTimeout(this.flush, GATHER_MS);
    else this.#flushing ??= setImmediate(this.flush);
  }

  readonly flush = (): void => {
    clearTimeout(this.#gathering);
    clearImmediate(this.#flushing);
    this.#gathering = this.#flushing = undefined;
    if (this.#pending.length === 0) return;
    // Trimming first means that a reader who keeps up gets every event, however large.
    while (this.#chars > this.#replayChars) this.#chars -= (this.#frames.shift() as Frame).chars;
    for (const event of this.#pending.splice(0)) this.#publish(event);
    for (const wake of this.readers) wake();
  };

  measure(): void {
    this.historyChars = charsOf(this.history);
  }

  /** The text of the events after `reader.eventId`, or of a snapshot if some are gone. It moves the reader on. */
  *since(reader: { eventId: string | undefined } & Wanted): Generator<string> {
    const last = this.#count;
    if (this.#snapshot && reader.eventId === this.#snapshot.storedId)
      reader.eventId = this.#epoch + this.#snapshot.count;
    let at = reader.eventId && this.isOwn(reader.eventId) ? Number(reader.eventId.slice(this.#epoch.length)) : NaN;
    while (at !== last) {
      const frame = this.#frames[this.#frames.length - (this.#count - at)];
      if (!frame) break;
      reader.eventId = this.#epoch + ++at;
      yield* frame.pieces();
    }
    if (at === last) return;
    this.measure();
    this.#replayChars = Math.max(REPLAY_CHARS, this.historyChars);
    reader.eventId = this.lastEventId;
    const latest = latestOf(this.history, reader);
    reader.from = latest.history_start ?? 0;
    const snapshot = { type: "snapshot", payload: { ...this.activity, ...latest } };
    yield* frameOf(snapshot, this.#replacer, this.lastEventId);
  }

  #gather({ payload }: HistoryUpdateEvent): void {
    const last = this.#pending.at(-1);
    const patches: Patch[] =
      last?.type === "history_update" && last.payload.task_id === payload.task_id ? last.payload.patches : [];
    if (patches.length === 0) this.#pending.push({ type: "history_update", payload: { ...payload, patches } });
    for (const patch of payload.patches) mergePatch(patches, patch);
  }

  #publish(event: SessionEvent): void {
    this.#count++;
    if (event.type === "snapshot") {
      const { history, ...activity } = event.payload;
      this.history = history;
      this.activity = activity;
      this.#snapshot =
        activity.running || isUnfinished(history)
          ? undefined
          : { storedId: storedEventId(history), count: this.#count };
      this.#frames = [];
      this.#chars = 0;
      this.measure();
      return;
    }
    if (event.type === "activity") this.activity = event.payload;
    if (event.type === "history_update")
      this.history = applyPatches({ history: this.history }, event.payload.patches).history;
    const id = this.lastEventId;
    const chars = charsOf(event);
    const pieces = (): Iterable<string> => frameOf(event, this.#replacer, id);
    const wholeText = chars <= PIECE_CHARS ? [[...pieces()].join("")] : undefined;
    this.#frames.push({ chars, pieces: wholeText ? () => wholeText : pieces });
    this.#chars += chars;
    this.historyChars += chars;
  }
}
