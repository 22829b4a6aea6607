import type { Failure } from "../protocol/errors.js";
import type { Card, Command } from "../session/backend.js";
import type { Database } from "../stores/postgres/database.js";
import type { Lease } from "../stores/postgres/leases.js";
import type { WorkStatus } from "../stores/postgres/log.js";
import type { SessionTable } from "../stores/postgres/postgres-store.js";
import type { PostgresWriter } from "../stores/postgres/writer.js";
import type { Reply } from "./commands.js";
import type { Outcome } from "./workflow-types.js";

const WAITING = "reply IS NULL AND expires_at > now()";

/** A worker's queries: it takes up sessions, and replies to their commands. */
export class Inbox {
  readonly #database: Database;
  readonly #expiry: string;
  readonly #sessions: string;
  readonly #commands: string;

  constructor({ database, leases }: SessionTable) {
    this.#database = database;
    this.#expiry = leases.expiry;
    this.#sessions = `${database.schema}.sessions`;
    this.#commands = `${database.schema}.commands`;
  }

  async announce(taskQueue: string, cards: ReadonlyMap<string, Card>): Promise<void> {
    await this.#database.query(
      `INSERT INTO ${this.#database.schema}.agents SELECT $1, * FROM unnest($2::text[], $3::text[])
       ON CONFLICT (queue, name) DO UPDATE SET card = excluded.card`,
      [taskQueue, [...cards.keys()], Array.from(cards.values(), (card) => JSON.stringify(card))],
    );
  }

  /** How a session stands, read without claiming it. */
  async peek(sessionId: string): Promise<Outcome & { waiting: boolean }> {
    const [row] = await this.#database.query<Outcome & { waiting: boolean }>(
      `SELECT status, keeper, EXISTS (SELECT FROM ${this.#commands} WHERE session = key AND ${WAITING}) AS waiting
       FROM ${this.#sessions} WHERE id = $1`,
      [sessionId],
    );
    return row ?? { status: "idle", keeper: null, waiting: false };
  }

  /** Marks the session as running here. Resolves with false if someone else has claimed it since `writer` did. */
  async takeUp({ key, claim, session }: PostgresWriter, keeper: string): Promise<boolean> {
    const rows = await this.#database.query(
      `UPDATE ${this.#sessions} SET status = 'running', failure = NULL, keeper = $3, claimed_until = ${this.#expiry}
       WHERE key = $1 AND claim = $2 RETURNING pg_notify($4, '')`,
      [key, claim, keeper, this.#database.channel(session.id)],
    );
    return rows.length > 0;
  }

  /** The commands that await a reply, oldest first, and how many have ever been posted. */
  async waiting({ key }: Lease): Promise<{ asked: number; commands: { id: string; command: Command }[] }> {
    const rows = await this.#database.query<{ asked: number; id: string | null; command: string }>(
      `SELECT asked, commands.id, command FROM ${this.#sessions}
       LEFT JOIN ${this.#commands} ON session = key AND ${WAITING} WHERE key = $1 ORDER BY position`,
      [key],
    );
    const commands = rows.flatMap(({ id, command }) => (id ? [{ id, command: JSON.parse(command) }] : []));
    return { asked: rows[0]?.asked ?? 0, commands };
  }

  /** Only the holder of the claim knows the answer, so nobody else's reply is taken. */
  async reply(writer: PostgresWriter, id: string, reply: Reply): Promise<void> {
    await this.#database.query(
      `UPDATE ${this.#commands} SET reply = $4 FROM ${this.#sessions}
       WHERE key = $1 AND claim = $2 AND session = key AND commands.id = $3 RETURNING pg_notify($5, '')`,
      [writer.key, writer.claim, id, JSON.stringify(reply), this.#database.channel(writer.session.id)],
    );
  }

  /** Fails every waiting command of a session that cannot be opened. */
  async refuseAll(sessionId: string, error: Failure): Promise<void> {
    await this.#database.query(
      `UPDATE ${this.#commands} SET reply = $2 FROM ${this.#sessions}
       WHERE sessions.id = $1 AND session = key AND ${WAITING} RETURNING pg_notify($3, '')`,
      [sessionId, JSON.stringify({ error, unopened: true } satisfies Reply), this.#database.channel(sessionId)],
    );
  }

  /**
   * Unlocks the session, unless more than `asked` commands have been posted. The claim stays on the row, which is how
   * `takeUp` later knows that nobody else has been there.
   */
  async setAside(writer: PostgresWriter, asked: number, status: WorkStatus, failure?: Failure): Promise<boolean> {
    const rows = await this.#database.query(
      `WITH aside AS (
         UPDATE ${this.#sessions} SET status = $4, failure = $5, claimed_until = NULL
         WHERE key = $1 AND claim = $2 AND asked = $3 RETURNING key
       ), swept AS (DELETE FROM ${this.#commands} USING aside WHERE session = key AND expires_at < now())
       SELECT pg_notify($6, '') FROM aside`,
      [writer.key, writer.claim, asked, status, JSON.stringify(failure), this.#database.channel(writer.session.id)],
    );
    return rows.length > 0;
  }
}
