/** Takes a request to its route, with its caller named and its body checked. */

import { unescape as percentDecoded } from "node:querystring";
import { text as textOfStream } from "node:stream/consumers";
import { cors } from "hono/cors";
import { Hono } from "hono/tiny";
import { FAILURE } from "../session/server-wire.js";
import { messageOf, VibeError } from "../support/errors.js";
import { fieldsOf, isShallow, type Json } from "../support/json.js";
import { OBJECT, STRING } from "../support/json-schema.js";
import { queuesByKey } from "../support/queues.js";
import { validate } from "../tools/schemas/schema.js";
import { APPROVAL_ROUTES } from "./approval-routes.js";
import { CHAT_ROUTES } from "./chat-routes.js";
import { charsOf } from "./event-stream.js";
import { concealedRefusal, failureResponse, HttpError } from "./failures.js";
import type { HandlerOptions } from "./options.js";
import type { Route, RouteRequest, Services } from "./route.js";
import { SESSION_ROUTES } from "./session-routes.js";
import { TASK_ROUTES } from "./task-routes.js";

const MCP_ROUTE: Route = {
  name: "mcp",
  method: "post",
  path: "/mcp",
  summary: "Use the agent as an MCP server, over Streamable HTTP",
  body: OBJECT,
  reply: "A JSON-RPC response, alone or after notifications of progress.",
  handle: async (request) => (await import("./mcp.js")).answerMcpRequest(request),
};
const ROUTES = [...TASK_ROUTES, MCP_ROUTE, ...SESSION_ROUTES, ...CHAT_ROUTES, ...APPROVAL_ROUTES];
/** A body up to this size costs about as much as its connection does. */
const SMALL_BODY_BYTES = 64 * 1024;
const HEAVY_REQUESTS_PER_CALLER = 4;

export function appOf(services: Services, { basePath = "/", page }: HandlerOptions): Hono {
  const { access, limits, requests, replacer, onError } = services;
  const app = new Hono({ strict: false }).basePath(basePath);
  if (access.origins.length > 0)
    app.use(cors({ origin: access.origins, credentials: true, exposeHeaders: ["x-session-id"], maxAge: 600 }));
  const [inHeavyQueue, inOversizeQueue] = [queuesByKey(HEAVY_REQUESTS_PER_CALLER), queuesByKey(1)];
  for (const route of ROUTES) {
    app.on(route.method, route.path, async ({ req }) => {
      const request = req.raw;
      const caller = await access.callerOf(request);
      const respond = async (): Promise<Response> => {
        const body = route.body && (await bodyOf(request, route, services));
        const params = req.param() as RouteRequest<unknown>["params"];
        const reply = await route.handle({ ...services, request, caller, params, body, key: keyOf(request) });
        return reply instanceof Response ? reply : requests.json(caller.id, reply, replacer);
      };
      if (access.token) return respond();
      // A caller's heavy requests wait for each other, unread, so that they cannot fill the server's memory or time.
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

/** Above any record's own nesting, and far below what would overflow a stack. */
const MAX_DEPTH = 500;

/** How many times `maxBodyBytes` a chat's request may be, with the messages that it sends again. */
const RESENT_FACTOR = 4;
/** A body may have a value for each so many bytes of `maxBodyBytes`, and no fewer than `least`. */
const VALUES = { bytesEach: 16, least: 2 ** 20 };

const BODY_USED =
  "The request's body has been read already. Mount the handler before a body parser such as express.json(), and read " +
  "only request.clone() in authenticate.";

/** The request's JSON, once it is within the limits and fits the route's schema. No body counts as `{}`. */
async function bodyOf(request: Request, route: Route, { limits, access }: Services): Promise<Json> {
  const { maxBodyBytes } = limits;
  const reading = route.resendsMessages
    ? readText(request, RESENT_FACTOR * maxBodyBytes, "Send only the chat's last message")
    : readText(request, maxBodyBytes, "Send less");
  const text = await reading.catch((cause: unknown) => {
    // `bodyUsed` misses what a Node framework has read before the request was made a standard one.
    throw cause instanceof TypeError ? new VibeError("invalid_config", BODY_USED, { cause }) : cause;
  });
  if (!access.token) checkValueCount(text, Math.max(VALUES.least, maxBodyBytes / VALUES.bytesEach));
  const body = parse(text || "{}");
  if (!isShallow(body, MAX_DEPTH))
    throw new VibeError("invalid_input", `The body nests deeper than ${MAX_DEPTH} levels. Flatten it.`);
  const { problem } = await validate(route.body ?? {}, body);
  if (problem) throw new VibeError("invalid_input", `The body is invalid (${problem}). See openapi.json.`);
  if (route.resendsMessages && text.length > maxBodyBytes) {
    const { messages, ...rest } = fieldsOf(body);
    if (charsOf([rest, (messages as Json[]).at(-1)]) > maxBodyBytes)
      throw tooLarge(`The message is over ${maxBodyBytes} bytes. Send less`);
  }
  return body;
}

async function readText(request: Request, maxBytes: number, remedy: string): Promise<string> {
  const check = (bytes: number): void => {
    if (bytes > maxBytes) throw tooLarge(`The body is over ${maxBytes} bytes. ${remedy}`);
  };
  async function* chunks(): AsyncGenerator<Uint8Array> {
    let bytes = 0;
    for await (const chunk of request.body ?? []) {
      bytes += chunk.length;
      check(bytes);
      yield chunk;
    }
  }
  if (!request.headers.has("content-length")) return textOfStream(chunks());
  check(Number(request.headers.get("content-length")));
  return request.text();
}

/**
 * Tiny values take twenty times their size once they are parsed, and hold up every caller meanwhile. Each follows one
 * of these marks. Those in strings count too, but no model could read a text that has so many.
 */
function checkValueCount(text: string, most: number): void {
  if (text.length <= most) return;
  const marks = /[,[{]/g;
  for (let count = 1; marks.test(text); count++)
    if (count > most) throw tooLarge(`The body has over ${most} commas and brackets. Send less`);
}

function tooLarge(problem: string): HttpError {
  return new HttpError(413, "invalid_input", `${problem}, or raise limits.maxBodyBytes.`);
}

function parse(text: string): Json {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new VibeError("invalid_input", `The body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

const PATH_PARAMETER = /:(\w+)/g;

function openApiOf(routes: readonly Route[]): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(PATH_PARAMETER, "{$1}");
    paths[path] = { ...paths[path], [route.method]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "vibe-sdk agent server", version: "1" },
    servers: [{ url: "." }],
    security: [{ token: [] }],
    components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    paths,
  };
}

function operationOf({ name, path, summary, parameters = [], body, reply }: Route): object {
  const json = (schema: object): object => ({ content: { "application/json": { schema } } });
  const inPath = Array.from(path.matchAll(PATH_PARAMETER), ([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: STRING,
  }));
  return {
    operationId: name,
    summary,
    parameters: [...inPath, ...parameters],
    requestBody: body && json(body),
    responses: {
      200:
        typeof reply === "string"
          ? { description: reply, content: { "text/event-stream": { schema: STRING } } }
          : { description: "Done.", ...json(reply) },
      default: { description: "Refused or failed. `code` is stable.", ...json(FAILURE) },
    },
  };
}
