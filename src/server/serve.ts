import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import type { Agent } from "../agent/agent.js";
import type { Backend } from "../session/backend.js";
import { messageOf, VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { type AgentHandler, createHandler } from "./handler.js";
import { HANDLER_RULES, type HandlerOptions } from "./options.js";

export interface ServeOptions extends HandlerOptions {
  /** Default: 0, which is any free one. */
  port?: number | undefined;
  /** The address to listen on. Default: `127.0.0.1`. */
  host?: string | undefined;
}

export interface AgentServer extends Omit<AgentHandler, "fetch"> {
  readonly url: string;
}

const RULES: Rules<ServeOptions> = { ...HANDLER_RULES, port: is.AMOUNT, host: is.TEXT };
/** Enough for a burst of connections, such as every client coming back after a restart. */
const BACKLOG = 4096;
/** How long the last events of a shutdown have to reach a slow reader. */
const LINGER_MS = 250;

/** Listens with Node's HTTP server. */
export async function serve(agent: Agent | Backend, options: ServeOptions = {}): Promise<AgentServer> {
  checkOptions("The server", options, RULES);
  const { port = 0, host = "127.0.0.1", allowedHosts = [], ...rest } = options;
  const name = { "0.0.0.0": "127.0.0.1", "::": "[::1]" }[host] ?? (isIPv6(host) ? `[${host}]` : host);
  const { handler, start } = createHandler(agent, { ...rest, allowedHosts: [name, ...allowedHosts] });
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
    const impatience = setTimeout(() => server.closeAllConnections(), LINGER_MS);
    await new Promise((resolve) => server.close(resolve));
    clearTimeout(impatience);
  };
  const url = `http://${name}:${(server.address() as AddressInfo).port}${rest.basePath?.replace(/\/$/, "") ?? ""}`;
  return { url, token: handler.token, close, [Symbol.asyncDispose]: () => close() };
}
