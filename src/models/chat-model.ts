import { Concessions } from "./concessions.js";
import { exchange } from "./exchange.js";
import { Endpoint, proxyAgentFor, readKey } from "./http.js";
import type { Model, ModelReply, ModelRequest, ReplySink } from "./model.js";
import type { ChatModelOptions } from "./options.js";
import { RequestBody } from "./request-body.js";
import { wellFormed } from "./wire-messages.js";

/** How one family of servers differs from the others. */
interface Dialect {
  readonly provider: string;
  defaultBaseUrl(): string;
  /** Sent with every request. */
  readonly fields: object;
  readonly maxTokensField: string;
  /** Whether it takes `prompt_cache_key`. */
  readonly cacheKey: boolean;
  /** A header that sends a conversation's requests to the same replica. */
  readonly affinityHeader?: string;
  readonly replaysThinking: boolean;
  /** Whether `strict` output works with any object schema. */
  readonly strictSchema: boolean;
}

/** What is kept from one request of a conversation to the next. */
interface Thread {
  readonly concessions: Concessions;
  readonly headers: readonly string[];
  body: RequestBody;
}

const SECRET_HEADER = /auth|key|token|secret|cookie/i;

/** A model reached through `POST /chat/completions`. */
export function chatModel(options: ChatModelOptions, dialect: Dialect): Model {
  const { model, apiKeyEnvVar, price, contextWindow, retry } = options;
  const ownHeaders = Object.entries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value] as const);
  const ownSecrets = ownHeaders
    .filter(([name]) => SECRET_HEADER.test(name))
    .map(([, value]) => value.split(" ").at(-1));
  const fixedHeaders: Record<string, string> = {
    "content-type": "application/json",
    accept: "text/event-stream",
    "user-agent": "vibe-sdk",
    ...Object.fromEntries(ownHeaders),
  };
  const fixedList = Object.entries(fixedHeaders).flat();
  const threads = new WeakMap<ModelRequest["conversation"], Thread>();
  let endpoint = options.baseUrl === undefined ? undefined : new Endpoint(options.baseUrl);

  function newBody(request: ModelRequest, concessions: Concessions): RequestBody {
    const fields = {
      model,
      stream: true,
      temperature: options.temperature,
      top_p: options.topP,
      [dialect.maxTokensField]: options.maxTokens,
      stop: options.stop,
      reasoning_effort: options.reasoningEffort,
      prompt_cache_key: dialect.cacheKey ? cacheKeyOf(request) : undefined,
      ...dialect.fields,
      ...options.extraBody,
    };
    return new RequestBody(JSON.stringify(fields).slice(0, -1), concessions);
  }

  function threadOf(request: ModelRequest): Thread {
    let thread = threads.get(request.conversation);
    if (!thread) {
      const concessions = new Concessions(dialect.replaysThinking ? model : undefined);
      const { affinityHeader } = dialect;
      const affinity = affinityHeader && !fixedHeaders[affinityHeader] ? [affinityHeader, cacheKeyOf(request)] : [];
      thread = { concessions, headers: fixedList.concat(affinity), body: newBody(request, concessions) };
      threads.set(request.conversation, thread);
    }
    return thread;
  }

  /** Closes the body. What may change from step to step goes here, behind the messages. */
  function tailOf({ tools, outputSchema: schema }: ModelRequest, concessions: Concessions): string {
    // Beside tools, a response format is refused by some servers and stops others from calling them.
    if (schema?.type !== "object" || tools.length > 0 || !concessions.responseFormat) return "]}";
    const format = { type: "json_schema", json_schema: { name: "answer", schema, strict: dialect.strictSchema } };
    return `],"response_format":${wellFormed(JSON.stringify(format))}}`;
  }

  async function generate(request: ModelRequest, sink: ReplySink): Promise<ModelReply> {
    // Read at the same moment as the key, so that the two always belong together.
    const baseUrl = options.baseUrl ?? dialect.defaultBaseUrl();
    if (endpoint?.baseUrl !== baseUrl) endpoint = new Endpoint(baseUrl);
    const target = endpoint;
    const key = apiKeyEnvVar && readKey(apiKeyEnvVar, !target.isLoopback && ownSecrets.length === 0);
    const caller = { host: target.url.host, model, apiKeyEnvVar, secrets: [key, ...ownSecrets] };
    const loadingProxy = options.fetch ? undefined : proxyAgentFor(target);
    const proxy = loadingProxy && (await loadingProxy);
    const { signal } = request;
    const thread = threadOf(request);
    const { concessions } = thread;
    const headers =
      key && !fixedHeaders.authorization ? thread.headers.concat("authorization", `Bearer ${key}`) : thread.headers;

    return concessions.negotiate(request, (conceded) => {
      if (conceded) thread.body = newBody(request, concessions);
      const body = thread.body.encode(request);
      const tail = tailOf(request, concessions);
      return exchange({ endpoint: target, headers, body, tail, options, caller, proxy, signal, sink });
    });
  }

  const secretEnvVars = apiKeyEnvVar ? [apiKeyEnvVar] : [];
  return { id: model, provider: dialect.provider, price, contextWindow, retry, secretEnvVars, generate };
}

function cacheKeyOf({ conversation }: ModelRequest): string {
  return conversation.id.slice(-64).replace(/[^\w-]/g, "_");
}
