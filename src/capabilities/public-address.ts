/** For connecting to a host that the model names, without reaching this machine or its private network. */

import { lookup } from "node:dns/promises";
import type { LookupFunction } from "node:net";
import ipaddr from "ipaddr.js";

/** The rest of IPv6 is unassigned, or embeds an IPv4 address that may be private. */
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");

/** Whether an address is on the internet, and not on this machine or its private network. */
export function isPublicAddress(address: ipaddr.IPv4 | ipaddr.IPv6): boolean {
  return address.range() === "unicast" && (address.kind() === "ipv4" || address.match(...GLOBAL_IPV6));
}

export async function systemResolver(host: string): Promise<string[]> {
  return (await lookup(host, { all: true })).map(({ address }) => address);
}

/** Options that make a connection use the addresses that were checked. A second lookup could lead elsewhere. */
export function pinnedTo(addresses: readonly string[]): { lookup: LookupFunction; autoSelectFamily: true } {
  const entries = addresses.map((address) => ({ address, family: address.includes(":") ? 6 : 4 }));
  return { lookup: (_host, _options, callback) => process.nextTick(callback, null, entries), autoSelectFamily: true };
}
