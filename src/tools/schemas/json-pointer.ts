import { isObject, type JsonObject } from "../../support/json.js";

/** The part of `root` that a `$ref` names. Nothing for one that leads nowhere, or to another document. */
export function resolveReference(reference: unknown, root: unknown): JsonObject | undefined {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const steps = reference.split("/").slice(1);
  const found = steps.reduce(
    (node, step) => (node as JsonObject | undefined)?.[step.replaceAll("~1", "/").replaceAll("~0", "~")],
    root,
  );
  return isObject(found) ? (found as JsonObject) : undefined;
}
