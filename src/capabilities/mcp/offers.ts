/** What one server adds to a session: tools, instructions, and a report for the host. */

import { hash } from "node:crypto";
import { isReply } from "../../protocol/history.js";
import type { Item } from "../../protocol/items.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { RecordView } from "../../protocol/view.js";
import type { Tool } from "../../tools/tool.js";
import { validNames } from "./names.js";
import type { Catalog } from "./server.js";
import { type NamedServer, signInTool, toolsOf, unlistedTool } from "./server-tools.js";
import { MCP_SIGN_IN, type McpInitialization, type McpSignIn } from "./status.js";

const LONGEST_INSTRUCTIONS = 2000;

export interface ServerOffer {
  readonly named: NamedServer;
  readonly catalog: Catalog | undefined;
  /** How many tools at the start of `tools` are not the server's own. See `standInsOf`. */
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
 * The tools that take the place of a server's own while it needs a sign-in. First comes the sign-in tool.
 *
 * A call that parked for a sign-in must find its tool again when it resumes. So the sign-in tool stays while such a
 * call is open, even if the sign-in has succeeded. And if the server will not list its tools yet, each tool that such a
 * call names gets a placeholder.
 */
function standInsOf(named: NamedServer, history: readonly HistoryEntry[]): Tool[] {
  const { catalog, failure } = named.server;
  const lastStep = new RecordView(history.slice(Math.max(history.findLastIndex(isReply), 0)));
  const waiting = new Set(callsSigningIn(lastStep.items, named.name));
  const needsSignInToList = !catalog && failure?.kind === "sign_in";
  if (waiting.size === 0 && !needsSignInToList) return [];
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
    // Variables and headers may hold keys, and stay out of the hash, since a hash lets a guess be checked.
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
function callsSigningIn(items: readonly Item[], server: string): string[] {
  const asks = (item: Item): boolean =>
    item.type === "question" && item.name === MCP_SIGN_IN && (item.input as McpSignIn).server === server;
  return items.flatMap((item) => {
    if (item.type !== "call" || item.done) return [];
    return item.items.some(asks) ? item.name : callsSigningIn(item.items, server);
  });
}
