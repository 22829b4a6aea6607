/** Receives the browser on loopback after a sign-in. Sign-ins that name the same port share it. */
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";

/** A listener goes on after its turn has parked, and the turn may never resume, so it ends itself after this long. */
const LIFETIME_MS = 15 * 60_000;

export interface RedirectListener {
  /** The redirect address. If port 0 was asked for, this has the port that the system chose. */
  readonly url: string;
  close(): void;
}

/** Resolves with what to tell the person, or with nothing if the request is not the awaited one. */
type OnRedirect = (query: URLSearchParams) => Promise<string | undefined>;

interface Port {
  readonly server: Server;
  readonly handlers: Set<OnRedirect>;
  readonly listening: Promise<unknown>;
}

const ports = new Map<string, Port>();

export function isLoopback({ hostname }: URL): boolean {
  return ["127.0.0.1", "localhost", "[::1]"].includes(hostname);
}

export async function listenForRedirect(redirectUrl: string, onRedirect: OnRedirect): Promise<RedirectListener> {
  const url = new URL(redirectUrl);
  const anyPort = url.port === "0";
  const port = ports.get(url.port) ?? openPort(url);
  const handler: OnRedirect = async (query) => {
    const message = await onRedirect(query);
    if (message) close();
    return message;
  };
  const timer = setTimeout(close, LIFETIME_MS).unref();
  function close(): void {
    clearTimeout(timer);
    if (!port.handlers.delete(handler) || port.handlers.size > 0) return;
    ports.delete(url.port);
    port.server.close();
  }
  port.handlers.add(handler);
  if (!anyPort) ports.set(url.port, port);
  await port.listening.catch((error) => {
    close();
    throw error;
  });
  if (!anyPort) return { url: redirectUrl, close };
  url.port = String((port.server.address() as AddressInfo).port);
  ports.set(url.port, port);
  return { url: url.href, close };
}

function openPort({ port, hostname }: URL): Port {
  const handlers = new Set<OnRedirect>();
  const server = createServer(async (request, response) => {
    const query = new URLSearchParams(request.url?.replace(/^[^?]*/, ""));
    const messages = await Promise.all(Array.from(handlers, (handler) => handler(query).catch(() => undefined)));
    const message = messages.find(Boolean);
    response.writeHead(message ? 200 : 404, {
      "content-type": "text/plain; charset=utf-8",
      "x-content-type-options": "nosniff",
      connection: "close",
    });
    response.end(message ?? "No sign-in is waiting for this.");
  });
  // The listener does not keep the program alive.
  server.unref().on("connection", (socket) => socket.unref());
  server.listen(Number(port || 80), hostname === "[::1]" ? "::1" : "127.0.0.1");
  return { server, handlers, listening: once(server, "listening") };
}
