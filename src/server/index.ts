/** Agents over HTTP. */
export type {
  Activity,
  Backend,
  BackendOpening,
  BackendSession,
  Card,
  Command,
  Results,
  SessionEvent,
} from "../session/backend.js";
export { type AgentHandler, agentHandler } from "./handler.js";
export type { Caller, HandlerOptions, ServerLimits } from "./options.js";
export { type AgentServer, type ServeOptions, serve } from "./serve.js";
