/** Asks for an answer that fits an `outputSchema`, and reads it. */

import { isShallow, type Json, type JsonObject, memoized, parseModelJson } from "../support/json.js";
import { droppedAmong, MAX_PARSED_DEPTH, namesOf, needsNoRepair, repairValue } from "./repair.js";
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

/**
 * Reads a reply as JSON that fits `schema`. Slips that have only one meaning are repaired. JSON inside a sentence is not
 * taken, since the sentence may disown it: "I cannot tell. An answer would look like {…}".
 */
export async function readTypedAnswer(schema: Schema, text: string): Promise<TypedAnswer> {
  const { schema: json } = await outputFormat(schema);
  let given = parseModelJson(text);
  if (given === undefined) given = jsonInFence(text);
  const asWritten = given === undefined ? { problem: "it is not JSON alone" } : await validate(schema, given);
  if (asWritten.problem === undefined && needsNoRepair(json, given)) return asWritten;

  // Asked for one of several words, a model often leaves out the quotes.
  if (given === undefined && json.enum) given = text.trim();
  if (given === undefined || !isShallow(given, MAX_PARSED_DEPTH)) return asWritten;
  const { repaired, unknown, misnamed, hasRenamed } = repairValue(schema, json, given);
  // `repaired` lacks the unknown fields, so it may be used only if the schema would drop them all anyway.
  if (asWritten.problem === undefined) {
    // An answer can fit and still have the wrong name for an optional field, whose value the schema then drops.
    const lost = await droppedAmong(misnamed, schema, given);
    if (lost.length > 0) return { problem: `the schema has no ${namesOf(lost)}` };
    if (!hasRenamed || (await droppedAmong(unknown, schema, given)).length < unknown.length) return asWritten;
  } else if (unknown.length > 0) return asWritten;
  const result = await validate(schema, repaired);
  return result.problem === undefined ? { ...result, repaired } : result;
}

function jsonInFence(text: string): Json | undefined {
  const [fence, other] = text.matchAll(/^```(?:json)?\r?\n(.*?)^```/gims);
  return fence && !other ? parseModelJson(fence[1] ?? "") : undefined;
}
