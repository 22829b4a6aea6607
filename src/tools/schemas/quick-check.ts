import { isObject } from "../../support/json.js";

/**
 * Whether `value` is sure to fit a JSON Schema that uses only the commonest keywords.
 * False means only that the full validator must decide; true saves loading and running it.
 */
export function plainlyFits(schema: unknown, value: unknown): boolean {
  if (!isObject(schema)) return schema === true;
  for (const keyword in schema) if (!holds(keyword, schema[keyword], schema, value)) return false;
  return true;
}

/** Whether `value` meets one keyword of `schema`, whose value is `demand`. False for any keyword not listed here. */
function holds(keyword: string, demand: unknown, schema: Record<string, unknown>, value: unknown): boolean {
  switch (keyword) {
    case "$schema":
    case "title":
    case "description":
    case "default":
      return true;
    case "type":
      if (demand === "integer") return Number.isInteger(value);
      if (demand === "array") return Array.isArray(value);
      return demand === "object" ? isObject(value) : value !== null && typeof value === demand;
    case "enum":
      return Array.isArray(demand) && demand.includes(value);
    case "items":
      return Array.isArray(value) && value.every((item) => plainlyFits(demand, item));
    case "required":
      return isObject(value) && Array.isArray(demand) && demand.every((name) => Object.hasOwn(value, name));
    case "properties":
      if (!isObject(value) || !isObject(demand)) return false;
      for (const name in demand) {
        if (name in value ? !plainlyFits(demand[name], value[name]) : Object(demand[name]).required === true)
          return false;
      }
      return true;
    case "additionalProperties":
      return isObject(value) && Object.keys(value).every((name) => Object.hasOwn(Object(schema.properties), name));
    default:
      return false;
  }
}
