import { createParser } from "eventsource-parser";
import type { Usage } from "../protocol/record.js";
import { asText, isObject, type JsonObject, parseJson } from "../support/json.js";
import {
  type FinishReason,
  ModelError,
  type ModelReply,
  type ModelRequest,
  type Price,
  pricedUsage,
  type ReplySink,
  type TokenCounts,
  typicalTokens,
} from "./model.js";
import { ReplyText } from "./reply-text.js";
import type { Echo } from "./request-body.js";

/** Only the fields that are read. Any may be missing or null. */
type Maybe<Fields> = { [Name in keyof Fields]?: Fields[Name] | null };
type Chunk = Maybe<{ type: string; text: string; thinking: Content; signature: string; reference_ids: unknown[] }>;
type Content = string | (Chunk | null)[];
type CallFragment = Maybe<{
  id: string;
  index: number;
  function: Maybe<{ name: string; arguments: unknown }>;
  extra_content: JsonObject;
}>;
type Delta = Maybe<{
  content: Content;
  reasoning_content: string;
  reasoning: string;
  reasoning_text: string;
  reasoning_details: JsonObject[];
  extra_content: JsonObject;
  refusal: string;
  tool_calls: CallFragment[];
}>;
type InputCounts = Maybe<{
  audio_tokens: number;
  cached_tokens: number;
  num_cached_tokens: number;
  prompt_cache_hit_tokens: number;
  cache_read_input_tokens: number;
  cache_write_tokens: number;
  cache_creation_tokens: number;
  cache_creation_input_tokens: number;
}>;
type WireUsage = InputCounts &
  Maybe<{
    prompt_tokens: number;
    completion_tokens: number;
    total_tokens: number;
    reasoning_tokens: number;
    prompt_tokens_details: InputCounts;
    prompt_token_details: InputCounts;
    completion_tokens_details: Maybe<{ reasoning_tokens: number }>;
  }>;
type Frame = Maybe<{
  object: string;
  error: unknown;
  usage: WireUsage;
  x_groq: Maybe<{ usage: WireUsage }>;
  choices: Maybe<{ delta: Delta; message: Delta; finish_reason: string; usage: WireUsage }>[];
}>;
type Explain = (errorFrame: string, opensStream: boolean) => ModelError;
type Call = { id: string; name: string; arguments: string };

const FINISH_REASONS = new Map<string, FinishReason>([
  ["length", "length"],
  ["model_length", "length"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["content_filter", "refusal"],
  ["sensitive", "refusal"],
]);
const FAILURES = ["error", "abort", "network_error", "insufficient_system_resource"];

/** Gathers one attempt's reply from its server-sent events. */
export class ReplyParser {
  /** Whether the server has said that nothing follows. */
  done = false;
  readonly #sink: ReplySink;
  readonly #replyText: ReplyText;
  /** A citation's mark would break a typed answer. */
  readonly #marksCitations: boolean;
  readonly #explain: Explain;
  readonly #events = createParser({
    onEvent: ({ event, data }) => (event === "error" ? this.#fail(data) : this.#frame(data)),
    // Older versions of llama.cpp write `error:` in place of `data:`.
    onError: ({ field, value = "" }) => field === "error" && this.#fail(value),
  });
  #signature: string | undefined;
  readonly #echo: Echo = {};
  #begun = false;
  #refused = false;
  #finishReason: string | undefined;
  #usage: WireUsage | null | undefined;
  readonly #calls: Call[] = [];
  /** For each `index` on the wire, the place in `#calls` of the latest call that had it. */
  readonly #placeOf = new Map<number, number>();

  constructor(request: ModelRequest, sink: ReplySink, explain: Explain) {
    this.#sink = sink;
    this.#replyText = new ReplyText(sink, request);
    this.#marksCitations = !request.outputSchema;
    this.#explain = explain;
  }

  feed(text: string): void {
    this.#events.feed(text);
  }

  /** Takes the body of a reply that was not streamed. */
  readWhole(body: string): void {
    this.#frame(body);
    this.done = true;
  }

  #fail(errorFrame: string): void {
    if (this.done) return;
    const { text, thinking } = this.#replyText;
    throw this.#explain(errorFrame, !text && !thinking && this.#calls.length === 0);
  }

  #frame(data: string): void {
    if (data === "[DONE]") this.done = true;
    if (this.done || data === "") return;
    const frame = parseFrame(data);
    if (frame.error || frame.object === "error") this.#fail(data);
    const choice = frame.choices?.[0];
    this.#usage = frame.usage ?? frame.x_groq?.usage ?? choice?.usage ?? this.#usage;
    if (choice?.finish_reason) this.#finishReason = choice.finish_reason;
    const delta = choice?.delta ?? choice?.message;
    if (!delta) return;
    this.#begun = true;
    this.#think(delta.reasoning_content || delta.reasoning || delta.reasoning_text);
    this.#say(delta.content);
    if (delta.refusal) {
      this.#refused = true;
      this.#say(delta.refusal);
    }
    if (delta.reasoning_content) this.#echo.reasoningContent = true;
    if (delta.extra_content) this.#echo.message = { ...this.#echo.message, extra_content: delta.extra_content };
    if (Array.isArray(delta.reasoning_details)) for (const detail of delta.reasoning_details) this.#addDetail(detail);
    if (Array.isArray(delta.tool_calls)) for (const fragment of delta.tool_calls) this.#addFragment(fragment ?? {});
  }

  /**
   * The reply, once the stream has ended. A server that reports no usage gets an estimate, so that limits still hold.
   */
  finish(price: Price | undefined, requestBytes: number): ModelReply {
    // The last event may lack its blank line.
    if (!this.done) this.feed("\n\n");
    // Some servers never give a reason, but do say that they have finished.
    const reason = this.#finishReason ?? (this.done && this.#begun ? "stop" : undefined);
    if (reason === undefined) throw brokenReply("The model's reply ended before it was complete.");
    const stopped = this.#refused ? "refusal" : FINISH_REASONS.get(reason);
    const { text: said, thinking: thought } = this.#replyText;
    const usageFor = (written: number) => pricedUsage(countsOf(this.#usage ?? {}, requestBytes, written), price);
    const toolCalls = withUsageOnError(
      () => usageFor(said.length + thought.length),
      () => {
        if (FAILURES.includes(reason)) throw brokenReply("The model failed in the middle of its reply.");
        return this.#replyText.finish(this.#calls, stopped !== undefined);
      },
    );
    const { text, thinking } = this.#replyText;
    const echoes = Object.keys(this.#echo).length > 0;
    const signature = this.#signature ?? (echoes ? JSON.stringify({ echo: this.#echo }) : undefined);
    const written = toolCalls.reduce((sum, call) => sum + call.arguments.length, text.length + thinking.length);
    return {
      text,
      thinking: thinking || echoes ? { type: "thinking", thinking, ...(signature && { signature }) } : undefined,
      toolCalls,
      finishReason: stopped ?? (toolCalls.length > 0 ? "tool_calls" : "stop"),
      usage: usageFor(written),
    };
  }

  #say(content: Content | null | undefined): void {
    if (typeof content === "string") this.#replyText.say(content);
    else if (Array.isArray(content)) {
      for (const chunk of content) {
        if (chunk?.type === "text") this.#say(chunk.text);
        else if (chunk?.type === "thinking") {
          this.#think(chunk.thinking);
          if (typeof chunk.signature === "string") this.#signature = chunk.signature;
        } else if (Array.isArray(chunk?.reference_ids) && this.#marksCitations) {
          this.#say(chunk.reference_ids.map((id) => `[${id}]`).join(""));
        }
      }
    }
  }

  #think(content: Content | null | undefined): void {
    if (Array.isArray(content)) for (const chunk of content) this.#think(chunk?.text);
    else if (typeof content === "string") this.#replyText.think(content);
  }

  /** OpenRouter streams each signed block of reasoning in pieces, and wants it back whole. */
  #addDetail(piece: JsonObject): void {
    if (!isObject(piece)) return;
    this.#echo.message ??= {};
    this.#echo.message.reasoning_details ??= [];
    const details = this.#echo.message.reasoning_details as JsonObject[];
    const last = details.at(-1);
    if (!last || last.type !== piece.type || last.index !== piece.index || "data" in piece) details.push(piece);
    else {
      for (const [name, value] of Object.entries(piece)) {
        const continues = (name === "text" || name === "summary") && typeof value === "string";
        if (value) last[name] = continues ? `${last[name] ?? ""}${value}` : value;
      }
    }
  }

  #addFragment({ id: givenId, index, function: part, extra_content }: CallFragment): void {
    // Mistral's schema defaults the id to "null" and the index to 0, so neither value tells calls apart.
    const id = typeof givenId === "string" && givenId !== "null" ? givenId : "";
    const name = typeof part?.name === "string" ? part.name : "";
    const args = part?.arguments ?? "";
    const text = asText(args);
    let place = this.#placeOf.get(index ?? 0) ?? -1;
    let call = this.#calls[place];
    if (!call || startsAnother(call, id, name, text)) {
      call = { id: "", name: "", arguments: "" };
      place = this.#calls.push(call) - 1;
      this.#placeOf.set(index ?? 0, place);
    }
    call.id ||= id;
    call.name ||= name;
    call.arguments += text;
    if (extra_content) {
      this.#echo.calls ??= [];
      this.#echo.calls[place] = { extra_content };
    }
    if (name || text) this.#sink.toolCall?.({ index: place, id: call.id, name: call.name, arguments: text });
  }
}

/** Providers name the cache's counts differently, and differ on what the two main counts include. */
function countsOf(usage: WireUsage, requestBytes: number, writtenChars: number): TokenCounts {
  const places = [usage, usage.prompt_tokens_details, usage.prompt_token_details];
  const largest = (...names: (keyof InputCounts)[]): number => {
    let most = 0;
    for (const place of places) if (place) for (const name of names) most = Math.max(most, count(place[name]) ?? 0);
    return most;
  };
  const cacheRead = largest("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens");
  const cacheWrite = largest("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens");
  const reasoning = count(usage.completion_tokens_details?.reasoning_tokens ?? usage.reasoning_tokens) ?? 0;
  const prompt = count(usage.prompt_tokens) ?? typicalTokens(requestBytes);
  const completion = count(usage.completion_tokens) ?? typicalTokens(writtenChars);
  // A gateway to Anthropic may leave cached tokens out of the prompt's count. It must have, if they exceed that count.
  const anthropicCache = largest("cache_read_input_tokens", "cache_creation_input_tokens");
  const input = anthropicCache > prompt ? prompt + cacheRead + cacheWrite : prompt;
  const output = reasoning > completion ? completion + reasoning : completion;
  // Gemini and xAI bill thinking as output, yet leave it out of `completion_tokens`, so it shows only in the total.
  // Mistral's audio tokens also show only in the total, but are not output.
  const total = count(usage.prompt_tokens) === undefined ? 0 : (count(usage.total_tokens) ?? 0);
  const beyondInput = total - input - largest("audio_tokens");
  return { input, output: Math.max(output, beyondInput), cacheRead, cacheWrite, reasoning };
}

/**
 * Whether a fragment starts a new call instead of continuing `call`. Some servers repeat the id or the name in each
 * fragment, and some send whole calls with neither an id nor an index.
 */
function startsAnother(call: Call, id: string, name: string, args: string): boolean {
  if (name === "" || call.name === "") return false;
  if (name !== call.name || (id !== "" && call.id !== "" && id !== call.id)) return true;
  return args.startsWith("{") && call.arguments.endsWith("}") && parseJson(call.arguments) !== undefined;
}

function parseFrame(data: string): Frame {
  const frame = parseJson(data);
  if (frame === undefined) throw brokenReply("The model's reply was cut short or is not valid JSON.");
  return (frame ?? {}) as Frame;
}

function count(value: number | null | undefined): number | undefined {
  return Number.isFinite(value) && (value as number) >= 0 ? (value as number) : undefined;
}

/** Calls `read`, and adds `usage` to a `ModelError` that it throws: a whole reply is billed even if it is useless. */
export function withUsageOnError<T>(usage: () => Usage, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof ModelError ? Object.assign(error, { usage: usage() }) : error;
  }
}

export function brokenReply(message: string): ModelError {
  return new ModelError("provider_error", `${message} Try again.`, { retryable: true });
}
