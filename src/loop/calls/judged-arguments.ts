/** Rules and approvers judge what will run, and what was approved is what runs. */
import { copyJson, isJson, isObject, type Json } from "../../support/json.js";
import type { Redactor } from "../../support/secrets.js";
import { type Schema, validate } from "../../tools/schemas/schema.js";

/** A call's arguments as hooks left them, and as its schema parsed them. */
export type Arguments = { given: Json; parsed: unknown };

/** The arguments with defaults and transforms, where JSON can show them. */
export function asJudged({ given, parsed }: Arguments): Json {
  if (parsed === given || !isObject(given) || !isObject(parsed)) return given;
  return { ...given, ...Object.fromEntries(Object.entries(parsed).filter(([, value]) => isJson(value))) } as Json;
}

/**
 * Brings back what defaults and hooks had added to the model's `input` when the approver was `shown` it.
 * Made afresh, an id or a time would need a new approval at each attempt.
 */
export async function asShown(
  fresh: Arguments,
  { input, shown }: { input: Json; shown: Json },
  schema: Schema,
  secrets: Redactor,
): Promise<Arguments> {
  const given = restore(fresh.given, shown, input, secrets) as Json;
  // A value that was shown after its transform may no longer be a valid input.
  const again = await validate(schema, given);
  const chosen = again.problem === undefined ? { given, parsed: again.value } : fresh;
  return { given: chosen.given, parsed: restore(chosen.parsed, shown, input, secrets) };
}

function restore(fresh: unknown, shown: Json | undefined, input: Json | undefined, secrets: Redactor): unknown {
  if (shown === undefined) return fresh;
  const child = (value: unknown, key: string | number): unknown =>
    restore(value, Object(shown)[key], Object(input)[key], secrets);
  if (Array.isArray(fresh) && Array.isArray(input)) return fresh.map(child);
  if (isObject(fresh) && Object.getPrototypeOf(fresh) === Object.prototype)
    return Object.fromEntries(Object.entries(fresh).map(([key, value]) => [key, child(value, key)]));
  // The record has only the name of a secret.
  const isRestorable = input === undefined && isJson(fresh) && !secrets.areIn(JSON.stringify(fresh));
  return isRestorable ? copyJson(shown) : fresh;
}
