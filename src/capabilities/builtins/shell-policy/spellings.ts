/**
 * The ways of writing one command. Jobs are defined by the plain spelling, and a rule against one spelling holds for
 * all.
 */

/** The ways of starting a project's own copy of a program. */
const LAUNCHER =
  /^(?:(?:npx(?: -y| --yes| --no-install)?|bunx|(?:pnpm|bundle) exec|(?:uv|poetry|pipenv) run) )?(?:(?:\.\/)?(?:\.?venv\/bin|node_modules\/\.bin|vendor\/bin)\/)?(?:python3? -m )?/;
const NODE_MANAGERS = ["npm", "pnpm", "yarn", "bun"];

/** Applied in order. */
const RESPELLINGS: readonly [written: RegExp, plain: string][] = [
  // Options that choose packages of a monorepo, or quieten the output.
  [/^(npm|pnpm|yarn|bun)(?: (?:--filter|-F|-w|workspace|--prefix) [\w@][\w@/.-]*| -r| -s| --silent)+ /, "$1 "],
  [/^(npm|pnpm|yarn|bun) run (?:-s|--silent) /, "$1 run "],
  [/^make(?: -j\d*| -s)+ /, "make "],
  [/^cargo \+(?:stable|nightly) /, "cargo "],
  [/^(npm|pnpm|yarn|bun) (?:i|add)(?= |$)/, "$1 install"],
  [/^(npm|pnpm|yarn|bun) (?:rm|remove) /, "$1 uninstall "],
  [/^cargo b(?= |$)/, "cargo build"],
  [/^cargo c(?= |$)/, "cargo check"],
  [/^cargo t(?= |$)/, "cargo test"],
];

/** Splits off the launcher. `rest` is what follows it, as written, and `plain` is `rest` in its plain spelling. */
export function splitLauncher(line: string): { launcher: string; rest: string; plain: string } {
  const [launcher = ""] = LAUNCHER.exec(line) ?? [];
  const rest = line.slice(launcher.length);
  return { launcher, rest, plain: RESPELLINGS.reduce((text, [written, plain]) => text.replace(written, plain), rest) };
}

/** The commands that this one amounts to, itself included. */
export function spellingsOf(line: string): string[] {
  const { rest, plain } = splitLauncher(line);
  const [program = "", ...args] = plain.split(" ");
  const spellings = [line, rest, plain];
  if (program === "make") return spellings.concat(args.map((target) => `make ${target}`));
  if (!NODE_MANAGERS.includes(program)) return spellings;
  // A script starts with or without `run`. Yarn and pnpm also start programs so.
  const script = args.slice(args[0] === "run" ? 1 : 0).join(" ");
  if (program === "yarn" || program === "pnpm") spellings.push(script);
  return [...spellings, `${program} ${script}`, `${program} run ${script}`];
}
