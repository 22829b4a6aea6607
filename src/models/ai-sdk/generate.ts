import { messageOf } from "../../support/errors.js";
import { isObject } from "../../support/json.js";
import { Concessions } from "../concessions.js";
import { type Model, ModelError, type ModelReply, type ModelRequest, type ReplySink } from "../model.js";
import { type Caller, networkError, oneLine, refusalError } from "../provider-errors.js";
import { StallTimer } from "../stall-timer.js";
import type { AiSdkModel, AiSdkOptions } from "./from-ai-sdk.js";
import { promptOf } from "./prompt.js";
import { type Part, Reply } from "./reply.js";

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
