import type { IncomingHttpHeaders } from "node:http";
import type { JsonObject } from "../support/json.js";

export interface ChatChunk {
  type: string;
  text?: string;
  image_url?: string | { url: string };
  [field: string]: unknown;
}

/** One message of a `ChatBody`, in the form of Mistral's API. */
export interface ChatMessage {
  role: "system" | "user" | "assistant" | "tool";
  content?: string | ChatChunk[] | null;
  tool_calls?: { id: string; function: { name: string; arguments: string | JsonObject } }[] | null;
  tool_call_id?: string;
  name?: string;
  prefix?: boolean;
}

/** The JSON body of a chat request that `mistralServer` received. */
export interface ChatBody {
  model: string;
  messages: ChatMessage[];
  tools?: { function: { name: string; description?: string; parameters: JsonObject } }[] | null;
  stream?: boolean;
  [field: string]: unknown;
}

/** One `POST /v1/chat/completions`. */
export interface ChatRequest {
  readonly body: ChatBody;
  readonly headers: IncomingHttpHeaders;
  /** The body as it was sent. */
  readonly raw: string;
}

/** An HTTP error, thrown by a rule and sent by the server. */
export class ApiRefusal extends Error {
  readonly status: number;
  readonly body: object;

  constructor(status: number, message: string, body: object) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

export function apiError(type: string, code: string | null, message: string, status = 400): ApiRefusal {
  return new ApiRefusal(status, message, {
    object: "error",
    message,
    type,
    param: null,
    code,
    raw_status_code: status,
  });
}
