/** Commands go from clients to workers through PostgreSQL, so that Temporal never sees what they say. */

import type { RelayedFailure } from "../models/model.js";
import { type Failure, noSuchSession } from "../protocol/errors.js";
import type { Card, Command } from "../session/backend.js";
import type { Database } from "../stores/postgres/database.js";
import type { WorkStatus } from "../stores/postgres/log.js";
import type { SessionTable } from "../stores/postgres/postgres-store.js";
import type { Lease, PostgresWriter } from "../stores/postgres/writer.js";
import type { Keeper, Outcome } from "./workflow-types.js";

/** `unopened` says that the session itself could not be opened, so that any other command would fail too. */
export type Reply = { value?: unknown; error?: RelayedFailure; unopened?: true };

/** The channel on which the worker `keeper` is told to begin work on a session early. See `HeadStarts`. */
export function headStartChannel(keeper: string): string {
  return `${keeper}_begin`;
}

/** `attended` says that a worker is running the session now, and will see the command before it stops. */
export type Posted = { key: string; keeper: Keeper; attended: boolean };

/** A client's queries: it posts commands and collects their replies. */
export class Outbox {
  readonly #database: Database;
  readonly #sessions: string;
  readonly #commands: string;

  constructor({ database }: SessionTable) {
    this.#database = database;
    this.#sessions = `${database.schema}.sessions`;
    this.#commands = `${database.schema}.commands`;
  }

  async post(
    to: { agent: string; sessionId: string },
    id: string,
    command: Command,
    timeoutMs: number,
  ): Promise<Posted> {
    const [posted] = await this.#database.query<Posted>(
      `WITH asked AS (
         UPDATE ${this.#sessions} SET asked = asked + 1, agent = $2 WHERE id = $1 AND coalesce(agent = $2, true)
         RETURNING key, asked, keeper, coalesce(status = 'running' AND claimed_until > now(), false) AS attended
       ), posted AS (
         INSERT INTO ${this.#commands} SELECT key, $3, asked, $4, now() + $5 * interval '1 ms' FROM asked
         ON CONFLICT DO NOTHING
       )
       SELECT key, keeper, attended, CASE WHEN keeper IS NOT NULL THEN pg_notify(keeper, $1) END FROM asked`,
      [to.sessionId, to.agent, id, JSON.stringify(command), timeoutMs],
    );
    if (!posted) throw noSuchSession(to.sessionId);
    return posted;
  }

  /**
   * Tells the worker to begin before its activity arrives: see `HeadStarts`. If this fails, the worker waits for the
   * activity.
   */
  async askForHeadStart(keeper: string, sessionId: string): Promise<void> {
    await this.#database.query("SELECT pg_notify($1, $2)", [headStartChannel(keeper), sessionId]).catch(() => {});
  }

  /** Resolves with null while the command waits, and with nothing once it has expired or its session is deleted. */
  async replyTo({ key }: Posted, id: string): Promise<Reply | null | undefined> {
    const [row] = await this.#database.query<{ reply: string | null }>(
      `SELECT reply FROM ${this.#commands} WHERE session = $1 AND id = $2`,
      [key, id],
    );
    return row && JSON.parse(row.reply ?? "null");
  }

  /** If this fails, the command expires, and the next worker on the session removes it. */
  async withdraw({ key }: Posted, id: string): Promise<void> {
    const remove = `DELETE FROM ${this.#commands} WHERE session = $1 AND id = $2`;
    await this.#database.query(remove, [key, id]).catch(() => {});
  }

  /** Deletes a session that has no history. */
  async discard(sessionId: string): Promise<boolean> {
    const rows = await this.#database.query(
      `DELETE FROM ${this.#sessions} WHERE id = $1 AND claim IS NULL
         AND NOT EXISTS (SELECT FROM ${this.#database.schema}.patches WHERE session = key)
       RETURNING pg_notify($2, '')`,
      [sessionId, this.#database.channel(sessionId)],
    );
    return rows.length > 0;
  }

  /** By name, the agents that workers on this task queue have had. */
  async cards(taskQueue: string): Promise<Map<string, Card>> {
    const select = `SELECT name, card FROM ${this.#database.schema}.agents WHERE queue = $1 ORDER BY name`;
    const rows = await this.#database.query<{ name: string; card: string }>(select, [taskQueue]);
    return new Map(rows.map(({ name, card }) => [name, JSON.parse(card)]));
  }
}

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

  /** A session's status and keeper, and whether commands wait for it. This does not claim the session. */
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

  /** The reply is stored only while `writer` still holds the session's claim. */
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

/** Tells one waiter to look at the database again. If it is sent while nobody waits, the next wait ends at once. */
export class Wakeup {
  #wasSent = false;
  #wake: (() => void) | undefined;

  readonly send = (): void => {
    this.#wasSent = true;
    this.#wake?.();
  };

  async wait(atMostMs?: number): Promise<void> {
    const timer = atMostMs === undefined ? undefined : setTimeout(this.send, atMostMs);
    if (!this.#wasSent) await new Promise<void>((resolve) => (this.#wake = resolve));
    clearTimeout(timer);
    this.#wasSent = false;
  }
}
