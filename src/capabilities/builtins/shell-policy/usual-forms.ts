/** What may be put around a command without making it another one, and which commands one approval may cover. */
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

export function isHarmlessAssignment({ text }: Assignment): boolean {
  return HARMLESS_VARIABLE.test(text.replace(/^(\w+=)(["'])(.*)\2$/, "$1$3"));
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
  // The bash 3.2 of macOS looks for the closing bracket as if the text were code. Leave it no other to find.
  const unpaired = body.replace(/(?<!\\)\([^()'"`\\#\n]*\)/g, "") + source.slice(end);
  if (process.platform === "darwin" && unpaired.includes(")")) return undefined;
  return body.replace(/(?<!\n)\n+$/, "");
}

const NAME = String.raw`\w[\w:.-]*`;
const CHECKER = `(?:pytest|unittest|mypy|pyright|ruff|black|flake8|pylint|tsc|eslint|prettier|biome|vitest|jest|mocha|playwright test|rspec|rubocop|phpunit)`;
const SCRIPT = String.raw`(?:\./)?\w[\w./-]*\.(?:[cm]?[jt]s|py|rb|php|R|sh)`;

/**
 * How the commands begin that build, check and install. Each does one kind of job whatever its arguments are. That is
 * not so of a bare interpreter, `npx`, `make`, `rm` or a program that we do not know, so those get no prefix.
 */
const PREFIX = new RegExp(
  String.raw`^(?:(?:npx|bunx|(?:pnpm|bundle) exec|(?:uv|poetry|pipenv) run) )?(?:(?:\./)?(?:\.?venv/bin|node_modules/\.bin|vendor/bin)/)?(?:${[
    `(?:npm|pnpm|yarn|bun) (?:run ${NAME}|test|build|lint|install|i|ci|add|ls|outdated|view)`,
    "node --(?:test|check)|deno (?:test|check|lint|fmt)|(?:dotnet|swift) (?:build|test)",
    "cargo (?:build|test|check|clippy|fmt|run|add)|go (?:build|test|vet|fmt|get|mod tidy)",
    `(?:python3? -m |uv )?(?:${CHECKER}|pip3? (?:install|list|show))|(?:uv|poetry) (?:add|sync|install)`,
    String.raw`(?:node|tsx|python3?|ruby|php|Rscript|bash|sh) ${SCRIPT}|(?=\./)${SCRIPT}`,
    "git (?:add|commit|mv|checkout -b|switch -c)",
  ].join("|")})(?= |$)`,
);

/** Options that bring in other code, reach beyond the project or discard work. Git also takes their beginnings. */
const BEYOND_THE_JOB = new RegExp(
  String.raw`^(?:-[a-zA-Z]*[fg][a-zA-Z]*$|-[er]$|--?(?:${[
    "eval|exec|toolexec|vettool|ldflags|import|require|(?:experimental-)?loader|script-shell|node-options|config",
    "global|location|user|prefix|registry|(?:extra-)?index-url|break-system|for(?:c|$)|am|no-veri|discard",
  ].join("|")}))|^\S*(?:://|\b(?:data|github|git):)\S*$`,
);

/** The pattern, such as `node --test *`, that an approver is offered for the command with these words. */
export function prefixPattern(line: string, words: readonly string[]): string | undefined {
  const prefix = PREFIX.exec(line)?.[0];
  // Here `-r` names a file of requirements, and `-e` the project itself.
  const isUsual = (word: string): boolean => /pip3? install$/.test(prefix ?? "") && /^-[er]$/.test(word);
  if (!prefix || words.some((word) => BEYOND_THE_JOB.test(word) && !isUsual(word))) return undefined;
  // Nobody wants one of these without the other.
  return /^git (?:add|commit)$/.test(prefix) ? "git add *, git commit *" : `${prefix} *`;
}
