/**
 * The jobs that one approval can cover, such as the project's checks. A command belongs to a job if it begins as one
 * does, none of its words goes beyond the job, and each path that it may name is one that an ordinary edit could touch.
 */
import type { PermissionChecks } from "../../../tools/tool.js";
import { namesOnlyOrdinaryPaths } from "./named-paths.js";
import type { Reach } from "./reach.js";
import { splitLauncher } from "./spellings.js";

interface Job {
  /** How its commands begin, in their plain spelling. */
  readonly commands: RegExp;
  /**
   * What the approver reads. `$&` stands for the match of `commands`, and `$1` for its first group. A label that ends
   * in `*` gets the command's launcher, such as `npx`, before it.
   */
  readonly label: string;
  /** What each of its options must match. */
  readonly options: RegExp;
  /** What none of its words may match. */
  readonly refuses?: RegExp;
  /** The job writes only to git's own store, so its other words are a message, a branch, or files that it reads. */
  readonly onlyRecords?: true;
}

const anyOf = (...sources: string[]): string => `(?:${sources.join("|")})`;
const beginning = (...sources: string[]): RegExp => new RegExp(`^${anyOf(...sources)}(?= |$)`);
const whole = (...sources: string[]): RegExp => new RegExp(`^${anyOf(...sources)}$`, "s");

/** The names that projects give to their own checks, as scripts and as targets of make. */
const ROUTINE =
  "(?:build|(?:tests?|lint|check|type-?check|format|fmt|vet|coverage)(?:[:-](?:unit|integration|e2e|ci|cov|coverage|fix|check|types|all|run))?)";

/**
 * The project's checks. Each may run the project's own code, but does nothing riskier than that. Even `yarn --version`
 * is here, since it starts a program that the project names.
 */
const CHECKS = beginning(
  `(?:npm|pnpm|yarn|bun) (?:run )?${ROUTINE}`,
  "(?:pnpm |yarn )?(?:vitest|jest|mocha|playwright test|tsc|vue-tsc|eslint|biome|oxlint)",
  // Without one of these options, prettier prints every file of a folder, including secret ones.
  "(?:pnpm |yarn )?prettier(?=.* (?:--check|--write|--list-different|-[clw])(?: |$))",
  "pytest|unittest|coverage (?:report|run -m (?:pytest|unittest))|py_compile|compileall|mypy|pyright|ruff|black|isort",
  "flake8|pylint|pre-commit run|rspec|rubocop|phpunit|gofmt|goimports|staticcheck|golangci-lint run|rustfmt",
  "node --(?:test|check)|deno (?:test|check|lint|fmt)|(?:dotnet|swift) (?:build|test)",
  String.raw`(?:python3? |\./)manage\.py (?:test|check|makemigrations)`,
  String.raw`venv \.?venv$|(?:source|\.) (?:\./)?\.?venv/bin/activate$`,
  "go (?:build|generate|fmt|test|vet|doc|list|version|tool cover|env(?: GO[A-Z]+)*$)",
  "cargo (?:build|check|clippy|fmt|test|nextest run|bench|doc|tree|metadata)",
  // Any further word could be another target, or a variable.
  `make(?: ${ROUTINE})+$`,
  "(?:pnpm|yarn|bun|cargo|rustc|poetry) (?:--version|-[vV])$|rustup show|poetry check",
);

/** A check may have any option but those that take code or a program's name, or that discard work. */
const CHECK_OPTIONS = new RegExp(
  `^(?!--?${anyOf(
    "eval|exec|toolexec|vettool|ldflags|config|init-hook|python-exec|install-types|p(?:roperty)?:",
    "script-shell|node-options|force$|global|basetemp|[efg]$",
  )})`,
);

/**
 * The options of a package manager that choose packages, or say how to record and report them. None of them chooses a
 * registry, a program or a system folder.
 */
const PACKAGE_OPTIONS = whole(
  "-[DEFGOPUWdepqrsuvw]+",
  `--${anyOf(
    "(?:no-)?(?:save[a-z-]*|dev|optional|frozen-lockfile|audit|fund|deps|default-features|cache-dir|root)",
    "peer|exact|prod(?:uction)?|omit|include|features|group|with|extras?|all(?:-extras|-groups)?",
    "upgrade(?:-package)?|latest|precise|frozen|locked|immutable|package-lock-only|legacy-peer-deps",
    "(?:prefer-)?offline|ignore-scripts|dry-run|workspaces?|filter|recursive|prefix|package|if-present",
    "silent|quiet|verbose|json|depth|outdated|audit-level",
  )}(?:=.*)?`,
);

const GIT = { label: "git add|commit|checkout -b *", onlyRecords: true } as const;
const DEPENDENCIES = { label: "managing $1 dependencies", options: PACKAGE_OPTIONS };

/**
 * A command belongs to the first job that it fits. A bare interpreter, `npx` or `rm` does whatever its arguments say,
 * so it has no job.
 */
const JOBS: readonly Job[] = [
  { commands: CHECKS, label: "the project's tests, linters and build tools", options: CHECK_OPTIONS },
  { ...GIT, commands: beginning("git add"), options: whole("-[ANnuv]+|--(?:all|update|dry-run|verbose)?") },
  {
    ...GIT,
    commands: beginning("git commit"),
    options: whole("-[aqs]*(?:F|m.*)?|--(?:all|quiet|signoff|allow-empty|(?:message|file)(?:=.*)?)?"),
  },
  { ...GIT, commands: beginning("git (?:checkout -b|switch -c)"), options: whole("-q") },
  { commands: beginning("git mv"), label: "$& *", options: whole("-[kv-]") },
  {
    ...DEPENDENCIES,
    commands: beginning("(npm|pnpm|yarn|bun) (?:install|ci|uninstall|update|ls|list|why|outdated|audit|view|info)"),
    // A word such as `owner/name` would install from a repository on GitHub.
    refuses: /(?:^|.@)[\w-][\w.-]*\/[\w.-]+(?:#.*)?$/,
  },
  { ...DEPENDENCIES, commands: beginning("(uv|poetry) (?:add|remove|sync|install|lock|update|tree|show)") },
  { ...DEPENDENCIES, commands: beginning("(go) (?:get|mod (?:tidy|download|vendor|verify|why|graph))") },
  { ...DEPENDENCIES, commands: beginning("(cargo) (?:add|remove|update|fetch)") },
  // The launcher decides where the packages go, which may be outside the project.
  {
    ...DEPENDENCIES,
    commands: beginning("(uv )?pip3? (?:install|list|show|freeze)"),
    label: "$1pip install|list|show|freeze *",
  },
];

/** Each other script and program of the project is a job of its own, under the spelling that was approved. */
const OWN_SCRIPT: Job = {
  label: "$& *",
  options: CHECK_OPTIONS,
  commands: beginning(
    // Given a name that is not a script's, `yarn run` and `bun run` start the program of that name.
    String.raw`(?:npm|pnpm|yarn|bun) run (?!(?:node|tsx|ts-node|bun|sh|bash|rm|rimraf|env)(?: |$))\w[\w:.-]*`,
    String.raw`cargo run|go run (?:\.|\./[\w/-]+|\w+\.go)`,
    // Django's script can also empty the database, or run any code.
    String.raw`(?:(?:node|(?:pnpm |yarn )?tsx|python3?|ruby|php|Rscript|bash|sh) |(?=\./))(?!\S*(?:\.\.|\bmanage\.py))(?:\./)?\w[\w./-]*\.(?:[cm]?[jt]s|py|rb|php|R|sh)`,
  ),
};

const ADDRESS = /:\/\/|^git@|\b(?:data|npm|jsr|github|gitlab|bitbucket|gist|git):(?!:)/;
/** An option inside a word, as in `--args=-x`, is passed on to some other program, of which we know nothing. */
const OPTION_INSIDE_A_WORD = /[=\s]--?[a-zA-Z]|^-[\w-]+\s/;

/** A command with all its words known, and the folders that it may run in. */
interface KnownCommand {
  readonly line: string;
  readonly words: readonly string[];
  readonly reaches: readonly Reach[];
  /** Whether a pipe or a redirection gives it input, which a debugger such as `pytest --pdb` would run. */
  readonly isFed: boolean;
}

/** The label of the command's job, such as `npm run deploy *`, if it has one. */
export async function jobOf(command: KnownCommand, permissions: PermissionChecks): Promise<string | undefined> {
  const { launcher, rest, plain } = splitLauncher(command.line);
  const job = JOBS.find(({ commands }) => commands.test(plain)) ?? OWN_SCRIPT;
  const [start, program = ""] = job.commands.exec(job === OWN_SCRIPT ? rest : plain) ?? [];
  if (!start) return undefined;

  const named = `${launcher}${start}`.split(" ");
  const args = command.words.slice(1).filter((word) => !named.includes(word));
  if (!hasOnly(job.options, args) || !hasOnly(PACKAGE_OPTIONS, readByNpm(plain, args))) return undefined;
  if (!job.onlyRecords) {
    const refused = [ADDRESS, OPTION_INSIDE_A_WORD, job.refuses];
    if (command.isFed || args.some((word) => refused.some((words) => words?.test(word)))) return undefined;
    for (const reach of command.reaches)
      if (!(await namesOnlyOrdinaryPaths(args, reach, permissions))) return undefined;
  }

  if (await downloads(command)) return `${launcher}${start} *`;
  const label = job.label.replace("$&", start).replace("$1", program);
  // `python -m pip` and `pip` install to the same place.
  return label.endsWith("*") ? launcher.replace(/python3? -m $/, "") + label : label;
}

function hasOnly(options: RegExp, args: readonly string[]): boolean {
  return args.every((word) => !/^-\S/.test(word) || options.test(word));
}

/**
 * The arguments that npm itself reads. Up to `--`, it takes a script's options for its own, even abbreviated ones:
 * `--scr=x` makes `x` the shell.
 */
function readByNpm(plain: string, args: readonly string[]): readonly string[] {
  return plain.startsWith("npm ") ? args.slice(0, [...args, "--"].indexOf("--")) : [];
}

/**
 * Whether this is `npx` or `bunx` with a program that the project has not installed. Such a download is a job of its
 * own.
 */
async function downloads({ words: [launcher, ...rest], reaches }: KnownCommand): Promise<boolean> {
  if (launcher !== "npx" && launcher !== "bunx") return false;
  const path = `node_modules/.bin/${rest.find((word) => !word.startsWith("-"))}`;
  for (const reach of reaches) {
    if (!(await reach.exists(path)) && !(await reach.exists(`${reach.workspace.root}/${path}`))) return true;
  }
  return false;
}
