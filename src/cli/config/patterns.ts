/** The small languages inside settings: patterns of names, and commands that are written as one string. */
import { usageError } from "../problems.js";

/**
 * A pattern is a glob, or `re:` and a regular expression. Both match whole names and ignore letter case. Undefined if
 * it is malformed.
 */
export function compilePattern(pattern: string): RegExp | undefined {
  const source = pattern.startsWith("re:")
    ? pattern.slice("re:".length)
    : pattern.trim().replace(/\[!?[^\]]+\]|\W/g, translateGlob);
  try {
    return new RegExp(`^(?:${source})$`, "i");
  } catch {
    return undefined;
  }
}

function translateGlob(token: string): string {
  if (token === "*") return ".*";
  if (token === "?") return ".";
  const isSet = token.length > 1;
  return isSet ? token.replace("[!", "[^") : `\\${token}`;
}

/** Makes a function that tells whether any of the patterns matches any of the names that it is given. */
export function matcher(patterns: readonly string[] = []): (...names: string[]) => boolean {
  const expressions = patterns.map((pattern) => {
    const expression = compilePattern(pattern);
    if (!expression) throw usageError(`The pattern ${JSON.stringify(pattern)} is no valid glob or regular expression.`);
    return expression;
  });
  return (...names) => expressions.some((expression) => names.some((name) => expression.test(name)));
}

/** Passes a name that `enabled` matches and `disabled` does not. An empty `enabled` matches every name. */
export function nameFilter(enabled: readonly string[] = [], disabled?: readonly string[]): (name: string) => boolean {
  const [isEnabled, isDisabled] = [matcher(enabled), matcher(disabled)];
  return (name) => (enabled.length === 0 || isEnabled(name)) && !isDisabled(name);
}

/**
 * Splits a command at its spaces, except inside quotes. A backslash escapes only a space, so that Windows paths stay as
 * they are.
 */
export function wordsOf(command: string | string[] = []): string[] {
  if (Array.isArray(command)) return command;
  const words = command.match(/(?:"[^"]*"|'[^']*'|\\ |\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'|\\( )/g, "$1$2$3"));
}
