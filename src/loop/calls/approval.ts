/** Asks a person about a call. The answer is final, and what was approved is what runs. */
import { APPROVAL, type ApprovalRequest, readDecision } from "../../protocol/events.js";
import { approvalsIn, requestOf } from "../../protocol/history.js";
import { copyJson, isJson, isObject, type Json, type JsonObject, sameJson } from "../../support/json.js";
import type { Redactor, Secrets } from "../../support/secrets.js";
import { type Schema, validate } from "../../tools/schema.js";
import { hadRolesFor } from "../callbacks.js";
import type { CallContext } from "./call-context.js";

/** A denial, or an approval with edited arguments. Either stands, whatever the permissions say later. */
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

type Allowance = { index: number; request: ApprovalRequest; by: string | undefined };

/** The approval that this same request has had, if any. Call `finalAnswerTo` first, to rule out a denial. */
export function allowanceOf(context: CallContext, request: ApprovalRequest): Allowance | undefined {
  const found = findApproval(context, request, "completed");
  return found && { index: found.index, request: requestOf(found.result), by: found.result.annotations?.answered_by };
}

/** Asks the approver, reusing an open question if it is the same. Throws `Parked` if nobody answers. */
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

/**
 * Applies an approver's `edit` to `made`, the arguments as the model made them. The approver saw `shown`, in which
 * hooks and the schema had already changed them. So an argument that the approver left alone goes back to the model's
 * value, or it would be changed twice. A required argument that the edit leaves out keeps its value.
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

/** What rules and approvers judge: the arguments after the schema's defaults and transforms, where those are JSON. */
export function asJudged({ given, parsed }: Arguments): JsonObject {
  if (parsed === given || !isObject(given) || !isObject(parsed)) return given;
  return { ...given, ...Object.fromEntries(Object.entries(parsed).filter(([, value]) => isJson(value))) } as JsonObject;
}

/**
 * After an edit, hooks run again on the edited arguments, `made`. If they change one to a value that the approver has
 * not seen, this returns its name.
 */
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
 * Defaults and hooks may add values that the model did not give, such as a new id or the time. Those would differ each
 * time that the call is tried, and so never match an approval. This puts back the values that the approver was `shown`.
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
  // A value with a secret in it is not restored, since the record holds only a label in the secret's place.
  const isRestorable = made === undefined && isJson(fresh) && !secrets.areIn(JSON.stringify(fresh));
  return isRestorable ? copyJson(shown) : fresh;
}
