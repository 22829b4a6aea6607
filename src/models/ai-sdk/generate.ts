import { messageOf } from "../../support/errors.js";
import { isObject } from "../../support/json.js";
import { Concessions } from "../concessions.js";
import { StallTimer } from "../exchange.js";
import {
  type FinishReason,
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
import { broken } from "../reply-parser.js";
import type { AiSdkModel, AiSdkOptions } from "./from-ai-sdk.js";
import { type Metadata, promptOf, type Replay } from "./prompt.js";

type Options = AiSdkOptions & { secretEnvVars: readonly string[] };
/** The fields of the AI SDK's errors that are read. */
type ProviderError = Error & { statusCode?: number; responseBody?: string; responseHeaders?: Record<string, string> };

export function generator(model: AiSdkModel, options: Options): Model["generate"] {
  const learned = new WeakMap<ModelRequest["conversation"], Concessions>();
  return (request, sink) => {
    const concessions = learned.get(request.conversation) ?? new Concessions(model.modelId);
    learned.set(request.conversation, concessions);
    return concessions.negotiate(request, () => attempt(model, options, request, concessions, sink));
  };
}

async function attempt(
  model: AiSdkModel,
  options: Options,
  request: ModelRequest,
  { thinker, imageless }: Concessions,
  sink: ReplySink,
): Promise<ModelReply> {
  request.signal.throwIfAborted();
  const { secretEnvVars, temperature, topP, seed, stop, providerOptions } = options;
  const secrets = secretEnvVars.map((name) => process.env[name]?.trim());
  const caller = { host: model.provider, model: model.modelId, apiKeyEnvVar: secretEnvVars[0], secrets };
  const controller = new AbortController();
  const tools = request.tools.map(({ parameters, ...tool }) => ({
    type: "function",
    ...tool,
    inputSchema: parameters,
  }));
  const call = {
    prompt: promptOf(request, { thinker, imageless, idOwner: model.modelId }, model.specificationVersion),
    tools: tools.length > 0 ? tools : undefined,
    maxOutputTokens: options.maxTokens,
    stopSequences: stop && [stop].flat(),
    temperature,
    topP,
    seed,
    providerOptions,
    abortSignal: controller.signal,
  };

  const { signal } = controller;
  const onAbort = (): void => controller.abort(request.signal.reason);
  const stallTimer = new StallTimer(options, caller.host, (stalled) => stalled && controller.abort(stalled));
  request.signal.addEventListener("abort", onAbort);
  const reply = new Reply(sink);
  let begun = false;
  const write = (part: Part): void => {
    if (part.type === "error") throw part.error;
    // The provider makes this part up itself, before the server has said anything.
    if ((part.type as string) !== "stream-start") stallTimer.heard();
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
    request.signal.removeEventListener("abort", onAbort);
  }
  return reply.finish(options.price);
}

function explain(error: unknown, caller: Caller, begun: boolean): ModelError {
  const { name, message, cause, statusCode, responseBody, responseHeaders } = (error ?? {}) as ProviderError;
  const header = (field: string): string | undefined => responseHeaders?.[field];
  if (name === "AI_LoadAPIKeyError") return new ModelError("missing_api_key", message);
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
export type Part = { providerMetadata?: Metadata } & (
  | { type: "text-delta"; delta: string }
  | { type: "reasoning-start" | "reasoning-delta" | "reasoning-end"; id: string; delta?: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | { type: "error"; error: unknown }
  | Finish
);

/** Gathers one attempt's reply from an AI SDK stream. */
export class Reply {
  readonly #sink: ReplySink;
  #text = "";
  #thinking = "";
  readonly #calls: ToolCall[] = [];
  readonly #replay: Replay = { reasoning: [], calls: [] };
  readonly #stretches = new Map<string, Replay["reasoning"][number]>();
  #finish: Finish | undefined;

  constructor(sink: ReplySink) {
    this.#sink = sink;
  }

  add(part: Part): void {
    if (part.type === "text-delta" && part.delta) {
      this.#text += part.delta;
      this.#sink.text(part.delta);
    } else if (part.type === "reasoning-start" || part.type === "reasoning-delta" || part.type === "reasoning-end") {
      let stretch = this.#stretches.get(part.id);
      if (!stretch || part.type === "reasoning-start") {
        stretch = { length: 0 };
        this.#stretches.set(part.id, stretch);
        this.#replay.reasoning.push(stretch);
      }
      stretch.metadata = part.providerMetadata ?? stretch.metadata;
      if (!part.delta) return;
      stretch.length += part.delta.length;
      this.#thinking += part.delta;
      this.#sink.thinking(part.delta);
    } else if (part.type === "tool-call" && !part.providerExecuted) {
      this.#calls.push({ id: part.toolCallId, name: part.toolName, arguments: part.input });
      this.#replay.calls.push(part.providerMetadata ?? null);
    } else if (part.type === "finish") this.#finish = part;
  }

  finish(price: Price | undefined): ModelReply {
    const finishReason = this.#finish && finishReasonOf(this.#finish, this.#calls.length > 0);
    if (!this.#finish || !finishReason) throw broken("The model's reply ended before it was complete.");
    const { reasoning, calls } = this.#replay;
    const signed = reasoning.some(({ metadata }) => metadata) || calls.some(Boolean);
    const signature = signed && { signature: JSON.stringify({ reasoning, calls }) };
    return {
      text: this.#text,
      thinking: this.#thinking || signed ? { type: "thinking", thinking: this.#thinking, ...signature } : undefined,
      toolCalls: this.#calls,
      finishReason,
      usage: pricedUsage(countsOf(this.#finish), price),
    };
  }
}

/** Undefined if the reply is not whole: a provider gives "other" with no reason of its own when its stream just ends. */
function finishReasonOf({ finishReason }: Finish, hasCalls: boolean): FinishReason | undefined {
  const { unified, raw } =
    typeof finishReason === "string" ? { unified: finishReason, raw: finishReason } : finishReason;
  if (unified === "length") return "length";
  if (unified === "content-filter") return "refusal";
  const whole = unified === "stop" || unified === "tool-calls" || (unified === "other" && raw);
  return whole ? (hasCalls ? "tool_calls" : "stop") : undefined;
}

function countsOf({ usage, providerMetadata }: Finish): TokenCounts {
  if (typeof usage.inputTokens === "object") {
    const { inputTokens: input, outputTokens: output } = usage as NestedUsage;
    const { cacheRead, cacheWrite } = input;
    return { input: input.total ?? 0, output: output.total ?? 0, cacheRead, cacheWrite, reasoning: output.reasoning };
  }
  const { inputTokens = 0, outputTokens = 0, cachedInputTokens = 0, reasoningTokens } = usage as FlatUsage;
  // Version 2 leaves it to the provider whether input includes cached tokens. These two leave them out.
  const apart = providerMetadata?.anthropic ?? providerMetadata?.bedrock;
  const cacheWrite = Number(apart?.cacheCreationInputTokens ?? 0);
  const input = inputTokens + (apart ? cachedInputTokens + cacheWrite : 0);
  return { input, output: outputTokens, cacheRead: cachedInputTokens, cacheWrite, reasoning: reasoningTokens };
}
