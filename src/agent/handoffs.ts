/** Handoffs: the tools that pass a conversation on, and what a specialist keeps of the agent before it. */

import type { Sandbox } from "../capabilities/sandbox/sandbox.js";
import { runHooks } from "../loop/hooks.js";
import type { DEFAULT_LIMITS, Limits } from "../loop/limits.js";
import type { Setup } from "../loop/setup.js";
import { lastOpening, promptOf } from "../protocol/history.js";
import { memoized } from "../support/json.js";
import { invalidConfig } from "../support/options.js";
import { TOOL_NAME, tool } from "../tools/define.js";
import type { Tool } from "../tools/tool.js";
import type { Agent } from "./agent.js";
import type { AgentOptions } from "./agent-options.js";

const PREFIX = "transfer_to_";
const HAND_BACK = "transfer_back";
const NO_ARGUMENTS = { type: "object", properties: {} };

function canNameTransfer(name: string | undefined): name is string {
  return name !== undefined && TOOL_NAME.test(PREFIX + name);
}

/** The tool that hands the conversation to `specialist`, unless its `beforeTurn` hooks refuse the turn's prompt. */
export function transferTool({ name, hooks }: Setup, description = ""): Tool {
  const transfer = tool({
    name: PREFIX + name,
    description: `Hand the conversation over to ${name}. ${description}`.trimEnd(),
    inputSchema: NO_ARGUMENTS,
    access: "direct",
    idempotent: true,
    async execute(_, context) {
      const prompt = promptOf(lastOpening(context.history)?.payload.content ?? []);
      await runHooks(hooks, "beforeTurn", { prompt, source: "handoff" }, context);
      return `Transferred. From here on, the assistant is ${name}.`;
    },
  });
  return { ...transfer, handsTo: { agent: name as string } };
}

function handBackTool({ name }: Setup): Tool {
  const transfer = tool({
    name: canNameTransfer(name) ? PREFIX + name : HAND_BACK,
    aliases: [HAND_BACK],
    description: "Hand the conversation back, if the user needs something that is not yours to handle.",
    inputSchema: NO_ARGUMENTS,
    access: "direct",
    idempotent: true,
    execute: () => `Transferred back to ${name ?? "the earlier assistant"}.`,
  });
  return { ...transfer, handsTo: "back" };
}

/** Gives a specialist's setup as it is after a handoff. The same `from` always gives the same object. */
export function successorOf({ setup, options }: Agent): (from: Setup) => Setup {
  return memoized((from) => takeOver(setup, from, options.limits));
}

/** A specialist brings its model, instructions and tools. The earlier agent's hooks, rules and limits still hold. */
function takeOver(own: Setup, from: Setup, limits: Limits = {}): Setup {
  return {
    ...own,
    models: from.hasRunModel ? from.models : own.models,
    hasRunModel: from.hasRunModel,
    tools: [...own.tools, handBackTool(from)],
    familyTools: from.familyTools,
    // The earlier agent's hooks come last, so that they see what the specialist's hooks have changed.
    hooks: [...own.hooks.filter((hooks) => !from.hooks.includes(hooks)), ...from.hooks],
    savedGrants: from.savedGrants,
    limits: stricter(from.limits, limits),
    outputSchema: from.outputSchema ?? own.outputSchema,
    compaction: {
      ...from.compaction,
      ...own.compaction,
      automatic: from.compaction.automatic && own.compaction.automatic,
    },
    telemetry: from.telemetry,
  };
}

/** The lower of each limit. Only those that the specialist was given count, so a raised limit stays raised. */
function stricter(limits: Setup["limits"], { budget: _, ...own }: Limits): Setup["limits"] {
  const result = { ...limits };
  for (const [name, limit] of Object.entries(own) as [keyof typeof DEFAULT_LIMITS, number | undefined][]) {
    if (limit !== undefined) result[name] = Math.min(limit, result[name] ?? limit);
  }
  return result;
}

export function checkHandoffs(options: AgentOptions, specialists: readonly Agent[]): void {
  for (const { name, setup } of specialists) {
    if (!canNameTransfer(name))
      throw invalidConfig("An agent in handoffs needs a name of up to 52 letters, digits, underscores and dashes.");
    if (name === options.name)
      throw invalidConfig(`An agent and one of its handoffs are both named "${name}". Rename one.`);
    if (options.outputSchema && setup.outputSchema && options.outputSchema !== setup.outputSchema)
      throw invalidConfig(`The outputSchema of an agent holds after a handoff, so "${name}" cannot have another.`);
  }
  // A record has room for the location of only one workspace.
  if (sandboxesOpenedBy(options, undefined) > 1)
    throw invalidConfig(
      "Agents that share a conversation share one sandbox. Give the same one to the first agent too.",
    );
}

function sandboxesOpenedBy(options: AgentOptions, inherited: Sandbox | undefined): number {
  const sandbox = options.sandbox ?? options.harness?.sandbox ?? inherited;
  const below = (options.handoffs ?? []).map((agent) => sandboxesOpenedBy(agent.options, sandbox));
  return below.reduce((sum, count) => sum + count, sandbox === inherited ? 0 : 1);
}
