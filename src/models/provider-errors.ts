import { type ErrorCode, messageOf } from "../support/errors.js";
import { isObject, type JsonObject, parseJson } from "../support/json.js";
import { Redactor } from "../support/secrets.js";
import { unicodePattern } from "../support/text.js";
import { ModelError } from "./model.js";

const BLANKS = unicodePattern(String.raw`[\s\p{Cc}]+`, "g");

export interface Refusal {
  /** Missing for an error inside a stream. */
  readonly status?: number | undefined;
  /** Set for an error that opens a stream. It refuses the request, as an error status would. */
  readonly opensStream?: boolean;
  readonly body: string;
  header(name: string): string | null | undefined;
}

export interface Caller {
  readonly host: string;
  readonly model: string;
  readonly apiKeyEnvVar?: string | undefined;
  /**
   * Keys to keep out of error messages, since some servers repeat what they were sent. The first is `apiKeyEnvVar`'s.
   */
  readonly secrets: readonly (string | undefined)[];
}

const MAX_MESSAGE_CHARS = 500;
/** How providers say that the prompt does not fit. `diagnose` in retry.ts catches the wordings that are not here. */
const OVERFLOW = new RegExp(
  [
    "context.(length|size|window|limit)",
    "(prompt|input|messages?|conversation)(.is|.are|.was)?.too.(long|large)",
    "maximum (model|prompt|allowed input) length",
    "too.many.(prompt.|input.)?tokens",
    "(input|prompt) (token count|tokens|length).{0,40}exceed",
    "prompt exceeds max|request_too_large|body exceeds \\d+ bytes",
    "exceeded model token limit|token limit exceeded",
    "reduce the length of the (messages|prompt)",
    "range of input length",
    "`inputs` tokens \\+ `max_new_tokens`",
  ].join("|"),
  "i",
);
const WINDOW =
  /(\d+) maximum context length|(?:(?:context|prompt) length (?:is|of)|(?:model|input) length of|context (?:size|length) (?:\(|is)|tokens >|tokens allowed \(?|limit of|token limit:) ?(\d[\d,]*)/i;
const NO_CREDIT =
  /insufficient.(quota|balance|credit)|credit balance|exceeded_current_quota|all available credits|\bKey limit exceeded/i;
const THROTTLED = /rate.?limit|throttl|too many requests/i;
/** llama.cpp reports these faults of the request with status 500. */
const PERMANENT_500 =
  /roles must alternate|jinja|not supported|cannot make GET request|cannot use both|failed to load image/i;
const NO_SUCH_MODEL =
  /invalid.model|model_not_found|DeploymentNotFound|not a valid model|model not exist|model\b.{0,200}(not found|does not exist)/i;

export function refusalError(refusal: Refusal, caller: Caller): ModelError {
  const fields = errorFields(refusal.body);
  const status = refusal.status ?? statusWithin(fields);
  // OpenRouter says only "Provider returned error", and puts that provider's words in `metadata.raw`.
  const upstream = isObject(fields.metadata) ? describe(fields.metadata.raw) : "";
  const said = describe(fields.message ?? fields.detail ?? fields.error) || refusal.body;
  const detail = oneLine(upstream ? `${said}: ${upstream}` : said, caller.secrets);
  const facts = `${describe(fields.type)} ${describe(fields.code)} ${detail}`;
  const [code, remedy, retryable = false] = classify(status, facts, refusal, caller);
  const retryAfterMs = retryable ? retryAfter(refusal) : undefined;
  const requestId = refusal.header("mistral-correlation-id") ?? refusal.header("x-request-id");
  const window = code === "context_overflow" ? WINDOW.exec(detail) : null;
  const message = [
    `${caller.host} ${refusal.status ? `answered ${status}` : "failed in mid-reply"}${detail && `: ${detail.replace(/\.$/, "")}`}.`,
    retryAfterMs ? `Try again in ${Math.ceil(retryAfterMs / 1000)} s.` : remedy,
    requestId && `(Request ${oneLine(requestId, caller.secrets)})`,
  ];
  return new ModelError(code, message.filter(Boolean).join(" "), {
    retryable,
    retryAfterMs,
    status: refusal.opensStream ? (status ?? 200) : refusal.status,
    contextWindow: window ? Number((window[1] ?? window[2])?.replaceAll(",", "")) : undefined,
  });
}

/** The order matters: a lack of credit comes with almost any status, and a rate limit can sound like an overflow. */
function classify(
  status: number | undefined,
  facts: string,
  refusal: Refusal,
  { model, apiKeyEnvVar, secrets }: Caller,
): [code: ErrorCode, remedy: string, retryable?: boolean] {
  if (status === 402 || NO_CREDIT.test(facts)) {
    return [
      "rate_limited",
      "The account's credit or spending limit is used up. Add credit, or raise the limit, in the provider's billing settings.",
    ];
  }
  if (status === 429 || (status === undefined && THROTTLED.test(facts))) {
    const excluded = refusal.header("x-ratelimit-limit-req-minute") === "0";
    if (excluded) return ["rate_limited", `Your plan has no quota for ${model}. Change the model or the plan.`];
    return ["rate_limited", "Try again later, or add a fallback model.", true];
  }
  if (status === 403 && /api_key_scope|APIKeyScope/.test(facts)) {
    return [
      "invalid_model",
      `This key's scope does not cover ${model}. Choose another model, or use a key with a wider scope.`,
    ];
  }
  if (
    status === 403 &&
    /tier_not_allowed|subscription|\bplan\b|access to (the )?model/i.test(facts) &&
    !/invalid/i.test(facts)
  ) {
    return ["invalid_model", `Your plan does not include ${model}. Choose another model, or change the plan.`];
  }
  if (status === 401 || status === 403 || (status === 400 && /API key not valid|Incorrect API key/i.test(facts))) {
    if (!apiKeyEnvVar) return ["authentication", "Name a key's variable in apiKeyEnvVar."];
    const isSet = Boolean(secrets[0]);
    const check =
      status === 403 ? `Check that the key in ${apiKeyEnvVar} may use ${model}.` : `Check the key in ${apiKeyEnvVar}.`;
    return ["authentication", isSet ? check : `${apiKeyEnvVar} is not set. Set it.`];
  }
  if (status === 407) return ["network", "Put the proxy's user and password in HTTPS_PROXY."];
  if (status !== undefined && status < 400) {
    return ["invalid_config", "That is not a model's reply, and redirects are not followed. Check the base URL."];
  }
  if (OVERFLOW.test(facts))
    return ["context_overflow", "Shorten the conversation, or use a model with a larger window."];
  if (NO_SUCH_MODEL.test(facts))
    return ["invalid_model", `Check the model id "${model}" against the server's /v1/models.`];
  // LM Studio answers a wrong path with status 200 and "Unexpected endpoint".
  if (status === 404 || status === 405 || /Unexpected endpoint/.test(facts))
    return ["invalid_config", "Check the base URL, which usually ends in /v1."];
  // Groq refuses the request when the model writes a faulty call, which it may not do a second time.
  if (status === 400 && /tool_use_failed/.test(facts))
    return ["invalid_request", "The model wrote a faulty tool call. Try again, or use another model.", true];
  if (status === undefined || status === 408 || (status >= 500 && !(status === 500 && PERMANENT_500.test(facts)))) {
    return ["provider_error", "Try again later, or add a fallback model.", true];
  }
  return ["invalid_request", "Check the prompt, the tools and the model's options."];
}

export function networkError(cause: unknown, { host, secrets }: Caller, reachedBefore: boolean): ModelError {
  // fetch wraps the system's error.
  const error = (cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause) as NodeJS.ErrnoException;
  const code = String(error?.code ?? "");
  const untrusted = /CERT|SSL|TLS|EPROTO|UNABLE_TO_VERIFY/.test(code);
  const absent = code === "ECONNREFUSED" || code === "ENOTFOUND";
  const remedy = untrusted
    ? "Check the base URL's scheme, or trust the certificate with NODE_EXTRA_CA_CERTS."
    : `Check ${reachedBefore ? "the network" : "the base URL, the network"}, and that the server is running.`;
  const detail = oneLine(messageOf(error) || code, secrets);
  return new ModelError("network", `The connection to ${host} failed: ${detail}. ${remedy}`, {
    retryable: !untrusted && (reachedBefore || !absent),
  });
}

function errorFields(body: string): JsonObject {
  const [parsed] = [parseJson(body)].flat();
  if (!isObject(parsed)) return {};
  return (isObject(parsed.error) ? parsed.error : parsed) as JsonObject;
}

function statusWithin(fields: JsonObject): number | undefined {
  return [fields.raw_status_code, fields.status, fields.code].map(Number).find((value) => value >= 400 && value < 600);
}

/** The words in an error's field. A validation error also repeats the input that it refused, which is left out. */
function describe(value: unknown): string {
  if (Array.isArray(value)) return value.map(describe).join("; ");
  if (!isObject(value)) return String(value ?? "");
  if (Array.isArray(value.loc)) return `${value.loc.join(".")}: ${describe(value.msg)}`;
  return describe(value.detail ?? value.message);
}

export function oneLine(text: string, secrets: Caller["secrets"]): string {
  const redacted = new Redactor(secrets.map((secret) => ["redacted", secret ?? ""])).hide(text);
  const line = redacted.replace(BLANKS(), " ").trim();
  return (line.length > MAX_MESSAGE_CHARS ? `${line.slice(0, MAX_MESSAGE_CHARS)}…` : line).toWellFormed();
}

function retryAfter(refusal: Refusal): number | undefined {
  const value = refusal.header("retry-after");
  if (!value) return undefined;
  const ms = Number.isNaN(Number(value)) ? Date.parse(value) - Date.now() : Number(value) * 1000;
  return ms >= 0 ? ms : undefined;
}
