/**
 * A session that several replicas may have open. The one that holds the store's claim runs it, and the others follow
 * its events. A command for a running turn goes to the holder. Any other command moves the session to the replica that
 * got it, since only that one has the request that a context is made from. The claim alone decides who writes, so a
 * lost or late message can delay a caller but cannot harm the record.
 */

import type { BackgroundSession } from "../agent/background-session.js";
import { failureOf, idTaken, noSuchSession } from "../protocol/errors.js";
import { lastOpening, statusOf } from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { BackendOpening, BackendSession, Command, Results, SessionEvent } from "../session/backend.js";
import type { SessionStore, StoredSession } from "../stores/store.js";
import { oneAtATime } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { type Member, type News, PATIENCE_MS, type Replicas, type SessionQuestion } from "./replicas.js";

type Listener = (event: SessionEvent) => void;

export interface Sharing {
  store: SessionStore;
  replicas: Replicas;
  /** Rejects with `session_locked` while another process holds the session. */
  claim(opening: BackendOpening, listener: Listener): Promise<BackgroundSession>;
  /** Whether a turn whose replica has gone goes on by itself. */
  resumes: boolean;
  onError(error: unknown): void;
}

/** How often a follower checks that the holder lives, and how long a holder keeps a follower that does not. */
const CHECK_MS = 1000;
const SUBSCRIPTION_MS = 15_000;
/** Two replicas that both want the session can take it from each other. */
const ATTEMPTS = 4;

export class SharedSession implements BackendSession, Member {
  readonly #id: string;
  readonly #sharing: Sharing;
  readonly #listener: Listener;
  /** Set while this replica holds the session. */
  #held: BackgroundSession | undefined;
  readonly #followers = new Map<string, { address: string; sent: number; seenAt: number }>();
  /** The holder's address, while this replica follows it. */
  #holder: string | undefined;
  #subscription = newSubscription();
  /** While no holder answers, readers are given the stored history. This is the version that they were last given. */
  #shownVersion: string | undefined;
  #running = false;
  #hasRun = false;
  #commandsUnderWay = 0;
  #isOver = false;
  #timer: NodeJS.Timeout | undefined;
  /** Claiming, following and letting go happen one at a time. */
  readonly #oneAtATime = oneAtATime();
  #nextCheck: Promise<void> | undefined;
  #claiming: Promise<boolean> | undefined;
  /**
   * What `countFreezes()` was when this replica last knew that its claim held. If the count has risen since, the claim
   * may have run out. Undefined once another replica says that it holds the session.
   */
  #freezesWhenSure: number | undefined;
  #checkingClaim: Promise<void> | undefined;

  static async open(opening: BackendOpening, listener: Listener, sharing: Sharing): Promise<SharedSession> {
    const session = new SharedSession(opening.id, listener, sharing);
    await sharing.replicas.connected();
    sharing.replicas.members.set(opening.id, session);
    try {
      await session.#oneAtATime(() => session.#begin(opening));
      return session;
    } catch (error) {
      await session.close(0);
      throw error;
    }
  }

  private constructor(id: string, listener: Listener, sharing: Sharing) {
    this.#id = id;
    this.#listener = listener;
    this.#sharing = sharing;
  }

  get runsHere(): boolean {
    return this.#held !== undefined && this.#running;
  }

  /** Finds the holder, or becomes it. Requests that come together share one check. */
  catchUp(): Promise<void> | undefined {
    if (this.#held) {
      if (this.#freezesWhenSure !== this.#sharing.replicas.countFreezes())
        this.#checkingClaim ??= this.#letGoIfReplaced(this.#held).finally(() => (this.#checkingClaim = undefined));
      return this.#checkingClaim?.then(() => this.catchUp());
    }
    this.#nextCheck ??= this.#oneAtATime(async () => {
      this.#nextCheck = undefined;
      if (this.#held || this.#isOver || (this.#holder && (await this.#follow(this.#holder)))) return;
      if (await this.#takeOver()) this.#resumeIfCutShort();
      else if (!this.#isOver && !(await this.#follow(undefined))) this.#showStored(await this.#read());
    }).finally(() => this.#checkLater());
    return this.#nextCheck;
  }

  async ask<C extends Command>(given: C, request?: Request): Promise<Results[C["do"]]> {
    // With a key, a prompt can be sent again when its reply was lost.
    const command: Command = "prompt" in given ? { ...given, key: given.key ?? crypto.randomUUID() } : given;
    const question = { session: this.#id, do: "ask", command } as const;
    return (await this.#carryOut(question, request)) as Results[C["do"]];
  }

  async fork(copy: Parameters<BackendSession["fork"]>[0]): Promise<void> {
    await this.#carryOut({ session: this.#id, do: "fork", copy });
  }

  async close(graceMs: number): Promise<void> {
    const { replicas } = this.#sharing;
    this.#isOver = true;
    clearTimeout(this.#timer);
    await this.#oneAtATime(() => {});
    try {
      await this.#held?.close(graceMs);
    } finally {
      if (replicas.members.get(this.#id) === this) replicas.members.delete(this.#id);
      for (const { address } of this.#followers.values()) replicas.tell(address, { session: this.#id, holder: null });
    }
  }

  async answer(question: SessionQuestion, from: string): Promise<unknown> {
    // The other replica may be asking because it found the session locked by a claim that is still being set up here.
    if (this.#claiming) await this.#claiming.catch(() => {});
    const held = this.#held;
    if (!held) return undefined;
    if (question.do === "confirm")
      return (!this.#checkingClaim && this.#freezesWhenSure === this.#sharing.replicas.countFreezes()) || undefined;
    if (question.do === "follow") return this.#subscribe(held, question.subscription, from);
    const isIdle = !this.#running && this.#commandsUnderWay === 0;
    if (question.do === "ask" && isIdle) return this.#letGo().then(() => "released");
    return this.#carryOutHere(held, question).then((result) => ({ result }));
  }

  hear(news: News): void {
    if (this.#isOver) return;
    if ("holder" in news) {
      if (this.#held) this.#freezesWhenSure = undefined;
      else this.#holder = news.holder ?? undefined;
      this.#check();
      return;
    }
    if (this.#held) return;
    // Number 0 is a snapshot, with which a new holder starts the count again.
    const { subscription, number, event } = news;
    if (subscription !== this.#subscription.id || (number > 0 && number !== this.#subscription.heard)) return;
    this.#subscription.heard = number + 1;
    this.#shownVersion = undefined;
    this.#emit(event);
  }

  async forget(): Promise<void> {
    this.#isOver = true;
    await this.#oneAtATime(() => {});
    await this.#held?.ask({ do: "cancel" }).catch(() => {});
    await this.#letGo();
    this.#endAsDeleted();
  }

  async #begin(opening: BackendOpening): Promise<void> {
    if (await this.#claim(opening)) return;
    const stored = await this.#sharing.store.read(this.#id);
    if (!stored) throw stillLocked(this.#id);
    // Another replica may have created it this instant, for another owner.
    if (opening.metadata && opening.metadata.owner !== stored.metadata.owner) throw idTaken(this.#id);
    if (!(await this.#follow(undefined))) this.#showStored(stored);
    this.#checkLater();
  }

  async #carryOut(question: SessionQuestion & { do: "ask" | "fork" }, request?: Request): Promise<unknown> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      if (this.#held) return this.#carryOutHere(this.#held, question, request);
      const reply = this.#holder && (await this.#sharing.replicas.ask(this.#holder, question, PATIENCE_MS.command));
      if (reply && reply.value !== "released") return (reply.value as { result: unknown }).result;
      await (reply ? this.#oneAtATime(() => this.#takeOver()) : this.catchUp());
    }
    throw stillLocked(this.#id);
  }

  async #carryOutHere(
    held: BackgroundSession,
    question: SessionQuestion & { do: "ask" | "fork" },
    request?: Request,
  ): Promise<unknown> {
    this.#commandsUnderWay++;
    try {
      return await (question.do === "ask" ? held.ask(question.command, request) : held.fork(question.copy));
    } catch (error) {
      if (question.do === "ask" && isLocked(error) && this.#held === held) await this.#letGo();
      throw error;
    } finally {
      this.#commandsUnderWay--;
    }
  }

  /** Resolves with false if another process holds the session. */
  #claim(opening: BackendOpening): Promise<boolean> {
    this.#claiming = this.#tryToClaim(opening).finally(() => (this.#claiming = undefined));
    return this.#claiming;
  }

  async #tryToClaim(opening: BackendOpening): Promise<boolean> {
    let held: BackgroundSession | undefined;
    const hearHeld: Listener = (event) => {
      if (this.#held !== held) return;
      // This replica was taken for dead, and the turn goes on in another.
      if (event.type === "activity" && event.payload.error?.code === "session_locked")
        this.#letGo().catch(this.#sharing.onError);
      else this.#emit(event);
    };
    try {
      held = await this.#sharing.claim(opening, hearHeld);
    } catch (error) {
      if (isLocked(error)) return false;
      throw error;
    }
    this.#held = held;
    this.#freezesWhenSure = this.#sharing.replicas.countFreezes();
    this.#holder = this.#shownVersion = undefined;
    this.#emit({ type: "snapshot", payload: { history: held.history, running: false } });
    return true;
  }

  async #takeOver(): Promise<boolean> {
    const { replicas } = this.#sharing;
    if (this.#held || this.#isOver) return false;
    this.#holder = undefined;
    // Claiming a session that has been deleted would create it again.
    await this.#read();
    if (!(await this.#claim({ id: this.#id }))) return false;
    replicas.tell(undefined, { session: this.#id, holder: replicas.address });
    return true;
  }

  #resumeIfCutShort(): void {
    const held = this.#held as BackgroundSession;
    if (this.#sharing.resumes && this.#hasRun && statusOf(held.history, false) === "interrupted")
      held.ask({ do: "resume" }).catch(this.#sharing.onError);
  }

  /**
   * Checks whether another replica has taken the session while this one stood still. Otherwise it would find out only
   * at its next write, and serve stale reads until then.
   */
  async #letGoIfReplaced(held: BackgroundSession): Promise<void> {
    const { replicas, store } = this.#sharing;
    this.#freezesWhenSure = replicas.countFreezes();
    const before = this.#running ? undefined : versionOf(held.history);
    const stored = await store.read(this.#id);
    const isQuiet = !this.#running && this.#commandsUnderWay === 0 && before === versionOf(held.history);
    const isReplaced =
      (isQuiet && (!stored || versionOf(stored.history) !== before)) ||
      (await replicas.ask(undefined, { session: this.#id, do: "confirm" }, PATIENCE_MS.signOfLife));
    if (isReplaced && this.#held === held && !this.#isOver) await this.#letGo();
  }

  #letGo(): Promise<void> {
    const held = this.#held;
    this.#held = undefined;
    this.#followers.clear();
    this.#subscription = newSubscription();
    return this.#oneAtATime(async () => held?.close(0)).finally(() => this.#checkLater());
  }

  /**
   * Subscribes to the holder's events, and resolves with false if no holder replies. The reply is the number of events
   * sent so far. If one of them was lost, this subscribes afresh.
   */
  async #follow(holder: string | undefined): Promise<boolean> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const question = { session: this.#id, do: "follow", subscription: this.#subscription.id } as const;
      const reply = await this.#sharing.replicas.ask(holder, question, PATIENCE_MS.signOfLife);
      this.#holder = reply?.from;
      if (!reply) return false;
      if ((reply.value as number) <= this.#subscription.heard) return true;
      this.#subscription = newSubscription();
    }
    return false;
  }

  #subscribe(held: BackgroundSession, subscription: string, address: string): number {
    const follower = this.#followers.get(subscription) ?? { address, sent: 0, seenAt: 0 };
    for (const [id, other] of this.#followers) if (other.address === address) this.#followers.delete(id);
    this.#followers.set(subscription, follower);
    follower.seenAt = Date.now();
    if (follower.sent === 0) {
      const event: SessionEvent = { type: "snapshot", payload: { history: held.history, running: this.#running } };
      this.#sharing.replicas.tell(address, { session: this.#id, subscription, number: follower.sent++, event });
    }
    return follower.sent;
  }

  /** While the holder is silent, such as a dead one whose claim has yet to run out, readers get what is stored. */
  #showStored({ history }: StoredSession): void {
    const version = versionOf(history);
    if (version === this.#shownVersion) return;
    this.#shownVersion = version;
    this.#subscription = newSubscription();
    this.#emit({ type: "snapshot", payload: { history, running: statusOf(history, false) === "interrupted" } });
  }

  async #read(): Promise<StoredSession> {
    const stored = await this.#sharing.store.read(this.#id);
    if (stored) return stored;
    this.#endAsDeleted();
    throw noSuchSession(this.#id);
  }

  #endAsDeleted(): void {
    this.#isOver = true;
    this.#emit({ type: "activity", payload: { running: false, error: failureOf(noSuchSession(this.#id)) } });
  }

  #emit(event: SessionEvent): void {
    if (event.type === "activity" || event.type === "snapshot") this.#running = event.payload.running;
    this.#hasRun ||= this.#running;
    for (const [subscription, follower] of this.#followers) {
      const { address, seenAt } = follower;
      if (Date.now() - seenAt > SUBSCRIPTION_MS) this.#followers.delete(subscription);
      else this.#sharing.replicas.tell(address, { session: this.#id, subscription, number: follower.sent++, event });
    }
    this.#listener(event);
  }

  #checkLater(): void {
    clearTimeout(this.#timer);
    if (!this.#held && !this.#isOver) this.#timer = setTimeout(() => this.#check(), CHECK_MS).unref();
  }

  #check(): void {
    this.catchUp()?.catch((error: unknown) => this.#isOver || this.#sharing.onError(error));
  }
}

/** A text that differs between any two states of a history. */
function versionOf(history: readonly HistoryEntry[]): string {
  return JSON.stringify([history.length, history.at(-1), lastOpening(history)?.annotations]);
}

/** `heard` counts the holder's events that have arrived. */
function newSubscription(): { id: string; heard: number } {
  return { id: crypto.randomUUID(), heard: 0 };
}

function isLocked(error: unknown): boolean {
  return failureOf(error).code === "session_locked";
}

function stillLocked(id: string): VibeError {
  return new VibeError("session_locked", `Session ${id} is open in a process that does not answer. Try again shortly.`);
}
