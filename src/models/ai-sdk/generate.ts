import { onAbort } from "../../support/async.js";
import { messageOf, warnOnce } from "../../support/errors.js";
import { isObject, memoized } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import { StallTimer } from "../exchange.js";
import {
  type FinishReason,
  forcedChoice,
  type Model,
  ModelError,
  type ModelReply,
  type ModelRequest,
  type Price,
  pricedUsage,
  type ReplySink,
  type TokenCounts,
  type ToolCall,
} from "../model.js";
import { type Caller, networkError, oneLine, refusalError } from "../provider-errors.js";
import { brokenReply, withUsageOnError } from "../reply-parser.js";
import { ReplyText } from "../reply-text.js";
import { Workarounds } from "../workarounds.js";
import type { AiSdkModel, AiSdkOptions } from "./from-ai-sdk.js";
import { type Metadata, promptOf, type Replay, type Stretch } from "./prompt.js";

type Options = AiSdkOptions & { secretEnvVars: readonly string[] };
/** The fields of the AI SDK's errors that are read. */
type ProviderError = Error & { statusCode?: number; responseBody?: string; responseHeaders?: Record<string, string> };

export function generator(model: AiSdkModel, options: Options): Model["generate"] {
  const workaroundsOf = memoized((_: ModelRequest["conversation"]) => new Workarounds(model.modelId));
  return (request, sink) => {
    const workarounds = workaroundsOf(request.conversation);
    return workarounds.sendUntilAccepted(request, () => attempt(model, options, request, workarounds, sink));
  };
}

async function attempt(
  model: AiSdkModel,
  options: Options,
  request: ModelRequest,
  { thinkingOwner, withoutAttachments, responseFormat }: Workarounds,
  sink: ReplySink,
): Promise<ModelReply> {
  request.signal.throwIfAborted();
  const { secretEnvVars, temperature, topP, seed, stop, providerOptions } = options;
  const ownKey = secretEnvVars.find((name) => name in (request.keys?.() ?? {}));
  if (ownKey) {
    const remedy = "Make the provider with that key, and return its model from a beforeModel hook.";
    throw invalidConfig(`An AI SDK model holds its own key, and cannot use the context's ${ownKey}. ${remedy}`);
  }
  const secrets = secretEnvVars.map((name) => process.env[name]?.trim());
  const caller = { host: model.provider, model: model.modelId, apiKeyEnvVar: secretEnvVars[0], secrets };
  const controller = new AbortController();
  const tools = request.tools.map(({ parameters, ...tool }) => ({
    type: "function",
    ...tool,
    inputSchema: parameters,
  }));
  const choice = forcedChoice(request);
  const schema = request.outputSchema;
  // A response format is sent only when there are no tools, since it can stop a model from calling them.
  const isTyped = schema?.type === "object" && tools.length === 0 && responseFormat;
  const call = {
    prompt: promptOf(
      request,
      { thinkingOwner, withoutAttachments, idOwner: model.modelId },
      model.specificationVersion,
    ),
    tools: tools.length > 0 ? tools : undefined,
    toolChoice: typeof choice === "object" ? { type: "tool", toolName: choice.tool } : choice && { type: choice },
    responseFormat: isTyped ? { type: "json", name: "answer", schema } : undefined,
    maxOutputTokens: request.maxTokens ?? options.maxTokens,
    stopSequences: stop && [stop].flat(),
    temperature,
    topP,
    seed,
    providerOptions,
    abortSignal: controller.signal,
  };

  const { signal } = controller;
  const stallTimer = new StallTimer(options, caller.host, (stalled) => stalled && controller.abort(stalled));
  const stopListening = onAbort(request.signal, () => controller.abort(request.signal.reason));
  const reply = new Reply(request, sink);
  let begun = false;
  const write = (part: Part): void => {
    if (part.type === "error") throw part.error;
    // The provider's package sends "stream-start" by itself, before the server has said anything.
    if (part.type !== "stream-start") stallTimer.heard();
    else for (const warning of part.warnings ?? []) warnOnce(described(warning, caller));
    begun ||= "delta" in part;
    try {
      reply.add(part);
    } catch (error) {
      controller.abort(error);
    }
  };
  try {
    const { stream } = await model.doStream(call as never);
    await (stream as ReadableStream<Part>).pipeTo(new WritableStream({ write }), { signal });
    signal.throwIfAborted();
  } catch (error) {
    signal.throwIfAborted();
    throw explain(error, caller, begun);
  } finally {
    stallTimer.stop();
    stopListening();
  }
  return reply.finish(options.price);
}

/** What a provider's package says of a request, such as that it left out an option. Its fields differ by version. */
type Warning = { type: string; tool?: { name: string } } & {
  [Field in "feature" | "setting" | "message" | "details"]?: string;
};

function described({ type, feature, setting, tool, message, details }: Warning, caller: Caller): string {
  const subject = feature ?? setting ?? tool?.name;
  const words = [subject && `${type} ${subject}`, message, details].filter(Boolean).join(": ") || type;
  return oneLine(`${caller.model} (${caller.host}): ${words}`, caller.secrets);
}

/** The `ModelError` for whatever the provider's package threw. `begun` says that part of the reply had arrived. */
function explain(error: unknown, caller: Caller, begun: boolean): ModelError {
  const { name, message, cause, statusCode, responseBody, responseHeaders } = (error ?? {}) as ProviderError;
  const header = (field: string): string | undefined => responseHeaders?.[field];
  if (name === "AI_LoadAPIKeyError") return new ModelError("missing_api_key", message);
  // The provider's package itself refuses some requests, such as one with an unsupported file, as a server would with
  // 400.
  if (name === "AI_UnsupportedFunctionalityError") {
    return new ModelError("invalid_request", `${caller.host}: ${oneLine(message, caller.secrets)}`, { status: 400 });
  }
  if (statusCode !== undefined && statusCode >= 300) {
    return refusalError({ status: begun ? undefined : statusCode, body: responseBody ?? message, header }, caller);
  }
  if (!(error instanceof Error))
    return refusalError({ body: isObject(error) ? JSON.stringify(error) : String(error), header }, caller);
  if (name === "AI_APICallError" || (name === "TypeError" && cause)) return networkError(error, caller, begun);
  const detail = oneLine(messageOf(error), caller.secrets);
  return new ModelError("provider_error", `${caller.host} failed: ${detail}`, { retryable: begun });
}

type Count = number | undefined;
type FlatUsage = { inputTokens: Count; outputTokens: Count; reasoningTokens: Count; cachedInputTokens: Count };
type NestedUsage = {
  inputTokens: { total: Count; cacheRead: Count; cacheWrite: Count };
  outputTokens: { total: Count; reasoning: Count };
};
type Finish = {
  type: "finish";
  providerMetadata?: Metadata;
  usage: FlatUsage | NestedUsage;
  finishReason: string | { unified: string; raw?: string };
};

/** The stream parts that are read. Others are skipped. */
type Part = { providerMetadata?: Metadata } & (
  | { type: `${"text" | "reasoning"}-${"start" | "delta" | "end"}`; id: string; delta?: string }
  | { type: "tool-input-start"; id: string; toolName: string; providerExecuted?: boolean }
  | { type: "tool-input-delta"; id: string; delta: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | { type: "stream-start"; warnings?: Warning[] }
  | { type: "error"; error: unknown }
  | Finish
);

/** Gathers one attempt's reply from an AI SDK stream. */
class Reply {
  readonly #sink: ReplySink;
  readonly #replyText: ReplyText;
  /** In the order in which they began. A call that never ended has no `arguments`. */
  readonly #calls: { id: string; name: string; arguments?: string; metadata?: Metadata | undefined }[] = [];
  readonly #stretches = { text: [] as Stretch[], reasoning: [] as Stretch[] };
  readonly #open = new Map<string, Stretch>();
  #finish: Finish | undefined;

  constructor(request: ModelRequest, sink: ReplySink) {
    this.#sink = sink;
    this.#replyText = new ReplyText(sink, request);
  }

  add(part: Part): void {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
        this.#extend("text", part);
        this.#replyText.say(part.delta ?? "");
        break;
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end":
        this.#extend("reasoning", part);
        this.#replyText.think(part.delta ?? "");
        break;
      case "tool-input-start":
        if (part.providerExecuted) break;
        this.#calls.push({ id: part.id, name: part.toolName });
        this.#streamCall(part.id, "");
        break;
      case "tool-input-delta":
        if (part.delta) this.#streamCall(part.id, part.delta);
        break;
      case "tool-call": {
        if (part.providerExecuted) break;
        const { toolCallId: id, toolName: name, input, providerMetadata: metadata } = part;
        if (this.#indexOfUnfinished(id) < 0) {
          this.#calls.push({ id, name });
          this.#streamCall(id, input);
        }
        this.#calls[this.#indexOfUnfinished(id)] = { id, name, arguments: input, metadata };
        break;
      }
      case "finish":
        this.#finish = part;
    }
  }

  finish(price: Price | undefined): ModelReply {
    const reason = this.#finish && finishReasonOf(this.#finish);
    if (!this.#finish || !reason) throw brokenReply("The model's reply ended before it was complete.");
    const ended = this.#calls.filter((call) => call.arguments !== undefined);
    const parsed = ended.map(({ id, name, arguments: args = "" }): ToolCall => ({ id, name, arguments: args }));
    const usage = pricedUsage(countsOf(this.#finish), price);
    const toolCalls = withUsageOnError(
      () => usage,
      () => this.#replyText.finish(parsed, reason !== "stop"),
    );
    const { text, thinking } = this.#replyText;
    const { reasoning, text: texts } = this.#stretches;
    const replay: Replay = { reasoning, calls: ended.map(({ metadata }) => metadata ?? null) };
    if (texts.some(({ metadata }) => metadata)) replay.text = texts;
    const signed = [...reasoning, ...texts, ...ended].some(({ metadata }) => metadata);
    const signature = signed && { signature: JSON.stringify(replay) };
    return {
      text,
      thinking: thinking || signed ? { type: "thinking", thinking, ...signature } : undefined,
      toolCalls,
      finishReason: reason === "stop" && toolCalls.length > 0 ? "tool_calls" : reason,
      usage,
    };
  }

  #extend(kind: "text" | "reasoning", part: Part & { id: string; delta?: string }): void {
    let stretch = this.#open.get(kind + part.id);
    if (!stretch || part.type.endsWith("-start")) {
      stretch = { length: 0 };
      this.#open.set(kind + part.id, stretch);
      this.#stretches[kind].push(stretch);
    }
    stretch.metadata = part.providerMetadata ?? stretch.metadata;
    stretch.length += part.delta?.length ?? 0;
  }

  #indexOfUnfinished(id: string): number {
    return this.#calls.findLastIndex((call) => call.id === id && call.arguments === undefined);
  }

  #streamCall(id: string, piece: string): void {
    const index = this.#indexOfUnfinished(id);
    const call = this.#calls[index];
    if (call) this.#sink.toolCall?.({ index, id, name: call.name, arguments: piece });
  }
}

/** Undefined if the reply was cut short. When a stream just ends, a provider gives "other" with no raw reason. */
function finishReasonOf({ finishReason }: Finish): FinishReason | undefined {
  const { unified, raw } =
    typeof finishReason === "string" ? { unified: finishReason, raw: finishReason } : finishReason;
  if (unified === "length") return "length";
  if (unified === "content-filter") return "refusal";
  const whole = unified === "stop" || unified === "tool-calls" || (unified === "other" && raw);
  return whole ? "stop" : undefined;
}

function countsOf({ usage, providerMetadata }: Finish): TokenCounts {
  if (typeof usage.inputTokens === "object") {
    const { inputTokens: input, outputTokens: output } = usage as NestedUsage;
    const { cacheRead, cacheWrite } = input;
    return { input: input.total ?? 0, output: output.total ?? 0, cacheRead, cacheWrite, reasoning: output.reasoning };
  }
  const { inputTokens = 0, outputTokens = 0, cachedInputTokens = 0, reasoningTokens } = usage as FlatUsage;
  // In version 2, each provider decides whether `inputTokens` includes cached tokens. Anthropic and Bedrock leave them
  // out.
  const cacheCounts = providerMetadata?.anthropic ?? providerMetadata?.bedrock;
  const cacheWrite = Number(cacheCounts?.cacheCreationInputTokens ?? 0);
  const input = inputTokens + (cacheCounts ? cachedInputTokens + cacheWrite : 0);
  return { input, output: outputTokens, cacheRead: cachedInputTokens, cacheWrite, reasoning: reasoningTokens };
}
