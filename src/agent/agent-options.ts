import type { ToolingOptions } from "../capabilities/programs/index.js";
import type { SavedGrants } from "../loop/permissions/grants.js";
import type { CompactionOptions, Instructions, Limits, TelemetryOptions } from "../loop/setup.js";
import { TOOL_CHOICE } from "../loop/tool-choice.js";
import type { ToolChoice } from "../models/model.js";
import type { ModelChoice } from "../models/providers.js";
import type { SessionStore } from "../stores/store.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { SCHEMA, type Schema } from "../tools/schemas/schema.js";
import { SESSION_INPUTS, type SessionInput } from "../tools/tool.js";
import type { Agent } from "./agent.js";
import { type Harness, SLOT_RULES, type Slots } from "./harness.js";

/** The options of `new Agent()`. Only `model` is required. */
export interface AgentOptions<OutputSchema = unknown> extends Slots, ToolingOptions {
  model: ModelChoice;
  /** The system prompt, or a function that writes it from the context, once in each run. */
  instructions?: Instructions | undefined;
  /** Specialists that it can hand the conversation to, each by a tool `transfer_to_<name>`. */
  handoffs?: readonly Agent[] | undefined;
  /** What other agents and servers call it. */
  name?: string | undefined;
  description?: string | undefined;
  harness?: Harness | undefined;
  limits?: Limits | undefined;
  /** `"required"` and `{ tool }` hold for a turn's first step, and `"none"` for all. Default: `"auto"`. */
  toolChoice?: ToolChoice | undefined;
  /** Makes the answer JSON of this schema, validated and given as `output`. */
  outputSchema?: (OutputSchema & Schema) | undefined;
  /** Session inputs that must be given, beside those that tools and hooks list. */
  inputs?: readonly SessionInput[] | undefined;
  /** Default: this process's memory. */
  store?: SessionStore | undefined;
  /** Lets an approver allow a kind of call for later sessions too. */
  savedGrants?: SavedGrants | undefined;
  /** Tools that it rejects are neither shown nor callable. To restrict subagents too, use `permissions`. */
  toolFilter?: ((name: string) => boolean) | undefined;
  /** Whether the model reads the message of an exception other than `ToolError`. Default: `hide`. */
  toolErrors?: "hide" | "show" | undefined;
  /** `false` turns automatic compaction off. */
  compaction?: CompactionOptions | false | undefined;
  /** Emits OpenTelemetry spans to the global tracer provider. Off by default. */
  telemetry?: boolean | TelemetryOptions | undefined;
}

export const SETTING_NAMES = ["model", "instructions", "tools", "toolFilter", "permissions", "compaction"] as const;

/** The options of an agent that hold nothing open, and so can change in the middle of a session. */
export type SessionSettings = { [Name in (typeof SETTING_NAMES)[number]]?: AgentOptions[Name] | undefined };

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
  toolFilter: is.FUNCTION,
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
