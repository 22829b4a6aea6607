/** Asks a person about a call. The answer is final, and what was approved is what runs. */
import { APPROVAL, type ApprovalRequest, readDecision } from "../../protocol/events.js";
import { approvalsIn } from "../../protocol/history.js";
import type { TaskResultEntry } from "../../protocol/record.js";
import { copyJson, isJson, isObject, type Json, type JsonObject, sameJson } from "../../support/json.js";
import type { Redactor, Secrets } from "../../support/secrets.js";
import { type Schema, validate } from "../../tools/schemas/schema.js";
import { hadRolesFor } from "../callbacks.js";
import type { CallContext } from "./call-context.js";

/** An answer that settles the call for good, whatever the permissions say later. */
type FinalAnswer = { index: number; request: ApprovalRequest; by?: string | undefined } & (
  | { decision: "deny"; reason?: string | undefined }
  | { decision: "allow"; arguments: JsonObject }
);

/** The call's denial, if it was denied. Otherwise its latest approval with edited arguments, if there is one. */
export function finalAnswerTo(context: CallContext): FinalAnswer | undefined {
  let edit: FinalAnswer | undefined;
  for (const { result, index } of approvalsIn(context.nestedHistory)) {
    const { output } = result.payload.state;
    const request = requestOf(result);
    if (output.status === "failed") return { index, request, decision: "deny", reason: output.error };
    if (output.status !== "completed") continue;
    const answer = readDecision(output.value);
    if (answer.decision === "deny") return { index, request, decision: "deny", reason: answer.reason };
    const by = result.annotations?.answered_by;
    if (answer.arguments) edit = { index, request, by, decision: "allow", arguments: answer.arguments };
  }
  return edit;
}

/** The arguments that the approver was first shown, if there has been a question. */
export function argumentsShown(context: CallContext): JsonObject | undefined {
  const [first] = approvalsIn(context.nestedHistory);
  return first && requestOf(first.result).arguments;
}

type Allowance = { request: ApprovalRequest; answer: Json; by: string | undefined };

/** The answer that this same request has had, if any. Call `finalAnswerTo` first, since that answer may be a denial. */
export function allowanceOf(context: CallContext, request: ApprovalRequest): Allowance | undefined {
  const result = findApproval(context, request, "completed")?.result;
  const output = result?.payload.state.output;
  if (!result || output?.status !== "completed") return undefined;
  return { request: requestOf(result), answer: output.value, by: result.annotations?.answered_by };
}

/** Puts the question, or the same one again, and returns when it is answered. Throws `Parked` if it is left open. */
export async function askApprover(context: CallContext, request: ApprovalRequest, answerSchema: Schema): Promise<void> {
  let index = findApproval(context, request, "running")?.index;
  if (index === undefined) {
    withdrawQuestions(context);
    index = context.openCallback(APPROVAL, context.secrets.toJson(request));
  }
  await context.awaitAnswer(index, answerSchema, true);
}

export function withdrawQuestions(context: CallContext): void {
  for (const { index } of approvalsIn(context.nestedHistory)) if (context.record.isOpen(index)) context.withdraw(index);
}

function findApproval(context: CallContext, request: ApprovalRequest, status: "running" | "completed") {
  return approvalsIn(context.nestedHistory).find(
    ({ result }) =>
      result.payload.state.output.status === status &&
      hadRolesFor(request, requestOf(result)) &&
      sameJson(requestOf(result).arguments, context.secrets.toJson(request.arguments)),
  );
}

function requestOf(approval: TaskResultEntry): ApprovalRequest {
  return approval.payload.state.input as ApprovalRequest;
}

/**
 * Applies an approver's `edit` to the arguments that the model `made`. The approver was `shown` them after hooks and
 * the schema had changed them, so one that they left alone goes back to the model's value, and is not changed twice.
 * A required argument that the edit leaves out keeps its value.
 */
export function applyEdit(
  edit: JsonObject,
  { made, shown, required }: { made: JsonObject; shown: JsonObject; required: unknown },
): JsonObject {
  const isUnchanged = (name: string): boolean => sameJson(edit[name], shown[name]);
  const isKept = (name: string): boolean =>
    Object.hasOwn(edit, name) ? isUnchanged(name) : Array.isArray(required) && required.includes(name);
  return Object.fromEntries([
    ...Object.entries(made).filter(([name]) => isKept(name)),
    ...Object.entries(edit).filter(([name]) => !isUnchanged(name)),
  ]);
}

/** A call's arguments as hooks left them, and as its schema parsed them. */
export type Arguments = { given: JsonObject; parsed: unknown };

/**
 * What rules and approvers judge: the arguments with the schema's defaults and transforms, where JSON can show them.
 */
export function asJudged({ given, parsed }: Arguments): JsonObject {
  if (parsed === given || !isObject(given) || !isObject(parsed)) return given;
  return { ...given, ...Object.fromEntries(Object.entries(parsed).filter(([, value]) => isJson(value))) } as JsonObject;
}

/** The name of an argument that hooks changed from what an edit `made`, to a value that its editor has not seen. */
export function unseenChange(
  edit: { arguments: JsonObject; request: ApprovalRequest },
  made: JsonObject,
  hooked: Arguments,
  secrets: Redactor,
): string | undefined {
  const seen = { ...edit.request.arguments, ...edit.arguments };
  const wouldRun = secrets.toJson(asJudged(hooked)) as JsonObject;
  return Object.keys({ ...made, ...hooked.given }).find(
    (name) => !sameJson(hooked.given[name], made[name]) && !sameJson(wouldRun[name], seen[name]),
  );
}

/**
 * Defaults and hooks may add values to what the model `made`, such as a fresh id or the time. This gives those the
 * values that the approver was `shown`. Otherwise they would differ at each attempt, and need a new approval each time.
 */
export async function asShown(
  fresh: Arguments,
  { made, shown }: { made: Json; shown: Json },
  schema: Schema,
  secrets: Secrets,
): Promise<Arguments> {
  const given = restore(fresh.given, shown, made, secrets) as JsonObject;
  // A value that was shown after its transform may no longer be a valid input.
  const again = await validate(schema, given);
  const chosen = again.problem === undefined ? { given, parsed: again.value } : fresh;
  return { given: chosen.given, parsed: restore(chosen.parsed, shown, made, secrets) };
}

function restore(fresh: unknown, shown: Json | undefined, made: Json | undefined, secrets: Secrets): unknown {
  if (shown === undefined) return fresh;
  const child = (value: unknown, key: string | number): unknown =>
    restore(value, Object(shown)[key], Object(made)[key], secrets);
  if (Array.isArray(fresh) && Array.isArray(made)) return fresh.map(child);
  if (isObject(fresh) && Object.getPrototypeOf(fresh) === Object.prototype)
    return Object.fromEntries(Object.entries(fresh).map(([key, value]) => [key, child(value, key)]));
  // In place of a key, the record holds only its label.
  const isRestorable = made === undefined && isJson(fresh) && !secrets.areIn(JSON.stringify(fresh));
  return isRestorable ? copyJson(shown) : fresh;
}
