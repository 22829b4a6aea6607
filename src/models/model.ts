/** What the loop needs from a model. Implement `Model` to add a provider. */

import { type Failure, failureOf } from "../protocol/errors.js";
import type { ImageBlock, PromptBlock, ThinkingBlock, Usage } from "../protocol/record.js";
import { type ErrorCode, recogniseAcrossCopies, VibeError } from "../support/errors.js";
import { isObject, type JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import type { Keys } from "../support/secrets.js";

/** A tool as the model is told of it. `parameters` is a JSON Schema. */
export interface ToolDeclaration {
  readonly name: string;
  readonly description: string;
  readonly parameters: JsonObject;
}

/**
 * A call that the model makes. `arguments` is JSON text. In a request it is always a valid object; in a reply it is as
 * the model wrote it.
 */
export interface ToolCall {
  readonly id: string;
  readonly name: string;
  readonly arguments: string;
}

/** What the user said, in a `ModelRequest`. */
export interface UserMessage {
  readonly role: "user";
  readonly content: readonly PromptBlock[];
}

/** An earlier reply of the model, in a `ModelRequest`. */
export interface AssistantMessage {
  readonly role: "assistant";
  readonly text: string;
  readonly thinking?: ThinkingBlock | undefined;
  readonly toolCalls: readonly ToolCall[];
  /** The id of the model that wrote it, if known. */
  readonly model?: string | undefined;
}

/** The result of a tool call, in a `ModelRequest`. */
export interface ToolMessage {
  readonly role: "tool";
  readonly callId: string;
  readonly name: string;
  readonly text: string;
  readonly images?: readonly ImageBlock[] | undefined;
  readonly isError: boolean;
}

/**
 * One message of a `ModelRequest`.
 *
 * The built-in models reshape the messages for the wire, so that nothing in the history can make a request fail:
 * - A call id that is not nine letters and digits gets a stable one that is.
 * - An invalid tool name, or half a surrogate pair, has characters replaced.
 * - A call without a result gets an "interrupted" one, and a result without a call is left out.
 * - User messages in a row are joined. A user message after a tool result gets a short assistant message before it.
 * - Thinking and signatures go back only to the model that wrote them, also after a restart, as Mistral's chunk,
 *   `reasoning_content`, `reasoning_details` or `extra_content`.
 * - A tool's image goes in a user message after the results.
 * - Images and documents that the server refuses, for their kind or number, are replaced by a note, and the request is
 *   sent again. If the refused file is in the prompt being answered, that turn fails instead.
 */
export type ModelMessage = UserMessage | AssistantMessage | ToolMessage;

/** Whether the model may call tools, must call one, may call none, or must call the one named. */
export type ToolChoice = "auto" | "required" | "none" | { readonly tool: string };

export const TOOL_CHOICE: is.Rule = is.either(
  is.oneOf("auto", "required", "none"),
  is.rule(
    '{ tool: "its_name" }',
    (value) => isObject(value) && is.TEXT.accepts(value.tool) && Object.keys(value).length === 1,
  ),
);

/** One request to a model, in a form that is the same for every provider. */
export interface ModelRequest {
  readonly instructions: string;
  /**
   * No assistant message is empty, and its calls' results follow it directly, one each, in order.
   * Anything else that a provider demands (id format, alternating roles) is the model's job.
   * Messages never change and keep their identity from step to step, as `tools` does, so their encoding can be cached.
   */
  readonly messages: readonly ModelMessage[];
  readonly tools: readonly ToolDeclaration[];
  /** Default: `"auto"`. */
  readonly toolChoice?: ToolChoice | undefined;
  /** The same object for every request of one conversation: a key for caches, the provider's and the model's. */
  readonly conversation: { readonly id: string };
  /** Asks for a final answer that is JSON of this schema. The loop validates it either way. */
  readonly outputSchema?: JsonObject | undefined;
  /** A limit on this reply that is lower than the model's own. A `Budget` sets it. */
  readonly maxTokens?: number | undefined;
  /**
   * Gives the run's own keys, which take the place of the variables of those names. It is a function so that logging a
   * request does not show them.
   */
  readonly keys?: (() => Keys) | undefined;
  readonly signal: AbortSignal;
}

/** Receives a reply as it streams. Never given an empty string; may throw, which ends the request. */
export interface ReplySink {
  text(delta: string): void;
  thinking(delta: string): void;
  /** For showing a call while it is written. A model need not call it: only the reply's `toolCalls` run. */
  toolCall?(delta: ToolCallDelta): void;
}

/** A piece of a tool call, as the model streams it. */
export interface ToolCallDelta {
  /** The call's place in the reply's `toolCalls`. */
  readonly index: number;
  /** As far as it is known yet, like `name`. */
  readonly id: string;
  readonly name: string;
  /** The next piece of the arguments' JSON text. It is empty if the call has only just been named. */
  readonly arguments: string;
}

/** Why a reply ended. */
export type FinishReason = "stop" | "tool_calls" | "length" | "refusal";

/** A model's whole reply to one request. */
export interface ModelReply {
  /** Everything that was given to the sink's `text`. */
  readonly text: string;
  /** Its `signature` is stored, and comes back in later requests: keep there whatever the provider wants back. */
  readonly thinking?: ThinkingBlock | undefined;
  /** An id may be empty or repeat an earlier one. */
  readonly toolCalls: readonly ToolCall[];
  readonly finishReason: FinishReason;
  readonly usage: Usage;
}

/** What a model costs. US dollars per million tokens. */
export interface Price {
  readonly input: number;
  readonly output: number;
  /** For input read from the provider's cache. Default: `input`. */
  readonly cachedInput?: number | undefined;
  /** For input written to that cache. Default: `input`. */
  readonly cacheWrite?: number | undefined;
}

/**
 * What an agent needs of a language model. Implement it to add a provider.
 *
 * Give each piece of text to `sink.text`, resolve with the whole reply, and reject with `new ModelError(code, message,
 * { retryable })`. The loop does the retrying. `pricedUsage(counts, price)` makes the reply's `usage`. Give it a
 * `quota()` if its runs should back off together. Honour `request.toolChoice` and `request.maxTokens`, and call
 * `sink.toolCall` if you can stream a call's arguments. Keep what the provider wants back in `thinking.signature`,
 * which is stored.
 */
export interface Model {
  readonly id: string;
  readonly provider: string;
  readonly price?: Price | undefined;
  readonly contextWindow?: number | undefined;
  /** The most tokens in one reply, if its options limit that. */
  readonly maxTokens?: number | undefined;
  readonly retry?: RetryOptions | undefined;
  /** Variables that hold its keys. Their values are kept out of tool results and commands. */
  readonly secretEnvVars?: readonly string[] | undefined;
  /** One attempt. Rejects with a `ModelError`, or with the signal's reason. */
  generate(request: ModelRequest, sink: ReplySink): Promise<ModelReply>;
  /** The rate limit that `request` counts against. Without this, each request backs off by itself. */
  quota?(request: ModelRequest): Quota | undefined;
  /** Asks the server which chat models this model's key can use. */
  listModels?(): Promise<ListedModel[]>;
}

/** A provider's rate limit, which several models or agents may share. */
export interface Quota {
  /** Requests with the same id are paced together. It is never stored or shown. */
  readonly id: string;
  readonly requestsPerMinute?: number | undefined;
}

/** A model that a provider says it has. */
export interface ListedModel {
  readonly id: string;
  /** In tokens, if the server says. */
  readonly contextWindow: number | undefined;
}

/**
 * How often, and after what pauses, a failed request to a model is tried again.
 *
 * The pauses double. `Retry-After` is honoured up to two minutes, or `retry.maxDelayMs` if that is longer; if the
 * provider asks for more, the request fails at once and says how long to wait.
 */
export interface RetryOptions {
  /**
   * Attempts per request, the first included. Default: 9, not counting up to five that are refused with status 429 while
   * other runs' requests are accepted.
   */
  readonly attempts?: number | undefined;
  /** Default: 500. */
  readonly initialDelayMs?: number | undefined;
  /** Default: 60,000. */
  readonly maxDelayMs?: number | undefined;
}

/** What a `ModelError` can say beside its code and its message. */
export interface ModelErrorDetails extends ErrorOptions {
  retryable?: boolean;
  status?: number;
  retryAfterMs?: number | undefined;
  /** With `context_overflow`, the window's size if the provider named it. */
  contextWindow?: number | undefined;
  /** With `context_overflow`: the provider did not say so, but took the same request without its history. */
  inferred?: boolean;
  /** What the failed attempt used, if the provider said. It counts towards the turn's usage. */
  usage?: Usage | undefined;
}

/**
 * A request to a model failed. `retryable` says whether the same request may be tried again.
 *
 * These are not retried:
 * - `missing_api_key`, `authentication`: no key, or a refused one.
 * - `invalid_model`: no such model, or the plan or the key's scope lacks it.
 * - `invalid_request`: the server refused the request. It is retried if it blames the model's own tool call.
 * - `invalid_config`: the base URL does not lead to a model.
 *
 * These are:
 * - `rate_limited`: status 429, unless quota or credit has run out.
 * - `provider_error`: status 5xx, an error event, or a stream that ends early, but not one that passes 256 MB.
 * - `network`: a failed connection, except for a TLS fault, or a host that never answered and refuses connections or
 *   does not resolve.
 * - `stalled`: a timeout passed.
 * - `context_overflow`: the prompt does not fit the window. It is retried after compaction.
 *
 * If a long conversation is refused in unfamiliar words, the request is sent once more without its history, and stopped
 * at the first token. If the server takes that, the refusal counts as an overflow. The probe is in `usage`, as an
 * estimate.
 */
export class ModelError extends VibeError {
  override name = "ModelError";
  readonly retryable: boolean;
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;
  readonly contextWindow: number | undefined;
  readonly inferred: boolean;
  readonly usage: Usage | undefined;

  constructor(code: ErrorCode, message: string, details: ModelErrorDetails = {}) {
    super(code, message, details);
    this.retryable = details.retryable ?? false;
    this.status = details.status;
    this.retryAfterMs = details.retryAfterMs;
    this.contextWindow = details.contextWindow;
    this.inferred = details.inferred ?? false;
    this.usage = details.usage;
  }

  static {
    recogniseAcrossCopies(ModelError, "ModelError");
  }
}

/** The tokens of one reply, as `pricedUsage` takes them. */
export interface TokenCounts {
  /** Includes `cacheRead` and `cacheWrite`. */
  input: number;
  output: number;
  cacheRead?: number | undefined;
  cacheWrite?: number | undefined;
  reasoning?: number | undefined;
}

/** A reply's `usage`, from its token counts and the model's price. */
export function pricedUsage(counts: TokenCounts, price: Price | undefined): Usage {
  const { input, output, cacheRead = 0, cacheWrite = 0, reasoning = 0 } = counts;
  const cost = (per: Price): number =>
    Math.max(0, input - cacheRead - cacheWrite) * per.input +
    cacheRead * (per.cachedInput ?? per.input) +
    cacheWrite * (per.cacheWrite ?? per.input) +
    output * per.output;
  return {
    input_tokens: input,
    output_tokens: output,
    cache_read_tokens: cacheRead,
    cache_write_tokens: cacheWrite,
    reasoning_tokens: reasoning,
    total_tokens: input + output,
    cost_usd: price ? cost(price) / 1e6 : null,
  };
}

/** An estimate, for when the provider reports no count. */
export function typicalTokens(characters: number): number {
  return Math.ceil(characters / 4);
}

/** The request's tool choice, or undefined if the model is free to choose. Throws if it cannot be met. */
export function forcedChoice({ tools, toolChoice = "auto" }: ModelRequest): Exclude<ToolChoice, "auto"> | undefined {
  if (toolChoice === "auto" || (toolChoice === "none" && tools.length === 0)) return undefined;
  const isNamed = typeof toolChoice === "object";
  if (tools.some(({ name }) => !isNamed || name === toolChoice.tool)) return toolChoice;
  const offered = tools.map(({ name }) => name).join(", ") || "none";
  const message = `The toolChoice ${JSON.stringify(toolChoice)} needs a tool that is not offered. Offered: ${offered}.`;
  throw new ModelError("invalid_config", message);
}

/**
 * An error on its way from the process that carried out a command to the one that was asked. A provider's error stays a
 * `ModelError`, since a server must not show its text to a caller.
 */
export type RelayedFailure = Failure & { isModelError?: true };

export function relayed(error: unknown): RelayedFailure {
  return { ...failureOf(error), ...(error instanceof ModelError && { isModelError: true }) };
}

export function errorFrom({ code, message, isModelError }: RelayedFailure): VibeError {
  return new (isModelError ? ModelError : VibeError)(code, message);
}
