import { messageOf, VibeError } from "../support/errors.js";
import type { JsonObject } from "../support/json.js";
import { isShallow } from "../support/json.js";
import { validate } from "../tools/schemas/schema.js";
import { HttpError } from "./failures.js";

/** Above any record's own nesting, and far below what would overflow a stack. */
const MAX_DEPTH = 500;

/** The request's JSON, once it is within the limits and fits `schema`. No body counts as `{}`. */
export async function readBody(request: Request, schema: JsonObject, maxBytes: number): Promise<unknown> {
  const body = parse((await readText(request, maxBytes)) || "{}");
  if (!isShallow(body, MAX_DEPTH))
    throw new VibeError("invalid_input", `The body nests deeper than ${MAX_DEPTH} levels. Flatten it.`);
  const { problem } = await validate(schema, body);
  if (problem) throw new VibeError("invalid_input", `The body is invalid (${problem}). See openapi.json.`);
  return body;
}

async function readText(request: Request, maxBytes: number): Promise<string> {
  const checkSize = (bytes: number): void => {
    if (bytes <= maxBytes) return;
    throw new HttpError(
      413,
      "invalid_input",
      `The body is over ${maxBytes} bytes. Send less, or raise limits.maxBodyBytes.`,
    );
  };
  const declared = request.headers.get("content-length");
  if (declared !== null) {
    checkSize(Number(declared));
    return request.text();
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of request.body ?? []) {
    bytes += chunk.length;
    checkSize(bytes);
    chunks.push(chunk);
  }
  return new Blob(chunks).text();
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new VibeError("invalid_input", `The body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}
