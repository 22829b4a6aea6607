import type { Budget } from "../models/budget.js";
import type { Model, ToolChoice } from "../models/model.js";
import type { Usage } from "../protocol/record.js";
import type { MaybePromise } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { invalidConfig } from "../support/options.js";
import type { Schema } from "../tools/schemas/schema.js";
import type { SessionContext, SessionInput, Tool } from "../tools/tool.js";
import type { Capability } from "./capability.js";
import type { Hooks } from "./hooks.js";
import type { SavedGrants } from "./permissions/grants.js";
import type { Permissions } from "./permissions/permissions.js";

/** The system prompt. A function is called once in each run of a turn, before the agent's first step. */
export type Instructions = string | ((context: SessionContext) => MaybePromise<string>);

/** An agent as the loop sees it: every slot merged and every default filled in. */
export interface Setup {
  readonly name: string | undefined;
  /** The first is preferred; the rest are fallbacks. */
  readonly models: readonly Model[];
  /** Set if a run chose `models`, which then hold after a handoff too. */
  readonly hasRunModel?: boolean | undefined;
  readonly instructions: Instructions;
  /** The agents that it can hand the conversation to. Each has a name. */
  readonly handoffs: readonly Setup[];
  readonly tools: readonly Tool[];
  readonly toolChoice: ToolChoice | undefined;
  /** Its own, and those of every agent that is known to run nested in its calls. */
  readonly familyTools: readonly Tool[];
  /** The agents that its capabilities declare, by the name of the tool that runs each. */
  readonly nestedAgents: ReadonlyMap<string, Setup>;
  readonly toolFilter: ((name: string) => boolean) | undefined;
  readonly capabilities: readonly Capability[];
  readonly hooks: readonly Hooks[];
  readonly permissions: readonly Permissions[];
  readonly savedGrants: SavedGrants | undefined;
  readonly inputs: readonly SessionInput[];
  readonly secretEnvVars: readonly string[];
  readonly limits: Limits & typeof DEFAULT_LIMITS;
  /** A specialist's budget, which is charged as well as the one in `limits`. */
  readonly ownBudget?: Budget | undefined;
  readonly outputSchema: Schema | undefined;
  readonly toolErrors: "hide" | "show";
  readonly compaction: CompactionOptions & { automatic: boolean };
  readonly telemetry: TelemetryOptions | undefined;
}

export function setupOf(agent: object): Setup {
  const setup = (agent as { setup?: Setup } | undefined)?.setup;
  if (!setup) throw invalidConfig("A nested agent must be a new Agent({ ... }).");
  return setup;
}

/** When and how a long history is replaced by a summary, so that it fits the model's window. */
export interface CompactionOptions {
  /** Compacts before a request would exceed this many tokens. Default: 80% of the model's window. */
  threshold?: number | undefined;
  /** Replaces the summariser's instructions. */
  prompt?: string | undefined;
}

/** What an agent's OpenTelemetry spans hold. */
export interface TelemetryOptions {
  /** Puts prompts, replies, arguments, results and error messages on the spans. */
  content?: boolean | undefined;
}

/**
 * When a turn is stopped. Per turn. Tokens and cost include subagents and are checked before each model call, so calls
 * under way can overshoot.
 */
export interface Limits {
  /** Model calls. Default: 100. */
  maxSteps?: number | undefined;
  /** Steps in a row that repeat earlier calls and get the same results. Slow calls, as in polling, do not count. Default: 30. */
  maxRepeats?: number | undefined;
  /** Input plus output. */
  maxTokens?: number | undefined;
  maxCostUsd?: number | undefined;
  /** A cap that all the runs that are given it share, and that calls under way do not overshoot. */
  budget?: Budget | undefined;
  /** Over all runs of the turn. Time spent parked, or between processes, is free. */
  maxTimeMs?: number | undefined;
  /** Calls of one step that run at once. Default: 8. */
  maxConcurrentTools?: number | undefined;
  /** How much of a result the model sees. The record keeps it whole. Default: 40,000. */
  maxToolResultChars?: number | undefined;
  /** Subagents started in all, at any depth. Default: 50. */
  maxSubagents?: number | undefined;
  /** Default: 3. */
  maxSubagentDepth?: number | undefined;
}

export const DEFAULT_LIMITS = {
  maxSteps: 100,
  maxRepeats: 30,
  maxConcurrentTools: 8,
  maxToolResultChars: 40_000,
  maxSubagents: 50,
  maxSubagentDepth: 3,
};

export function checkSteps({ maxSteps }: typeof DEFAULT_LIMITS, steps: number): void {
  if (steps < maxSteps) return;
  throw new VibeError("step_limit", `The turn took ${maxSteps} steps without an answer. Raise limits.maxSteps.`);
}

export function checkSpending({ maxTokens, maxCostUsd }: Limits, { total_tokens, cost_usd }: Usage): void {
  if (maxTokens !== undefined && total_tokens >= maxTokens) {
    throw new VibeError("token_limit", `The turn used ${total_tokens} tokens of ${maxTokens}. Raise limits.maxTokens.`);
  }
  if (maxCostUsd !== undefined && (cost_usd ?? 0) >= maxCostUsd) {
    throw new VibeError(
      "cost_limit",
      `The turn cost $${cost_usd?.toFixed(4)} of $${maxCostUsd}. Raise limits.maxCostUsd.`,
    );
  }
}

export function limitsCost({ maxCostUsd, budget }: Limits): boolean {
  return (maxCostUsd ?? budget?.maxCostUsd) !== undefined;
}

export function checkPriced(limits: Limits, models: readonly Model[]): void {
  const unpriced = limitsCost(limits) && models.find((model) => !model.price);
  if (!unpriced) return;
  const remedy = "Give the model a price, or use limits.maxTokens.";
  throw invalidConfig(`limits.maxCostUsd needs the price of ${unpriced.id}, which is unknown. ${remedy}`);
}
