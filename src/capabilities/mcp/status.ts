/** What the host learns of servers, and what they can ask of it. */

import type { HistoryEntry } from "../../protocol/record.js";
import { isNote, type NoteContents } from "../../protocol/record.js";
import type { JsonObject } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import type { McpConfig } from "./config.js";

/**
 * The callback that sends a person to sign in.
 *
 * A server that demands a sign-in before it lists its tools offers one tool, `<server>__sign_in`. Calling it opens this
 * callback, as does any call that is refused for a revoked token or a missing scope. That call runs after the sign-in.
 * Without a `tokenDirectory`, each subagent run signs in by itself. Answer:
 *
 * - `true`, to wait up to 5 minutes for the browser to reach the SDK's loopback listener;
 * - the address that the browser ended on, if it is on another machine or `redirectUrl` is your own page;
 * - `false`, to fail the call.
 */
export const MCP_SIGN_IN = "mcp_sign_in";
/**
 * The callback in which a server asks the user something.
 *
 * Its input is `{ server, message, schema }` for a form, or `{ server, message, url }` for a page. Answer `{ action:
 * "accept", content }`, `{ action: "decline" }` or `{ action: "cancel" }`. The form's defaults are filled in, and the
 * call's timeout stops meanwhile.
 */
export const MCP_ELICITATION = "mcp_elicitation";

/** The input of an `MCP_SIGN_IN` callback: the page where a person signs in to the server. */
export type McpSignIn = { server: string; url: string };
/** The input of an `MCP_ELICITATION` callback. Has `schema` for a form, or `url` for a page to visit. */
export type McpElicitation = { server: string; message: string; schema?: JsonObject; url?: string };

export type McpInitialization = NoteContents["mcpServer"];

/**
 * Whether an MCP server could be reached, and the tools that it offers.
 *
 * - If a server fails to start, `error` has the cause and the end of its stderr. It is tried again before each turn, in
 *   the background if it timed out.
 * - If it dies, its tools stay and the next use reconnects.
 * - If it has forgotten the HTTP session, the call did not run, so it is sent once more after a new handshake.
 * - If its tool list repeats a cursor, or has duplicates or nameless entries, the usable tools are kept.
 */
export interface McpStatus {
  name: string;
  type: McpConfig["type"];
  status: "ok" | "error" | "sign_in";
  /** By the names that the model sees. */
  tools: string[];
  error?: string;
}

/**
 * The latest status of each server in a session's history.
 *
 * Each change is recorded as a `state` entry of type `mcp_initialization`, which the model does not see. Its `skipped`
 * names the tools that were left out because they run only as MCP tasks.
 */
export function mcpStatus(history: readonly HistoryEntry[]): McpStatus[] {
  if (!Array.isArray(history)) throw invalidConfig("mcpStatus takes a history, such as state.history.");
  const latest = new Map<string, McpStatus>();
  for (const entry of history) {
    if (!isNote(entry, "mcpServer")) continue;
    const status = statusOf(entry.payload.content);
    latest.set(status.name, status);
  }
  return [...latest.values()];
}

export function statusOf({ mcp_name: name, mcp_type: type, detail }: McpInitialization): McpStatus {
  if (detail.status === "ok") return { name, type, status: "ok", tools: detail.tools };
  return { name, type, status: detail.error_type === "sign_in" ? "sign_in" : "error", tools: [], error: detail.error };
}
