/** What an editor sends, in the SDK's terms. */

import { fileURLToPath } from "node:url";
import type { ContentBlock, McpServer } from "@agentclientprotocol/sdk";
import { httpMcp, type PromptBlock, stdioMcp } from "../../index.js";
import { isImageOrPdf, mediaTypeAt } from "../../support/media-types.js";
import { hideKeys } from "../config/keys.js";
import { type McpServers, SERVER_DEFAULTS } from "../config/mcp-servers.js";
import { asToolName } from "../config/tool-names.js";
import { attachment, fileBlock } from "../interactive/attachments.js";
import { usageError } from "../problems.js";
import type { Project } from "../project.js";

export function promptBlock(block: ContentBlock, project: Project): PromptBlock {
  if (block.type === "text") return { type: "text", text: block.text };
  if (block.type === "image") return { type: "image", image_url: `data:${block.mimeType};base64,${block.data}` };
  if (block.type === "resource_link") return { type: "text", text: `@${placeOf(block.uri)}` };
  if (block.type !== "resource") throw usageError(`A prompt cannot hold ${block.type}.`);
  const { resource } = block;
  const place = placeOf(resource.uri);
  if ("text" in resource) return attachment("file", place, hideKeys(project, resource.text));
  const file = fileBlock(resource.mimeType ?? "application/octet-stream", resource.blob, place);
  // An image or a PDF is sent to the model, and so is a file that has no path. Tools can open any other by its path.
  const hasPath = place !== resource.uri;
  return isImageOrPdf(mediaTypeAt(file.document_url)) || !hasPath ? file : { type: "text", text: `@${place}` };
}

export function serversOf(servers: readonly McpServer[], cwd: string): McpServers {
  const connectionTo = (server: McpServer): McpServers[string] => {
    if ("command" in server)
      return stdioMcp({ ...SERVER_DEFAULTS, command: server.command, args: server.args, cwd, env: byName(server.env) });
    if (server.type === "http")
      return httpMcp({ ...SERVER_DEFAULTS, url: server.url, scopedHeaders: byName(server.headers) });
    throw usageError(`The MCP server "${server.name}" uses ${server.type}. Use stdio or http.`);
  };
  return Object.fromEntries(servers.map((server) => [asToolName(server.name), connectionTo(server)]));
}

function byName(pairs: readonly { name: string; value: string }[]): Record<string, string> {
  return Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
}

/** The path of a `file:` URI, with any fragment such as `#L3:9`. Any other URI stays as it is. */
function placeOf(uri: string): string {
  return uri.startsWith("file:///") ? fileURLToPath(uri) + new URL(uri).hash : uri;
}
