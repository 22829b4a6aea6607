/**
 * Turns an agent's options into the loop's `Setup`. This is the one place that knows every capability.
 *
 * An open session can vary its `Setup` in two ways. `configure` lasts until the session closes and is never stored. A
 * run's settings hold for its whole turn, in any process, so they are stored as far as JSON can hold them.
 */

import { workspaceTools } from "../capabilities/builtins/workspace-tools.js";
import { mcpCapability } from "../capabilities/mcp/index.js";
import { toolingCapabilities } from "../capabilities/programs/index.js";
import { sandboxCapability } from "../capabilities/sandbox/sandbox.js";
import { skillsCapability } from "../capabilities/skills/index.js";
import { type Subagent, subagentsCapability } from "../capabilities/subagents/subagents.js";
import type { Capability } from "../loop/capability.js";
import { checkHooks } from "../loop/hooks.js";
import { checkPriced, DEFAULT_LIMITS, type Limits, limitsCost } from "../loop/limits.js";
import { type Setup, setupOf } from "../loop/setup.js";
import { type ModelChoice, modelsOf } from "../models/providers.js";
import type { StoredSettings } from "../protocol/record.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules, withDefaults } from "../support/options.js";
import { TOOL_NAME } from "../tools/define.js";
import { SCHEMA, type Schema } from "../tools/schema.js";
import type { Tool } from "../tools/tool.js";
import { outputFormat } from "../tools/typed-answer.js";
import type { Agent } from "./agent.js";
import { type AgentOptions, checkAgentOptions, Harness, LIMIT_RULES, SLOT_RULES } from "./agent-options.js";
import { checkHandoffs, successorOf, transferTool } from "./handoffs.js";

export function assemble(options: AgentOptions): Setup {
  checkAgentOptions(options);
  const slots = Object.entries(options).filter(([name]) => name in SLOT_RULES);
  const harness = new Harness(Object.fromEntries(slots), options.harness);
  const { hooks } = harness;
  const specialists = [...new Set(options.handoffs)];
  if (specialists.length > 0) checkHandoffs(options, specialists);
  const handoffs = specialists.map(({ setup }) => setup);
  const tools = [...harness.tools, ...specialists.map(({ setup, description }) => transferTool(setup, description))];
  hooks.forEach(checkHooks);
  checkToolNames(tools, harness);
  const limits = withDefaults(DEFAULT_LIMITS, options.limits);
  const models = modelsOf(options.model);
  const budgets = limits.budget ? [limits.budget] : [];
  if (limitsCost(limits, budgets)) checkPriced([...models, ...handoffs.flatMap((setup) => setup.models)]);
  const capabilities = capabilitiesOf(harness, options);
  const declared = capabilities.flatMap(({ agents = {} }) => Object.entries(agents));
  const nestedAgents = new Map(declared.map(([toolName, agent]) => [toolName, setupOf(agent)]));
  const others = [...nestedAgents.values(), ...handoffs];
  return {
    name: options.name,
    models,
    instructions: options.instructions ?? "",
    successors: new Map(specialists.map((agent) => [agent.name as string, successorOf(agent)])),
    tools,
    toolChoice: options.toolChoice,
    toolFilter: options.toolFilter,
    familyTools: [...tools, ...others.flatMap(({ familyTools }) => familyTools)],
    nestedAgents,
    capabilities,
    hooks,
    permissions: harness.policies,
    savedGrants: options.savedGrants,
    inputs: [
      ...new Set([options, ...tools, ...hooks, ...capabilities, ...others].flatMap((part) => part.inputs ?? [])),
    ],
    secretEnvVars: [
      ...new Set([
        "MISTRAL_API_KEY",
        ...[...models, ...tools, ...capabilities, ...others].flatMap((part) => part.secretEnvVars ?? []),
      ]),
    ],
    limits,
    budgets,
    outputSchema: options.outputSchema,
    toolErrors: options.toolErrors ?? "hide",
    compaction: { ...options.compaction, automatic: options.compaction !== false },
    telemetry: options.telemetry === true ? {} : options.telemetry || undefined,
  };
}

function capabilitiesOf(harness: Harness, options: AgentOptions): Capability[] {
  const { tools, sandbox, skills, mcps, connectors, subagents } = harness;
  const capabilities = [...harness.capabilities];
  if (sandbox) capabilities.push(sandboxCapability(sandbox, workspaceTools));
  if (skills.length > 0) capabilities.push(skillsCapability(skills));
  if (subagents.length > 0) capabilities.push(subagentsCapability(subagents.map(asSubagent)));
  if (Object.keys(mcps).length + connectors.length > 0) capabilities.push(mcpCapability(mcps, connectors));
  const mayNeedSearch = capabilities.length > 0 || tools.length > FEW_TOOLS || tools.some((tool) => tool.deferred);
  return [...capabilities, ...toolingCapabilities(options, mayNeedSearch)];
}

/** An agent with more tools than this may need tool search. */
const FEW_TOOLS = 20;

function asSubagent(agent: Agent): Subagent {
  const { name, description } = agent;
  const { outputSchema } = agent.setup;
  if (name && description && TOOL_NAME.test(name)) return { name, description, outputSchema, agent };
  throw invalidConfig(
    "A subagent needs a description, and a name of letters, digits, underscores and dashes: they make its tool.",
  );
}

function checkToolNames(tools: readonly Tool[], { subagents, skills }: Harness): void {
  const names = new Set(skills.length > 0 ? ["skill"] : []);
  for (const { name } of [...tools, ...subagents]) {
    if (name === undefined) continue;
    if (names.has(name)) throw invalidConfig(`Two tools are named "${name}". Rename one.`);
    names.add(name);
  }
}

const SETTING_NAMES = ["model", "instructions", "tools", "toolFilter", "permissions", "compaction"] as const;

/** The options of an agent that can change in the middle of a session, since nothing is opened for them. */
export type SessionSettings = { [Name in (typeof SETTING_NAMES)[number]]?: AgentOptions[Name] | undefined };

export type Assembled = { options: Readonly<AgentOptions>; setup: Setup };

/** Applies `configure`. The session keeps the capabilities that it has open and the inputs that it has checked. */
export function reassemble({ options: before, setup }: Assembled, changes: SessionSettings): Assembled {
  checkOptions("configure", changes, Object.fromEntries(SETTING_NAMES.map((name) => [name, is.ANYTHING])));
  const options = withDefaults(before, changes) as AgentOptions;
  const changed = assemble(options);
  const added = changed.inputs.find((input) => !setup.inputs.includes(input));
  if (added)
    throw invalidConfig(`configure cannot add the session input "${added.name}". List it in the agent's inputs.`);
  // The open capabilities stay. Only tool search can be new, if there are more tools now, and it is last in the list.
  const capabilities = [...setup.capabilities, ...changed.capabilities.slice(setup.capabilities.length)];
  return { options, setup: { ...changed, capabilities, inputs: setup.inputs } };
}

/**
 * What one run can set in place of the agent's options.
 *
 * A blocking session or a workflow takes only ids, numbers and plain JSON Schema. When the turn is resumed or retried,
 * new settings are laid over these.
 *
 * After the session has been reopened, they come from the record. `outputSchema` is then its JSON Schema, without
 * refinements or transforms, unless you give it again. A model object or a `Budget` that is not the agent's must be
 * given again: until then the call rejects with `invalid_config`, and the turn is untouched.
 *
 * A `model` that a `beforeModel` hook returns is read in the same way as the one here.
 */
export interface RunSettings<OutputSchema = unknown> {
  /** A string is the id of one of the agent's models, or else of Mistral's. Subagents keep their own. */
  model?: ModelChoice | undefined;
  /** Each replaces the agent's limit of that name, except a `budget`: the run draws on the agent's too. */
  limits?: Limits | undefined;
  outputSchema?: (OutputSchema & Schema) | undefined;
}

export const SETTING_RULES: Rules<RunSettings> = { model: is.ANYTHING, limits: is.OBJECT, outputSchema: SCHEMA };

/** A turn's settings as they were given, as the loop uses them, and as the record holds them. */
type Applied = { settings: RunSettings; setup: Setup; stored: StoredSettings };

/**
 * Lays `given` over the turn's earlier settings: `remembered` if the turn began in this process, or else `stored`. If
 * the turn had a model object or a budget, which cannot be stored, this throws unless they are given again.
 */
export async function applySettings(
  base: Setup,
  given: RunSettings = {},
  stored: StoredSettings = {},
  remembered?: RunSettings,
): Promise<Applied> {
  if (given.limits) checkOptions("limits", given.limits, LIMIT_RULES);
  const earlier = remembered ?? fromStored(stored);
  const settings = { ...withDefaults(earlier, given), limits: withDefaults(earlier.limits ?? {}, given.limits) };
  const missing = stored.unstored?.find((name) => !(name === "model" ? settings.model : settings.limits.budget));
  if (missing)
    throw invalidConfig(`This turn's run had its own ${missing}, which cannot be stored. Give it again to go on.`);

  const setup: Setup = {
    ...base,
    models: modelsOf(settings.model ?? base.models, base.models),
    hasRunModel: settings.model !== undefined,
    limits: withDefaults(base.limits, settings.limits),
    budgets: base.budgets.concat(settings.limits.budget ?? []),
    outputSchema: settings.outputSchema ?? base.outputSchema,
  };
  if (limitsCost(setup.limits, setup.budgets)) checkPriced(setup.models);
  const keys = setup.models.flatMap((model) => model.secretEnvVars ?? []);
  return {
    settings,
    setup: { ...setup, secretEnvVars: [...base.secretEnvVars, ...keys] },
    stored: await toStored(settings, base),
  };
}

async function toStored(
  { model, limits: { budget, ...limits } = {}, outputSchema }: RunSettings,
  base: Setup,
): Promise<StoredSettings> {
  const stored: StoredSettings = {};
  const unstored: StoredSettings["unstored"] = budget && budget !== base.limits.budget ? ["limits.budget"] : [];
  if (model !== undefined) {
    const choices = [model].flat();
    const isNamed = choices.every(
      (each) => typeof each === "string" || each === base.models.find(({ id }) => id === each.id),
    );
    if (isNamed) stored.model = choices.map((each) => (typeof each === "string" ? each : each.id));
    else unstored.push("model");
  }
  // JSON has no infinity, and writes null for it.
  if (Object.keys(limits).length > 0) stored.limits = JSON.parse(JSON.stringify(limits));
  if (outputSchema) stored.output_schema = (await outputFormat(outputSchema)).schema;
  return unstored.length > 0 ? { ...stored, unstored } : stored;
}

function fromStored({ model, limits = {}, output_schema }: StoredSettings): RunSettings {
  const numbers = Object.entries(limits).map(([name, limit]) => [name, limit ?? Number.POSITIVE_INFINITY]);
  return { model, limits: Object.fromEntries(numbers), outputSchema: output_schema };
}
