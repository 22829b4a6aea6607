/** Routes each request, after finding out who sent it and checking its body. */

import { unescape as percentDecoded } from "node:querystring";
import { cors } from "hono/cors";
import { Hono } from "hono/tiny";
import { queuesByKey } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { OBJECT } from "../support/json-schema.js";
import { APPROVAL_ROUTES } from "./approval-routes.js";
import { CHAT_ROUTES } from "./chat-routes.js";
import { concealedRefusal, failureResponse, HttpError } from "./failures.js";
import { openApiOf } from "./openapi.js";
import type { HandlerOptions } from "./options.js";
import { bodyOf, type NodeBindings } from "./request-body.js";
import type { Route, RouteRequest, Services } from "./route.js";
import { KEY, SESSION_ROUTES } from "./session-routes.js";
import { TASK_ROUTES } from "./task-routes.js";

const MCP_ROUTE: Route = {
  name: "mcp",
  method: "post",
  path: "/mcp",
  summary: "Use the agent as an MCP server, over Streamable HTTP",
  parameters: [KEY],
  body: OBJECT,
  reply: "A JSON-RPC response, alone or after notifications of progress.",
  handle: async (request) => (await import("./mcp.js")).answerMcpRequest(request),
};
const ROUTES = [...TASK_ROUTES, MCP_ROUTE, ...SESSION_ROUTES, ...CHAT_ROUTES, ...APPROVAL_ROUTES];
/** A body up to this size takes about as much memory as its connection, so its request need not queue. */
const SMALL_BODY_BYTES = 64 * 1024;
const HEAVY_REQUESTS_PER_CALLER = 4;

export function appOf(services: Services, { basePath = "/", page }: HandlerOptions): Hono {
  const { access, limits, requests, replacer, onError } = services;
  const app = new Hono({ strict: false }).basePath(basePath);
  if (access.origins.length > 0)
    app.use(cors({ origin: access.origins, credentials: true, exposeHeaders: ["x-session-id"], maxAge: 600 }));
  const [inHeavyQueue, inOversizeQueue] = [queuesByKey(HEAVY_REQUESTS_PER_CALLER), queuesByKey(1)];
  for (const route of ROUTES) {
    app.on(route.method, route.path, async ({ req, env }) => {
      const request = req.raw;
      const caller = await access.callerOf(request);
      const respond = async (): Promise<Response> => {
        const body = route.body && (await bodyOf(request, route, services, env as NodeBindings));
        const params = req.param() as RouteRequest<unknown>["params"];
        const reply = await route.handle({ ...services, request, caller, params, body, key: keyOf(request) });
        return reply instanceof Response ? reply : requests.json(caller.id, reply, replacer);
      };
      if (access.token) return respond();
      // A caller's heavy requests queue before their bodies are read, so that one caller cannot take all of the
      // server's memory or time.
      const bytes = route.body ? Number(request.headers.get("content-length") ?? Infinity) : 0;
      return requests.during(caller.id, () => {
        if (route.resendsMessages && bytes > limits.maxBodyBytes) return inOversizeQueue(caller.id, respond);
        return route.isCostly || bytes > SMALL_BODY_BYTES ? inHeavyQueue(caller.id, respond) : respond();
      });
    });
  }
  // This tells an MCP client that there is no stream of notifications to open, and no MCP session to end.
  app.on(["get", "delete"], MCP_ROUTE.path, () => new Response(null, { status: 405, headers: { allow: "POST" } }));
  app.get("/openapi.json", () => Response.json(openApiOf(ROUTES)));
  if (page) app.get("/", pageResponse);
  app.notFound(({ req }) => {
    const routes = `Routes such as chat, ag-ui and sessions are under the basePath "${basePath}": see openapi.json there`;
    const hint = !page && req.header("accept")?.includes("text/html") ? " The page needs page: true." : "";
    const problem = `There is no ${req.method} ${req.path}. ${routes}.${hint}`;
    // Not `not_found`, which a client takes to mean that its session is gone.
    return failureResponse(new HttpError(404, "invalid_request", problem), onError);
  });
  app.onError((error, { req }) => {
    const report = req.raw.signal.aborted ? () => {} : onError;
    return failureResponse(access.token ? error : concealedRefusal(error, report), report);
  });
  return app;
}

function keyOf({ headers }: Request): string | undefined {
  const header = headers.get("idempotency-key");
  if (header === null) return undefined;
  const key = percentDecoded(header);
  if (key.length > 0 && key.length <= 256) return key;
  throw new VibeError("invalid_input", "An idempotency key has 1 to 256 characters.");
}

async function pageResponse(): Promise<Response> {
  const { html, policy } = (await import("../../page/index.html?page")).default;
  return new Response(html, {
    headers: {
      "content-type": "text/html; charset=utf-8",
      "content-security-policy": policy,
      "referrer-policy": "no-referrer",
      "cache-control": "no-cache",
    },
  });
}
