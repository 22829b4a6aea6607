import type { Model } from "../models/model.js";
import type { SessionInput } from "../tools/context.js";
import type { Schema } from "../tools/schemas/schema.js";
import type { Tool } from "../tools/tool.js";
import type { Capability } from "./capability.js";
import type { Hooks } from "./hooks.js";
import type { DEFAULT_LIMITS, Limits } from "./limits.js";
import type { Permissions } from "./permissions/permissions.js";

/** An agent as the loop sees it: every slot merged and every default filled in. */
export interface Setup {
  readonly name: string | undefined;
  /** The first is preferred; the rest are fallbacks. */
  readonly models: readonly Model[];
  readonly instructions: string;
  readonly tools: readonly Tool[];
  /** Its own and its subagents', at any depth. */
  readonly familyTools: readonly Tool[];
  readonly toolFilter: ((name: string) => boolean) | undefined;
  readonly capabilities: readonly Capability[];
  readonly hooks: readonly Hooks[];
  readonly permissions: readonly Permissions[];
  readonly inputs: readonly SessionInput[];
  readonly secretEnvVars: readonly string[];
  readonly limits: Limits & typeof DEFAULT_LIMITS;
  readonly outputSchema: Schema | undefined;
  readonly toolErrors: "hide" | "show";
  readonly compaction: CompactionOptions & { automatic: boolean };
  readonly telemetry: TelemetryOptions | undefined;
}

export interface CompactionOptions {
  /** Compacts before a request would exceed this many tokens. Default: 80% of the model's window. */
  threshold?: number | undefined;
  /** Replaces the summariser's instructions. */
  prompt?: string | undefined;
}

export interface TelemetryOptions {
  /** Puts prompts, replies, arguments, results and error messages on the spans. */
  content?: boolean | undefined;
}
