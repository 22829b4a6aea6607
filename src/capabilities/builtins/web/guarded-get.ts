/** HTTP GET that connects only to addresses that it has checked. */
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import ipaddr from "ipaddr.js";
import { ToolError } from "../../../protocol/tool-result.js";
import { isPublicAddress, pinnedTo, systemResolver } from "../../public-address.js";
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

/** Connects only to `addresses`, which `checkedAddresses` gave. */
export function get(url: URL, addresses: readonly string[], signal: AbortSignal): Promise<IncomingMessage> {
  // With no shared agent, no earlier connection or proxy is used.
  const options = { ...pinnedTo(addresses), agent: false, headers: HEADERS, signal };
  return new Promise((resolve, reject) => {
    (url.protocol === "https:" ? https : http).get(url, options, resolve).on("error", reject);
  });
}
