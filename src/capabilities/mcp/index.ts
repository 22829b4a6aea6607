/** MCP servers and connectors. Only this file, the configs and the status load before a server is first used. */
import type { Capability } from "../../loop/capability.js";
import { isObject } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import {
  type ConnectorConfig,
  type ConnectorOptions,
  type HttpMcpConfig,
  type HttpMcpOptions,
  type McpConfig,
  type StdioMcpConfig,
  type StdioMcpOptions,
  secretEnvVarsOf,
} from "./config.js";
import { checked } from "./config-checks.js";
import type { McpStatus } from "./status.js";

export type { ConnectorConfig, McpConfig };

/**
 * A server that runs as a child process.
 *
 * @example
 * ```ts
 * import { Agent, stdioMcp } from "vibe-sdk";
 *
 * const tickets = stdioMcp({ command: "node", args: ["server.js"], envKeyNames: ["TICKETS_TOKEN"] });
 * const agent = new Agent({ model: "mistral-large-4", mcps: { tickets } });
 * ```
 */
export function stdioMcp(options: StdioMcpOptions): StdioMcpConfig {
  if (!isObject(options)) throw invalidConfig('stdioMcp takes options, such as { command: "node", args: ["s.js"] }.');
  return checked({ ...options, type: "stdio" });
}

/**
 * A server reached over Streamable HTTP.
 *
 * @example
 * ```ts
 * import { Agent, httpMcp } from "vibe-sdk";
 *
 * const wiki = httpMcp({ url: "https://mcp.example.com", scopedHeaders: { Authorization: "Bearer {{WIKI_TOKEN}}" } });
 * const agent = new Agent({ model: "mistral-large-4", mcps: { wiki } });
 * ```
 */
export function httpMcp(options: HttpMcpOptions): HttpMcpConfig {
  if (!isObject(options)) throw invalidConfig("httpMcp takes options, such as { url }.");
  return checked({ ...options, type: "http" });
}

/** A Mistral connector, for the `connectors` slot or under a name of your own in `mcps`. */
export function connector(idOrName: string, options: ConnectorOptions = {}): ConnectorConfig {
  return checked({ ...options, type: "connector", connectorIdOrName: idOrName });
}

/** Connects to each server, lists its tools and closes it, with no agent or model. */
export async function inspectMcp(mcps: Readonly<Record<string, McpConfig>>): Promise<McpStatus[]> {
  if (!isObject(mcps) || typeof mcps.type === "string")
    throw invalidConfig("inspectMcp takes servers by name: { demo: stdioMcp({ ... }) }.");
  const { inspect } = await import("./provision.js");
  return inspect(byName(mcps, []));
}

export function mcpCapability(
  mcps: Readonly<Record<string, McpConfig>>,
  connectors: readonly ConnectorConfig[],
): Capability {
  const configs = byName(mcps, connectors);
  return {
    secretEnvVars: [...configs.values()].flatMap(secretEnvVarsOf),
    open: async (context) => (await import("./provision.js")).open(configs, context),
  };
}

function byName(
  mcps: Readonly<Record<string, McpConfig>>,
  connectors: readonly ConnectorConfig[],
): Map<string, McpConfig> {
  const configs = new Map(Object.entries(mcps).map(([name, config]) => [name, checked(config)]));
  for (const config of connectors) {
    if (config?.type !== "connector") {
      throw invalidConfig('Each of "connectors" must come from connector(). Others go in "mcps".');
    }
    const name = checked(config).connectorIdOrName;
    if (JSON.stringify(configs.get(name) ?? config) !== JSON.stringify(config)) {
      throw invalidConfig(`Two servers are named "${name}". Give one another name under "mcps".`);
    }
    configs.set(name, config);
  }
  return configs;
}
