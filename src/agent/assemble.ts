/** Turns an agent's options into the loop's `Setup`: the one place that knows every capability. */

import { workspaceTools } from "../capabilities/builtins/workspace-tools.js";
import { mcpCapability } from "../capabilities/mcp/index.js";
import { toolingCapabilities } from "../capabilities/programs/index.js";
import { sandboxCapability } from "../capabilities/sandbox/sandbox.js";
import { skillsCapability } from "../capabilities/skills/index.js";
import { type Subagent, subagentsCapability } from "../capabilities/subagents/subagents.js";
import type { Capability } from "../loop/capability.js";
import { checkHooks } from "../loop/hooks.js";
import { checkPriced, DEFAULT_LIMITS, limitsCost } from "../loop/limits.js";
import { type Setup, setupOf } from "../loop/setup.js";
import { modelsOf } from "../models/providers.js";
import { invalidConfig, withDefaults } from "../support/options.js";
import { TOOL_NAME } from "../tools/define.js";
import type { Tool } from "../tools/tool.js";
import type { Agent } from "./agent.js";
import { type AgentOptions, checkAgentOptions, Harness, SLOT_RULES } from "./agent-options.js";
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
  if (limitsCost(limits)) checkPriced([...models, ...handoffs.flatMap((setup) => setup.models)]);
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
