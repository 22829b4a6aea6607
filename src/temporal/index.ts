/** Agents as Temporal workflows, on any number of workers. */
export type { RemoteSession } from "../session/remote-session.js";
export type { TemporalOptions } from "./options.js";
export { type TemporalAgent, type TemporalAgentOptions, temporalAgent } from "./temporal-agent.js";
export { type AgentWorker, startWorker, type WorkerOptions } from "./worker.js";
