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
  readonly #countByOwner = new Map<string, number>();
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
    this.#makeRoom(session.labels);
    this.#members.add(session);
    this.#count(session.labels.owner, 1);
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
    if (this.#members.delete(session)) this.#count(session.labels.owner, -1);
  }

  #makeRoom({ owner, alias }: Labels): void {
    const { maxOpenSessions, maxOpenSessionsPerCaller } = this.#limits;
    const isNamedCaller = alias !== undefined;
    if (isNamedCaller && (this.#countByOwner.get(owner) ?? 0) >= maxOpenSessionsPerCaller)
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

  #count(owner: string, change: number): void {
    const count = (this.#countByOwner.get(owner) ?? 0) + change;
    if (count > 0) this.#countByOwner.set(owner, count);
    else this.#countByOwner.delete(owner);
  }
}
