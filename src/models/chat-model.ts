import { isObject, parseJson } from "../support/json.js";
import { exchange } from "./exchange.js";
import { Endpoint, proxyAgentFor, readKey, sendWhole } from "./http.js";
import {
  forcedChoice,
  type ListedModel,
  type Model,
  type ModelReply,
  type ModelRequest,
  type Quota,
  type ReplySink,
} from "./model.js";
import { type ChatModelOptions, headerEntries } from "./options.js";
import { type Caller, networkError, refusalError } from "./provider-errors.js";
import { RequestBody, type Shaping, wellFormed } from "./request-body.js";
import { type AdjustableFields, ollamaWindow, refuseIfOllamaCut, Workarounds } from "./workarounds.js";

/** How one family of servers differs from the others. */
interface Dialect {
  readonly provider: string;
  defaultBaseUrl(): string;
  /** Sent with every request. */
  readonly fields: object;
  readonly maxTokensField: AdjustableFields["maxTokensField"];
  readonly asksForUsage: AdjustableFields["asksForUsage"];
  /** Whether it takes `prompt_cache_key`. */
  readonly cacheKey: boolean;
  /** A header that sends a conversation's requests to the same replica. */
  readonly affinityHeader?: string;
  readonly forms: Shaping["forms"];
  /** Whether to ask the server for a window that is not known. */
  readonly asksForWindow: boolean;
  /** Whether `strict` output works with any object schema. */
  readonly strictSchema: boolean;
}

/** What is kept from one request of a conversation to the next. */
interface Thread {
  readonly workarounds: Workarounds;
  readonly headers: readonly string[];
  body: RequestBody;
  /** The `request.maxTokens` that `body` was encoded with. */
  maxTokens: number | undefined;
}

/** Everything that depends on the base URL and the key. */
interface Destination {
  readonly target: Endpoint;
  readonly key: string | undefined;
  readonly caller: Caller;
  readonly authorization: readonly string[];
  readonly quota: Quota;
}

const LISTING_TIMEOUT_MS = 10_000;
const SECRET_HEADER = /auth|key|token|secret|cookie/i;

/** A model reached through `POST /chat/completions`. */
export function chatModel(options: ChatModelOptions, dialect: Dialect): Model {
  const { model, apiKeyEnvVar, price, contextWindow, retry } = options;
  const ownHeaders = headerEntries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value] as const);
  const ownSecrets = ownHeaders
    .filter(([name]) => SECRET_HEADER.test(name))
    .map(([, value]) => value.split(" ").at(-1));
  const fixedHeaders: Record<string, string> = {
    "content-type": "application/json",
    accept: "text/event-stream",
    "user-agent": "vibe-sdk",
    ...Object.fromEntries(ownHeaders),
  };
  // The built-in client does not decompress, and a server may always answer without compression.
  if (fixedHeaders["accept-encoding"] && !options.fetch) fixedHeaders["accept-encoding"] = "identity";
  const fixedList = Object.entries(fixedHeaders).flat();
  const threads = new WeakMap<ModelRequest["conversation"], Thread>();
  let endpoint = options.baseUrl === undefined ? undefined : new Endpoint(options.baseUrl);
  let latest: Destination | undefined;

  /** These fields as the server last accepted them, so that a new conversation does not meet the same refusals. */
  let adjustable: AdjustableFields = {
    maxTokensField: dialect.maxTokensField,
    effort: options.reasoningEffort,
    asksForUsage: dialect.asksForUsage,
  };
  // A custom `fetch` may be a test's double that expects chat requests only.
  let lacksWindow = dialect.asksForWindow && contextWindow === undefined && !options.fetch;

  function newBody(request: ModelRequest, workarounds: Workarounds): RequestBody {
    const { maxTokensField, effort, asksForUsage } = workarounds.adjustable as AdjustableFields;
    const maxTokens = request.maxTokens ?? options.maxTokens;
    const fields = {
      model,
      stream: true,
      temperature: options.temperature,
      top_p: options.topP,
      [maxTokensField]: maxTokens,
      stop: options.stop,
      reasoning_effort: effort,
      prompt_cache_key: dialect.cacheKey ? cacheKeyOf(request) : undefined,
      ...dialect.fields,
      stream_options: asksForUsage ? { include_usage: true } : undefined,
      ...options.extraBody,
    };
    return new RequestBody(JSON.stringify(fields).slice(0, -1), workarounds);
  }

  function threadOf(request: ModelRequest): Thread {
    let thread = threads.get(request.conversation);
    if (!thread) {
      const workarounds = new Workarounds(model, dialect.forms, { ...adjustable });
      const { affinityHeader } = dialect;
      const affinity = affinityHeader && !fixedHeaders[affinityHeader] ? [affinityHeader, cacheKeyOf(request)] : [];
      const body = newBody(request, workarounds);
      thread = { workarounds, headers: fixedList.concat(affinity), body, maxTokens: request.maxTokens };
      threads.set(request.conversation, thread);
    }
    return thread;
  }

  /**
   * The end of the request's JSON. Fields that may change from step to step go here, so that the start stays the same.
   */
  function tailOf(request: ModelRequest, workarounds: Workarounds): string {
    const { tools, outputSchema: schema } = request;
    const choice = forcedChoice(request);
    if (choice) {
      const named = typeof choice === "string" ? choice : { type: "function", function: { name: choice.tool } };
      return `],"tool_choice":${JSON.stringify(named)}}`;
    }
    // Beside tools, a response format is refused by some servers and stops others from calling them.
    if (schema?.type !== "object" || tools.length > 0 || !workarounds.responseFormat) return "]}";
    const format = { type: "json_schema", json_schema: { name: "answer", schema, strict: dialect.strictSchema } };
    return `],"response_format":${wellFormed(JSON.stringify(format))}}`;
  }

  /** Reads the base URL and the key at the same moment, so that the two always belong together. */
  function destination(request?: ModelRequest): Destination {
    const baseUrl = options.baseUrl ?? dialect.defaultBaseUrl();
    if (endpoint?.baseUrl !== baseUrl) endpoint = new Endpoint(baseUrl);
    const key =
      apiKeyEnvVar && readKey(apiKeyEnvVar, !endpoint.isLoopback && ownSecrets.length === 0, request?.keys?.());
    if (latest?.target === endpoint && latest.key === key) return latest;
    const secrets = [key, ...ownSecrets];
    latest = {
      target: endpoint,
      key,
      caller: { host: endpoint.url.host, model, apiKeyEnvVar, secrets },
      authorization: key && !fixedHeaders.authorization ? ["authorization", `Bearer ${key}`] : [],
      // Providers limit each key's use of each model.
      quota: { id: [endpoint.url.href, model, ...secrets].join(" "), requestsPerMinute: options.requestsPerMinute },
    };
    return latest;
  }

  async function generate(request: ModelRequest, sink: ReplySink): Promise<ModelReply> {
    const { target, caller, authorization } = destination(request);
    const loadingProxy = options.fetch ? undefined : proxyAgentFor(target);
    const proxy = loadingProxy && (await loadingProxy);
    const thread = threadOf(request);
    const { workarounds } = thread;
    const headers = thread.headers.concat(authorization);

    let body!: Buffer;
    const reply = await workarounds.sendUntilAccepted(request, (isChanged) => {
      if (isChanged || thread.maxTokens !== request.maxTokens) thread.body = newBody(request, workarounds);
      thread.maxTokens = request.maxTokens;
      body = thread.body.encode(request);
      const tail = tailOf(request, workarounds);
      return exchange({ endpoint: target, headers, body, tail, options, caller, proxy, request, sink });
    });
    adjustable = workarounds.adjustable as AdjustableFields;
    if (target.isOllama) await refuseIfCut(request, body, reply);
    else if (lacksWindow) {
      lacksWindow = false;
      // If the list cannot be had, the window is learnt from the first overflow.
      const listed = await listModels(request).catch(() => []);
      self.contextWindow = listed.find(({ id }) => id === model)?.contextWindow;
    }
    return reply;
  }

  /**
   * Throws if Ollama dropped part of the request. Its window is looked up after each reply, since Ollama reports only
   * on models that are loaded, and may load one again with another window.
   */
  async function refuseIfCut(request: ModelRequest, body: Buffer, { usage }: ModelReply): Promise<void> {
    const status = await get("../api/ps", request).catch(() => undefined);
    const window = ollamaWindow(status?.body ?? "", model);
    if (!window) return;
    self.contextWindow = Math.min(window, contextWindow ?? window);
    refuseIfOllamaCut(model, window, body, usage.input_tokens);
  }

  function get(route: string, request: ModelRequest | undefined): ReturnType<typeof sendWhole> {
    const { target, caller, authorization } = destination(request);
    const headers = Object.entries({ ...fixedHeaders, accept: "application/json" })
      .flat()
      .concat(authorization);
    const signal = AbortSignal.any([AbortSignal.timeout(LISTING_TIMEOUT_MS), ...(request ? [request.signal] : [])]);
    return sendWhole(new Endpoint(target.baseUrl, route), { headers, signal, fetch: options.fetch }).catch(
      (error: unknown) => {
        throw networkError(error, caller, target.reached);
      },
    );
  }

  async function listModels(request?: ModelRequest): Promise<ListedModel[]> {
    const { caller } = destination(request);
    const reply = await get("models", request);
    const body = parseJson(reply.body);
    const cards = isObject(body) ? body.data : body;
    if (reply.status !== 200 || !Array.isArray(cards)) throw refusalError(reply, caller);
    return cards.flatMap(listedModels);
  }

  const secretEnvVars = apiKeyEnvVar ? [apiKeyEnvVar] : [];
  const self = {
    id: model,
    provider: dialect.provider,
    price,
    contextWindow,
    maxTokens: options.maxTokens,
    retry,
    secretEnvVars,
    generate,
    quota: (request: ModelRequest): Quota => destination(request).quota,
    listModels,
  };
  return self;
}

/** One entry of `GET /models`, if it is a chat model. */
function listedModels(card: unknown): ListedModel[] {
  if (!isObject(card) || typeof card.id !== "string") return [];
  if (isObject(card.capabilities) && card.capabilities.completion_chat === false) return [];
  const size = card.max_context_length ?? card.max_model_len ?? card.context_length ?? card.context_window;
  return [{ id: card.id, contextWindow: typeof size === "number" && size > 0 ? size : undefined }];
}

function cacheKeyOf({ conversation }: ModelRequest): string {
  return conversation.id.slice(-64).replace(/[^\w-]/g, "_");
}
