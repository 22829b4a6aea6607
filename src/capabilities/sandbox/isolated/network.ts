/** The only way out of a sandbox that filters its network: an HTTP proxy that checks each address it connects to. */
import { once } from "node:events";
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, connect, type ListenOptions, type Socket } from "node:net";
import { pipeline } from "node:stream";
import ipaddr from "ipaddr.js";
import { messageOf } from "../../../support/errors.js";
import { invalidConfig } from "../../../support/options.js";
import { isPublicAddress, pinnedTo, systemResolver } from "../../public-address.js";
import type { Environment } from "../local/host-setup.js";
import type { SandboxContext } from "../sandbox.js";
import type { NetworkOptions } from "../sandboxes.js";
import { BARE_TUNNEL } from "./frames.js";

const FIRST_UNPRIVILEGED_PORT = 1024;
const MOST_CONNECTIONS = 512;
const MOST_QUESTIONS_A_COMMAND = 10;
const ENTRY = /^(?<host>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[\da-f:.]+\])(?::(?<port>\d{1,5}))?$/;
/** A registry that is approved brings the hosts that its own downloads come from. */
const DOWNLOAD_HOSTS: Partial<Record<string, string[]>> = {
  "pypi.org": ["files.pythonhosted.org"],
  "index.crates.io": ["static.crates.io"],
  "proxy.golang.org": ["sum.golang.org"],
  "rubygems.org": ["index.rubygems.org"],
};

type Address = ipaddr.IPv4 | ipaddr.IPv6;
type Entry = { name?: string; range?: [Address, number]; port?: number | undefined };

class Refusal extends Error {}

export class NetworkProxy {
  readonly #options: NetworkOptions;
  readonly #permit: SandboxContext["permit"];
  readonly #entries: Entry[];
  #server: Server | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #answers = new Map<string, Promise<boolean>>();
  readonly #refusals = new Set<string>();

  constructor(options: NetworkOptions, permit: SandboxContext["permit"]) {
    this.#options = options;
    this.#permit = options.ask === false ? undefined : permit;
    this.#entries = (options.allow ?? []).flatMap(parseEntry);
  }

  /** The network's rules, in words for the model. */
  get rules(): string {
    const listed = this.#options.allow?.join(", ");
    const others = this.#permit ? `${listed ? "other hosts ask" : "a new host asks"} the user` : "others are refused";
    return `HTTP(S) goes through a proxy (${listed ? `${listed} allowed; ` : ""}${others})`;
  }

  /**
   * The allowed ports of the host's loopback that can be bridged, so that a command finds each at the same port in the
   * sandbox.
   */
  get loopbackPorts(): number[] {
    const ports = this.#entries.filter(isLoopback).map(({ port = 0 }) => port);
    return [...new Set(ports)].filter((port) => port >= FIRST_UNPRIVILEGED_PORT);
  }

  /** The variables that make programs use the proxy at `port`. Programs reach the `bridged` ports without the proxy. */
  environment(port: number, bridged: readonly number[]): Environment {
    const address = `http://127.0.0.1:${port}`;
    const needsProxy = this.#entries.some((entry) => isLoopback(entry) && !bridged.includes(entry.port ?? 0));
    const direct = needsProxy ? "" : "localhost,127.0.0.1,::1";
    const java = ["http", "https"].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`);
    return {
      ...{ HTTP_PROXY: address, HTTPS_PROXY: address, NO_PROXY: direct, NODE_USE_ENV_PROXY: "1" },
      ...{ http_proxy: address, https_proxy: address, no_proxy: direct },
      ...{
        MAVEN_OPTS: `${java.join(" ")} -Daether.connector.http.useSystemProperties=true`,
        GRADLE_OPTS: java.join(" "),
      },
    };
  }

  /** Starts the proxy, and gives its port if it listens on one. The proxy does not keep the program from exiting. */
  async listen(place: ListenOptions): Promise<number> {
    this.close();
    const server = createServer({ requestTimeout: 0 }, (incoming, response) => void this.#relay(incoming, response));
    server.maxConnections = MOST_CONNECTIONS;
    server.on("connect", (incoming, client, head) => void this.#tunnel(incoming, client as Socket, head));
    server.on("connection", (socket) => this.#keep(socket));
    this.#server = server;
    await once(server.listen(place).unref(), "listening");
    return (server.address() as AddressInfo).port;
  }

  /** An answer holds only for the commands that were running. The permissions remember any longer grant. */
  forgetAnswers(): void {
    this.#answers.clear();
  }

  /** Why connections were refused since the last call. The model needs these, since most programs print only "403". */
  takeRefusals(): string[] {
    const refusals = [...this.#refusals];
    this.#refusals.clear();
    return refusals;
  }

  close(): void {
    this.#server?.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #tunnel(incoming: IncomingMessage, client: Socket, head: Buffer): Promise<void> {
    const isBare = BARE_TUNNEL in incoming.headers;
    try {
      const server = await this.#connect(new URL(`tunnel://${incoming.url}`));
      if (!isBare) client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
      server.write(head);
      pipeline(client, server, () => {});
      pipeline(server, client, () => {});
    } catch (error) {
      client.resume().end(isBare ? "" : `HTTP/1.1 ${statusOf(error)} Refused\r\n\r\n${messageOf(error)}\n`);
    }
  }

  async #relay(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const fail = (error: unknown): void => {
      if (response.headersSent) response.destroy();
      else response.writeHead(statusOf(error)).end(`${messageOf(error)}\n`);
    };
    try {
      const url = new URL(incoming.url as string);
      if (url.protocol !== "http:") throw new Error("Use CONNECT for anything but plain HTTP.");
      const socket = await this.#connect(url);
      const { "proxy-connection": _, "proxy-authorization": __, ...headers } = incoming.headers;
      const outgoing = request({
        method: incoming.method,
        path: url.pathname + url.search,
        headers: { ...headers, host: url.host, connection: "close" },
        createConnection: () => socket,
      });
      response.on("close", () => socket.destroy());
      outgoing.on("error", fail).on("response", (reply) => {
        try {
          pipeline(reply, response.writeHead(reply.statusCode as number, reply.rawHeaders), () => {});
        } catch (error) {
          fail(error);
        }
      });
      incoming.pipe(outgoing);
    } catch (error) {
      fail(error);
    }
  }

  async #connect(url: URL): Promise<Socket> {
    // The host is parsed again as an http URL, which gives each name or IP address a single spelling.
    const host = new URL(`http://${url.hostname}`).hostname.replace(/^\[|\]$|\.$/g, "");
    const port = Number(url.port || 80);
    const addresses = (await this.#addressesOf(host, port)).map(String);
    const socket = this.#keep(connect({ host, port, ...pinnedTo(addresses), allowHalfOpen: true }));
    await once(socket, "connect");
    return socket;
  }

  /** A name is looked up only once it is allowed, since a lookup alone carries data out. */
  async #addressesOf(host: string, port: number): Promise<Address[]> {
    const entries = this.#entries.filter((entry) => (entry.port ?? port) === port);
    const isListed = (address: Address): boolean =>
      entries.some(({ range }) => range?.[0].kind() === address.kind() && address.match(...range));
    const isOpen = (address: Address): boolean => isPublicAddress(address) || isListed(address);
    const literal = ipaddr.isValid(host) ? ipaddr.process(host) : undefined;
    const closed = `${host}:${port} is a private address, or resolves to one, and the sandbox's list lacks that address.`;
    const known = literal ?? (host === "localhost" ? ipaddr.parse("127.0.0.1") : undefined);
    if (known && !isOpen(known)) this.#refuse(closed);

    const isNamed = entries.some(({ name }) => name === host || (name?.[0] === "*" && host.endsWith(name.slice(1))));
    if (!isNamed && !(literal && isListed(literal)) && !(await this.#ask(host))) {
      this.#refuse(`${host} is not on the sandbox's list of hosts, and was not approved.`);
    }
    const { resolve = systemResolver } = this.#options;
    const addresses = (literal ? [literal] : (await resolve(host)).map((text) => ipaddr.process(text))).filter(isOpen);
    return addresses.length > 0 ? addresses : this.#refuse(closed);
  }

  async #ask(given: string): Promise<boolean> {
    const host = Object.keys(DOWNLOAD_HOSTS).find((name) => DOWNLOAD_HOSTS[name]?.includes(given)) ?? given;
    if (!this.#permit || (!this.#answers.has(host) && this.#answers.size >= MOST_QUESTIONS_A_COMMAND)) return false;
    const reason = `A command in the sandbox wants to reach ${[host, ...(DOWNLOAD_HOSTS[host] ?? [])].join(" and ")}.`;
    const question = { tool: "network_access", arguments: { host }, reason, pattern: `network access to ${host}` };
    const answer = this.#answers.get(host) ?? this.#permit(question);
    this.#answers.set(host, answer);
    return answer;
  }

  #refuse(reason: string): never {
    if (this.#refusals.size < MOST_QUESTIONS_A_COMMAND) this.#refusals.add(reason);
    throw new Refusal(reason);
  }

  #keep(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket
      .on("error", () => {})
      .on("close", () => this.#sockets.delete(socket))
      .unref();
  }
}

function parseEntry(text: string): Entry[] {
  const given = text.trim().toLowerCase();
  if (ipaddr.isValidCIDR(given)) return [{ range: ipaddr.parseCIDR(given) }];
  const { host, port: digits } = ENTRY.exec(ipaddr.IPv6.isValid(given) ? `[${given}]` : given)?.groups ?? {};
  if (!host) {
    const forms = "example.com, *.example.com, localhost:4873 or 10.0.0.0/8, with no scheme or path";
    throw invalidConfig(`The sandbox cannot allow ${JSON.stringify(text)}. Give a host such as ${forms}.`);
  }
  const port = digits ? Number(digits) : undefined;
  const only = (address: Address): Entry => ({ range: [address, address.kind() === "ipv6" ? 128 : 32], port });
  const bare = host.replace(/^\[|\]$/g, "");
  if (ipaddr.isValid(bare)) return [only(ipaddr.process(bare))];
  const loopback = host === "localhost" ? ["127.0.0.1", "::1"].map((address) => only(ipaddr.parse(address))) : [];
  return [{ name: host, port }, ...loopback];
}

function isLoopback({ range }: Entry): boolean {
  return range?.[0].kind() === "ipv4" && ipaddr.parse("127.0.0.1").match(...range);
}

function statusOf(error: unknown): number {
  return error instanceof Refusal ? 403 : 502;
}
