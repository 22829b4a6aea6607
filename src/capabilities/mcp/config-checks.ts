/** Checks a server's config as soon as it is made, so that a mistake throws at the line that has it. */

import { isObject } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import type {
  ConnectorConfig,
  ConnectorDirectTransport,
  ConnectorSdkTransport,
  HttpMcpConfig,
  McpConfig,
  McpOAuthOptions,
  McpServerOptions,
  StdioMcpConfig,
} from "./config.js";

const TABLE = is.rule("an object of strings", (value) => isObject(value) && is.STRINGS.accepts(Object.values(value)));
const ADDRESS = is.rule("an http or https address with no user or password", (value) => {
  if (typeof value !== "string" || !URL.canParse(value)) return false;
  const { protocol, username, password } = new URL(value);
  return /^https?:$/.test(protocol) && !username && !password;
});

const SERVER: Rules<McpServerOptions & { type: string }> = {
  type: is.TEXT,
  enabledTools: is.STRINGS,
  disabledTools: is.STRINGS,
  toolSeparator: is.TEXT,
  permission: is.oneOf("allow", "ask", "deny"),
  instructions: is.FLAG,
  shared: is.either(is.FLAG, is.OBJECT),
};
const STDIO: Rules<StdioMcpConfig> = {
  command: is.TEXT,
  args: is.STRINGS,
  cwd: is.TEXT,
  envKeyNames: is.VARIABLES,
  env: TABLE,
  timeoutMs: is.DURATION,
  startupTimeoutMs: is.DURATION,
  ...SERVER,
};
const HTTP: Rules<HttpMcpConfig> = {
  url: ADDRESS,
  scopedHeaders: TABLE,
  timeoutMs: is.DURATION,
  sseReadTimeoutMs: is.DURATION,
  oauth: is.either(is.OBJECT, is.oneOf(false)),
  ...SERVER,
};
const OAUTH: Rules<McpOAuthOptions> = {
  grant: is.oneOf("authorization_code", "client_credentials"),
  clientId: is.TEXT,
  clientSecretEnvVar: is.VARIABLE,
  privateKeyEnvVar: is.VARIABLE,
  algorithm: is.TEXT,
  issuer: ADDRESS,
  clientMetadataUrl: ADDRESS,
  scopes: is.STRINGS,
  redirectUrl: is.rule("a whole address", (value) => typeof value === "string" && URL.canParse(value)),
  tokenDirectory: is.TEXT,
  identityProvider: is.OBJECT,
};
const IDENTITY_PROVIDER = { tokenUrl: ADDRESS, clientId: is.TEXT, idTokenEnvVar: is.VARIABLE };
const CONNECTOR: Rules<ConnectorConfig> = {
  connectorIdOrName: is.TEXT,
  credentialsName: is.TEXT,
  transport: is.OBJECT,
  ...SERVER,
};
const SDK: Rules<ConnectorSdkTransport> = {
  type: is.oneOf("sdk", "direct"),
  apiKeyEnvVar: is.VARIABLE,
  serverUrl: ADDRESS,
  timeoutMs: is.DURATION,
};
const DIRECT: Rules<ConnectorDirectTransport> = {
  type: is.TEXT,
  baseUrl: ADDRESS,
  originService: is.TEXT,
  scopedHeaders: TABLE,
  timeoutMs: is.DURATION,
  mcpPathTemplate: is.TEXT,
};

/** A whole value that is `${NAME}`, `${env:NAME}` or `{{NAME}}`. */
const ENV_PLACEHOLDER = /^(\$\{(env:)?|\{\{)[A-Z][A-Z\d_]*\}\}?$/;
/** `${NAME}` or `${env:NAME}` anywhere in a value. */
const HEADER_PLACEHOLDER = /\$\{(env:)?\w+\}/;

export function checked<Config extends McpConfig>(config: Config): Config {
  if (config?.type === "stdio") checkStdio(config);
  else if (config?.type === "http") checkHttp(config);
  else if (config?.type === "connector") checkConnector(config);
  else throw invalidConfig("An MCP server must come from stdioMcp(), httpMcp() or connector().");
  if (isObject(config.shared)) checkOptions("shared", config.shared, { idleMs: is.AMOUNT });
  return config;
}

/** Other programs fill in such placeholders. Here the server would get the placeholder's text in place of its key. */
function refuseUnfilled(option: string, table: object | undefined, placeholder: RegExp, remedy: string): void {
  const [name] = Object.entries(table ?? {}).find(([, value]) => placeholder.test(value)) ?? [];
  if (name) throw invalidConfig(`${name} in ${option} has a placeholder that is not filled in. ${remedy} instead.`);
}

function checkStdio(config: StdioMcpConfig): void {
  checkOptions("stdioMcp", config, STDIO, { required: ["command"] });
  refuseUnfilled("env", config.env, ENV_PLACEHOLDER, "Give the value, or list the variable in envKeyNames,");
}

function checkHttp(config: HttpMcpConfig): void {
  checkOptions("httpMcp", config, HTTP, { required: ["url"] });
  refuseUnfilled("scopedHeaders", config.scopedHeaders, HEADER_PLACEHOLDER, "Write {{NAME}}");
  if (!config.oauth) return;
  const { grant, clientSecretEnvVar, privateKeyEnvVar, identityProvider } = config.oauth;
  const confidential = grant === "client_credentials" || clientSecretEnvVar || privateKeyEnvVar || identityProvider;
  checkOptions("oauth", config.oauth, OAUTH, { required: confidential ? ["clientId", "issuer"] : [] });
  if (!identityProvider) return;
  checkOptions("identityProvider", identityProvider, IDENTITY_PROVIDER, { required: Object.keys(IDENTITY_PROVIDER) });
}

function checkConnector(config: ConnectorConfig): void {
  checkOptions("connector", config, CONNECTOR, { required: ["connectorIdOrName"] });
  const { transport = {} } = config;
  if (transport.type !== "direct") checkOptions('The transport of type "sdk"', transport, SDK);
  else checkOptions("The direct transport", transport, DIRECT, { required: ["baseUrl", "originService"] });
}
