import type { Capability, Tool } from "../../index.js";
import { meantName } from "../../support/matching.js";
import { asToolName, namesOf, type ToolSources } from "../config/tool-names.js";
import { configError } from "../problems.js";
import type { Project } from "../project.js";

/** What other agents call our tools. */
const FOREIGN_NAMES: [theirs: RegExp, ours: string][] = [
  [/^(sh|shell|terminal|exec(ute)?(_command)?|run_(shell_|terminal_)?(command|cmd))$/, "bash"],
  [/^(write|create_file|write_to_file)$/, "write_file"],
  [/^(multi_?edit|edit_file|apply_patch|str_replace)$/, "search_replace"],
];
/** Tools that a run may well lack: the original's own, and those of ours that depend on the circumstances. */
const MAY_BE_ABSENT =
  /^(web_(fetch|search)|ask_user_question|skill|task|explore|read_output|search_tool\w*|run_typescript|cron|wait|exit_plan_mode|(git_bash|powershell|bash_|unified_harness_).*)$/;

/**
 * Checks the tools that the settings and hooks name. A guard that was surely meant for a tool that it does not match
 * fails the turn, since that tool would run unguarded. `warn` gets any other name that matches nothing, once. The check
 * waits for a turn, because only then are the MCP servers' tools known.
 */
export function checkToolNames(
  current: () => Pick<Project, "config" | "hooks">,
  sources: ToolSources,
  warn?: (message: string) => void,
  onChecked?: () => void,
): Capability {
  const warned = new Set<string>();
  function check(tools: readonly Tool[]): void {
    const { config, hooks } = current();
    const known = tools.flatMap(({ name }) => namesOf(name, sources)).map((name) => name.toLowerCase());
    const servers = [...sources.servers, ...(config.mcp_servers ?? []).map(({ name }) => asToolName(name))];
    const denied = Object.entries(config.tools ?? {})
      .filter(([, { permission, denylist }]) => permission === "never" || denylist?.length)
      .map(([name]) => name.replace(/[^\w.*-]/g, "_"));
    const guards = [...(config.disabled_tools ?? []), ...hooks.flatMap(({ match }) => match ?? []), ...denied];
    for (const pattern of [...guards, ...(config.enabled_tools ?? [])]) {
      const name = pattern.trim().toLowerCase();
      const isMalformed = /[\s,|(){}]/.test(name);
      if (!name || pattern.startsWith("re:") || known.includes(name) || (/[*?[]/.test(name) && !isMalformed)) continue;
      const foreign = FOREIGN_NAMES.find(([theirs, ours]) => theirs.test(name) && known.includes(ours));
      const meant = meantName(name, known) ?? foreign?.[1];
      const hint = meant ? ` Did you mean "${meant}"? If not, write "${pattern}*".` : "";
      const remedy = isMalformed
        ? " Give one name, a glob or re:REGEX. To deny commands, use [tools.bash] denylist."
        : hint;
      if (remedy && guards.includes(pattern))
        throw configError(`There is no tool "${pattern}" to disable, deny or guard with a hook.${remedy}`);
      // A server's tools are unknown while it is off or unavailable.
      const isOfServer = servers.some((server) => name.replace(/^mcp_/, "").startsWith(server.toLowerCase()));
      if (isOfServer || MAY_BE_ABSENT.test(name) || warned.has(name)) continue;
      warned.add(name);
      warn?.(`There is no tool "${pattern}", so naming it has no effect.${remedy}`);
    }
    onChecked?.();
  }
  return {
    open() {
      let checked: readonly Tool[] | undefined;
      return {
        arrange(offer) {
          if (offer.callable !== checked) check(offer.sources?.flatMap((tools) => tools ?? []) ?? []);
          checked = offer.callable;
          return offer;
        },
      };
    },
  };
}
