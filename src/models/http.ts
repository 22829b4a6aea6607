/** How a request reaches a provider: its address, key and proxy. No redirect is followed, as it could take a key to another host. */

import type { Agent, ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import { onAbort } from "../support/async.js";
import { invalidConfig } from "../support/options.js";
import { type Keys, keyIn } from "../support/secrets.js";
import { ModelError } from "./model.js";
import { type ChatModelOptions, isHeaderValue } from "./options.js";
import type { Refusal } from "./provider-errors.js";

export interface Post {
  readonly endpoint: Endpoint;
  /** Default: POST. */
  readonly method?: "GET" | undefined;
  /** Names and values in turn: a list skips the bookkeeping that node:http does for an object. */
  readonly headers: readonly string[];
  /** The body is `body`, then `tail`. */
  readonly body: Buffer;
  readonly tail: string;
}

/** Takes a response as it arrives. None of its methods may throw. */
export interface Receiver {
  head(status: number, header: (name: string) => string | null | undefined): void;
  data(text: string): void;
  end(): void;
  fail(error: unknown): void;
}

export type Cancel = () => void;

/** Idle sockets are unreferenced, so a finished program exits. */
export const KEEP_ALIVE = { keepAlive: true, maxFreeSockets: 1024 };
const agents: { http?: Agent; https?: Agent } = {};

function newAgent(scheme: "http" | "https"): Agent {
  if (scheme === "http") return new (process.getBuiltinModule("node:http").Agent)(KEEP_ALIVE);
  // Without a shared TLS context, Node builds a new one for each connection.
  const secureContext = process.getBuiltinModule("node:tls").createSecureContext();
  return new (process.getBuiltinModule("node:https").Agent)({ ...KEEP_ALIVE, secureContext });
}

export function postWithNode(post: Post, receiver: Receiver, proxy?: Agent): Cancel {
  const sending = new NodePost(post, receiver, proxy);
  return () => sending.cancel();
}

class NodePost {
  #post: Post | undefined;
  #receiver: Receiver | undefined;
  #request: ClientRequest | undefined;
  readonly #proxy: Agent | undefined;

  constructor(post: Post, receiver: Receiver, proxy: Agent | undefined) {
    this.#post = post;
    this.#receiver = receiver;
    this.#proxy = proxy;
    this.#send(post);
  }

  cancel(): void {
    this.#post = undefined;
    this.#request?.destroy();
  }

  #send({ endpoint, method, headers, body, tail }: Post): void {
    const { protocol, host, hostname, port, pathname, search } = endpoint.url;
    const scheme = protocol === "https:" ? "https" : "http";
    const client = process.getBuiltinModule(`node:${scheme}`) as typeof import("node:http");
    agents[scheme] ??= newAgent(scheme);
    // The caller's own `host` header replaces ours: a gateway may route by it, and refuses a request that has two.
    const ownHost = headers.indexOf("host") % 2 === 0 ? [] : ["host", host];
    const options: RequestOptions = {
      agent: this.#proxy ?? agents[scheme],
      method: method ?? "POST",
      host: hostname.startsWith("[") ? hostname.slice(1, -1) : hostname,
      port,
      path: pathname + search,
      headers: headers.concat(ownHost, "content-length", String(body.length + Buffer.byteLength(tail))),
    };
    // A proxy's agent cannot tell the protocol by itself.
    if (this.#proxy) options.protocol = protocol;
    this.#request = client.request(options).on("response", this.#read.bind(this)).on("error", this.#fail.bind(this));
    this.#request.write(body);
    this.#request.end(tail);
  }

  #read(response: IncomingMessage): void {
    this.#post = undefined;
    this.#receiver?.head(response.statusCode ?? 0, (name) => response.headers[name]?.toString());
    response.setEncoding("utf8");
    response.on("data", (text: string) => this.#receiver?.data(text));
    response.on("error", (error) => this.#fail(error));
    response.on("end", () => {
      this.#receiver?.end();
      // Under load, V8 puts parts of a request in long-lived memory, where these references would keep the reply alive
      // until a full collection.
      this.#receiver = this.#request = undefined;
    });
  }

  #fail(error: NodeJS.ErrnoException): void {
    // The server closed an idle connection just as it was reused.
    const isStale = this.#request?.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
    if (this.#post && isStale) this.#send(this.#post);
    else this.#receiver?.fail(error);
  }
}

export function postWithFetch(post: Post, receiver: Receiver, fetch: NonNullable<ChatModelOptions["fetch"]>): Cancel {
  const controller = new AbortController();
  const { signal } = controller;
  const read = async (): Promise<void> => {
    const pairs = post.headers.flatMap((name, at, all) => (at % 2 ? [] : [[name, all[at + 1]]]));
    const body = post.method ? null : post.body.toString() + post.tail;
    const init = { method: post.method ?? "POST", headers: Object.fromEntries(pairs), body, signal };
    const response = await fetch(post.endpoint.url.href, { ...init, redirect: "manual" });
    receiver.head(response.status, (name) => response.headers.get(name));
    // The body of node-fetch is a Node stream, which this makes a web stream of.
    const { body: stream } = new Response(response.body);
    for await (const text of stream?.pipeThrough(new TextDecoderStream(), { signal }) ?? []) receiver.data(text);
  };
  read().then(
    () => receiver.end(),
    (error: unknown) => receiver.fail(error),
  );
  return () => controller.abort();
}

const MAX_WHOLE_REPLY_CHARS = 16 * 2 ** 20;

/** Posts `json`, or sends a GET without it, and reads the whole reply. */
export async function sendWhole(
  endpoint: Endpoint,
  options: { headers: readonly string[]; json?: object; signal: AbortSignal; fetch?: ChatModelOptions["fetch"] },
): Promise<Refusal & { status: number }> {
  const { headers, json, signal, fetch } = options;
  const proxy = fetch ? undefined : await proxyAgentFor(endpoint);
  signal.throwIfAborted();
  const body = Buffer.from(json ? JSON.stringify(json) : "");
  const post: Post = { endpoint, method: json ? undefined : "GET", headers, body, tail: "" };
  const reply = { status: 0, body: "", header: (() => undefined) as Refusal["header"] };
  let cancel: Cancel | undefined;
  let stopListening: (() => void) | undefined;
  await new Promise<void>((end, fail) => {
    const receiver: Receiver = {
      head: (status, header) => Object.assign(reply, { status, header }),
      data(text) {
        reply.body += text;
        if (reply.body.length > MAX_WHOLE_REPLY_CHARS) fail(new Error("the reply is too large."));
      },
      end,
      fail,
    };
    cancel = fetch ? postWithFetch(post, receiver, fetch) : postWithNode(post, receiver, proxy);
    stopListening = onAbort(signal, () => fail(signal.reason));
  }).finally(() => {
    stopListening?.();
    cancel?.();
  });
  return reply;
}

/** Where requests go. */
export class Endpoint {
  readonly baseUrl: string;
  readonly url: URL;
  readonly isLoopback: boolean;
  /** Whether the server has ever replied. Until then, a refused connection is more likely a mistake than an outage. */
  reached = false;
  /** Whether the server's replies have Ollama's fingerprint. Undefined until the first reply. */
  isOllama: boolean | undefined;

  constructor(baseUrl: string, route = "chat/completions") {
    this.baseUrl = baseUrl;
    this.url = parseBaseUrl(baseUrl);
    this.url.pathname = `${this.url.pathname.replace(/(\/chat\/completions)?\/*$/, "")}/${route}`;
    this.isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(this.url.hostname);
  }
}

export function parseBaseUrl(baseUrl: string): URL {
  const url = URL.canParse(baseUrl) ? new URL(baseUrl) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw invalidConfig("A model's base URL must be an http(s) URL, such as http://localhost:8080/v1.");
  }
  if (url.username || url.password) {
    throw invalidConfig("A model's base URL cannot hold a password. Use apiKeyEnvVar or headers.");
  }
  return url;
}

/** The run's own key of this name, or else the value of that environment variable. */
export function readKey(name: string, required: boolean, keys?: Keys): string | undefined {
  const key = keyIn(keys, name);
  if (!key && required) {
    if (keys && name in keys)
      throw new ModelError("missing_api_key", `The run's context.keys has no value for ${name}.`);
    throw new ModelError(
      "missing_api_key",
      `${name} is not set. Set it to your API key, or use a local model's base URL.`,
    );
  }
  if (key && !isHeaderValue(key)) {
    throw new ModelError(
      "authentication",
      `${name} holds a line break or another character that no key has. Set it again.`,
    );
  }
  return key || undefined;
}

const TUNNEL_TIMEOUT_MS = 20_000;
const proxyAgents = new Map<string, Promise<Agent>>();

/** The agent that tunnels to `endpoint`, if the environment names a proxy for it. */
export function proxyAgentFor({ url, isLoopback }: Endpoint): Promise<Agent> | undefined {
  if (isLoopback || url.protocol !== "https:") return undefined;
  const { env } = process;
  const proxy = (env.https_proxy || env.HTTPS_PROXY)?.trim();
  if (!proxy || isExempt(url, env.no_proxy || env.NO_PROXY || "")) return undefined;
  if (!proxyAgents.has(proxy)) proxyAgents.set(proxy, createAgent(proxy.includes("://") ? proxy : `http://${proxy}`));
  return proxyAgents.get(proxy);
}

async function createAgent(proxy: string): Promise<Agent> {
  if (!/^https?:/i.test(proxy) || !URL.canParse(proxy)) {
    throw invalidConfig("HTTPS_PROXY must be an http(s) URL, such as http://proxy:3128.");
  }
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  const agent = new HttpsProxyAgent(proxy, KEEP_ALIVE);
  // Destroying a request does not end its wait for a tunnel, so a silent proxy would keep the program alive.
  agent.connect = (request, options) => {
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(new Error("the proxy opened no tunnel")), TUNNEL_TIMEOUT_MS);
    const opener = new HttpsProxyAgent(proxy, { ...KEEP_ALIVE, signal: controller.signal });
    return opener.connect(request, options).finally(() => clearTimeout(timer));
  };
  return agent;
}

/** Each entry of `list` is `*`, or a host with an optional port. A host covers its subdomains. */
function isExempt({ hostname, port }: URL, list: string): boolean {
  const names = [`.${hostname}`, `.${hostname}:${port || 443}`];
  const covers = (entry: string): boolean => names.some((name) => name.endsWith(entry.replace(/^\*?\.?/, ".")));
  const entries = list.toLowerCase().match(/[^\s,]+/g) ?? [];
  return entries.some((entry) => entry === "*" || covers(entry));
}
