import type { ClientBase } from "pg";
import { VibeError } from "../../support/errors.js";
import { invalidConfig } from "../../support/options.js";

/**
 * Each takes the schema to the next version; a released one never changes. JSON is kept as `text`, in which NUL and
 * lone surrogates stay escaped: `jsonb` refuses both.
 */
const MIGRATIONS: readonly ((schema: string) => string)[] = [
  (schema) => `
    CREATE TABLE ${schema}.sessions (
      key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
      id text COLLATE "C" NOT NULL UNIQUE,
      header text NOT NULL,
      updated_at timestamptz NOT NULL DEFAULT now(),
      claim uuid,
      claimed_until timestamptz,
      agent text,
      status text NOT NULL DEFAULT 'idle' CHECK (status IN ('idle', 'running', 'parked')),
      failure text,
      keeper text,
      asked integer NOT NULL DEFAULT 0
    ) WITH (fillfactor = 70);
    CREATE TABLE ${schema}.patches (
      session bigint NOT NULL REFERENCES ${schema}.sessions ON DELETE CASCADE,
      up_to integer NOT NULL,
      patches text NOT NULL,
      PRIMARY KEY (session, up_to)
    );
    CREATE TABLE ${schema}.commands (
      session bigint NOT NULL REFERENCES ${schema}.sessions ON DELETE CASCADE,
      id uuid NOT NULL,
      position integer NOT NULL,
      command text NOT NULL,
      expires_at timestamptz NOT NULL,
      reply text,
      PRIMARY KEY (session, id)
    );
    CREATE TABLE ${schema}.agents (queue text, name text, card text NOT NULL, PRIMARY KEY (queue, name));
    CREATE TABLE ${schema}.identity (id text PRIMARY KEY);
    INSERT INTO ${schema}.identity VALUES (left(gen_random_uuid()::text, 8));`,
  (schema) => `
    ALTER TABLE ${schema}.sessions ADD COLUMN waiting boolean NOT NULL DEFAULT false,
      ADD COLUMN watched_until timestamptz, ADD COLUMN unscreened text;
    CREATE INDEX ON ${schema}.sessions (key) WHERE waiting;`,
];

/** Brings the schema up to date. One that is current is only read, so it needs no right to create anything. */
export async function migrate(client: ClientBase, schema: string): Promise<void> {
  if ((await versionOf(client, schema)) === MIGRATIONS.length) return;
  const [{ server_encoding }] = (await client.query("SHOW server_encoding")).rows;
  if (!["UTF8", "SQL_ASCII"].includes(server_encoding)) {
    const problem = `The database's encoding, ${server_encoding}, cannot hold every text. Use one in UTF8.`;
    throw invalidConfig(problem);
  }
  await client.query("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'");
  await client.query("SELECT pg_advisory_xact_lock(hashtext($1))", [`vibe-sdk ${schema}`]);
  const version = await versionOf(client, schema);
  // Even with IF NOT EXISTS, creating a schema needs a right that the owner of an existing one may lack.
  const found = await client.query("SELECT FROM pg_namespace WHERE nspname = $1", [unquoted(schema)]);
  if (found.rowCount === 0) await client.query(`CREATE SCHEMA ${schema}`);
  if (version === 0) await client.query(`CREATE TABLE ${schema}.versions (version integer PRIMARY KEY)`);
  for (const [index, migration] of MIGRATIONS.entries()) {
    if (index < version) continue;
    await client.query(`${migration(schema)} INSERT INTO ${schema}.versions VALUES (${index + 1})`);
  }
  await client.query("COMMIT");
}

async function versionOf(client: ClientBase, schema: string): Promise<number> {
  const table = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'versions'";
  if ((await client.query(table, [unquoted(schema)])).rowCount === 0) return 0;
  const [{ version }] = (await client.query(`SELECT max(version) AS version FROM ${schema}.versions`)).rows;
  if (version <= MIGRATIONS.length) return version;
  const problem = `The schema ${schema} has version ${version}, and this vibe-sdk reads up to ${MIGRATIONS.length}.`;
  throw new VibeError("store_too_new", `${problem} Upgrade vibe-sdk.`);
}

function unquoted(name: string): string {
  return name.slice(1, -1);
}
