/** The one way to call a tool: validate, hooks, permission, execute, hooks, record. */

import type { ApprovalRequest } from "../../protocol/events.js";
import type { Annotations, TaskOutput } from "../../protocol/record.js";
import { ToolError, ToolResult } from "../../protocol/tool-result.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { copyJson, type Json, type JsonObject } from "../../support/json.js";
import type { Redactor } from "../../support/secrets.js";
import { Parked } from "../../tools/context.js";
import { type Schema, validate } from "../../tools/schemas/schema.js";
import type { Tool } from "../../tools/tool.js";
import { abandonCalls } from "../conversation.js";
import { type HookedCall, runHooks } from "../hooks.js";
import { decide } from "../permissions/permissions.js";
import { DECISIONS } from "../permissions/rules.js";
import { StoreFailure } from "../task-record.js";
import type { Turn } from "../turn.js";
import { promptBlocks } from "../turn-entries.js";
import { CallContext, type CallPlace } from "./call-context.js";
import { type Arguments, asJudged, asShown } from "./judged-arguments.js";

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
  const hasRules = turn.lineage.some(({ setup }) => setup.permissions.length > 0);
  if (tool.permission || (hasRules && !tool.isExemptFromPermissions)) {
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
  const { decision, reason, questions } = await decide(
    policies,
    { tool: tool.name, arguments: json, assessment },
    context,
  );
  if (decision === "allow") return;
  if (decision !== "ask") throw denial(reason);

  const { preview, revision } = assessment;
  const { grants } = options.callbacks;
  const saved = lineage[0]?.setup.savedGrants;
  const { isGranted, open, patterns } = await grants.review(tool.name, json, questions, saved);
  const offer = patterns && { patterns, savable: saved && true };
  const why = open[0]?.reason ?? reason ?? assessment.reason;
  const request = { tool: tool.name, arguments: json, reason: why, preview, revision, ...offer };
  const answer = await context.seekApproval(request as ApprovalRequest, isGranted);
  if (answer.decision !== "allow") throw denial(answer.reason);
  if (answer.scope === "always") await saved?.add(context.approved?.patterns ?? []);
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

/** What a call returned or threw, as the record holds it. */

const MOST_NAMES_SUGGESTED = 40;

export function completed({ value, annotations, images }: ToolResult, secrets: Redactor): TaskOutput {
  try {
    const output: TaskOutput = { status: "completed", value: secrets.toJson(value) };
    if (annotations) output.annotations = secrets.toJson(annotations) as Annotations;
    if (images?.length) output.images = promptBlocks(images).filter((block) => block.type === "image");
    return output;
  } catch (error) {
    throw new LostResult(error);
  }
}

/** The model must know that the tool ran, or it would repeat the side effect. */
export class LostResult extends Error {
  constructor(cause: unknown) {
    super(`The tool ran, but its result was lost: ${messageOf(cause)}`, { cause });
  }
}

class Denial extends ToolError {}

export function denial(reason: string | undefined): Denial {
  return new Denial(reason ? `Permission denied: ${reason}` : "Permission denied.");
}

export function unknownTool(name: string, tools: readonly Tool[]): ToolError {
  const names =
    tools.length <= MOST_NAMES_SUGGESTED ? ` Available: ${tools.map((tool) => tool.name).join(", ") || "none"}.` : "";
  return new ToolError(`There is no tool named ${JSON.stringify(name)}.${names}`);
}

/** The output for an error that ends a call. Rethrows those that leave it open. */
export function failure(error: unknown, { secrets, setup }: Turn, signal: AbortSignal): TaskOutput {
  if (error instanceof Parked || error instanceof StoreFailure) throw error;
  if (signal.aborted) return { status: "canceled" };
  const message = secrets.hide(messageOf(error));
  if (error instanceof Denial || (error instanceof VibeError && error.code === "refusal")) {
    return { status: "failed", error: message, code: "tool_denied" };
  }
  if (error instanceof ToolError) {
    return {
      status: "failed",
      error: message,
      ...(error.annotations && { annotations: secrets.toJson(error.annotations) as Annotations }),
    };
  }
  const annotations = { stack: secrets.hide(process.getBuiltinModule("node:util").inspect(error)) };
  return {
    status: "failed",
    error: message,
    code: error instanceof LostResult ? "result_lost" : "tool_threw",
    ...(setup.toolErrors === "hide" && { hidden: true }),
    annotations,
  };
}
