/** Asks for an answer that fits an `outputSchema`, and reads it. */

import { isObject, isShallow, type Json, type JsonObject, memoized, parseModelJson } from "../support/json.js";
import { MAX_PARSED_DEPTH, needsNoRepair, repairValue } from "./repair.js";
import { type Schema, toJsonSchema, type Validation, validate } from "./schema.js";

/** How the model is told of an `outputSchema`. */
export const outputFormat: (outputSchema: Schema) => Promise<{ schema: JsonObject; instructions: string }> = memoized(
  async (outputSchema) => {
    const schema = await toJsonSchema(outputSchema, "input", "the agent's output");
    return {
      schema,
      instructions: `Your final answer must be only JSON that fits this schema:\n${JSON.stringify(schema)}`,
    };
  },
);

/** A typed answer. If the reply needed a repair, `repaired` is the JSON that was validated in its place. */
export type TypedAnswer = Validation & { repaired?: Json };

/** Reads a reply as JSON that fits `schema`. Slips that have only one meaning are repaired. */
export async function readTypedAnswer(schema: Schema, text: string): Promise<TypedAnswer> {
  const { schema: json } = await outputFormat(schema);
  let given = parseModelJson(text);
  if (given === undefined) given = jsonInFence(text);
  const asWritten = given === undefined ? { problem: "it is not JSON alone" } : await validate(schema, given);
  const fits = asWritten.problem === undefined;
  if (fits && needsNoRepair(json, given)) return asWritten;

  // Asked for one of several words, a model often leaves out the quotes.
  if (given === undefined && json.enum) given = text.trim();
  const isInProse = given === undefined;
  if (isInProse) given = objectInProse(text);
  if (given === undefined || !isShallow(given, MAX_PARSED_DEPTH)) return asWritten;
  const { repaired, unknown, hasRenamed } = repairValue(schema, json, given);
  // An answer that fits may still have misspelt an optional field, which the schema would drop.
  if (fits && !hasRenamed) return asWritten;
  // Dropping an unknown field could lose part of the answer. An object found in prose is not wrapped in a list, since
  // the rest of the list may be in the prose too.
  if (unknown.length > 0 || (isInProse && !isObject(repaired))) return asWritten;
  const result = await validate(schema, repaired);
  if (result.problem === undefined) return { ...result, repaired };
  return isInProse || fits ? result : asWritten;
}

function jsonInFence(text: string): Json | undefined {
  const [fence, other] = text.matchAll(/^```(?:json)?\r?\n(.*?)^```/gims);
  return fence && !other ? parseModelJson(fence[1] ?? "") : undefined;
}

/**
 * The JSON object in the middle of some prose. Undefined if it is empty, is inside a list, or has other braces around
 * it.
 */
function objectInProse(text: string): Json | undefined {
  const start = text.indexOf("{");
  if (start < 0 || text.lastIndexOf("[", start) > text.lastIndexOf("]", start)) return undefined;
  const end = text.lastIndexOf("}") + 1;
  if (text.indexOf("}") < start || text.includes("{", end)) return undefined;
  const found = parseModelJson(text.slice(start, end));
  return isObject(found) && Object.keys(found).length > 0 ? found : undefined;
}
