/** Puts a server together: as a fetch handler, or listening on a port. */

import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import type { Agent } from "../agent/agent.js";
import type { Backend } from "../session/backend.js";
import { BoundedMap } from "../support/bounded-map.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../support/options.js";
import { Access } from "./access.js";
import { appOf } from "./app.js";
import { conceal, concealedFailure, failureResponse } from "./failures.js";
import { localBackend } from "./local-backend.js";
import { OpenRequests } from "./open-requests.js";
import { checkedLimits, HANDLER_RULES, type HandlerOptions } from "./options.js";
import type { NodeBindings } from "./request-body.js";
import type { Services } from "./route.js";
import type { ServedSession } from "./served-session.js";
import { Sessions } from "./sessions.js";
import { keepRecovering, Listings } from "./stored-sessions.js";

const REMEMBERED_RUNS = 10_000;

/** What `agentHandler` gives: a fetch handler to mount in your own server, and the means to shut it down. */
export interface AgentHandler extends AsyncDisposable {
  /** A standard fetch handler. It needs no `this`. */
  readonly fetch: (request: Request) => Promise<Response>;
  /** What callers must send, unless `authenticate` was given. */
  readonly token: string | undefined;
  /**
   * Refuses new turns and waits for the running ones. Halfway through `graceMs` (default 20 s) they are asked to
   * pause, which leaves them for the next process. One that is still running at the end is cancelled.
   */
  close(options?: { graceMs?: number | undefined }): Promise<void>;
}

/**
 * Serves an agent, or another backend's sessions, as a fetch handler.
 *
 * With `page`, it serves a page that lists and searches sessions. A tab keeps its drafts, and holds messages as pending
 * while the server is away. The page asks its user for the `session_inputs` of `GET /definition`, which leaves out
 * those that `authenticate` sets.
 *
 * A session or a copy that is made with an `Idempotency-Key` and no `id` takes its id from the key.
 *
 * Turns that were paused or cut short are resumed. `serve` looks for them when it starts, and a handler at its first
 * request. Both look again each minute. The turns of `vibe serve`'s coding agent stay `interrupted`, and the page
 * offers Resume. A session that a memory store has dropped gives 404 `not_found`, even to `POST /sessions`, until its
 * id is deleted.
 *
 * For `useChat`, at `POST /chat`:
 *
 * - Of the extra fields in a body, only `inputs` is read.
 * - `GET /chat/{id}?turns=20&before=` pages back from the id of a user's message. `GET /chat/{id}/stream` gives 204
 *   once the turn has been over for 5 s.
 * - A subagent's or a program's calls are not shown, but each of their questions gets a part.
 * - While an approval waits for somebody else, the stream stays open, and a new message gets 409.
 * - `ai` before 7.0.70 fails on `reset-step`, which takes back a retried call's text, and its requests do not tell its
 *   version. So send the header `X-Mark-Discarded: 1`, and leave out the parts that have
 *   `providerMetadata.vibe.discarded` when you draw.
 *
 * For both `useChat` and AG-UI:
 *
 * - Editing and regenerating get 403 if an approver has decided in the turns that they would drop. Regenerating a turn
 *   that has just failed takes it up where it stopped.
 * - With its earlier messages, a request may be four times `maxBodyBytes`. Without them, it must fit in that limit.
 * - Messages sent with `steer` are not shown.
 * - The user's messages just before the last that never arrived, as when the network failed, are joined to it. If that
 *   is refused, as for a bad file, the last goes alone. The same holds for AG-UI.
 * - A chat that has replies on the client and no session on the server is refused with `not_found`, in AG-UI too.
 *
 * A run of `POST /ag-ui` starts with a `MESSAGES_SNAPSHOT` of the record, and another takes back what a retry has
 * voided. The run's last message, other than a system or developer one, says what it asks for:
 * - The user's, with a new id: starts a turn.
 * - The user's, with a known id: edits that message, or if it is unchanged, regenerates its turn or joins it while it
 *   is unfinished.
 * - Any other, or none: gives the run's answers, and follows the latest turn. Use it after a reload.
 *
 * Within such a run:
 * - An approval ends the run with an interrupt. Resume it with `{ approved, reason?, editedArgs? }`.
 * - A `clientTool` ends the run with `pendingToolCallIds`. Answer with a `tool` message, whose content is parsed if it
 *   is JSON.
 * - A run's `context` is added to the new or edited message that it brings, as the user's text. The client is not shown
 *   it.
 * - A run's `tools` must be the agent's `clientTool`s, or it gets 400. `forwardedProps.inputs` sets a new session's
 *   inputs. `state` and other props are not read.
 *
 * @example
 * ```ts
 * import { Hono } from "hono";
 * import { Agent } from "vibe-sdk";
 * import { agentHandler } from "vibe-sdk/server";
 *
 * const handler = agentHandler(new Agent({ model: "mistral-large-4" }), { token: process.env.AGENT_TOKEN });
 * export default new Hono().mount("/agent", handler.fetch);
 * ```
 */
export function agentHandler(agent: Agent | Backend, options: HandlerOptions = {}): AgentHandler {
  return createHandler(agent, options).handler;
}

const NOT_A_REQUEST =
  "The handler's fetch takes a standard Request, such as Hono's c.req.raw. For Express or node:http, use " +
  'getRequestListener(handler.fetch), from "@hono/node-server".';

const NO_STORE =
  "The served agent has no store, so its sessions are lost when this process ends, and the oldest once there are " +
  '1,000. Give it store: fileStore("sessions"), or store: memoryStore() if that is what you want.';

/**
 * Nothing runs before `start` or the first request, since a framework's build step may create a handler too.
 * `isThrowaway` means that nobody will come back to this server after a restart, so it needs no warning that it has no
 * store.
 */
function createHandler(
  agent: Agent | Backend,
  options: HandlerOptions,
  isThrowaway = false,
): { handler: AgentHandler; services: Services; start(): void } {
  const limits = checkedLimits(options);
  const { onError = console.error } = options;
  const resumes = limits.resumeWithinMs > 0;
  const local = isAgent(agent) ? localBackend(agent, { makeContext: options.context, resumes, onError }) : undefined;
  const backend = local ?? checkedBackend(agent as Backend, options);
  const access = new Access(options, isAgent(agent) ? agent.name : undefined);
  // The holder of the token runs the server. Callers that `authenticate` names are its users.
  const replacer = access.token ? undefined : conceal;
  const onStop = (session: ServedSession): void => {
    const failure = access.token ? undefined : concealedFailure(session);
    if (failure) onError(failure);
  };
  const requests = new OpenRequests(access.token ? undefined : limits);
  const sessions = new Sessions({ backend, limits, requests, replacer, onError, onStop });
  const services: Services = {
    limits,
    backend,
    access,
    sessions,
    requests,
    listings: new Listings(backend, sessions),
    runKeys: new BoundedMap(REMEMBERED_RUNS),
    replacer,
    onError,
  };

  const app = appOf(services, options);

  const closed = new AbortController();
  // Another backend looks after its own turns.
  let mustStartRecovery = local !== undefined && resumes;
  let mustWarnOfNoStore = isAgent(agent) && !agent.options.store && !isThrowaway;
  const start = (): void => {
    if (mustWarnOfNoStore) process.emitWarning(NO_STORE, "VibeWarning");
    mustWarnOfNoStore = false;
    if (mustStartRecovery) keepRecovering(services, limits.resumeWithinMs, closed.signal);
    mustStartRecovery = false;
  };
  let closing: Promise<void> | undefined;
  const close: AgentHandler["close"] = ({ graceMs = 20_000 } = {}) => {
    closed.abort();
    closing ??= sessions.drain(graceMs).finally(() => local?.close());
    return closing;
  };
  const fetch = async (request: Request, bindings?: NodeBindings): Promise<Response> => {
    // This is thrown and not answered: a framework that passes no `Request` would not send a `Response` either.
    if (typeof request?.headers?.get !== "function") throw invalidConfig(NOT_A_REQUEST);
    try {
      access.checkSource(request);
      start();
      return await app.fetch(request, bindings);
    } catch (error) {
      return failureResponse(error, onError);
    }
  };
  return { handler: { fetch, token: access.token, close, [Symbol.asyncDispose]: () => close() }, services, start };
}

function isAgent(agent: Agent | Backend): agent is Agent {
  return typeof (agent as Agent)?.session === "function" && "setup" in agent;
}

function checkedBackend(backend: Backend, { context }: HandlerOptions): Backend {
  if (typeof backend?.open !== "function") throw invalidConfig("The server needs an Agent, or a Backend.");
  if (context) throw invalidConfig("A context is never sent to another process. Give its function to startWorker.");
  return backend;
}

/** The options of `serve`. */
export interface ServeOptions extends HandlerOptions {
  /** Default: 0, which is any free one. */
  port?: number | undefined;
  /** The address to listen on. Default: `127.0.0.1`. */
  host?: string | undefined;
}

/** A server that `serve` has started. */
export interface AgentServer extends Omit<AgentHandler, "fetch"> {
  readonly url: string;
}

const SERVE_RULES: Rules<ServeOptions> = { ...HANDLER_RULES, port: is.AMOUNT, host: is.TEXT };
/** Enough for a burst of connections, such as every client coming back after a restart. */
const BACKLOG = 4096;
/** How long the last events of a shutdown have to reach a slow reader. */
const LINGER_MS = 250;

/**
 * Listens with Node's HTTP server.
 *
 * The Python SDK can call it, by its task protocol. That SDK's `StreamableHttpRemoteTask` has no option for headers, so
 * give it a `transport` that adds the token, as `test/system/http/python_peer.py` in the repository does. An approval
 * reaches it as the callback `agent.approval`, to be answered with `"allow"` or `"deny"`.
 *
 * That protocol's routes are `GET /definition`, `POST /run` and `POST /send/{id}`. A run is one turn that lasts as long
 * as its connection, and nothing is kept.
 *
 * @example
 * ```ts
 * import { Agent } from "vibe-sdk";
 * import { serve } from "vibe-sdk/server";
 *
 * const server = await serve(new Agent({ model: "mistral-large-4" }), { port: 8642 });
 * console.log(server.url, server.token);
 * ```
 */
export async function serve(agent: Agent | Backend, options: ServeOptions = {}): Promise<AgentServer> {
  checkOptions("The server", options, SERVE_RULES);
  const { port = 0, host = "127.0.0.1", allowedHosts = [], ...rest } = options;
  const name = { "0.0.0.0": "127.0.0.1", "::": "[::1]" }[host] ?? (isIPv6(host) ? `[${host}]` : host);
  const { handler, start } = createHandler(
    agent,
    { ...rest, allowedHosts: [name, ...allowedHosts] },
    port === 0 && !rest.page,
  );
  const { getRequestListener } = await import("@hono/node-server");
  const server = createServer(getRequestListener(handler.fetch, { overrideGlobalObjects: false }));
  try {
    await once(server.listen({ port, host, backlog: BACKLOG }), "listening");
  } catch (cause) {
    const problem = `Cannot listen on ${host}:${port} (${messageOf(cause)}). Choose another port or host.`;
    throw new VibeError("unavailable", problem, { cause });
  }
  start();

  const close: AgentHandler["close"] = async (closeOptions) => {
    await handler.close(closeOptions);
    const lingering = setTimeout(() => server.closeAllConnections(), LINGER_MS);
    await new Promise((resolve) => server.close(resolve));
    clearTimeout(lingering);
  };
  const path = (rest.basePath ?? "").replace(/^\/?/, "/").replace(/\/$/, "");
  const url = `http://${name}:${(server.address() as AddressInfo).port}${path}`;
  return { url, token: handler.token, close, [Symbol.asyncDispose]: () => close() };
}

/** The options of `serveMcpStdio`. */
export interface McpStdioOptions {
  /** The session inputs of every conversation. */
  inputs?: JsonObject | undefined;
}

/**
 * Serves an agent as an MCP server on this process's stdin and stdout. Resolves once the client has gone.
 *
 * Here and at `/mcp`, a turn can wait for:
 * - An approval: the client asks its user, by elicitation. Over HTTP, that needs protocol revision 2026-07-28.
 * - An approval, and the client cannot ask: `status` is `waiting`. A person answers through the session's routes, and a
 *   call with only the `session_id` gets the result. The calling model can never approve.
 * - A client tool: `status` is `waiting`, and `pending` lists the questions. The next call gives `answers`, by id.
 *
 * The tool's result has `status`, `text`, `session_id` and any typed `output`. Cancelling the call cancels the turn, if
 * the client closes the request or uses stdio. At `/mcp`, session inputs come from `authenticate`, or as JSON in the
 * header `X-Session-Inputs`, where `clientInputs` applies.
 */
export async function serveMcpStdio(agent: Agent | Backend, options: McpStdioOptions = {}): Promise<void> {
  checkOptions("serveMcpStdio()", options, { inputs: is.OBJECT });
  const { listenOnStdio } = await import("./mcp.js");
  const { handler, services } = createHandler(agent, { limits: { resumeWithinMs: 0 } });
  // Whoever started this process is its only caller, and has the same rights as the holder of the token.
  const request = new Request("http://localhost/mcp", { headers: { authorization: `Bearer ${handler.token}` } });
  const caller = { ...(await services.access.callerOf(request)), inputs: options.inputs };
  const connection = listenOnStdio({ ...services, request, caller, key: undefined });
  await once(process.stdin, "end");
  await connection.close();
  await handler.close({ graceMs: 0 });
}
