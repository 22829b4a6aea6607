/** Sessions in PostgreSQL. */
export type { PostgresOptions } from "./database.js";
export type { RecordUpdate } from "./follower.js";
export { type PostgresStore, postgresStore } from "./postgres-store.js";
