import type { Backend } from "../session/backend.js";
import type { JsonObject } from "../support/json.js";
import type { Access, KnownCaller } from "./access.js";
import type { Replacer } from "./event-stream.js";
import type { OpenRequests } from "./open-requests.js";
import type { Limits } from "./options.js";
import type { Sessions } from "./sessions.js";
import type { Listings } from "./stored-sessions.js";

export interface Services {
  backend: Backend;
  access: Access;
  sessions: Sessions;
  requests: OpenRequests;
  limits: Limits;
  listings: Listings;
  /** The callers and idempotency keys of the latest requests to `POST /run`. */
  runKeys: Map<string, true>;
  replacer: Replacer;
  onError(error: unknown): void;
}

export interface RouteRequest<Body> extends Services {
  request: Request;
  caller: KnownCaller;
  /** The `:id` and `:callback_id` of the path. */
  params: { id: string; callback_id: string };
  body: Body;
  /** The `Idempotency-Key` header. */
  key: string | undefined;
}

/** One entry serves the route, checks its body and describes it in OpenAPI. */
export interface Route<Body = unknown> {
  name: string;
  method: "get" | "post" | "delete";
  path: string;
  summary: string;
  /** OpenAPI parameters, beside those in the path. */
  parameters?: JsonObject[];
  body?: JsonObject;
  /**
   * The body repeats a chat's earlier messages, so it may be larger than `maxBodyBytes`, though the prompt or answer
   * in it may not.
   */
  resendsMessages?: true;
  /** The schema of a JSON reply, or a description of an event stream. */
  reply: JsonObject | string;
  /** The route's work grows with the store or the session, however small the request is. */
  isCostly?: true;
  /** Anything but a `Response` is sent as JSON. */
  handle(request: RouteRequest<Body>): Promise<object>;
}

export function route<Body = undefined>(entry: Route<Body>): Route {
  return entry;
}
