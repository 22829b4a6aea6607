/** How servers that share a store talk to each other, through the store's mailbox. Any message may be lost. */

import { errorFrom, type RelayedFailure, relayed } from "../models/model.js";
import type { BackendSession, Command, SessionEvent } from "../session/backend.js";
import type { Mailbox, SessionStore } from "../stores/store.js";
import { sleep } from "../support/async.js";

/** What one replica can ask of the one that holds a session. */
export type SessionQuestion = { session: string } & (
  | { do: "follow"; subscription: string }
  /** Asks whether any replica holds the session. Only one that is sure of its claim answers. */
  | { do: "confirm" }
  | { do: "ask"; command: Command }
  | { do: "fork"; copy: Parameters<BackendSession["fork"]>[0] }
);
/** What every replica answers. `forget` is for a session that is about to be deleted. */
type CommonQuestion = { do: "listRunning" } | { do: "forget"; session: string };

/** What needs no answer: an event of a subscription, or that a session has a new holder or none. */
export type News = { session: string } & (
  | { subscription: string; number: number; event: SessionEvent }
  | { holder: string | null }
);

/**
 * `re` is the question's id. A reply with neither a value nor an error says that the replica does not hold the session.
 */
type Reply = { re: number; value?: unknown; error?: RelayedFailure };
type Message =
  | { id: number; question: SessionQuestion | CommonQuestion; isForAll: boolean }
  | Reply
  | { news: News }
  | { isLeaving: true };
type Batch = { from: string; messages: Message[] };

/** A session that this replica has open, whether it holds it or follows it. */
export interface Member {
  readonly runsHere: boolean;
  /** Resolves with nothing if this replica does not hold the session. */
  answer(question: SessionQuestion, from: string): Promise<unknown>;
  hear(news: News): void;
  forget(): Promise<void>;
}

/** How long to wait for a replica's `signOfLife`, and for it to carry out a command. */
export const PATIENCE_MS = { signOfLife: 1000, command: 5000 };
/** Messages for one replica gather for this long after each batch, since a batch costs far more than a token. */
const GATHER_MS = 10;
/** A process whose timer is this late has stood still, and its claims may have run out meanwhile. */
const FROZEN_MS = 2000;

export class Replicas {
  readonly address: string = crypto.randomUUID();
  readonly members = new Map<string, Member>();
  readonly #store: SessionStore;
  /** The addresses of the replicas that have been heard from, and have not gone silent since. */
  readonly #known = new Set<string>();
  readonly #awaited = new Map<number, { to: string | undefined; take(reply: Reply, from: string): void }>();
  /** By recipient, the messages that will go in the next batch. */
  readonly #outboxes = new Map<string | undefined, { messages: Message[]; sending?: Promise<void> }>();
  #mailbox: Promise<Mailbox> | undefined;
  #lastId = 0;
  #closed = false;
  #freezes = 0;
  #awakeAt = Date.now();
  #clock: NodeJS.Timeout | undefined;

  /** `store` must have `connect`. */
  constructor(store: SessionStore) {
    this.#store = store;
  }

  /** How many times this process has been frozen, including a freeze that has only just ended. */
  countFreezes(): number {
    const now = Date.now();
    if (now - this.#awakeAt > FROZEN_MS) this.#freezes++;
    this.#awakeAt = now;
    return this.#freezes;
  }

  /** Resolves once others can reach this replica. */
  connected(): Promise<Mailbox> {
    this.#clock ??= setInterval(() => this.countFreezes(), FROZEN_MS / 4).unref();
    this.#mailbox ??= (this.#store as Required<SessionStore>)
      .connect(this.address, (batch) => this.#receive(batch as Batch))
      .catch((error: unknown) => {
        this.#mailbox = undefined;
        throw error;
      });
    return this.#mailbox;
  }

  /** Asks `holder`, or else every replica. Resolves with nothing unless one that holds the session replies in time. */
  async ask(
    holder: string | undefined,
    question: SessionQuestion,
    withinMs: number,
  ): Promise<{ from: string; value: unknown } | undefined> {
    const [first] = await this.#askUntil(holder, question, withinMs, (replies) => replies.length > 0);
    if (first?.error) throw errorFrom(first.error);
    return first?.value !== undefined ? { from: first.from, value: first.value } : undefined;
  }

  /** The sessions whose turns other replicas are running. */
  async listRunning(): Promise<Set<string>> {
    return new Set((await this.#askAll({ do: "listRunning" }, PATIENCE_MS.signOfLife)).flat() as string[]);
  }

  /** Makes the other replicas cancel the session's turn and release the session. */
  async forget(session: string): Promise<void> {
    await this.#askAll({ do: "forget", session }, PATIENCE_MS.command);
  }

  /** Sends news to one replica, or without `to` to all of them. */
  tell(to: string | undefined, news: News): void {
    this.#post(to, { news });
  }

  async close(): Promise<void> {
    if (this.#known.size > 0) this.#post(undefined, { isLeaving: true });
    this.#closed = true;
    clearInterval(this.#clock);
    await Promise.all(Array.from(this.#outboxes.values(), ({ sending }) => sending));
    await (await this.#mailbox?.catch(() => undefined))?.close();
  }

  /**
   * Asks every replica, but waits only for the known ones, so that a server on its own never waits. Any other becomes
   * known when it answers.
   */
  async #askAll(question: CommonQuestion, withinMs: number): Promise<unknown[]> {
    const silent = new Set(this.#known);
    const replies = await this.#askUntil(undefined, question, withinMs, (soFar) => {
      for (const { from } of soFar) silent.delete(from);
      return silent.size === 0;
    });
    for (const address of silent) this.#known.delete(address);
    return replies.map(({ value }) => value);
  }

  async #askUntil(
    to: string | undefined,
    question: SessionQuestion | CommonQuestion,
    withinMs: number,
    isEnough: (replies: (Reply & { from: string })[]) => boolean,
  ): Promise<(Reply & { from: string })[]> {
    const id = ++this.#lastId;
    const replies: (Reply & { from: string })[] = [];
    const done = new AbortController();
    const take = (reply: Reply, from: string): void => {
      replies.push({ ...reply, from });
      if (isEnough(replies)) done.abort();
    };
    this.#awaited.set(id, { to, take });
    this.#post(to, { id, question, isForAll: to === undefined });
    if (!isEnough(replies)) await sleep(withinMs, done.signal);
    this.#awaited.delete(id);
    return replies;
  }

  #receive({ from, messages }: Batch): void {
    if (from === this.address) return;
    this.#known.add(from);
    for (const message of messages) {
      if ("re" in message) this.#awaited.get(message.re)?.take(message, from);
      else if ("news" in message) this.members.get(message.news.session)?.hear(message.news);
      else if ("isLeaving" in message) this.#onReplicaLeft(from);
      else {
        const reply = (fields: Omit<Reply, "re">): void => this.#post(from, { re: message.id, ...fields });
        this.#answer(message.question, from).then(
          (value) => (value === undefined && message.isForAll) || reply({ value }),
          (error: unknown) => reply({ error: relayed(error) }),
        );
      }
    }
  }

  /** What was asked of a replica that has left need not wait for its time to run out. */
  #onReplicaLeft(address: string): void {
    this.#known.delete(address);
    for (const [re, { to, take }] of this.#awaited) if (to === address) take({ re }, address);
  }

  async #answer(question: SessionQuestion | CommonQuestion, from: string): Promise<unknown> {
    if (question.do === "listRunning") return [...this.members].flatMap(([id, { runsHere }]) => (runsHere ? id : []));
    const member = this.members.get(question.session);
    if (question.do !== "forget") return member?.answer(question, from);
    await member?.forget();
    return true;
  }

  #post(to: string | undefined, message: Message): void {
    if (this.#closed) return;
    const outbox = this.#outboxes.get(to) ?? { messages: [] };
    this.#outboxes.set(to, outbox);
    outbox.messages.push(message);
    outbox.sending ??= this.#sendAll(to, outbox.messages);
  }

  async #sendAll(to: string | undefined, messages: Message[]): Promise<void> {
    while (messages.length > 0) {
      const batch: Batch = { from: this.address, messages: messages.splice(0) };
      await this.connected()
        .then((mailbox) => mailbox.send(to, batch))
        .catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, GATHER_MS));
    }
    this.#outboxes.delete(to);
  }
}
