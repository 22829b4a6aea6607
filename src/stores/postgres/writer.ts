/** The right to write a session: a claim on its row, with a lease that is renewed while the process lives. */

import { sessionClosed } from "../../protocol/errors.js";
import type { Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { VibeError } from "../../support/errors.js";
import type { SessionWriter, StoredSession } from "../store.js";
import { IS_WATCHED } from "./audience.js";
import type { Database } from "./database.js";
import { DeltaSender } from "./deltas.js";
import type { Log } from "./log.js";

/** Writes for as long as the session's row carries its claim. Every write checks that, so no clock is trusted. */
export class PostgresWriter implements SessionWriter {
  readonly session: StoredSession;
  readonly key: string;
  readonly claim: string;
  /** A caller's history that the session is to start with, once hooks have passed it. The first write clears it. */
  unscreened: HistoryEntry[] | undefined;
  /** Called when someone else is found to have claimed the session. */
  onFenced: (() => void) | undefined;
  readonly #database: Database;
  readonly #leases: Leases;
  readonly #channel: string;
  readonly #deltas: DeltaSender;
  #stored: number;
  #refusal: VibeError | undefined;

  constructor(
    database: Database,
    leases: Leases,
    claim: string,
    { key, header, length }: Log,
    history: HistoryEntry[],
  ) {
    this.session = { ...header, history };
    this.key = key;
    this.claim = claim;
    this.#database = database;
    this.#leases = leases;
    this.#channel = database.channel(header.id);
    this.#stored = length;
    this.#deltas = new DeltaSender(database.audience, { key, claim, channel: this.#channel });
    leases.hold(this);
  }

  /**
   * A row is named by the number of its last patch, so repeating a write that did arrive changes nothing.
   * If a failover has lost the row before it, the writer is fenced rather than leave a gap.
   */
  async append(patches: readonly Patch[], waiting = false): Promise<void> {
    if (this.#refusal) throw this.#refusal;
    if (patches.length === 0) return;
    const { schema } = this.#database;
    const upTo = this.#stored + patches.length;
    this.#deltas.supersede(patches);
    const [held] = await this.#database.query<{ watched: boolean }>(
      `WITH held AS (
         UPDATE ${schema}.sessions SET updated_at = now(), waiting = $7, unscreened = NULL
         WHERE key = $1 AND claim = $2
           AND ($6 = 0 OR EXISTS (SELECT FROM ${schema}.patches WHERE session = $1 AND up_to = $6))
         RETURNING key, ${IS_WATCHED} AS watched
       ), added AS (INSERT INTO ${schema}.patches SELECT key, $3, $4 FROM held ON CONFLICT DO NOTHING)
       SELECT watched, pg_notify($5, '') FROM held`,
      [this.key, this.claim, upTo, JSON.stringify(patches), this.#channel, this.#stored, waiting],
    );
    if (!held) throw this.fence();
    this.#deltas.isWatched = held.watched;
    this.#stored = upTo;
  }

  publish(patch: Patch, commit: () => Promise<void>): void {
    if (!this.#refusal) this.#deltas.add(patch, commit);
  }

  /** Refuses every later write, and returns the reason. */
  fence(): VibeError {
    if (this.#refusal) return this.#refusal;
    const problem = `Session ${this.session.id} was opened elsewhere, or the database lost a write. Open it again.`;
    this.#refusal = new VibeError("session_locked", problem);
    this.#deltas.clear();
    this.#leases.drop(this);
    this.onFenced?.();
    return this.#refusal;
  }

  async close(): Promise<void> {
    if (this.#refusal) return;
    this.#refusal = sessionClosed(this.session.id, "Open it again to write.");
    this.#deltas.clear();
    this.#leases.drop(this);
    await this.#leases.release(this);
  }
}

export type Lease = { readonly key: string; readonly claim: string };
type Holder = Lease & { fence(): unknown };

/** Renews all of a process's claims in one statement. */
export class Leases {
  /** SQL for the end of a lease that starts now, by the database's clock. */
  readonly expiry: string;
  readonly #database: Database;
  readonly #held = new Set<Holder>();
  #timer: NodeJS.Timeout | undefined;

  constructor(database: Database) {
    this.#database = database;
    this.expiry = `now() + interval '${database.leaseMs} ms'`;
  }

  hold(holder: Holder): void {
    this.#held.add(holder);
    this.#timer ??= setTimeout(() => this.#renew(), this.#database.leaseMs / 4).unref();
  }

  /** Stops renewing. */
  drop(holder: Holder): void {
    this.#held.delete(holder);
  }

  /** Lets anyone claim the session at once. If the database is away, the lease runs out by itself. */
  async release({ key, claim }: Lease): Promise<void> {
    const { schema } = this.#database;
    const free = `UPDATE ${schema}.sessions SET claim = NULL, claimed_until = NULL, keeper = NULL`;
    await this.#database.query(`${free} WHERE key = $1 AND claim = $2`, [key, claim]).catch(() => {});
  }

  async #renew(): Promise<void> {
    const holders = [...this.#held];
    try {
      if (holders.length === 0) return;
      // A claim with no `claimed_until` belongs to a session that a worker has set aside, and stays so.
      const rows = await this.#database.query<{ claim: string }>(
        `UPDATE ${this.#database.schema}.sessions
         SET claimed_until = CASE WHEN claimed_until IS NOT NULL THEN ${this.expiry} END
         WHERE key = ANY($1) AND claim = ANY($2) RETURNING claim`,
        [holders.map(({ key }) => key), holders.map(({ claim }) => claim)],
      );
      const kept = new Set(rows.map(({ claim }) => claim));
      for (const holder of holders) if (!kept.has(holder.claim)) holder.fence();
    } catch {
      // Writes find out for themselves whether the claim stands.
    } finally {
      this.#timer = undefined;
      const [any] = this.#held;
      if (any) this.hold(any);
    }
  }
}
