/** The command line. */
import { Command, InvalidArgumentError, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };

export const VERSION: string = manifest.version;

/**
 * `vibe --help` lists them all. Some have more to them than it says:
 *
 * - **Input.** Up to 16 MiB can be piped in, as UTF-8, UTF-16 with a BOM, or Windows-1252. Blank lines around it are
 *   dropped, and CRLF becomes LF only if every line has it. An API key in the prompt is replaced by its variable's name.
 * - **Waiting for input.** After `-p TEXT`, `vibe` waits for the command before it in a shell's pipeline. Input that the
 *   calling program has left open gets 3 seconds to start, and then the run goes on without it, with a warning. The two
 *   are told apart through `/proc`. Where that is not possible, as on macOS, it waits if standard error is a terminal.
 *   A further argument `-` makes it wait in any case.
 * - **Limits.** `--max-turns` counts model calls, with `-p` 500 by default. `--max-price` and `--max-tokens` include
 *   subagents, and one call can overshoot them. `--time-limit` counts from the start of the process. A limit of 0
 *   allows no model call, where Mistral's own `vibe` makes one.
 * - **Models.** A resumed session keeps its model, unless `-p` runs with a `VIBE_ACTIVE_MODEL` of the same provider.
 *   `--base-url` must be passed again. On a resumed session, `--model` is taken only with `--base-url`, or if the
 *   session's own model is no longer configured, or the session has just been imported.
 * - **Resuming.** A session keeps `--agent`, `--sandbox`, `--enabled-tools` and `--disabled-tools`, and says so. Giving
 *   one again replaces it. A kept sandbox isolates the tools, but only the flag stops them asking. A session keeps no
 *   profile that auto-approves, and nothing from a run with `--disabled-tools 're:.*'`, which is how wrappers ask for
 *   one reply without tools. Other flags hold for one run.
 * - **Folders.** `--add-dir` is relative to `--workdir`, and other flags' files to where you are. `--resume` works from
 *   any folder.
 * - **`--worktree [NAME]`** works under `~/.vibe/worktrees`, on that branch or a new `vibe/...` one, until you run `git
 *   worktree remove`. The repository's hooks and filters do not run for the checkout. It is not for editors.
 * - **`--system-prompt`** leaves AGENTS.md in force.
 *
 * @reference Flags
 */
export interface Flags {
  /** The prompt that is given without a flag, as in `vibe "Fix the tests"`. */
  initialPrompt?: string | undefined;
  /** `true` reads standard input. */
  prompt?: string | true | undefined;
  promptFile?: string | undefined;
  /** The argument `-`: wait for standard input however long it takes. */
  withStdin?: boolean | undefined;
  output?: "text" | "json" | "streaming" | undefined;
  streamDeltas?: boolean | undefined;
  outputDir?: string | undefined;
  jsonSchema?: string | undefined;
  maxTurns?: number | undefined;
  maxPrice?: number | undefined;
  maxTokens?: number | undefined;
  timeLimit?: number | undefined;
  model?: string | undefined;
  thinking?: string | undefined;
  baseUrl?: string | undefined;
  apiKeyEnv?: string | undefined;
  systemPrompt?: string | undefined;
  systemPromptFile?: string | undefined;
  agent?: string | undefined;
  /** `false` turns off `bypass_tool_permissions` in the configuration, and leaves auto-approval to the profile. */
  autoApprove?: boolean | undefined;
  enabledTools?: string[] | undefined;
  disabledTools?: string[] | undefined;
  /** `kept` if it comes from the session, and was not given on this run. */
  sandbox?: boolean | "kept" | undefined;
  trust?: boolean | undefined;
  workdir?: string | undefined;
  addDir?: string[] | undefined;
  /** `true` makes up a name. */
  worktree?: string | true | undefined;
  continue?: boolean | undefined;
  /** `true` asks for the picker. */
  resume?: string | true | undefined;
  /** For `vibeCliChat`: a resumed session runs on the default profile, this once. */
  ignoreKeptAgent?: boolean | undefined;
  setup?: boolean | undefined;
  listModels?: boolean | undefined;
  tour?: boolean | undefined;
}

/** What the original has and this command does not, with what to do instead. */
const UNSUPPORTED_FLAGS = {
  "--smart-approve": "Use --agent ask, or --sandbox.",
  "--check-upgrade": "Update it with npm.",
  "--teleport": "Sessions stay on this machine.",
  "--agent-socket": "Use vibe serve.",
};
const UNSUPPORTED_COMMANDS = new Map([
  ["config", "See docs/configuration.md for the keys."],
  ["update", "Update it with npm."],
  ["run-server", "Use vibe serve."],
]);

const SCRIPTS_ONLY = ["outputDir", "jsonSchema", "timeLimit"];

const MORE_HELP = `
Commands:
  vibe mcp              add, list or remove MCP servers
  vibe serve [module]   serve an agent over HTTP
  vibe worker [module]  run an agent as a Temporal worker

Exit codes with -p: 0 finished, 1 bad usage or configuration, 2 the provider
failed, 3 stopped early.`;

/** Exits the process after help, the version or a rejected argument. */
export function parseFlags(argv: readonly string[]): Flags {
  const command = describeCommand();
  const refuse = (what: string, remedy: string): never => command.error(`error: ${what} is not supported. ${remedy}`);
  for (const [flag, remedy] of Object.entries(UNSUPPORTED_FLAGS)) {
    command
      .addOption(new Option(`${flag} [value]`).hideHelp())
      .on(`option:${flag.slice(2)}`, () => refuse(flag, remedy));
  }
  const remedy = UNSUPPORTED_COMMANDS.get(argv[0] ?? "");
  if (remedy) refuse(`vibe ${argv[0]}`, remedy);
  const pasted = argv.find((word) => /^[\u2010-\u2015\u2212]+-?[a-z][\w-]*$/.test(word));
  if (pasted) command.error(`error: ${pasted} starts with a typographic dash. Type it with plain hyphens.`);
  if (argv[0] === "help") command.help();

  const { yolo, ...flags } = command
    .parse(withTextMarked(argv, command), { from: "user" })
    .opts<Flags & { yolo?: boolean }>();
  if (command.getOptionValueSource("streamDeltas") === "cli" && flags.output !== "streaming") {
    command.error("error: --stream-deltas needs --output streaming");
  }
  const withStdin = isHeadless(flags) && command.args.includes("-");
  const words = command.args.filter((word) => !withStdin || word !== "-");
  if (words.length > (typeof flags.prompt === "string" && flags.prompt ? 0 : 1)) {
    command.error("error: vibe takes one prompt. Put it in quotes.");
  }
  const scriptsOnly = SCRIPTS_ONLY.find((option) => command.getOptionValueSource(option) === "cli");
  if (scriptsOnly && !isHeadless(flags)) {
    command.error(`error: ${command.options.find((each) => each.attributeName() === scriptsOnly)?.long} needs -p`);
  }
  if (command.getOptionValueSource("workdir") === "cli" && !flags.workdir) command.error("error: --workdir is empty");
  if (flags.apiKeyEnv && !flags.baseUrl) command.error("error: --api-key-env needs --base-url");
  // These variables are meant for this run, and not for another `vibe` that the agent starts.
  delete process.env.VIBE_STREAM_DELTAS;
  delete process.env.VIBE_CWD;
  delete process.env.VIBE_IGNORE_KEPT_AGENT;
  return { ...flags, initialPrompt: words[0]?.trimStart(), withStdin, autoApprove: flags.autoApprove ?? yolo };
}

/**
 * No flag has a space in its name, so an argument such as "- fix the tests" is text. A space is put before it, so that
 * the parser does not take it for a flag.
 */
function withTextMarked(argv: readonly string[], { options }: Command): string[] {
  return argv.map((word, index) => {
    const flagBefore = options.find(({ short, long }) => index > 0 && [short, long].includes(argv[index - 1]));
    // The parser would read `-p=text` as the prompt "=text". The original reads it as "text".
    if (word.startsWith("-p=") && !flagBefore?.required && !flagBefore?.optional) return `--prompt${word.slice(2)}`;
    const looksLikeFlagButHasSpace = /^-.*\s/s.test(word);
    if (!looksLikeFlagButHasSpace || flagBefore?.required) return word;
    const isFlagWithValue =
      options.some(({ long }) => word.startsWith(`${long}=`)) || (!flagBefore?.optional && word.startsWith("-p"));
    return isFlagWithValue ? word : ` ${word}`;
  });
}

export function isHeadless({ prompt, promptFile }: Flags): boolean {
  return prompt !== undefined || promptFile !== undefined;
}

function describeCommand(): Command {
  return new Command("vibe")
    .description("A coding agent for Mistral models, in the terminal or in a script.")
    .argument("[prompt]", "the first message; after -p TEXT, - waits for standard input")
    .allowExcessArguments()
    .version(`vibe ${VERSION}`, "-v, --version", "print the version")
    .option("--setup", "save an API key")
    .option("--tour", "play a short scripted session, which needs no model")
    .optionsGroup("Scripts:")
    .option("-p, --prompt [text]", "answer one prompt and exit; what is piped in follows the text", onePrompt)
    .option("--prompt-file <path>", "like -p, with the prompt from a file", onePrompt)
    .addOption(new Option("--output <format>", "what to print").choices(["text", "json", "streaming"]).default("text"))
    .addOption(new Option("--stream-deltas", "with streaming, also print text as it arrives").env("VIBE_STREAM_DELTAS"))
    .option("--json-schema <schema>", "answer in JSON of this schema: a file, or the schema itself")
    .option("--output-dir <dir>", "write export.json and a copy of the session there")
    .option("--max-turns <n>", "stop after this many model calls", wholeNumber)
    .option("--max-price <usd>", "stop at this cost", amount)
    .option("--max-tokens <n>", "stop at this many tokens, input plus output", wholeNumber)
    .option("--time-limit <seconds>", "stop after this long", amount)
    .optionsGroup("Model:")
    .option("--model <alias>", "a configured model, or a Mistral model id", nonEmpty)
    .option("--list-models", "list the models that your key has, with their windows")
    .option("--thinking <level>", "off, low, medium, high, ...")
    .option("--base-url <url>", "use an OpenAI-compatible server, such as http://localhost:8080/v1", nonEmpty)
    .option("--api-key-env <name>", "the variable that holds the key for --base-url (default: no key)")
    .addOption(new Option("--system-prompt <text>", "replace the built-in instructions").conflicts("systemPromptFile"))
    .option("--system-prompt-file <path>", "the same, from a file")
    .optionsGroup("Tools:")
    .option("--agent <name>", "a profile: ask, accept-edits, auto-approve or your own")
    .option("--auto-approve", "approve every call that no rule denies (also --yolo)")
    .addOption(new Option("--yolo").hideHelp())
    .option("--enabled-tools <pattern>", "offer only these tools: a glob or re:REGEX; repeatable", patterns)
    .option("--disabled-tools <pattern>", "take these tools away; repeatable", patterns)
    .option("--sandbox", "run tools in the isolated sandbox, which asks before it reaches a host")
    .option("--no-sandbox", "run tools on the host, whatever the configuration or the session says")
    .optionsGroup("Folders and sessions:")
    .addOption(new Option("--workdir <dir>", "work in this folder").env("VIBE_CWD"))
    .option("--add-dir <dir>", "also work in, and trust, this folder; repeatable", folders)
    .option("--worktree [name]", "work in a git worktree")
    .option("--trust", "use this folder's configuration, hooks and servers for this run")
    .addOption(new Option("-c, --continue", "continue this folder's latest session").conflicts("resume"))
    .option("--resume [id]", "continue a session, by its id or the start of it")
    .addOption(new Option("--ignore-kept-agent").env("VIBE_IGNORE_KEPT_AGENT").hideHelp())
    .addHelpText("after", MORE_HELP);
}

/**
 * Refuses an empty value. It usually comes from an unset shell variable, and must not fall back on Mistral's API or on
 * the current folder.
 */
export function nonEmpty(text: string): string {
  if (!text.trim()) throw new InvalidArgumentError("It is empty.");
  return text;
}

function onePrompt(text: string, earlier?: string | true): string {
  if (earlier && earlier !== true) throw new InvalidArgumentError("vibe takes one prompt, and has one already.");
  return text;
}

/** Gathers the values of a flag that can be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function folders(text: string, earlier: string[] = []): string[] {
  return [...earlier, nonEmpty(text)];
}

/** Splits at commas, which no tool's name has. A regular expression is left whole. */
function patterns(text: string, earlier: string[] = []): string[] {
  if (text.startsWith("re:")) return [...earlier, text];
  const names = text.trim().split(/\s*,\s*/);
  if (names.some((name) => /[\s|(){}]/.test(name)))
    throw new InvalidArgumentError(
      "Give tools' names with commas between. To deny commands, use [tools.bash] denylist.",
    );
  return [...earlier, ...names];
}

function amount(text: string): number {
  const value = text.trim() ? Number(text) : Number.NaN;
  if (!Number.isFinite(value) || value < 0) throw new InvalidArgumentError("Give a number, 0 or more.");
  return value;
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number, 0 or more.");
  return Number(text);
}
