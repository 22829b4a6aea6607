import type { HistoryUpdateEvent } from "../protocol/events.js";
import { applyPatches, mergePatch, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { Activity, SessionEvent } from "../session/backend.js";
import { charsOf, frameOf, PIECE_CHARS, type Replacer } from "./event-stream.js";

/** Streamed text is gathered for this long. A write costs far more than a token, and no eye is quicker. */
const GATHER_MS = 40;
/** The least of the latest events that is kept for readers that are behind. Beyond it, they get a snapshot. */
const REPLAY_CHARS = 64 * 1024;

/** A small event is turned into text once, for all readers. A large one stays a reference to the record's entries. */
type Frame = { chars: number; pieces(): Iterable<string> };

/**
 * Numbers an open session's events and keeps the latest. A reader is only a position in it, so a slow one costs
 * nothing. Ids start with a random epoch, so that one from another process is never mistaken for ours.
 */
export class Feed {
  /** As of `lastEventId`, like `activity`. */
  history: HistoryEntry[] = [];
  activity: Activity = { running: false };
  /** No less than the characters in `history`. `measure` makes it exact. */
  historyChars = 0;
  /** Called after each flush. */
  readonly readers = new Set<() => void>();
  readonly #replacer: Replacer;
  readonly #epoch = `${crypto.randomUUID().slice(0, 8)}-`;
  #count = 0;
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

  push(event: SessionEvent): void {
    if (event.type === "history_update") this.#gather(event);
    else this.#pending.push(event);
    if (event.type === "history_update" && event.payload.patches.every(({ op }) => op === "append")) {
      this.#gathering ??= setTimeout(this.flush, GATHER_MS);
    } else this.#flushing ??= setImmediate(this.flush);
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
  *since(reader: { eventId: string | undefined }): Generator<string> {
    const last = this.#count;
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
    const snapshot = { type: "snapshot", payload: { ...this.activity, history: this.history } };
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
    const text = chars <= PIECE_CHARS && [[...pieces()].join("")];
    this.#frames.push({ chars, pieces: text ? () => text : pieces });
    this.#chars += chars;
    this.historyChars += chars;
  }
}
