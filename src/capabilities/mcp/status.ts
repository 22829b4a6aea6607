/** What the host learns of servers, and what they can ask of it. */
import { isNote, type NoteContents } from "../../protocol/notes.js";
import type { HistoryEntry } from "../../protocol/record.js";
import type { JsonObject } from "../../support/json.js";
import type { McpConfig } from "./config.js";

/** The callback that sends a person to sign in. */
export const MCP_SIGN_IN = "mcp_sign_in";
/** The callback in which a server asks the user something. */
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

/** The latest status of each server in a session's history. */
export function mcpStatus(history: readonly HistoryEntry[]): McpStatus[] {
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
