/** `[[providers]]` and `[[models]]`, as the SDK's models. */
import { type Model, mistral, openaiCompatible, type Price } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import type { Flags } from "../flags.js";
import { configError, inCommandTerms, type Warning } from "../problems.js";
import { nameFilter } from "./patterns.js";
import type { Config, ModelConfig, ProviderConfig } from "./schema.js";

export interface ConfiguredModel {
  readonly alias: string;
  readonly provider: string;
  /** The SDK's model, which has the `id`, `price` and `contextWindow`. */
  readonly model: Model;
  readonly keyVariable: string | undefined;
  /** False if there is no `keyVariable`, or `MISTRAL_BASE_URL` names a server that may not want a key. */
  readonly needsKey: boolean;
  /** Set if the provider is Mistral's API. */
  readonly mistralApi: { baseUrl: string | undefined; apiKeyEnvVar: string } | undefined;
  /** The configured size, in tokens, at which to compact. 0 is never. */
  readonly compactAt: number | undefined;
}

interface ModelSettings {
  readonly config: Config;
  readonly flags: Flags;
}

/** The provider name of a model that `--base-url` serves. */
export const BASE_URL_PROVIDER = "--base-url";

const DEFAULT_ALIAS = "mistral-large-4-0";
/** How the ids of Mistral's API start. */
const MISTRAL_FAMILY = /^((mi|mini|magi|code|dev)stral|pixtral|voxtral|labs|zai|open-mi[sx]tral)-/;
/** Other makers' models, and the names that local servers and routers give theirs. */
const FOREIGN_NAME =
  /[/:\\]|\.gguf$|^(local$|gpt|o\d|claude|sonnet|opus|haiku|gemini|gemma|grok|llama|qwen|phi|deepseek-(chat|reasoner|r\d))/i;

/** The bottom layer of configuration. An empty `api_base` is Mistral's API, or `MISTRAL_BASE_URL`. */
export const DEFAULT_MODELS: Config = {
  providers: [
    { name: "mistral", api_base: "", api_key_env_var: "MISTRAL_API_KEY", backend: "mistral" },
    { name: "llamacpp", api_base: "http://127.0.0.1:8080/v1" },
  ],
  models: {
    [DEFAULT_ALIAS]: { provider: "mistral", thinking: "high" },
    "mistral-large-4": { provider: "mistral" },
    "mistral-medium-3.5": { name: "mistral-vibe-cli-latest", provider: "mistral", thinking: "high" },
  },
};

export function modelAliases({ config }: ModelSettings): string[] {
  return Object.keys(config.models ?? {}).filter(nameFilter(config.allowed_models));
}

/** The model of a new session: `--model`, else `active_model`, else the default. */
export function activeModel(settings: ModelSettings, warnings: Warning[]): ConfiguredModel {
  const { config, flags } = settings;
  if (flags.model) return requireModel(settings, flags.model);
  // A server with one model answers to any name.
  if (flags.baseUrl) return requireModel(settings, config.active_model || "default");
  const wanted = config.active_model;
  if (!wanted) return defaultModel(settings);
  const found = isStaleAlias(wanted, config) ? undefined : findModel(settings, wanted);
  if (found) return found;

  const fallback = defaultModel(settings);
  // The name may be a misspelt local model, whose prompts must not be sent to the default model's provider.
  const hasOtherProviders = definedModels(config).some(([, { provider }]) => provider !== fallback.provider);
  if (hasOtherProviders || wanted === "local") throw unknownModel(settings, wanted);
  warnings.push({ message: `The active_model "${wanted}" is unknown. Using ${fallback.alias}.` });
  return fallback;
}

/** The built-in default, or if `allowed_models` rules that out, the first model that it allows. */
function defaultModel(settings: ModelSettings): ConfiguredModel {
  return findModel(settings, DEFAULT_ALIAS) ?? requireModel(settings, modelAliases(settings)[0] ?? DEFAULT_ALIAS);
}

/**
 * The entries that define a model, without those that only adjust one. The original saves an entry with no name and no
 * provider when the user changes the thinking level of one of Mistral's models.
 */
function definedModels({ models = {} }: Config): [alias: string, entry: ModelConfig][] {
  const onlyAdjusts = (alias: string, { name, provider }: ModelConfig): boolean =>
    !name && !provider && (MISTRAL_FAMILY.test(alias) || isListed(alias));
  return Object.entries(models).filter(([alias, entry]) => !onlyAdjusts(alias, entry));
}

/** Whether the id is in the SDK's table of Mistral's models. */
function isListed(id: string): boolean {
  return id.trim() !== "" && mistral({ model: id }).price !== undefined;
}

/**
 * Whether a configured name is more likely an alias that no longer exists, such as the original's `devstral-2`, than a
 * model id.
 */
function isStaleAlias(wanted: string, config: Config): boolean {
  if (definedModels(config).some(([alias, { name }]) => wanted === alias || wanted === name)) return false;
  return !/^mistral-|-(latest|v?\d)/.test(wanted) || wanted === "devstral-2";
}

export function requireModel(settings: ModelSettings, alias: string): ConfiguredModel {
  const model = findModel(settings, alias);
  if (model) return model;
  throw unknownModel(settings, alias);
}

function unknownModel(settings: ModelSettings, alias: string): Error {
  return configError(
    `Unknown model: ${alias}. Available: ${modelAliases(settings).join(", ")}. For more, run vibe --list-models.`,
  );
}

/** Finds a configured model by its alias, or else by its name. Any other name may be an id of Mistral's API. */
export function findModel(settings: ModelSettings, wanted: string): ConfiguredModel | undefined {
  const { config, flags } = settings;
  const entries = definedModels(config);
  const known = entries.find(([alias]) => alias === wanted) ?? entries.find(([, { name }]) => name === wanted);
  const [alias, entry] = known ?? [wanted, { ...config.models?.[wanted], provider: "mistral" }];
  if (!nameFilter(config.allowed_models)(alias)) return undefined;
  if (flags.baseUrl) {
    // The configured provider's key and headers are not for this address.
    const provider = { name: BASE_URL_PROVIDER, api_base: flags.baseUrl, api_key_env_var: flags.apiKeyEnv };
    return build(settings, alias, entry, provider);
  }
  if (!known && !mayBeMistralModel(wanted, config)) return undefined;
  const provider = config.providers?.find(({ name }) => name === entry.provider);
  if (provider) return build(settings, alias, entry, provider);
  const names = config.providers?.map(({ name }) => name).join(", ");
  throw configError(`The model "${alias}" needs a provider, one of: ${names}. It has ${entry.provider ?? "none"}.`);
}

/**
 * Whether to try an unknown name on Mistral's API. New models appear there that our table lacks, so as a rule it is
 * tried. But a name that was meant for another provider, even a misspelt one, must not send a prompt to Mistral.
 */
function mayBeMistralModel(wanted: string, config: Config): boolean {
  if (!wanted.trim() || FOREIGN_NAME.test(wanted)) return false;
  if (isListed(wanted)) return true;
  const others = definedModels(config).filter(([, { provider }]) => provider !== "mistral");
  if (others.length === 0) return true;
  const family = MISTRAL_FAMILY.exec(wanted)?.[1];
  return family !== undefined && !others.some(([alias, { name }]) => `${alias} ${name}`.toLowerCase().includes(family));
}

function build(
  { config, flags }: ModelSettings,
  alias: string,
  entry: ModelConfig,
  provider: ProviderConfig,
): ConfiguredModel {
  const { name, api_base, api_style = "openai", backend } = provider;
  if (api_style !== "openai") {
    throw configError(`The provider "${name}" has api_style "${api_style}", and only "openai" is supported.`);
  }
  if (provider.credential_command?.length) {
    throw configError(`The provider "${name}" has a credential_command, which is not supported. Use api_key_env_var.`);
  }
  const id = entry.name ?? alias;
  const keyVariable = provider.api_key_env_var || undefined;
  const isMistral = backend === "mistral" || name === "mistral";
  const listed = isMistral ? mistral({ model: id }) : undefined;
  const thinking = (flags.thinking ?? entry.thinking)?.toLowerCase();
  // The original writes "off" into its files when nobody has chosen a level. So thinking is turned off only if "off"
  // comes from `--thinking` or `/thinking`, and is otherwise left to the model.
  const effortWhenOff = flags.thinking && isMistral && keyVariable ? "none" : undefined;
  const options = {
    model: id,
    apiKeyEnvVar: keyVariable,
    headers: headersOf(provider),
    temperature: entry.temperature,
    topP: entry.top_p,
    maxTokens: entry.max_output_tokens || undefined,
    reasoningEffort: thinking === "off" ? effortWhenOff : thinking || undefined,
    price: priceOf(entry, listed?.price),
    contextWindow: entry.max_context_length || listed?.contextWindow,
    startTimeoutMs: config.api_timeout ? config.api_timeout * 1000 : undefined,
  };
  // `mistral` falls back on MISTRAL_API_KEY, which a provider that names no key must not get.
  const mistralApi =
    isMistral && keyVariable ? { baseUrl: api_base || undefined, apiKeyEnvVar: keyVariable } : undefined;
  let model: Model;
  try {
    model = mistralApi ? mistral({ ...options, ...mistralApi }) : openaiCompatible({ ...options, baseUrl: api_base });
  } catch (error) {
    throw configError(`The model "${alias}" from "${name}" cannot be used. ${inCommandTerms(messageOf(error))}`);
  }
  const compactAt = [entry.auto_compact_threshold, config.auto_compact_threshold].find((size = -1) => size >= 0);
  const needsKey = keyVariable !== undefined && Boolean(api_base || !process.env.MISTRAL_BASE_URL);
  return { alias, provider: name, model, keyVariable, needsKey, mistralApi, compactAt };
}

/** `env_http_headers` names the variable that holds each header. A header whose variable is not set is left out. */
function headersOf({ extra_headers, env_http_headers = {} }: ProviderConfig): Record<string, string> {
  const values = Object.entries(env_http_headers).map(([header, variable]) => [header, process.env[variable]?.trim()]);
  return { ...extra_headers, ...Object.fromEntries(values.filter(([, value]) => value)) };
}

/** The original writes 0 for a price that it does not know, so prices of 0 give way to Mistral's list price. */
function priceOf(entry: ModelConfig, listed: Price | undefined): Price | undefined {
  if (listed && !entry.input_price && !entry.output_price) return listed;
  const { input_price: input = listed?.input, output_price: output = listed?.output } = entry;
  if (input === undefined || output === undefined) return undefined;
  return { input, output, cachedInput: entry.cached_input_price };
}
