/** The one way to call a tool: validate, hooks, permission, execute, hooks, record. */

import type { ApprovalRequest } from "../../protocol/events.js";
import type { TaskOutput } from "../../protocol/record.js";
import { ToolError, ToolResult } from "../../protocol/tool-result.js";
import { VibeError } from "../../support/errors.js";
import type { Json, JsonObject } from "../../support/json.js";
import { copyJson } from "../../support/json.js";
import { type Schema, validate } from "../../tools/schemas/schema.js";
import type { Tool } from "../../tools/tool.js";
import { Parked } from "../callbacks.js";
import { type HookedCall, runHooks } from "../hooks.js";
import { DECISIONS } from "../permissions/permission-rules.js";
import { decide } from "../permissions/permissions.js";
import { abandonCalls } from "./abandon.js";
import { CallContext, type CallPlace } from "./call-context.js";
import { type Arguments, asJudged, asShown } from "./judged-arguments.js";
import { completed, denial, failure, LostResult, unknownTool } from "./tool-output.js";

/** Takes the call whose result entry is at `index` to its end, or throws `Parked` and leaves it open. */
export function callTool(place: CallPlace, index: number): Promise<void> {
  const { tracing } = place.turn;
  return tracing ? tracing.call(place, index, () => finishCall(place, index)) : finishCall(place, index);
}

async function finishCall(place: CallPlace, index: number): Promise<void> {
  const { record, turn, signal } = place;
  let output: TaskOutput;
  try {
    output = await produceOutput(place, index);
  } catch (error) {
    output = failure(error, turn, signal);
  }
  const { history } = record.result(index).payload.state;
  const leftOpen = history.some((entry) => entry.generation_status === "generating");
  if (leftOpen && record.writable) abandonCalls(history, turn.options.conversation);
  record.settle(index, output);
  if (leftOpen) turn.options.callbacks.withdrawCancelled();
  await record.journal.commit();
}

async function produceOutput(place: CallPlace, index: number): Promise<TaskOutput> {
  const { record, turn, tools } = place;
  const { payload, annotations } = record.call(index);
  const tool =
    tools.find(({ name }) => name === payload.name) ?? tools.find(({ aliases }) => aliases?.includes(payload.name));
  if (record.result(index).annotations?.started_at && !tool?.idempotent) return { status: "canceled" };
  if (annotations?.defect) throw new ToolError(annotations.defect);
  if (!tool) throw unknownTool(payload.name, tools);

  const context = new CallContext(place, index, tool);
  // Hooks and tools get a copy, so that changing it in place cannot change the record.
  let call: HookedCall = { id: payload.id, name: tool.name, arguments: copyJson(payload.input as JsonObject) };
  if (tool.repairArguments) call.arguments = tool.repairArguments(call.arguments);
  let args = await checked(tool.inputSchema, call.arguments, "Invalid arguments");
  if (turn.toolHooks.length > 0) {
    call = await runHooks(turn.toolHooks, "beforeTool", call, context);
    args = await checked(tool.inputSchema, call.arguments, "Invalid arguments after a hook");
  }
  if (tool.permission || turn.lineage.some(({ setup }) => setup.permissions.length > 0)) {
    let judged: Arguments = { given: call.arguments, parsed: args };
    const shown = context.argumentsShown;
    if (shown !== undefined)
      judged = await asShown(judged, { input: payload.input, shown }, tool.inputSchema, turn.secrets);
    args = judged.parsed;
    await permit(tool, asJudged(judged), args, context);
  }

  const output = await place.slots.run(() => execute(tool, args, context));
  if (turn.toolHooks.length === 0 || output.status === "canceled") return output;
  const hooked = await runHooks(turn.toolHooks, "afterTool", { ...call, output }, context).catch((error: unknown) => {
    throw error instanceof VibeError && error.code === "refusal" ? error : new LostResult(error);
  });
  if (hooked.output === output || hooked.output.status !== "completed") return output;
  return completed(new ToolResult(hooked.output), turn.secrets);
}

async function permit(tool: Tool, json: Json, args: unknown, context: CallContext): Promise<void> {
  const { lineage, options } = context.turn;
  const own =
    typeof tool.permission === "function" ? await tool.permission(args, context) : (tool.permission ?? "allow");
  const assessment = typeof own === "string" ? { decision: own } : own;

  if (!DECISIONS.includes(assessment?.decision))
    throw new TypeError(`The permission of ${tool.name} must return "allow", "ask" or "deny".`);
  const policies = lineage.map(({ setup }) => setup.permissions);
  const { decision, reason } = await decide(policies, { tool: tool.name, arguments: json, assessment }, context);
  if (decision === "allow") return;
  if (decision !== "ask") throw denial(reason);

  const { preview, revision } = assessment;
  const request = { tool: tool.name, arguments: json, reason: reason ?? assessment.reason, preview, revision };
  const answer = await context.seekApproval(
    request as ApprovalRequest,
    options.callbacks.grants.covers(tool.name, json),
  );
  if (answer.decision !== "allow") throw denial(answer.reason);
}

async function execute(tool: Tool, args: unknown, context: CallContext): Promise<TaskOutput> {
  const { turn, record, signal } = context.place;
  signal.throwIfAborted();
  record.annotate(context.index, { started_at: Date.now() });
  try {
    await record.journal.commit();
    signal.throwIfAborted();
    const returned = await context.within(tool.timeoutMs, () => tool.execute(args, context));
    if (returned instanceof ToolError) throw returned;
    const result = returned instanceof ToolResult ? returned : new ToolResult({ value: returned });
    if (tool.outputSchema) await checked(tool.outputSchema, result.value, "The tool ran, but its result is invalid");
    return completed(result, turn.secrets);
  } catch (error) {
    // The tool's code is known not to be running, so a later run may start it again.
    if (error instanceof Parked || (!context.entered && record.writable))
      record.annotate(context.index, { started_at: null });
    return failure(error, turn, signal);
  }
}

async function checked(schema: Schema, value: unknown, complaint: string): Promise<unknown> {
  const result = await validate(schema, value);
  if (result.problem !== undefined) throw new ToolError(`${complaint}: ${result.problem}`);
  return result.value;
}
