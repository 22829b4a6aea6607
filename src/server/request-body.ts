/** Reads a request's JSON body, within the server's limits. */

import type { IncomingMessage } from "node:http";
import { text as textOfStream } from "node:stream/consumers";
import { messageOf, VibeError } from "../support/errors.js";
import { fieldsOf, isShallow, type Json } from "../support/json.js";
import { validate } from "../tools/schema.js";
import { HttpError } from "./failures.js";
import type { Route, Services } from "./route.js";

/** What `@hono/node-server` passes to a fetch handler beside the request. Other hosts pass nothing, or other things. */
export type NodeBindings = { incoming?: IncomingMessage } | undefined;

/** Deeper than any record nests, and far too shallow to overflow a stack. */
const MAX_DEPTH = 500;

/** A chat's request repeats its earlier messages, so it may be this many times `maxBodyBytes`. */
const RESENT_FACTOR = 4;
/** A body may hold one JSON value for every `bytesEach` of `maxBodyBytes`, or `least` values if that is more. */
const VALUES = { bytesEach: 16, least: 2 ** 20 };

const BODY_USED =
  "The request's body has been read already. Mount the handler before a body parser such as express.json(), and read " +
  "only request.clone() in authenticate.";

/** The request's JSON, once it is within the limits and fits the route's schema. No body counts as `{}`. */
export async function bodyOf(
  request: Request,
  route: Route,
  { limits, access }: Services,
  node: NodeBindings,
): Promise<Json> {
  const { maxBodyBytes } = limits;
  const reading = route.resendsMessages
    ? readText(request, RESENT_FACTOR * maxBodyBytes, "Send only the chat's last message")
    : readText(request, maxBodyBytes, "Send less");
  const text = await reading.catch((cause: unknown) => {
    // `bodyUsed` misses what a Node framework has read before the request was made a standard one.
    throw cause instanceof TypeError ? new VibeError("invalid_config", BODY_USED, { cause }) : cause;
  });
  // A chunked body that was read earlier gives no error here. It reads as empty, although the socket has had data.
  if (!text && node?.incoming?.readableDidRead) throw new VibeError("invalid_config", BODY_USED);
  if (!access.token) checkValueCount(text, Math.max(VALUES.least, maxBodyBytes / VALUES.bytesEach));
  const body = parse(text || "{}");
  if (!isShallow(body, MAX_DEPTH))
    throw new VibeError("invalid_input", `The body nests deeper than ${MAX_DEPTH} levels. Flatten it.`);
  const { problem } = await validate(route.body ?? {}, body);
  if (problem) throw new VibeError("invalid_input", `The body is invalid (${problem}). See openapi.json.`);
  if (route.resendsMessages && text.length > maxBodyBytes)
    checkMessageSize({ ...fieldsOf(body), messages: [] }, limits);
  return body;
}

/** A chat's request may be larger than `maxBodyBytes`, but no part of it that the server goes on to use may be. */
export function checkMessageSize(part: unknown, { maxBodyBytes }: Services["limits"]): void {
  if (JSON.stringify(part).length > maxBodyBytes)
    throw tooLarge(`The message is over ${maxBodyBytes} bytes. Send less`);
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
 * Refuses a body with too many values. Tiny ones take twenty times their size once parsed, and parsing them holds up
 * every caller. A value follows a comma or an opening bracket, so those are counted. Those inside strings count too,
 * but no model could read a text that has so many.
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
