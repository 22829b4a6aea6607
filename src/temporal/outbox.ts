import { noSuchSession } from "../protocol/errors.js";
import type { Card, Command } from "../session/backend.js";
import type { Database } from "../stores/postgres/database.js";
import type { SessionTable } from "../stores/postgres/postgres-store.js";
import { headStartChannel, type Reply } from "./commands.js";
import type { Keeper } from "./workflow-types.js";

/** `attended` says that a worker is on the session, and cannot leave it without seeing the command. */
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

  /** See `HeadStarts`. If this fails, the work begins with its activity. */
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

  /** Deletes a session that has no history, or with `seeded` none but what it was created with. */
  async discard(sessionId: string, seeded: boolean): Promise<boolean> {
    const rows = await this.#database.query(
      `DELETE FROM ${this.#sessions} WHERE id = $1 AND claim IS NULL
         AND NOT EXISTS (SELECT FROM ${this.#database.schema}.patches WHERE session = key AND up_to > $3)
       RETURNING pg_notify($2, '')`,
      [sessionId, this.#database.channel(sessionId), seeded ? 1 : 0],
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
