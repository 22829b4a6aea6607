import { isNote as isWorkspaceNote } from "../capabilities/sandbox/reopening.js";
import { isUnfinished, turnState } from "../protocol/history.js";
import type { Backend, BackendOpening, BackendSession, SessionEvent } from "../session/backend.js";
import type { SessionView } from "../session/server-wire.js";
import type { JsonObject } from "../support/json.js";
import type { Replacer } from "./event-stream.js";
import { Feed } from "./feed.js";
import { type KnownSession, type Labels, publicIdOf } from "./labels.js";

const REMEMBERED_REQUESTS = 64;

interface Observer {
  /** `running` or `idle` may have changed. */
  onChange(): void;
  /** A turn has ended, parked or failed. */
  onStop(): void;
}

/** A session in memory. */
export class OpenSession {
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
  readonly #results = new Map<string, Promise<unknown>>();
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

  /** Keeps it in memory until the returned function is called. */
  hold(): () => void {
    this.#holds++;
    this.#observer.onChange();
    return () => {
      this.#holds--;
      this.#observer.onChange();
    };
  }

  /** Holds it, and calls `wake` whenever there are new events or it closes. */
  follow(wake: () => void): () => void {
    const release = this.hold();
    this.feed.readers.add(wake);
    return () => this.feed.readers.delete(wake) && release();
  }

  /** A request that is repeated with the same key, because its reply was lost, gets the first one's result. */
  once<T>(key: string | undefined, act: () => Promise<T>): Promise<T> {
    if (key === undefined) return act();
    const result = (this.#results.get(key) as Promise<T> | undefined) ?? act();
    this.#results.set(key, result);
    result.catch(() => this.#results.delete(key));
    if (this.#results.size > REMEMBERED_REQUESTS) this.#results.delete(this.#results.keys().next().value as string);
    return result;
  }

  view(): SessionView {
    const state = turnState(this.feed.latestHistory());
    return { id: publicIdOf(this), state, running: this.running, last_event_id: this.feed.lastEventId };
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
