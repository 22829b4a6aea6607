/** What an agent can be given, and how that is checked. */

import type { ConnectorConfig, McpConfig } from "../capabilities/mcp/index.js";
import type { ToolingOptions } from "../capabilities/programs/index.js";
import type { Sandbox } from "../capabilities/sandbox/sandbox.js";
import type { SkillSource } from "../capabilities/skills/index.js";
import type { Capability } from "../loop/capability.js";
import type { Hooks } from "../loop/hooks.js";
import type { Limits } from "../loop/limits.js";
import type { SavedGrants } from "../loop/permissions/grants.js";
import { checkPermissions, type Permissions } from "../loop/permissions/permissions.js";
import type { CompactionOptions, Instructions, TelemetryOptions } from "../loop/setup.js";
import { TOOL_CHOICE, type ToolChoice } from "../models/model.js";
import type { ModelChoice } from "../models/providers.js";
import type { SessionStore } from "../stores/store.js";
import { isObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { SESSION_INPUTS } from "../tools/define.js";
import { SCHEMA, type Schema } from "../tools/schema.js";
import type { SessionInput, Tool } from "../tools/tool.js";
import type { Agent } from "./agent.js";

/** Everything that an agent can use: tools, skills, servers, a sandbox, hooks, permissions and subagents. */
export interface Slots {
  tools?: readonly Tool[] | undefined;
  skills?: readonly SkillSource[] | undefined;
  /**
   * MCP servers, by the name that prefixes each server's tools. If a server is down and nothing reads the turn's
   * events, a warning goes to stderr.
   */
  mcps?: Readonly<Record<string, McpConfig>> | undefined;
  connectors?: readonly ConnectorConfig[] | undefined;
  /** Installs the file and shell tools. Without a sandbox, the agent has neither. */
  sandbox?: Sandbox | undefined;
  hooks?: Hooks | readonly Hooks[] | undefined;
  permissions?: Permissions | undefined;
  /** Each becomes a tool, under its `name` and `description`. */
  subagents?: readonly Agent[] | undefined;
  capabilities?: readonly Capability[] | undefined;
}

export const SLOT_RULES: Rules<Slots> = {
  tools: is.listOf(
    is.rule(
      "made by tool() or fromAiSdkTools()",
      (tool) => isObject(tool) && is.TEXT.accepts(tool.name) && is.FUNCTION.accepts(tool.execute),
    ),
  ),
  skills: is.LIST,
  mcps: is.rule("an object, such as { name: stdioMcp({ ... }) }", is.OBJECT.accepts),
  connectors: is.LIST,
  sandbox: is.withMethod("open", "a sandbox, such as hostSandbox({ root })"),
  hooks: is.ANYTHING,
  permissions: is.ANYTHING,
  subagents: is.listOf(is.withMethod("session", "a new Agent({ ... })")),
  capabilities: is.listOf(is.withMethod("open", "an object with an open method")),
};

/** A bundle of tools, hooks, permissions and the like, which several agents can share. */
export class Harness {
  readonly tools: readonly Tool[];
  readonly skills: readonly SkillSource[];
  readonly mcps: Readonly<Record<string, McpConfig>>;
  readonly connectors: readonly ConnectorConfig[];
  readonly sandbox: Sandbox | undefined;
  readonly hooks: readonly Hooks[];
  /** Each is consulted, and the strictest verdict wins. */
  readonly policies: readonly Permissions[];
  readonly subagents: readonly Agent[];
  readonly capabilities: readonly Capability[];

  /** `slots` add to `base`: lists are joined, a sandbox or a server's name replaces, and the stricter permission wins. */
  constructor(slots: Slots = {}, base?: Harness) {
    checkOptions("Harness", slots, SLOT_RULES);
    checkPermissions(slots.permissions);
    this.tools = join(base?.tools, slots.tools);
    this.skills = join(base?.skills, slots.skills);
    this.mcps = { ...base?.mcps, ...slots.mcps };
    this.connectors = join(base?.connectors, slots.connectors);
    this.sandbox = slots.sandbox ?? base?.sandbox;
    this.hooks = join(base?.hooks, [slots.hooks ?? []].flat());
    this.policies = join(slots.permissions && [slots.permissions], base?.policies);
    this.subagents = join(base?.subagents, slots.subagents);
    this.capabilities = join(base?.capabilities, slots.capabilities);
  }
}

function join<T>(first: readonly T[] = [], second: readonly T[] = []): T[] {
  return [...new Set([...first, ...second])];
}

/** The options of `new Agent()`. Only `model` is required. */
export interface AgentOptions<OutputSchema = unknown> extends Slots, ToolingOptions {
  /** The id of a Mistral model, a model object, or a list in which each is the fallback of the one before. */
  model: ModelChoice;
  /**
   * The system prompt, or a function that writes it from the context, once in each run. Nothing is added to it but what
   * the agent's sandbox, skills, servers and the like need.
   */
  instructions?: Instructions | undefined;
  /** Specialists that the agent can hand the conversation to, each by a tool `transfer_to_<name>`. */
  handoffs?: readonly Agent[] | undefined;
  /** What other agents and servers call this agent. */
  name?: string | undefined;
  description?: string | undefined;
  /** Tools, hooks and the like that several agents share. The agent's own are added to them. */
  harness?: Harness | undefined;
  limits?: Limits | undefined;
  /**
   * `"required"` and `{ tool }` hold for a turn's first step, and `"none"` for all. Default: `"auto"`.
   *
   * Some servers ignore it, so each reply is checked. A call that the choice rules out does not run, and the model is
   * asked again, twice at most. Then the turn fails with `invalid_output`.
   */
  toolChoice?: ToolChoice | undefined;
  /**
   * Makes the answer JSON of this schema, validated and given as `output`.
   *
   * In a session's state, it is at `state.output.value.output`, where a local session types it too. A mistake that can
   * be read in only one way is repaired, as in a tool's arguments: `"1"` for a number, null for an optional field, or
   * `due_date` for `dueDate`. `output` then has the repaired value, and `text` stays as the model wrote it. Any other
   * answer that does not fit goes back to the model with the reason, twice at most, and then the turn fails with
   * `invalid_output`. So does one with a field that the schema would drop, if an optional field beside it is missing.
   */
  outputSchema?: (OutputSchema & Schema) | undefined;
  /** Session inputs that must be given, beside those that tools and hooks list. */
  inputs?: readonly SessionInput[] | undefined;
  /**
   * Where sessions are kept. Default: this process's memory. In memory, `agent.run` keeps its session only if it was
   * given an `id` or its turn waits for an answer. The `sessionId` of any other run cannot be reopened.
   */
  store?: SessionStore | undefined;
  /** Lets an approver allow a kind of call for later sessions too. */
  savedGrants?: SavedGrants | undefined;
  /** Tools that this returns false for are neither shown nor callable. To restrict subagents too, use `permissions`. */
  toolFilter?: ((name: string) => boolean) | undefined;
  /** Whether the model reads the message of an exception other than `ToolError`. Default: `hide`. */
  toolErrors?: "hide" | "show" | undefined;
  /** `false` turns automatic compaction off. */
  compaction?: CompactionOptions | false | undefined;
  /** Emits OpenTelemetry spans to the global tracer provider. Off by default. */
  telemetry?: boolean | TelemetryOptions | undefined;
}

const RULES: Rules<AgentOptions> = {
  model: is.ANYTHING,
  instructions: is.either(is.STRING, is.FUNCTION),
  handoffs: SLOT_RULES.subagents,
  name: is.TEXT,
  description: is.STRING,
  harness: is.rule("a new Harness({ ... })", (value) => is.LIST.accepts((value as Harness | null)?.policies)),
  limits: is.OBJECT,
  toolChoice: TOOL_CHOICE,
  outputSchema: SCHEMA,
  inputs: SESSION_INPUTS,
  store: is.withMethod("open", 'a store, such as fileStore("sessions")'),
  savedGrants: is.withMethod("list", "an object with list() and add(patterns)"),
  toolFilter: is.rule(
    "a function that is not async, since a promise would count as true",
    (filter) => typeof filter === "function" && filter.constructor.name !== "AsyncFunction",
  ),
  toolErrors: is.oneOf("hide", "show"),
  compaction: is.either(is.OBJECT, is.oneOf(false)),
  telemetry: is.either(is.FLAG, is.OBJECT),
  programmaticTools: is.either(is.FLAG, is.OBJECT),
  toolSearch: is.either(is.FLAG, is.OBJECT),
  ...SLOT_RULES,
};

export const LIMIT_RULES: Rules<Limits> = {
  maxSteps: is.AMOUNT,
  maxRepeats: is.atLeast(1),
  maxTokens: is.AMOUNT,
  maxCostUsd: is.AMOUNT,
  budget: is.withMethod("pay", "a new Budget({ maxCostUsd })"),
  maxTimeMs: is.AMOUNT,
  maxConcurrentTools: is.atLeast(1),
  maxToolResultChars: is.AMOUNT,
  maxSubagents: is.AMOUNT,
  maxSubagentDepth: is.AMOUNT,
};

const COMPACTION_RULES: Rules<CompactionOptions> = {
  threshold: is.rule("a number of tokens, 500 or more", is.atLeast(500).accepts),
  prompt: is.TEXT,
};

const ELSEWHERE = {
  systemPrompt: "instructions",
  system: "instructions",
  maxSteps: "limits: { maxSteps }",
  budget: "limits: { budget }",
  temperature: "model: mistral({ model, temperature })",
  apiKey: "the MISTRAL_API_KEY variable, or model: mistral({ model, apiKeyEnvVar })",
  onApproval: "the option of a run: agent.run(prompt, { onApproval })",
};

export function checkAgentOptions(options: AgentOptions): void {
  checkOptions("Agent", options, RULES, { elsewhere: ELSEWHERE });
  const { limits, compaction, telemetry } = options;
  if (limits) checkOptions("limits", limits, LIMIT_RULES);
  if (compaction) checkOptions("compaction", compaction, COMPACTION_RULES);
  if (typeof telemetry === "object") checkOptions("telemetry", telemetry, { content: is.FLAG });
}
