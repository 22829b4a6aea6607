/** Takes a request to its route, with its caller named and its body checked. */

import { unescape as percentDecoded } from "node:querystring";
import { text as textOfStream } from "node:stream/consumers";
import { cors } from "hono/cors";
import { Hono } from "hono/tiny";
import { FAILURE } from "../session/server-wire.js";
import { messageOf, VibeError } from "../support/errors.js";
import { isShallow, type JsonObject } from "../support/json.js";
import { OBJECT, STRING } from "../support/json-schema.js";
import { queuesByKey } from "../support/queues.js";
import { validate } from "../tools/schemas/schema.js";
import { APPROVAL_ROUTES } from "./approval-routes.js";
import { ResentMessages } from "./chat/resent-messages.js";
import { CHAT_ROUTES } from "./chat-routes.js";
import { jsonResponse } from "./event-stream.js";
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
  const { access, limits, replacer, onError } = services;
  const app = new Hono({ strict: false }).basePath(basePath);
  if (access.origins.length > 0)
    app.use(cors({ origin: access.origins, credentials: true, exposeHeaders: ["x-session-id"], maxAge: 600 }));
  const inCallersQueue = queuesByKey(HEAVY_REQUESTS_PER_CALLER);
  for (const route of ROUTES) {
    app.on(route.method, route.path, async ({ req }) => {
      const request = req.raw;
      const caller = await access.callerOf(request);
      const respond = async (): Promise<Response> => {
        const read = route.resendsMessages ? readChatText : readText;
        const body = route.body && (await bodyFrom(await read(request, limits.maxBodyBytes), route.body));
        const params = req.param() as RouteRequest<unknown>["params"];
        const reply = await route.handle({ ...services, request, caller, params, body, key: keyOf(request) });
        return reply instanceof Response ? reply : jsonResponse(reply, replacer);
      };
      return !access.token && isHeavy(route, request) ? inCallersQueue(caller.id, respond) : respond();
    });
  }
  // This tells an MCP client that there is no stream of notifications to open, and no MCP session to end.
  app.on(["get", "delete"], MCP_ROUTE.path, () => new Response(null, { status: 405, headers: { allow: "POST" } }));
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

/** Above any record's own nesting, and far below what would overflow a stack. */
const MAX_DEPTH = 500;

/** The request's JSON, once it is within the limits and fits `schema`. No body counts as `{}`. */
async function bodyFrom(text: string, schema: JsonObject): Promise<unknown> {
  const body = parse(text || "{}");
  if (!isShallow(body, MAX_DEPTH))
    throw new VibeError("invalid_input", `The body nests deeper than ${MAX_DEPTH} levels. Flatten it.`);
  const { problem } = await validate(schema, body);
  if (problem) throw new VibeError("invalid_input", `The body is invalid (${problem}). See openapi.json.`);
  return body;
}

/** How many times `maxBodyBytes` a chat's request may be, with the messages that it sends again. */
const RESENT_FACTOR = 16;

function checkSize(bytes: number, maxBytes: number): void {
  if (bytes <= maxBytes) return;
  const problem = `The body is over ${maxBytes} bytes. Send less, or raise limits.maxBodyBytes.`;
  throw new HttpError(413, "invalid_input", problem);
}

async function readChatText(request: Request, maxBytes: number): Promise<string> {
  const declared = Number(request.headers.get("content-length") ?? NaN);
  if (declared <= maxBytes) return request.text();
  checkSize(declared || 0, RESENT_FACTOR * maxBytes);
  const [messages, decoder] = [new ResentMessages(), new TextDecoder()];
  for await (const chunk of chunksOf(request, RESENT_FACTOR * maxBytes)) {
    messages.add(decoder.decode(chunk, { stream: true }));
    checkSize(messages.size, maxBytes);
  }
  return messages.text();
}

async function readText(request: Request, maxBytes: number): Promise<string> {
  if (request.headers.has("content-length")) {
    checkSize(Number(request.headers.get("content-length")), maxBytes);
    return request.text();
  }
  return textOfStream(chunksOf(request, maxBytes));
}

/** Throws as soon as the body is over `maxBytes`. */
async function* chunksOf({ body }: Request, maxBytes: number): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body ?? []) {
    bytes += chunk.length;
    checkSize(bytes, maxBytes);
    yield chunk;
  }
}

function parse(text: string): unknown {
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
