/** Which tools a project's agent has. */
import { askUserQuestion, type Capability, type Offer, type Tool, todo, webFetch, webSearch } from "../../index.js";
import type { ConfiguredModel } from "../config/models.js";
import { matcher } from "../config/patterns.js";
import type { Profile } from "../config/profiles.js";
import type { Config } from "../config/schema.js";
import { asToolName, guardedNamesOf, namesOf, type ToolSources } from "../config/tool-names.js";
import type { Project } from "../project.js";

/** What the user can be asked. */
export type UserReach = "nothing" | "approvals" | "anything";

const EVERY_TOOL = ["*", "re:.*"];
const RARE_HELPERS = ["glob", "explore"];

export function hasTools({ config }: Project): boolean {
  return !config.disabled_tools?.some((pattern) => EVERY_TOOL.includes(pattern));
}

export function subagentProfiles({ profiles, config }: Project): Profile[] {
  return config.enable_subagents === false ? [] : profiles.filter(({ type }) => type === "subagent");
}

export function sourcesOf(project: Project): ToolSources {
  const subagents = subagentProfiles(project).map(({ name }) => asToolName(name));
  return { servers: Object.keys(project.mcps), subagents };
}

export function toolFilterOf(config: Config, sources: ToolSources): (tool: string) => boolean {
  const { enabled_tools = [], disabled_tools = [], enable_background_processes = true } = config;
  const isEnabled = matcher(enabled_tools.length > 0 ? enabled_tools : ["*"]);
  const isDisabled = matcher(enable_background_processes ? disabled_tools : [...disabled_tools, "process_*"]);
  return (tool) => isEnabled(...namesOf(tool, sources)) && !isDisabled(...guardedNamesOf(tool, sources));
}

/** The tools that do not come from the sandbox, an MCP server, a skill or a subagent. */
export function ownTools(project: Project, model: ConfiguredModel, userAnswers: UserReach): Tool[] {
  const questions = userAnswers === "anything" ? [askUserQuestion()] : [];
  const rare = [todo(), ...webTools(project, model, userAnswers === "nothing")];
  return [...rare.map((tool) => ({ ...tool, deferred: true })), ...questions];
}

/** The web tools run outside the sandbox, so `--sandbox` leaves them out. Only Mistral's API offers a search. */
function webTools({ config }: Project, { mistralApi }: ConfiguredModel, unattended: boolean): Tool[] {
  const tools = config.sandbox?.enabled ? [] : [webFetch(), ...(mistralApi ? [webSearch(mistralApi)] : [])];
  // With nobody to ask and no rule to allow them, every call would be denied.
  return tools.filter(({ name }) => !unattended || config.bypass_tool_permissions || config.tools?.[name]);
}

/**
 * Leaves `glob` and `explore` to tool search while there is a shell, which can find files too. Most tasks need neither,
 * and their declarations would be sent with every step. Declaring the search tool costs as many tokens, so this is done
 * only if other deferred tools already need it.
 */
export const deferRareHelpers: Capability = {
  open() {
    let given: Offer | undefined;
    let tools: Pick<Offer, "callable" | "shown">;
    return {
      arrange(offer) {
        const { callable, shown } = offer;
        // The same arrays are returned while the offer is the same, so that the declarations are not built again.
        if (callable !== given?.callable || shown !== given.shown) {
          const isWorthIt = shown.some(({ name }) => name === "bash") && shown.some(({ deferred }) => deferred);
          const defer = (tool: Tool): Tool =>
            isWorthIt && RARE_HELPERS.includes(tool.name) ? { ...tool, deferred: true } : tool;
          tools = { callable: callable.map(defer), shown: shown.map(defer) };
        }
        given = offer;
        return { ...offer, ...tools };
      },
    };
  },
};
