/** The syntax of a `.env` file, as the original reads it. Lines copied from a shell's script are accepted too. */

const SPACE = /[^\S\n]/.source;
/** What sh, cmd and PowerShell put before a name. */
const SHELL_PREFIX = `(?:export${SPACE}+|set${SPACE}+|\\$env:)`;
const NAME = /'?(?<name>[\w.-]+)'?/.source;
const SEPARATOR = `(?:${SPACE}*=|:(?= ))`;
/** In straight quotes a value may run over several lines. Curly quotes come from word processors. */
const QUOTED = /(?<quoted>"(?:\\"|[^"])*"|'(?:\\'|[^'])*'|`[^`]*`|[“‘].*[”’])/.source;
const QUOTED_VALUE = `${SPACE}*${QUOTED}${SPACE}*(?:#.*)?`;
/** A value that opens a quote and does not close it is not taken for a bare one. */
const BARE_VALUE = `(?!${SPACE}*["'])(?<bare>.*)`;
/** Matches a setting, or else any other line, which then has no `name`. */
const ENTRY = new RegExp(`^${SPACE}*${SHELL_PREFIX}?${NAME}${SEPARATOR}(?:${QUOTED_VALUE}|${BARE_VALUE})$|^.+$`, "gim");
/** `${NAME}` or `${NAME:-default}`. */
const REFERENCE = /\$\{(\w+)(?::-([^}]*))?\}/g;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

/** `badLine` is the number of the first line that is neither a setting, a comment nor blank. */
export function parseDotEnv(text: string): { variables: Map<string, string>; badLine: number | undefined } {
  const variables = new Map<string, string>();
  const fillIn = (_: string, name: string, fallback = ""): string =>
    variables.get(name) ?? process.env[name] ?? fallback;
  let badLine: number | undefined;
  for (const { 0: entry, groups = {}, index } of text.matchAll(ENTRY)) {
    const { name, quoted, bare = "" } = groups;
    const value = quoted ? unquoted(quoted) : bare.replace(/\s#.*/, "").trim();
    if (name) variables.set(name, value.replace(REFERENCE, fillIn));
    else if (!/^\s*(#|$)/.test(entry)) badLine ??= text.slice(0, index).split("\n").length;
  }
  return { variables, badLine };
}

function unquoted(quoted: string): string {
  const escaped = quoted.startsWith('"') ? /\\([\\'"nrt])/g : /\\([\\'])/g;
  return quoted.slice(1, -1).replace(escaped, (_, character) => ESCAPES[character] ?? character);
}
