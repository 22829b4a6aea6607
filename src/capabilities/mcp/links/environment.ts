/** Keys are read when they are needed, so that a config never holds one. */
import { type Keys, keyIn } from "../../../support/secrets.js";
import { HEADER_VARIABLE } from "../config.js";
import { Failure } from "../failure.js";

export function readVariable(name: string, keys?: Keys): string {
  const value = keyIn(keys, name);
  if (value) return value;
  throw new Failure("request", `the environment variable ${name} is not set`);
}

/** Sets each header, with `{{NAME}}` in its value filled in from `keys` or the environment. */
export function addHeaders(
  headers: Headers,
  templates: Readonly<Record<string, string>> | undefined,
  keys: Keys,
): Headers {
  for (const [name, template] of Object.entries(templates ?? {})) {
    const value = template.replace(HEADER_VARIABLE, (_, variable) => readVariable(variable, keys));
    try {
      headers.set(name, value);
    } catch {
      // The error from `Headers` would quote the value, which may be a key.
      throw new Failure("request", `the header ${JSON.stringify(name)} has a character that HTTP does not allow`);
    }
  }
  return headers;
}
