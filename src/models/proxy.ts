import type { Agent } from "node:http";
import { invalidConfig } from "../support/options.js";
import type { Endpoint } from "./endpoint.js";
import { KEEP_ALIVE } from "./http.js";

const TUNNEL_TIMEOUT_MS = 20_000;
const agents = new Map<string, Promise<Agent>>();

/** The agent that tunnels to `endpoint`, if the environment names a proxy for it. */
export function proxyAgentFor({ url, isLoopback }: Endpoint): Promise<Agent> | undefined {
  if (isLoopback || url.protocol !== "https:") return undefined;
  const { env } = process;
  const proxy = (env.https_proxy || env.HTTPS_PROXY)?.trim();
  if (!proxy || isExempt(url, env.no_proxy || env.NO_PROXY || "")) return undefined;
  if (!agents.has(proxy)) agents.set(proxy, createAgent(proxy.includes("://") ? proxy : `http://${proxy}`));
  return agents.get(proxy);
}

async function createAgent(proxy: string): Promise<Agent> {
  if (!/^https?:/i.test(proxy) || !URL.canParse(proxy)) {
    throw invalidConfig("HTTPS_PROXY must be an http(s) URL, such as http://proxy:3128.");
  }
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  const agent = new HttpsProxyAgent(proxy, KEEP_ALIVE);
  // Destroying a request does not end its wait for a tunnel, so a silent proxy would keep the program alive.
  agent.connect = (request, options) => {
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(new Error("the proxy opened no tunnel")), TUNNEL_TIMEOUT_MS);
    const opener = new HttpsProxyAgent(proxy, { ...KEEP_ALIVE, signal: controller.signal });
    return opener.connect(request, options).finally(() => clearTimeout(timer));
  };
  return agent;
}

/** Each entry of `list` is `*`, or a host with an optional port. A host covers its subdomains. */
function isExempt({ hostname, port }: URL, list: string): boolean {
  const names = [`.${hostname}`, `.${hostname}:${port || 443}`];
  return list
    .toLowerCase()
    .split(/[\s,]+/)
    .some(
      (entry) => entry === "*" || (entry !== "" && names.some((name) => name.endsWith(entry.replace(/^\*?\.?/, ".")))),
    );
}
