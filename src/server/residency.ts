import { LONGEST_TIMER_MS } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import type { Labels } from "./labels.js";
import type { OpenSession } from "./open-session.js";
import type { Limits } from "./options.js";

/** Holds the sessions in memory to the limits, and names those that should leave. */
export class Residency {
  readonly #limits: Limits;
  readonly #evict: (session: OpenSession) => void;
  readonly #members = new Set<OpenSession>();
  readonly #byOwner = new Map<string, Set<OpenSession>>();
  readonly #running = new Set<OpenSession>();
  /** Longest idle first. */
  readonly #idle = new Map<OpenSession, NodeJS.Timeout>();

  /** `evict` may find the session in use again, and leave it. */
  constructor(limits: Limits, evict: (session: OpenSession) => void) {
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
  admit(session: OpenSession): void {
    this.makeRoomForText(session.labels, 0);
    this.#makeRoom(session.labels);
    this.#members.add(session);
    const { owner } = session.labels;
    this.#byOwner.set(owner, (this.#byOwner.get(owner) ?? new Set()).add(session));
  }

  /** Call it when `running` or `idle` may have changed. */
  update(session: OpenSession): void {
    if (!this.#members.has(session)) return;
    const { idleMs, sandboxIdleMs } = this.#limits;
    if (session.running) this.#running.add(session);
    else this.#running.delete(session);
    this.#stopTimer(session);
    if (!session.idle) return;
    const afterMs = Math.min(session.hasOpenSandbox ? sandboxIdleMs : idleMs, LONGEST_TIMER_MS);
    this.#idle.set(session, setTimeout(this.#evict, afterMs, session).unref());
  }

  remove(session: OpenSession): void {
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
      if (owned.has(session) && !fits() && owned.delete(session)) this.#evict(session);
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

  /** The one that has been idle longest goes, though any with no sandbox to lose goes first. */
  #evictOne(limit: keyof Limits, owner?: string): void {
    const idle = Array.from(this.#idle.keys()).filter(({ labels }) => owner === undefined || labels.owner === owner);
    const chosen = idle.find(({ hasOpenSandbox }) => !hasOpenSandbox) ?? idle[0];
    if (!chosen) {
      const remedy = `Try again later, or raise limits.${limit}.`;
      throw new VibeError("rate_limited", `${this.#limits[limit]} sessions are in use. ${remedy}`);
    }
    this.#evict(chosen);
  }

  #stopTimer(session: OpenSession): void {
    clearTimeout(this.#idle.get(session));
    this.#idle.delete(session);
  }
}
