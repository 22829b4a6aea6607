import { isDeepStrictEqual } from "node:util";
import { importHistory } from "../agent/imported-history.js";
import { Journal, newId, TaskRecord } from "../loop/task-record.js";
import { endTurn } from "../loop/turn-entries.js";
import { alreadyExists, idTaken, noSuchSession } from "../protocol/errors.js";
import { isUnfinished, snapshot } from "../protocol/history.js";
import { promptBlocks } from "../protocol/prompt.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { ForkOptions, SessionOptions } from "../protocol/session.js";
import type { Activity, Command, Following, Results, SessionLink, SessionUpdate } from "../session/backend.js";
import { historyBefore } from "../session/base-session.js";
import { checkSessionOptions } from "../session/options.js";
import { checkNewSessionSize, checkPartSize } from "../session/session-size.js";
import { Follower, type Work } from "../stores/postgres/follower.js";
import type { Seed } from "../stores/postgres/postgres-store.js";
import { refuseChangedInputs, type SessionHeader, type SessionWriter } from "../stores/store.js";
import { type Dispatcher, Unopened } from "./dispatcher.js";

/**
 * How long the follower stays live after a command. A run starts to follow just after its command, and must not miss
 * the text that streams in between.
 */
const LINGER_MS = 100;

export function activityOf({ status, failure }: Work): Activity {
  return { running: status === "running", ...(failure && { error: JSON.parse(failure) }) };
}

/** A session that workers run. It reads from PostgreSQL, and changes only by commands. */
export class WorkflowLink implements SessionLink {
  readonly id: string;
  readonly follower: Follower;
  readonly #dispatcher: Dispatcher;
  readonly #options: SessionOptions;
  readonly #seed: readonly HistoryEntry[];
  #header: SessionHeader | undefined;
  #refusal: Unopened | undefined;

  constructor(dispatcher: Dispatcher, options: SessionOptions) {
    checkSessionOptions(options);
    this.id = options.id ?? newId();
    this.follower = new Follower(dispatcher.settings.table.database, this.id);
    this.#dispatcher = dispatcher;
    this.#options = options;
    this.#seed = options.history ? importHistory(options.history) : [];
  }

  async create(): Promise<void> {
    const { inputs = {}, metadata = {} } = this.#options;
    const given: SessionHeader = JSON.parse(JSON.stringify({ id: this.id, created_at: Date.now(), inputs, metadata }));
    const { header, created } = await this.#store(given, { unscreened: this.#seed });
    if (!created && this.#seed.length > 0) throw alreadyExists(this.id);
    refuseChangedInputs(this.id, header.inputs, given.inputs);
    this.#header = header;
    if (this.#seed.length > 0) await this.#import();
  }

  /** A worker screens and stores the history as it opens the session, which any command makes it do. */
  async #import(): Promise<void> {
    try {
      await this.#dispatcher.ask(this.id, { do: "resume" });
    } catch (error) {
      this.#header = undefined;
      await this.#dispatcher.outbox.discard(this.id);
      throw error;
    }
  }

  /** Rejects unless the session exists, and is this agent's. */
  async header(): Promise<SessionHeader> {
    if (this.#refusal) throw this.#refusal;
    this.#header ??= await this.#find();
    return this.#header;
  }

  async history(): Promise<HistoryEntry[]> {
    await this.header();
    return this.follower.catchUp();
  }

  async follow(
    listener: (update: SessionUpdate) => void,
    signal: AbortSignal,
    { wantsStream }: Following = {},
  ): Promise<void> {
    await this.header();
    await this.follower.follow(
      (update, work) => listener({ ...update, activity: activityOf(work) }),
      signal,
      wantsStream,
    );
  }

  async ask<C extends Command>(command: C): Promise<Results[C["do"]]> {
    return this.#carryOut(command) as Promise<Results[C["do"]]>;
  }

  async fork(copy: ForkOptions): Promise<WorkflowLink> {
    const { inputs, metadata } = await this.header();
    const stored = await this.#dispatcher.settings.table.read(this.id);
    const history = historyBefore(snapshot(stored?.history ?? []), copy.before);
    const unstored = new Journal({} as SessionWriter, history);
    if (isUnfinished(history)) endTurn(new TaskRecord(history, unstored), { status: "canceled" });
    const link = new WorkflowLink(this.#dispatcher, { id: copy.id });
    const header = { id: link.id, created_at: Date.now(), inputs, metadata: copy.metadata ?? metadata };
    if (!(await link.#store(header, { history })).created) throw idTaken(link.id);
    return link;
  }

  async #carryOut(command: Command): Promise<unknown> {
    if (command.do === "resume" || command.do === "cancel") {
      // A worker is woken only if there is something to resume or cancel. A compaction runs without a turn, and can be
      // cancelled too.
      const isNeeded = isUnfinished(await this.history()) || (command.do === "cancel" && this.follower.isRunning);
      return isNeeded ? this.#dispatch(command) : undefined;
    }
    if (!("prompt" in command)) return this.#dispatch(command);
    // A bad prompt is refused here, without waking a worker.
    promptBlocks(command.prompt);
    try {
      return await this.#dispatch({ ...command, key: command.key ?? newId() });
    } catch (error) {
      if (error instanceof Unopened && command.do === "send") await this.#discard(error);
      throw error;
    }
  }

  async #dispatch(command: Command): Promise<unknown> {
    checkPartSize("The request", command);
    await this.header();
    const release = await this.follower.hold();
    try {
      const [value] = await Promise.all([this.#dispatcher.ask(this.id, command), this.follower.catchUp()]);
      await this.follower.catchUp();
      return value;
    } finally {
      setTimeout(release, LINGER_MS);
    }
  }

  /** As with a local agent, a new session that is refused leaves nothing behind, and its id is free again. */
  async #discard(refusal: Unopened): Promise<void> {
    if (!(await this.#dispatcher.outbox.discard(this.id))) return;
    this.#refusal = refusal;
    // Tells this link's readers that it is gone.
    await this.follower.catchUp().catch(() => {});
  }

  async #store(given: SessionHeader, seed: Seed) {
    const { settings, agent } = this.#dispatcher;
    checkNewSessionSize(given, seed.history ?? seed.unscreened);
    if (await settings.table.create(given, seed, agent)) return { header: given, created: true };
    const header = await this.#find();
    // The first try may have been stored, and only its acknowledgement lost.
    return { header, created: isDeepStrictEqual(header, given) };
  }

  async #find(): Promise<SessionHeader> {
    const { settings, agent } = this.#dispatcher;
    const found = await settings.table.find(this.id);
    if (!found) throw noSuchSession(this.id);
    if (found.agent && found.agent !== agent) throw idTaken(this.id);
    return found.header;
  }
}
