/** How a server is described. Every config is plain data that names variables instead of holding secrets. */
import type { Decision } from "../../tools/assessment.js";

/** The options that every kind of MCP server takes. */
export interface McpServerOptions {
  /** Offer only these tools, by the server's own names. `*` matches any text. */
  enabledTools?: readonly string[] | undefined;
  /** Hide these tools. It wins over `enabledTools`. */
  disabledTools?: readonly string[] | undefined;
  /** Joins the server's name to each tool's. Default: `__`. */
  toolSeparator?: string | undefined;
  /** What happens to a call that no permission rule covers. Default: `allow`. */
  permission?: Decision | undefined;
  /** Whether the server's own instructions join the system prompt. Default: true. */
  instructions?: boolean | undefined;
  /**
   * Sessions with this config object use one connection, and so one sign-in and one server-side state.
   * It closes after `idleMs` without a session. Default: 300,000.
   */
  shared?: boolean | { idleMs?: number | undefined } | undefined;
}

/** The options of `stdioMcp`. */
export interface StdioMcpOptions extends McpServerOptions {
  command: string;
  args?: readonly string[] | undefined;
  cwd?: string | undefined;
  /** Host variables that hold the server's keys. They are read at launch, and kept out of results and commands. */
  envKeyNames?: readonly string[] | undefined;
  /** Variables given by value. */
  env?: Readonly<Record<string, string>> | undefined;
  /** How long a call may go without a result or progress. Default: 30,000. */
  timeoutMs?: number | undefined;
  /** For the launch, the handshake and the tool list together. Default: `timeoutMs`. */
  startupTimeoutMs?: number | undefined;
}

/** The options of `httpMcp`. */
export interface HttpMcpOptions extends McpServerOptions {
  /** A Streamable HTTP endpoint. */
  url: string;
  /** Sent to this server alone. `{{NAME}}` in a value is read from the environment on each request. */
  scopedHeaders?: Readonly<Record<string, string>> | undefined;
  /** For the handshake and the tool list together. Default: 30,000. */
  timeoutMs?: number | undefined;
  /** How long a call may go without a result or progress. Default: 300,000. */
  sseReadTimeoutMs?: number | undefined;
  /** What to do when the server asks for authorization. Default: sign in, unless there are `scopedHeaders`. */
  oauth?: McpOAuthOptions | false | undefined;
}

/** How to sign in to an MCP server with OAuth. */
export interface McpOAuthOptions {
  /** Default: `authorization_code`, where a person signs in. */
  grant?: "authorization_code" | "client_credentials" | undefined;
  /** A client registered beforehand. Without one, the SDK registers itself. */
  clientId?: string | undefined;
  clientSecretEnvVar?: string | undefined;
  /** Names a PKCS #8 key that signs client assertions, in place of a secret. */
  privateKeyEnvVar?: string | undefined;
  /** The key's algorithm. Default: `RS256`. */
  algorithm?: string | undefined;
  /** The one authorization server that may receive the secret, assertion or identity. Required with any of them. */
  issuer?: string | undefined;
  /** The address of a client ID metadata document, used as the client's id where the server supports that. */
  clientMetadataUrl?: string | undefined;
  /** Asked for along with those that the server demands. Default: those that it advertises. */
  scopes?: readonly string[] | undefined;
  /** Where the browser goes after a sign-in. Default: a free loopback port, on which the SDK listens. */
  redirectUrl?: string | undefined;
  /** Keeps tokens in private files, for every session and process that names it. Default: in memory, per session. */
  tokenDirectory?: string | undefined;
  /** Trades an ID token from a company's identity provider for access, with no sign-in. */
  identityProvider?: { tokenUrl: string; clientId: string; idTokenEnvVar: string } | undefined;
}

/** Through Mistral's public API, with the requests that its official client makes. */
export interface ConnectorSdkTransport {
  type?: "sdk" | undefined;
  /** Default: `MISTRAL_API_KEY`. */
  apiKeyEnvVar?: string | undefined;
  /** Default: `MISTRAL_BASE_URL`, or else Mistral's API. */
  serverUrl?: string | undefined;
  /** Default: 300,000. */
  timeoutMs?: number | undefined;
}

/** JSON-RPC straight to a connectors service. */
export interface ConnectorDirectTransport {
  type: "direct";
  baseUrl: string;
  /** The name of the calling service. */
  originService: string;
  scopedHeaders?: Readonly<Record<string, string>> | undefined;
  /** Default: 30,000. */
  timeoutMs?: number | undefined;
  /** Default: `/connectors-gateway/{{connector_id}}/mcp`. */
  mcpPathTemplate?: string | undefined;
}

/** The options of `connector`. */
export interface ConnectorOptions extends McpServerOptions {
  /** Which of the connector's named credentials to use. */
  credentialsName?: string | undefined;
  transport?: ConnectorSdkTransport | ConnectorDirectTransport | undefined;
}

/** An MCP server that runs as a child process, as `stdioMcp` gives it. */
export type StdioMcpConfig = StdioMcpOptions & { type: "stdio" };
/** An MCP server at a URL, as `httpMcp` gives it. */
export type HttpMcpConfig = HttpMcpOptions & { type: "http" };
/** A Mistral connector, as `connector` gives it. */
export type ConnectorConfig = ConnectorOptions & { type: "connector"; connectorIdOrName: string };
/** Any value of an agent's `mcps` option. */
export type McpConfig = StdioMcpConfig | HttpMcpConfig | ConnectorConfig;

export const HEADER_VARIABLE = /\{\{\s*(\w+)\s*\}\}/g;

export function timeoutsOf(config: McpConfig): { startupMs: number; callMs: number } {
  switch (config.type) {
    case "stdio": {
      const { timeoutMs = 30_000, startupTimeoutMs = timeoutMs } = config;
      return { startupMs: startupTimeoutMs, callMs: timeoutMs };
    }
    case "http":
      return { startupMs: config.timeoutMs ?? 30_000, callMs: config.sseReadTimeoutMs ?? 300_000 };
    case "connector": {
      const { type, timeoutMs = type === "direct" ? 30_000 : 300_000 } = config.transport ?? {};
      return { startupMs: config.transport?.timeoutMs ?? 30_000, callMs: timeoutMs };
    }
  }
}

/** Hiding one of these from commands and results would break them. */
const ORDINARY_VARIABLE = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|PWD|TMPDIR|TZ|LANG|LC_\w+|NODE_EXTRA_CA_CERTS)$/;

/** The variables that hold a server's keys. */
export function secretEnvVarsOf(config: McpConfig): string[] {
  return variablesOf(config).filter((name): name is string => name !== undefined && !ORDINARY_VARIABLE.test(name));
}

function variablesOf(config: McpConfig): readonly (string | undefined)[] {
  const inHeaders = (headers: HttpMcpOptions["scopedHeaders"] = {}): (string | undefined)[] =>
    Object.values(headers).flatMap((value) => Array.from(value.matchAll(HEADER_VARIABLE), (match) => match[1]));
  if (config.type === "stdio") return config.envKeyNames ?? [];
  if (config.type === "connector") {
    const { transport = {} } = config;
    if (transport.type === "direct") return inHeaders(transport.scopedHeaders);
    return [transport.apiKeyEnvVar ?? "MISTRAL_API_KEY"];
  }
  const { clientSecretEnvVar, privateKeyEnvVar, identityProvider } = config.oauth || {};
  return [...inHeaders(config.scopedHeaders), clientSecretEnvVar, privateKeyEnvVar, identityProvider?.idTokenEnvVar];
}
