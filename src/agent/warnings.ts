import { mcpStatus } from "../capabilities/mcp/status.js";
import type { Setup } from "../loop/setup.js";
import type { HistoryEntry } from "../protocol/record.js";
import { unicodePattern } from "../support/text.js";

const CONTROLS = unicodePattern(String.raw`\p{Cc}+`, "g");

const warned = new WeakMap<Setup, Set<string>>();

/**
 * Tells the developer of failures that a turn outlives: where nobody reads its events, they would go unnoticed.
 * An agent warns once of each server and tool.
 */
export function warnOfFailures(entries: readonly HistoryEntry[], setup: Setup): void {
  const warnOnce = (problem: string, error = ""): void => {
    const given = warned.get(setup) ?? new Set();
    if (!given.has(problem)) process.emitWarning(`${problem}: ${error.replace(CONTROLS(), " ")}`, "VibeWarning");
    warned.set(setup, given.add(problem));
  };
  for (const { name, status, error } of mcpStatus(entries)) {
    if (status === "error") warnOnce(`The agent ran without the MCP server "${name}"`, error);
  }
  for (const entry of entries) {
    if (entry.type !== "task_result") continue;
    const { output, history } = entry.payload.state;
    if (history.length > 0) warnOfFailures(history, setup);
    if (output.status === "failed" && output.hidden)
      warnOnce(`A call of ${entry.payload.name} failed, and the model was not told why`, output.error);
  }
}
