/** A server's catalog as tools. */

import { ToolError } from "../../protocol/tool-result.js";
import { isObject, type JsonObject } from "../../support/json.js";
import { isOnThisMachine, matchesText } from "../../support/matching.js";
import type { Tool, ToolContext } from "../../tools/tool.js";
import type { McpConfig } from "./config.js";
import { Failure } from "./failure.js";
import { readList } from "./listing.js";
import { validNames } from "./names.js";
import { toolResultOf } from "./results.js";
import { argumentsSchema, resultSchema } from "./schemas.js";
import type { Caller, Catalog, Server } from "./server.js";

/** A server under the name that one session gives it. */
export interface NamedServer {
  readonly name: string;
  readonly config: McpConfig;
  readonly server: Server;
}

interface CatalogTools {
  /** Their names are the server's, with its prefix. They have yet to be made valid and distinct. */
  readonly tools: readonly Tool[];
  /** What was left out, and why. */
  readonly skipped: string[];
}

/**
 * For each catalog, the tools under each name that sessions give its server. Sessions that share a server thus get the
 * same tool objects, whose declarations are built only once.
 */
const toolsByCatalog = new WeakMap<Catalog, Map<string, CatalogTools>>();

export function toolsOf(named: NamedServer): CatalogTools {
  const { catalog } = named.server;
  if (!catalog) return { tools: [], skipped: [] };
  const byName = toolsByCatalog.get(catalog) ?? new Map<string, CatalogTools>();
  const made = byName.get(named.name) ?? makeTools(named, catalog);
  toolsByCatalog.set(catalog, byName.set(named.name, made));
  return made;
}

function makeTools(named: NamedServer, catalog: Catalog): CatalogTools {
  const tools: Tool[] = [];
  const { items, invalid } = catalog.tools;
  const allowed = filterOf(named);
  const skipped = invalid > 0 ? [`${invalid} without a name`] : [];
  for (const descriptor of items.filter(({ name }) => allowed(String(name)))) {
    const needsTasks = isObject(descriptor.execution) && descriptor.execution.taskSupport === "required";
    if (needsTasks) skipped.push(`${descriptor.name}, which runs only as an MCP task`);
    else tools.push(listedTool(named, descriptor));
  }
  const listed = items.map(({ name }) => String(name));
  const wanted = (name: string): boolean => allowed(name) && !listed.includes(name);
  if (catalog.hasResources && wanted("list_resources")) tools.push(listResourcesTool(named));
  if (catalog.hasResources && wanted("read_resource")) tools.push(readResourceTool(named));
  warnOfUnknownNames(named, listed);
  return { tools, skipped };
}

function toolOf(
  named: NamedServer,
  { name, title, description, inputSchema, outputSchema, annotations }: JsonObject,
  run: (args: JsonObject, caller: Caller) => Promise<unknown>,
): Tool {
  const { name: serverName, config } = named;
  const { permission: decision = "allow" } = config;
  // A server's hints are its own claims. They are shown to the approver, and decide nothing.
  const preview = { server: serverName, tool: name, hints: isObject(annotations) ? annotations : {} };
  return {
    name: `${prefixOf(named)}${name}`,
    description: [description, title].find((text) => typeof text === "string") ?? "",
    inputSchema: argumentsSchema(inputSchema),
    outputSchema: resultSchema(outputSchema),
    permission: decision === "deny" ? decision : () => ({ decision, preview }),
    changesFiles: config.type === "stdio" || (config.type === "http" && isOnThisMachine(config.url)),
    execute: (args: JsonObject, context: ToolContext) =>
      run(args, { context, serverName }).catch((error) => {
        if (!(error instanceof Failure)) throw error;
        throw new ToolError(`MCP server "${serverName}" failed: ${error.message.replace(/\.?\s*$/, ".")}`);
      }),
  };
}

function listedTool(named: NamedServer, descriptor: JsonObject): Tool {
  const { name = null, inputSchema } = descriptor;
  const schema = isObject(inputSchema) ? inputSchema : undefined;
  return toolOf(named, descriptor, async (args, caller) =>
    toolResultOf(await named.server.request("tools/call", { name, arguments: args }, caller, schema), "content"),
  );
}

function listResourcesTool(named: NamedServer): Tool {
  const descriptor = { name: "list_resources", description: `Lists the resources of ${named.name}.` };
  return toolOf(named, descriptor, async (_, caller) => {
    const list = async (method: string, field: string, key: string): Promise<unknown[]> => {
      const { items } = await readList((params) => named.server.request(method, params, caller), field, key);
      return items.map(({ [key]: id, name, description, mimeType }) => ({ [key]: id, name, description, mimeType }));
    };
    const resources = await list("resources/list", "resources", "uri");
    const templates = await list("resources/templates/list", "resourceTemplates", "uriTemplate").catch((error) => {
      // Many servers that have resources do not know this method.
      if (error instanceof Failure && error.kind === "request") return [];
      throw error;
    });
    return { resources, templates };
  });
}

function readResourceTool(named: NamedServer): Tool {
  const descriptor = {
    name: "read_resource",
    description: `Reads a resource of ${named.name}.`,
    inputSchema: { properties: { uri: { type: "string" } }, required: ["uri"] },
  };
  return toolOf(named, descriptor, async ({ uri }, caller) => {
    if (typeof uri !== "string") throw new ToolError("Invalid arguments: uri must be a string.");
    return toolResultOf(await named.server.request("resources/read", { uri }, caller), "contents");
  });
}

/** Stands in for the tools of a server that will not list them before a sign-in. */
export function signInTool(named: NamedServer): Tool {
  const descriptor = {
    name: "sign_in",
    description: `Asks the user to sign in to ${named.name}, which unlocks its tools.`,
  };
  return toolOf(named, descriptor, async (_, caller) => {
    await named.server.connect(caller);
    return "Signed in.";
  });
}

/** Stands in for the tool that the model knows as `name`, until a sign-in has brought the server's list back. */
export function unlistedTool(named: NamedServer, name: string): Tool {
  const standIn = toolOf(named, { name }, async (args, caller) => {
    await named.server.connect(caller);
    const { tools } = toolsOf(named);
    const listed = tools[validNames(tools.map((tool) => tool.name)).indexOf(name)];
    if (!listed) throw new Failure("request", "it no longer has this tool");
    return listed.execute(args, caller.context);
  });
  return { ...standIn, name };
}

function filterOf(named: NamedServer): (name: string) => boolean {
  const { enabledTools = ["*"], disabledTools = [] } = named.config;
  const among = (patterns: readonly string[], name: string): boolean =>
    patterns.some((pattern) => selects(named, pattern, name));
  return (name) => among(enabledTools, name) && !among(disabledTools, name);
}

/** A pattern may start with the server's prefix, as the names that the model sees do. */
function selects(named: NamedServer, pattern: string, name: string): boolean {
  const prefix = prefixOf(named);
  return matchesText(pattern, name) || (pattern.startsWith(prefix) && matchesText(pattern, prefix + name));
}

function prefixOf({ name, config }: NamedServer): string {
  return name + (config.toolSeparator ?? "__");
}

const warned = new WeakSet<McpConfig>();

/**
 * A misspelt name in `disabledTools` would leave a tool on offer. It is only a warning, since a server's tools can
 * change.
 */
function warnOfUnknownNames(named: NamedServer, listed: readonly string[]): void {
  const { name: server, config } = named;
  const names = [...listed, "list_resources", "read_resource"];
  const unknown = [...(config.enabledTools ?? []), ...(config.disabledTools ?? [])].filter(
    (pattern) => !pattern.includes("*") && !names.some((name) => selects(named, pattern, name)),
  );
  if (unknown.length === 0 || warned.has(config)) return;
  warned.add(config);
  const problem = `The MCP server "${server}" has no tool ${JSON.stringify(unknown)} to enable or disable`;
  process.emitWarning(`${problem}. It lists ${JSON.stringify(listed)}.`, "VibeWarning");
}
