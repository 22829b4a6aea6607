/** A connector over bare JSON-RPC: no handshake, session or stream. */
import { isObject } from "../../../support/json.js";
import type { ConnectorConfig, ConnectorDirectTransport } from "../config.js";
import { asFailure, Failure } from "../failure.js";
import { boundedFetch } from "./bounded-fetch.js";
import { addHeaders } from "./environment.js";
import { type Connect, type Link, statelessLink } from "./link.js";

export function directConnect(config: ConnectorConfig, transport: ConnectorDirectTransport): Connect {
  const { connectorIdOrName, credentialsName } = config;
  const {
    baseUrl,
    originService,
    scopedHeaders,
    mcpPathTemplate = "/connectors-gateway/{{connector_id}}/mcp",
  } = transport;
  const path = mcpPathTemplate.replace(/\{\{\s*connector_id\s*\}\}/g, () => encodeURIComponent(connectorIdOrName));
  const url = `${baseUrl.replace(/\/+$/, "")}/${path.replace(/^\/+/, "")}`;
  let lastId = 0;

  const request: Link["request"] = async (method, params, { signal }) => {
    const headers = new Headers({
      accept: "application/json",
      "content-type": "application/json",
      "x-internal-service": originService,
    });
    addHeaders(headers, scopedHeaders);
    if (credentialsName) headers.set("x-credentials-name", credentialsName);
    const id = ++lastId;
    const body = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    const response = await boundedFetch(url, { method: "POST", headers, body, signal });
    if (!response.ok) throw asFailure(`HTTP ${response.status}: ${await response.text()}`, "request");
    const reply = await response.json();
    if (!isObject(reply)) throw new Failure("request", "its reply is not JSON-RPC");
    const { error, result } = reply;
    if (isObject(error) && typeof error.message === "string") throw asFailure(error.message, "request");
    if (error) throw asFailure(JSON.stringify(error), "request");
    return result;
  };
  return async () => statelessLink(request);
}
