/**
 * Requests to a server, repeated while the connection is at fault. No redirect is followed, since it could hand the
 * credentials to another host.
 */

import { createParser } from "eventsource-parser";
import { BEARER_TOKEN } from "../session/server-wire.js";
import { LONGEST_TIMER_MS, type MaybePromise, sleep } from "../support/async.js";
import { type ErrorCode, messageOf, VibeError } from "../support/errors.js";
import { isObject, parseJson } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { invalidConfig, type Rules } from "../support/options.js";
import { randomId } from "./ids.js";

type HeaderValues = Record<string, string>;

export interface ConnectionOptions {
  /** Where the server is mounted. In a page it may be relative. */
  url: string | URL;
  token?: string | undefined;
  /** Sent with every request. A function is called for each, so that it can renew credentials. */
  headers?: Record<string, string> | Headers | (() => MaybePromise<Record<string, string> | Headers>) | undefined;
  /** It must stream its replies. Default: `node:http` where there is one, and otherwise the global `fetch`. */
  fetch?: Fetch | undefined;
  /**
   * How long a request waits on a server that sends nothing. It does not limit a turn. Default: 30 s. A request gets 1
   * s more for each 20,000 characters that it sends.
   */
  timeoutMs?: number | undefined;
  /**
   * How long to keep trying a server that has answered before. Default: 60 s. A request that times out is repeated
   * until `reconnectMs` has passed, and then rejects with `stalled`. A server that has never answered is given up on
   * sooner. Neither limit bounds a turn: the server sends a keep-alive every 15 s, and the client reconnects after 40 s
   * without one.
   */
  reconnectMs?: number | undefined;
}

type Call = { method?: "GET" | "POST" | "DELETE"; path: string; body?: unknown; headers?: HeaderValues };

interface EventReading {
  signal: AbortSignal;
  /** The longest gap in the stream. */
  silenceMs: number;
  onEvent(event: { data: string; event?: string | undefined; id?: string | undefined }, reply: Incoming): void;
}

/** How long to keep trying a server that has never answered, which more likely means a wrong address than a fault. */
const FIRST_CONTACT_MS = 1500;
const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 2000;
/** A request's time limit grows with its body, so that a slow link can carry an image. */
const SLOWEST_CHARS_PER_MS = 20;
/** The errors that are worth another try. `session_locked` lasts until a server that is shutting down lets go. */
const TEMPORARY: ErrorCode[] = ["network", "stalled", "unavailable", "session_locked"];

export const CONNECTION_RULES: Rules<ConnectionOptions> = {
  url: is.either(is.STRING, is.OBJECT),
  token: is.rule(BEARER_TOKEN.expected, (token) => typeof token === "string" && BEARER_TOKEN.accepts(token.trim())),
  headers: is.either(is.OBJECT, is.FUNCTION),
  fetch: is.FUNCTION,
  timeoutMs: is.DURATION,
  reconnectMs: is.AMOUNT,
};

export class Transport {
  readonly base: string;
  readonly #send: Sender;
  readonly #token: string | undefined;
  readonly #headers: ConnectionOptions["headers"];
  readonly #timeoutMs: number;
  readonly #reconnectMs: number;
  #reached = false;

  constructor({ url, token, headers, fetch, timeoutMs = 30_000, reconnectMs = 60_000 }: ConnectionOptions) {
    this.base = baseOf(url);
    this.#token = token?.trim();
    this.#send = senderOf(fetch);
    this.#headers = headers;
    this.#timeoutMs = timeoutMs;
    this.#reconnectMs = reconnectMs;
  }

  /** Makes a call, and repeats it after a temporary failure. An idempotency key makes a POST safe to repeat. */
  json<Reply>(call: Call, key = randomId()): Promise<Reply> {
    const headers = call.method === "POST" ? { "idempotency-key": encodeURIComponent(key) } : undefined;
    return this.retrying(() => this.jsonOnce({ ...call, headers }));
  }

  jsonOnce<Reply>(call: Call, signal?: AbortSignal): Promise<Reply> {
    return this.#request(call, signal, async (exchange) => {
      const reply = parseJson(await exchange.text(this.#timeoutMs));
      if (reply === undefined) throw this.#noAgentServer("JSON");
      return reply as Reply;
    });
  }

  /** Reads server-sent events to their end, in one attempt. */
  events(call: Call, { signal, silenceMs, onEvent }: EventReading): Promise<void> {
    return this.#request(call, signal, (exchange, reply) => {
      if (!reply.header("content-type")?.startsWith("text/event-stream")) throw this.#noAgentServer("events");
      const parser = createParser({ onEvent: (event) => signal.aborted || onEvent(event, reply) });
      return exchange.read(parser.feed, silenceMs);
    });
  }

  /** Repeats `attempt` while it fails for a temporary reason. `attempt` can call `progressed` to restart the clock. */
  async retrying<T>(attempt: (progressed: () => void) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const firstContactEnds = performance.now() + Math.min(this.#reconnectMs, FIRST_CONTACT_MS);
    let failingSince: number | undefined;
    let pauseMs = FIRST_PAUSE_MS;
    const progressed = (): void => {
      failingSince = undefined;
      pauseMs = FIRST_PAUSE_MS;
    };
    for (;;) {
      try {
        return await attempt(progressed);
      } catch (error) {
        failingSince ??= performance.now();
        const giveUpAt = this.#reached ? failingSince + this.#reconnectMs : firstContactEnds;
        const temporary = error instanceof VibeError && TEMPORARY.includes(error.code);
        if (!temporary || signal?.aborted || performance.now() >= giveUpAt) throw error;
      }
      // Jitter spreads out the clients of a server that has just come back.
      await sleep(pauseMs * (0.5 + Math.random()), signal);
      pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
    }
  }

  /** One attempt. Only a reply with a 2xx status is given to `read`. */
  async #request<T>(
    call: Call,
    signal: AbortSignal | undefined,
    read: (exchange: Exchange, reply: Incoming) => Promise<T>,
  ): Promise<T> {
    const url = this.base + call.path;
    const request = await this.#outgoing(call);
    const withinMs = this.#timeoutMs + (request.body?.length ?? 0) / SLOWEST_CHARS_PER_MS;
    const exchange = new Exchange(this.base, signal);
    try {
      const reply = await exchange.start((over) => this.#send(url, request, over), withinMs);
      this.#reached = true;
      if (reply.status >= 200 && reply.status < 300) return await read(exchange, reply);
      const failure = errorOfReply(reply.status, parseJson(await exchange.text(this.#timeoutMs)), url);
      if (reply.status === 401 && !this.#token && !this.#headers)
        failure.message += " This client was given no token or headers option.";
      throw failure;
    } finally {
      exchange.close();
    }
  }

  async #outgoing({ method = "GET", body, headers: ofCall }: Call): Promise<Outgoing> {
    const given = typeof this.#headers === "function" ? await this.#headers() : this.#headers;
    const headers: HeaderValues = {};
    if (body !== undefined) headers["content-type"] = "application/json";
    if (this.#token) headers.authorization = `Bearer ${this.#token}`;
    for (const [name, value] of [...entriesOf(given), ...entriesOf(ofCall)]) headers[name.toLowerCase()] = value;
    return { method, headers, body: JSON.stringify(body) };
  }

  #noAgentServer(expected: string): VibeError {
    const problem = `${this.base} did not answer with ${expected}. Check that it is an agent server.`;
    return new VibeError("invalid_config", problem);
  }
}

/** `fetch` would send a missing value as "undefined", which a server might take for somebody's name. */
function entriesOf(headers: unknown): [string, string][] {
  const given = headers ?? {};
  if (typeof given !== "object")
    throw invalidConfig("The headers function must return an object, such as { authorization }.");
  const entries = Symbol.iterator in given ? [...(given as Iterable<[string, string]>)] : Object.entries(given);
  const missing = entries.find(([, value]) => value === undefined || value === null);
  if (missing) throw invalidConfig(`The header "${missing[0]}" has no value. Give it one, or leave it out.`);
  return entries;
}

function baseOf(address: string | URL): string {
  const page = (globalThis as { location?: { href: string } }).location?.href;
  const url = URL.canParse(String(address), page) ? new URL(address, page) : undefined;
  if (url?.protocol.startsWith("http") && !url.username && !url.password)
    return url.origin + url.pathname.replace(/\/$/, "");
  throw new VibeError("invalid_config", "The url must be like http://127.0.0.1:8080, with no credentials in it.");
}

function errorOfReply(status: number, body: unknown, url: string): VibeError {
  const { error, code } = isObject(body) ? body : ({} as Record<string, unknown>);
  return new VibeError(
    typeof code === "string" ? (code as ErrorCode) : codeOf(status),
    typeof error === "string" ? error : `${url} answered with status ${status}. Check the url.`,
  );
}

/** For a reply that names no code, as a proxy's does. */
function codeOf(status: number): ErrorCode {
  if (status >= 502) return "unavailable";
  return status === 401 || status === 403 ? "authentication" : "invalid_request";
}

/** One request and its reply. It is given up when `signal` aborts, or when the server is silent for too long. */
class Exchange {
  readonly #server: string;
  readonly #signal: AbortSignal | undefined;
  readonly #over = new AbortController();
  #reply: Incoming | undefined;
  #silence: VibeError | undefined;

  constructor(server: string, signal: AbortSignal | undefined) {
    this.#server = server;
    this.#signal = signal;
    signal?.addEventListener("abort", this.close);
  }

  /** Resolves once the reply's status and headers have come. */
  async start(send: (signal: AbortSignal) => Promise<Incoming>, withinMs: number): Promise<Incoming> {
    this.#signal?.throwIfAborted();
    this.#reply = await this.#within(withinMs, send(this.#over.signal));
    return this.#reply;
  }

  /** Gives `onText` each piece of the body. An error from `onText` is thrown as it is, and not as a network error. */
  async read(onText: (text: string) => void, silenceMs: number): Promise<void> {
    for (;;) {
      const text = await this.#within(silenceMs, (this.#reply as Incoming).read());
      if (text === undefined) return;
      onText(text);
    }
  }

  async text(silenceMs: number): Promise<string> {
    let whole = "";
    await this.read((text) => (whole += text), silenceMs);
    return whole;
  }

  readonly close = (): void => {
    this.#signal?.removeEventListener("abort", this.close);
    this.#over.abort("The request was given up.");
  };

  async #within<T>(ms: number, arriving: Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.#giveUp(ms), Math.min(ms, LONGEST_TIMER_MS));
    try {
      return await arriving;
    } catch (cause) {
      if (cause instanceof VibeError) throw cause;
      const reason = messageOf((cause as Error | undefined)?.cause ?? cause) || (cause as { code?: string }).code;
      const problem = `Cannot reach ${this.#server} (${reason}). Check that the server is running.`;
      throw this.#silence ?? new VibeError("network", problem, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  #giveUp(afterMs: number): void {
    const problem = `${this.#server} has sent nothing for ${Math.round(afterMs)} ms, and may yet act on the request`;
    this.#silence = new VibeError("stalled", `${problem}. Check the server, or raise timeoutMs.`);
    this.close();
  }
}

type IncomingMessage = import("node:http").IncomingMessage;
export type Fetch = (url: string, init: RequestInit) => Promise<Response>;
type Outgoing = { method: string; headers: Record<string, string>; body: string | undefined };

export interface Incoming {
  status: number;
  header(name: string): string | undefined;
  /** The next piece of the body, or `undefined` at its end. */
  read(): Promise<string | undefined>;
}

type BodySource = ReadableStreamDefaultReader<Uint8Array> | AsyncIterator<Uint8Array>;
type Sender = (url: string, request: Outgoing, signal: AbortSignal) => Promise<Incoming>;

/** In Node, `fetch` takes longer to load than all the rest of a client, and costs more for each request. */
function senderOf(given: Fetch | undefined): Sender {
  if (!given && typeof globalThis.process?.getBuiltinModule === "function") return sendWithNode;
  return (url, request, signal) => sendWithFetch(url, request, signal, given ?? fetch);
}

async function sendWithNode(url: string, { method, headers, body }: Outgoing, signal: AbortSignal): Promise<Incoming> {
  const client = process.getBuiltinModule(url.startsWith("https:") ? "node:https" : "node:http");
  const request = (client as typeof import("node:http")).request(url, { method, headers });
  let response: IncomingMessage | undefined;
  // The connection can be reused only if the request and the response are both complete. Otherwise it is destroyed: a
  // body that is still being written after a refusal could fail when Node no longer listens for errors.
  signal.addEventListener("abort", () =>
    request.writableFinished && response?.complete ? response.resume() : request.destroy(),
  );
  response = await new Promise<IncomingMessage>((resolve, reject) => {
    request.on("response", resolve).on("error", reject).end(body);
  });
  const { statusCode: status = 0, headers: received } = response;
  const pieces = response.setEncoding("utf8")[Symbol.asyncIterator]();
  return { status, header: (name) => received[name]?.toString(), read: async () => (await pieces.next()).value };
}

async function sendWithFetch(url: string, request: Outgoing, signal: AbortSignal, fetch: Fetch): Promise<Incoming> {
  // Firefox's cache holds a request back for 20 seconds while another tab has the same stream open.
  const init = { ...request, cache: "no-store", redirect: "manual", signal } as const;
  const { status, headers, body } = await fetch(url, init);
  const header = (name: string): string | undefined => headers.get(name) ?? undefined;
  if (body === null) return { status, header, read: async () => undefined };
  // The body of node-fetch is a Node stream, which has no reader. Safari's has no iterator.
  const source = (body?.getReader?.() ?? body?.[Symbol.asyncIterator]?.()) as BodySource | undefined;
  if (!source) throw invalidConfig("This fetch does not stream its replies. Pass one that does, such as expo/fetch.");
  if ("cancel" in source) signal.addEventListener("abort", () => source.cancel().catch(() => {}));
  const decoder = new TextDecoder();
  const read = async (): Promise<string | undefined> => {
    const { value } = await ("read" in source ? source.read() : source.next());
    signal.throwIfAborted();
    return value && decoder.decode(value, { stream: true });
  };
  return { status, header, read };
}
