/** Agents over HTTP. */
export type {
  Activity,
  Ask,
  Backend,
  BackendOpening,
  BackendSession,
  Card,
  Command,
  ContextSource,
  MakeContext,
  Results,
  SessionEvent,
} from "../session/backend.js";
export {
  type AgentHandler,
  type AgentServer,
  agentHandler,
  type McpStdioOptions,
  type ServeOptions,
  serve,
  serveMcpStdio,
} from "./handler.js";
export type { Caller, HandlerOptions, ServerLimits } from "./options.js";
