import { isObject, type JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { Price, RetryOptions } from "./model.js";

/** What every kind of model takes. */
export interface ModelOptions {
  /** Sampling options default to the server's. At 0, `mistral()` also sends `top_p: 1`, as the API demands. */
  temperature?: number | undefined;
  topP?: number | undefined;
  /**
   * The most tokens in one reply. It is sent as `max_tokens` or `max_completion_tokens`, whichever the server takes.
   */
  maxTokens?: number | undefined;
  seed?: number | undefined;
  stop?: string | readonly string[] | undefined;
  /** Needed for costs and `limits.maxCostUsd`. Mistral's own are known. */
  price?: Price | undefined;
  /** In tokens. Mistral's own are known. */
  contextWindow?: number | undefined;
  retry?: RetryOptions | undefined;
  /**
   * Spaces out the requests of all runs that use this model with the same key. By default the limit is learnt. Beyond
   * 12 requests at once, the first burst is spread over half a second at most. Later ones go out at once, up to the
   * size that the provider has taken in the last ten minutes.
   */
  requestsPerMinute?: number | undefined;
  /** The longest wait for a reply's first byte. Default: 10 minutes. */
  startTimeoutMs?: number | undefined;
  /** The longest silence within a reply. Default: 5 minutes, since a long tool call can arrive in one piece. */
  stallTimeoutMs?: number | undefined;
}

/**
 * An unknown or ill-typed option is refused at once. A server whose credential is in `headers`, such as `api-key`,
 * needs no key. Redirects are not followed.
 *
 * An `https` request goes through the proxy in `HTTPS_PROXY`, unless the host is loopback or is listed in `NO_PROXY`.
 * Each name in `NO_PROXY` covers its subdomains, and may have a port.
 */
export interface ChatModelOptions extends ModelOptions {
  model: string;
  /** Ends in `/v1`. For `mistral()`, the default is `MISTRAL_BASE_URL`, and then Mistral's API. */
  baseUrl?: string | undefined;
  /** The name of the variable that holds the key. It is read at each request. */
  apiKeyEnvVar?: string | undefined;
  /** A Mistral model gets the nearest level that it takes, or none if it cannot reason. Default: the server's. */
  reasoningEffort?: "none" | "minimal" | "low" | "medium" | "high" | (string & {}) | undefined;
  /**
   * Sent with every request. `Accept-Encoding` is sent as `identity`, unless you give a `fetch` to decompress replies.
   */
  headers?: Readonly<Record<string, string>> | Headers | undefined;
  /** More fields for each request, by their names on the wire. */
  extraBody?: JsonObject | undefined;
  /** Replaces the built-in HTTP client and its proxy handling. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

const isAmount = (value: unknown): boolean => Number.isFinite(value) && (value as number) >= 0;
const amountsNamed = (value: unknown, names: string[]): boolean =>
  isObject(value) &&
  Object.entries(value).every(([name, amount]) => names.includes(name) && (amount === undefined || isAmount(amount)));

const FINITE_AMOUNT = is.rule(is.AMOUNT.expected, isAmount);
const OWN_FIELDS = ["model", "messages", "tools", "stream", "n"];

export const MODEL_RULES: Rules<ModelOptions> = {
  temperature: FINITE_AMOUNT,
  topP: FINITE_AMOUNT,
  maxTokens: is.COUNT,
  seed: is.rule("a whole number", Number.isInteger),
  stop: is.rule("a string or a list of strings", (value) => [value].flat().every(is.TEXT.accepts)),
  price: is.rule(
    "{ input, output, cachedInput?, cacheWrite? }, in US dollars per million tokens",
    (value) =>
      amountsNamed(value, ["input", "output", "cachedInput", "cacheWrite"]) &&
      isAmount((value as Price).input + (value as Price).output),
  ),
  contextWindow: is.COUNT,
  retry: is.rule("{ attempts?, initialDelayMs?, maxDelayMs? }, each a number", (value) =>
    amountsNamed(value, ["attempts", "initialDelayMs", "maxDelayMs"]),
  ),
  requestsPerMinute: is.rule("a number above 0", is.DURATION.accepts),
  startTimeoutMs: is.DURATION,
  stallTimeoutMs: is.DURATION,
};

const CHAT_MODEL_RULES: Rules<ChatModelOptions> = {
  model: is.TEXT,
  baseUrl: is.TEXT,
  apiKeyEnvVar: is.VARIABLE,
  reasoningEffort: is.TEXT,
  ...MODEL_RULES,
  headers: is.rule(
    "an object of header names and one-line values",
    (value) =>
      isObject(value) &&
      headerEntries(value).every(([name, text]) => /^[\w!#$%&'*+.^`|~-]+$/.test(name) && isHeaderValue(text)),
  ),
  extraBody: is.rule(
    `an object without ${OWN_FIELDS.join(", ")}`,
    (value) => isObject(value) && !OWN_FIELDS.some((name) => name in value),
  ),
  fetch: is.FUNCTION,
};

export function checkChatModelOptions(owner: string, options: ChatModelOptions, required: readonly string[]): void {
  const elsewhere = { apiKey: "an environment variable, and name that in apiKeyEnvVar" };
  checkOptions(owner, options, CHAT_MODEL_RULES, { required, elsewhere });
}

/** The entries of a plain object, or of a `Headers` or a `Map`, for which `Object.entries` gives nothing. */
export function headerEntries(headers: object): [name: string, value: string][] {
  return Symbol.iterator in headers ? [...(headers as Headers)] : Object.entries(headers);
}

export function isHeaderValue(value: unknown): boolean {
  return typeof value === "string" && /^[\t\x20-\x7e]*$/.test(value);
}
