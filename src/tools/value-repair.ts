/** Repairs a value against its JSON Schema, where a mistake can be read in only one way. */
import { isObject, isShallow, type Json, type JsonObject, parseModelJson } from "../support/json.js";
import { resolveReference, type Schema } from "./schemas/schema.js";

/** One JSON Schema object: the whole schema, or a part of it. */
type Node = Record<string, unknown>;
/** The keys and indexes that lead to a place in a value. */
export type Path = readonly (string | number)[];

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
  /** The properties that only some members of a union have. Validation may choose a member that drops them. */
  atRisk: Path[];
}

/** `json` is the JSON Schema of `schema`. The result may still be invalid. */
export function repairValue(schema: Schema, json: JsonObject, given: Json): Repaired {
  const repair = new Repair(json, SCHEMA_LIBRARIES.includes(schema["~standard"]?.vendor ?? ""));
  return { repaired: repair.value([json], given, []), unknown: repair.unknown, atRisk: repair.atRisk };
}

export function takesUnlistedProperties(node: Node): boolean {
  return OPENING_KEYWORDS.some((keyword) => node[keyword]);
}

/** A name without its letter case and separators, so that `filePath` and `file_path` are the same. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, "");
}

/** Walks a value and its JSON Schema together. At a union, a value is left alone if it fits any member. */
class Repair {
  readonly unknown: Path[] = [];
  readonly atRisk: Path[] = [];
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
        const meant = meantProperty(name, listed.flatMap(Object.keys));
        // The model may have sent the property under its right name too. Only an exact repeat can be dropped.
        const valueOfMeant = meant && (given[meant] ?? repaired.get(meant));
        if (valueOfMeant === value) continue;
        if (meant === undefined || valueOfMeant !== undefined) {
          this.unknown.push([...path, name]);
          continue;
        }
        name = meant;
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

export function typeName(value: unknown): string {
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
