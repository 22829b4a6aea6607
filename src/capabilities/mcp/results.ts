/** Turns what a server returns into a tool's result. */

import type { Annotations, ImageBlock } from "../../protocol/record.js";
import { ToolError, ToolResult } from "../../protocol/tool-result.js";
import { asText, isObject, type Json, type JsonObject, parseJson } from "../../support/json.js";
import { MODEL_IMAGE_TYPE } from "../../support/media-types.js";
import { decode } from "../../workspace/file-text.js";
import { Failure } from "./failure.js";

const TEXT_TYPE = /^text\/|[/+](json|xml)\b/i;
const LONG_INTEGER = /(?<![.\d])\d{16,}/g;

/** A result's blocks, sorted by who can read them. */
class Content {
  readonly texts: string[] = [];
  readonly images: ImageBlock[] = [];
  /** What a model cannot take, such as audio. It is kept for the host. */
  readonly others: JsonObject[] = [];

  async add(block: Json): Promise<void> {
    if (!isObject(block)) this.texts.push(asText(block));
    else if (block.type === "resource" && isObject(block.resource)) {
      if (typeof block.resource.uri === "string") this.texts.push(`[Resource ${block.resource.uri}]`);
      await this.add(block.resource);
    } else if (typeof block.text === "string") this.texts.push(block.text);
    else if (typeof (block.data ?? block.blob) === "string")
      await this.#addBytes(block, String(block.data ?? block.blob));
    else this.texts.push(JSON.stringify(block));
  }

  async #addBytes(block: JsonObject, base64: string): Promise<void> {
    const type = typeof block.mimeType === "string" ? block.mimeType : "binary";
    const bytes = Buffer.from(base64, "base64");
    if (MODEL_IMAGE_TYPE.test(type) && bytes.length > 0) {
      this.images.push({ type: "image", image_url: `data:${type.toLowerCase()};base64,${bytes.toString("base64")}` });
    } else if (TEXT_TYPE.test(type)) this.texts.push((await decode(bytes)).text);
    else {
      this.texts.push(`[${type}, ${bytes.length} bytes, not shown]`);
      this.others.push(block);
    }
  }
}

/**
 * Reads the reply to `tools/call`, whose blocks are in `content`, or to `resources/read`, whose blocks are in
 * `contents`. Throws if the tool reports an error.
 */
export async function toolResultOf(reply: unknown, field: "content" | "contents"): Promise<ToolResult> {
  const { [field]: blocks, structuredContent, isError, _meta } = (isObject(reply) ? reply : {}) as JsonObject;
  const structured = structuredContent ?? undefined;
  if (!Array.isArray(blocks) && structured === undefined && !isError) {
    throw new Failure("request", `its reply has no ${field}. The call may have run`);
  }
  const content = new Content();
  if (Array.isArray(blocks)) for (const block of blocks) await content.add(block);
  const { texts, images, others } = content;
  // Beside media, structured content tends to repeat it as base64, which the model must not be made to read.
  const returnsStructure = structured !== undefined && !isError && images.length + others.length === 0;

  const kept: Annotations = {};
  if (structured !== undefined && !returnsStructure) kept["mcp.structured_content"] = structured;
  if (others.length > 0) kept["mcp.content"] = others;
  if (_meta) kept["mcp.meta"] = _meta;
  const annotations = Object.keys(kept).length > 0 ? kept : undefined;

  const text = texts.join("\n");
  if (isError)
    throw new ToolError(text || JSON.stringify(structured) || "The tool failed, and gave no reason.", { annotations });
  if (!returnsStructure) return new ToolResult({ value: text, images, annotations });
  if (onlyRepeat(texts, structured)) return new ToolResult({ value: structured, annotations });
  return new ToolResult({
    value: { ...(isObject(structured) ? structured : { result: structured }), _text: text },
    annotations,
  });
}

/** Whether every text only repeats `structured`: the whole of it, one of its fields, or an item of a field. */
function onlyRepeat(texts: readonly string[], structured: Json): boolean {
  let unmatched = texts.map((text) => ({ text, json: exactJson(text) }));
  let parts = [structured];
  for (let depth = 0; depth <= 2 && unmatched.length > 0; depth++) {
    const known = new Set<string | undefined>(parts.map((part) => JSON.stringify(part)));
    unmatched = unmatched.filter(({ text, json }) => !known.has(json) && !known.has(JSON.stringify(text)));
    parts = parts.flatMap((part) => (part && typeof part === "object" ? Object.values(part) : []));
  }
  return unmatched.length === 0;
}

/** `text` without its spacing, if it is JSON and parsing rounds none of its long integers, such as a 64-bit id. */
function exactJson(text: string): string | undefined {
  const json: string | undefined = JSON.stringify(parseJson(text));
  return String(text.match(LONG_INTEGER)) === String(json?.match(LONG_INTEGER)) ? json : undefined;
}
