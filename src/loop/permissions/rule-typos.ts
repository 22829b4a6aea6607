import type { ToolDeclaration } from "../../models/model.js";
import type { VibeError } from "../../support/errors.js";
import { isObject } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import type { Setup } from "../setup.js";
import type { PermissionRule } from "./permission-rules.js";

/**
 * Refuses a rule that asks or denies but, through a slip, matches nothing: that would let the call run.
 * A name that is merely unknown is left alone, since it may be another agent's tool or a server's that is down.
 */
export function refuseRuleTypos(setup: Setup, declared: readonly ToolDeclaration[]): void {
  const { permissions, tools: own, familyTools } = setup;
  const rules = permissions
    .flat()
    .filter((entry): entry is PermissionRule => typeof entry !== "function" && entry.decision !== "allow");
  if (rules.length === 0) return;
  const known = [...declared, ...familyTools].map(({ name }) => name);
  for (const rule of rules) {
    // Of several tools, each may have only some of the arguments.
    const names = [rule.tool].flat();
    for (const name of names.filter((each) => !each.includes("*"))) {
      const meant = meantName(name, known);
      if (meant) {
        const remedy = `Did you mean "${meant}"? If it is another agent's, write "${name}*".`;
        throw typo(`the tool "${name}", which does not exist. ${remedy}`);
      }

      const tool = declared.find((each) => each.name === name);
      // A tool that judges its own calls may give rules other arguments than the model's.
      const isPlain = own.some((each) => each.name === name && typeof each.permission !== "function");
      const { properties, additionalProperties } = tool?.parameters ?? {};
      if (names.length > 1 || !isPlain || !isObject(properties) || additionalProperties) continue;
      const missing = Object.keys(rule.arguments ?? {}).find((argument) => !(argument in properties));
      if (missing)
        throw typo(`the argument "${missing}", but those of ${name} are: ${Object.keys(properties).join(", ")}.`);
    }
  }
}

/** The name of which `given`, if it is none of them, is a misspelling. */
export function meantName(given: string, known: readonly string[]): string | undefined {
  return known.includes(given) ? undefined : known.find((name) => isOneSlipFrom(loosely(given), loosely(name)));
}

function loosely(name: string): string {
  return name.toLowerCase().replace(/[_-]|s$/g, "");
}

/** A letter dropped, added, changed or swapped. Sibling names differ in a first letter or a digit, so those are no slips. */
function isOneSlipFrom(a: string, b: string): boolean {
  if (a === b) return true;
  let at = 0;
  while (a[at] === b[at]) at++;
  if (at === 0 || /\d/.test(a.charAt(at) + b.charAt(at))) return false;
  const agree = (skipA: number, skipB: number): boolean => a.slice(at + skipA) === b.slice(at + skipB);
  return agree(1, 0) || agree(0, 1) || agree(1, 1) || (a[at] === b[at + 1] && a[at + 1] === b[at] && agree(2, 2));
}

function typo(problem: string): VibeError {
  return invalidConfig(`A permission rule names ${problem}`);
}
