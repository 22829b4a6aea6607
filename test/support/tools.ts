import { setTimeout as sleep } from "node:timers/promises";
import { mistral, tool } from "vibe-sdk";

/** A tool that takes any object. */
export const anyTool = (name, execute, options = {}) =>
  tool({ name, description: `Does ${name}.`, inputSchema: { type: "object" }, execute, ...options });

/** A tool named `risky` that asks before it runs. */
export const risky = (execute = () => "ran") => anyTool("risky", execute, { permission: "ask" });

/** Runs until it is aborted. */
export const forever = (_args, { signal }) => sleep(60_000, null, { signal });

export const calls = (...names) => ({ calls: names.map((name) => ({ name })) });

export const modelAt = (server, options = {}) =>
  mistral({ model: "mistral-large-4", baseUrl: server.url, retry: { initialDelayMs: 0 }, ...options });

export function deferred() {
  const parts = {};
  const promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return { promise, ...parts };
}

/** What a promise rejects with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, got ${JSON.stringify(value)}`)),
    (error) => error,
  );
