import { noSuchSession } from "../../protocol/errors.js";
import type { Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { onAbort, oneAtATime } from "../../support/async.js";
import { PartReceiver } from "./channels.js";
import type { Database } from "./database.js";
import { type Delta, newsIn } from "./deltas.js";
import { fold, type Log, readLog } from "./log.js";

/** A session's history after a change, as `PostgresStore.watch` reports it. */
export interface RecordUpdate {
  history: HistoryEntry[];
  /** What led here from the previous update. Absent from the first. */
  patches?: Patch[] | undefined;
}

export type Work = Pick<Log, "status" | "failure">;
export type Reader = { hear(update: RecordUpdate, work: Work): void; fail(error: unknown): void };

/** A copy of one session's history, which reads only what is new. It is live while it has readers. */
export class Follower {
  readonly #database: Database;
  readonly #id: string;
  readonly #readers = new Set<Reader>();
  #history: HistoryEntry[] = [];
  #work: Work = { status: "idle", failure: null };
  #key: string | undefined;
  #position = 0;
  /** Reads and deltas take effect in the order in which they were announced. */
  readonly #inOrder = oneAtATime();
  #nextRead: Promise<HistoryEntry[]> | undefined;
  #listening: Promise<() => void> | undefined;
  #holds = 0;
  /** Readers that were told of a failure hear of the next read, even if it finds nothing new. */
  #failed = false;

  constructor(database: Database, id: string) {
    this.#database = database;
    this.#id = id;
  }

  /** Whether a worker was on the session at the last read. */
  get isRunning(): boolean {
    return this.#work.status === "running";
  }

  /** Resolves once readers have heard all that was stored before this call. */
  catchUp(): Promise<HistoryEntry[]> {
    this.#nextRead ??= this.#inOrder(() => {
      this.#nextRead = undefined;
      return this.#read();
    });
    return this.#nextRead;
  }

  /** Keeps the copy live until the resulting function is called. Streamed text comes only while some process watches. */
  async hold(): Promise<() => void> {
    this.#holds++;
    this.#listening ??= this.#listen();
    const stop = await this.#listening;
    return () => {
      if (--this.#holds > 0) return;
      this.#listening = undefined;
      stop();
    };
  }

  /** Asks the writer for streamed text too, until the resulting function is called. */
  watch(): () => void {
    return this.#database.audience.watch(this.#id);
  }

  /** Gives `reader` the history as it stands, and then each change. Resolves with a function that stops that. */
  async subscribe(reader: Reader): Promise<() => void> {
    const release = await this.hold();
    try {
      await this.catchUp();
      reader.hear({ history: this.#history }, this.#work);
    } catch (error) {
      release();
      throw error;
    }
    this.#readers.add(reader);
    return () => this.#readers.delete(reader) && release();
  }

  /** Calls `hear` until `signal` aborts. Rejects if it throws, or if the session cannot be read. */
  async follow(hear: Reader["hear"], signal: AbortSignal | undefined, wantsStream = true): Promise<void> {
    if (signal?.aborted) return;
    let unsubscribe: Promise<() => void> | undefined;
    let stopWatching: (() => void) | undefined;
    let stopStream: (() => void) | undefined;
    try {
      await new Promise<void>((resolve, fail) => {
        stopWatching = onAbort(signal, () => resolve());
        unsubscribe = this.subscribe({ hear: (...update) => signal?.aborted || hear(...update), fail });
        unsubscribe.then(() => {
          // The writer sends the text so far as soon as it notices a watcher, so this must be listening first.
          if (wantsStream) stopStream = this.watch();
        }, fail);
      });
    } finally {
      stopWatching?.();
      (await unsubscribe)?.();
      stopStream?.();
    }
  }

  #listen(): Promise<() => void> {
    const receiver = new PartReceiver<Delta>();
    return this.#database.channels.listen(this.#database.channel(this.#id), (payload) => {
      if (!payload) receiver.reset();
      const deltas = payload ? receiver.take(payload) : undefined;
      (deltas ? this.#inOrder(() => this.#show(deltas)) : this.catchUp()).catch((error) => this.#fail(error));
    });
  }

  #fail(error: unknown): void {
    this.#failed = true;
    for (const reader of this.#readers) reader.fail(error);
  }

  async #read(): Promise<HistoryEntry[]> {
    const log = await readLog(this.#database, this.#id, this.#position);
    this.#key ??= log?.key;
    if (!log || log.key !== this.#key) {
      // Readers hear of it no later than the caller does.
      this.#fail(noSuchSession(this.#id));
      throw noSuchSession(this.#id);
    }
    const { patches, status, failure } = log;
    const unchanged = patches.length === 0 && status === this.#work.status && failure === this.#work.failure;
    if (unchanged && !this.#failed) return this.#history;
    this.#failed = false;
    this.#work = { status, failure };
    this.#apply(patches);
    this.#position = log.length;
    return this.#history;
  }

  #show(deltas: readonly Delta[]): void {
    // One at a time, since a delta may extend what the one before it has added.
    for (const delta of deltas) {
      const patches = newsIn(this.#history, delta);
      if (patches.length > 0) this.#apply(patches);
    }
  }

  #apply(patches: Patch[]): void {
    this.#history = fold(this.#id, this.#history, patches);
    for (const reader of this.#readers) {
      try {
        reader.hear({ history: this.#history, patches }, this.#work);
      } catch (error) {
        reader.fail(error);
      }
    }
  }
}
