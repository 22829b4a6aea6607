/** Builds the coding agent that a project describes. */

import { join } from "node:path";
import {
  Agent,
  type Checkpoints,
  checkpoints,
  type Hooks,
  type JsonSchema,
  type SessionSettings,
  type SkillDefinition,
} from "../../index.js";
import { keyVariablesOf } from "../config/keys.js";
import { askBeforeChanges, denyChanges, permissionRules } from "../config/permissions.js";
import { FolderGrants } from "../config/saved-grants.js";
import { isHeadless } from "../flags.js";
import { configError, report } from "../problems.js";
import type { Project, Selection } from "../project.js";
import { commandHooks } from "./command-hooks.js";
import { instructionsFor, promptNamed } from "./instructions.js";
import { checkToolNames } from "./misspelt-guards.js";
import { nestedGuidance } from "./nested-guidance.js";
import { controllingPaths, sandboxOf } from "./sandbox.js";
import { subagentsOf } from "./subagents.js";
import {
  deferRareHelpers,
  hasTools,
  ownTools,
  sourcesOf,
  subagentProfiles,
  toolFilterOf,
  type UserReach,
} from "./tools.js";

export interface AgentExtras {
  hooks?: readonly Hooks[] | undefined;
  /** Records what the tools change, for `/rewind` and `/diff`. */
  checkpoints?: Checkpoints | undefined;
  outputSchema?: JsonSchema | undefined;
  /** What the user can be asked. Tools that need more than that are left out. Default: `anything`. */
  userAnswers?: UserReach | undefined;
  /** Gets what the user's hooks have to say. Default: standard error. */
  notify?: ((message: string) => void) | undefined;
  /** Called in a turn, once the tools that the flags and the settings name have been accepted. */
  onToolsChecked?: (() => void) | undefined;
}

/**
 * Starts nothing: MCP servers and sandboxes start with a session's first turn.
 *
 * `current` is called again later, so that subagents follow when the session's model or profile changes.
 */
export function createAgent(current: () => Selection, extras: AgentExtras = {}): Agent {
  const { project } = current();
  const { flags, trust } = project;
  const { notify = (message) => report("Warning", message) } = extras;
  const sources = sourcesOf(project);
  // Nobody is there to stop an unattended run.
  const defaultSteps = isHeadless(flags) ? 500 : Infinity;
  const sandbox = sandboxOf(project);
  const commands = project.hooks.length > 0 ? [commandHooks(project, sources, notify)] : [];

  return new Agent({
    ...settingsOf(current(), extras),
    name: "vibe",
    description: "A coding agent.",
    ...(hasTools(project) && {
      sandbox,
      mcps: project.mcps,
      skills: offeredSkills(project),
      subagents: subagentsOf(current, sandbox),
    }),
    toolErrors: "show",
    hooks: [
      ...(extras.hooks ?? []),
      ...(trust.state === "trusted" ? [nestedGuidance(project)] : []),
      ...commands.map(({ hooks }) => hooks),
    ],
    capabilities: [
      { secretEnvVars: keyVariablesOf(project), open: () => ({}) },
      checkToolNames(() => current().project, sources, hasTools(project) ? notify : undefined, extras.onToolsChecked),
      deferRareHelpers,
      ...commands.map(({ capability }) => capability),
      ...(extras.checkpoints ? [extras.checkpoints] : []),
    ],
    limits: { maxSteps: flags.maxTurns ?? defaultSteps, maxCostUsd: flags.maxPrice, maxTokens: flags.maxTokens },
    outputSchema: extras.outputSchema,
    store: project.store,
    savedGrants: new FolderGrants(project),
  });
}

/** The part of the agent that an open session can change. */
export function settingsOf({ project, model }: Selection, { userAnswers = "anything" }: AgentExtras) {
  const { config, flags, profile } = project;
  if (flags.maxPrice !== undefined && !model.model.price) {
    const remedy = "Set its input_price and output_price, or use --max-tokens.";
    throw configError(`--max-price needs the price of ${model.alias}, which is unknown. ${remedy}`);
  }
  const sources = sourcesOf(project);
  return {
    model: model.model,
    instructions: instructionsFor(project, hasTools(project)),
    tools: hasTools(project) ? ownTools(project, model, userAnswers) : [],
    toolFilter: toolFilterOf(config, sources),
    permissions: [
      ...(profile.readsOnly ? [denyChanges(sources.subagents)] : []),
      ...permissionRules(config, {
        acceptsEdits: profile.acceptsEdits,
        subagents: sources.subagents,
        guarded: controllingPaths(project),
      }),
      // Only the flag, given on this run, says that tools may run unasked.
      ...(config.sandbox?.enabled && flags.sandbox !== true ? [askBeforeChanges] : []),
    ],
    compaction: model.compactAt !== 0 && {
      threshold: model.compactAt,
      prompt: promptNamed(project, config.compaction_prompt_id, "compact"),
    },
  } satisfies SessionSettings;
}

/** Whether the two projects' agents differ only in `settingsOf`, so that an open session can switch between them. */
export function differOnlyInSettings(first: Project, second: Project): boolean {
  const restOf = (project: Project): string => {
    const { config, mcps, hooks, trust } = project;
    const helpers = [offeredSkills(project), subagentProfiles(project)];
    const keys = keyVariablesOf(project);
    return JSON.stringify([hasTools(project), config.sandbox, mcps, hooks, trust.folders, keys, helpers]);
  };
  return restOf(first) === restOf(second);
}

/** None if the `skill` tool is disabled, so that the system prompt lists no skill that cannot be loaded. */
function offeredSkills(project: Project): readonly SkillDefinition[] {
  return toolFilterOf(project.config, sourcesOf(project))("skill") ? project.skills : [];
}

/** What `/rewind` and `/diff` read. A user who keeps no sessions gets no copies of their files either. */
export function checkpointsOf(project: Project): Checkpoints | undefined {
  const { cwd, addedFolders, home, sessionFolder, keepsSessions } = project;
  if (!keepsSessions) return undefined;
  const folder = join(sessionFolder, "..", "checkpoints");
  return checkpoints({ root: cwd, extraRoots: addedFolders, folder, exclude: [home, sessionFolder] });
}
