/** Reaches agents over HTTP, from Node or a browser. */

export type { SessionStatus } from "../protocol/history.js";
export * from "../protocol/index.js";
export type { RemoteAnswer } from "../session/agent-run.js";
export type { Card } from "../session/backend.js";
export type { RemoteSession, SessionSnapshot } from "../session/remote-session.js";
export type { SessionListing, WaitingApproval } from "../session/server-wire.js";
export type { TypedRuns, WithApprovals } from "../tools/agent-types.js";
export type { AgentTool, AgentToolOptions } from "./agent-tool.js";
export type { ClientTools, RemoteAgentOptions } from "./endpoint.js";
export type { RemoteSessionOptions } from "./http-link.js";
export { type RemoteAgent, remoteAgent, type TypedRemoteAgent } from "./remote-agent.js";
export { type RemoteTask, remoteTask, type TaskRunOptions } from "./remote-task.js";
