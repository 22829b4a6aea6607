/** The names under which configuration written for the original knows our tools. */

const FILE_SYSTEM = ["read_file", "write_file", "search_replace", "bash"];
const OTHER_NAMES = new Map([
  ["read_file", ["read"]],
  ["search_replace", ["edit"]],
]);
/** The original's one tool for every subagent. */
export const TASK = "task";

/** The names of an agent's MCP servers, and of the tools that are its subagents. */
export interface ToolSources {
  readonly servers: readonly string[];
  readonly subagents: readonly string[];
}

/** Makes the name of an MCP server or a subagent fit for use in a tool's name. */
export function asToolName(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}

/** The original's name for a tool, such as `file_system.bash`. An MCP tool is renamed only if `servers` is given. */
export function qualifiedName(tool: string, servers: readonly string[] = []): string {
  if (FILE_SYSTEM.includes(tool)) return `file_system.${tool}`;
  const server = servers.find((name) => tool.startsWith(`${name}_`));
  return server ? `mcp_${server}.${tool.slice(server.length + 1)}` : tool.replace(/^process_/, "process.");
}

/**
 * Settings and hooks can name a tool in any of these ways:
 *
 * | Tool | Also known as |
 * |---|---|
 * | `read_file` | `read`, `file_system.read_file` |
 * | `write_file`, `bash` | `file_system.write_file`, `file_system.bash` |
 * | `search_replace` | `edit`, `file_system.search_replace` |
 * | `process_start` and the like | `process.start` |
 * | `explore`, and every other subagent | `task`. The lists of `[tools.task]` hold subagents' names |
 * | `SERVER_TOOL` | `mcp_SERVER.TOOL` |
 * | `grep`, `glob`, `todo`, `skill`, `ask_user_question`, `web_fetch`, `web_search` | |
 *
 * The model loads `todo`, the web and process tools, `glob` and `explore` when it needs them. Without `bash`, the last
 * two are always declared.
 *
 * With `-p`, `ask_user_question` is left out. So is a web tool, unless it has a `[tools.NAME]` table or is
 * auto-approved.
 *
 * @reference Tool names
 */
export function namesOf(tool: string, sources?: ToolSources): string[] {
  const qualified = qualifiedName(tool, sources?.servers);
  const others = sources?.subagents.includes(tool) ? [TASK] : (OTHER_NAMES.get(tool) ?? []);
  return [tool, qualified, qualified.replace(".", "_"), ...others];
}

/** Our name for the tool that a `[tools.NAME]` table is about. */
export function toolNamed(name: string): string {
  const builtIn = FILE_SYSTEM.find((tool) => namesOf(tool).includes(name.toLowerCase()));
  return builtIn ?? name.replace(/^mcp_(?=.*\.)/, "").replace(/[^\w*-]/g, "_");
}

/**
 * The names by which a tool can be disabled or hooked. `process_*` tools run commands too, so they also go by the names
 * of `bash`.
 */
export function guardedNamesOf(tool: string, sources: ToolSources): string[] {
  return [...namesOf(tool, sources), ...(tool.startsWith("process_") ? namesOf("bash") : [])];
}
