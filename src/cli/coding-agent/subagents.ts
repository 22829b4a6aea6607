import { Agent, type Model, type Sandbox } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { mergeLayers } from "../config/layers.js";
import { activeModel } from "../config/models.js";
import { permissionRules } from "../config/permissions.js";
import type { Profile } from "../config/profiles.js";
import { asToolName } from "../config/tool-names.js";
import type { Selection } from "../project.js";
import { instructionsFor } from "./instructions.js";
import { checkToolNames } from "./misspelt-guards.js";
import { sourcesOf, subagentProfiles, toolFilterOf } from "./tools.js";

const NO_SOURCES = { servers: [], subagents: [] };

/** A subagent that cannot be set up is left out with a warning, and is no error, since the task may never need it. */
export function subagentsOf(parentNow: () => Selection, sandbox: Sandbox): Agent[] {
  const { project } = parentNow();
  return subagentProfiles(project).flatMap((profile) => {
    try {
      return subagentOf(profile, parentNow, sandbox);
    } catch (error) {
      project.warnings.push({ message: `The subagent "${profile.name}" is left out: ${messageOf(error)}` });
      return [];
    }
  });
}

/** A subagent has at most the tools that its parent has now. The parent's rules and hooks reach it through the SDK. */
function subagentOf(profile: Profile, parentNow: () => Selection, sandbox: Sandbox): Agent {
  const { project: parent } = parentNow();
  const { overrides, description } = profile;
  const { baseUrl, apiKeyEnv } = parent.flags;
  const config = mergeLayers(parent.baseConfig, overrides);
  const project = { ...parent, config, profile, flags: { baseUrl, apiKeyEnv } };
  const offers = toolFilterOf(overrides, NO_SOURCES);
  const parentOffers = (tool: string): boolean => toolFilterOf(parentNow().project.config, sourcesOf(parent))(tool);
  return new Agent({
    name: asToolName(profile.name),
    description,
    model: overrides.active_model
      ? activeModel(project, parent.warnings).model
      : following(() => parentNow().model.model),
    instructions: instructionsFor(project, true),
    sandbox,
    toolFilter: (tool) => offers(tool) && parentOffers(tool),
    toolErrors: "show",
    permissions: permissionRules(overrides),
    capabilities: [checkToolNames(() => ({ config: overrides, hooks: [] }), NO_SOURCES)],
  });
}

/** A model that passes everything on to whichever model `current` gives at the time. */
function following(current: () => Model): Model {
  return {
    get id() {
      return current().id;
    },
    get provider() {
      return current().provider;
    },
    get price() {
      return current().price;
    },
    get contextWindow() {
      return current().contextWindow;
    },
    quota: (request) => current().quota?.(request),
    generate: (request, sink) => current().generate(request, sink),
  };
}
