/** Who may call: the checks of host, origin and credentials, and which sessions are whose. */

import { hash, timingSafeEqual } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Answerer } from "../protocol/session.js";
import { ownerIn } from "../session/backend.js";
import { copyJson, type JsonObject } from "../support/json.js";
import { invalidConfig } from "../support/options.js";
import { HttpError } from "./failures.js";
import { type Caller, checkCaller, type HandlerOptions } from "./options.js";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];
const MAX_LABEL_CHARS = 64 * 1024;

/**
 * A caller as the routes see it. Its `id` is the `owner` in its sessions' labels. `roles` are the roles that count in
 * its own sessions, and `approverRoles` those that count in other people's.
 */
export type KnownCaller = Caller & { approverRoles?: readonly string[] };

export class Access {
  readonly token: string | undefined;
  readonly #options: HandlerOptions;
  readonly #hosts: Set<string>;
  readonly #agentName: string | undefined;
  readonly #namespace: string;
  readonly origins: string[];

  constructor(options: HandlerOptions, agentName: string | undefined) {
    const { token, authenticate, allowedHosts = [], allowedOrigins = [] } = options;
    this.token = authenticate ? undefined : (token ?? crypto.randomUUID().replaceAll("-", ""));
    this.#options = options;
    this.#agentName = agentName;
    this.#namespace = options.namespace ?? agentName ?? "";
    this.#hosts = new Set([...LOOPBACK, ...allowedHosts.map(allowedHostOf)]);
    this.origins = allowedOrigins.map(originOf);
  }

  /** Refuses what a browser sends on behalf of another site, even one whose name resolves to this machine. */
  checkSource({ headers, url }: Request): void {
    const host = headers.get("host") ?? new URL(url).host;
    if (!this.#hosts.has(hostNameOf(host)) && !this.#hosts.has("*"))
      throw forbidden(`This server does not answer to the host ${JSON.stringify(host)}. Add it to allowedHosts.`);
    const origin = headers.get("origin");
    if (origin === null || origin === `http://${host}` || origin === `https://${host}`) return;
    if (!this.origins.includes(origin))
      throw forbidden(`Pages from ${JSON.stringify(origin)} may not call this server. Add it to allowedOrigins.`);
  }

  async callerOf(request: Request): Promise<KnownCaller> {
    const namespace = this.#namespace;
    if (this.token) {
      const given = /^Bearer +(\S+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
      if (given && timingSafeEqual(digest(given), digest(this.token))) return { id: JSON.stringify([namespace]) };
      throw new HttpError(401, "authentication", 'Send the server\'s token as "Authorization: Bearer <token>".');
    }
    const caller = await this.#options.authenticate?.(request);
    if (!caller) throw new HttpError(401, "authentication", "The server did not accept these credentials.");
    checkCaller(caller);
    const { id, tenant, roles = [] } = caller;
    const owner = JSON.stringify(tenant ? [namespace, id, tenant] : [namespace, id]);
    return { ...caller, id: owner, roles: caller.approvesOwn === true ? roles : [], approverRoles: roles };
  }

  /** Who answers a callback: the caller that `authenticate` named, or else whoever the token's holder claims it is. */
  answererOf({ id: owner, roles }: Caller, claimed?: Answerer): Answerer | undefined {
    if (this.token) return claimed;
    if (claimed) throw forbidden('This server knows who you are from your credentials. Leave out "by".');
    return { id: ownerIn({ owner }).user as string, roles };
  }

  /**
   * Whether the caller's roles count in the session. It must be one of this server's, in the caller's tenant, and not
   * the caller's own unless `approvesOwn` is set.
   */
  mayApproveIn({ id, tenant, approvesOwn }: Caller, labels: Labels): boolean {
    const isBarred = !this.token && labels.owner === id && approvesOwn !== true;
    return !isBarred && this.isOwn(labels) && ownerIn(labels).tenant === tenant;
  }

  /**
   * Where the caller's session `id` is stored, with the labels that a new one gets. Each caller that `authenticate`
   * names has its own space of ids, so that it can neither take another's id nor learn that it is in use.
   */
  addressOf({ id: owner }: Caller, id: string, more: Partial<Labels> = {}): Address {
    const labels: Labels = { owner, given: {}, ...(this.#agentName && { agent: this.#agentName }), ...more };
    if (this.token) return { id, labels };
    return { id: hashedId([owner, id]), labels: { ...labels, alias: id } };
  }

  /** Whether the session was created by a server with this agent, this namespace and this kind of credentials. */
  isOwn({ owner, agent }: Partial<Labels>): boolean {
    // An owner is `[namespace]` for the token's holder, and `[namespace, id, tenant?]` for any other caller.
    const start = `[${JSON.stringify(this.#namespace)}${this.token ? "]" : ","}`;
    // An agent that has been renamed keeps its old name as its namespace.
    const isSameAgent = [this.#agentName ?? "", this.#namespace].includes(agent ?? "");
    return typeof owner === "string" && owner.startsWith(start) && isSameAgent;
  }

  /** A warning if the store's served sessions were all made under other names, as after the agent has been renamed. */
  renamingWarning(stored: readonly Partial<Labels>[]): string | undefined {
    if (this.#options.namespace !== undefined) return undefined;
    // Without a `namespace` option, an owner starts with the agent's name.
    const named = stored.filter(({ owner, agent = "" }) => String(owner).startsWith(`[${JSON.stringify(agent)}`));
    const names = new Set(named.map(({ agent = "" }) => agent));
    if (names.size === 0 || names.has(this.#namespace)) return undefined;
    const own = JSON.stringify(this.#namespace);
    const others = [...names].map((name) => JSON.stringify(name)).join(" or ");
    const problem = `The store's sessions were served under the agent name ${others}, so ${own} does not show them.`;
    return `${problem} If you renamed the agent, give the server namespace: ${others}. If not, namespace: ${own}.`;
  }

  /** The name of a session input that `authenticate` has since changed or taken away, such as a caller's role. */
  withdrawnInput(caller: Caller, inputs: JsonObject): string | undefined {
    if (this.token) return undefined;
    const [before, now] = [copyJson(inputs), copyJson(caller.inputs ?? {})];
    return Object.keys(before).find((name) =>
      Object.hasOwn(now, name)
        ? !isDeepStrictEqual(before[name], now[name])
        : !this.#options.clientInputs?.includes(name),
    );
  }

  /** Throws unless the caller may still set the agent to work with these inputs. */
  checkInputs(caller: Caller, inputs: JsonObject): void {
    const name = this.withdrawnInput(caller, inputs);
    if (name !== undefined)
      throw forbidden(`Your "${name}" has changed since this session began. Start a new session.`);
  }

  /** Limits a new session's inputs and metadata. They are in its header, and every listing reads all headers. */
  checkLabelSize(labels: unknown): void {
    if (this.token || JSON.stringify(labels ?? null).length <= MAX_LABEL_CHARS) return;
    const problem = `A session's inputs and metadata are limited to ${MAX_LABEL_CHARS} characters. Send an id instead.`;
    throw new HttpError(413, "invalid_input", problem);
  }

  /** The inputs of a new session: those that `authenticate` set, and those that the caller may set. */
  inputsFor(caller: Caller, requested: JsonObject = {}): JsonObject {
    const { clientInputs = [] } = this.#options;
    const refused = this.token ? undefined : Object.keys(requested).find((name) => !clientInputs.includes(name));
    if (refused === undefined) return { ...requested, ...caller.inputs };
    throw forbidden(
      `Callers may not set the session input ${JSON.stringify(refused)}. The server lists those in clientInputs.`,
    );
  }
}

function hostNameOf(host: string): string {
  return host.toLowerCase().replace(/:\d+$/, "");
}

function allowedHostOf(host: string): string {
  if (host === "*" || !/[/*]/.test(host)) return hostNameOf(host);
  throw invalidConfig(`"${host}" in allowedHosts is not like app.example.com. List each name, or give "*" for any.`);
}

function originOf(address: string): string {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  // `url.origin` is "null" for the schemes of apps and browser extensions, whose pages do send theirs.
  if (url?.host && !address.includes("*")) return `${url.protocol}//${url.host}`;
  throw invalidConfig(`"${address}" in allowedOrigins is not like https://app.example.com. List each origin.`);
}

function digest(text: string): Buffer {
  return hash("sha256", text, "buffer");
}

function forbidden(message: string): HttpError {
  return new HttpError(403, "authentication", message);
}

/**
 * The metadata that the server stores with a session. What the caller sent is kept under `given`, so that a caller
 * cannot set `owner`.
 */
export type Labels = {
  owner: string;
  /** The id that the session's owner uses. It is set only for callers that `authenticate` names. */
  alias?: string;
  /** The name of the agent that it was created for. */
  agent?: string;
  given: JsonObject;
  /** The `Idempotency-Key` of the request that created it. */
  creation_key?: string;
  /** The id, as its owner knows it, of the session that it is a copy of. */
  forked_from?: string;
  /** The session lasts for one `POST /run`. */
  task?: true;
};

/** Where a session is stored. `id` is the store's id, which may not be the one that the owner uses. */
export type Address = { id: string; labels: Labels };
export type KnownSession = Address & { inputs: JsonObject };

/** A session id that is the same for the same parts. */
export function hashedId(parts: readonly string[]): string {
  return digest(JSON.stringify(parts)).toString("hex", 0, 16);
}

export function publicIdOf({ id, labels }: Address): string {
  return labels.alias ?? id;
}
