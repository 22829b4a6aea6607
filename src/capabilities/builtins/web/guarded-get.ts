/** HTTP GET that connects only to addresses that it has checked. */
import { lookup } from "node:dns/promises";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";
import ipaddr from "ipaddr.js";
import { ToolError } from "../../../protocol/tool-result.js";
import { isPublicAddress } from "../../../support/public-address.js";
import type { WebFetchOptions } from "./web-tools.js";

const HEADERS = {
  accept: "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
  "accept-encoding": "gzip",
  "user-agent": "vibe-sdk",
};

/** Refuses a host if any of its addresses is not public. */
export async function checkedAddresses(url: URL, options: WebFetchOptions): Promise<string[]> {
  const { resolve = systemResolver, allowAddresses = [] } = options;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const addresses = (ipaddr.isValid(host) ? [host] : await resolve(host)).map((text) => ipaddr.process(text));
  if (addresses.length === 0) throw new ToolError(`${host} has no address.`);
  const allowed = allowAddresses.map((range) =>
    ipaddr.parseCIDR(range.includes("/") ? range : `${range}/${range.includes(":") ? 128 : 32}`),
  );
  for (const address of addresses) {
    const isIn = ([start, bits]: (typeof allowed)[number]): boolean =>
      start.kind() === address.kind() && address.match(start, bits);
    if (!isPublicAddress(address) && !allowed.some(isIn)) {
      throw new ToolError(`Refused: ${host} is a private address, or resolves to one. Only public hosts are fetched.`);
    }
  }
  return addresses.map(String);
}

/** The host is not looked up again, so its name cannot lead elsewhere by now. */
export function get(url: URL, addresses: readonly string[], signal: AbortSignal): Promise<IncomingMessage> {
  const entries = addresses.map((address) => ({ address, family: address.includes(":") ? 6 : 4 }));
  const pinned: LookupFunction = (_host, _options, callback) => process.nextTick(callback, null, entries);
  // With no shared agent, no earlier connection or proxy is used.
  const options = { lookup: pinned, autoSelectFamily: true, agent: false, headers: HEADERS, signal };
  return new Promise((resolve, reject) => {
    (url.protocol === "https:" ? https : http).get(url, options, resolve).on("error", reject);
  });
}

async function systemResolver(host: string): Promise<string[]> {
  return (await lookup(host, { all: true })).map(({ address }) => address);
}
