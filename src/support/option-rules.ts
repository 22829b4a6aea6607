/** Rules for the values of options. Import it as `is`, for tables such as `{ name: is.TEXT, limit: is.COUNT }`. */
import { isObject } from "./json.js";

export interface Rule {
  /** The end of the error message "… needs NAME to be …". */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
}

export function rule(expected: string, accepts: Rule["accepts"]): Rule {
  return { expected, accepts };
}

export function oneOf(...choices: readonly (string | boolean)[]): Rule {
  const expected = choices.map((choice) => JSON.stringify(choice)).join(" or ");
  return rule(expected, (value) => choices.includes(value as string));
}

export function either(first: Rule, second: Rule): Rule {
  return rule(`${first.expected}, or ${second.expected}`, (value) => first.accepts(value) || second.accepts(value));
}

export function listOf({ expected, accepts }: Rule): Rule {
  return rule(`an array, each item ${expected}`, (value) => Array.isArray(value) && value.every(accepts));
}

export function atLeast(least: number): Rule {
  return rule(`a number, ${least} or more`, (value) => typeof value === "number" && value >= least);
}

/** Accepts an object that has this method, such as a store or a sandbox. */
export function withMethod(method: string, expected: string): Rule {
  return rule(expected, (value) => isObject(value) && typeof value[method] === "function");
}

/** For an option that is checked where it is used. */
export const ANYTHING: Rule = rule("anything", () => true);
export const STRING: Rule = rule("a string", (value) => typeof value === "string");
export const TEXT: Rule = rule("a string that is not empty", (value) => typeof value === "string" && value !== "");
export const STRINGS: Rule = rule("an array of strings", listOf(STRING).accepts);
export const FLAG: Rule = oneOf(true, false);
export const FUNCTION: Rule = rule("a function", (value) => typeof value === "function");
export const OBJECT: Rule = rule("an object", isObject);
export const LIST: Rule = rule("an array", Array.isArray);
export const AMOUNT: Rule = atLeast(0);
export const COUNT: Rule = rule("a whole number above 0", (value) => Number.isInteger(value) && (value as number) > 0);
export const DURATION: Rule = rule(
  "a number of milliseconds above 0",
  (value) => typeof value === "number" && value > 0,
);
/** Refuses 32 letters and digits, which is what a Mistral key looks like: the key was given in place of its name. */
export const VARIABLE: Rule = rule(
  "the name of an environment variable, not its value",
  (value) => typeof value === "string" && /^[A-Za-z_]\w*$/.test(value) && !/^[A-Za-z0-9]{32}$/.test(value),
);
export const VARIABLES: Rule = rule("an array of environment variable names", listOf(VARIABLE).accepts);
