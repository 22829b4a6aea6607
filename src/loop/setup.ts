import type { Budget } from "../models/budget.js";
import type { Model, ToolChoice } from "../models/model.js";
import type { MaybePromise } from "../support/async.js";
import { invalidConfig } from "../support/options.js";
import type { Schema } from "../tools/schema.js";
import type { SessionContext, SessionInput, Tool } from "../tools/tool.js";
import type { Capability } from "./capability.js";
import type { Hooks } from "./hooks.js";
import type { DEFAULT_LIMITS, Limits } from "./limits.js";
import type { SavedGrants } from "./permissions/grants.js";
import type { Permissions } from "./permissions/permissions.js";

/** The system prompt. A function is called once in each run of a turn, before the agent's first step. */
export type Instructions = string | ((context: SessionContext) => MaybePromise<string>);

/** An agent as the loop sees it: its options merged with its harness, and every default filled in. */
export interface Setup {
  readonly name: string | undefined;
  /** The first is preferred; the rest are fallbacks. */
  readonly models: readonly Model[];
  /** Set if a run's `model` option chose `models`. A handoff then keeps them. */
  readonly hasRunModel?: boolean | undefined;
  readonly instructions: Instructions;
  /** The agents that the conversation can be handed to, by name. Each gives its setup after a handoff by `from`. */
  readonly successors: ReadonlyMap<string, (from: Setup) => Setup>;
  readonly tools: readonly Tool[];
  readonly toolChoice: ToolChoice | undefined;
  /** The agent's own tools, and those of its specialists and of its `nestedAgents`, at any depth. */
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
  /** The agent's budget and the run's. A turn draws on both. */
  readonly budgets: readonly Budget[];
  readonly outputSchema: Schema | undefined;
  readonly toolErrors: "hide" | "show";
  readonly compaction: CompactionOptions & { automatic: boolean };
  readonly telemetry: TelemetryOptions | undefined;
}

/** The setup of an `Agent`, whose class the loop cannot import. */
export function setupOf(agent: object): Setup {
  const setup = (agent as { setup?: Setup } | undefined)?.setup;
  if (!setup) throw invalidConfig("A nested agent must be a new Agent({ ... }).");
  return setup;
}

/**
 * When and how a long history is replaced by a summary, so that it fits the model's window.
 *
 * It also happens when the provider says that the window overflowed, which teaches the session its size. The agent's
 * own model writes the summary, a piece at a time, so that each request fits. If it fails, nothing is hidden and the
 * turn goes on. A prompt that is itself too large is never cut: that turn fails with `context_overflow`, and the next
 * one works.
 */
export interface CompactionOptions {
  /** Compacts before a request would exceed this many tokens. Default: 80% of the model's window. */
  threshold?: number | undefined;
  /** Replaces the summariser's instructions. */
  prompt?: string | undefined;
}

/**
 * What an agent's OpenTelemetry spans hold.
 *
 * The spans are `invoke_agent`, `chat` and `execute_tool`, by the GenAI conventions. They nest through subagents and
 * programs.
 */
export interface TelemetryOptions {
  /** Puts prompts, replies, arguments, results and error messages on the spans. */
  content?: boolean | undefined;
}
