import { createParser } from "eventsource-parser";
import { parseJson } from "../support/json.js";
import {
  type FinishReason,
  ModelError,
  type ModelReply,
  type Price,
  pricedUsage,
  type ReplySink,
  type TokenCounts,
  typicalTokens,
} from "./model.js";

/** Only the fields that are read. Any may be missing or null. */
type Maybe<Fields> = { [Name in keyof Fields]?: Fields[Name] | null };
type Chunk = Maybe<{ type: string; text: string; thinking: Content; signature: string }>;
type Content = string | (Chunk | null)[];
type CallFragment = Maybe<{ id: string; index: number; function: Maybe<{ name: string; arguments: unknown }> }>;
type Delta = Maybe<{
  content: Content;
  reasoning_content: string;
  reasoning: string;
  refusal: string;
  tool_calls: CallFragment[];
}>;
type WireUsage = Maybe<{
  prompt_tokens: number;
  completion_tokens: number;
  prompt_tokens_details: Maybe<{ cached_tokens: number }>;
  completion_tokens_details: Maybe<{ reasoning_tokens: number }>;
}>;
type Frame = Maybe<{
  object: string;
  error: unknown;
  usage: WireUsage;
  choices: Maybe<{ delta: Delta; message: Delta; finish_reason: string }>[];
}>;
type Call = { id: string; name: string; arguments: string };

const FINISH_REASONS = new Map<string, FinishReason>([
  ["length", "length"],
  ["model_length", "length"],
  ["content_filter", "refusal"],
]);

/** A token as Mistral sends it, with nothing to unescape. Most frames are these, and matching costs far less than parsing. */
const PLAIN_TOKEN =
  /^\{"id":"[\w-]*","object":"chat\.completion\.chunk","created":\d+,"model":"[\w.-]*","choices":\[\{"index":0,"delta":\{"content":"[^"\\]*"\},"finish_reason":null\}\](?:,"p":"\w*")?\}$/;
const CONTENT = '"content":"';

/** Gathers one attempt's reply from its server-sent events. */
export class ReplyParser {
  /** Whether the stream has said that nothing follows. */
  done = false;
  readonly #sink: ReplySink;
  readonly #explain: (errorFrame: string) => ModelError;
  readonly #events = createParser({ onEvent: ({ data }) => this.frame(data) });
  #text = "";
  #thinking = "";
  #signature: string | undefined;
  #refused = false;
  #finishReason: string | undefined;
  #usage: WireUsage | undefined;
  readonly #calls: Call[] = [];
  readonly #callAt = new Map<number, Call>();

  constructor(sink: ReplySink, explain: (errorFrame: string) => ModelError) {
    this.#sink = sink;
    this.#explain = explain;
  }

  feed(text: string): void {
    this.#events.feed(text);
  }

  /** Takes one event's data, or the whole body of a reply that was not streamed. */
  frame(data: string): void {
    if (data === "[DONE]") this.done = true;
    if (this.done || data === "") return;
    if (!PLAIN_TOKEN.test(data)) this.#read(data);
    else {
      const start = data.indexOf(CONTENT) + CONTENT.length;
      this.#say(data.slice(start, data.indexOf('"', start)));
    }
  }

  #read(data: string): void {
    const frame = parseFrame(data);
    if (frame.error || frame.object === "error") throw this.#explain(data);
    if (frame.usage) this.#usage = frame.usage;
    const choice = frame.choices?.[0];
    if (!choice) return;
    if (choice.finish_reason) this.#finishReason = choice.finish_reason;
    const delta = choice.delta ?? choice.message;
    if (!delta) return;
    this.#think(delta.reasoning_content || delta.reasoning);
    this.#say(delta.content);
    if (delta.refusal) {
      this.#refused = true;
      this.#say(delta.refusal);
    }
    if (Array.isArray(delta.tool_calls)) for (const fragment of delta.tool_calls) this.#addFragment(fragment ?? {});
  }

  /** The reply, once the stream has ended. A server that reports no usage gets an estimate, so that limits still hold. */
  finish(price: Price | undefined, requestBytes: number): ModelReply {
    // The last event may lack its blank line.
    if (!this.done) this.feed("\n\n");
    const reason = this.#finishReason;
    if (reason === undefined) throw broken("The model's reply ended before it was complete.");
    if (reason === "error" || reason === "abort") throw broken("The model failed in the middle of its reply.");
    const toolCalls = this.#calls;
    const signature = this.#signature;
    return {
      text: this.#text,
      thinking: this.#thinking
        ? { type: "thinking", thinking: this.#thinking, ...(signature && { signature }) }
        : undefined,
      toolCalls,
      finishReason: this.#refused
        ? "refusal"
        : (FINISH_REASONS.get(reason) ?? (toolCalls.length > 0 ? "tool_calls" : "stop")),
      usage: pricedUsage(this.#counts(requestBytes), price),
    };
  }

  #say(content: Content | null | undefined): void {
    if (typeof content === "string") {
      if (content === "") return;
      this.#text += content;
      this.#sink.text(content);
    } else if (Array.isArray(content)) {
      for (const chunk of content) {
        if (chunk?.type === "text") this.#say(chunk.text);
        else if (chunk?.type === "thinking") {
          this.#think(chunk.thinking);
          if (typeof chunk.signature === "string") this.#signature = chunk.signature;
        }
      }
    }
  }

  #think(content: Content | null | undefined): void {
    if (Array.isArray(content)) for (const chunk of content) this.#think(chunk?.text);
    else if (typeof content === "string" && content !== "") {
      this.#thinking += content;
      this.#sink.thinking(content);
    }
  }

  #addFragment({ id: givenId, index, function: part }: CallFragment): void {
    // "null" and index 0 are the defaults of Mistral's schema, so neither says much.
    const id = typeof givenId === "string" && givenId !== "null" ? givenId : "";
    const name = typeof part?.name === "string" ? part.name : "";
    const args = part?.arguments ?? "";
    const text = typeof args === "string" ? args : JSON.stringify(args);
    let call = this.#callAt.get(index ?? 0);
    if (!call || startsAnother(call, id, name, text)) {
      call = { id: "", name: "", arguments: "" };
      this.#calls.push(call);
      this.#callAt.set(index ?? 0, call);
    }
    call.id ||= id;
    call.name ||= name;
    call.arguments += text;
  }

  #counts(requestBytes: number): TokenCounts {
    const usage = this.#usage;
    const written = this.#calls.reduce(
      (sum, call) => sum + call.arguments.length,
      this.#text.length + this.#thinking.length,
    );
    return {
      input: count(usage?.prompt_tokens) ?? typicalTokens(requestBytes),
      output: count(usage?.completion_tokens) ?? typicalTokens(written),
      cacheRead: count(usage?.prompt_tokens_details?.cached_tokens),
      reasoning: count(usage?.completion_tokens_details?.reasoning_tokens),
    };
  }
}

/** Some servers repeat the id or the name in each fragment, and some give whole calls neither id nor index. */
function startsAnother(call: Call, id: string, name: string, args: string): boolean {
  if (name === "" || call.name === "") return false;
  if (name !== call.name || (id !== "" && call.id !== "" && id !== call.id)) return true;
  return args.startsWith("{") && call.arguments.endsWith("}") && parseJson(call.arguments) !== undefined;
}

function parseFrame(data: string): Frame {
  const frame = parseJson(data);
  if (frame === undefined) throw broken("The model's reply was cut short or is not valid JSON.");
  return (frame ?? {}) as Frame;
}

function count(value: number | null | undefined): number | undefined {
  return Number.isFinite(value) && (value as number) >= 0 ? (value as number) : undefined;
}

export function broken(message: string): ModelError {
  return new ModelError("provider_error", `${message} Try again.`, { retryable: true });
}
