import { invalidConfig } from "../support/options.js";
import { knownModel, nearestEffort } from "./catalog.js";
import { chatModel } from "./chat-model.js";
import { parseBaseUrl } from "./http.js";
import type { Model } from "./model.js";
import { type ChatModelOptions, checkChatModelOptions } from "./options.js";

/**
 * The options of `mistral`. `baseUrl` defaults to `MISTRAL_BASE_URL`, then Mistral's API; `apiKeyEnvVar` to
 * `MISTRAL_API_KEY`.
 */
export type MistralOptions = ChatModelOptions;

/**
 * The model of an agent or a run. A string names a model of Mistral's API. In a list, each is the fallback of the one
 * before.
 *
 * A model with a fallback gets two attempts, and a `Retry-After` of five seconds at most. Then, or on any error that is
 * not retried, the next model takes the step. Once a fallback has answered, the models before it are left out for the
 * rest of the turn.
 */
export type ModelChoice = string | Model | readonly (string | Model)[];

/** A string that is the id of one of `known` stands for that model, with its server and its key. */
export function modelsOf(choice: ModelChoice, known: readonly Model[] = []): Model[] {
  const named = (model: string): Model => known.find(({ id }) => id === model) ?? mistral({ model });
  const models = [choice].flat().map((model) => (typeof model === "string" && model ? named(model) : (model as Model)));
  if (models.length > 0 && models.every((model) => typeof model?.generate === "function")) return models;
  const kinds = 'an id such as "mistral-large-4", mistral({ ... }), openaiCompatible({ ... }) or fromAiSdk(model)';
  throw invalidConfig(`An agent needs a model: ${kinds}, or a list of them.`);
}

/** Where Mistral's API is. A blank variable counts as unset. */
export function mistralBaseUrl(option?: string): string {
  return option ?? (process.env.MISTRAL_BASE_URL?.trim() || "https://api.mistral.ai/v1");
}

/**
 * A model of Mistral's API.
 *
 * Each request repeats the bytes of the last and adds to them, under one `prompt_cache_key`, so the provider's cache
 * can hit. Changing the instructions or the tools starts a new prefix.
 *
 * For an id whose window is not known, it asks the API after the first reply, unless you give a `fetch`.
 *
 * @example
 * ```ts
 * import { Agent, mistral } from "vibe-sdk";
 *
 * const agent = new Agent({ model: mistral({ model: "mistral-large-4", temperature: 0.2 }) });
 * ```
 */
export function mistral(options: MistralOptions): Model {
  checkChatModelOptions("mistral()", options, ["model"]);
  const known = knownModel(options.model);
  return chatModel(
    {
      ...options,
      apiKeyEnvVar: options.apiKeyEnvVar ?? "MISTRAL_API_KEY",
      price: options.price ?? known?.price,
      contextWindow: options.contextWindow ?? known?.contextWindow,
      reasoningEffort: nearestEffort(options.reasoningEffort, known?.efforts),
      // Greedy sampling is refused unless top_p is 1, which is not every model's default.
      topP: options.temperature === 0 ? 1 : options.topP,
    },
    {
      provider: "mistral",
      defaultBaseUrl: mistralBaseUrl,
      fields: { random_seed: options.seed },
      maxTokensField: "max_tokens",
      asksForUsage: false,
      cacheKey: true,
      affinityHeader: "x-affinity",
      forms: "mistral",
      asksForWindow: true,
      strictSchema: true,
    },
  );
}

/**
 * The options of `openaiCompatible`. No key is sent unless `apiKeyEnvVar` names one, except that OpenAI's own API gets
 * `OPENAI_API_KEY`.
 */
export interface OpenaiCompatibleOptions extends ChatModelOptions {
  baseUrl: string;
}

/**
 * A model behind any server that speaks OpenAI's chat completions: vLLM, llama.cpp, Ollama, OpenAI.
 *
 * Here and in `mistral`, an `outputSchema` is also sent as `response_format` when the agent has no tools and the server
 * takes it, and `stream_options` is left out for a server that refuses it. Output tokens include thinking, however the
 * provider counts it. If a server reports no usage, it is estimated at four characters a token.
 *
 * Markup in a reply is read as the model meant it:
 * - A closed `<think>`, `<thinking>`, `<thought>` or `[THINK]` block at the start is thinking.
 * - What comes before a `</think>` on a line of its own, which nothing opened, streams as text and is then moved to
 *   thinking.
 * - A reply that is only `[TOOL_CALLS]`, `<tool_call>` or `<function=…>` markup runs those calls, if tools were
 *   offered. Any other call in the text, unless it is quoted, is a `provider_error` that names the server's tool
 *   parser.
 * - Mistral's `reference` chunks become marks such as `[1]`, except in a typed answer.
 *
 * llama.cpp obeys a `toolChoice` of `"required"`, but ignores one that names a tool, which costs a second step. Ollama
 * cuts a request that is too long for it. The reply to such a request is not used: the history is compacted, or the
 * turn fails with `context_overflow`.
 *
 * @example
 * ```ts
 * import { Agent, openaiCompatible } from "vibe-sdk";
 *
 * const agent = new Agent({ model: openaiCompatible({ baseUrl: "http://localhost:11434/v1", model: "devstral" }) });
 * ```
 */
export function openaiCompatible(options: OpenaiCompatibleOptions): Model {
  checkChatModelOptions("openaiCompatible()", options, ["model", "baseUrl"]);
  const { origin, hostname } = parseBaseUrl(options.baseUrl);
  const isOpenai = origin === "https://api.openai.com";
  const isAzure = /\.(openai|cognitiveservices)\.azure\.com$/.test(hostname);
  return chatModel(
    { ...options, apiKeyEnvVar: options.apiKeyEnvVar ?? (isOpenai ? "OPENAI_API_KEY" : undefined) },
    {
      provider: isOpenai ? "openai" : "openai-compatible",
      defaultBaseUrl: () => options.baseUrl,
      fields: { seed: options.seed },
      maxTokensField: isOpenai || isAzure ? "max_completion_tokens" : "max_tokens",
      asksForUsage: true,
      cacheKey: isOpenai,
      forms: "openai",
      asksForWindow: false,
      strictSchema: false,
    },
  );
}
