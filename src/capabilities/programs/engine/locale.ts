/** The locale methods of programs, run in the worker, with defaults that are the same on every machine. */
import { messageOf } from "../../../support/errors.js";
import type { LocaleCall } from "./messages.js";

/** Takes a `LocaleCall` and gives `{ value }` or `{ error }`, both as JSON. */
export function callLocaleMethod(json: string): string {
  try {
    return JSON.stringify({ value: carryOut(JSON.parse(json)) });
  } catch (error) {
    return JSON.stringify({ error: messageOf(error) });
  }
}

function carryOut({ method, values: [value, other = ""], ...given }: LocaleCall): string | number {
  const wanted = given.locales as string | string[] | undefined;
  const locales = wanted?.length && wanted !== "default" ? wanted : "en-US";
  const options = (given.options ?? undefined) as object | undefined;
  if (method === "compare") return value.localeCompare(other, locales, options);
  if (method === "formatNumber")
    return (/^-?\d+$/.test(value) ? BigInt(value) : Number(value)).toLocaleString(locales, options);
  return new Date(Number(value))[method](locales, { timeZone: "UTC", ...options });
}
