/** Which sessions a worker has in memory, and when it works on them. */

import type { Agent } from "../agent/agent.js";
import { failureOf } from "../protocol/errors.js";
import type { MakeContext } from "../session/backend.js";
import type { SessionTable } from "../stores/postgres/postgres-store.js";
import type { PostgresWriter } from "../stores/postgres/writer.js";
import type { SessionStore } from "../stores/store.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { Inbox } from "./commands.js";
import { HostedSession, isTemporary } from "./hosted-session.js";
import type { Outcome, Target } from "./workflow-types.js";

interface HostOptions {
  agents: Readonly<Record<string, Agent>>;
  table: SessionTable;
  keepMs: number;
  maxKept: number;
  makeContext: MakeContext | undefined;
  onError(error: unknown): void;
}

/** `leave` asks for the turn to be handed over, and `cancel` for it to be ended. */
export type Requests = { keeperTried: boolean; leave: AbortSignal; cancel: AbortSignal };

/** The sessions of one worker: those that it is running, and those that it keeps in case they come back. */
export class SessionHost {
  /** Names both this worker's private task queue and the channel on which it hears of commands. */
  readonly keeper: string;
  readonly inbox: Inbox;
  readonly #options: HostOptions;
  readonly #agents = new Map<string, Agent>();
  /** The writers of the sessions that are opening. The agents' store hands each to `agent.session`. */
  readonly #claimed = new Map<string, PostgresWriter>();
  /** The sessions that are being worked on, by id. The value is undefined while a session opens. */
  readonly #busy = new Map<string, HostedSession | undefined>();
  readonly #kept: KeptSessions;
  readonly #closing = new Set<Promise<void>>();
  #leaving = false;

  constructor(options: HostOptions) {
    const { table } = options;
    this.#options = options;
    this.keeper = table.database.channel(crypto.randomUUID());
    this.inbox = new Inbox(table);
    this.#kept = new KeptSessions({ ...options, close: (hosted) => this.#track(hosted.close()) });
    const store: SessionStore = {
      open: async ({ id }) => this.#claimed.get(id) as PostgresWriter,
      read: async (id) => this.#claimed.get(id)?.session,
      list: () => table.list(),
      delete: (id) => table.delete(id),
    };
    for (const [name, agent] of Object.entries(options.agents)) {
      // The agent may come from another copy of this package, whose loop alone knows its tools' errors and results.
      this.#agents.set(name, new (agent.constructor as typeof Agent)<unknown>({ ...agent.options, store }));
    }
  }

  get busyCount(): number {
    return this.#busy.size;
  }

  /** The session's target, if this worker keeps it in memory and is not working on it. */
  keptTarget(sessionId: string): Target | undefined {
    return this.#busy.has(sessionId) ? undefined : this.#kept.get(sessionId)?.target;
  }

  /** Tells a running session, or with no id all of them, to look for commands. */
  wake(sessionId: string): void {
    for (const hosted of sessionId ? [this.#busy.get(sessionId)] : this.#busy.values()) hosted?.wakeup.send();
  }

  /** Carries out the session's commands and runs its turn. Rejects if the activity should be tried again. */
  async advance(target: Target, requests: Requests): Promise<Outcome> {
    const id = target.sessionId;
    if (this.#busy.has(id)) throw new VibeError("session_locked", `Session ${id} is still running on this worker.`);
    this.#busy.set(id, undefined);
    try {
      const { waiting, ...found } = await this.inbox.peek(id);
      const resume = found.status === "running";
      if (!waiting && !resume) return found;
      const keptElsewhere = !resume && found.keeper !== null && found.keeper !== this.keeper;
      if (keptElsewhere && !requests.keeperTried) return { status: "running", keeper: found.keeper };
      const hosted = await this.#takeUp(target).catch(async (cause: unknown) => {
        const error = failureOf(cause);
        if (!isTemporary(error)) await this.inbox.refuseAll(id, error);
        if (isTemporary(error) || resume) throw cause;
      });
      return hosted ? await this.#attend(id, hosted, resume, requests) : found;
    } finally {
      this.#busy.delete(id);
    }
  }

  /** Hands every running turn over after its current step, and closes the sessions that it keeps. */
  leaveAll(): void {
    this.#leaving = true;
    for (const hosted of this.#busy.values()) hosted?.leave();
    this.#kept.closeAll();
  }

  /** Gives up the sessions that are still running. */
  abandonAll(): void {
    for (const hosted of this.#busy.values()) if (hosted) this.#track(hosted.abandon());
  }

  /** Waits for the sessions that are closing. */
  async closed(): Promise<void> {
    await Promise.all(this.#closing);
  }

  async #attend(id: string, hosted: HostedSession, resume: boolean, { leave, cancel }: Requests): Promise<Outcome> {
    this.#busy.set(id, hosted);
    if (this.#leaving) this.#track(hosted.abandon());
    const stops = [onAbort(leave, () => hosted.leave()), onAbort(cancel, () => this.#track(hosted.cancel()))];
    try {
      const status = await hosted.attend({ resume });
      if (hosted.mustClose) {
        await this.#track(hosted.close());
        return { status, keeper: null };
      }
      this.#kept.add(id, hosted);
      return { status, keeper: this.keeper };
    } catch (error) {
      this.#track(hosted.abandon());
      throw error;
    } finally {
      for (const stop of stops) stop();
    }
  }

  async #takeUp(target: Target): Promise<HostedSession> {
    const kept = this.#kept.take(target.sessionId);
    if (kept && (await this.#tryToTakeUp(kept))) return kept;
    const opened = await this.#open(target);
    if (await this.#tryToTakeUp(opened)) return opened;
    throw new VibeError("session_locked", `Session ${target.sessionId} was opened elsewhere.`);
  }

  async #tryToTakeUp(hosted: HostedSession): Promise<boolean> {
    let taken = false;
    try {
      taken = await hosted.takeUp();
      return taken;
    } finally {
      if (!taken) await this.#track(hosted.close());
    }
  }

  async #open(target: Target): Promise<HostedSession> {
    const { agent: name, sessionId: id } = target;
    const agent = this.#agents.get(name) as Agent;
    const writer = await this.#options.table.claim(id);
    const { inputs, metadata } = writer.session;
    const imported = writer.unscreened && { inputs, metadata, history: writer.unscreened };
    writer.unscreened = undefined;
    this.#claimed.set(id, writer);
    try {
      const hosted = await HostedSession.open(agent.session({ id, ...imported }), {
        target,
        writer,
        inbox: this.inbox,
        keeper: this.keeper,
        makeContext: this.#options.makeContext,
      });
      writer.onFenced = () => {
        if (this.#kept.get(id) === hosted) this.#kept.take(id);
        this.#track(hosted.abandon());
      };
      return hosted;
    } catch (error) {
      await writer.close();
      throw error;
    } finally {
      this.#claimed.delete(id);
    }
  }

  #track(work: Promise<void>): Promise<void> {
    const tracked = work.catch(this.#options.onError).finally(() => this.#closing.delete(tracked));
    this.#closing.add(tracked);
    return tracked;
  }
}

interface KeepingOptions {
  keepMs: number;
  maxKept: number;
  close(hosted: HostedSession): void;
}

/** Idle and parked sessions whose connections and sandboxes stay open, in case they come back. */
class KeptSessions {
  readonly #options: KeepingOptions;
  /** Longest idle first. */
  readonly #kept = new Map<string, { hosted: HostedSession; timer: NodeJS.Timeout }>();

  constructor(options: KeepingOptions) {
    this.#options = options;
  }

  get(id: string): HostedSession | undefined {
    return this.#kept.get(id)?.hosted;
  }

  add(id: string, hosted: HostedSession): void {
    const { keepMs, maxKept } = this.#options;
    const [longestIdle] = this.#kept.keys();
    if (longestIdle && this.#kept.size >= maxKept) this.#close(longestIdle);
    this.#kept.set(id, { hosted, timer: setTimeout(() => this.#close(id), keepMs) });
  }

  /** Removes a session, which the caller must then close. */
  take(id: string): HostedSession | undefined {
    const kept = this.#kept.get(id);
    clearTimeout(kept?.timer);
    this.#kept.delete(id);
    return kept?.hosted;
  }

  closeAll(): void {
    for (const id of this.#kept.keys()) this.#close(id);
  }

  #close(id: string): void {
    this.#options.close(this.take(id) as HostedSession);
  }
}

type HeadStart = { outcome: Promise<Outcome>; leave: AbortController; cancel: AbortController };

/**
 * Begins work on a kept session while its activity is still on its way through Temporal, which is most of a turn's
 * overhead. A client asks for this only once it has woken the workflow, so an activity is sure to follow and take over.
 */
export class HeadStarts {
  readonly #host: SessionHost;
  readonly #maxTurns: number;
  readonly #begun = new Map<string, HeadStart>();

  constructor(host: SessionHost, maxTurns: number) {
    this.#host = host;
    this.#maxTurns = maxTurns;
  }

  begin(sessionId: string): void {
    const target = this.#host.keptTarget(sessionId);
    if (!target || this.#host.busyCount >= this.#maxTurns) return;
    const [leave, cancel] = [new AbortController(), new AbortController()];
    const outcome = this.#host
      .advance(target, { keeperTried: true, leave: leave.signal, cancel: cancel.signal })
      .finally(() => this.#begun.delete(sessionId));
    // After a failure, the activity finds the work undone and tries it again.
    outcome.catch(() => {});
    this.#begun.set(sessionId, { outcome, leave, cancel });
  }

  /** Does the work of an activity, by taking over a head start if there is one. */
  async advance(target: Target, requests: Requests): Promise<Outcome> {
    const begun = this.#begun.get(target.sessionId);
    if (!begun) return this.#host.advance(target, requests);
    for (const request of ["leave", "cancel"] as const) onAbort(requests[request], () => begun[request].abort());
    const outcome = await begun.outcome;
    // The head start may have looked for commands before this activity's command was posted, so look once more.
    return outcome.status === "running" ? outcome : this.advance(target, requests);
  }

  async finished(): Promise<void> {
    await Promise.allSettled(Array.from(this.#begun.values(), ({ outcome }) => outcome));
  }
}
