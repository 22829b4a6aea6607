/**
 * Repairs the mistakes of a model that can be read in only one way: in a call, before hooks and permissions see it, and
 * in any value against its JSON Schema.
 */

import { ToolError } from "../protocol/tool-result.js";
import { messageOf } from "../support/errors.js";
import { copyJson, isObject, isShallow, type Json, type JsonObject, parseModelJson, valueAt } from "../support/json.js";
import { declarationOf } from "./define.js";
import { resolveReference, type Schema, validate } from "./schema.js";
import type { Tool } from "./tool.js";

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
  const plain = plainName(given.replace(/^(functions|tools|default_api)[.:]|<\|.*/g, ""));
  const named = tools.filter(({ name }) => plainName(name) === plain);
  const meant = named.length > 0 ? named : tools.filter(({ aliases }) => aliases?.map(plainName).includes(plain));
  return meant.length === 1 && meant[0] ? meant[0].name : given;
}

/** Deeper arguments would overflow the stack of whatever reads the record. */
const MAX_ARGUMENT_DEPTH = 200;
const STRING_OR_LAST_COMMA = /"[^"\\]*(?:\\.[^"\\]*)*("|\\?$)|,(?=\s*[}\]])/gs;

/** A call's arguments, from their text. Otherwise `problem` tells the model what is wrong. */
export function parseArguments(text: string): { input?: JsonObject; problem?: string } {
  let value = text.trim() ? (parseModelJson(text) ?? parseModelJson(withSlipsMended(text))) : {};
  if (typeof value === "string") value = parseModelJson(value);
  if (!isObject(value))
    return { problem: `The arguments are not a valid JSON object${syntaxErrorIn(text)}, so the call did not run.` };
  if (text.length < 2 * MAX_ARGUMENT_DEPTH || isShallow(value, MAX_ARGUMENT_DEPTH)) return { input: value };
  return { problem: `The arguments nest over ${MAX_ARGUMENT_DEPTH} deep, so the call did not run.` };
}

/** Escapes line breaks and tabs in strings, and drops a last comma and the `{}` that some servers put first. */
function withSlipsMended(json: string): string {
  const escaped = (blank: string): string => JSON.stringify(blank).slice(1, -1);
  return json.replace(/^\{\}(?=\{)/, "").replace(STRING_OR_LAST_COMMA, (token) => {
    if (token === ",") return "";
    // Beside a bare line break, `\n` may be an escape or may be two characters of code, so that string is left alone.
    return /\\[^"]/.test(token) ? token : token.replace(/[\n\r\t]/g, escaped);
  });
}

function syntaxErrorIn(json: string): string {
  try {
    JSON.parse(json);
    return "";
  } catch (error) {
    return ` (${messageOf(error)})`;
  }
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

export function namesOf(paths: readonly Path[]): string {
  const names = paths.slice(0, MOST_NAMES_SHOWN).map((path) => JSON.stringify(path.join(".")));
  return names.join(" or ");
}

/**
 * Which of these properties of `value` the schema drops. zod and Valibot take the first member of a union that fits,
 * and strip the properties that it does not list.
 */
export async function droppedAmong(paths: readonly Path[], schema: Schema, value: Json): Promise<Path[]> {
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
  const { typeOf } = await import("./type-writer.js");
  return `Expected: ${typeOf((await declarationOf(tool)).parameters, false)}`;
}

/** A quick check that most calls pass. False means only that `repairValue` must look. */
export function needsNoRepair(schema: unknown, value: Json | undefined): boolean {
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

/** One JSON Schema object: the whole schema, or a part of it. */
type Node = Record<string, unknown>;
/** The keys and indexes that lead to a place in a value. */
type Path = readonly (string | number)[];

/** Names that models know from other agents for the same argument, as `plainName` spells them. */
const PATH_NAMES = ["path", "filepath", "filename", "file"];
/** A schema with one of these keywords takes properties that it does not list. */
const OPENING_KEYWORDS = [
  "additionalProperties",
  "patternProperties",
  "unevaluatedProperties",
  "if",
  "dependentSchemas",
  "dependencies",
];
/** In these libraries, an object schema without properties allows none. In plain JSON Schema it allows any. */
const SCHEMA_LIBRARIES = ["zod", "valibot", "arktype"];
export const MAX_PARSED_DEPTH = 100;

interface Repaired {
  repaired: Json;
  /** The properties that the schema does not have. They are left out of `repaired`. */
  unknown: Path[];
  /** Those of `unknown` whose object lacks a property that the schema lists, and so may be another name for it. */
  misnamed: Path[];
  /** The properties that only some members of a union have. Validation may choose a member that drops them. */
  atRisk: Path[];
  /** Whether a property had another spelling of its name. */
  hasRenamed: boolean;
}

/** `json` is the JSON Schema of `schema`. The result may still be invalid. */
export function repairValue(schema: Schema, json: JsonObject, given: Json): Repaired {
  const repair = new Repair(json, SCHEMA_LIBRARIES.includes(schema["~standard"]?.vendor ?? ""));
  const repaired = repair.value([json], given, []);
  const { unknown, misnamed, atRisk, hasRenamed } = repair;
  return { repaired, unknown, misnamed, atRisk, hasRenamed };
}

function takesUnlistedProperties(node: Node): boolean {
  return OPENING_KEYWORDS.some((keyword) => node[keyword]);
}

/** A name without its letter case and separators, so that `filePath` and `file_path` are the same. */
function plainName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, "");
}

/** Walks a value and its JSON Schema together. At a union, a value is left alone if it fits any member. */
class Repair {
  readonly unknown: Path[] = [];
  readonly misnamed: Path[] = [];
  readonly atRisk: Path[] = [];
  hasRenamed = false;
  readonly #root: Node;
  readonly #emptyIsClosed: boolean;

  constructor(root: Node, emptyIsClosed: boolean) {
    this.#root = root;
    this.#emptyIsClosed = emptyIsClosed;
  }

  value(schemas: readonly unknown[], given: Json, path: Path): Json {
    const nodes = this.#nodes(schemas);
    if (nodes.length === 0 || nodes.some(acceptsAnything)) return given;
    const value = nodes.some((node) => hasType(node, given)) ? given : converted(given, nodes);
    if (typeof value === "string") return listedSpelling(value, nodes);
    if (Array.isArray(value)) return value.map((item, at) => this.value(itemSchemas(nodes, at), item, [...path, at]));
    return isObject(value) ? this.#object(nodes, value, path) : value;
  }

  #object(all: readonly Node[], given: JsonObject, path: Path): JsonObject {
    const objects = all.filter((node) => node.properties || hasType(node, given));
    const matching = objects.filter((node) => !hasOtherTag(node, given));
    const nodes = matching.some((node) => node.properties) ? matching : objects;
    const listed = nodes.flatMap(({ properties }) => (isObject(properties) ? [properties] : []));
    const schemasOf = (name: string): unknown[] =>
      listed.flatMap((each) => (Object.hasOwn(each, name) ? [each[name]] : []));
    const takesOthers = nodes.length === 0 || nodes.some((node) => this.#isOpen(node));
    const schemasOfOthers = nodes.map((node) => node.additionalProperties ?? true);

    const repaired = new Map<string, Json>();
    for (const [givenName, value] of Object.entries(given)) {
      let name = givenName;
      if (schemasOf(name).length === 0) {
        if (takesOthers) {
          repaired.set(name, this.value(schemasOfOthers, value, [...path, name]));
          continue;
        }
        if (value === null) continue;
        const known = listed.flatMap(Object.keys);
        const meant = meantProperty(name, known);
        // The model may have sent the property under its right name too. Only an exact repeat can be dropped.
        const valueOfMeant = meant && (given[meant] ?? repaired.get(meant));
        if (valueOfMeant === value) continue;
        if (meant === undefined || valueOfMeant !== undefined) {
          this.unknown.push([...path, name]);
          if (known.some((each) => !Object.hasOwn(given, each))) this.misnamed.push([...path, name]);
          continue;
        }
        name = meant;
        this.hasRenamed = true;
      }
      const schemas = schemasOf(name);
      const meansAbsent = value === null ? !this.#acceptsNull(schemas) : this.#spellsNull(schemas, value);
      if (meansAbsent) continue;
      if (value !== null && schemas.length < listed.length) this.atRisk.push([...path, name]);
      repaired.set(name, this.value(schemas, value, [...path, name]));
    }
    return Object.fromEntries(repaired);
  }

  /** Whether `value` is "null" or "None" in a place that takes only a number or a boolean. */
  #spellsNull(schemas: readonly unknown[], value: Json): boolean {
    if (value !== "null" && value !== "None") return false;
    const isScalar = (node: Node): boolean => ["integer", "number", "boolean"].includes(node.type as string);
    return this.#nodes(schemas).every((node) => isScalar(node) && !hasType(node, null));
  }

  #acceptsNull(schemas: readonly unknown[]): boolean {
    return this.#nodes(schemas).some((node) => acceptsAnything(node) || hasType(node, null));
  }

  /** Whether an object of this schema may have properties that the schema does not list. */
  #isOpen(node: Node): boolean {
    if (takesUnlistedProperties(node)) return true;
    if (node.additionalProperties === false || isComposed(node)) return false;
    return !isObject(node.properties) || (!this.#emptyIsClosed && Object.keys(node.properties).length === 0);
  }

  /** These schemas, and every schema that they reach through `$ref`, `allOf`, `anyOf` and `oneOf`. */
  #nodes(schemas: readonly unknown[]): Node[] {
    const nodes = new Set<Node>();
    const add = (schema: unknown): void => {
      if (schema === false || nodes.has(schema as Node)) return;
      const node = isObject(schema) ? schema : {};
      nodes.add(node);
      if (node.$ref) add(resolveReference(node.$ref, this.#root));
      for (const parts of [node.allOf, node.anyOf, node.oneOf]) {
        // A part that only demands properties, as in `anyOf: [{ required: ["id"] }, …]`, says nothing of types.
        if (Array.isArray(parts)) parts.filter((part) => !(part?.required && acceptsAnything(part))).forEach(add);
      }
    };
    schemas.forEach(add);
    return [...nodes];
  }
}

function isComposed({ $ref, allOf, anyOf, oneOf }: Node): boolean {
  return Boolean($ref ?? allOf ?? anyOf ?? oneOf);
}

function acceptsAnything(node: Node): boolean {
  return !(node.type || node.properties || node.items || node.enum || "const" in node || isComposed(node));
}

/** The values that a schema lists, if it does. */
function choicesOf(node: Node): unknown[] | undefined {
  if ("const" in node) return [node.const];
  return Array.isArray(node.enum) ? node.enum : undefined;
}

function hasType(node: Node, value: Json): boolean {
  if (value === null && node.nullable === true) return true;
  const type = typeName(value);
  if (node.type === type) return true;
  if (node.type) return [node.type].flat().some((each) => each === type || (each === "integer" && type === "number"));
  return (
    choicesOf(node)?.some((choice) => typeName(choice) === type) ??
    Boolean(type === "array" ? node.items : type === "object" && node.properties)
  );
}

function typeName(value: unknown): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

/**
 * Converts a value of the wrong type, if it can: it parses JSON that came as a string, wraps one item in a list, or
 * unwraps a list of one string.
 */
function converted(value: Json, nodes: readonly Node[]): Json {
  const fits = (candidate: Json): boolean => nodes.some((node) => hasType(node, candidate));
  if (typeof value === "string") {
    const parsed = parseModelJson(/^(true|false)$/i.test(value) ? value.toLowerCase() : value);
    // A long id would be rounded if it became a number.
    const isExact = typeof parsed !== "number" || Math.abs(parsed) <= Number.MAX_SAFE_INTEGER;
    if (parsed !== undefined && isExact && fits(parsed) && isShallow(parsed, MAX_PARSED_DEPTH)) return parsed;
    // Text that may stand for several items, or for none, is not wrapped in a list.
    if (/^\s*("?\[|(null|None)?$)|[,\n]/.test(value)) return value;
  }
  if (Array.isArray(value) && value.length === 1 && typeof value[0] === "string" && fits(value[0])) return value[0];
  return value !== null && fits([value]) ? [value] : value;
}

/**
 * The choice that the schema lists for `value`, if they differ only in letter case, in characters that look alike, or
 * in what separates their words. Otherwise `value`.
 */
function listedSpelling(value: string, nodes: readonly Node[]): string {
  const lists = nodes.filter((node) => hasType(node, value)).map(choicesOf);
  if (lists.includes(undefined) || lists.some((list) => list?.includes(value))) return value;
  const plain = (text: string): string =>
    text
      .normalize()
      .toLowerCase()
      .replace(/[‘’]/g, "'")
      .replace(/(?<=[a-z])[\s_\u2010-\u2013-](?=[a-z])|\s/g, " ");
  const [meant, other] = lists.flat().filter((choice) => typeof choice === "string" && plain(choice) === plain(value));
  return meant === undefined || other !== undefined ? value : (meant as string);
}

function itemSchemas(nodes: readonly Node[], at: number): unknown[] {
  return nodes
    .filter((node) => hasType(node, []))
    .map(({ items, prefixItems = items }) => (Array.isArray(prefixItems) ? prefixItems[at] : items));
}

/** Whether `node` is a member of a union that a constant property, such as `kind: "move"`, rules out. */
function hasOtherTag({ properties }: Node, given: JsonObject): boolean {
  return Object.entries(isObject(properties) ? properties : {}).some(
    ([name, schema]) =>
      isObject(schema) && "const" in schema && Object.hasOwn(given, name) && given[name] !== schema.const,
  );
}

/** The known property that `given` is another spelling of, if there is exactly one. */
function meantProperty(given: string, known: readonly string[]): string | undefined {
  const plain = plainName(given);
  const among = (names: readonly string[]): string[] =>
    [...new Set(known)].filter((name) => names.includes(plainName(name)));
  const alike = among([plain]);
  const [meant, other] = alike.length === 0 && PATH_NAMES.includes(plain) ? among(PATH_NAMES) : alike;
  return other === undefined ? meant : undefined;
}
