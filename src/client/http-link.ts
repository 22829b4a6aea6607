import { applyPatches, type Patch } from "../protocol/patches.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { Activity, SessionEvent, SessionLink, SessionUpdate } from "../session/backend.js";
import type { SessionView } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import type { Json, JsonObject } from "../support/json.js";
import { randomId } from "./ids.js";
import type { Transport } from "./transport.js";

export interface RemoteSessionOptions {
  /** Reopens the caller's session of this id, or creates it. */
  id?: string | undefined;
  /** Session inputs, as far as the server lets callers set them. */
  inputs?: Readonly<Record<string, unknown>> | undefined;
  /** Your own labels, stored when the session is created and given in listings. */
  metadata?: JsonObject | undefined;
  /** What was said before, for a new session. It cannot set instructions, grant approvals or start tools. */
  history?: readonly (HistoryEntry | { role: "system" | "user" | "assistant"; content: Prompt })[] | undefined;
}

/** Well above the gap between the server's keep-alives. */
const STREAM_SILENCE_MS = 40_000;

/** The session as of one event. */
type Position = { eventId: string; history: HistoryEntry[]; activity: Activity };
type StreamEvent = SessionEvent | { type: "ready" };

export function sessionPath(id: string): string {
  // A URL would lose a segment of dots, and the request would go to another route.
  if (/^\w/.test(id)) return `/sessions/${encodeURIComponent(id)}`;
  throw new VibeError("invalid_input", `${JSON.stringify(id)} is no session id. Use up to 128 letters, digits and _.-`);
}

/** A session on a server. It remembers how far it has read, so that a later run fetches only what is new. */
export class HttpLink implements SessionLink {
  readonly id: string;
  readonly abortPatienceMs = 5000;
  readonly #transport: Transport;
  readonly #options: RemoteSessionOptions;
  readonly #path: string;
  readonly #creationKey: string;
  #opening: Promise<Position> | undefined;
  #position: Position | undefined;

  /** Creating the session again with the same `creationKey` is no error, even with a history. */
  constructor(transport: Transport, options: RemoteSessionOptions, creationKey = randomId()) {
    this.#creationKey = creationKey;
    this.id = options.id ?? randomId();
    this.#transport = transport;
    this.#options = options;
    this.#path = sessionPath(this.id);
  }

  async history(): Promise<HistoryEntry[]> {
    if (!this.#opening) return (await this.#open()).history;
    await this.#opening;
    return this.#note(await this.#transport.json({ path: this.#path })).history;
  }

  async send(prompt: Prompt, key: string | undefined): Promise<string> {
    return (await this.#post<{ turn_id: string }>("/turns", { prompt }, key)).turn_id;
  }

  async resume(): Promise<void> {
    await this.#post("/resume");
  }

  answer(callbackId: string, value: Json): Promise<boolean> {
    return this.#offer(`/callbacks/${encodeURIComponent(callbackId)}`, { value });
  }

  reject(callbackId: string, error: string): Promise<boolean> {
    return this.#offer(`/callbacks/${encodeURIComponent(callbackId)}`, { error });
  }

  steer(prompt: Prompt, options?: { idempotencyKey?: string | undefined }): Promise<boolean> {
    return this.#offer("/steer", { prompt }, options?.idempotencyKey);
  }

  async cancel(): Promise<void> {
    await this.#post("/cancel");
  }

  async fork(): Promise<HttpLink> {
    return new HttpLink(this.#transport, await this.#post<{ id: string }>("/fork", { id: randomId() }));
  }

  async follow(listener: (update: SessionUpdate) => void, signal: AbortSignal, oneTurn = false): Promise<void> {
    await this.#open();
    let at = this.#position as Position;
    listener({ history: at.history });

    // A stream that the server ends leaves its connection for the next request.
    const path = `${this.#path}/events${oneTurn ? "?until=ended" : ""}`;
    const connect = async (progressed: () => void): Promise<void> => {
      let ready = false;
      const onEvent = ({ id = at.eventId, data }: { id?: string | undefined; data: string }): void => {
        const event: StreamEvent = JSON.parse(data);
        progressed();
        ready ||= event.type === "ready";
        at = this.#position = advance(at, event, id);
        listener({ history: at.history, patches: patchesOf(event), activity: ready ? at.activity : undefined });
      };
      const call = { path, headers: { "last-event-id": at.eventId } };
      await this.#transport.events(call, { signal, onEvent, silenceMs: STREAM_SILENCE_MS });
      if (!signal.aborted)
        throw new VibeError("network", `The events of session ${this.id} broke off. Reopen it and resume.`);
    };
    await this.#transport.persist(connect, signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
  }

  #open(): Promise<Position> {
    const { inputs, metadata, history } = this.#options;
    const body = { id: this.id, inputs, metadata, history };
    this.#opening ??= this.#transport
      .json<SessionView>({ method: "POST", path: "/sessions", body }, this.#creationKey)
      .then(
        (view) => this.#note(view),
        (error: unknown) => {
          this.#opening = undefined;
          throw error;
        },
      );
    return this.#opening;
  }

  #note({ state, running, last_event_id }: SessionView): Position {
    this.#position = { eventId: last_event_id, history: state.history, activity: { running } };
    return this.#position;
  }

  async #post<Reply>(path: string, body?: object, key?: string): Promise<Reply> {
    await this.#open();
    return this.#transport.json({ method: "POST", path: this.#path + path, body }, key);
  }

  async #offer(path: string, body: object, key?: string): Promise<boolean> {
    return (await this.#post<{ accepted: boolean }>(path, body, key)).accepted;
  }
}

function patchesOf(event: StreamEvent): Patch[] | undefined {
  if (event.type === "snapshot") return undefined;
  return event.type === "history_update" ? event.payload.patches : [];
}

function advance(at: Position, event: StreamEvent, eventId: string): Position {
  switch (event.type) {
    case "snapshot":
      return { eventId, history: event.payload.history, activity: event.payload };
    case "activity":
      return { ...at, eventId, activity: event.payload };
    case "history_update":
      return { ...applyPatches(at, event.payload.patches), eventId };
    default:
      return { ...at, eventId };
  }
}
