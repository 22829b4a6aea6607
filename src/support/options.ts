/** Refuses bad options when they are given. No message repeats a value, which might be a misplaced key. */

import { VibeError } from "./errors.js";
import { isObject } from "./json.js";
import type { Rule } from "./option-rules.js";

/** A rule for each option, so that the compiler notices one that is left out. */
export type Rules<Options> = { readonly [Name in keyof Required<Options>]: Rule };

type AnyRules = Readonly<Record<string, Rule>>;

interface Demands {
  required?: readonly string[];
  /** Where common guesses belong. */
  elsewhere?: Readonly<Record<string, string>>;
}

/** An option that is `undefined` counts as left out. */
export function checkOptions(owner: string, options: unknown, rules: AnyRules, demands?: Demands): void {
  const problem = problemWith(owner, options, rules, demands);
  if (problem) throw invalidConfig(problem);
}

/** The first thing that is wrong with `options`, as a sentence. An unknown name is wrong: it may be a misspelt limit. */
export function problemWith(
  owner: string,
  options: unknown,
  rules: AnyRules,
  { required = [], elsewhere = {} }: Demands = {},
): string | undefined {
  const known = Object.keys(rules);
  if (!isObject(options)) return `${owner} takes an object of options, such as { ${known[0]} }.`;
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    const remedy = Object.hasOwn(elsewhere, unknown)
      ? `Use ${elsewhere[unknown]}`
      : `Its options are ${known.join(", ")}`;
    return `${owner} has no option "${unknown}". ${remedy}.`;
  }
  for (const [name, { expected, accepts }] of Object.entries(rules)) {
    if (options[name] === undefined) {
      if (required.includes(name)) return `${owner} needs the option ${name}: ${expected}.`;
    } else if (!accepts(options[name])) return `${owner} needs ${name} to be ${expected}.`;
  }
  return undefined;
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
