/** What one server adds to a session: tools, instructions, and a report for the host. */

import { hash } from "node:crypto";
import { isCallback, openCalls } from "../../protocol/history.js";
import type { HistoryEntry } from "../../protocol/record.js";
import type { Tool } from "../../tools/tool.js";
import { validNames } from "./names.js";
import type { Catalog } from "./server.js";
import { type NamedServer, signInTool, toolsOf, unlistedTool } from "./server-tools.js";
import { MCP_SIGN_IN, type McpInitialization, type McpSignIn } from "./status.js";

const LONGEST_INSTRUCTIONS = 2000;

export interface ServerOffer {
  readonly named: NamedServer;
  readonly catalog: Catalog | undefined;
  /** How many of `tools`, from the first, are there only for a sign-in. */
  readonly standIns: number;
  readonly tools: readonly Tool[];
  readonly skipped: string[];
}

export function offerOf(named: NamedServer, history: readonly HistoryEntry[]): ServerOffer {
  const { catalog } = named.server;
  const { tools, skipped } = toolsOf(named);
  const standIns = standInsOf(named, history);
  return { named, catalog, standIns: standIns.length, tools: [...standIns, ...tools], skipped };
}

/**
 * A call that parked for a sign-in must find its tool again: the sign-in tool, though the sign-in has since succeeded,
 * or a listed one, though the server now lists nothing.
 */
function standInsOf(named: NamedServer, history: readonly HistoryEntry[]): Tool[] {
  const { catalog, failure } = named.server;
  const waiting = new Set(callsSigningIn(history, named.name));
  if (waiting.size === 0 && (catalog || failure?.kind !== "sign_in")) return [];
  const signIn = signInTool(named);
  waiting.delete(validNames([signIn.name])[0] as string);
  return catalog ? [signIn] : [signIn, ...Array.from(waiting, (name) => unlistedTool(named, name))];
}

export function isSameOffer(offer: ServerOffer, other: ServerOffer | undefined): boolean {
  return offer.standIns === other?.standIns && offer.catalog === other.catalog;
}

/** Renames the tools whose names the API would refuse, or that clash with another server's. */
export function withValidNames(offers: readonly ServerOffer[]): ServerOffer[] {
  const names = validNames(offers.flatMap(({ tools }) => tools.map(({ name }) => name))).values();
  const renamed = (tool: Tool): Tool => {
    const name = names.next().value as string;
    return name === tool.name ? tool : { ...tool, name };
  };
  return offers.map((offer) => ({ ...offer, tools: offer.tools.map(renamed) }));
}

export function instructionsOf({ named: { name, config }, catalog }: ServerOffer): string[] {
  const text = config.instructions !== false && catalog?.instructions?.trim();
  if (!text) return [];
  const quoted = text.slice(0, LONGEST_INSTRUCTIONS).toWellFormed().replace(/^/gm, "> ");
  return [`The MCP server ${JSON.stringify(name)} says of its own tools:\n${quoted}`];
}

export function reportOf({ named, standIns, tools, skipped }: ServerOffer): McpInitialization {
  const { name, config, server } = named;
  const { failure } = server;
  const listed = tools.slice(standIns).map((tool) => tool.name);
  return {
    mcp_name: name,
    mcp_type: config.type,
    // Literal values stay out of the hash, which could be used to guess them.
    mcp_server_key: hash(
      "sha256",
      JSON.stringify(config, (key, value) => (key === "env" || key === "scopedHeaders" ? undefined : value)),
    ),
    detail: failure
      ? { status: "error", error_type: failure.kind, error: `${failure.message}\n${failure.output}`.trim() }
      : { status: "ok", tools: listed, ...(skipped.length > 0 && { skipped }) },
  };
}

/** The names of the open calls, at any depth, that have asked for a sign-in to `server`. */
function callsSigningIn(history: readonly HistoryEntry[], server: string): string[] {
  const asks = (entry: HistoryEntry): boolean =>
    isCallback(entry) && entry.payload.name === MCP_SIGN_IN && (entry.payload.input as McpSignIn).server === server;
  return openCalls(history).flatMap(({ result }) => {
    const { name, state } = result.payload;
    return state.history.some(asks) ? name : callsSigningIn(state.history, server);
  });
}
