/**
 * Streamed text is sent only while somebody watches it. Watchers say so on the session's row, and writers look there.
 * All the sessions of a process share each statement, so the load follows the number of processes.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "./database.js";

/** Streamed text is gathered for this long, since a notification costs far more than a token. */
const GATHER_MS = 40;
/** How soon a writer that has text to send notices a new watcher. */
const LOOK_MS = 125;
/** How long a row stays marked as watched. Watchers renew the mark every `RENEW_MS`. */
const MARK_MS = 10_000;
const RENEW_MS = 3000;

/** SQL for whether a session's row is marked. */
export const IS_WATCHED = "coalesce(watched_until > now(), false)";
const MARK = `watched_until = now() + interval '${MARK_MS} ms'`;

/** A writer's session and claim, and the channel that its watchers listen on. */
export type Destination = { key: string; claim: string; channel: string };
type Burst = Destination & { parts: string[] };

export class Audience {
  readonly #database: Database;
  readonly #sessions: string;
  readonly #watches = new Set<{ id: string }>();
  #renewing: NodeJS.Timeout | undefined;

  constructor(database: Database) {
    this.#database = database;
    this.#sessions = `${database.schema}.sessions`;
  }

  /** Asks for a session's streamed text until the resulting function is called. If that fails, text comes once stored. */
  watch(id: string): () => void {
    const watch = { id };
    this.#watches.add(watch);
    this.#database.query(`UPDATE ${this.#sessions} SET ${MARK} WHERE id = $1`, [id]).catch(() => {});
    this.#renewing ??= setTimeout(() => this.#renew(), RENEW_MS).unref();
    return () => void this.#watches.delete(watch);
  }

  /** Resolves at the same moment for all writers, so that their bursts can go together. */
  readonly gather: () => Promise<void> = batched<void, void>(GATHER_MS, async () => {});

  /** Whether somebody watches the session, as of the next query that asks this for all writers. */
  async isWatched(key: string): Promise<boolean> {
    return (await this.#look(key)).has(key);
  }

  /** Sends nothing for a writer that has lost its claim. Resolves with whether the session is still watched. */
  async send(burst: Burst): Promise<boolean> {
    return (await this.#send(burst)).has(burst.key);
  }

  readonly #look = batched(LOOK_MS, (keys: string[]) =>
    this.#keys(`SELECT key FROM ${this.#sessions} WHERE key = ANY($1) AND ${IS_WATCHED}`, [keys]),
  );

  readonly #send = batched(0, (bursts: Burst[]) => {
    const rows = bursts.flatMap(({ parts, ...to }) => parts.map((part) => ({ ...to, part })));
    return this.#keys(
      `SELECT CASE WHEN ${IS_WATCHED} THEN key END AS key, pg_notify(channel, part)
       FROM unnest($1::bigint[], $2::uuid[], $3::text[], $4::text[]) WITH ORDINALITY AS sent (key, claim, channel, part, n)
       JOIN ${this.#sessions} USING (key, claim) ORDER BY n`,
      (["key", "claim", "channel", "part"] as const).map((column) => rows.map((row) => row[column])),
    );
  });

  async #keys(select: string, values: readonly unknown[]): Promise<Set<string>> {
    return new Set((await this.#database.query<{ key: string }>(select, values)).map(({ key }) => key));
  }

  /**
   * Renews the marks. A locked row is left for next time, since waiting for it could deadlock with the renewal of
   * leases.
   */
  async #renew(): Promise<void> {
    const ids = Array.from(this.#watches, ({ id }) => id);
    const free = `SELECT key FROM ${this.#sessions} WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED`;
    if (ids.length > 0)
      await this.#database.query(`UPDATE ${this.#sessions} SET ${MARK} WHERE key IN (${free})`, [ids]).catch(() => {});
    this.#renewing = this.#watches.size > 0 ? setTimeout(() => this.#renew(), RENEW_MS).unref() : undefined;
  }
}

/** Gives a function whose calls within `ms` of the first share one call of `run`, and its result. */
function batched<Item, Result>(ms: number, run: (items: Item[]) => Promise<Result>): (item: Item) => Promise<Result> {
  const items: Item[] = [];
  let next: Promise<Result> | undefined;
  return (item) => {
    items.push(item);
    next ??= sleep(ms, undefined, { ref: false }).then(() => {
      next = undefined;
      return run(items.splice(0));
    });
    return next;
  };
}
