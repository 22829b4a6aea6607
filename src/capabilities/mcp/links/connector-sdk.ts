/** A connector through Mistral's official client, whose REST calls are put in MCP's terms. */
import { HTTPClient, Mistral } from "@mistralai/mistralai";
import { mistralBaseUrl } from "../../../models/providers.js";
import type { JsonObject } from "../../../support/json.js";
import type { ConnectorConfig, ConnectorSdkTransport } from "../config.js";
import { boundedFetch } from "./bounded-fetch.js";
import { addHeaders, readVariable } from "./environment.js";
import { type Connect, type Link, statelessLink } from "./link.js";

const PAGE_SIZE = 100;

export function sdkConnect(
  { connectorIdOrName, credentialsName }: ConnectorConfig,
  transport: ConnectorSdkTransport,
): Connect {
  const { apiKeyEnvVar = "MISTRAL_API_KEY", serverUrl } = transport;
  const { connectors } = new Mistral({
    apiKey: async () => readVariable(apiKeyEnvVar),
    serverURL: mistralBaseUrl(serverUrl).replace(/\/v1\/?$/, ""),
    httpClient: new HTTPClient({ fetcher: boundedFetch }),
    retryConfig: { strategy: "none" },
    // With MISTRAL_DEBUG set, the client would otherwise print the key.
    debugLogger: { group() {}, groupEnd() {}, log() {} },
  }).beta;
  const target = { connectorIdOrName, credentialsName };

  const request: Link["request"] = async (method, params, { signal }) => {
    // Fails on a malformed key without quoting it, as the client would.
    addHeaders(new Headers(), { authorization: `{{${apiKeyEnvVar}}}` });
    if (method === "tools/list") {
      const [page, previousName]: [number, string?] = params.cursor ? JSON.parse(String(params.cursor)) : [1];
      const tools = await connectors.listTools({ ...target, page, pageSize: PAGE_SIZE }, { signal });
      // The API gives no total, so a full page may have another after it, unless it only repeats the last one.
      const lastName = String(tools.at(-1)?.name);
      const more = tools.length >= PAGE_SIZE && lastName !== previousName;
      return { tools, nextCursor: more ? JSON.stringify([page + 1, lastName]) : undefined };
    }
    const call = {
      toolName: String(params.name),
      connectorCallToolRequest: { arguments: params.arguments as JsonObject },
    };
    const { content, metadata } = await connectors.callTool({ ...target, ...call }, { signal });
    const { isError, structuredContent, meta } = metadata?.mcpMeta ?? {};
    return { content, isError, structuredContent, _meta: meta };
  };
  return async () => statelessLink(request);
}
