import { postgresStore } from "vibe-sdk/postgres";
import { afterAll, beforeAll } from "vitest";
import { replicaContract } from "../../support/replica-contract.js";
import { startPostgres } from "../../support/services.mjs";

let postgres;
const stores = [];
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(async () => {
  await Promise.all(stores.map((store) => store.close()));
  await postgres.stop();
});

replicaContract("PostgreSQL", () => {
  const options = { url: postgres.url, schema: `replicas_${stores.length}`, leaseMs: 4000, maxConnections: 3 };
  return {
    open: () => stores[stores.push(postgresStore(options)) - 1],
    source: `(await import("vibe-sdk/postgres")).postgresStore(${JSON.stringify(options)})`,
  };
});
