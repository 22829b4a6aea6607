/** Writes a JSON Schema as a compact TypeScript type, which models read more easily. */

import { isObject } from "../support/json.js";
import { resolveReference } from "./schema.js";

/**
 * Past either limit, a type is written as `unknown`. References could otherwise make a small schema into an endless
 * type.
 */
const MAX_DEPTH = 12;
const MAX_NODES = 2000;

type Node = Record<string, unknown>;

/** If `documented`, the descriptions of properties are kept as comments. */
export function typeOf(schema: unknown, documented: boolean): string {
  return new TypeWriter(schema, documented).write(schema);
}

class TypeWriter {
  readonly #root: unknown;
  readonly #documented: boolean;
  readonly #ancestors = new Set<Node>();
  #nodes = 0;

  constructor(root: unknown, documented: boolean) {
    this.#root = root;
    this.#documented = documented;
  }

  write(schema: unknown): string {
    if (schema === false) return "never";
    const ancestors = this.#ancestors;
    if (!isObject(schema) || ancestors.has(schema) || ancestors.size > MAX_DEPTH || ++this.#nodes > MAX_NODES)
      return "unknown";
    ancestors.add(schema);
    const parts = [
      this.#own(schema),
      this.write(resolveReference(schema.$ref, this.#root)),
      union(list(schema.anyOf ?? schema.oneOf).map((option) => this.write(option))),
      ...list(schema.allOf).map((part) => this.write(part)),
    ].filter((part) => part !== "unknown");
    ancestors.delete(schema);
    const type = parts.length > 1 ? parts.map(grouped).join(" & ") : (parts[0] ?? "unknown");
    return schema.nullable === true ? union([type, "null"]) : type;
  }

  /** The type that a schema states itself, without what it refers to or is composed of. */
  #own(schema: Node): string {
    const values = "const" in schema ? [schema.const] : list(schema.enum);
    if (values.length > 0) return union(values.map((value) => JSON.stringify(value)));
    const types = [schema.type ?? (schema.properties ? "object" : schema.items ? "array" : [])].flat();
    return union(
      types.map((type) => {
        if (type === "object") return this.#object(schema);
        if (type === "array") return this.#array(schema);
        if (type === "integer") return "number";
        return ["string", "number", "boolean", "null"].find((name) => name === type) ?? "unknown";
      }),
    );
  }

  #object({ properties, required, additionalProperties: others }: Node): string {
    const members = Object.entries(isObject(properties) ? properties : {}).map(([name, schema]) => {
      const note = this.#documented && isObject(schema) ? comment(schema.description) : "";
      return `${note}${key(name)}${list(required).includes(name) ? "" : "?"}: ${this.write(schema)}`;
    });
    if (members.length > 0) return `{ ${members.join("; ")} }`;
    return others === false || (properties && !others) ? "{}" : `Record<string, ${this.write(others)}>`;
  }

  #array({ items, prefixItems = items }: Node): string {
    if (Array.isArray(prefixItems)) return `[${prefixItems.map((item) => this.write(item)).join(", ")}]`;
    return `${grouped(this.write(items))}[]`;
  }
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function union(types: string[]): string {
  return types.length === 0 || types.includes("unknown") ? "unknown" : [...new Set(types)].join(" | ");
}

function grouped(type: string): string {
  return / [|&] /.test(type) ? `(${type})` : type;
}

export function key(name: string): string {
  return /^[A-Za-z_$][\w$]*$/.test(name) && name !== "new" ? name : JSON.stringify(name);
}

export function comment(text: unknown): string {
  const line = typeof text === "string" ? text.replace(/\s+/g, " ").trim() : "";
  return line && `/** ${line.replaceAll("*/", "* /")} */ `;
}
