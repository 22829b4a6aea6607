/** Reads a validator's issues. This file is loaded only once a value has failed its schema. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { valueAt } from "../../support/json.js";

/** An issue, with the fields that zod, Valibot and ArkType add to the standard ones. */
type Issue = StandardSchemaV1.Issue & { code?: string; expected?: unknown; errors?: unknown; issues?: unknown };

const MOST_PROBLEMS_SHOWN = 8;
/** How Valibot and ArkType say that they expected a type that no JSON value has. */
const TYPE_BEYOND_JSON = /^(?:an? )?(bigint|symbol|function|NaN|Map|Set|Blob|File|URL)(?: instance)?$/i;

/** The issues as one short text, each with its path and, where there is one, a hint. */
export function describeIssues(issues: readonly Issue[]): string {
  const problems = Array.from(issues, (issue) => {
    const where = keysOf(issue).map(String).join(".");
    const hint = dateHint(issue) ?? unfitTypeHint(issue);
    const message = hint ? `${issue.message} (${hint})` : issue.message;
    return where ? `${where}: ${message}` : message;
  });
  return problems.slice(0, MOST_PROBLEMS_SHOWN).join("; ");
}

/** Gives an example, since validators name a date's format without showing it. */
function dateHint(issue: Issue): string | undefined {
  const [day, moment] = ['"2030-01-31"', '"2030-01-31T09:00:00Z"'];
  if (/ISO datetime$|format "date-time"/.test(issue.message)) return `such as ${moment}`;
  if (/ISO date$|format "date"/.test(issue.message)) return `such as ${day}`;
  return datePaths(issue).length > 0 ? `such as ${day} or ${moment}` : undefined;
}

/** Says that the schema is at fault, so that neither the model nor the schema's author goes on trying other values. */
function unfitTypeHint({ expected }: Issue): string | undefined {
  const type = TYPE_BEYOND_JSON.exec(String(expected))?.[1];
  const remedy = "so if this value is sent as JSON, the schema must take a string, number, array or object here";
  return type && `JSON cannot hold a ${type}, ${remedy}`;
}

/**
 * JSON has no dates, so a date arrives as an ISO string. Returns a copy of `value` with a `Date` in place of each such
 * string where an issue asks for a date. Returns undefined if there is no string to replace.
 */
export function withDates(value: unknown, issues: readonly Issue[]): unknown {
  // The copy is wrapped in an object, so that a date at the top can be replaced like any other.
  let copy: { value: unknown } | undefined;
  for (const path of issues.flatMap(datePaths)) {
    const date = isoDate(valueAt(value, path));
    if (!date) continue;
    copy ??= { value: structuredClone(value) };
    const keys = ["value", ...path];
    Object(valueAt(copy, keys.slice(0, -1)))[keys.at(-1) as PropertyKey] = date;
  }
  return copy?.value;
}

/**
 * The paths at which an issue says that a date was expected. For `Date | null`, ArkType calls the date "an object".
 * The issue of a union holds the issues of its members. Their paths start at the root in ArkType, and at the union in
 * zod and Valibot.
 */
function datePaths(issue: Issue): PropertyKey[][] {
  const { code, expected, errors, issues = errors } = issue;
  const path = keysOf(issue);
  const own = (code === "discriminant" ? /\ban object\b/ : /\bdate\b/i).test(String(expected)) ? [path] : [];
  const inner = Array.isArray(issues) ? issues.flat().flatMap(datePaths) : [];
  return [...own, ...inner.map((keys) => (code === "union" ? keys : [...path, ...keys]))];
}

/** Refuses a time without a zone, which would mean a different moment on each machine. */
function isoDate(text: unknown): Date | undefined {
  const day = typeof text === "string" && /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  if (!day || Number.isNaN(Date.parse(text))) return undefined;
  // `Date` would take 30 February for a day in March.
  return new Date(day).toISOString().startsWith(day) ? new Date(text) : undefined;
}

function keysOf({ path = [] }: Issue): PropertyKey[] {
  return Array.from(path, (part) => (typeof part === "object" ? part.key : part));
}
