import { applyPatches, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { ForkOptions, SessionOptions } from "../protocol/session.js";
import type {
  Activity,
  Command,
  Following,
  Results,
  SessionEvent,
  SessionLink,
  SessionUpdate,
} from "../session/backend.js";
import { checkSessionId, checkSessionOptions } from "../session/options.js";
import type { SessionView } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import { COUNT } from "../support/option-rules.js";
import { randomId } from "./ids.js";
import type { Transport } from "./transport.js";

/** Well above the gap between the server's keep-alives. */
const STREAM_SILENCE_MS = 40_000;

/** The options of a session on a server. */
export interface RemoteSessionOptions extends SessionOptions {
  /**
   * Reads only this many of the latest turns, and the turns that come after them. Every history that the session gives
   * then starts there, and `agent.history` pages back. The model still sees the whole conversation. Default: all.
   *
   * Such a session cannot repeat an earlier turn by its `idempotencyKey`. The server takes these turns from the end of
   * the stored session, and reads the rest only to page back, to send events or to run a turn.
   */
  turns?: number | undefined;
}

/** The session as of one event. `start` is the index on the server of the first entry of `history`. */
type Position = { eventId: string; start: number; history: HistoryEntry[]; activity: Activity };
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
  readonly #turns: number | undefined;
  readonly #path: string;
  readonly #creationKey: string;
  #position: Position | undefined;

  /** Creating the session again with the same `creationKey` is no error, even with a history. */
  constructor(transport: Transport, given: RemoteSessionOptions, creationKey = randomId()) {
    checkSessionOptions(given, { turns: COUNT });
    const { turns, ...options } = given;
    this.#turns = turns;
    this.#creationKey = creationKey;
    this.id = options.id ?? randomId();
    this.#transport = transport;
    this.#options = options;
    this.#path = sessionPath(this.id);
  }

  async create(): Promise<void> {
    const body = { ...this.#options, id: this.id };
    this.#moveTo(
      await this.#transport.json({ method: "POST", path: `/sessions${this.#query()}`, body }, this.#creationKey),
    );
  }

  async history(): Promise<HistoryEntry[]> {
    return (await this.#read()).history;
  }

  async ask<C extends Command>(command: C): Promise<Results[C["do"]]> {
    // Reads the session first, so that a later `follow` starts from before the command and misses none of its text.
    if (!this.#position) await this.#read();
    const { method = "POST", path, body, key, result } = requestFor(command);
    const call = { method, path: this.#path + path, body } as const;
    const value = (await this.#transport.json<Record<string, unknown>>(call, key))[result];
    const isIndex = command.do === "compact" && this.#turns !== undefined;
    return (isIndex ? (value as number) - (await this.#read()).start : value) as Results[C["do"]];
  }

  async fork({ id = randomId(), ...rest }: ForkOptions): Promise<HttpLink> {
    const copy = new HttpLink(this.#transport, { id, turns: this.#turns });
    await this.#transport.json({ method: "POST", path: `${this.#path}/fork`, body: { id, ...rest } });
    return copy;
  }

  async follow(
    listener: (update: SessionUpdate) => void,
    signal: AbortSignal,
    { oneTurn }: Following = {},
  ): Promise<void> {
    // A plain read gives the latest turns at once, while the events of a long session take a while to begin.
    const readsFirst = !this.#position || (!oneTurn && this.#position.start > 0);
    let at = readsFirst ? await this.#read() : (this.#position as Position);
    listener({ history: at.history, ...(!oneTurn && at.start > 0 && { hasEarlier: true, activity: at.activity }) });

    /** Set when a patch changes a turn that was not read, as a rewind can. The stream then restarts with a snapshot. */
    let needsSnapshot = false;
    const connect = async (progressed: () => void): Promise<void> => {
      const restart = new AbortController();
      let ready = false;
      const onEvent = ({ id = at.eventId, data }: { id?: string | undefined; data: string }): void => {
        if (restart.signal.aborted) return;
        const event: StreamEvent = JSON.parse(data);
        progressed();
        const patches = event.type === "history_update" ? shifted(event.payload.patches, at.start) : [];
        needsSnapshot = !patches;
        if (!patches) return void restart.abort();
        ready ||= event.type === "ready";
        at = this.#position = advance(at, event, patches, id);
        listener({
          history: at.history,
          hasEarlier: at.start > 0,
          patches: event.type === "snapshot" ? undefined : patches,
          activity: ready ? at.activity : undefined,
        });
      };
      // With `until=ended` the server ends the stream, so its connection can be reused for the next request.
      const path = `${this.#path}/events${this.#query(at, oneTurn ? ["until=ended"] : [])}`;
      const call = needsSnapshot ? { path } : { path, headers: { "last-event-id": at.eventId } };
      const stop = this.#turns ? AbortSignal.any([signal, restart.signal]) : signal;
      await this.#transport
        .events(call, { signal: stop, onEvent, silenceMs: STREAM_SILENCE_MS })
        .catch((error: unknown) => {
          if (!restart.signal.aborted) throw error;
        });
      if (restart.signal.aborted) return connect(progressed);
      if (!signal.aborted)
        throw new VibeError("network", `The events of session ${this.id} broke off. Reopen it and resume.`);
    };
    await this.#transport.retrying(connect, signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
  }

  async #read(): Promise<Position> {
    return this.#moveTo(await this.#transport.json({ path: this.#path + this.#query(this.#position) }));
  }

  /** Once the first turn to read is known, it stays the same, so that indexes into the history keep their meaning. */
  #query(at?: Position, others: string[] = []): string {
    const wanted = this.#turns ? [`turns=${this.#turns}`, ...(at ? [`from=${at.start}`] : [])] : [];
    const query = [...others, ...wanted].join("&");
    return query && `?${query}`;
  }

  #moveTo({ state, running, last_event_id, history_start: start = 0 }: SessionView): Position {
    this.#position = { eventId: last_event_id, start, history: state.history, activity: { running } };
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
    case "leave":
    case "rejoin":
      throw new TypeError(`Only a server sends "${command.do}".`);
  }
}

/**
 * Adjusts the patches' indexes to a history that lacks its first `start` entries. Undefined if a patch changes one of
 * those entries, or removes the first that is held.
 */
function shifted(patches: Patch[], start: number): Patch[] | undefined {
  if (start === 0) return patches;
  const result: Patch[] = [];
  for (const patch of patches) {
    const [, , at, ...inside] = patch.path.split("/");
    const index = Number(at) - start;
    if (at === "-") result.push(patch);
    else if (index > 0 || (index === 0 && (inside.length > 0 || patch.op !== "remove")))
      result.push({ ...patch, path: ["/history", index, ...inside].join("/") });
    else return undefined;
  }
  return result;
}

function advance(at: Position, event: StreamEvent, patches: Patch[], eventId: string): Position {
  switch (event.type) {
    case "snapshot":
      return {
        eventId,
        start: event.payload.history_start ?? 0,
        history: event.payload.history,
        activity: event.payload,
      };
    case "activity":
      return { ...at, eventId, activity: event.payload };
    case "history_update":
      return { ...applyPatches(at, patches), eventId };
    default:
      return { ...at, eventId };
  }
}
