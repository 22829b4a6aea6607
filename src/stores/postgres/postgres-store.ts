import { noSuchSession } from "../../protocol/errors.js";
import type { Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { SESSION_ID } from "../../session/options.js";
import { VibeError } from "../../support/errors.js";
import { RecentReads } from "../recent-reads.js";
import {
  checkFilter,
  type HistoryEnd,
  isListed,
  type ListFilter,
  type Mailbox,
  type SessionHeader,
  type SessionStore,
  type SessionSummary,
  type StoredSession,
} from "../store.js";
import { PartReceiver, partsOf } from "./channels.js";
import { Database, type PostgresOptions } from "./database.js";
import { Follower, type RecordUpdate } from "./follower.js";
import { fold, readLog, readLogEnd, type WorkStatus } from "./log.js";
import { Leases, PostgresWriter } from "./writer.js";

/** A store in PostgreSQL, whose sessions can also be watched from any process. */
export interface PostgresStore extends SessionStore, AsyncDisposable {
  /**
   * Calls `listener` with a session's history, and again at each change that any process makes, streamed text included,
   * until `signal` aborts. Rejects with `not_found` if there is no such session, or once it is deleted.
   *
   * The listener gets streamed text and tools' progress every 40 ms, though neither is stored. They are sent only while
   * somebody watches, and a `run` without `onText` or `onPartial` does not count as watching. The first watcher gets
   * the text so far within 125 ms. A later one gets it by the time the reply has grown by another quarter. If the reply
   * is already past 100,000 characters, the watcher gets it once it is whole.
   */
  watch(
    id: string,
    listener: (update: RecordUpdate) => void,
    options?: { signal?: AbortSignal | undefined },
  ): Promise<void>;
  /** Closes the connections. Close the sessions first, or they stay locked until their leases run out. */
  close(): Promise<void>;
}

/**
 * Keeps sessions in PostgreSQL, for any number of processes. It connects on first use.
 *
 * Its tables, each with what a row is and its columns:
 * - `sessions`: a session. `key`, `id`, `header` (inputs and metadata), `updated_at`; the lease: `claim`,
 *   `claimed_until`; for workers: `agent`, `status` (`idle`, `running` or `parked`), `failure`, `keeper`, `asked`.
 * - `patches`: one commit. `session`, `up_to` (the number of its last patch), `patches`.
 * - `commands`: a prompt or answer on its way to a worker, deleted on reply. `session`, `id`, `position`, `command`,
 *   `expires_at`, `reply`.
 * - `agents`: an agent that a worker has had, with its card. `queue`, `name`, `card`.
 * - `identity`: the store's random id. `id`.
 * - `versions`: a migration that has run. `version`.
 *
 * JSON is kept as `text`, because `jsonb` refuses NUL and lone surrogates. A session's history is its patches applied
 * in order. Rows can overlap after a failed write, so read it through the store. Nothing is deleted until you delete
 * it.
 *
 * The first use creates or migrates the schema, under a lock, so any number of processes can start together. Once it is
 * current, a role needs only `SELECT`, `INSERT`, `UPDATE` and `DELETE`. A schema from a later release is refused with
 * `store_too_new`. The database's encoding must be UTF8.
 *
 * The schema is version 2. Version 1 is upgraded on first use, by a role that may alter the tables. It lacks three
 * columns of `sessions`: `waiting` marks those that wait for an approver, `watched_until` those whose streamed text is
 * wanted, and `unscreened` holds an imported history until a worker has screened it.
 *
 * Every write checks its claim, so a process that has lost it gets `session_locked` and changes nothing. A write whose
 * acknowledgement is lost is stored once.
 *
 * @example
 * ```ts
 * import { Agent } from "vibe-sdk";
 * import { postgresStore } from "vibe-sdk/postgres";
 *
 * await using store = postgresStore({ url: "postgres://localhost/app" });
 * await new Agent({ model: "mistral-large-4", store }).run("Hello", { id: "ticket-42" });
 * ```
 */
export function postgresStore(options: PostgresOptions = {}): PostgresStore {
  return new SessionTable(new Database(options));
}

type Filter = ListFilter & { agent?: string | undefined; mentioning?: string | undefined };

/** What a new session starts with. `unscreened` is kept out of the record, for a worker to screen and then store. */
export type Seed = { history?: readonly HistoryEntry[]; unscreened?: readonly HistoryEntry[] };

/** `known` and `latest` are hashes of two rows of patches: the last row of the cached read, and the last row now. */
type Claimed = { key: string; unscreened: string | null; known: number | null; latest: number | null };
type Read = { key: string; length: number; lastRow: number; history: HistoryEntry[]; bytes: number };

const UNCLAIMED = "(claimed_until IS NULL OR claimed_until < now())";

/** @internal */
export class SessionTable implements PostgresStore {
  readonly database: Database;
  readonly leases: Leases;
  readonly #sessions: string;
  readonly #recent = new RecentReads<Read>();
  #identity: string | undefined;

  constructor(database: Database) {
    this.database = database;
    this.leases = new Leases(database);
    this.#sessions = `${database.schema}.sessions`;
  }

  /** The random id that the store was given when it was created. */
  async identity(): Promise<string> {
    const select = `SELECT id FROM ${this.database.schema}.identity`;
    this.#identity ??= (await this.database.query<{ id: string }>(select))[0]?.id;
    return this.#identity as string;
  }

  async open(header: SessionHeader): Promise<PostgresWriter> {
    await this.create(header);
    return this.claim(header.id);
  }

  /** Stores a session unless its id is taken, and says whether it did. */
  async create(header: SessionHeader, { history = [], unscreened = [] }: Seed = {}, agent?: string): Promise<boolean> {
    const seed: Patch[] = [{ op: "replace", path: "/history", value: history }];
    const rows = await this.database.query(
      `WITH created AS (
         INSERT INTO ${this.#sessions} (id, header, agent, unscreened) VALUES ($1, $2, $3, $5)
         ON CONFLICT DO NOTHING RETURNING key
       ), seeded AS (INSERT INTO ${this.database.schema}.patches SELECT key, 1, $4 FROM created WHERE $4::text IS NOT NULL)
       SELECT FROM created`,
      [
        header.id,
        JSON.stringify(header),
        agent,
        history.length > 0 ? JSON.stringify(seed) : null,
        unscreened.length > 0 ? JSON.stringify(unscreened) : null,
      ],
    );
    return rows.length > 0;
  }

  async claim(id: string): Promise<PostgresWriter> {
    const claim = crypto.randomUUID();
    const recent = this.#recent.take(id);
    const rows = `SELECT hashtext(patches) FROM ${this.database.schema}.patches WHERE session = key`;
    const [claimed] = await this.database.query<Claimed>(
      `UPDATE ${this.#sessions} SET claim = $2, claimed_until = ${this.leases.expiry}, keeper = NULL
       WHERE id = $1 AND (${UNCLAIMED} OR claim = $2)
       RETURNING key, unscreened, (${rows} AND up_to = $3) AS known, (${rows} ORDER BY up_to DESC LIMIT 1) AS latest`,
      [id, claim, recent?.length],
    );
    if (!claimed) throw (await this.find(id)) ? this.#locked(id) : noSuchSession(id);
    const { key, known, latest } = claimed;
    try {
      // The id may have been used again since, or a failover may have lost the last row that was read.
      const earlier = recent?.key === key && recent.lastRow === known ? recent : undefined;
      const log = await readLog(this.database, id, earlier?.length);
      if (!log) throw noSuchSession(id);
      const history = fold(id, earlier?.history ?? [], log.patches);
      const bytes = (earlier?.bytes ?? 0) + log.bytes;
      if (latest !== null) this.#recent.keep(id, { key, length: log.length, lastRow: latest, history, bytes }, bytes);
      const writer = new PostgresWriter(this.database, this.leases, claim, log, history.slice());
      if (claimed.unscreened) writer.unscreened = JSON.parse(claimed.unscreened);
      return writer;
    } catch (error) {
      await this.leases.release({ key, claim });
      throw error;
    }
  }

  async find(id: string): Promise<{ header: SessionHeader; agent: string | null } | undefined> {
    const select = `SELECT header, agent FROM ${this.#sessions} WHERE id = $1`;
    const [row] = await this.database.query<{ header: string; agent: string | null }>(select, [id]);
    return row && { ...row, header: JSON.parse(row.header) };
  }

  async read(id: string): Promise<StoredSession | undefined> {
    const log = SESSION_ID.test(id) ? await readLog(this.database, id) : undefined;
    if (!log) return undefined;
    return { ...log.header, history: fold(id, [], log.patches) };
  }

  async readHeader(id: string): Promise<SessionHeader | undefined> {
    return SESSION_ID.test(id) ? (await this.find(id))?.header : undefined;
  }

  async readEnd(id: string, turns: number): Promise<HistoryEnd | undefined> {
    return SESSION_ID.test(id) ? readLogEnd(this.database, id, turns) : undefined;
  }

  /** `running` marks those that workers are running. `mentioning` leaves out the headers without that string. */
  async list(only: Filter = {}): Promise<(SessionSummary & { running?: true })[]> {
    const { agent, mentioning, ...filter } = only;
    checkFilter(filter);
    const { waiting, metadata = {} } = filter;
    const rows = await this.database.query<{ header: string; updated_at: Date; status: WorkStatus }>(
      `SELECT header, updated_at, status FROM ${this.#sessions}
       WHERE coalesce(agent = $1, true) AND coalesce(strpos(header, $2) > 0, true) ${waiting ? "AND waiting" : ""}
       ORDER BY updated_at DESC`,
      [agent, JSON.stringify(mentioning ?? Object.values(metadata)[0])],
    );
    const summaries = rows.map(({ header, updated_at, status }) => ({
      ...JSON.parse(header),
      updated_at: updated_at.getTime(),
      ...(status === "running" && { running: true }),
    }));
    return summaries.filter((summary) => isListed(summary, only)).slice(0, only.limit);
  }

  async delete(id: string): Promise<boolean> {
    if (!SESSION_ID.test(id)) return false;
    this.#recent.take(id);
    const deleted = await this.database.query(
      `DELETE FROM ${this.#sessions} WHERE id = $1 AND ${UNCLAIMED} RETURNING pg_notify($2, '')`,
      [id, this.database.channel(id)],
    );
    if (deleted.length === 0 && (await this.find(id))) throw this.#locked(id);
    return deleted.length > 0;
  }

  async watch(...[id, listener, { signal } = {}]: Parameters<PostgresStore["watch"]>): Promise<void> {
    if (!SESSION_ID.test(id)) throw noSuchSession(id);
    await new Follower(this.database, id).follow((update) => update.patches?.length === 0 || listener(update), signal);
  }

  async connect(address: string, hear: (message: unknown) => void): Promise<Mailbox> {
    const { database } = this;
    // Any role may use any channel, so the name has a part that only those who can read the tables know.
    const identity = await this.identity();
    const channelOf = (to = "all"): string => database.channel(`${identity} replica ${to}`);
    const listen = (channel: string): Promise<() => void> => {
      const receiver = new PartReceiver();
      return database.channels.listen(channel, (payload) => {
        if (!payload) receiver.reset();
        else for (const message of receiver.take(payload)) hear(message);
      });
    };
    const stops = await Promise.all([listen(channelOf()), listen(channelOf(address))]);
    const notify = "SELECT pg_notify($1, part) FROM unnest($2::text[]) AS part";
    return {
      send: async (to, message) => void (await database.query(notify, [channelOf(to), partsOf([message])])),
      async close() {
        for (const stop of stops) stop();
      },
    };
  }

  close(): Promise<void> {
    return this.database.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #locked(id: string): VibeError {
    const remedy = "Close it there first. If that process has died, its lease soon runs out.";
    return new VibeError("session_locked", `Session ${id} is already open. ${remedy}`);
  }
}
