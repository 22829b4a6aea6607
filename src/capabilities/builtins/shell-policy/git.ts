/** The git commands that only read. Git itself says which files a patch would show. */

import { shellWord } from "../../../support/text.js";
import { refuseGitPrograms } from "./git-programs.js";
import { NotUnderstood, type Option, type Parsed, parseOptions, select, unknownOption, wordsOf } from "./options.js";
import type { Reach } from "./reach.js";
import type { Reader } from "./readers.js";
import { pathsAfterPattern } from "./searchers.js";

const SUMMARIES = "--stat --shortstat --numstat --name-only --name-status --summary --no-patch --quiet -s";
const SEARCHES = "-S -G --diff-filter";
const PATCHES = /^(-[puUSG]\d*|--(patch|unified|word-diff|check))$/;
const LAYOUT = `${SUMMARIES} --oneline --graph --format --pretty --decorate --color --exit-code -z`;
const HISTORY_SYNTAX = {
  whole: /^-(\d+|[UM]\d*)$/,
  options: `bipuwn:S:G: ${LAYOUT} --patch --unified --word-diff --check --cached --staged --no-color --no-ext-diff
    --no-renames --ignore-all-space --diff-filter= --all --branches --tags --remotes --reverse --first-parent --merges
    --no-merges --follow --abbrev-commit --no-decorate --left-right --count --merge-base --date= --max-count= --skip=
    --author= --grep= --since= --until= --after= --before=`,
};

/** A reader for a subcommand that shows only names, and takes these options. */
const names =
  (options: string): Reader =>
  (args, reach) =>
    reach.lists(parseOptions(args, { options }).operands);

const GIT_READERS: Readonly<Record<string, Reader>> = {
  status: (args, reach) => {
    const syntax = { options: "bsz --short --branch --porcelain --ignored --untracked-files", whole: /^-u(no|all)?$/ };
    return reach.lists(parseOptions(args, syntax).operands);
  },
  diff: (args, reach) => history("diff", args, reach),
  log: (args, reach) => history("log", args, reach),
  show: (args, reach) => history("show", args, reach),
  blame: (args, reach) => reach.reads(parseOptions(args, { options: "elswL: --porcelain --date=" }).operands),
  grep: gitGrep,
  "ls-files": names("cdmosz --cached --deleted --modified --others --exclude-standard --full-name"),
  "ls-tree": names("dlrtz --name-only"),
  "rev-parse": names("q --abbrev-ref --short --verify --show-toplevel --git-dir --is-inside-work-tree"),
  "rev-list": names("n: --count --all --left-right --max-count="),
  "merge-base": names("--is-ancestor"),
  "check-ignore": names("qv"),
  describe: names("--tags --always --long --abbrev"),
  shortlog: names("ens --all --no-merges"),
};

/** Subcommands that read in these forms, and write in others. */
const LISTINGS = [
  /^branch( (-[arv]+|--(all|remotes|list|show-current|merged|no-merged|sort=[\w-]+)))*$/,
  /^tag( --sort=[\w:-]+)?( (-l|--list)( [\w.*][\w.*-]*)?)?$/,
  /^(stash list|worktree list|remote|reflog( -\d+)?|config (--get )?user\.(name|email))$/,
];

/**
 * The reader for a git command. Undefined if the subcommand may write, in which case a rule can allow it like any
 * program.
 */
export function gitReader(all: readonly string[]): Reader | undefined {
  const { folders, unknown, rest } = splitGitOptions(all);
  const [subcommand = "", ...args] = rest;
  if (unknown !== undefined) {
    return () => {
      throw unknownOption(unknown);
    };
  }
  const line = rest.join(" ");
  let reader = Object.hasOwn(GIT_READERS, subcommand) ? GIT_READERS[subcommand] : undefined;
  if (LISTINGS.some((form) => form.test(line))) reader = () => {};
  if (/^remote (-v|get-url \w+)$/.test(line)) reader = remoteAddresses;
  if (!reader) return undefined;
  return async (_, start) => {
    const reach = folders.reduce((outer, folder) => outer.within(folder), start);
    if (!(await reach.lists(["."]))) throw new NotUnderstood("reads a repository outside the workspace");
    await refuseGitPrograms(reach);
    await reader(args, reach);
    for (const path of reach.judged) start.judged.add(path);
  };
}

/** Separates git's own options from the subcommand and its arguments. */
export function splitGitOptions(args: readonly string[]): { folders: string[]; unknown?: string; rest: string[] } {
  const folders: string[] = [];
  let unknown: string | undefined;
  let at = 0;
  for (; args[at]?.startsWith("-"); at++) {
    const option = args[at] as string;
    if (option === "-C") folders.push(args[++at] ?? ".");
    else if (option !== "--no-pager" && option !== "-P") unknown ??= option;
    if (/^(-c|--(git-dir|work-tree|namespace|config-env))$/.test(option)) at++;
  }
  return { folders, ...(unknown && { unknown }), rest: args.slice(at) };
}

async function remoteAddresses(_: readonly string[], reach: Reach): Promise<void> {
  const config = `${(await reach.probe("git rev-parse --path-format=absolute --git-common-dir")).trimEnd()}/config`;
  if (!(await reach.isPlainGitConfig(config))) throw new NotUnderstood("shows addresses that may hold credentials");
}

/** The reader for `git diff`, `git log` and `git show`. For a patch, it asks git which files would be shown. */
async function history(subcommand: string, args: readonly string[], reach: Reach): Promise<void> {
  const parsed = parseOptions(args, HISTORY_SYNTAX);
  const { options, operands, beforeDashes } = parsed;
  // Git looks for `--` and `--no-index` among all the words, even those that we take for an option's value.
  const ambiguous = options.find(({ value }) => value?.startsWith("--"));
  if (ambiguous) throw unknownOption(`${ambiguous.name} ${ambiguous.value}`);
  // Given a path outside the repository, `git diff` compares any two files.
  if (!(await reach.lists(operands))) throw new NotUnderstood("names a path outside the workspace");
  const asksForPatch = options.some(({ name }) => PATCHES.test(name));
  const isSummary = subcommand === "log" || select(options, SUMMARIES).length > 0;
  // `git show` prints a file that it is given whatever the options say.
  if (!asksForPatch && isSummary && subcommand !== "show") return;

  const revisions = operands.slice(0, beforeDashes);
  const files = revisions.filter((word) => word.includes(":"));
  if (files.length > 0) {
    if (subcommand !== "show" || files.length < operands.length) throw new NotUnderstood("compares stored objects");
    return readStoredFiles(files, reach);
  }
  if (!(await commitsAmong(revisions, reach)).every(Boolean)) throw new NotUnderstood("shows a file by its hash");
  if (!asksForPatch && isSummary) return;
  const listing = [subcommand, "--name-only", "-z", "--no-renames", ...(subcommand === "diff" ? [] : ["--format="])];
  const chosen = [...wordsOf(selecting(options)), ...operandWords(parsed)];
  await refuseSubmodulePatches([subcommand, "--raw", ...chosen], reach);
  await readListed([...listing, ...chosen], reach);
}

/** With `diff.submodule=diff`, git starts another git for a submodule's patch, even for one that has been removed. */
async function refuseSubmodulePatches(args: readonly string[], reach: Reach): Promise<void> {
  const changes = `[ "$(git config diff.submodule)" != diff ] || git ${args.map(shellWord).join(" ")}`;
  if (/^:.*\b160000 /m.test(await reach.probe(changes))) throw new NotUnderstood("shows the patch of a submodule");
}

/**
 * The options that choose commits and files. A search such as `-S` is left out, and so is any limit on the count beside
 * it, because the result of a search also says something about the files that it does not show.
 */
function selecting(options: readonly Option[]): Option[] {
  const searches = select(options, SEARCHES).length > 0;
  const dropped = select(options, `${LAYOUT} ${SEARCHES}`);
  const isLimit = ({ name }: Option): boolean => /^(-n|-\d+|--max-count|--skip)$/.test(name);
  return options.filter(
    (option) => !PATCHES.test(option.name) && !dropped.includes(option) && !(searches && isLimit(option)),
  );
}

function operandWords({ operands, beforeDashes }: Parsed): string[] {
  return beforeDashes === operands.length ? operands : operands.toSpliced(beforeDashes, 0, "--");
}

/** Judges the files that words such as `HEAD:src/a.ts` name. */
async function readStoredFiles(words: readonly string[], reach: Reach): Promise<void> {
  const top = await topOf(reach);
  for (const word of words) {
    const [, revision, path] = /^([^:{]*):([^:/][^:]*)$/.exec(word) ?? [];
    if (path === undefined || !(await commitsAmong(revision ? [revision] : [], reach)).every(Boolean)) {
      throw new NotUnderstood("shows a stored file whose path is unclear");
    }
    await reach.readsListed(/^\.\.?\//.test(path) ? "." : top, [path]);
  }
}

async function gitGrep(args: readonly string[], reach: Reach): Promise<void> {
  const parsed = parseOptions(args, { options: "cEFhiIlLnoPqvwA:B:C:e: --line-number --ignore-case --name-only" });
  const paths = pathsAfterPattern(parsed);
  if ((await commitsAmong(paths, reach)).length > 0) throw new NotUnderstood("searches another revision");
  await reach.lists(paths);
  await readListed(["ls-files", "-z", "--full-name", "--", ...paths], reach);
}

/** For each object that these words name, whether it is a commit. Paths are skipped. */
async function commitsAmong(words: readonly string[], reach: Reach): Promise<boolean[]> {
  if (words.length === 0) return [];
  const peel = `for word in ${words.map(shellWord).join(" ")}; do git rev-parse --revs-only "$word"; done |
    while read -r id; do echo "\${id#^}^{commit}"; done | git cat-file --batch-check`;
  return (await reach.probe(peel))
    .split("\n")
    .slice(0, -1)
    .map((line) => line.includes(" commit "));
}

async function readListed(args: readonly string[], reach: Reach): Promise<void> {
  // Outside a repository `git diff` compares any two files, so the repository is found first.
  const top = await topOf(reach);
  const listed = await reach.probe(`git -c diff.relative=false ${args.map(shellWord).join(" ")}`);
  await reach.readsListed(top, listed.split(/\0\n?/).filter(Boolean));
}

async function topOf(reach: Reach): Promise<string> {
  return (await reach.probe("git rev-parse --show-toplevel")).slice(0, -1);
}
