import type { AssistantMessage, ModelRequest } from "../model.js";
import { nextRound, type Shaping, shapeRound, type WireMessage } from "../request-body.js";
import type { AiSdkModel } from "./from-ai-sdk.js";

export type Metadata = Record<string, Record<string, unknown>>;

/** What a provider wants back with its reply, such as signatures. It is kept as the thinking block's signature. */
export interface Replay {
  reasoning: Stretch[];
  calls: (Metadata | null)[];
  /** Set only if some part of the text had metadata. */
  text?: Stretch[];
}

/** The length and the metadata of one of the parts that the thinking or the text arrived in. */
export type Stretch = { length: number; metadata?: Metadata | undefined };

type Version = AiSdkModel["specificationVersion"];

/** The request's history in the AI SDK's prompt format, shaped as for any other model. */
export function promptOf({ instructions, messages }: ModelRequest, shaping: Shaping, version: Version): object[] {
  const prompt: object[] = instructions ? [{ role: "system", content: instructions.toWellFormed() }] : [];
  const add = (message: WireMessage, source?: AssistantMessage): void => {
    const last = prompt.at(-1) as { role: string; content: object[] } | undefined;
    const content = partsOf(message, version, source);
    if (message.role === "tool" && last?.role === "tool") last.content.push(...content);
    else prompt.push({ role: message.role, content });
  };
  const withoutThinking = { ...shaping, thinkingOwner: undefined };

  let start = nextRound(messages, 0);
  for (const message of shapeRound(messages, 0, start, withoutThinking)) add(message);
  while (start < messages.length) {
    const end = nextRound(messages, start + 1);
    const source = messages[start] as AssistantMessage;
    const replays = shaping.thinkingOwner !== undefined && source.model === shaping.thinkingOwner;
    for (const [index, message] of shapeRound(messages, start, end, withoutThinking).entries()) {
      add(message, index === 0 && replays ? source : undefined);
    }
    start = end;
  }
  return prompt;
}

/**
 * One message's parts. `source` is given for a reply of this same model, whose thinking and metadata go back with it.
 */
function partsOf(message: WireMessage, version: Version, source: AssistantMessage | undefined): object[] {
  if (message.role === "tool") {
    const output = { type: "text", value: message.content.toWellFormed() };
    return [{ type: "tool-result", toolCallId: message.tool_call_id, toolName: message.name, output }];
  }
  const { content } = message;
  const said = (typeof content === "string" ? [{ type: "text" as const, text: content }] : content).flatMap((chunk) => {
    if (chunk.type === "image_url") return filePart(chunk.image_url.url, "image/*", version);
    if (chunk.type === "document_url")
      return filePart(chunk.document_url, "application/pdf", version, chunk.document_name);
    return chunk.type === "text" && chunk.text.trim() ? { type: "text", text: chunk.text.toWellFormed() } : [];
  });
  if (message.role === "user") return said.length > 0 ? said : [{ type: "text", text: "(empty)" }];

  const thinking = source?.thinking?.thinking ?? "";
  const replay = parseReplay(source?.thinking?.signature) ?? {
    reasoning: thinking ? [{ length: thinking.length }] : [],
    calls: [],
  };
  // If a hook has rewritten the text, the provider's ids for the reply would bring the old text back.
  const textLength = replay.text?.reduce((sum, { length }) => sum + length, 0);
  const isRewritten = textLength !== undefined && textLength !== source?.text.length;
  const reasoning = isRewritten ? [] : partsFrom("reasoning", thinking, replay.reasoning);
  const texts = replay.text && !isRewritten ? partsFrom("text", source?.text ?? "", replay.text) : said;
  const calls = (message.tool_calls ?? []).map(({ id, function: called }, index) => ({
    type: "tool-call",
    toolCallId: id,
    toolName: called.name,
    input: JSON.parse(called.arguments),
    providerOptions: (!isRewritten && replay.calls[index]) || undefined,
  }));
  return [...reasoning, ...texts, ...calls];
}

/** Cuts `whole` back into the parts that it arrived in. */
function partsFrom(type: "text" | "reasoning", whole: string, stretches: readonly Stretch[]): object[] {
  let read = 0;
  return stretches.flatMap(({ length, metadata }) => {
    read += length;
    const text = whole.slice(read - length, read).toWellFormed();
    return text.trim() || metadata ? { type, text, providerOptions: metadata } : [];
  });
}

function parseReplay(signature = ""): Replay | undefined {
  return signature.startsWith('{"reasoning":') ? JSON.parse(signature) : undefined;
}

/** An attachment as a file part. A link has no media type of its own, so it is given `usualType`. */
function filePart(url: string, usualType: string, version: Version, filename?: string): object {
  const [header, mediaType = usualType] = /^data:([^;,]+)[^,]*;base64,/i.exec(url) ?? [];
  if (!header && !URL.canParse(url)) return { type: "text", text: "[A file was left out: its URL is not valid.]" };
  const data = header ? url.slice(header.length) : new URL(url);
  const tagged = header ? { type: "data", data } : { type: "url", url: data };
  return { type: "file", mediaType, filename, data: version === "v4" ? tagged : data };
}
