/** Handoffs: which agent has the conversation is read off the record, and the loop goes on with that agent's setup. */

import { lastOpening, promptOf } from "../protocol/history.js";
import { TOOL_NAME, type Tool, tool } from "../tools/tool.js";
import { runHooks } from "./hooks.js";
import { DEFAULT_LIMITS, type Setup } from "./setup.js";

const PREFIX = "transfer_to_";
const HAND_BACK = "transfer_back";
const NO_ARGUMENTS = { type: "object", properties: {} };

export function canNameTransfer(name: string | undefined): name is string {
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

const merged = new WeakMap<Setup, Map<string, Setup>>();

/**
 * The setups of the agents along `route`, from `first` to the one that speaks. It stops short of a specialist that no
 * longer exists, so a stored conversation falls back to the agent that handed it over.
 */
export function setupsAlong(first: Setup, route: readonly string[]): Setup[] {
  const setups = [first];
  let from = first;
  for (const name of route) {
    const specialist = from.handoffs.find((each) => each.name === name);
    if (!specialist) break;
    const known = merged.get(from) ?? new Map<string, Setup>();
    merged.set(from, known);
    from = known.get(name) ?? takeOver(specialist, from);
    known.set(name, from);
    setups.push(from);
  }
  return setups;
}

/** A specialist brings its model, instructions and tools. What restricted the agent before it still holds. */
function takeOver(own: Setup, from: Setup): Setup {
  return {
    ...own,
    models: from.hasRunModel ? from.models : own.models,
    hasRunModel: from.hasRunModel,
    tools: [...own.tools, handBackTool(from)],
    familyTools: from.familyTools,
    // Those of the agent before it come last, so that they see what the specialist's hooks have changed.
    hooks: [...own.hooks.filter((hooks) => !from.hooks.includes(hooks)), ...from.hooks],
    savedGrants: from.savedGrants,
    limits: stricter(from.limits, own.limits),
    ownBudget: own.limits.budget,
    outputSchema: from.outputSchema ?? own.outputSchema,
    compaction: {
      ...from.compaction,
      ...own.compaction,
      automatic: from.compaction.automatic && own.compaction.automatic,
    },
    telemetry: from.telemetry,
  };
}

/** A default of the specialist's does not undo a limit that was raised. */
function stricter(limits: Setup["limits"], { budget, ...own }: Setup["limits"]): Setup["limits"] {
  const result = { ...limits, budget: limits.budget ?? budget };
  for (const [name, limit] of Object.entries(own) as [keyof typeof DEFAULT_LIMITS, number][]) {
    if (limit !== DEFAULT_LIMITS[name]) result[name] = Math.min(limit, result[name] ?? limit);
  }
  return result;
}
