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
  // The bash 3.2 of macOS looks for the closing bracket as if the text were code. Leave it no other to find.
  const unpaired = body.replace(/(?<!\\)\([^()'"`\\#\n]*\)/g, "") + source.slice(end);
  if (process.platform === "darwin" && unpaired.includes(")")) return undefined;
  return body.replace(/(?<!\n)\n+$/, "");
}

const NAME = String.raw`\w[\w:.-]*`;
const SCRIPT = String.raw`(?:\./)?\w[\w./-]*\.(?:[cm]?[jt]s|py|rb|php|R|sh)`;
/** The ways of starting a project's own copy of a program. */
const LAUNCHER = String.raw`(?:(?:npx(?: -y| --yes| --no-install)?|bunx|yarn|pnpm|(?:pnpm|bundle) exec|(?:uv|poetry|pipenv) run) )?(?:(?:\./)?(?:\.?venv/bin|node_modules/\.bin|vendor/bin)/)?`;
const PYTHON_MODULE = "(?:python3? -m )?";
/** A package manager, with the options that choose packages of a monorepo. */
const NODE_MANAGER = String.raw`(npm|pnpm|yarn|bun)(?: (?:--filter|-F|-w|workspace|--prefix) [\w@][\w@/.-]*| -r| -s| --silent)?`;
const CARGO = String.raw`cargo(?: \+(?:stable|nightly))?`;
/** The names that projects give to their own checks, as scripts and as targets of make. */
const ROUTINE =
  "(?:build|(?:tests?|lint|check|type-?check|format|fmt|vet|coverage)(?:[:-](?:unit|integration|e2e|ci|cov|coverage|fix|check|types|all|run))?)";
const CHECKER = `(?:${[
  "vitest|jest|mocha|playwright test|tsc|vue-tsc|eslint|prettier|biome|oxlint",
  "pytest|unittest|coverage (?:report|run -m (?:pytest|unittest))|py_compile|compileall|mypy|pyright|ruff|black|isort|flake8|pylint",
  "pre-commit run|rspec|rubocop|phpunit|gofmt|goimports|staticcheck|golangci-lint run|rustfmt",
].join("|")})`;

/** Each of these may run the project's code, and none does more. Even `yarn --version` starts what the project names. */
const CHECKS = [
  `${LAUNCHER}${PYTHON_MODULE}${CHECKER}`,
  `${NODE_MANAGER} (?:run (?:-s |--silent )?)?${ROUTINE}`,
  "node --(?:test|check)|deno (?:test|check|lint|fmt)|(?:dotnet|swift) (?:build|test)",
  // Django's script can also empty the database, or run any code.
  String.raw`${LAUNCHER}(?:python3? |\./)manage\.py (?:test|check|makemigrations)`,
  String.raw`python3? -m venv \.?venv$|(?:source|\.) (?:\./)?\.?venv/bin/activate$`,
  "go (?:build|generate|fmt|test|vet|doc|list|version|tool cover|env(?: GO[A-Z]+)*$)",
  `${CARGO} (?:[bct]|build|check|clippy|fmt|test|nextest run|bench|doc|tree|metadata)`,
  // Any further word could be another target, or a variable.
  String.raw`make(?: -j\d*| -s)*(?: ${ROUTINE})+$`,
  "(?:pnpm|yarn|bun|cargo|rustc|poetry) (?:--version|-[vV])$|rustup show|poetry check",
].join("|");

const beginning = (source: string): RegExp => new RegExp(`^(?:${source})(?= |$)`);

/**
 * The jobs that one approval covers: how their commands begin, and the pattern that the approver reads. Each command
 * does that one job whatever its arguments are. That is not so of a bare interpreter, `npx`, `rm` or a program that we
 * do not know, so those get no such pattern. The first that fits counts.
 */
const JOBS: readonly [commands: RegExp, pattern: string][] = [
  [beginning(CHECKS), "the project's tests, linters and build tools"],
  [beginning("git (?:add|commit|checkout -b|switch -c)"), "git add|commit|checkout -b *"],
  [
    beginning(`${NODE_MANAGER} (?:install|i|ci|add|remove|uninstall|update|ls|list|why|outdated|audit|view|info)`),
    "managing $1 dependencies",
  ],
  [beginning("(uv|poetry) (?:add|remove|sync|install|lock|update|tree|show)"), "managing $1 dependencies"],
  [beginning("go (?:get|mod (?:tidy|download|vendor|verify|why|graph))"), "managing go dependencies"],
  [beginning(`${CARGO} (?:add|remove|update|fetch)`), "managing cargo dependencies"],
  // The launcher decides where the packages go, which may be outside the project.
  [
    beginning(`(${LAUNCHER}(?:uv )?)${PYTHON_MODULE}pip3? (?:install|list|show|freeze)`),
    "$1pip install|list|show|freeze *",
  ],
  // Each other script and program of the project is a job of its own.
  [
    beginning(
      `${LAUNCHER}(?:${[
        // Given a name that is not a script's, `yarn run` and `bun run` start the program of that name.
        `(?:npm|pnpm|yarn|bun) run (?!(?:node|tsx|ts-node|bun|sh|bash|rm|rimraf|env)(?: |$))${NAME}`,
        String.raw`cargo run|go run (?:\.|\./[\w/-]+|\w+\.go)|git mv`,
        String.raw`(?!(?:\S+ )?\S*\bmanage\.py)(?:(?:node|tsx|python3?|ruby|php|Rscript|bash|sh) |(?=\./))${SCRIPT}`,
      ].join("|")})`,
    ),
    "$& *",
  ],
];

/** Options that bring in other code, reach beyond the project or discard work. Git, npm and pip also take their beginnings. */
const BEYOND_THE_JOB = new RegExp(
  String.raw`^(?:-[a-zA-Z]*[fg][a-zA-Z]*$|-[er]$|--?(?:${[
    "eval|exec|toolexec|vettool|ldflags|import|require|(?:experimental-)?loader|script-s|node-o|config|init-hook",
    "global|locat|user|system|prefix|reg(?:i|$)|(?:extra-)?index-url|break|p(?:roperty)?:",
    "for(?:c|$)|(?<=--)am|no-veri|discard|basetemp|install-types|python-exec",
  ].join("|")}))|^\S*(?:://|\b(?:data|github|gitlab|bitbucket|gist|git):)\S*$`,
);

/** Words that mean something else to one program: `[its commands, the words, whether they go beyond the job]`. */
const EXCEPTIONS: readonly [commands: RegExp, words: RegExp, isBeyond: boolean][] = [
  // A file of requirements, and the project itself.
  [/pip3? install$/, /^-[er]$/, false],
  // Which outcomes to report, and how to import the tests.
  [/pytest$/, /^(?:-r[a-zA-Z]*|--import-mode(?:=\w+)?)$/, false],
  [/^go \w+$/, /^-(?:tags|failfast|coverprofile)$/, false],
  // One package of a monorepo, and all of them.
  [/^npm --prefix \S+ (?:run|test)/, /^--prefix$/, false],
  [/^pnpm -r /, /^-r$/, false],
  // Short for --no-verify.
  [/^git commit$/, /^-[aeiopqsvz]*n/, true],
  // Short for --location, and a repository on GitHub.
  [
    /^(?:npm|pnpm|yarn|bun) (?:.* )?(?:install|i|add|update|remove|uninstall)$/,
    /^-[a-zA-Z]*L|^[\w-][\w.-]*\/[\w.-]+(?:#.*)?$|^git@/,
    true,
  ],
];

/**
 * The pattern, such as `npm run deploy *`, that an approver is offered for the command with these words. `downloads`
 * says that its launcher would first fetch the program, which makes it a job of its own.
 */
export function jobPattern(line: string, words: readonly string[], downloads: boolean): string | undefined {
  const [commands, pattern] = JOBS.find(([job]) => job.test(line)) ?? [];
  const prefix = commands?.exec(line)?.[0];
  if (!prefix || !pattern) return undefined;
  const exceptions = EXCEPTIONS.filter(([program]) => program.test(prefix));
  const goesBeyond = (word: string): boolean =>
    exceptions.find(([, special]) => special.test(word))?.[2] ?? BEYOND_THE_JOB.test(word);
  if (words.some(goesBeyond)) return undefined;
  return downloads ? `${prefix} *` : prefix.replace(commands, pattern);
}
