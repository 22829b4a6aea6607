/** The connections to PostgreSQL. */
import { createHash, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, ClientConfig, Pool } from "pg";
import { LONGEST_TIMER_MS } from "../../support/async.js";
import { messageOf, VibeError } from "../../support/errors.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import { Audience } from "./audience.js";
import { Channels } from "./channels.js";
import { migrate } from "./schema.js";

/** The options of `postgresStore`. */
export interface PostgresOptions {
  /** A `postgres://` connection string. Default: the environment's `DATABASE_URL`. Set `sslmode` in it for TLS. */
  url?: string | undefined;
  /** Holds the tables, and is created on first use. Default: `vibe`. */
  schema?: string | undefined;
  /** Connections for queries. One more listens for changes. Default: 10. */
  maxConnections?: number | undefined;
  /**
   * How long a session stays locked after its process has died or frozen. Default: 30 s. Give workers and clients the
   * same.
   */
  leaseMs?: number | undefined;
  /** How long a query is tried again once the database has gone away. Default: 60 s. */
  retryMs?: number | undefined;
}

export const TIMER_MS: is.Rule = is.rule(
  `a whole number of milliseconds from 1 to ${LONGEST_TIMER_MS}`,
  (ms) => is.COUNT.accepts(ms) && (ms as number) <= LONGEST_TIMER_MS,
);
const RULES: Rules<PostgresOptions> = {
  url: is.STRING,
  schema: is.rule(
    "a name of up to 63 lower-case letters, digits and _",
    (name) => typeof name === "string" && /^[a-z_][a-z\d_]{0,62}$/.test(name),
  ),
  maxConnections: is.COUNT,
  leaseMs: TIMER_MS,
  retryMs: TIMER_MS,
};
/** SQLSTATEs of a lost connection, a conflict, a full or restarting server, and a primary that has been demoted. */
const TEMPORARY = /^(08|40|53300|57P0[1-3]|25006)/;
const DENIED = "42501";
/** SQLSTATEs of a table that exists already, and of a table or a column that does not. */
const CLASHING = /^(42P07|42P01|42703)$/;
const QUERY_TIMEOUT_MS = 60_000;
const CONNECT_TIMEOUT_MS = 10_000;
const BEHIND_POOLER =
  "PostgreSQL's notifications do not arrive, as happens behind PgBouncer or another pooler in transaction mode. " +
  "The store needs LISTEN and prepared statements: use the database's direct address, or pool_mode = session.";

export class Database {
  /** Quoted, for use in SQL. */
  readonly schema: string;
  readonly leaseMs: number;
  readonly channels = new Channels(() => this.#newClient());
  readonly audience: Audience;
  readonly #config: ClientConfig;
  readonly #maxConnections: number;
  readonly #retryMs: number;
  /** The name of each statement, by its text. A named statement is parsed and planned only once for each connection. */
  readonly #statementNames = new Map<string, string>();
  #pool: Promise<Pool> | undefined;
  #closed = false;

  constructor(options: PostgresOptions) {
    checkOptions("postgresStore", options, RULES);
    const { url = process.env.DATABASE_URL, schema = "vibe" } = options;
    const { maxConnections = 10, leaseMs = 30_000, retryMs = 60_000 } = options;
    if (!/^postgres(ql)?:\/\//.test(url ?? ""))
      throw invalidConfig("Set DATABASE_URL, or the url option, to a postgres:// connection string.");
    this.schema = `"${schema}"`;
    this.audience = new Audience(this);
    this.leaseMs = leaseMs;
    this.#maxConnections = maxConnections;
    this.#retryMs = retryMs;
    this.#config = {
      connectionString: url,
      keepAlive: true,
      query_timeout: QUERY_TIMEOUT_MS,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    };
  }

  /** The notification channel of `name`, within PostgreSQL's 63 bytes. */
  channel(name: string): string {
    return `vibe_${createHash("sha256").update(`${this.schema} ${name}`).digest("hex").slice(0, 32)}`;
  }

  /**
   * Runs one statement, which must be safe to repeat: it is tried again after a lost connection. No transaction spans
   * two statements, so a frozen process holds no lock.
   */
  async query<Row>(text: string, values: readonly unknown[] = []): Promise<Row[]> {
    const name = this.#statementNames.get(text) ?? `vibe_${this.#statementNames.size}`;
    this.#statementNames.set(text, name);
    const giveUpAt = Date.now() + this.#retryMs;
    for (let delayMs = 50; ; delayMs = Math.min(2 * delayMs, 1000)) {
      const pool = await this.#connected();
      try {
        return (await pool.query({ name, text, values: values as unknown[] })).rows;
      } catch (cause) {
        const { severity, code } = cause as { severity?: string; code: string };
        if ((severity && !TEMPORARY.test(code)) || Date.now() + delayMs > giveUpAt) throw failure(cause);
        await sleep(delayMs);
      }
    }
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await Promise.all([this.channels.close(), this.#pool?.then((pool) => pool.end()).catch(() => {})]);
  }

  #connected(): Promise<Pool> {
    if (this.#closed) throw new VibeError("store_failed", "This store is closed. Make another with postgresStore().");
    this.#pool ??= this.#connect().catch((cause: unknown) => {
      this.#pool = undefined;
      throw failure(cause);
    });
    return this.#pool;
  }

  async #connect(): Promise<Pool> {
    const client = await this.#newClient();
    try {
      await this.#requireNotifications(client);
      await migrate(client, this.schema).catch((cause: unknown) =>
        Promise.reject(migrationFailure(cause, this.schema)),
      );
    } finally {
      await client.end();
    }
    const { Pool } = await loadDriver();
    // The pool replaces a connection that breaks while it is idle.
    return new Pool({ ...this.#config, max: this.#maxConnections, allowExitOnIdle: true }).on("error", () => {});
  }

  /** A pooler that lends a connection for each transaction drops notifications in silence, so one is sent as a test. */
  async #requireNotifications(listener: Client): Promise<void> {
    const channel = this.channel(randomUUID());
    let heard = false;
    listener.once("notification", (notification) => {
      heard = notification.channel === channel;
    });
    await listener.query(`LISTEN ${channel}`);
    const sender = await this.#newClient();
    await sender.query(`NOTIFY ${channel}`).finally(() => sender.end());
    // PostgreSQL delivers what is waiting before it ends a statement.
    await listener.query("SELECT");
    await listener.query(`UNLISTEN ${channel}`);
    if (!heard) throw new VibeError("store_failed", BEHIND_POOLER);
  }

  async #newClient(): Promise<Client> {
    const client = new (await loadDriver()).Client(this.#config).on("error", () => {});
    await client.connect();
    return client;
  }
}

async function loadDriver(): Promise<typeof import("pg")> {
  return import(/* webpackIgnore: true */ "pg").catch((cause: unknown) => {
    throw new VibeError("unavailable", "vibe-sdk/postgres needs the pg package. Run: npm install pg", { cause });
  });
}

/** The cause is left out, since the driver's errors can hold the connection string or a row. */
function failure(cause: unknown, remedy = "Check the server and the connection string."): VibeError {
  if (cause instanceof VibeError) return cause;
  const reason = messageOf(cause) || (cause as { code?: string }).code;
  return new VibeError("store_failed", `PostgreSQL failed: ${reason}. ${remedy}`);
}

function migrationFailure(cause: unknown, schema: string): VibeError {
  const { code = "" } = cause as { code?: string };
  if (code === DENIED) {
    const start = `To create or upgrade the tables in ${schema}, start once with a role that owns them or may create them.`;
    return failure(cause, `${start} Other roles need USAGE on the schema, and SELECT, INSERT, UPDATE and DELETE.`);
  }
  if (!CLASHING.test(code)) return failure(cause);
  return failure(cause, `Another program seems to have tables in ${schema}. Give the store a schema of its own.`);
}
