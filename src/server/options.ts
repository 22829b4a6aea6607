import type { MakeContext } from "../session/backend.js";
import { BEARER_TOKEN } from "../session/server-wire.js";
import type { MaybePromise } from "../support/async.js";
import type { JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules, withDefaults } from "../support/options.js";

/**
 * Who sent a request, as your `authenticate` function says. It is a plain object with no other fields. Anything else
 * fails the request with status 500, and `onError` hears why.
 *
 * A caller's session is stored under a hash of the caller and the id that it chose, and `context.sessionId` is that
 * hash. The chosen id is in the stored `metadata.alias`. The record keeps the errors that a caller is not shown, and
 * `onError` hears why a turn failed or a backend was unavailable. The holder of a `token` sees everything.
 */
export interface Caller {
  /** Owns the sessions that it creates. No other caller can reach them. */
  id: string;
  /**
   * Callers of different tenants share nothing, even with the same `id`. All callers without this field are in one
   * tenant. So `undefined` is refused, since it may come from a failed look-up.
   */
  tenant?: string;
  /** It may list and answer the approvals that name these roles, in the sessions of others in its tenant. */
  roles?: readonly string[] | undefined;
  /** Lets its `roles` count in its own sessions too, as for a service that passes on the decisions of people. */
  approvesOwn?: boolean | undefined;
  /**
   * Session inputs for the sessions that the caller creates. If one changes later, the caller can still read, cancel
   * and delete those sessions, but gets 403 for anything that runs them. So a value that may change, such as a plan,
   * belongs in the server's `context`.
   */
  inputs?: JsonObject | undefined;
}

/** What a template or `String()` makes of a value that is missing or is no name. */
const STRINGIFIED = /^(undefined|null|NaN|\[object \w+\])$/;
const NAME = is.rule(
  'a string that is not empty, and not one such as "undefined" or "[object Object]"',
  (value) => is.TEXT.accepts(value) && !STRINGIFIED.test(value as string),
);
const CALLER_RULES: Rules<Caller> = {
  id: NAME,
  tenant: NAME,
  roles: is.STRINGS,
  approvesOwn: is.FLAG,
  inputs: is.OBJECT,
};

/** A mistake here would put different people in one account or one tenant, so the check is strict. */
export function checkCaller(caller: Caller): void {
  const prototype = Object.getPrototypeOf(caller);
  // A class's getters would escape the check of names.
  if (prototype && Object.getPrototypeOf(prototype))
    throw invalidConfig("authenticate must return a plain object such as { id: user.id }, or nothing to refuse.");
  checkOptions("The caller that authenticate returned", caller, CALLER_RULES, { required: ["id"] });
  if ("tenant" in caller && caller.tenant === undefined)
    throw invalidConfig("authenticate returned a tenant of undefined. If the caller has none, leave the field out.");
}

/**
 * How much a server takes on before it refuses requests.
 *
 * These limits are fixed:
 * - A body nests 500 levels deep, or gets 400. A caller's has 2^20 commas and brackets, or a sixteenth of
 *   `maxBodyBytes` if that is more, or gets 413.
 * - A session's `inputs` and `metadata` have 65,536 characters, and the session 256 MiB, or it gets 413. So does a
 *   caller past its share of a memory store.
 * - Four of a caller's listings, forks and bodies over 64 KiB are served at once, and one chat request that is over
 *   `maxBodyBytes`. The rest wait, unread.
 * - A caller has 1,000 requests and streams open, or ten for each of `maxOpenSessionsPerCaller` if that is more.
 *   Another gets 429.
 * - A reader that takes nothing for 2 minutes, holding one piece of about 32 KiB, is cut off, and its client
 *   reconnects.
 * - For readers that are behind, 65,536 characters of events are kept, or the size of the last snapshot. Past that they
 *   get a snapshot.
 */
export interface ServerLimits {
  /** Default: 16 MiB. A chat's request may be four times this, with the earlier messages that it sends again. */
  maxBodyBytes?: number | undefined;
  /**
   * Turns running at once, over all callers. Default: 2,000. A turn that waits for an answer does not count, and may
   * always go on.
   */
  maxTurns?: number | undefined;
  /** Sessions in memory at once. Idle ones make way first. Default: 5,000. */
  maxOpenSessions?: number | undefined;
  /**
   * Sessions in memory at once for each caller that `authenticate` names. A caller can run no more turns than this.
   * Default: 100.
   */
  maxOpenSessionsPerCaller?: number | undefined;
  /**
   * Characters in one caller's sessions in memory. Idle sessions make way first. Replies that the caller has yet to
   * read may hold as many again. Default: 300 million.
   */
  maxCharsPerCaller?: number | undefined;
  /**
   * A session with no running turn and no reader leaves memory after this long. Default: 60 s. That closes its MCP
   * servers.
   */
  idleMs?: number | undefined;
  /**
   * In place of `idleMs` for a session whose sandbox is open, since its processes end with it. Default: 30 min. A
   * memory sandbox then loses its files, and the model is told.
   */
  sandboxIdleMs?: number | undefined;
  /**
   * A turn that a restart cut short goes on by itself if it was active this recently. Default: 1 h. An older one stays
   * `interrupted` until a reader reconnects or someone resumes it.
   */
  resumeWithinMs?: number | undefined;
  /** When a chat client hangs up, no tool starts, and the turn is cancelled unless a reader comes within this. Default: 5 s. */
  chatRejoinMs?: number | undefined;
}

/** The options of `agentHandler`. `serve` takes them too. */
export interface HandlerOptions {
  /** What callers send as `Authorization: Bearer …`. Default: a random one, unless `authenticate` is given. */
  token?: string | undefined;
  /** Names the caller of a request, or returns nothing to refuse it. Takes the place of `token`. */
  authenticate?: ((request: Request) => MaybePromise<Caller | undefined | null>) | undefined;
  /** Makes the `context` of each run, for the user whose session it is. */
  context?: MakeContext | undefined;
  /** With `authenticate`, the session inputs that callers may set themselves. Default: none. */
  clientInputs?: readonly string[] | undefined;
  /** Host names to answer to, beside the loopback ones. `*` is any. */
  allowedHosts?: readonly string[] | undefined;
  /** Origins of other sites' pages that may call, such as `https://app.example.com` or `capacitor://localhost`. */
  allowedOrigins?: readonly string[] | undefined;
  /**
   * Keeps this server's sessions apart from those of others that share its store. Default: the agent's `name`. So set
   * it to the old name when you rename an agent. A server warns if all its store's sessions are under other names.
   */
  namespace?: string | undefined;
  /** The prefix of every route, if the framework passes it on. */
  basePath?: string | undefined;
  /**
   * Serves the page at `/`. It shows each session live, with its calls, diffs and a timeline of time, tokens and cost,
   * 20 turns at a time. It takes approvals, images and documents, lists and removes grants, and makes forms for client
   * tools and session inputs. Editing the last message replaces its turn, and editing an earlier one forks the session.
   * Neither undoes what tools did. It shows model and tool text as text, and loads nothing from elsewhere.
   */
  page?: boolean | undefined;
  limits?: ServerLimits | undefined;
  /** Hears of unexpected errors, whose text callers are not shown. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

export type Limits = Record<keyof ServerLimits, number>;

export const HANDLER_RULES: Rules<HandlerOptions> = {
  token: BEARER_TOKEN,
  authenticate: is.FUNCTION,
  context: is.FUNCTION,
  clientInputs: is.STRINGS,
  allowedHosts: is.STRINGS,
  allowedOrigins: is.STRINGS,
  namespace: is.STRING,
  basePath: is.STRING,
  page: is.FLAG,
  limits: is.OBJECT,
  onError: is.FUNCTION,
};
const DEFAULT_LIMITS: Limits = {
  maxBodyBytes: 16 * 2 ** 20,
  maxTurns: 2000,
  maxOpenSessions: 5000,
  maxOpenSessionsPerCaller: 100,
  maxCharsPerCaller: 300e6,
  idleMs: 60_000,
  sandboxIdleMs: 30 * 60_000,
  resumeWithinMs: 60 * 60_000,
  chatRejoinMs: 5000,
};

const LIMIT_RULES = Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, is.AMOUNT]));

/** Checks the options, and returns the limits with their defaults. */
export function checkedLimits(options: HandlerOptions): Limits {
  checkOptions("The server", options, HANDLER_RULES);
  const { token, authenticate, limits = {} } = options;
  checkOptions("limits", limits, LIMIT_RULES);
  if (token !== undefined && authenticate) throw invalidConfig("Give the server a token or authenticate, not both.");
  return withDefaults(DEFAULT_LIMITS, limits);
}
