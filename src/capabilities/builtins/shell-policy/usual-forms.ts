/** Variables, wrappers and quoting that models often add to a command, and that do not change what it does. */
import type { Assignment, Word } from "unbash";
import type { Argument } from "./words.js";

/** These change what a program prints, or how it treats a test run. None changes which code is loaded. */
const HARMLESS_VARIABLE = new RegExp(
  `^(?:${[
    String.raw`(?:CI|NO_COLOR|FORCE_COLOR|CLICOLOR|CARGO_TERM_COLOR|TERM|COLUMNS|LINES|VERBOSE|LOG_LEVEL)=[\w-]*`,
    String.raw`(?:NODE_NO_WARNINGS|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED|RUST_BACKTRACE)=\w*`,
    String.raw`(?:DEBUG|RUST_LOG)=[\w:,*=-]*|TZ=\w+(?:/\w+)?|(?:LANG|LC_ALL)=(?:C|\w+\.UTF-8)`,
    "NODE_ENV=(?:test|development)|(?:GIT_)?PAGER=cat",
  ].join("|")})$`,
);
const MOST_WRAPPERS = 4;
const DURATION = /^\d+(?:\.\d+)?[smh]?$/;

/** The assignments that may change what a command runs, without their quotes. */
export function settingsAmong(assignments: readonly Assignment[]): string[] {
  const settings = assignments.map(({ text }) => text.replace(/^(\w+=)(["'])(.*)\2$/, "$1$3"));
  return settings.filter((setting) => !HARMLESS_VARIABLE.test(setting));
}

/** Takes `timeout 60` and `env CI=1` off the front of a command. */
export function withoutHarmlessWrappers(args: readonly Argument[]): readonly Argument[] {
  const word = (at: number): string => (args[at]?.kind === "literal" ? args[at].text : "");
  let start = 0;
  for (let count = 0; count < MOST_WRAPPERS; count++) {
    let next = start + 1;
    if (word(start) === "env") while (HARMLESS_VARIABLE.test(word(next))) next++;
    else if (word(start) === "timeout") {
      if (word(next) === "-k" && DURATION.test(word(next + 1))) next += 2;
      if (!DURATION.test(word(next++))) break;
    } else break;
    // What follows is an option, another variable, or nothing.
    if (!/^[^-=][^=]*$/.test(word(next))) break;
    start = next;
  }
  return args.slice(start);
}

/** The text of `"$(cat <<'EOF' ... EOF)"`, which is how models write a commit message. Bash expands nothing in it. */
export function quotedHeredoc({ text, end }: Word, source: string): string | undefined {
  const [, , delimiter, body] = /^"\$\(cat << ?(['"])(\w+)\1\n(.*\n)\2\n[ \t]*\)"$/s.exec(text) ?? [];
  // Within `$(...)`, bash ends a heredoc at a line that only starts with its delimiter.
  if (body === undefined || `\n${body}`.includes(`\n${delimiter}`) || body.includes("\\\n")) return undefined;
  // The bash 3.2 of macOS looks for the closing parenthesis as if the text were code, so the text may have no stray
  // one.
  const unpaired = body.replace(/(?<!\\)\([^()'"`\\#\n]*\)/g, "") + source.slice(end);
  if (process.platform === "darwin" && unpaired.includes(")")) return undefined;
  return body.replace(/(?<!\n)\n+$/, "");
}
