/** Repairs mistakes in a model's call that can be read in only one way, before hooks and permissions see the call. */
import { ToolError } from "../protocol/tool-result.js";
import { copyJson, isObject, type Json, type JsonObject, valueAt } from "../support/json.js";
import { declarationOf } from "./define.js";
import { type Schema, validate } from "./schemas/schema.js";
import type { Tool } from "./tool.js";
import { type Path, plainName, repairValue, takesUnlistedProperties, typeName } from "./value-repair.js";

const WRAPPER_NAMES = ["arguments", "parameters", "args", "input"];
const MOST_NAMES_SHOWN = 8;
/** Each suspect costs one more validation of all the arguments. */
const MOST_SUSPECTS = 32;

/**
 * The name of the tool that the model meant. It may have used an alias, another letter case, or a prefix such as
 * `functions.`.
 */
export function repairToolName(given: string, tools: readonly Tool[]): string {
  if (tools.some(({ name }) => name === given)) return given;
  const plain = plainName(given.replace(/^(functions|tools)\./, ""));
  const named = tools.filter(({ name }) => plainName(name) === plain);
  const meant = named.length > 0 ? named : tools.filter(({ aliases }) => aliases?.map(plainName).includes(plain));
  return meant.length === 1 && meant[0] ? meant[0].name : given;
}

/** Returns arguments that may still be invalid. Throws if the tool would never see one of them. */
export async function repairArguments(tool: Tool, given: JsonObject): Promise<JsonObject> {
  if (!isObject(given)) return given;
  const { parameters } = await declarationOf(tool);
  const unwrapped = withoutWrapper(given, parameters);
  const reshaped = tool.repairArguments?.(unwrapped) ?? unwrapped;
  if (needsNoRepair(parameters, reshaped)) return reshaped;

  const { repaired, unknown, atRisk } = repairValue(tool.inputSchema, parameters, reshaped);
  const refusal = async (problem: string): Promise<ToolError> =>
    new ToolError(`Invalid arguments: ${tool.name} ${problem}.\n${await describeArguments(tool)}`);
  if (unknown.length > 0) throw await refusal(`has no ${namesOf(unknown)}`);
  const dropped = await droppedAmong(atRisk, tool.inputSchema, repaired);
  if (dropped.length > 0) throw await refusal(`would ignore ${namesOf(dropped)} beside the other arguments`);
  return repaired as JsonObject;
}

function namesOf(paths: readonly Path[]): string {
  const names = paths.slice(0, MOST_NAMES_SHOWN).map((path) => JSON.stringify(path.join(".")));
  return names.join(" or ");
}

/**
 * Which of these properties of `value` the schema drops. zod and Valibot take the first member of a union that fits,
 * and strip the properties that it does not list.
 */
async function droppedAmong(paths: readonly Path[], schema: Schema, value: Json): Promise<Path[]> {
  if (paths.length === 0 || !schema["~standard"]) return [];
  const whole = await validate(schema, copyJson(value));
  if (whole.problem !== undefined) return [];
  const { isDeepStrictEqual } = process.getBuiltinModule("node:util");
  const suspects = paths.filter((path) => valueAt(whole.value, path) === undefined);
  const dropped: Path[] = [];
  // A transform may only have renamed a suspect. It was dropped if leaving it out makes no difference.
  for (const path of suspects.slice(0, MOST_SUSPECTS)) {
    const rest = copyJson(value);
    delete Object(valueAt(rest, path.slice(0, -1)))[path.at(-1) as string];
    if (isDeepStrictEqual(await validate(schema, rest), whole)) dropped.push(path);
  }
  return dropped;
}

/** Unwraps `{ arguments: { path } }`, as some models write it, unless the tool could take an argument of that name. */
function withoutWrapper(given: JsonObject, parameters: JsonObject): JsonObject {
  const [name = "", other] = Object.keys(given);
  if (other !== undefined || !WRAPPER_NAMES.includes(name)) return given;
  const { properties } = parameters;
  const inner = given[name];
  const isClosed = isObject(properties) && !takesUnlistedProperties(parameters);
  const holdsArguments =
    isClosed && isObject(inner) && Object.keys(inner).some((key) => Object.hasOwn(properties, key));
  return holdsArguments && !Object.hasOwn(properties, name) ? (inner as JsonObject) : given;
}

/** A line for an error message, such as `Expected: { path: string; limit?: number }`. */
export async function describeArguments(tool: Tool): Promise<string> {
  const { typeOf } = await import("./schemas/type-writer.js");
  return `Expected: ${typeOf((await declarationOf(tool)).parameters, false)}`;
}

/** A quick check that most calls pass. False means only that `repairValue` must look. */
function needsNoRepair(schema: unknown, value: Json | undefined): boolean {
  if (!isObject(schema)) return false;
  const { type, properties, items, enum: choices } = schema;
  if (Array.isArray(value)) return type === "array" && value.every((item) => needsNoRepair(items, item));
  if (!isObject(value)) {
    const isOfType = type === typeName(value) || (type === "integer" && typeof value === "number");
    return isOfType && (!Array.isArray(choices) || choices.includes(value));
  }
  if (type !== "object" || !isObject(properties)) return false;
  for (const name in value) if (!needsNoRepair(properties[name], value[name])) return false;
  return true;
}
