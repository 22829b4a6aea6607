/** The one way to call a tool: repair, validate, hooks, permission, execute, hooks, record. */

import type { ApprovalRequest, Callback } from "../../protocol/events.js";
import { checkedImages } from "../../protocol/prompt.js";
import type { Annotations, TaskOutput } from "../../protocol/record.js";
import { ToolError, ToolResult } from "../../protocol/tool-result.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { copyJson, type Json, type JsonObject, sameJson } from "../../support/json.js";
import type { Redactor } from "../../support/secrets.js";
import { declarationOf } from "../../tools/define.js";
import { describeArguments, repairArguments } from "../../tools/repair.js";
import { type Schema, validate } from "../../tools/schema.js";
import { type Assessment, Parked, type Tool } from "../../tools/tool.js";
import { hadRolesFor } from "../callbacks.js";
import type { Provision } from "../capability.js";
import { refuseCutArguments } from "../context/pointers.js";
import { abandonCalls, type Conversation } from "../conversation.js";
import { screenReason } from "../guardrails.js";
import { type HookedCall, runHooks } from "../hooks.js";
import { readAssessment } from "../permissions/permissions.js";
import { redactJson } from "../redaction.js";
import { StoreFailure } from "../task-record.js";
import type { Turn } from "../turn.js";
import {
  type Arguments,
  allowanceOf,
  applyEdit,
  argumentsShown,
  asJudged,
  askApprover,
  asShown,
  finalAnswerTo,
  unseenChange,
  withdrawQuestions,
} from "./approval.js";
import { CallContext, type CallPlace, Denial } from "./call-context.js";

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
  // Images are for a model, and no model reads the result of a call that a tool has made.
  if (record !== turn.record && output.status === "completed") delete output.images;
  const { history } = record.result(index).payload.state;
  const leftOpen = history.some((entry) => entry.generation_status === "generating");
  if (leftOpen && record.writable) abandonCalls(history, turn.conversation);
  record.settle(index, withRedactedCopy(output, turn));
  if (leftOpen) turn.callbacks.withdrawCancelled();
  await record.journal.commit();
}

/** The model and programs need the whole result, so the redacted copy for a server's users is stored beside it. */
function withRedactedCopy(output: TaskOutput, { redactions }: Turn): TaskOutput {
  if (redactions.length === 0 || (output.status !== "completed" && output.status !== "failed")) return output;
  const [field, content] = output.status === "completed" ? ["value", output.value] : ["error", output.error];
  const redacted = redactJson([content, (output.annotations ?? {}) as Json], redactions) as Json[] | undefined;
  if (!redacted) return output;
  const redacted_output = { [field]: redacted[0], annotations: redacted[1] } as Json;
  return { ...output, annotations: { ...output.annotations, redacted_output } };
}

async function produceOutput(place: CallPlace, index: number): Promise<TaskOutput> {
  const { record, turn, tools } = place;
  const { payload, annotations } = record.call(index);
  const tool = tools.find(({ name }) => name === payload.name);
  // The tool was running when its process died, and it is not safe to run again.
  if (record.result(index).annotations?.started_at && !tool?.idempotent) return { status: "canceled" };
  if (annotations?.defect) throw new ToolError(annotations.defect);
  if (!tool) throw unknownTool(payload.name, tools);
  if (turn.host.hold?.()) await whileHeld(place);
  if (tool.onAbandon) record.annotate(index, { abandonable: true });

  const context = new CallContext(place, index, tool);
  // Hooks and tools get a copy, so that changing it in place cannot change the record.
  const made = await repairArguments(tool, copyJson(payload.input as JsonObject));
  if (tool.expires) refuseCutArguments(made);
  const needsChecks = turn.toolHooks.length > 0 || needsPermissionCheck(context);
  const args = await (needsChecks ? clearToRun(made, context) : parse(tool, made, "Invalid arguments"));
  const output = await place.slots.run(() => execute(tool, args.parsed, context));
  if (turn.toolHooks.length === 0 || output.status === "canceled") return output;

  const call = { id: payload.id, name: tool.name, arguments: args.given, output };
  const hooked = await runHooks(turn.toolHooks, "afterTool", call, context).catch((error: unknown) => {
    throw error instanceof VibeError && error.code === "refusal" ? error : new LostResult(error);
  });
  if (hooked.output === output) return output;
  if (hooked.output.status === "completed") return completed(hooked.output, turn.secrets);
  return turn.secrets.toJson(hooked.output) as TaskOutput;
}

/** Waits while the host holds calls back, as a server does when a chat's last reader has hung up. */
async function whileHeld({ turn: { host }, record, signal }: CallPlace): Promise<void> {
  // Readers in other processes see the call once it is stored.
  await record.journal.commit();
  while (host.hold?.()) await host.hold();
  signal.throwIfAborted();
}

/** Whether a rule, the tool itself or an answer that is already in the record could deny the call or make it ask. */
function needsPermissionCheck({ tool, turn, nestedHistory }: CallContext): boolean {
  if (tool.permission || tool.approver || nestedHistory.length > 0) return true;
  return !tool.isExemptFromPermissions && turn.conversation.policies.some((policies) => policies.length > 0);
}

/** Notes an approver's edit. The redacted copy for a server's users follows it, even if nothing is left to redact. */
function recordEdit(edited_arguments: JsonObject, { turn, place: { record }, index }: CallContext): void {
  const hadCopy = record.history[index]?.annotations?.redacted_input !== undefined;
  const redacted_input = redactJson(edited_arguments, turn.redactions) ?? (hadCopy ? edited_arguments : undefined);
  record.annotate(index, redacted_input ? { edited_arguments, redacted_input } : { edited_arguments });
}

/**
 * Checks a call with its schema, the hooks, the permissions and, if they ask, the approver. Returns the arguments to
 * run with. A denial or an edit can arrive during any of this, and makes it start again.
 */
async function clearToRun(byModel: JsonObject, context: CallContext): Promise<Arguments> {
  const { tool, turn } = context;
  if (!needsPermissionCheck(context)) return (await parseAndHook(byModel, context)).args;

  for (;;) {
    const final = finalAnswerTo(context);
    if (final?.decision === "deny") throw new Denial(await screenReason(turn, final.reason));
    const made = final ? await edited(byModel, final.request.arguments, final.arguments, tool) : byModel;
    if (final && !sameJson(made, byModel)) recordEdit(copyJson(made), context);

    let { args, beforeHooks } = await parseAndHook(made, context);
    const shown = argumentsShown(context);
    if (shown) args = await asShown(args, { made, shown }, tool.inputSchema, turn.secrets);
    if (beforeHooks) await refuseIfDeniedAsMade(beforeHooks, context);
    const call = { tool: tool.name, arguments: asJudged(args), assessment: await assess(args, context) };
    const { mustAsk, request } = await context.judge(call);
    // A denial or an edit may have arrived during the checks above.
    if (finalAnswerTo(context)?.index !== final?.index) continue;

    // An edit must not turn a call that its editor may approve into one that they may not.
    if (final && !hadRolesFor(request, final.request))
      throw new Denial(`As edited, the call needs approval by ${request.roles?.join(" and ")}. Make it again to ask.`);
    const unseen = final && beforeHooks && unseenChange(final, made, args, turn.secrets);
    if (unseen) throw new Denial(`A hook changed "${unseen}" after the approver's edit. Make the call again to ask.`);
    if (!final && mustAsk && !allowanceOf(context, request)) {
      await askApprover(context, request, editSchema(byModel, request.arguments, tool));
      if (finalAnswerTo(context)) continue;
    }
    const allowance = final ? undefined : allowanceOf(context, request);
    context.approved = final ? { ...final.request, arguments: request.arguments } : allowance?.request;
    const by = (final ?? allowance)?.by;
    if (context.approved && by) context.approved = { ...context.approved, by };
    if (mustAsk && !context.approved) throw new Denial(undefined);
    withdrawQuestions(context);
    if (allowance) await context.saveGrant(allowance.index);
    context.assessment = call.assessment;
    return args;
  }
}

/** Validates the arguments and runs `beforeTool`. If hooks changed them, `beforeHooks` has the originals. */
async function parseAndHook(
  made: JsonObject,
  context: CallContext,
): Promise<{ args: Arguments; beforeHooks?: Arguments }> {
  const { tool, turn, callId } = context;
  const first = await parse(tool, made, "Invalid arguments");
  if (turn.toolHooks.length === 0) return { args: first };
  const call: HookedCall = { id: callId, name: tool.name, arguments: copyJson(made) };
  const hooked = await runHooks(turn.toolHooks, "beforeTool", call, context);
  if (sameJson(hooked.arguments, made)) return { args: first };
  return { args: await parse(tool, hooked.arguments, "Invalid arguments after a hook"), beforeHooks: first };
}

async function parse(tool: Tool, given: JsonObject, complaint: string): Promise<Arguments> {
  const result = await validate(tool.inputSchema, given);
  if (result.problem === undefined) return { given, parsed: result.value };
  throw new ToolError(`${complaint}: ${result.problem}
${await describeArguments(tool)}`);
}

/** The call's arguments with an approver's `edit` applied, repaired as a model's would be. */
async function edited(made: JsonObject, shown: JsonObject, edit: JsonObject, tool: Tool): Promise<JsonObject> {
  const { required } = (await declarationOf(tool)).parameters;
  return repairArguments(tool, copyJson(applyEdit(edit, { made, shown, required })));
}

/** Lets an edit that does not fit the tool be refused when it is given, so that the question stays open. */
function editSchema(made: JsonObject, shown: JsonObject, tool: Tool): Schema {
  const check = async (answer: unknown) => {
    const edit = (answer as { arguments?: JsonObject }).arguments;
    try {
      if (edit) await parse(tool, await edited(made, shown, edit, tool), "Invalid arguments");
      return { value: answer };
    } catch (error) {
      return { issues: [{ message: messageOf(error) }] };
    }
  };
  return { "~standard": { version: 1, vendor: "vibe-sdk", validate: check } };
}

/** As `editSchema`, for an approval that was asked for before the session was reopened. */
export async function editSchemaOf({ input, path }: Callback, conversation: Conversation): Promise<Schema | undefined> {
  const call = await conversation.callAt(path);
  if (!call?.tool) return undefined;
  const made = await repairArguments(call.tool, copyJson(call.input as JsonObject));
  return editSchema(made, (input as ApprovalRequest).arguments, call.tool);
}

/** The tool's own verdict. Throws if it is final. */
async function assess({ parsed }: Arguments, context: CallContext): Promise<Assessment> {
  const { tool } = context;
  const { approver } = tool;
  const own =
    typeof tool.permission === "function"
      ? await tool.permission(parsed, context)
      : (tool.permission ?? (approver ? "ask" : "allow"));
  const assessment = readAssessment(`the permission of ${tool.name}`, own);
  // A plain "deny" is a default that rules may lift. A function has judged this very call, which a rule has not.
  if (assessment.decision === "deny" && typeof tool.permission === "function") throw new Denial(assessment.reason);
  return approver && !assessment.approver ? { ...assessment, approver } : assessment;
}

/** Judges the arguments as they were before the hooks too, so that rewriting a command cannot get it past a denial. */
async function refuseIfDeniedAsMade(args: Arguments, context: CallContext): Promise<void> {
  // The tool may reject the very thing that a hook has fixed, such as a missing path. The rules are still asked.
  const assessment = await assess(args, context).catch((error: unknown): Assessment => {
    if (error instanceof ToolError && !(error instanceof Denial)) return { decision: "allow" };
    throw error;
  });
  await context.judge({ tool: context.tool.name, arguments: asJudged(args), assessment });
}

async function execute(tool: Tool, args: unknown, context: CallContext): Promise<TaskOutput> {
  const { turn, record, signal } = context.place;
  if (turn.host.hold?.()) await whileHeld(context.place);
  signal.throwIfAborted();
  const startedBefore = record.result(context.index).annotations?.started_at ?? null;
  record.annotate(context.index, { started_at: Date.now() });
  try {
    await record.journal.commit();
    signal.throwIfAborted();
    const run = () => context.withTimeout(tool.timeoutMs, () => tool.execute(args, context));
    const { watchers } = turn.conversation;
    const returned = await (watchers.length > 0 ? watched(run, watchers, args, context) : run());
    if (returned instanceof ToolError) throw returned;
    const result = returned instanceof ToolResult ? returned : { value: returned };
    const problem = tool.outputSchema && (await validate(tool.outputSchema, result.value)).problem;
    if (problem) throw new ToolError(`The tool ran, but its result is invalid: ${problem}`);
    return completed(result, turn.secrets);
  } catch (error) {
    // A parked tool is not running, so `started_at` is cleared, and a later run may start the tool again.
    if (error instanceof Parked) record.annotate(context.index, { started_at: null });
    else if (!context.entered && record.writable) record.annotate(context.index, { started_at: startedBefore });
    return failure(error, turn, signal);
  }
}

/** Calls each capability's `watchCall` before the tool runs, and the functions that they return after it. */
async function watched(
  run: () => unknown,
  watchers: Provision[],
  args: unknown,
  context: CallContext,
): Promise<unknown> {
  const { tool, assessment, workspace, signal } = context;
  const { readsOnly, parts = [] } = assessment ?? {};
  const call = { tool, arguments: args, readsOnly: readsOnly === true, parts, workspace };
  const endings: Awaited<ReturnType<NonNullable<Provision["watchCall"]>>>[] = [];
  try {
    for (const watcher of watchers) endings.unshift(await watcher.watchCall?.(call));
    signal.throwIfAborted();
    return await run();
  } finally {
    await Promise.all(endings.map(async (end) => end?.())).catch((error: unknown) => {
      throw new LostResult(error);
    });
  }
}

const MOST_NAMES_SUGGESTED = 40;

function completed({ value, annotations, images }: Partial<ToolResult>, secrets: Redactor): TaskOutput {
  try {
    if (typeof value === "function") throw new TypeError("JSON cannot hold a function. Call it, and give its result.");
    const output: TaskOutput = { status: "completed", value: secrets.toJson(value) };
    if (annotations) output.annotations = secrets.toJson(annotations) as Annotations;
    if (images?.length) output.images = checkedImages(images);
    return output;
  } catch (error) {
    throw new LostResult(error);
  }
}

/** A failure after the tool ran. The model must be told that it ran, or it would repeat the side effect. */
class LostResult extends Error {
  constructor(cause: unknown) {
    super(`The tool ran, but its result was lost: ${messageOf(cause)}`, { cause });
  }
}

function unknownTool(name: string, tools: readonly Tool[]): ToolError {
  const names =
    tools.length <= MOST_NAMES_SUGGESTED ? ` Available: ${tools.map((tool) => tool.name).join(", ") || "none"}.` : "";
  return new ToolError(`There is no tool named ${JSON.stringify(name)}.${names}`);
}

/** The output for an error that ends a call. `Parked` and `StoreFailure` leave the call open, and are rethrown. */
function failure(error: unknown, { secrets, setup }: Turn, signal: AbortSignal): TaskOutput {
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
