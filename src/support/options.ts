/** Refuses bad options as soon as they are given. No message quotes a value, which might be a misplaced API key. */

import { VibeError } from "./errors.js";
import { isObject } from "./json.js";
import type { Rule } from "./option-rules.js";

/** A rule for each option. The compiler reports an option that has no rule. */
export type Rules<Options> = { readonly [Name in keyof Required<Options>]: Rule };

type AnyRules = Readonly<Record<string, Rule>>;

interface Demands {
  /** The options that must be given. */
  required?: readonly string[];
  /** For names that users often try by mistake: what to use instead. */
  elsewhere?: Readonly<Record<string, string>>;
}

/** Throws `invalid_config` if an option is unknown, missing or wrong. One that is `undefined` counts as left out. */
export function checkOptions(owner: string, options: unknown, rules: AnyRules, demands?: Demands): void {
  const problem = problemWith(owner, options, rules, demands);
  if (problem) throw invalidConfig(problem);
}

/** The first thing that is wrong with `options`, as a sentence. An unknown name counts, as it may be misspelt. */
export function problemWith(
  owner: string,
  options: unknown,
  rules: AnyRules,
  { required, elsewhere }: Demands = {},
): string | undefined {
  if (!isObject(options)) return `${owner} takes an object of options, such as { ${Object.keys(rules)[0]} }.`;
  for (const name of Object.keys(options)) {
    if (Object.hasOwn(rules, name)) continue;
    const remedy =
      elsewhere && Object.hasOwn(elsewhere, name)
        ? `Use ${elsewhere[name]}`
        : `Its options are ${Object.keys(rules).join(", ")}`;
    return `${owner} has no option "${name}". ${remedy}.`;
  }
  for (const name in rules) {
    const value = options[name];
    if (value === undefined && !required?.includes(name)) continue;
    const { expected, accepts } = rules[name] as Rule;
    if (value === undefined) return `${owner} needs the option ${name}: ${expected}.`;
    if (!accepts(value)) return `${owner} needs ${name} to be ${expected}.`;
  }
  return undefined;
}

/** Merges options with their defaults. Unlike a spread, it keeps the default if an option is `undefined`. */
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
