import { isDeepStrictEqual } from "node:util";
import { checkSessionOptions, type SessionOptions } from "../agent/claim.js";
import { importHistory } from "../agent/import-history.js";
import { Journal, newId, TaskRecord } from "../loop/task-record.js";
import { endTurn, promptBlocks } from "../loop/turn-entries.js";
import { alreadyExists, idTaken, noSuchSession } from "../protocol/errors.js";
import { isUnfinished, snapshot } from "../protocol/history.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { Activity, SessionLink, SessionUpdate } from "../session/backend.js";
import { refuseChangedInputs } from "../stores/fixed-inputs.js";
import { Follower, type Work } from "../stores/postgres/follower.js";
import type { SessionHeader, SessionWriter } from "../stores/store.js";
import type { Json, JsonObject } from "../support/json.js";
import type { Command } from "./commands.js";
import { type Dispatcher, Unopened } from "./dispatcher.js";

/** A run begins to follow just after its command, and must not miss the text that streams in between. */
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
  #opening: Promise<SessionHeader> | undefined;
  #created = false;
  #refusal: Unopened | undefined;

  constructor(dispatcher: Dispatcher, options: SessionOptions) {
    checkSessionOptions(options);
    this.id = options.id ?? newId();
    this.follower = new Follower(dispatcher.settings.table.database, this.id);
    this.#dispatcher = dispatcher;
    this.#options = options;
    this.#seed = options.history ? importHistory(options.history) : [];
  }

  /** Creates the session if it is new, and resolves with its header. */
  open(): Promise<SessionHeader> {
    if (this.#refusal) return Promise.reject(this.#refusal);
    this.#opening ??= this.#createOrCheck().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    });
    return this.#opening;
  }

  async history(): Promise<HistoryEntry[]> {
    await this.open();
    return this.follower.catchUp();
  }

  async follow(listener: (update: SessionUpdate) => void, signal: AbortSignal): Promise<void> {
    await this.open();
    await this.follower.follow((update, work) => listener({ ...update, activity: activityOf(work) }), signal);
  }

  async send(prompt: Prompt, key: string = newId()): Promise<string> {
    promptBlocks(prompt);
    try {
      return await this.#ask({ do: "send", prompt, key });
    } catch (error) {
      if (error instanceof Unopened) await this.#discard(error);
      throw error;
    }
  }

  async steer(prompt: Prompt, { idempotencyKey }: { idempotencyKey?: string | undefined } = {}): Promise<boolean> {
    promptBlocks(prompt);
    return this.#ask({ do: "steer", prompt, key: idempotencyKey ?? newId() });
  }

  answer(callbackId: string, value: Json): Promise<boolean> {
    return this.#ask({ do: "answer", callbackId, value });
  }

  reject(callbackId: string, error: string): Promise<boolean> {
    return this.#ask({ do: "reject", callbackId, error });
  }

  async resume(): Promise<void> {
    if (isUnfinished(await this.history())) await this.#ask({ do: "resume" });
  }

  async cancel(): Promise<void> {
    if (isUnfinished(await this.history())) await this.#ask({ do: "cancel" });
  }

  /** An unfinished turn is cancelled in the copy. */
  async fork(copy: { id?: string; metadata?: JsonObject } = {}): Promise<WorkflowLink> {
    const { inputs, metadata } = await this.open();
    const history = snapshot((await this.#dispatcher.settings.table.read(this.id))?.history ?? []);
    const unstored = new Journal({} as SessionWriter);
    if (isUnfinished(history)) endTurn(new TaskRecord(history, unstored), { status: "canceled" });
    const link = new WorkflowLink(this.#dispatcher, { id: copy.id });
    const header = { id: link.id, created_at: Date.now(), inputs, metadata: copy.metadata ?? metadata };
    if (!(await link.#store(header, history)).created) throw idTaken(link.id);
    return link;
  }

  async #ask<T>(command: Command): Promise<T> {
    await this.open();
    const release = await this.follower.hold();
    try {
      const [value] = await Promise.all([this.#dispatcher.ask(this.id, command), this.follower.catchUp()]);
      await this.follower.catchUp();
      return value as T;
    } finally {
      setTimeout(release, LINGER_MS);
    }
  }

  /**
   * As with a local agent, a new session that is refused leaves nothing behind, and its id is free again.
   * An imported history goes only if this link imported it.
   */
  async #discard(refusal: Unopened): Promise<void> {
    if (!(await this.#dispatcher.outbox.discard(this.id, this.#created && this.#seed.length > 0))) return;
    this.#refusal = refusal;
    // Tells this link's readers that it is gone.
    await this.follower.catchUp().catch(() => {});
  }

  async #createOrCheck(): Promise<SessionHeader> {
    const { inputs = {}, metadata = {} } = this.#options;
    const given: SessionHeader = JSON.parse(JSON.stringify({ id: this.id, created_at: Date.now(), inputs, metadata }));
    const { header, created } = await this.#store(given, this.#seed);
    this.#created = created;
    if (!created && this.#seed.length > 0) throw alreadyExists(this.id);
    refuseChangedInputs(this.id, header.inputs, given.inputs);
    return header;
  }

  async #store(given: SessionHeader, history: readonly HistoryEntry[]) {
    const { settings, agent } = this.#dispatcher;
    if (await settings.table.create(given, history, agent)) return { header: given, created: true };
    const found = await settings.table.find(this.id);
    if (!found) throw noSuchSession(this.id);
    if (found.agent && found.agent !== agent) throw idTaken(this.id);
    // The first try may have been stored, and only its acknowledgement lost.
    return { header: found.header, created: isDeepStrictEqual(found.header, given) };
  }
}
