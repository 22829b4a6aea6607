/** QuickJS's locale methods ignore their options and sort capitals first. These replacements ask the worker. */

import { DATE_METHODS, type LocaleCall } from "../messages.js";
import { callLocaleMethod, parse, stringify } from "./host.js";

export function defineLocaleMethods(): void {
  for (const name of DATE_METHODS) {
    Date.prototype[name] = function (this: Date, locales?: unknown, options?: unknown) {
      return ask({ method: name, values: [String(this.valueOf())], locales, options });
    };
  }
  for (const { prototype } of [Number, BigInt]) {
    prototype.toLocaleString = function (this: number | bigint, locales?: unknown, options?: unknown) {
      return ask<string>({ method: "formatNumber", values: [String(this.valueOf())], locales, options });
    };
  }
  String.prototype.localeCompare = function (this: string, other: unknown, locales?: unknown, options?: unknown) {
    const values: [string, string] = [String(this), String(other)];
    const order = locales === undefined && options === undefined ? plainOrder(...values) : undefined;
    return order ?? ask({ method: "compare", values, locales, options });
  };
}

function ask<T>(call: LocaleCall): T {
  const { value, error } = parse(callLocaleMethod(stringify(call)));
  if (error) throw new RangeError(error);
  return value;
}

/**
 * Orders two texts without the worker, if they first differ in a digit or a small ASCII letter. A sort makes too many
 * comparisons to ask the worker about each.
 */
function plainOrder(text: string, other: string): number | undefined {
  if (text === other) return 0;
  let at = 0;
  while (text[at] === other[at]) at++;
  const own = text.charCodeAt(at);
  const others = other.charCodeAt(at);
  return isDigitOrSmallLetter(own) && isDigitOrSmallLetter(others) ? Math.sign(own - others) : undefined;
}

function isDigitOrSmallLetter(code: number): boolean {
  return (code >= 48 && code <= 57) || (code >= 97 && code <= 122);
}
