/** Agents, tools, models, sandboxes and stores. */
export type { Answer } from "./agent/agent.js";
export type { AgentOptions } from "./agent/agent-options.js";
export { Harness, type Slots } from "./agent/agent-options.js";
export type { RunSettings, SessionSettings } from "./agent/assemble.js";
export type { LocalRunOptions, Session } from "./agent/session.js";
export { Agent, type TypedAgent } from "./agent/typed-agent.js";
export {
  askUserQuestion,
  type UserAnswers,
  type UserQuestion,
  type UserQuestions,
} from "./capabilities/builtins/ask-user-question.js";
export { type Todo, type TodoList, todo, todosOf } from "./capabilities/builtins/todo.js";
export {
  type FetchedPage,
  type SearchAnswer,
  type WebFetchOptions,
  type WebSearchOptions,
  webFetch,
  webSearch,
} from "./capabilities/builtins/web/web-tools.js";
export {
  type ChangedFile,
  type CheckpointOptions,
  type Checkpoints,
  checkpoints,
  type RestoreResult,
} from "./capabilities/checkpoints/index.js";
export type {
  ConnectorConfig,
  ConnectorDirectTransport,
  ConnectorOptions,
  ConnectorSdkTransport,
  HttpMcpConfig,
  HttpMcpOptions,
  McpConfig,
  McpOAuthOptions,
  McpServerOptions,
  StdioMcpConfig,
  StdioMcpOptions,
} from "./capabilities/mcp/config.js";
export { connector, httpMcp, inspectMcp, stdioMcp } from "./capabilities/mcp/index.js";
export {
  MCP_ELICITATION,
  MCP_SIGN_IN,
  type McpElicitation,
  type McpSignIn,
  type McpStatus,
  mcpStatus,
} from "./capabilities/mcp/status.js";
export type { ProgramLimits, ToolSearchOptions } from "./capabilities/programs/options.js";
export type { FileChange } from "./capabilities/sandbox/memory/changes.js";
export type { MemoryWorkspace } from "./capabilities/sandbox/memory/workspace.js";
export type {
  OpenWorkspace,
  Sandbox,
  SandboxContext,
  SandboxHooks,
  SandboxRequest,
} from "./capabilities/sandbox/sandbox.js";
export { type SandboxToolContext, type SandboxToolOptions, sandboxTool } from "./capabilities/sandbox/sandbox-tool.js";
export {
  type FolderSandboxOptions,
  hostSandbox,
  type IsolatedSandboxOptions,
  isolatedSandbox,
  type MemorySandboxOptions,
  memorySandbox,
  type NetworkOptions,
  type SandboxLimits,
} from "./capabilities/sandbox/sandboxes.js";
export { loadSkills } from "./capabilities/skills/index.js";
export type { LoadedSkills, SkillDefinition, SkillProblem, SkillSource } from "./capabilities/skills/skill.js";
export type { Capability, CapabilityContext, Offer, Provision, WatchedCall } from "./loop/capability.js";
export type { HookedCall, HookedPrompt, HookedReply, HookedRequest, Hooks, Redaction } from "./loop/hooks.js";
export type { Limits } from "./loop/limits.js";
export type { SavedGrants } from "./loop/permissions/grants.js";
export type { PermissionFunction, Permissions } from "./loop/permissions/permissions.js";
export type { ArgumentPattern, PermissionRule } from "./loop/permissions/rules.js";
export type { CompactionOptions, Instructions, TelemetryOptions } from "./loop/setup.js";
export { type AiSdkModel, type AiSdkOptions, fromAiSdk } from "./models/ai-sdk/from-ai-sdk.js";
export { Budget, type BudgetOptions } from "./models/budget.js";
export {
  type AssistantMessage,
  type FinishReason,
  type ListedModel,
  type Model,
  ModelError,
  type ModelErrorDetails,
  type ModelMessage,
  type ModelReply,
  type ModelRequest,
  type Price,
  pricedUsage,
  type Quota,
  type ReplySink,
  type RetryOptions,
  type TokenCounts,
  type ToolCall,
  type ToolCallDelta,
  type ToolChoice,
  type ToolDeclaration,
  type ToolMessage,
  type UserMessage,
} from "./models/model.js";
export {
  type MistralOptions,
  type ModelChoice,
  mistral,
  type OpenaiCompatibleOptions,
  openaiCompatible,
} from "./models/providers.js";
export * from "./protocol/index.js";
export { ToolError, ToolResult } from "./protocol/tool-result.js";
export { fileStore } from "./stores/file/file-store.js";
export { type MemoryStoreOptions, memoryStore } from "./stores/memory-store.js";
export type {
  HistoryEnd,
  ListFilter,
  Mailbox,
  SessionHeader,
  SessionStore,
  SessionSummary,
  SessionWriter,
  StoredSession,
} from "./stores/store.js";
export type { Keys, Secrets } from "./support/secrets.js";
export type { CallType, TypedRuns, WithApprovals } from "./tools/agent-types.js";
export { type AiSdkTool, type AiSdkToolOptions, fromAiSdkTools } from "./tools/ai-sdk-tools.js";
export {
  type ClientToolOptions,
  clientTool,
  declarationOf,
  sessionInput,
  signatureOf,
  tool,
} from "./tools/define.js";
export { repairToolName } from "./tools/repair.js";
export type { Infer, InferInput, JsonSchema, Schema } from "./tools/schema.js";
export type {
  AssessedPart,
  Assessment,
  Decision,
  PermissionChecks,
  PermissionRequest,
  Question,
  SessionContext,
  ToolContext,
  Verdict,
} from "./tools/tool.js";
export {
  type NestableAgent,
  type NestedCall,
  type NestedWork,
  Parked,
  type SessionInput,
  type Tool,
  type ToolOptions,
} from "./tools/tool.js";
export { type CommandOptions, type CommandResult, runCommand } from "./workspace/run-command.js";
export { isSecretPath } from "./workspace/sensitive-files.js";
export type { FileInfo, SpawnOptions, Workspace, WorkspaceFiles, WorkspaceProcess } from "./workspace/workspace.js";
