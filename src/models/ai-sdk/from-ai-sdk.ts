import { type JsonObject, memoized } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import type { Model } from "../model.js";
import { MODEL_RULES, type ModelOptions } from "../options.js";

/** The part of a Vercel AI SDK language model that is used. Versions 2 to 4 of its specification fit. */
export interface AiSdkModel {
  readonly specificationVersion: "v2" | "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<{ stream: ReadableStream<unknown> }>;
}

/** The options of `fromAiSdk`. */
export interface AiSdkOptions extends ModelOptions {
  /** Passed to the provider as they are, such as `{ anthropic: { thinking: { ... } } }`. */
  providerOptions?: Readonly<Record<string, JsonObject>> | undefined;
  /** The variables that hold the provider's keys. Default: its usual one, such as `ANTHROPIC_API_KEY`. */
  secretEnvVars?: readonly string[] | undefined;
}

const RULES: Rules<AiSdkOptions> = { ...MODEL_RULES, providerOptions: is.OBJECT, secretEnvVars: is.VARIABLES };

/** Providers whose variable is not `<NAME>_API_KEY`. */
const KEY_VARIABLES = new Map([
  ["google", ["GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_VERTEX_API_KEY"]],
  ["gateway", ["AI_GATEWAY_API_KEY"]],
  ["amazon-bedrock", ["AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]],
]);

/** The key is hidden inside the AI SDK's model object, so runs share a rate limit only if they share that object. */
const quotaIdOf = memoized((_: AiSdkModel) => crypto.randomUUID());

/**
 * Any Vercel AI SDK language model, such as `anthropic("claude-sonnet-4-5")`, as a model for an agent.
 *
 * Each of the provider's warnings, such as that it ignores `seed`, is emitted once as a process warning.
 *
 * @example
 * ```ts
 * import { anthropic } from "@ai-sdk/anthropic";
 * import { Agent, fromAiSdk } from "vibe-sdk";
 *
 * const agent = new Agent({ model: fromAiSdk(anthropic("claude-sonnet-4-5")) });
 * ```
 */
export function fromAiSdk(model: AiSdkModel, options: AiSdkOptions = {}): Model {
  if (typeof model?.doStream !== "function" || !["v2", "v3", "v4"].includes(model.specificationVersion)) {
    const example = 'anthropic("claude-sonnet-4-5")';
    throw invalidConfig(`fromAiSdk() takes a language model of AI SDK 5 to 7, such as ${example}.`);
  }
  checkOptions("fromAiSdk()", options, RULES);
  const provider = model.provider.split(".")[0] as string;
  const { price, contextWindow, maxTokens, retry, requestsPerMinute } = options;
  const secretEnvVars = options.secretEnvVars ??
    KEY_VARIABLES.get(provider) ?? [`${provider.toUpperCase().replace(/\W/g, "_")}_API_KEY`];
  let loading: Promise<Model["generate"]> | undefined;
  return {
    id: model.modelId,
    provider,
    price,
    contextWindow,
    maxTokens,
    retry,
    secretEnvVars,
    quota: () => ({ id: quotaIdOf(model), requestsPerMinute }),
    async generate(request, sink) {
      loading ??= import("./generate.js").then(({ generator }) => generator(model, { ...options, secretEnvVars }));
      return (await loading)(request, sink);
    },
  };
}
