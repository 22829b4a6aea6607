import * as is from "../../support/option-rules.js";
import { checkOptions, type Rules, withDefaults } from "../../support/options.js";

export interface ToolingOptions {
  /** Gives the model `run_typescript`, to call its tools from code. */
  programmaticTools?: boolean | Partial<ProgramLimits> | undefined;
  /** When tools are deferred behind `search_tools`. With `false`, only past the 128 that a request may hold. */
  toolSearch?: boolean | Partial<ToolSearchOptions> | undefined;
}

/** How much each program that the model writes may use. */
export interface ProgramLimits {
  /** Time spent computing, not waiting for tools. Default: 10,000. */
  maxCpuMs: number;
  /** From 32 to 2,048. Default: 128. */
  maxMemoryMb: number;
  /** Default: 1,000. */
  maxCalls: number;
  /** What is kept of its prints, and again of its value. The model is sent `maxToolResultChars`. Default: a million. */
  maxOutputChars: number;
  /** Time spent waiting for timers alone. Default: 60,000. */
  maxSleepMs: number;
}

/** When tools are kept out of the prompt until the model searches for them. */
export interface ToolSearchOptions {
  /** The size of the tools' declarations past which some are deferred. Default: 24,000. */
  thresholdChars: number;
  /** Names of tools that are never deferred. */
  alwaysShow: readonly string[];
}

/** The most tools that Mistral's API takes in a request. */
export const MAX_TOOLS = 128;

const DEFAULT_LIMITS = {
  maxCpuMs: 10_000,
  maxMemoryMb: 128,
  maxCalls: 1000,
  maxOutputChars: 1_000_000,
  maxSleepMs: 60_000,
};
const LIMIT_RULES: Rules<ProgramLimits> = {
  maxCpuMs: is.DURATION,
  maxMemoryMb: is.rule(
    "a whole number from 32 to 2048",
    (value) => typeof value === "number" && Number.isInteger(value) && value >= 32 && value <= 2048,
  ),
  maxCalls: is.AMOUNT,
  maxOutputChars: is.AMOUNT,
  maxSleepMs: is.AMOUNT,
};

const DEFAULT_SEARCH: ToolSearchOptions = { thresholdChars: 24_000, alwaysShow: [] };
const SEARCH_RULES: Rules<ToolSearchOptions> = { thresholdChars: is.AMOUNT, alwaysShow: is.STRINGS };

export function programLimits(given: ToolingOptions["programmaticTools"]): ProgramLimits | undefined {
  if (!given) return undefined;
  if (given === true) return DEFAULT_LIMITS;
  checkOptions("programmaticTools", given, LIMIT_RULES);
  return withDefaults(DEFAULT_LIMITS, given);
}

export function searchOptions(given: ToolingOptions["toolSearch"] = true): ToolSearchOptions {
  if (given === true) return DEFAULT_SEARCH;
  if (given === false) return { ...DEFAULT_SEARCH, thresholdChars: Infinity };
  checkOptions("toolSearch", given, SEARCH_RULES);
  return withDefaults(DEFAULT_SEARCH, given);
}
