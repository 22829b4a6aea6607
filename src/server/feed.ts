import type { HistoryUpdateEvent } from "../protocol/events.js";
import { applyPatches, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { Activity, SessionEvent } from "../session/backend.js";
import { frameOf, type Serialize } from "./event-stream.js";

/** Streamed text is gathered for this long. A write costs far more than a token, and no eye is quicker. */
const GATHER_MS = 40;
/** The least of the latest events that is kept for readers that are behind. Beyond it, they get a snapshot. */
const REPLAY_CHARS = 64 * 1024;

/**
 * Numbers an open session's events and keeps the latest. A reader is only a position in it, so a slow one costs
 * nothing. Ids start with a random epoch, so that one from another process is never mistaken for ours.
 */
export class Feed {
  /** As of `lastEventId`, like `activity`. */
  history: HistoryEntry[] = [];
  activity: Activity = { running: false };
  /** Called after each flush. */
  readonly readers = new Set<() => void>();
  readonly #serialize: Serialize;
  readonly #epoch = `${crypto.randomUUID().slice(0, 8)}-`;
  #count = 0;
  #frames: string[] = [];
  #chars = 0;
  /** Grows to the size of the last snapshot, so that a slow reader's snapshots cost no more than its events would. */
  #replayChars = REPLAY_CHARS;
  #pending: SessionEvent[] = [];
  #gathering: NodeJS.Timeout | undefined;
  #flushing: NodeJS.Immediate | undefined;

  constructor(serialize: Serialize) {
    this.#serialize = serialize;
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
    while (this.#chars > this.#replayChars) this.#chars -= (this.#frames.shift() as string).length;
    for (const event of this.#pending.splice(0)) this.#publish(event);
    for (const wake of this.readers) wake();
  };

  /** The events after `eventId`, or a snapshot if some of them are gone. */
  since(eventId: string | undefined): string {
    const missed = eventId && this.isOwn(eventId) ? this.#count - Number(eventId.slice(this.#epoch.length)) : -1;
    if (Number.isInteger(missed) && missed >= 0 && missed <= this.#frames.length)
      return this.#frames.slice(this.#frames.length - missed).join("");
    const snapshot = this.#frame({ type: "snapshot", payload: { ...this.activity, history: this.history } });
    this.#replayChars = Math.max(REPLAY_CHARS, snapshot.length);
    return snapshot;
  }

  #gather({ payload }: HistoryUpdateEvent): void {
    const last = this.#pending.at(-1);
    const patches: Patch[] =
      last?.type === "history_update" && last.payload.task_id === payload.task_id ? last.payload.patches : [];
    if (patches.length === 0) this.#pending.push({ type: "history_update", payload: { ...payload, patches } });
    for (const patch of payload.patches) {
      const previous = patches.at(-1);
      if (patch.op === "append" && previous?.op === "append" && previous.path === patch.path) {
        patches[patches.length - 1] = { ...patch, value: previous.value + patch.value };
      } else patches.push(patch);
    }
  }

  #publish(event: SessionEvent): void {
    this.#count++;
    if (event.type === "snapshot") {
      const { history, ...activity } = event.payload;
      this.history = history;
      this.activity = activity;
      this.#frames = [];
      this.#chars = 0;
      return;
    }
    if (event.type === "activity") this.activity = event.payload;
    if (event.type === "history_update")
      this.history = applyPatches({ history: this.history }, event.payload.patches).history;
    const text = this.#frame(event);
    this.#frames.push(text);
    this.#chars += text.length;
  }

  #frame(event: SessionEvent): string {
    return `id: ${this.lastEventId}\n${frameOf(event, this.#serialize)}`;
  }
}
