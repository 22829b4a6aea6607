/** What a worker and a client must agree on. */

import { SESSION_ID } from "../session/options.js";
import { type PostgresStore, SessionTable } from "../stores/postgres/postgres-store.js";
import { messageOf, VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import type { Rules } from "../support/options.js";

/** How to reach Temporal and PostgreSQL. Clients and workers must agree on these. */
export interface TemporalOptions {
  /** Holds the records, and the prompts and answers that are on their way to a worker. */
  store: PostgresStore;
  /** Temporal's `host:port`. Default: the environment's `TEMPORAL_ADDRESS`, or `127.0.0.1:7233`. */
  address?: string | undefined;
  /** Default: the environment's `TEMPORAL_NAMESPACE`, or `default`. */
  namespace?: string | undefined;
  /**
   * Clients reach the workers that have the same one. Default: `vibe`. Workers with different agents or stores can
   * share it. A copy of a database keeps its id, so give that another queue.
   */
  taskQueue?: string | undefined;
  /** Names the variable that holds an API key. Default: `TEMPORAL_API_KEY`, unless `address` is given. */
  apiKeyEnvVar?: string | undefined;
  /** Default: on with an API key, otherwise off. */
  tls?:
    | boolean
    | {
        serverNameOverride?: string;
        serverRootCACertificate?: Uint8Array;
        clientCertPair?: { crt: Uint8Array; key: Uint8Array };
      }
    | undefined;
}

export const TEMPORAL_RULES: Rules<TemporalOptions> = {
  store: is.rule('a postgresStore(), from "vibe-sdk/postgres"', (store) => store instanceof SessionTable),
  address: is.STRING,
  namespace: is.STRING,
  taskQueue: is.STRING,
  apiKeyEnvVar: is.VARIABLE,
  tls: is.either(is.FLAG, is.OBJECT),
};

export const AGENT_NAME: is.Rule = is.rule(
  "up to 128 letters, digits and _.-",
  (name) => typeof name === "string" && SESSION_ID.test(name),
);

/** @internal */
export interface Settings {
  table: SessionTable;
  namespace: string;
  taskQueue: string;
  connection: { address: string; apiKey: string | undefined; tls: TemporalOptions["tls"] };
}

/** @internal */
export function settingsOf({ store, address, namespace, taskQueue, apiKeyEnvVar, tls }: TemporalOptions): Settings {
  const { env } = process;
  if (apiKeyEnvVar && !env[apiKeyEnvVar]) {
    throw new VibeError("missing_api_key", `Set ${apiKeyEnvVar} to Temporal's API key.`);
  }
  const keyName = apiKeyEnvVar ?? (address ? undefined : "TEMPORAL_API_KEY");
  const apiKey = (keyName && env[keyName]) || undefined;
  return {
    table: store as SessionTable,
    namespace: namespace || env.TEMPORAL_NAMESPACE || "default",
    taskQueue: taskQueue || "vibe",
    connection: { address: address || env.TEMPORAL_ADDRESS || "127.0.0.1:7233", apiKey, tls: tls ?? Boolean(apiKey) },
  };
}

/** @internal Temporal's name for the task queue. It has the store's id, so that a worker never gets another store's work. */
export async function scopedQueue({ table, taskQueue }: Settings): Promise<string> {
  return `${taskQueue}/${await table.identity()}`;
}

export function missingPackage(name: string): (cause: unknown) => never {
  return (cause) => {
    const problem = `vibe-sdk/temporal cannot load ${name}. Run: npm install ${name}`;
    throw new VibeError("unavailable", problem, { cause });
  };
}

/** @internal */
export function unreachable({ connection, namespace }: Settings, cause: unknown): VibeError {
  const detail = messageOf((cause as Error).cause ?? cause);
  const problem = `Cannot use Temporal at ${connection.address}, namespace ${namespace}: ${detail}`;
  return new VibeError("unavailable", `${problem}. Start it, or set TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE.`);
}
