/** Which tools a project's agent has. */
import { askUserQuestion, type Capability, type Offer, type Tool, todo, webFetch, webSearch } from "../../index.js";
import type { ConfiguredModel } from "../config/models.js";
import type { Profile } from "../config/profiles.js";
import type { Config } from "../config/schema.js";
import { asToolName, type ToolSources, toolFilter } from "../config/tool-names.js";
import type { Project } from "../project.js";

/** What can be put to the user. */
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

export function filterOf(config: Config, sources: ToolSources): (tool: string) => boolean {
  const { enabled_tools = [], disabled_tools = [], enable_background_processes = true } = config;
  return toolFilter(enabled_tools, [...disabled_tools, ...(enable_background_processes ? [] : ["process_*"])], sources);
}

/** Those that come from no sandbox, server, skill or subagent. */
export function ownTools(project: Project, model: ConfiguredModel, userAnswers: UserReach): Tool[] {
  const questions = userAnswers === "anything" ? [askUserQuestion()] : [];
  const rare = [todo(), ...webTools(project, model, userAnswers === "nothing")];
  return [...rare.map((tool) => ({ ...tool, deferred: true })), ...questions];
}

/** They run outside the sandbox, so `--sandbox` leaves them out. Search is a service of the model's provider. */
function webTools({ flags, config }: Project, { mistralApi }: ConfiguredModel, unattended: boolean): Tool[] {
  const tools = flags.sandbox ? [] : [webFetch(), ...(mistralApi ? [webSearch(mistralApi)] : [])];
  // With nobody to ask and no rule to allow them, every call would be denied.
  return tools.filter(({ name }) => !unattended || config.bypass_tool_permissions || config.tools?.[name]);
}

/**
 * Leaves `glob` and `explore` to tool search while there is a shell, which finds files too. Most tasks need neither, and
 * their declarations would go out with every step. A search tool costs as much, so none is added just for them.
 */
export const deferRareHelpers: Capability = {
  open() {
    let given: Offer | undefined;
    let tools: Pick<Offer, "callable" | "shown">;
    return {
      arrange(offer) {
        const { callable, shown } = offer;
        if (callable !== given?.callable || shown !== given.shown) {
          const pays = shown.some(({ name }) => name === "bash") && shown.some(({ deferred }) => deferred);
          const defer = (tool: Tool): Tool =>
            pays && RARE_HELPERS.includes(tool.name) ? { ...tool, deferred: true } : tool;
          tools = { callable: callable.map(defer), shown: shown.map(defer) };
        }
        given = offer;
        return { ...offer, ...tools };
      },
    };
  },
};
