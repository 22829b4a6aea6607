/** Refuses bad options when they are given. No message repeats a value, which might be a misplaced key. */

import { VibeError } from "./errors.js";
import { isObject } from "./json.js";
import type { Rule } from "./option-rules.js";

/** A rule for each option, so that the compiler notices one that is left out. */
export type Rules<Options> = { readonly [Name in keyof Required<Options>]: Rule };

interface Demands {
  required?: readonly string[];
  /** Where common guesses belong. */
  elsewhere?: Readonly<Record<string, string>>;
}

/** An option that is `undefined` counts as left out. */
export function checkOptions(
  owner: string,
  options: unknown,
  rules: Readonly<Record<string, Rule>>,
  { required = [], elsewhere }: Demands = {},
): void {
  const known = Object.keys(rules);
  if (!isObject(options)) throw invalidConfig(`${owner} takes an object of options, such as { ${known[0]} }.`);
  refuseUnknownOptions(owner, options, known, elsewhere);
  for (const [name, { expected, accepts }] of Object.entries(rules)) {
    if (options[name] === undefined) {
      if (required.includes(name)) throw invalidConfig(`${owner} needs the option ${name}: ${expected}.`);
    } else if (!accepts(options[name])) throw invalidConfig(`${owner} needs ${name} to be ${expected}.`);
  }
}

/** A misspelt limit or hook would otherwise be ignored in silence. */
export function refuseUnknownOptions(
  owner: string,
  options: object,
  known: readonly string[],
  elsewhere: Demands["elsewhere"] = {},
): void {
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  const remedy = Object.hasOwn(elsewhere, unknown)
    ? `Use ${elsewhere[unknown]}.`
    : `Its options are ${known.join(", ")}.`;
  throw invalidConfig(`${owner} has no option "${unknown}". ${remedy}`);
}

/** Unlike a spread, keeps the default of an option that is `undefined`. */
export function withDefaults<Defaults extends object, Given extends object>(
  defaults: Defaults,
  given: Given | undefined,
): Defaults & Given {
  const set = Object.entries(given ?? {}).filter(([, value]) => value !== undefined);
  return { ...defaults, ...(Object.fromEntries(set) as Given) };
}

export function invalidConfig(message: string): VibeError {
  return new VibeError("invalid_config", message);
}
