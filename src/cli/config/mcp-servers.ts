/** `[[mcp_servers]]`, as the SDK's servers. */
import { join } from "node:path";
import { httpMcp, type Slots, stdioMcp } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { inCommandTerms, type Warning } from "../problems.js";
import { ownFolder, resolvePath } from "./files.js";
import { wordsOf } from "./patterns.js";
import type { Config, McpServerConfig } from "./schema.js";
import { asToolName } from "./tool-names.js";

export type McpServers = NonNullable<Slots["mcps"]>;

/** Every server's tools are named `server_tool`, and ask first. */
export const SERVER_DEFAULTS = { toolSeparator: "_", permission: "ask" } as const;

const STARTUP_TIMEOUT_SECONDS = 10;
const TOOL_TIMEOUT_SECONDS = 60;

/** A server that cannot be set up is left out, with a warning. */
export function mcpServers(config: Config, cwd: string, home: string, warnings: Warning[]): McpServers {
  const enabled = config.enable_mcp === false ? [] : (config.mcp_servers ?? []).filter(({ disabled }) => !disabled);
  return Object.fromEntries(
    enabled.flatMap((server) => {
      try {
        return [[asToolName(server.name), connectionTo(server, cwd, home)]];
      } catch (error) {
        warnings.push({ message: `The MCP server "${server.name}" is left out: ${inCommandTerms(messageOf(error))}` });
        return [];
      }
    }),
  );
}

/** The variables that hold the server's keys. */
export function keyNamesOf({ auth, api_key_env, env_key_names = [] }: McpServerConfig): string[] {
  const name = auth?.api_key_env ?? api_key_env;
  return name ? [name, ...env_key_names] : env_key_names;
}

function connectionTo(server: McpServerConfig, cwd: string, home: string): McpServers[string] {
  const startMs = (server.startup_timeout_sec || STARTUP_TIMEOUT_SECONDS) * 1000;
  const callMs = (server.tool_timeout_sec || TOOL_TIMEOUT_SECONDS) * 1000;
  const common = { ...SERVER_DEFAULTS, disabledTools: server.disabled_tools };

  if (server.transport === "stdio") {
    const [command = "", ...args] = [...wordsOf(server.command), ...(server.args ?? [])];
    const place = { cwd: resolvePath(server.cwd ?? ".", cwd), env: server.env };
    const envKeyNames = keyNamesOf(server);
    return stdioMcp({ ...common, ...place, command, args, envKeyNames, startupTimeoutMs: startMs, timeoutMs: callMs });
  }
  const auth = { ...server, ...server.auth };
  const { api_key_env, api_key_header = "Authorization", api_key_format = "Bearer {token}" } = auth;
  const key = api_key_env && { [api_key_header]: api_key_format.replace("{token}", `{{${api_key_env}}}`) };
  const tokenDirectory = join(ownFolder(home), "mcp-tokens");
  return httpMcp({
    ...common,
    url: server.url ?? "",
    scopedHeaders: { ...key, ...auth.headers },
    oauth: auth.type === "oauth" && { scopes: auth.scopes, clientId: auth.client_id, tokenDirectory },
    timeoutMs: startMs,
    sseReadTimeoutMs: callMs,
  });
}
