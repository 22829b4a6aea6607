/**
 * A server may quote a key that it was given. The record already hides the keys that a config names by their variable.
 * This file hides the others: tokens from a sign-in, keys that a config holds by value, and the password of the host's
 * proxy.
 */
import { Redactor, type Secret, SHORTEST_SECRET } from "../../../support/secrets.js";
import { HEADER_VARIABLE, type McpConfig } from "../config.js";
import { Failure } from "../failure.js";
import type { Connect, Link } from "./link.js";

/** The names whose values count as keys. The list is short, since hiding an address or a path would spoil results. */
const KEY_NAME = /(key|token|secret|password|authorization|cookie)$/i;

export function literalKeysOf(config: McpConfig): Secret[] {
  return Object.entries(literalsOf(config) ?? {})
    .filter(([name, value]) => value && KEY_NAME.test(name) && !value.match(HEADER_VARIABLE))
    .map(([name, value]) => [name, value.trim().replace(/^(Bearer|Basic|Token) +/i, "")]);
}

function literalsOf(config: McpConfig): Readonly<Record<string, string>> | undefined {
  if (config.type === "stdio") return { ...proxyPasswords(), ...config.env };
  if (config.type === "http")
    return { ...Object.fromEntries(new URL(config.url).searchParams), ...config.scopedHeaders };
  return config.transport?.type === "direct" ? config.transport.scopedHeaders : undefined;
}

/** A stdio server inherits the proxy's address, which may have a password in it. */
function proxyPasswords(): Record<string, string> {
  const proxies = Object.entries(process.env).filter(([name]) => /_proxy$/i.test(name));
  return Object.fromEntries(proxies.map(([name, url = ""]) => [`${name} password`, /:([^:/]*)@/.exec(url)?.[1] ?? ""]));
}

/**
 * Wraps `connect` so that the secrets are hidden in results, progress, questions and failures. `secrets` is called each
 * time, since a token can change.
 */
export function concealing(connect: Connect, secrets: () => readonly Secret[]): Connect {
  const redactor = new Redactor();
  function hide<T>(value: T): T {
    redactor.add(secrets().filter(([, secret]) => secret.length >= SHORTEST_SECRET));
    return redactor.areIn(JSON.stringify(value) ?? "") ? (redactor.toJson(value) as T) : value;
  }
  const hideIn = (failure: Failure): Failure =>
    Object.assign(failure, hide({ message: failure.message, output: failure.output }));
  const rethrow = (error: unknown): never => {
    throw error instanceof Failure ? hideIn(error) : error;
  };

  return async (host) => {
    const link = await connect({
      ...host,
      onLost: (failure) => host.onLost(hideIn(failure)),
      elicit: (question) => host.elicit(hide(question)),
    }).catch(rethrow);
    const request: Link["request"] = (method, params, { onProgress, ...options }) =>
      link
        .request(method, params, { ...options, onProgress: onProgress && ((update) => onProgress(hide(update))) })
        .then(hide, rethrow);
    return { ...link, instructions: hide(link.instructions), request };
  };
}
