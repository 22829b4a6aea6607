import { applyPatches, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import { checkSessionId, checkSessionOptions, type ForkOptions, type SessionOptions } from "../protocol/session.js";
import type {
  Activity,
  Command,
  Following,
  Results,
  SessionEvent,
  SessionLink,
  SessionUpdate,
} from "../session/backend.js";
import type { SessionView } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import { randomId } from "./ids.js";
import type { Transport } from "./transport.js";

/** Well above the gap between the server's keep-alives. */
const STREAM_SILENCE_MS = 40_000;

/** The session as of one event. */
type Position = { eventId: string; history: HistoryEntry[]; activity: Activity };
type StreamEvent = SessionEvent | { type: "ready" };

export function sessionPath(id: string): string {
  checkSessionId(id);
  return `/sessions/${id}`;
}

/** A session on a server. It remembers how far it has read, so that a later run fetches only what is new. */
export class HttpLink implements SessionLink {
  readonly id: string;
  readonly abortPatienceMs = 5000;
  readonly #transport: Transport;
  readonly #options: SessionOptions;
  readonly #path: string;
  readonly #creationKey: string;
  #position: Position | undefined;

  /** Creating the session again with the same `creationKey` is no error, even with a history. */
  constructor(transport: Transport, options: SessionOptions, creationKey = randomId()) {
    checkSessionOptions(options);
    this.#creationKey = creationKey;
    this.id = options.id ?? randomId();
    this.#transport = transport;
    this.#options = options;
    this.#path = sessionPath(this.id);
  }

  async create(): Promise<void> {
    const body = { ...this.#options, id: this.id };
    this.#note(await this.#transport.json({ method: "POST", path: "/sessions", body }, this.#creationKey));
  }

  async history(): Promise<HistoryEntry[]> {
    return (await this.#read()).history;
  }

  async ask<C extends Command>(command: C): Promise<Results[C["do"]]> {
    // Whoever follows next must start from before the command, or would miss the text that it brings.
    if (!this.#position) await this.#read();
    const { method = "POST", path, body, key, result } = requestFor(command);
    const call = { method, path: this.#path + path, body } as const;
    return (await this.#transport.json<Record<string, Results[C["do"]]>>(call, key))[result] as Results[C["do"]];
  }

  async fork({ id = randomId(), ...rest }: ForkOptions): Promise<HttpLink> {
    const copy = new HttpLink(this.#transport, { id });
    await this.#transport.json({ method: "POST", path: `${this.#path}/fork`, body: { id, ...rest } });
    return copy;
  }

  async follow(
    listener: (update: SessionUpdate) => void,
    signal: AbortSignal,
    { oneTurn }: Following = {},
  ): Promise<void> {
    let at = this.#position ?? (await this.#read());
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

  async #read(): Promise<Position> {
    return this.#note(await this.#transport.json({ path: this.#path }));
  }

  #note({ state, running, last_event_id }: SessionView): Position {
    this.#position = { eventId: last_event_id, history: state.history, activity: { running } };
    return this.#position;
  }
}

/** The route that takes a command, and the field of its reply that holds the result. */
function requestFor(command: Command): {
  method?: "GET";
  path: string;
  body?: object;
  key?: string | undefined;
  result: string;
} {
  if ("settings" in command && command.settings)
    throw new VibeError(
      "invalid_config",
      "model, limits and outputSchema are the server's to set. Set them on its agent.",
    );
  switch (command.do) {
    case "send":
      return { path: "/turns", body: { prompt: command.prompt }, key: command.key, result: "turn_id" };
    case "steer":
      return { path: "/steer", body: { prompt: command.prompt }, key: command.key, result: "accepted" };
    case "answer":
    case "reject": {
      const { do: _, callbackId, ...body } = command;
      return { path: `/callbacks/${encodeURIComponent(callbackId)}`, body, result: "accepted" };
    }
    case "rewind":
      return { path: "/rewind", body: { turn_id: command.turnId }, result: "prompt" };
    case "compact":
      return { path: "/compact", body: { instructions: command.instructions }, result: "history_length" };
    case "listGrants":
      return { method: "GET", path: "/grants", result: "grants" };
    case "revokeGrant":
      return { path: "/grants/revoke", body: command.grant, result: "revoked" };
    case "resume":
    case "retry":
    case "cancel":
      return { path: `/${command.do}`, result: "ok" };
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
