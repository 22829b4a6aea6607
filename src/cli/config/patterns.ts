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
  if (token.length > 1) return token.replace("[!", "[^");
  return token === "*" ? ".*" : token === "?" ? "." : `\\${token}`;
}

/** Tells whether any of the patterns matches any of a thing's names. */
export function matcher(patterns: readonly string[] = []): (...names: string[]) => boolean {
  const expressions = patterns.map((pattern) => {
    const expression = compilePattern(pattern);
    if (!expression) throw usageError(`The pattern ${JSON.stringify(pattern)} is no valid glob or regular expression.`);
    return expression;
  });
  return (...names) => expressions.some((expression) => names.some((name) => expression.test(name)));
}

/** Passes what `enabled` matches, or everything if it is empty, less what `disabled` matches. */
export function nameFilter(enabled: readonly string[] = [], disabled?: readonly string[]): (name: string) => boolean {
  const [isEnabled, isDisabled] = [matcher(enabled), matcher(disabled)];
  return (name) => (enabled.length === 0 || isEnabled(name)) && !isDisabled(name);
}

/** Splits a command that is one string at its spaces, outside quotes. A backslash escapes only a space, for Windows' paths. */
export function wordsOf(command: string | string[] = []): string[] {
  if (Array.isArray(command)) return command;
  const words = command.match(/(?:"[^"]*"|'[^']*'|\\ |\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'|\\( )/g, "$1$2$3"));
}
