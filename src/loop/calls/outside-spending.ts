import { NO_USAGE, usageOf } from "../../protocol/history.js";
import type { StateEntry, Usage } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { messageOf } from "../../support/errors.js";
import { stateEntry } from "../task-record.js";
import type { CallContext } from "./call-context.js";

/** Counts what a call used outside this process. `entry` carries it in the call's history, where a subagent's is too. */
export function charge(usage: Usage, entry: StateEntry, { turn, record }: CallContext): void {
  record.add({ ...entry, annotations: { usage } });
  turn.charge(usage);
}

/** Charges the part of a running total that is not counted yet, and stops the call at a limit. */
export function chargeUpTo(spent: Usage, context: CallContext): void {
  const { turn, record } = context;
  const counted = usageOf(record.history);
  const usage: Usage = { ...NO_USAGE };
  // Another server's figures may be missing.
  for (const name of Object.keys(usage) as (keyof Usage)[])
    usage[name] = Math.max((spent[name] ?? 0) - (counted[name] ?? 0), 0) || 0;
  if (usage.total_tokens === 0 && usage.cost_usd === 0) return;

  // An unknown cost would make the total unknown, and so lift the limit.
  const isCostLimited = turn.lineage.some(({ setup }) => setup.limits.maxCostUsd !== undefined);
  if (spent.cost_usd === null && !isCostLimited) usage.cost_usd = null;
  charge(usage, stateEntry("agent.usage", null), context);

  if (spent.cost_usd === null && isCostLimited)
    throw new ToolError("The call was stopped: limits.maxCostUsd needs the price of its model, which is unknown.");
  try {
    turn.checkSpending();
  } catch (error) {
    throw new ToolError(`The call was stopped. ${messageOf(error)}`);
  }
}
