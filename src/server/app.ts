/** Takes a request to its route. */

import { unescape as percentDecoded } from "node:querystring";
import { cors } from "hono/cors";
import { Hono } from "hono/tiny";
import { VibeError } from "../support/errors.js";
import { readBody } from "./body.js";
import { concealedRefusal } from "./concealment.js";
import { jsonResponse } from "./event-stream.js";
import { failureResponse, HttpError } from "./failures.js";
import { openApiOf } from "./openapi.js";
import type { HandlerOptions, Limits } from "./options.js";
import type { Route, RouteRequest, Services } from "./route.js";
import { SESSION_ROUTES } from "./session-routes.js";
import { queuesByKey } from "./sessions.js";
import { TASK_ROUTES } from "./task-routes.js";

const ROUTES = [...TASK_ROUTES, ...SESSION_ROUTES];
/** A body up to this size costs about as much as its connection does. */
const SMALL_BODY_BYTES = 64 * 1024;
const HEAVY_REQUESTS_PER_CALLER = 4;

export function appOf(services: Services, limits: Limits, { basePath = "/", page }: HandlerOptions): Hono {
  const { access, replacer, onError } = services;
  const app = new Hono({ strict: false }).basePath(basePath);
  if (access.origins.length > 0)
    app.use(cors({ origin: access.origins, credentials: true, exposeHeaders: ["x-session-id"], maxAge: 600 }));
  const inTurn = queuesByKey(HEAVY_REQUESTS_PER_CALLER);
  for (const route of ROUTES) {
    app.on(route.method, route.path, async ({ req }) => {
      const request = req.raw;
      const caller = await access.callerOf(request);
      const respond = async (): Promise<Response> => {
        const body = route.body && (await readBody(request, route.body, limits.maxBodyBytes));
        const params = req.param() as RouteRequest<unknown>["params"];
        const reply = await route.handle({ ...services, request, caller, params, body, key: keyOf(request) });
        return reply instanceof Response ? reply : jsonResponse(reply, replacer);
      };
      return !access.token && isHeavy(route, request) ? inTurn(caller.id, respond) : respond();
    });
  }
  app.get("/openapi.json", () => Response.json(openApiOf(ROUTES)));
  if (page) app.get("/", pageResponse);
  app.notFound(({ req }) => {
    const problem = `There is no ${req.method} ${req.path}. See openapi.json, and basePath if the server is mounted.`;
    // Not `not_found`, which a client takes to mean that its session is gone.
    return failureResponse(new HttpError(404, "invalid_request", problem), onError);
  });
  app.onError((error, { req }) => {
    const report = req.raw.signal.aborted ? () => {} : onError;
    return failureResponse(access.token ? error : concealedRefusal(error, report), report);
  });
  return app;
}

/** A caller's heavy requests wait for each other, unread, so that they cannot fill the server's memory or time. */
function isHeavy({ body, isCostly }: Route, { headers }: Request): boolean {
  return isCostly || (body !== undefined && Number(headers.get("content-length") ?? Infinity) > SMALL_BODY_BYTES);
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
