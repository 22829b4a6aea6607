import * as is from "../../support/option-rules.js";
import { checkOptions, type Rules, withDefaults } from "../../support/options.js";

export interface ToolingOptions {
  /** Gives the model `run_typescript`, to call its tools from code. */
  programmaticTools?: boolean | Partial<ProgramLimits> | undefined;
  /**
   * Sets when tools are deferred behind `search_tools`. With `false`, that happens only past the 128 tools that a
   * request may hold.
   */
  toolSearch?: boolean | Partial<ToolSearchOptions> | undefined;
}

/**
 * How much each program that the model writes may use.
 *
 * Its stack is 1 MB, and arguments nest up to 100 deep. Each program has its own instance of QuickJS, compiled to
 * WebAssembly, in a worker thread that programs share. If one keeps others waiting for a quarter of a second, they move
 * to other workers. The worker starts with the first program and never keeps the process alive. It is embedded in the
 * package's code, so a bundler needs no configuration.
 *
 * What code can do:
 * - It is TypeScript with top-level `await`. Types are removed, not checked. It cannot call `run_typescript`.
 * - Its value is that of a top-level `return`, of a `main` function, which is called for it if need be, or of the last
 *   expression. Images are left out.
 * - Its globals are JavaScript's own, `tools`, `console`, `setTimeout` and `clearTimeout`, without `Intl` or `URL`.
 *   `toLocaleString` and `localeCompare` work, in `en-US` and UTC by default.
 * - A failed call's error holds what the model would have read, so a hidden error stays hidden.
 * - After an uncaught error, the model reads it, its line, what was printed and the calls that ran. Running calls
 *   finish first, and the others are cancelled.
 * - Calls and async functions that nothing awaits finish before it ends, and an unhandled error in one fails it. The
 *   model is told if its output came before them. Bare timers are dropped.
 * - A promise used as text, JSON or a tool's argument throws, and awaiting one that nothing can settle fails at once.
 *
 * The calls are nested in the history of the `run_typescript` result entry. The `program.step` state entries between
 * them hold the clock and the order of results; a host need not show them. When a program is resumed, pending timers
 * start afresh. If the code makes other calls than it did, say because a hook rewrote it, it is stopped with an error.
 *
 * Up to `limits.maxConcurrentTools` of a program's calls run at once.
 */
export interface ProgramLimits {
  /** Time spent computing, not waiting for tools. Default: 10,000. */
  maxCpuMs: number;
  /**
   * From 32 to 2,048. Default: 128. The arguments of all a program's calls may total a quarter of this, and their
   * results as much as this.
   */
  maxMemoryMb: number;
  /** How many tool calls a program may make. It may set as many timers. Default: 1,000. */
  maxCalls: number;
  /**
   * How much is kept of what a program prints, and separately of its value. The model is sent up to
   * `maxToolResultChars` of that. Default: a million.
   */
  maxOutputChars: number;
  /** Time spent waiting for timers alone. Default: 60,000. */
  maxSleepMs: number;
}

/**
 * When tools are kept out of the prompt until the model searches for them.
 *
 * Tools stay shown or are deferred by source: the agent's own, then built-in tools, skills, subagents, and each MCP
 * server. Each source is kept if it still fits. The description of `search_tools` lists the deferred names, or their
 * prefixes if there are many. An agent with 20 tools or fewer and no other source of tools is not measured unless
 * `toolSearch` is set. With `toolSearch: false`, tools are deferred only past 128.
 *
 * A found tool that programs can call comes as a TypeScript declaration in the search's result, which keeps the
 * provider's prompt cache. Any other tool, or any that is searched for with `direct: true`, is added to the end of the
 * request's tools, which loses the cache from there on, once. Added tools are read off the record, so they outlast a
 * restart and a compaction. At 128, the ones found longest ago give way.
 *
 * Search ranks with BM25 over names, descriptions and arguments. It allows for English word endings and small typos.
 */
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
