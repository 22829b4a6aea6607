import { DefaultLogger, Runtime } from "@temporalio/worker";
import { Agent } from "vibe-sdk";
import { postgresStore } from "vibe-sdk/postgres";
import { startWorker, temporalAgent } from "vibe-sdk/temporal";
import { scriptedModel } from "vibe-sdk/testing";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { startPostgres, startTemporal } from "../../support/services.mjs";
import { anyTool } from "../../support/tools";

export const eventually = (check, timeout = 45_000) => vi.waitFor(check, { timeout, interval: 25 });

export const agentOf = (script, options = {}) => new Agent({ model: scriptedModel(script), ...options });

/** A tool that waits to be released, or cancelled. */
export function gate() {
  const entered = [];
  const execute = (_, { signal }) =>
    new Promise((release) => {
      entered.push({ release, signal });
      signal.addEventListener("abort", release);
    });
  return { wait: anyTool("wait", execute), entered: () => eventually(() => entered[0] ?? expect.unreachable()) };
}

/** Starts both servers for a test file. */
export function useServers(options = {}) {
  const servers = {};
  beforeAll(async () => {
    Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
    await Promise.all([
      startPostgres().then((postgres) => Object.assign(servers, { postgres })),
      startTemporal(options).then((temporal) => Object.assign(servers, { temporal })),
    ]);
  });
  afterAll(() => Promise.all([servers.postgres?.stop(), servers.temporal?.stop()]));
  return servers;
}

/** Workers and clients on a task queue of their own. Each has its own connections, as on separate machines. */
export function deployment({ postgres, temporal }, storeOptions = {}) {
  const taskQueue = crypto.randomUUID();
  const [stores, parts, errors] = [[], [], []];
  const newStore = (options = {}) =>
    stores[stores.push(postgresStore({ url: postgres.url, ...storeOptions, ...options })) - 1];
  const shared = () => ({ store: newStore(), address: temporal.address, taskQueue });
  const keep = (part) => parts[parts.push(part) - 1];
  const onError = (error) => errors.push(error);
  return {
    taskQueue,
    errors,
    newStore,
    worker: async (agent, options = {}) =>
      keep(await startWorker({ ...shared(), agents: { agent }, graceMs: 100, onError, ...options })),
    client: (options = {}) => keep(temporalAgent({ ...shared(), name: "agent", ...options })),
    async workflowId(sessionId) {
      const [{ id }] = await postgres.sql(`SELECT id FROM ${storeOptions.schema ?? "vibe"}.identity`);
      return `${taskQueue}/${id}/agent/${sessionId}`;
    },
    async close() {
      await Promise.all(parts.map((part) => part.close()));
      await Promise.all(stores.map((store) => store.close()));
    },
  };
}
