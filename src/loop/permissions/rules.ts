import type { ToolDeclaration } from "../../models/model.js";
import type { VibeError } from "../../support/errors.js";
import { isObject, type Json, type JsonObject } from "../../support/json.js";
import { matchesPath, matchesText, meantName, mightMatchText } from "../../support/matching.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import type { AssessedPart, Decision, Tool } from "../../tools/tool.js";

/**
 * What an argument must be for a rule to match. In a string, `*` stands for any text, and a final ` *` for nothing too.
 * For `path`, strings are as in `.gitignore`.
 */
export type ArgumentPattern = string | RegExp | number | boolean | null;

/**
 * Allows, denies or asks about the calls that match a tool's name and, if given, its arguments.
 *
 * A malformed rule is refused when the agent is made. So is a denial that an earlier rule would always override. A rule
 * that asks or denies fails the turn before any call if it misspells a tool (in case, separators or one letter) or
 * names an argument that a custom tool lacks.
 */
export interface PermissionRule {
  /** Names, in which `*` stands for any text. */
  tool: string | readonly string[];
  /**
   * Each argument named here must match one of its patterns. A string must match whole, and a `RegExp` be found in it.
   * In a rule that allows a `url`, the part before the path must match by itself, so `https://*.example.com/*` allows
   * no other site. Rules see arguments after the schema's defaults and transforms. An argument that is a list is
   * allowed if every item matches, and asked about or denied if any does.
   */
  arguments?: Readonly<Record<string, ArgumentPattern | readonly ArgumentPattern[]>> | undefined;
  decision: Decision;
  /** Read by the model on a denial, and by the approver on a question. */
  reason?: string | undefined;
  /** With `ask`, the role that whoever answers must have. */
  approver?: string | undefined;
}

/** From the loosest to the strictest. */
export const DECISIONS: readonly Decision[] = ["allow", "ask", "deny"];

export function coversTool(rule: PermissionRule, tool: string): boolean {
  return [rule.tool].flat().some((pattern) => matchesText(pattern, tool));
}

/** Whether the rule covers every call of its tools, whatever the arguments. */
export function isBlanket(rule: PermissionRule): boolean {
  return Object.keys(rule.arguments ?? {}).length === 0;
}

/** Gives `maybe` if the rule asks or denies, and the part has arguments that are known only once it runs. */
export function matchPart(rule: PermissionRule, part: AssessedPart, root: string | undefined): "yes" | "maybe" | "no" {
  if (isBlanket(rule)) return "yes";
  const restricts = rule.decision !== "allow";
  const fits = (spelling: JsonObject, test: typeof matchesValue): boolean =>
    Object.entries(rule.arguments ?? {}).every(([name, patterns]) => {
      const given = Object.hasOwn(spelling, name) ? spelling[name] : part.arguments[name];
      const values = given === undefined ? [] : [given].flat();
      const matches = (value: Json): boolean =>
        [patterns].flat().some((pattern) => test(pattern, value, { name, root, restricts }));
      return restricts ? values.some(matches) : values.length > 0 && values.every(matches);
    });
  if (!restricts) return !part.opaque && fits(part.arguments, matchesValue) ? "yes" : "no";
  if ([part.arguments, ...(part.aliases ?? [])].some((spelling) => fits(spelling, matchesValue))) return "yes";
  return part.prefixes?.some((prefix) => fits(prefix, mightMatchValue)) ? "maybe" : "no";
}

type Matching = { name: string; root: string | undefined; restricts: boolean };

function matchesValue(pattern: ArgumentPattern, value: Json, { name, root, restricts }: Matching): boolean {
  if (typeof value !== "string") return pattern === value;
  // Unlike `test`, `search` keeps no state in a global expression.
  if (pattern instanceof RegExp) return value.search(pattern) >= 0;
  if (typeof pattern !== "string") return false;
  if (name === "path") return matchesPath(pattern, value, root, restricts);
  if (name === "url" && !restricts && !allowsOrigin(pattern, value)) return false;
  return matchesText(pattern, value) || (pattern.endsWith(" *") && matchesText(pattern.slice(0, -2), value));
}

/** The origin is matched by itself, so `https://*.example.com/*` does not allow `https://evil.test/a.example.com/`. */
function allowsOrigin(pattern: string, url: string): boolean {
  return !originOf(url).includes("@") && matchesText(originOf(pattern), originOf(url));
}

function originOf(url: string): string {
  return /^(?:[^/\\?#]*\/\/)?[^/\\?#]*/.exec(url)?.[0] ?? "";
}

function mightMatchValue(pattern: ArgumentPattern, prefix: Json, { name }: Matching): boolean {
  return typeof pattern !== "string" || name === "path" || mightMatchText(pattern, String(prefix));
}

const RULE_FIELDS: Rules<PermissionRule> = {
  tool: is.rule('a name such as "bash", a pattern such as "github__*", or a list of them', (given) => {
    const tools = [given].flat();
    return tools.length > 0 && tools.every((tool) => typeof tool === "string" && /^[\w*-]+$/.test(tool));
  }),
  arguments: is.rule(
    'patterns by name, such as { command: "npm test *" }: strings, RegExps, numbers, booleans or null, or lists of them',
    (given) => isObject(given) && !(given instanceof RegExp) && Object.values(given).flat().every(isPattern),
  ),
  decision: is.oneOf(...DECISIONS),
  reason: is.STRING,
  approver: is.TEXT,
};

/** Refuses a malformed rule, and a denial or an approver's rule that an earlier, looser rule would always override. */
export function checkRules(entries: readonly unknown[]): void {
  const lenient = new Map<number, PermissionRule>();
  for (const [index, entry] of entries.entries()) {
    if (typeof entry === "function") continue;
    const refuse = (problem: string): never => {
      throw invalidConfig(`permissions[${index}] ${problem}.`);
    };
    if (!isObject(entry)) refuse('must be a function, or a rule such as { tool: "bash", decision: "ask" }');
    checkOptions(`permissions[${index}]`, entry, RULE_FIELDS, { required: ["tool", "decision"] });
    const rule = entry as PermissionRule;
    // Taken literally, braces or a negation would leave a denial matching nothing.
    const unsupported = [rule.arguments?.path]
      .flat()
      .find((path) => typeof path === "string" && /^!|\{[^{}]*,/.test(path));
    if (unsupported)
      refuse(`has the path "${unsupported}", but only * and ** are wildcards. Give a list of patterns, or more rules`);
    if (rule.approver && rule.decision !== "ask") refuse('names an approver, so its decision must be "ask"');
    if (rule.decision !== "deny" && !rule.approver) {
      if (isBlanket(rule)) lenient.set(index, rule);
      continue;
    }
    for (const [earlier, first] of lenient) {
      const isLooser = first.decision === "allow" || rule.approver;
      if (isLooser && [rule.tool].flat().every((tool) => coversTool(first, tool))) {
        refuse(`can never apply, because the first match decides. Move it before permissions[${earlier}]`);
      }
    }
  }
}

function isPattern(value: unknown): boolean {
  return value === null || value instanceof RegExp || ["string", "number", "boolean"].includes(typeof value);
}

/**
 * Refuses a rule that asks or denies but, through a typo, matches nothing: that would let the call run.
 * A name that is merely unknown is left alone, since it may be another agent's tool or a server's that is down.
 */
export function refuseRuleTypos(
  setup: { permissions: readonly unknown[]; tools: readonly Tool[]; familyTools: readonly Tool[] },
  declared: readonly ToolDeclaration[],
): void {
  const { permissions, tools: own, familyTools } = setup;
  const rules = permissions
    .flat()
    .filter((entry): entry is PermissionRule => isObject(entry) && entry.decision !== "allow");
  if (rules.length === 0) return;
  const known = [...declared, ...familyTools].map(({ name }) => name);
  for (const rule of rules) {
    // If a rule names several tools, each may have only some of its arguments, so those are not checked.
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

function typo(problem: string): VibeError {
  return invalidConfig(`A permission rule names ${problem}`);
}
