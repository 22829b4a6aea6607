/** How the built-in tools show their results to a model, and how they accept other names for their arguments. */
import type { Annotations } from "../../protocol/record.js";
import { asText, isObject, type Json, type JsonObject } from "../../support/json.js";
import type { Tool } from "../../tools/tool.js";

type Presentation = Pick<Tool, "formatResult" | "expires"> & { outputSchema: JsonObject };

/**
 * Tool options that show a result as the text that `format` makes of it. Any field that `outputSchema` does not list,
 * such as one that a hook added, is written after that text. A result with such a field never expires, since the field
 * may hold instructions.
 */
export function plainText<Value>(
  outputSchema: JsonObject,
  format: (value: Value, annotations: Annotations) => string,
  { expires = false }: { expires?: boolean } = {},
): Presentation {
  const { properties, required } = outputSchema as { properties: JsonObject; required: string[] };
  const fits = (value: Json): value is JsonObject => isObject(value) && required.every((name) => name in value);
  const extrasOf = (value: JsonObject): [string, Json][] =>
    Object.entries(value).filter(([name]) => !(name in properties));
  return {
    outputSchema,
    formatResult(value, annotations) {
      if (!fits(value)) return undefined;
      const extras = extrasOf(value).map(([name, it]) => `${name}: ${asText(it)}`);
      return joinLines(format(value as Value, annotations), ...extras);
    },
    expires: expires && ((value) => fits(value) && extrasOf(value).length === 0),
  };
}

/** Starts each part that is not empty on a line of its own. */
export function joinLines(...parts: (string | false | undefined)[]): string {
  let text = "";
  for (const part of parts) if (part) text += !text || text.endsWith("\n") ? part : `\n${part}`;
  return text;
}

/**
 * Renames arguments by `names`, which maps other names, in snake_case or camelCase, to the right ones. An argument that
 * was sent under both names is left as it is, for validation to refuse.
 */
export function renamed(given: JsonObject, names: Record<string, string>): JsonObject {
  const result = { ...given };
  const meanings = new Map(Object.entries(names));
  for (const [other, value] of Object.entries(given)) {
    const snakeCase = other.replace(/(?<=[a-z])[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    const name = meanings.get(snakeCase);
    if (name === undefined || (result[name] ?? null) !== null) continue;
    result[name] = value;
    delete result[other];
  }
  return result;
}
