import ipaddr from "ipaddr.js";

/** The rest of IPv6 is unassigned, or embeds an IPv4 address that may be private. */
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");

/** Whether an address is on the internet, and not on this machine or its private network. */
export function isPublicAddress(address: ipaddr.IPv4 | ipaddr.IPv6): boolean {
  return address.range() === "unicast" && (address.kind() === "ipv4" || address.match(...GLOBAL_IPV6));
}
