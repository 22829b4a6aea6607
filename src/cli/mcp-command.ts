/** `vibe mcp add`, `list` and `remove`. */
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { inert } from "../support/text.js";
import { vibeHome } from "./config/files.js";
import { mcpServers } from "./config/mcp-servers.js";
import { wordsOf } from "./config/patterns.js";
import { LAYER, type McpServerConfig } from "./config/schema.js";
import { addServer, removeServer } from "./config/server-tables.js";
import { checked } from "./config/toml-file.js";
import { asToolName } from "./config/tool-names.js";
import { collect } from "./flags.js";
import { report, usageError, type Warning, writeOutput } from "./problems.js";
import { loadProject } from "./project.js";

type Pairs = Record<string, string>;

interface AddOptions {
  name?: string;
  url?: string;
  transport?: string;
  command?: string;
  arg?: string[];
  env?: Pairs;
  header?: Pairs;
  apiKeyEnv?: string;
  apiKeyHeader?: string;
  apiKeyFormat?: string;
  scope?: string[];
  allowInsecureHttp?: boolean;
  startupTimeoutSec?: number;
  toolTimeoutSec?: number;
}

const WEB_ADDRESS = /^https?:\/\//i;
const LOCAL_HOST = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Resolves with the exit code. The flags of `add` are the original's. */
export async function runMcp(argv: readonly string[]): Promise<number> {
  const mcp = new Command("vibe mcp").description("Manage the MCP servers in the home's config.toml.");
  mcp
    .command("add")
    .description("add a server: NAME URL, or NAME -- COMMAND [ARG...]")
    .showHelpAfterError("Put -- before a command that has flags of its own: vibe mcp add NAME -- npx -y PACKAGE")
    .argument("<name>")
    .argument("[target...]")
    .option("--url <url>", "a remote server's address")
    .option("--name <name>", "the name, if the first argument is the address")
    .addOption(new Option("--transport <kind>").choices(["stdio", "http", "streamable-http"]))
    .option("--command <program>", "a local server's program")
    .option("--arg <value>", "an argument of the program; repeatable", collect)
    .option("-e, --env <name=value>", "a variable for the program; repeatable", collectPair)
    .option("--header <name=value>", "a header, stored as plain text; repeatable", collectPair)
    .option("--api-key-env <name>", "the variable that holds the server's key")
    .option("--api-key-header <name>", "the header for that key (default: Authorization)")
    .option("--api-key-format <format>", "its value (default: Bearer {token})")
    .option("--scope <scope>", "an OAuth scope; repeatable", collect)
    .option("--allow-insecure-http", "allow http:// to another machine")
    .addOption(new Option("--no-login", "always so: a sign-in happens at first use").hideHelp())
    .option("--startup-timeout-sec <seconds>", "how long the server may take to start", Number)
    .option("--tool-timeout-sec <seconds>", "how long a call may take", Number)
    .action((name, target, options) => add(serverOf(name, target, options)));
  mcp.command("list").description("list the servers of this folder, without starting them").action(list);
  mcp.command("remove").description("remove a server").argument("<name>").action(remove);
  await mcp.parseAsync(argv, { from: "user" });
  return 0;
}

function collectPair(pair: string, earlier: Pairs = {}): Pairs {
  const [, name, value = ""] = /^([^\s=:]+)(?:=|:\s*)(.*)$/s.exec(pair) ?? [];
  if (!name) throw new InvalidArgumentError("Write NAME=VALUE.");
  return { ...earlier, [name]: value };
}

/** The table for the server that the arguments describe. Throws if they contradict each other, or it is not valid. */
function serverOf(first: string, target: readonly string[], options: AddOptions): McpServerConfig {
  const isAddressFirst = WEB_ADDRESS.test(first);
  const words = [options.url, options.command, ...(isAddressFirst ? [first] : []), ...target, ...(options.arg ?? [])];
  const [place, ...args] = words.filter((word) => word !== undefined);
  if (!place) throw usageError("Give the server's address or command: vibe mcp add NAME URL, or NAME -- COMMAND.");
  const isRemote = options.url !== undefined || WEB_ADDRESS.test(place);
  if (isRemote && !(WEB_ADDRESS.test(place) && URL.canParse(place)))
    throw usageError("The address must be an http(s) URL.");

  const { env, header, apiKeyEnv, apiKeyHeader, apiKeyFormat, scope, transport } = options;
  const hasKey = Boolean(header ?? apiKeyEnv);
  const conflict = Object.entries({
    "A command or its arguments cannot go with an address": isRemote && (args.length > 0 || transport === "stdio"),
    "--env is for a server that is a command": isRemote && env,
    "Headers, scopes and HTTP transports are for an address":
      !isRemote && (header || apiKeyHeader || apiKeyFormat || scope || transport?.includes("http")),
    "--api-key-header and --api-key-format need --api-key-env": (apiKeyHeader ?? apiKeyFormat) && !apiKeyEnv,
    "--api-key-env takes the name of a variable": apiKeyEnv && !/^[a-z_]\w*$/i.test(apiKeyEnv),
    "--scope is for a sign-in, which a key or a header replaces": scope && hasKey,
    "--name goes with an address as the first argument": options.name && !isAddressFirst,
    "Keys would cross the network unencrypted. Use https, or --allow-insecure-http":
      /^http:/i.test(place) && !LOCAL_HOST.test(new URL(place).hostname) && !options.allowInsecureHttp,
  }).find(([, applies]) => applies);
  if (conflict) throw usageError(`${conflict[0]}.`);

  const name = isAddressFirst ? (options.name ?? asToolName(new URL(first).hostname)) : first;
  const key = { headers: header, api_key_env: apiKeyEnv, api_key_header: apiKeyHeader, api_key_format: apiKeyFormat };
  const auth = hasKey ? { type: "static", ...key } : { type: "oauth", scopes: scope ?? [] };
  // A command that is a string is split at its spaces when it is read. As a list, it is kept whole.
  const command = /[\s"']/.test(place) && args.length > 0 ? [place] : place;
  const server = {
    name,
    ...(isRemote
      ? { transport: transport ?? "streamable-http", url: place, auth }
      : { transport: "stdio", command, args, env, env_key_names: apiKeyEnv && [apiKeyEnv] }),
    startup_timeout_sec: options.startupTimeoutSec,
    tool_timeout_sec: options.toolTimeoutSec,
  };
  const config = checked(LAYER, { mcp_servers: [server] }, () => "vibe mcp add");
  const problems: Warning[] = [];
  mcpServers(config, ".", vibeHome(), problems);
  if (problems[0]) throw usageError(problems[0].message);
  return server as McpServerConfig;
}

function add(server: McpServerConfig): void {
  const file = join(vibeHome(), "config.toml");
  addServer(file, server);
  console.log(inert(`Added "${server.name}" to ${file}.`));
}

function remove(name: string): void {
  const file = join(vibeHome(), "config.toml");
  removeServer(file, name);
  console.log(inert(`Removed "${name}" from ${file}.`));
}

/** Arguments, headers and an address's query are left out, since they may hold keys. */
async function list(): Promise<void> {
  const { config, warnings } = await loadProject({});
  for (const { message } of warnings) report("Warning", message);
  const { mcp_servers: servers = [], enable_mcp } = config;
  if (servers.length === 0) console.log("There are no MCP servers. Add one with vibe mcp add.");
  for (const { name, transport, command, url = "", disabled } of servers) {
    const place = transport === "stdio" ? wordsOf(command)[0] : url.replace(/(?<=\/\/)[^/]*@|[?#].*/g, "");
    writeOutput(inert(`${name}  ${transport}  ${place}${disabled || enable_mcp === false ? "  (disabled)" : ""}\n`));
  }
}
