/** Describes the routes, for `GET /openapi.json`. */

import { FAILURE } from "../session/server-wire.js";
import { STRING } from "../support/json-schema.js";
import type { Route } from "./route.js";

const PATH_PARAMETER = /:(\w+)/g;

export function openApiOf(routes: readonly Route[]): object {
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
