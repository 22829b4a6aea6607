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
const CHECKER = `(?:unittest|mypy|pyright|ruff|black|flake8|pylint|tsc|eslint|prettier|biome|playwright test|rspec|rubocop|phpunit)`;
const SCRIPT = String.raw`(?:\./)?\w[\w./-]*\.(?:[cm]?[jt]s|py|rb|php|R|sh)`;
/** The ways of starting a project's own copy of a program. */
const LAUNCHER = String.raw`(?:(?:npx|bunx|(?:pnpm|bundle) exec|(?:uv|poetry|pipenv) run) )?(?:(?:\./)?(?:\.?venv/bin|node_modules/\.bin|vendor/bin)/)?`;
const PYTHON_MODULE = "(?:python3? -m )?";
const ROUTINE_SCRIPTS = "build|check|lint|test|typecheck";

const beginning = (source: string): RegExp => new RegExp(`^(?:${source})(?= |$)`);

/**
 * Commands that share one pattern, as nobody wants one of them without the others. The pattern names each job, and
 * leaves out only other spellings of it. A launcher counts as a spelling only for tests, which run the project's code
 * anyway. For pip, it decides where the packages go.
 */
const FAMILIES: readonly [commands: RegExp, pattern: string][] = [
  [beginning("git (?:add|commit|checkout -b|switch -c)"), "git add|commit|checkout -b *"],
  [beginning(`(npm|pnpm|yarn) (?:test|run (?:${ROUTINE_SCRIPTS}))`), `$1 test *, $1 run ${ROUTINE_SCRIPTS} *`],
  [beginning("(npm|pnpm|yarn|bun) (?:install|i|ci|add|ls|outdated)"), "$1 install|ls|outdated *"],
  [
    beginning(`(${LAUNCHER}(?:uv )?)${PYTHON_MODULE}pip3? (?:install|list|show|freeze)`),
    "$1pip install|list|show|freeze *",
  ],
  [beginning(`${LAUNCHER}${PYTHON_MODULE}(pytest|vitest|jest|mocha)`), "$1 *"],
  [beginning("cargo (?:build|check|clippy|fmt|test)"), "cargo build|check|clippy|fmt|test *"],
  [beginning("go (?:build|fmt|test|vet)"), "go build|fmt|test|vet *"],
];

/**
 * How the other commands begin that build, check and install. Each does one kind of job whatever its arguments are. That
 * is not so of a bare interpreter, `npx`, `make`, `rm` or a program that we do not know, so those get no prefix.
 */
const PREFIX = beginning(
  `${LAUNCHER}(?:${[
    // Given a name that is not a script's, `yarn run` and `bun run` start the program of that name.
    `(?:npm|pnpm|yarn|bun) (?:run (?!(?:node|tsx|ts-node|bun|sh|bash|rm|rimraf|env)(?: |$))${NAME}|test|build|lint|view)`,
    "node --(?:test|check)|deno (?:test|check|lint|fmt)|(?:dotnet|swift) (?:build|test)",
    "cargo (?:run|add)|go (?:get|mod tidy)|(?:uv|poetry) (?:add|sync|install)|git mv",
    `${PYTHON_MODULE}${CHECKER}`,
    // Django's script can also empty the database, or run any code.
    String.raw`(?:python3? |\./)manage\.py (?:test|check|makemigrations)`,
    String.raw`(?!(?:\S+ )?\S*\bmanage\.py)(?:(?:node|tsx|python3?|ruby|php|Rscript|bash|sh) |(?=\./))${SCRIPT}`,
  ].join("|")})`,
);

/** Options that bring in other code, reach beyond the project or discard work. Git, npm and pip also take their beginnings. */
const BEYOND_THE_JOB = new RegExp(
  String.raw`^(?:-[a-zA-Z]*[fg][a-zA-Z]*$|-[er]$|--?(?:${[
    "eval|exec|toolexec|vettool|ldflags|import|require|(?:experimental-)?loader|script-s|node-o|config|init-hook",
    "global|locat|user|system|prefix|reg(?:i|$)|(?:extra-)?index-url|break|p(?:roperty)?:",
    "for(?:c|$)|(?<=--)am|no-veri|discard|basetemp",
  ].join("|")}))|^\S*(?:://|\b(?:data|github|gitlab|bitbucket|gist|git):)\S*$`,
);

/** Words that mean something else to one program: `[its commands, the words, whether they go beyond the job]`. */
const EXCEPTIONS: readonly [commands: RegExp, words: RegExp, isBeyond: boolean][] = [
  // A file of requirements, and the project itself.
  [/pip3? install$/, /^-[er]$/, false],
  // Which outcomes to report, and how to import the tests.
  [/pytest$/, /^(?:-r[a-zA-Z]*|--import-mode(?:=\w+)?)$/, false],
  [/^go test$/, /^-(?:tags|failfast|coverprofile)$/, false],
  // Short for --no-verify.
  [/^git commit$/, /^-[aeiopqsvz]*n/, true],
  // Short for --location, and a repository on GitHub.
  [/^(?:npm|pnpm|yarn|bun) (?:install|i|add)$/, /^-[a-zA-Z]*L|^[\w-][\w.-]*\/[\w.-]+(?:#.*)?$|^git@/, true],
];

/** The pattern, such as `node --test *`, that an approver is offered for the command with these words. */
export function prefixPattern(line: string, words: readonly string[]): string | undefined {
  const [commands, pattern] = FAMILIES.find(([family]) => family.test(line)) ?? [PREFIX, "$& *"];
  const prefix = commands.exec(line)?.[0];
  if (!prefix) return undefined;
  const exceptions = EXCEPTIONS.filter(([program]) => program.test(prefix));
  const goesBeyond = (word: string): boolean =>
    exceptions.find(([, special]) => special.test(word))?.[2] ?? BEYOND_THE_JOB.test(word);
  return words.some(goesBeyond) ? undefined : prefix.replace(commands, pattern);
}
