/** Which sessions the server has in memory, and how much of it each caller may take. */

import { alreadyExists, idTaken, noSuchSession } from "../protocol/errors.js";
import { isUnfinished, turnState } from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { Backend, BackendOpening } from "../session/backend.js";
import { SESSION_ID } from "../session/options.js";
import type { SessionView } from "../session/server-wire.js";
import { refuseChangedInputs } from "../stores/store.js";
import { LONGEST_TIMER_MS, queuesByKey } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { isObject, type JsonObject } from "../support/json.js";
import { type Address, type KnownSession, type Labels, publicIdOf } from "./access.js";
import { charsOf, PIECE_CHARS, type Replacer } from "./event-stream.js";
import { HttpError } from "./failures.js";
import { latestOf, type Wanted } from "./latest-turns.js";
import type { OpenRequests } from "./open-requests.js";
import type { Limits } from "./options.js";
import { ServedSession, storedEventId } from "./served-session.js";

type Creation = {
  inputs: JsonObject;
  /** The part of `inputs` that the caller asked for, which an existing session must have too. */
  requested?: JsonObject | undefined;
  history?: readonly HistoryEntry[] | undefined;
};
type SessionsOptions = {
  backend: Backend;
  limits: Limits;
  requests: OpenRequests;
  replacer: Replacer;
  onError(error: unknown): void;
  /** A turn has ended, parked or failed. */
  onStop(session: ServedSession): void;
};

/**
 * How many stored sessions one caller may be reading at once. A session's size is not known until it is read, so the
 * caller can exceed its share by this many sessions.
 */
const READS_PER_CALLER = 4;

/** Opens, copies, closes and deletes sessions for their owners, one operation at a time for each id. */
export class Sessions {
  readonly #options: SessionsOptions;
  readonly #quotas: SessionQuotas;
  readonly #open = new Map<string, ServedSession>();
  readonly #inSessionQueue = queuesByKey(1);
  readonly #inOwnerQueue = queuesByKey(READS_PER_CALLER);
  #draining = false;

  constructor(options: SessionsOptions) {
    this.#options = options;
    this.#quotas = new SessionQuotas(options.limits, (session) => this.#evict(session));
  }

  peek(id: string): ServedSession | undefined {
    return this.#open.get(id);
  }

  /** Runs `work` on the owner's session. With `creation`, a session that does not exist is made. */
  async use<T>(address: Address, work: (session: ServedSession) => T, creation?: Creation): Promise<Awaited<T>> {
    const { session, release } = await this.#inSessionQueue(address.id, async () => {
      const session = await (creation ? this.#createOrReopen(address, creation) : this.#reopen(address));
      return { session, release: session.hold() };
    });
    try {
      await session.backend.catchUp?.();
      return await work(session);
    } finally {
      release();
    }
  }

  /**
   * Reads the latest turns from the end of the stored session, since opening it would read it all. Resolves with
   * undefined if it must be opened after all, as when it has an unfinished turn, which may be running in another
   * process.
   */
  async viewUnopened(address: Address, { turns, from }: Wanted): Promise<SessionView | undefined> {
    const { id } = address;
    const { backend } = this.#options;
    if (turns === undefined || !backend.historyEnd) return undefined;
    return this.#inSessionQueue(id, async () => {
      if (this.#open.has(id)) return undefined;
      const known = ownedAt(address, await this.#find(id));
      // Reading one turn more than is wanted shows whether there are earlier ones.
      const end = await this.#read(known, async () => backend.historyEnd?.(id, turns + 1));
      if (!end || isUnfinished(end.history) || (from !== undefined && from <= end.start)) return undefined;
      const { history, history_start = 0 } = latestOf(end.history, { turns, from: from && from - end.start });
      return {
        id: publicIdOf(known),
        state: turnState(history),
        history_start: end.start + history_start,
        running: false,
        last_event_id: storedEventId(end.history, end.start),
      };
    });
  }

  /** Stores a copy of `source`, unless the same request has done so already. */
  fork(source: ServedSession, copy: Address, before: string | undefined): Promise<void> {
    const { id, labels } = copy;
    return this.#inSessionQueue(id, async () => {
      const existing = (await this.#find(id))?.labels;
      if (!existing) return source.backend.fork({ id, before, metadata: labels });
      if (existing.owner !== labels.owner || !isRepeat(existing, labels)) throw idTaken(publicIdOf(copy));
    });
  }

  /** Deletes a session without opening it, so that a damaged one can be deleted too. */
  delete(address: Address): Promise<void> {
    const { id } = address;
    return this.#inSessionQueue(id, async () => {
      const known = await this.#find(id);
      // A store that has dropped a session refuses its id until that is deleted.
      if (!known && SESSION_ID.test(id)) await this.#options.backend.delete(id);
      ownedAt(address, known);
      const open = this.#open.get(id);
      if (open) {
        // Cancelled first, so that its readers see the turn end. If that fails, the backend's `delete` tries again,
        // unless no worker answered, which would only double the wait.
        await open.backend.ask({ do: "cancel" }).catch((error) => {
          if (error?.code === "unavailable") throw error;
        });
        await this.#close(open);
      }
      await this.#options.backend.delete(id);
    });
  }

  get draining(): boolean {
    return this.#draining;
  }

  get canAdmitTurn(): boolean {
    return !this.#draining && this.#quotas.hasRoomForTurn;
  }

  /** Throws unless another turn may start now. */
  admitTurn(): void {
    if (this.canAdmitTurn) return;
    this.#refuseIfDraining();
    const { maxTurns } = this.#options.limits;
    throw new VibeError("rate_limited", `${maxTurns} turns are running. Try again later, or raise limits.maxTurns.`);
  }

  /**
   * Throws unless the session's owner has room in memory for `body`. A small answer always fits, so that a turn can
   * end, but prompts add up however small they are.
   */
  admitText({ labels }: ServedSession, body: unknown): void {
    const chars = charsOf(body);
    if (chars <= PIECE_CHARS && !(isObject(body) && "prompt" in body)) return;
    this.#options.requests.checkUnread(labels.owner);
    this.#quotas.makeRoomForText(labels, chars);
  }

  async drain(graceMs: number): Promise<void> {
    const { backend, onError } = this.#options;
    // A session stays within reach while it closes, since its turn may need an answer in order to end.
    const close = async (session: ServedSession): Promise<void> => {
      this.#quotas.remove(session);
      await session.close(Math.min(graceMs, LONGEST_TIMER_MS)).finally(() => this.#open.delete(session.id));
      if (session.labels.task) await backend.delete(session.id);
    };
    this.#draining = true;
    await this.#inSessionQueue.finished();
    await Promise.all(Array.from(this.#open.values(), (session) => close(session).catch(onError)));
  }

  async #find(id: string): Promise<KnownSession | undefined> {
    const open = this.#open.get(id);
    if (open) return open;
    const header = SESSION_ID.test(id) ? await this.#options.backend.find(id) : undefined;
    return header && { id, labels: header.metadata as Labels, inputs: header.inputs };
  }

  async #reopen(address: Address): Promise<ServedSession> {
    return this.#loadStored(ownedAt(address, await this.#find(address.id)));
  }

  async #createOrReopen(address: Address, { inputs, requested = {}, history }: Creation): Promise<ServedSession> {
    const { id, labels } = address;
    const known = await this.#find(id);
    if (!known) return this.#load({ id, labels, inputs }, { id, inputs, history, metadata: labels });
    if (known.labels.owner !== labels.owner) throw idTaken(publicIdOf(address));
    if (!isRepeat(known.labels, labels)) {
      if (history?.length) throw alreadyExists(publicIdOf(known));
      refuseChangedInputs(publicIdOf(known), known.inputs, inputs, Object.keys(requested));
    }
    return this.#loadStored(known);
  }

  async #loadStored(known: KnownSession): Promise<ServedSession> {
    return known instanceof ServedSession ? known : this.#read(known, () => this.#load(known, { id: known.id }));
  }

  /** Runs `read` in its owner's queue. The holder of the token, whose sessions have no alias, does not queue. */
  #read<T>({ labels }: Address, read: () => Promise<T>): Promise<T> {
    return labels.alias === undefined ? read() : this.#inOwnerQueue(labels.owner, read);
  }

  async #load(known: KnownSession, opening: BackendOpening): Promise<ServedSession> {
    this.#refuseIfDraining();
    const { backend, replacer, onStop } = this.#options;
    const session = new ServedSession(known, replacer, {
      onChange: () => (session.deleted ? this.#evict(session) : this.#quotas.update(session)),
      onStop: () => onStop(session),
    });
    this.#quotas.admit(session);
    try {
      await session.open(backend, opening);
    } catch (error) {
      this.#quotas.remove(session);
      throw error;
    }
    this.#open.set(session.id, session);
    return session;
  }

  #evict(session: ServedSession): void {
    this.#inSessionQueue(session.id, async () => {
      const isOurs = this.#open.get(session.id) === session && !this.#draining;
      if (isOurs && (session.idle || session.deleted)) await this.#close(session);
    }).catch(this.#options.onError);
  }

  #close(session: ServedSession): Promise<void> {
    this.#quotas.remove(session);
    this.#open.delete(session.id);
    return session.close(0);
  }

  #refuseIfDraining(): void {
    if (this.#draining) throw new HttpError(503, "unavailable", "The server is shutting down. Try again shortly.");
  }
}

/** Another owner's session is refused as if there were none. */
function ownedAt(address: Address, known: KnownSession | undefined): KnownSession {
  if (known?.labels.owner === address.labels.owner) return known;
  throw noSuchSession(publicIdOf(address));
}

function isRepeat(first: Labels, again: Labels): boolean {
  return first.creation_key !== undefined && first.creation_key === again.creation_key;
}

/** Keeps the sessions in memory within the limits, and chooses which ones to evict. */
class SessionQuotas {
  readonly #limits: Limits;
  readonly #evict: (session: ServedSession) => void;
  readonly #members = new Set<ServedSession>();
  readonly #byOwner = new Map<string, Set<ServedSession>>();
  readonly #running = new Set<ServedSession>();
  /** Longest idle first. */
  readonly #idle = new Map<ServedSession, NodeJS.Timeout>();

  /** `evict` is only a request: a session that is in use again by then stays open. */
  constructor(limits: Limits, evict: (session: ServedSession) => void) {
    this.#limits = limits;
    this.#evict = (session) => {
      this.#stopTimer(session);
      evict(session);
    };
  }

  get hasRoomForTurn(): boolean {
    return this.#running.size < this.#limits.maxTurns;
  }

  /** Counts a session that is about to open. Throws if there is no room, and none can be made. */
  admit(session: ServedSession): void {
    this.makeRoomForText(session.labels, 0);
    this.#makeRoom(session.labels);
    this.#members.add(session);
    const { owner } = session.labels;
    this.#byOwner.set(owner, (this.#byOwner.get(owner) ?? new Set()).add(session));
  }

  /** Call it when `running` or `idle` may have changed. */
  update(session: ServedSession): void {
    if (!this.#members.has(session)) return;
    const { idleMs, sandboxIdleMs } = this.#limits;
    if (session.running) this.#running.add(session);
    else this.#running.delete(session);
    this.#stopTimer(session);
    if (!session.idle) return;
    const afterMs = Math.min(session.hasOpenSandbox ? sandboxIdleMs : idleMs, LONGEST_TIMER_MS);
    this.#idle.set(session, setTimeout(this.#evict, afterMs, session).unref());
  }

  remove(session: ServedSession): void {
    this.#stopTimer(session);
    this.#running.delete(session);
    this.#members.delete(session);
    const owned = this.#byOwner.get(session.labels.owner);
    if (owned?.delete(session) && owned.size === 0) this.#byOwner.delete(session.labels.owner);
  }

  /** Closes a caller's idle sessions until `chars` more fit in its share. Throws if those in use leave no room. */
  makeRoomForText({ owner, alias }: Labels, chars: number): void {
    if (alias === undefined) return;
    const { maxCharsPerCaller } = this.#limits;
    const owned = new Set(this.#byOwner.get(owner));
    const fits = (): boolean =>
      [...owned].reduce((sum, { feed }) => sum + feed.historyChars, chars) <= maxCharsPerCaller;
    for (const { feed } of owned) feed.flush();
    if (fits()) return;
    for (const { feed } of owned) feed.measure();
    for (const session of [...this.#idle.keys()]) {
      if (!owned.has(session) || fits()) continue;
      owned.delete(session);
      this.#evict(session);
    }
    if (fits()) return;
    const problem = `Your sessions in use hold over ${maxCharsPerCaller} characters.`;
    throw new VibeError("rate_limited", `${problem} Try again later, or raise limits.maxCharsPerCaller.`);
  }

  #makeRoom({ owner, alias }: Labels): void {
    const { maxOpenSessions, maxOpenSessionsPerCaller } = this.#limits;
    const isNamedCaller = alias !== undefined;
    if (isNamedCaller && (this.#byOwner.get(owner)?.size ?? 0) >= maxOpenSessionsPerCaller)
      this.#evictOne("maxOpenSessionsPerCaller", owner);
    else if (this.#members.size >= maxOpenSessions) this.#evictOne("maxOpenSessions");
  }

  /** Evicts the session that has been idle longest, preferring one without an open sandbox. Throws if none is idle. */
  #evictOne(limit: keyof Limits, owner?: string): void {
    const idle = Array.from(this.#idle.keys()).filter(({ labels }) => owner === undefined || labels.owner === owner);
    const chosen = idle.find(({ hasOpenSandbox }) => !hasOpenSandbox) ?? idle[0];
    if (!chosen) {
      const remedy = `Try again later, or raise limits.${limit}.`;
      throw new VibeError("rate_limited", `${this.#limits[limit]} sessions are in use. ${remedy}`);
    }
    this.#evict(chosen);
  }

  #stopTimer(session: ServedSession): void {
    clearTimeout(this.#idle.get(session));
    this.#idle.delete(session);
  }
}
