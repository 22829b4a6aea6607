/** Which connection a session gets, and when it closes. */
import { randomUUID } from "node:crypto";
import type { CapabilityContext } from "../../loop/capability.js";
import { LONGEST_TIMER_MS } from "../../support/async.js";
import { type McpConfig, secretEnvVarsOf } from "./config.js";
import { sessionKeyOf } from "./names.js";
import { Server } from "./server.js";

const IDLE_MS = 300_000;

export type Session = Pick<CapabilityContext, "sessionId" | "history" | "runContext">;

/** What the sessions with one `shared` config have in common. */
interface Share {
  /** The owner of the tokens in memory. It stays the same from one connection to the next, so the tokens are reused. */
  readonly owner: string;
  server?: Server | undefined;
  /** Closes the server after it has had no session for a while. */
  idle?: NodeJS.Timeout;
  /** Whether an earlier connection sent a question as a request of its own. If so, the server is not shared again. */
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
 * Whether the session may use the shared connection. It may not if it brings its own key for the server, since other
 * sessions would then use that key. Nor may it once the server has sent a question that does not say whose it is,
 * unless this session is the only one that has used the connection.
 */
function mayShare(config: McpConfig, session: Session): boolean {
  const share = shares.get(config);
  if (!config.shared || share?.hasAsked) return false;
  const question = share?.server?.lastQuestion;
  if (question && (!question.session || question.session !== sessionKeyOf(session))) return false;
  const { keys = {} } = session.runContext();
  return !secretEnvVarsOf(config).some((name) => name in keys);
}

/** Whether the session is on the shared connection, but is no longer allowed to use it. */
export function mustLeave(config: McpConfig, server: Server, session: Session): boolean {
  return shares.get(config)?.server === server && !mayShare(config, session);
}

/** Closes a server that has no listener left. With `linger`, a shared one first waits `idleMs` for a new session. */
export async function release(config: McpConfig, server: Server, linger: boolean): Promise<void> {
  if (server.listeners.size > 0) return;
  const share = shares.get(config);
  if (share?.server !== server) return server.close();
  const close = (): Promise<void> => {
    share.hasAsked = server.lastQuestion !== undefined;
    share.server = undefined;
    return server.close();
  };
  const { idleMs = IDLE_MS } = typeof config.shared === "object" ? config.shared : {};
  clearTimeout(share.idle);
  // A server that has never connected has no state to keep, and may still be starting.
  if (!linger || idleMs === 0 || !server.catalog) return close();
  share.idle = setTimeout(close, Math.min(idleMs, LONGEST_TIMER_MS)).unref();
}

/** Gives the owner of a session's tokens: the session's key, or a random id until the session has a key. */
function ownerOf(session: Session): () => string {
  const temporary = randomUUID();
  let key: string | undefined;
  return () => {
    key ??= sessionKeyOf(session);
    return key ?? temporary;
  };
}
