/**
 * `fetch` over node:http, for libraries that want one. Unlike Node's own, it uses the same proxy as models do, never
 * follows a redirect, leaves timeouts to its caller, and fails a body that is longer than `LONGEST_MESSAGE`.
 */
import { setMaxListeners } from "node:events";
import type { Agent, IncomingMessage } from "node:http";
import { Endpoint, proxyAgentFor } from "../../../models/http.js";
import { Failure } from "../failure.js";
import { LONGEST_MESSAGE, TOO_LONG } from "./link.js";

/** A request that fails is not sent again, so an idle connection is closed here before a server would close it. */
const KEEP_ALIVE = { keepAlive: true, timeout: 4000 };
const WITHOUT_BODY = [204, 205, 304];
const agents: { http?: Agent; https?: Agent } = {};

/** The socket does not keep the program alive, so the caller's timeout must do that. */
export async function boundedFetch(target: string | URL | Request, init?: RequestInit): Promise<Response> {
  // A Request stops following its signal once it is garbage-collected, so the caller's own signal is used instead.
  const wanted = new Request(target, { ...init, signal: null });
  const signal = init?.signal ?? (target instanceof Request ? target.signal : undefined);
  // One signal serves all the requests of a link.
  if (signal) setMaxListeners(0, signal);
  const url = new URL(wanted.url);
  const scheme = url.protocol === "https:" ? "https" : "http";
  const client = process.getBuiltinModule(`node:${scheme}`) as typeof import("node:http");
  agents[scheme] ??= new client.Agent(KEEP_ALIVE);
  const agent = (await proxyAgentFor(new Endpoint(url.origin))) ?? agents[scheme];
  const headers = { "user-agent": "vibe-sdk", "accept-encoding": "identity", ...Object.fromEntries(wanted.headers) };
  const body = wanted.body ? Buffer.from(await wanted.arrayBuffer()) : undefined;
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    client
      .request(url, { method: wanted.method, headers, agent, signal }, resolve)
      .on("socket", (socket) => socket.unref())
      .on("error", reject)
      .end(body);
  });
  return responseOf(reply);
}

function responseOf(reply: IncomingMessage): Response {
  const { statusCode: status = 0, headersDistinct } = reply;
  const headers = Object.entries(headersDistinct).map(([name, values = []]) => [name, values.join(", ")]);
  if (!WITHOUT_BODY.includes(status)) return new Response(bodyOf(reply), { status, headers });
  reply.resume();
  return new Response(null, { status, headers });
}

function bodyOf(reply: IncomingMessage): ReadableStream<Uint8Array> {
  let length = 0;
  return new ReadableStream({
    start(controller) {
      reply.on("data", (chunk: Buffer) => {
        length += chunk.length;
        if (length > LONGEST_MESSAGE) reply.destroy(new Failure("request", TOO_LONG));
        else controller.enqueue(chunk);
      });
      reply.on("end", () => controller.close());
      reply.on("error", (error) => controller.error(error));
    },
    cancel: () => void reply.removeAllListeners("data").removeAllListeners("end").destroy(),
  });
}
