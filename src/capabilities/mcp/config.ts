/** How a server is described. Every config is plain data that names variables instead of holding secrets. */
import type { Decision } from "../../tools/tool.js";

/** The options that every kind of MCP server takes. */
export interface McpServerOptions {
  /**
   * Offer only these tools, by the server's own names, with or without its prefix. `*` matches any text. A plain name
   * that the server does not list, here or in `disabledTools`, gives a warning.
   */
  enabledTools?: readonly string[] | undefined;
  /** Hide these tools. It wins over `enabledTools`. */
  disabledTools?: readonly string[] | undefined;
  /** Joins the server's name to each tool's. Default: `__`. */
  toolSeparator?: string | undefined;
  /** What happens to a call that no permission rule covers. Default: `allow`. */
  permission?: Decision | undefined;
  /**
   * Whether the server's own instructions join the system prompt. Default: true. The first 2,000 characters are quoted.
   */
  instructions?: boolean | undefined;
  /**
   * Sessions with this config object use one connection, and so one sign-in and one server-side state. The connection
   * closes after `idleMs` without a session. Default: 300,000. One session's data stays out of another's:
   * - The protocol does not say which call a question is from. A server older than revision 2026-07-28 can even ask
   *   after the call has ended, so its question is cancelled if two sessions have ever used the connection. The
   *   connection is then closed, and its state lost, once its running calls end.
   * - Once such a server has asked anything, each session gets a connection of its own from its next turn on. A session
   *   that was the only user of the shared connection keeps it.
   * - A newer server's question is cancelled only while another session has a call running.
   * - Once the server is in use, what it prints is left out of the sessions' records.
   * - A person's sign-in is refused, unless `oauth.tokenDirectory` is set, which makes all sessions one person's.
   */
  shared?: boolean | { idleMs?: number | undefined } | undefined;
}

/**
 * The options of `stdioMcp`.
 *
 * The server inherits only `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`, and the host's proxy and certificate
 * settings, such as `HTTPS_PROXY`, `NO_PROXY`, `NODE_EXTRA_CA_CERTS` and `SSL_CERT_FILE`. It also gets the choice of a
 * package registry, such as `npm_config_registry` and `UV_DEFAULT_INDEX`, less any login in the address: a user
 * name, a query, or a part of the path that looks random or is the value of a variable such as `FEED_TOKEN`. To hand
 * an address over whole, list its variable in `envKeyNames`.
 *
 * Closing the session closes the server's input, then sends its whole process group SIGTERM and SIGKILL, each after up
 * to a second, so a server started through `npx` ends too. An idle server does not keep your program alive: it is
 * closed in the same way when the program runs out of work, and killed by `process.exit`. If a signal kills the
 * program, even SIGKILL, a small watching shell sends those signals instead; Windows has no such shell.
 */
export interface StdioMcpOptions extends McpServerOptions {
  /** What to run. There is no shell. */
  command: string;
  args?: readonly string[] | undefined;
  cwd?: string | undefined;
  /**
   * Host variables that hold the server's keys. They are read at launch, and kept out of results and commands. A
   * variable that is not set is skipped, and the error names it if the server fails.
   */
  envKeyNames?: readonly string[] | undefined;
  /** Variables given by value. */
  env?: Readonly<Record<string, string>> | undefined;
  /** How long a call may go without a result or progress. Default: 30,000. */
  timeoutMs?: number | undefined;
  /** For the launch, the handshake and the tool list together. Default: `timeoutMs`. */
  startupTimeoutMs?: number | undefined;
}

/**
 * The options of `httpMcp`.
 *
 * A redirect is followed only within the server's origin. `HTTPS_PROXY` and `NO_PROXY` apply as they do to models, also
 * to connectors. An idle connection does not keep your program alive.
 */
export interface HttpMcpOptions extends McpServerOptions {
  /** A Streamable HTTP endpoint. */
  url: string;
  /**
   * Sent to this server alone. `{{NAME}}` in a value is read from the environment on each request. An unset variable is
   * an error that names it. With these headers, a refused key is an error, so that a service's call never falls back on
   * a person's account. If the headers are not the credential, add `oauth: {}`.
   */
  scopedHeaders?: Readonly<Record<string, string>> | undefined;
  /** For the handshake and the tool list together. Default: 30,000. */
  timeoutMs?: number | undefined;
  /** How long a call may go without a result or progress. Default: 300,000. */
  sseReadTimeoutMs?: number | undefined;
  /** What to do when the server asks for authorization. Default: sign in, unless there are `scopedHeaders`. */
  oauth?: McpOAuthOptions | false | undefined;
}

/**
 * How to sign in to an MCP server with OAuth.
 *
 * While a sign-in is unanswered, the loopback listener stays for 15 minutes, or until the program exits. PKCE verifiers
 * never enter the record, and a code in an answer is useless without its verifier.
 *
 * An authorization server's metadata must name the issuer that it was fetched from. The one exception is an MCP server
 * that names no authorization server, as in revision 2025-03-26: it may claim an issuer under a path of its own origin.
 */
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
  /**
   * The one authorization server that may receive the secret, assertion or identity. Required with any of them.
   * `clientId` is then required too.
   */
  issuer?: string | undefined;
  /** The address of a client ID metadata document, used as the client's id where the server supports that. */
  clientMetadataUrl?: string | undefined;
  /** Asked for along with those that the server demands. Default: those that it advertises. */
  scopes?: readonly string[] | undefined;
  /** Where the browser goes after a sign-in. Default: a free loopback port, on which the SDK listens. */
  redirectUrl?: string | undefined;
  /**
   * Keeps tokens in private files, for every session and process that names it. Default: in memory, per session. The
   * files are unencrypted, with mode 0600, so give each user their own folder. Processes take turns to refresh them.
   */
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
  /** For each call, and for the tool list. Default: 300,000 for a call, and 30,000 for the list. */
  timeoutMs?: number | undefined;
}

/**
 * JSON-RPC straight to a connectors service.
 *
 * It sends no key unless `scopedHeaders` has one. Neither this transport nor the `sdk` one follows a redirect.
 */
export interface ConnectorDirectTransport {
  type: "direct";
  baseUrl: string;
  /** The name of the calling service. It is sent as `x-internal-service`. */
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
/**
 * Any value of an agent's `mcps` option.
 *
 * A key given by value, in `env`, `scopedHeaders` or the query of `url`, is hidden in its own server's results,
 * questions and errors. It counts as a key if it has at least 12 characters and its name ends in `key`, `token`,
 * `secret`, `password`, `authorization` or `cookie`.
 *
 * In a tool's name, a character that the API refuses becomes `_`, and a name that is over 64 characters or would clash
 * ends in a hash. When a server says during a call that its tools changed, the model has the new ones at its next step.
 * Other changes are fetched in the background, by the next turn at the latest.
 *
 * The server alone judges arguments and results. Invalid keywords in its schemas are dropped before the model sees
 * them. An approver gets the server's hints, such as `readOnlyHint`, in `preview.hints`; they grant nothing. Progress
 * streams to the host, and cancelling a turn cancels its calls on the server.
 *
 * What a server returns becomes:
 * - for text or a text resource, a string;
 * - for `structuredContent`, that value. Text that says more is added to it as `_text`, as is JSON with an integer that
 *   a JavaScript number would round. Beside media or an error, the call gives the text, and the structure is in the
 *   annotation `mcp.structured_content`;
 * - for a PNG, JPEG, GIF or WebP image, an image for the model;
 * - for audio or other bytes, a one-line note, with the block in the annotation `mcp.content`;
 * - for `isError`, a failure whose text the model reads;
 * - for `_meta`, the annotation `mcp.meta`.
 *
 * A message or HTTP response may have 64 MiB, a list 1,000 pages, and a schema 32 levels.
 *
 * A server with resources also gets the tools `<server>__list_resources` and `<server>__read_resource`. A wrong or
 * unknown option throws `invalid_config`.
 */
export type McpConfig = StdioMcpConfig | HttpMcpConfig | ConnectorConfig;

/** `{{NAME}}` in the value of a header. */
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
