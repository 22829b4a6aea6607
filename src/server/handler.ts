import type { Agent } from "../agent/agent.js";
import type { Backend } from "../session/backend.js";
import { invalidConfig } from "../support/options.js";
import { Access } from "./access.js";
import { appOf } from "./app.js";
import { conceal, concealedFailure } from "./concealment.js";
import { failureResponse } from "./failures.js";
import { Listings } from "./listings.js";
import { localBackend } from "./local-backend.js";
import type { OpenSession } from "./open-session.js";
import { checkedLimits, type HandlerOptions } from "./options.js";
import { keepRecovering } from "./recovery.js";
import type { Services } from "./route.js";
import { Sessions } from "./sessions.js";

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

/** Serves an agent, or another backend's sessions, as a fetch handler. */
export function agentHandler(agent: Agent | Backend, options: HandlerOptions = {}): AgentHandler {
  return createHandler(agent, options).handler;
}

/** Nothing runs before `start` or the first request, since a framework's build step may create a handler too. */
export function createHandler(
  agent: Agent | Backend,
  options: HandlerOptions,
): { handler: AgentHandler; start(): void } {
  const limits = checkedLimits(options);
  const { onError = console.error } = options;
  const backend = backendOf(agent);
  const access = new Access(options, isAgent(agent) ? agent.name : undefined);
  // The holder of the token runs the server. Callers that `authenticate` names are its users.
  const replacer = access.token ? undefined : conceal;
  const onStop = (session: OpenSession): void => {
    const failure = access.token ? undefined : concealedFailure(session);
    if (failure) onError(failure);
  };
  const sessions = new Sessions({ backend, limits, replacer, onError, onStop });
  const services: Services = {
    backend,
    access,
    sessions,
    listings: new Listings(backend, sessions),
    replacer,
    onError,
  };

  const app = appOf(services, limits, options);

  const closed = new AbortController();
  // Another backend looks after its own turns.
  let toRecover = isAgent(agent) && limits.resumeWithinMs > 0;
  const start = (): void => {
    if (toRecover) keepRecovering(services, limits.resumeWithinMs, closed.signal);
    toRecover = false;
  };
  let closing: Promise<void> | undefined;
  const close: AgentHandler["close"] = ({ graceMs = 20_000 } = {}) => {
    closed.abort();
    closing ??= sessions.drain(graceMs);
    return closing;
  };
  const fetch = async (request: Request): Promise<Response> => {
    try {
      access.checkSource(request);
      start();
      return await app.fetch(request);
    } catch (error) {
      return failureResponse(error, onError);
    }
  };
  return { handler: { fetch, token: access.token, close, [Symbol.asyncDispose]: () => close() }, start };
}

function isAgent(agent: Agent | Backend): agent is Agent {
  return typeof (agent as Agent)?.session === "function" && "setup" in agent;
}

function backendOf(agent: Agent | Backend): Backend {
  if (isAgent(agent)) return localBackend(agent);
  if (typeof agent?.open === "function") return agent;
  throw invalidConfig("The server needs an Agent, or a Backend.");
}
