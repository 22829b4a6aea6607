/** One connection to a server, whatever carries it. */

import type { JsonObject } from "../../../support/json.js";
import type { Keys } from "../../../support/secrets.js";
import type { Failure } from "../failure.js";
import type { McpElicitation } from "../status.js";

export interface Link {
  readonly hasTools: boolean;
  readonly hasResources: boolean;
  /** Whether the server can send a question by itself. From revision 2026-07-28 on, one comes only as a reply. */
  readonly asksOnItsOwn?: boolean;
  readonly instructions?: string | undefined;
  request(method: string, params: JsonObject, options: RequestOptions): Promise<unknown>;
  /** Never rejects. */
  close(): Promise<void>;
}

export interface RequestOptions {
  signal: AbortSignal;
  onProgress?: ((update: JsonObject) => void) | undefined;
  /** Of the tool being called, for the parameters that travel as headers. */
  inputSchema?: JsonObject | undefined;
}

/** What a link is given by the server that it serves. */
export interface LinkHost {
  /** Aborts when the start takes too long or is no longer needed. */
  readonly signal: AbortSignal;
  /** Whose sign-in this is. Tokens in memory serve one owner. */
  readonly owner: () => string;
  /** The keys of its session's latest run. A link that sessions share has none. */
  readonly keys: () => Keys;
  onToolsChanged(): void;
  onLost(failure: Failure): void;
  elicit(question: Omit<McpElicitation, "server">): Promise<JsonObject>;
}

export type Connect = (host: LinkHost) => Promise<Link>;

export const LONGEST_MESSAGE = 64 * 2 ** 20;
export const TOO_LONG = "it sent a message of more than 64 MiB";
