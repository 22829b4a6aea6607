/** Which connection a session gets, and when it closes. */
import { randomUUID } from "node:crypto";
import type { CapabilityContext } from "../../loop/capability.js";
import { LONGEST_TIMER_MS } from "../../support/async.js";
import { type McpConfig, secretEnvVarsOf } from "./config.js";
import { sessionKeyOf } from "./names.js";
import { Server } from "./server.js";

const IDLE_MS = 300_000;

export type Session = Pick<CapabilityContext, "sessionId" | "history" | "runContext">;

interface Share {
  /** It outlasts a connection, and so do the tokens that it got without a person. */
  readonly owner: string;
  server?: Server | undefined;
  idle?: NodeJS.Timeout;
  /** Whether a connection that has since closed sent a question by itself. */
  hasAsked?: boolean;
}

const shares = new WeakMap<McpConfig, Share>();

/** The caller adds a listener to the server, which marks it as in use. */
export function acquire(config: McpConfig, session: Session): Server {
  const keys = () => session.runContext().keys ?? {};
  if (!mayShare(config, session)) return new Server({ ...config, shared: false }, { owner: ownerOf(session), keys });
  const share = shares.get(config) ?? { owner: randomUUID() };
  shares.set(config, share);
  clearTimeout(share.idle);
  share.server ??= new Server(config, { owner: () => share.owner, keys: () => ({}) });
  return share.server;
}

/**
 * A session that brings its own key for a server gets a connection of its own, so that no other uses that key. So does
 * every session once the server is known to send questions that do not say whose they are, except the one that has had
 * the connection to itself.
 */
function mayShare(config: McpConfig, session: Session): boolean {
  const share = shares.get(config);
  const asked = share?.server?.asked;
  if (share?.hasAsked || (asked && (!asked.session || asked.session !== sessionKeyOf(session)))) return false;
  const { keys } = session.runContext();
  return Boolean(config.shared) && !secretEnvVarsOf(config).some((name) => keys?.[name] !== undefined);
}

/** Whether the session is on the shared connection, and may no longer be. */
export function mustLeave(config: McpConfig, server: Server, session: Session): boolean {
  return shares.get(config)?.server === server && !mayShare(config, session);
}

/** Closes a server that has no listener left. A shared one first waits for another session, if it may `linger`. */
export async function release(config: McpConfig, server: Server, linger: boolean): Promise<void> {
  if (server.listeners.size > 0) return;
  const share = shares.get(config);
  if (share?.server !== server) return server.close();
  const close = (): Promise<void> => {
    share.hasAsked = server.asked !== undefined;
    share.server = undefined;
    return server.close();
  };
  const { idleMs = IDLE_MS } = typeof config.shared === "object" ? config.shared : {};
  clearTimeout(share.idle);
  // One that never connected has nothing to keep, and may be starting still.
  if (!linger || idleMs === 0 || !server.catalog) return close();
  share.idle = setTimeout(close, Math.min(idleMs, LONGEST_TIMER_MS)).unref();
}

/** Whose sign-in a server uses. */
function ownerOf(session: Session): () => string {
  const meanwhile = randomUUID();
  let key: string | undefined;
  return () => {
    key ??= sessionKeyOf(session);
    return key ?? meanwhile;
  };
}
