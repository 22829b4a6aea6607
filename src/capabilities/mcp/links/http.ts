/** A server over Streamable HTTP. */
import {
  type FetchLike,
  type JSONRPCMessage,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import type { HttpMcpConfig } from "../config.js";
import { waitAtMost } from "../deadline.js";
import { asFailure, Failure } from "../failure.js";
import { Authorizer } from "../oauth/authorizer.js";
import { CredentialStore } from "../oauth/credential-store.js";
import { boundedFetch } from "./bounded-fetch.js";
import { connectClient, failRequest, type ServerTransport } from "./client-link.js";
import { concealing } from "./concealment.js";
import { addHeaders } from "./environment.js";
import type { Connect } from "./link.js";

/** How long closing waits for the server to hear that its session is over. */
const FAREWELL_MS = 1000;
const WRONG_ADDRESS =
  "Check the url, which often ends in /mcp. The older HTTP+SSE transport, at /sse, is not supported.";

export function httpConnect(config: HttpMcpConfig): Connect {
  const { scopedHeaders = {}, oauth = Object.keys(scopedHeaders).length > 0 ? false : {} } = config;
  const url = new URL(config.url);
  const connectWith =
    (send: FetchLike): Connect =>
    (host) => {
      // The transport follows a redirect only within the server's origin, and makes each hop through this function.
      const fetch: FetchLike = async (target, init) =>
        send(target, { ...init, headers: addHeaders(new Headers(init?.headers), scopedHeaders, host.keys()) });
      return connectClient(() => new HttpTransport(url, { fetch, reconnectionScheduler }), host);
    };
  if (!oauth) return connectWith(boundedFetch);
  return (host) => {
    // A sign-in reads these from the environment, so a value from the run's context would be ignored.
    const variables = [oauth.clientSecretEnvVar, oauth.privateKeyEnvVar, oauth.identityProvider?.idTokenEnvVar];
    const name = variables.find((each) => each && each in host.keys());
    if (name) throw new Failure("request", `a sign-in cannot use the context's ${name}. Send a token in scopedHeaders`);
    const store = new CredentialStore(url, oauth, host.owner);
    const authorizer = new Authorizer({ serverUrl: url, oauth, store }, Boolean(config.shared));
    const connect = connectWith(authorizer.wrap(boundedFetch));
    return concealing(connect, () => [["access token", authorizer.token ?? ""]])(host);
  };
}

/** Waiting to reconnect does not keep the program alive. */
function reconnectionScheduler(reconnect: () => void, delayMs: number): () => void {
  const timer = setTimeout(reconnect, delayMs).unref();
  return () => clearTimeout(timer);
}

type SendOptions = Parameters<StreamableHTTPClientTransport["send"]>[1];

class HttpTransport extends StreamableHTTPClientTransport implements ServerTransport {
  #closing: Promise<void> | undefined;
  /**
   * The requests that have had no reply, by id. A server never replies to a cancelled request, so that request's socket
   * has to be closed from here.
   */
  readonly #unanswered = new Map<unknown, AbortController>();

  override start(): Promise<void> {
    const { onmessage } = this;
    this.onmessage = (message) => {
      if (!("method" in message)) this.#unanswered.delete(message.id);
      onmessage?.(message);
    };
    return super.start();
  }

  override send(message: JSONRPCMessage, options?: SendOptions): Promise<void> {
    if (!("method" in message)) return super.send(message, options);
    if (message.method === "notifications/cancelled") this.#drop(message.params?.requestId);
    const id = "id" in message ? message.id : undefined;
    if (typeof id !== "number") return super.send(message, options);
    // This is also called after a whole reply. The client then ignores the failure.
    const onRequestStreamEnd = (): void => failRequest(this, id, "its reply broke off, so the outcome is unknown");
    // From revision 2026-07-28 on, the client passes a signal of its own, and aborts it to cancel the request.
    const requestSignal = options?.requestSignal ?? this.#track(id);
    return super.send(message, { ...options, onRequestStreamEnd, requestSignal }).catch((error) => {
      this.#drop(id);
      throw error;
    });
  }

  #track(id: number): AbortSignal {
    const controller = new AbortController();
    this.#unanswered.set(id, controller);
    return controller.signal;
  }

  #drop(id: unknown): void {
    this.#unanswered.get(id)?.abort();
    this.#unanswered.delete(id);
  }

  explain(error: unknown): Failure {
    if (!(error instanceof SdkHttpError)) {
      const failure = asFailure(error);
      if (failure.message.startsWith("Unexpected content type")) failure.output = WRONG_ADDRESS;
      return failure;
    }
    const { status, message } = error;
    // For a session that it has forgotten, a server should answer 404. Those that copied the sample code answer 400.
    const forgotten = this.sessionId && (status === 404 || (status === 400 && /session/i.test(message)));
    const cause = asFailure(message.replace("Error POSTing to endpoint: ", "")).message;
    const failure = new Failure(forgotten ? "expired" : "request", `HTTP ${status}${cause && `: ${cause}`}`);
    if (status === 401) failure.output = "Check the key in scopedHeaders, or set oauth: {} to sign in.";
    if (!this.sessionId && (status === 404 || status === 405)) failure.output = WRONG_ADDRESS;
    return failure;
  }

  override close(): Promise<void> {
    this.#closing ??= waitAtMost(this.terminateSession(), FAREWELL_MS).then(() => super.close());
    return this.#closing;
  }
}
