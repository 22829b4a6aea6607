import type { JsonObject } from "../../support/json.js";
import { parseJson } from "../../support/json.js";
import { type Schema, toJsonSchema, type Validation, validate } from "./schema.js";

/** How often a turn's answer may be sent back for not fitting the schema. */
export const MAX_REPAIRS = 2;
export const REPAIR_PREFIX = "Your answer does not fit the required JSON Schema: ";

type OutputFormat = { schema: JsonObject; instructions: string };
const formats = new WeakMap<Schema, OutputFormat>();

export async function outputFormat(outputSchema: Schema): Promise<OutputFormat> {
  let format = formats.get(outputSchema);
  if (!format) {
    const schema = await toJsonSchema(outputSchema, "input", "the agent's output");
    format = {
      schema,
      instructions: `Your final answer must be only JSON that fits this schema:\n${JSON.stringify(schema)}`,
    };
    formats.set(outputSchema, format);
  }
  return format;
}

/** The answer may stand alone or in one code fence. */
export async function readTypedAnswer(schema: Schema, text: string): Promise<Validation> {
  const fenced = [...text.matchAll(/^```(?:json)?\r?\n(.*?)^```/gims)];
  for (const candidate of fenced.length === 1 ? [text, fenced[0]?.[1] ?? ""] : [text]) {
    const json = parseJson(candidate);
    if (json !== undefined) return validate(schema, json);
  }
  return { problem: "it is not JSON alone" };
}
