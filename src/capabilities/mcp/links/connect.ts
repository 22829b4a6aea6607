import type { McpConfig } from "../config.js";
import { concealing, literalKeysOf } from "./concealment.js";
import type { Connect } from "./link.js";

export async function connectFor(config: McpConfig): Promise<Connect> {
  const keys = literalKeysOf(config);
  const connect = await load(config);
  return keys.length > 0 ? concealing(connect, () => keys) : connect;
}

/** Loads only the libraries that this kind of server needs. */
async function load(config: McpConfig): Promise<Connect> {
  if (config.type === "stdio") return (await import("./stdio.js")).stdioConnect(config);
  if (config.type === "http") return (await import("./http.js")).httpConnect(config);
  return (await import("./connectors.js")).connectorConnect(config);
}
