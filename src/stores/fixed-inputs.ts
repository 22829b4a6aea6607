import { VibeError } from "../support/errors.js";
import type { JsonObject } from "../support/json.js";

/** A session may be reopened with the inputs that it has, or without them. Only `names` are compared. */
export function refuseChangedInputs(
  id: string,
  stored: JsonObject,
  given: JsonObject,
  names: readonly string[] = Object.keys(given),
): void {
  const changed = names.find(
    (name) => !process.getBuiltinModule("node:util").isDeepStrictEqual(given[name], stored[name]),
  );
  if (changed === undefined) return;
  throw new VibeError(
    "invalid_input",
    `Session ${id} was started with another "${changed}". Inputs are fixed; start a new session.`,
  );
}
