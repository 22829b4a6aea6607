/** Mistral's connectors. They offer only tools, and have no handshake, session or stream. */
import { mistralBaseUrl } from "../../../models/providers.js";
import { isObject, type JsonObject, parseJson } from "../../../support/json.js";
import type { ConnectorConfig, ConnectorDirectTransport, ConnectorSdkTransport } from "../config.js";
import { asFailure, Failure } from "../failure.js";
import { boundedFetch } from "./bounded-fetch.js";
import { addHeaders } from "./environment.js";
import type { Connect, Link, LinkHost } from "./link.js";

const PAGE_SIZE = 100;

export function connectorConnect(config: ConnectorConfig): Connect {
  const { transport = {} } = config;
  return async (host) => {
    const send = transport.type === "direct" ? overJsonRpc(config, transport, host) : overRest(config, transport, host);
    const request: Link["request"] = (method, params, options) =>
      send(method, params, options).catch((error) => {
        throw asFailure(options.signal.aborted ? options.signal.reason : error);
      });
    return { hasTools: true, hasResources: false, request, close: async () => {} };
  };
}

/** Translates MCP's `tools/list` and `tools/call` into requests to Mistral's public API. */
function overRest(config: ConnectorConfig, transport: ConnectorSdkTransport, { keys }: LinkHost): Link["request"] {
  const { connectorIdOrName, credentialsName } = config;
  const { apiKeyEnvVar = "MISTRAL_API_KEY", serverUrl } = transport;
  const origin = mistralBaseUrl(serverUrl).replace(/(\/v1)?\/*$/, "");
  const toolsUrl = `${origin}/v1/connectors/${encodeURIComponent(connectorIdOrName)}/tools`;

  return async (method, params, { signal }) => {
    const headers = addHeaders(new Headers(), { authorization: `Bearer {{${apiKeyEnvVar}}}` }, keys());
    const send = (path: string, query: Record<string, string>, body?: JsonObject): Promise<unknown> => {
      const url = new URL(toolsUrl + path);
      url.search = String(
        new URLSearchParams(credentialsName ? { credentials_name: credentialsName, ...query } : query),
      );
      return exchange(url, headers, body, signal);
    };
    if (method === "tools/list") {
      const [page, previousName]: [number, string?] = params.cursor ? JSON.parse(String(params.cursor)) : [1];
      const tools = await send("", { page: `${page}`, page_size: `${PAGE_SIZE}`, pretty: "false", refresh: "false" });
      if (!Array.isArray(tools)) throw new Failure("request", "its reply has no list of tools");
      // The API gives no total, so a full page is taken to have another after it, unless it repeats the page before.
      const lastName = String(tools.at(-1)?.name);
      const more = tools.length >= PAGE_SIZE && lastName !== previousName;
      return { tools, nextCursor: more ? JSON.stringify([page + 1, lastName]) : undefined };
    }
    const reply = await send(
      `/${encodeURIComponent(String(params.name))}/call`,
      {},
      { arguments: params.arguments ?? {} },
    );
    if (!isObject(reply) || !Array.isArray(reply.content)) throw new Failure("request", "its reply has no content");
    const meta = isObject(reply.metadata) ? reply.metadata.mcp_meta : undefined;
    const { isError, structuredContent, _meta } = isObject(meta) ? meta : {};
    return { content: reply.content, isError, structuredContent, _meta };
  };
}

/** The connectors' gateway, which speaks bare JSON-RPC. */
function overJsonRpc(
  config: ConnectorConfig,
  transport: ConnectorDirectTransport,
  { keys }: LinkHost,
): Link["request"] {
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

  return async (method, params, { signal }) => {
    const headers = addHeaders(new Headers({ "x-internal-service": originService }), scopedHeaders, keys());
    if (credentialsName) headers.set("x-credentials-name", credentialsName);
    const reply = await exchange(url, headers, { jsonrpc: "2.0", id: ++lastId, method, params }, signal);
    if (!isObject(reply)) throw new Failure("request", "its reply is not JSON-RPC");
    const { error, result } = reply;
    if (isObject(error) && typeof error.message === "string") throw asFailure(error.message, "request");
    if (error) throw asFailure(JSON.stringify(error), "request");
    return result;
  };
}

/** Posts `body`, or without one makes a GET. Resolves with the reply's JSON, or undefined if it is not JSON. */
async function exchange(
  url: string | URL,
  headers: Headers,
  body: JsonObject | undefined,
  signal: AbortSignal,
): Promise<unknown> {
  if (!headers.has("accept")) headers.set("accept", "application/json");
  if (body && !headers.has("content-type")) headers.set("content-type", "application/json");
  const response = await boundedFetch(url, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  const text = await response.text();
  if (!response.ok) throw asFailure(`HTTP ${response.status}: ${text}`, "request");
  return parseJson(text);
}
