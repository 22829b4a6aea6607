/** A history as the body of a chat-completions request, shaped so that the strictest server accepts it. */

import type { DocumentBlock, ImageBlock, PromptBlock, TextBlock } from "../protocol/record.js";
import { type JsonObject, memoized, parseJson } from "../support/json.js";
import { documentText } from "./documents.js";
import type { AssistantMessage, ModelMessage, ModelRequest, ToolDeclaration, ToolMessage } from "./model.js";

/** Room for a few steps, so that a short conversation's bytes are never copied. */
const FIRST_BYTES = 16_384;

/**
 * One conversation's request, up to the end of its last message. A step encodes only what is new.
 * Bytes that were handed out never change, since a socket may still be sending them.
 */
export class RequestBody {
  readonly #opening: string;
  readonly #shaping: Shaping;
  #instructions: string | undefined;
  #tools: string | undefined;
  #bytes = Buffer.alloc(0);
  #length = 0;
  readonly #messages: ModelMessage[] = [];
  /** Where each round ends, in messages and in bytes. */
  readonly #rounds: { end: number; length: number }[] = [];

  /** `opening` is a JSON object without its closing brace. */
  constructor(opening: string, shaping: Shaping) {
    this.#opening = wellFormed(opening);
    this.#shaping = shaping;
  }

  encode({ instructions, tools, messages }: ModelRequest): Buffer {
    this.#rewind(instructions, toolsField(tools), messages);
    let start = this.#messages.length;
    if (this.#rounds.length === 0) {
      const system = instructions ? `${JSON.stringify({ role: "system", content: instructions })},` : "";
      for (const part of [this.#opening, this.#tools ?? "", `,"messages":[${wellFormed(system)}`]) this.#write(part);
      start = this.#addRound(messages, 0, 0);
    }
    while (start < messages.length) {
      this.#write(",");
      start = this.#addRound(messages, start, start + 1);
    }
    return this.#bytes.subarray(0, this.#length);
  }

  /** Drops the rounds that the new request does not share. */
  #rewind(instructions: string, tools: string, messages: readonly ModelMessage[]): void {
    let shared = instructions === this.#instructions && tools === this.#tools ? 0 : -1;
    while (shared >= 0 && shared < this.#messages.length && messages[shared] === this.#messages[shared]) shared++;
    this.#instructions = instructions;
    this.#tools = tools;

    const kept = this.#rounds.findLastIndex(
      ({ end }) => end <= shared && (end === messages.length || startsRound(messages[end])),
    );
    if (kept === this.#rounds.length - 1) return;
    const { end = 0, length = 0 } = this.#rounds[kept] ?? {};
    this.#rounds.length = kept + 1;
    this.#messages.length = end;
    this.#length = length;
    // This leaves no spare room, so the next write copies to a new buffer and does not overwrite bytes that were handed
    // out.
    this.#bytes = this.#bytes.subarray(0, length);
  }

  #addRound(messages: readonly ModelMessage[], start: number, from: number): number {
    const end = nextRound(messages, from);
    this.#write(wellFormed(JSON.stringify(shapeRound(messages, start, end, this.#shaping)).slice(1, -1)));
    for (let index = start; index < end; index++) this.#messages.push(messages[index] as ModelMessage);
    this.#rounds.push({ end, length: this.#length });
    return end;
  }

  #write(text: string): void {
    const needed = this.#length + Buffer.byteLength(text);
    if (needed > this.#bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(needed + this.#length, FIRST_BYTES));
      this.#bytes.copy(grown, 0, 0, this.#length);
      this.#bytes = grown;
    }
    this.#length += this.#bytes.write(text, this.#length);
  }
}

const toolsField = memoized((tools: readonly ToolDeclaration[]): string => {
  const functions = tools.map(({ name, description, parameters }) => ({
    type: "function",
    function: { name, description, parameters },
  }));
  return tools.length === 0 ? "" : wellFormed(`,"tools":${JSON.stringify(functions)}`);
});

type ImageChunk = { type: "image_url"; image_url: { url: string } };
type DocumentChunk = { type: "document_url"; document_url: string; document_name: string | undefined };
type FileChunk = { type: "file"; file: { filename: string; file_data: string } };
type UserChunk = TextBlock | ImageChunk | DocumentChunk | FileChunk;
type ThinkingChunk = { type: "thinking"; thinking: TextBlock[]; signature: string | undefined };
type WireCall = { id: string; type: "function"; function: { name: string; arguments: string } };
type WireAssistant = {
  role: "assistant";
  content: string | (ThinkingChunk | TextBlock)[];
  tool_calls?: WireCall[] | undefined;
};

export type WireMessage =
  | { role: "user"; content: string | UserChunk[] }
  | WireAssistant
  | { role: "tool"; tool_call_id: string; name: string; content: string };

/**
 * What an OpenAI-compatible server sent with a reply and wants back with it in later requests.
 * It is stored as JSON in the thinking block's `signature`, so it outlasts the process.
 */
export interface Echo {
  /** Whether the thinking came as `reasoning_content`. Servers that use another field refuse this one. */
  reasoningContent?: true | undefined;
  /** More fields for the message, and for each of its calls. */
  message?: JsonObject | undefined;
  calls?: (JsonObject | null)[] | undefined;
}

/** What one server needs of the messages. */
export interface Shaping {
  /** Whose wire format to use for thinking and documents. Default: Mistral's. */
  readonly forms?: "mistral" | "openai" | undefined;
  /** The model that gets its own call ids back as it wrote them, if any. */
  readonly idOwner?: string | undefined;
  /** The model that gets its own thinking back, if any. */
  readonly thinkingOwner: string | undefined;
  /** The server wants `reasoning_content` even on messages that it did not write, as DeepSeek does. */
  readonly demandsThinking?: boolean;
  /** The server wants a signature even on calls that it did not make, as Gemini does. */
  readonly demandsSignatures?: boolean;
  /** Messages whose images or documents the server refused. */
  readonly withoutAttachments: WeakSet<ModelMessage>;
}

const IMAGE_LEFT_OUT = "[An image was left out: the model could not take it.]";
const DOCUMENT_LEFT_OUT = "[A document was left out: the model could not take it.]";
/** What Google documents for a call that no Gemini model made. */
const NO_SIGNATURE = { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } };
const NO_RESULT = "Error: The call was interrupted. Its outcome is unknown.";
/** Chat templates want user and assistant turns to alternate, and do not count tool calls as a turn. */
const ASSISTANT_BRIDGE: WireAssistant = { role: "assistant", content: "Noted." };
const USER_BRIDGE: WireMessage = { role: "user", content: "Continue." };
/** What Mistral's models demand, on any server. */
const MISTRAL_ID = /^[a-zA-Z0-9]{9}$/;
const PLAIN_ID = /^[\w.:-]{1,64}$/;
/**
 * The prefix of the call ids that are made here. A provider's id with this prefix is replaced too, so ids cannot
 * collide.
 */
const OWN_ID = "Z0";

/** A round is an assistant message with all that follows it, up to the next. Each is shaped independently. */
function startsRound(message: ModelMessage | undefined): message is AssistantMessage {
  return message?.role === "assistant" && (message.toolCalls.length > 0 || message.text.trim() !== "");
}

/** Where the next round starts, at `from` or later. */
export function nextRound(messages: readonly ModelMessage[], from: number): number {
  let index = from;
  while (index < messages.length && !startsRound(messages[index])) index++;
  return index;
}

/** Shapes the round from `start` to `end`. The messages before the first assistant message count as a round too. */
export function shapeRound(
  messages: readonly ModelMessage[],
  start: number,
  end: number,
  shaping: Shaping,
): WireMessage[] {
  const results = new Map<string, ToolMessage>();
  const said: PromptBlock[] = [];
  for (const message of messages.slice(start, end)) {
    if (message.role === "tool") results.set(message.callId, message);
    else if (message.role === "user")
      said.push(...message.content.map((block) => readable(block, shaping.withoutAttachments.has(message))));
  }

  const first = messages[start];
  if (start === end || !startsRound(first)) return [said.length > 0 ? userMessage(said, shaping) : USER_BRIDGE];

  const isOwn = shaping.thinkingOwner !== undefined && shaping.thinkingOwner === first.model;
  const echo = isOwn && shaping.forms === "openai" ? echoOf(first) : undefined;
  // What is echoed can refer to the calls by their ids.
  const keepsIds = echo?.message || echo?.calls || (shaping.idOwner !== undefined && shaping.idOwner === first.model);
  const keptIds = keepsIds ? PLAIN_ID : MISTRAL_ID;
  const calls = first.toolCalls.map(
    ({ id, name, arguments: args }, index): WireCall => ({
      id: keptIds.test(id) && !id.startsWith(OWN_ID) ? id : ownId(start, index),
      type: "function",
      function: { name: wireName(name), arguments: wellFormed(args) },
      ...(echo?.calls?.[index] ?? (shaping.demandsSignatures && NO_SIGNATURE)),
    }),
  );
  const reasoning = echo?.reasoningContent || shaping.demandsThinking;
  const shaped: WireMessage[] = [
    {
      role: "assistant",
      content: isOwn && shaping.forms !== "openai" ? withThinkingChunk(first) : first.text,
      tool_calls: calls.length > 0 ? calls : undefined,
      ...(reasoning && { reasoning_content: (isOwn && first.thinking?.thinking) || "" }),
      ...echo?.message,
    },
  ];
  // Few models take images in a tool result, so they follow in a user message.
  const shown: (TextBlock | ImageBlock)[] = [];
  for (const [index, { id, function: called }] of calls.entries()) {
    const result = results.get(first.toolCalls[index]?.id as string);
    let content = result?.text ?? NO_RESULT;
    if (result?.images?.length) {
      if (shaping.withoutAttachments.has(result)) content += `\n${IMAGE_LEFT_OUT}`;
      else shown.push({ type: "text", text: `Returned by ${called.name} (call ${id}):` }, ...result.images);
    }
    shaped.push({ role: "tool", tool_call_id: id, name: called.name, content });
  }

  if (shown.length + said.length === 0) return calls.length > 0 ? shaped : [...shaped, USER_BRIDGE];
  if (calls.length > 0) shaped.push({ ...ASSISTANT_BRIDGE, ...(reasoning && { reasoning_content: "" }) });
  return [...shaped, userMessage([...shown, ...said], shaping)];
}

/** The images and documents of `message` that are not sent as text. A model may be unable to read these. */
export function attachmentsOf(message: ModelMessage): readonly (ImageBlock | DocumentBlock)[] {
  if (message.role === "user")
    return message.content.map((block) => readable(block, false)).filter((block) => block.type !== "text");
  return (message.role === "tool" && message.images) || [];
}

/** Turns a text document into text, and an attachment that the server has refused into a note. */
function readable(block: PromptBlock, refused: boolean): PromptBlock {
  if (block.type === "text") return block;
  const text = block.type === "document" ? documentText(block) : undefined;
  if (text !== undefined) return { type: "text", text };
  return refused ? { type: "text", text: block.type === "image" ? IMAGE_LEFT_OUT : DOCUMENT_LEFT_OUT } : block;
}

function userMessage(blocks: readonly PromptBlock[], { forms }: Shaping): WireMessage {
  if (blocks.every((block) => block.type === "text")) {
    return { role: "user", content: blocks.map(({ text }) => text).join("\n\n") };
  }
  const content = blocks.map((block): UserChunk => {
    if (block.type === "text") return { type: "text", text: block.text };
    if (block.type === "image") return { type: "image_url", image_url: { url: block.image_url } };
    const { document_url, document_name } = block;
    if (forms !== "openai") return { type: "document_url", document_url, document_name };
    return { type: "file", file: { filename: document_name ?? "document.pdf", file_data: document_url } };
  });
  return { role: "user", content };
}

function echoOf({ thinking }: AssistantMessage): Echo | undefined {
  return (parseJson(thinking?.signature ?? "null") as { echo?: Echo } | null | undefined)?.echo;
}

function withThinkingChunk({ text, thinking }: AssistantMessage): WireAssistant["content"] {
  if (!thinking?.thinking) return text;
  const chunk: ThinkingChunk = {
    type: "thinking",
    thinking: [{ type: "text", text: thinking.thinking }],
    // A signature that is JSON is an `Echo` or a `Replay`, stored for another kind of server.
    signature: thinking.signature?.startsWith("{") ? undefined : thinking.signature,
  };
  return text ? [chunk, { type: "text", text }] : [chunk];
}

function ownId(messageIndex: number, callIndex: number): string {
  return OWN_ID + messageIndex.toString(36).padStart(4, "0") + callIndex.toString(36).padStart(3, "0");
}

/** A model can call a name that no tool could have. Replayed as it is, that would be refused. */
function wireName(name: string): string {
  return name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
}

const ESCAPES = /\\\\|\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]../g;

/** JSON text with each escaped lone surrogate, which servers refuse, replaced. */
export function wellFormed(json: string): string {
  return json.includes("\\ud") ? json.replace(ESCAPES, (escaped) => (escaped.length === 6 ? "\ufffd" : escaped)) : json;
}
