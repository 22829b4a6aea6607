/** One connection to a server, whatever carries it. */

import type { JsonObject } from "../../../support/json.js";
import type { Keys } from "../../../support/secrets.js";
import type { Failure } from "../failure.js";
import type { McpElicitation } from "../status.js";

export interface Link {
  readonly hasTools: boolean;
  readonly hasResources: boolean;
  /**
   * Whether the server can send a question as a request of its own, at any time. From revision 2026-07-28 on, a
   * question comes only as the reply to a call.
   */
  readonly asksOnItsOwn?: boolean;
  readonly instructions?: string | undefined;
  request(method: string, params: JsonObject, options: RequestOptions): Promise<unknown>;
  /** Never rejects. */
  close(): Promise<void>;
}

export interface RequestOptions {
  signal: AbortSignal;
  onProgress?: ((update: JsonObject) => void) | undefined;
  /** The schema of the tool being called. It says which of the arguments are also sent as HTTP headers. */
  inputSchema?: JsonObject | undefined;
}

/** What a link gets from the `Server` that owns it. */
export interface LinkHost {
  /** Aborts when the start takes too long or is no longer needed. */
  readonly signal: AbortSignal;
  /** Whose sign-in the link uses. Tokens that are kept in memory are kept for each owner separately. */
  readonly owner: () => string;
  /** The keys that the session's latest run was given. A link that sessions share has none. */
  readonly keys: () => Keys;
  onToolsChanged(): void;
  onLost(failure: Failure): void;
  elicit(question: Omit<McpElicitation, "server">): Promise<JsonObject>;
}

export type Connect = (host: LinkHost) => Promise<Link>;

export const LONGEST_MESSAGE = 64 * 2 ** 20;
export const TOO_LONG = "it sent a message of more than 64 MiB";
