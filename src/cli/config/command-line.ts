/** Splits a command that is one string at its spaces, outside quotes. A backslash escapes only a space, for Windows' paths. */
export function wordsOf(command: string | string[] = []): string[] {
  if (Array.isArray(command)) return command;
  const words = command.match(/(?:"[^"]*"|'[^']*'|\\ |\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'|\\( )/g, "$1$2$3"));
}
