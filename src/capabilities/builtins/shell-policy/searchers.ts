/** The readers that walk folders. */
import { posix } from "node:path";
import { matchesText } from "../../../support/matching.js";
import { NotUnderstood, type Parsed, parseOptions, select, unknownOption, valuesOf, wordsOf } from "./options.js";
import { probe } from "./probe.js";
import type { Reach } from "./reach.js";

const SEARCH_OPTIONS = `A:B:C:e:m: --after-context= --before-context= --context= --regexp= --max-count= --count
  --files-with-matches --files-without-match --fixed-strings --ignore-case --invert-match --line-number
  --line-regexp --no-filename --no-messages --null --only-matching --quiet --text --with-filename --word-regexp`;

// BSD grep's `--context` takes its value only after an equals sign.
const GREP_OPTIONS = `${SEARCH_OPTIONS.replace("--context= ", "")} abcEFGhHiIlLnoPqrRsvwxzZ --color --colour
  --extended-regexp --perl-regexp --recursive --line-buffered --binary-files= --include= --exclude= --exclude-dir=`;

export async function grep(args: readonly string[], reach: Reach): Promise<void> {
  const parsed = parseOptions(args, { options: GREP_OPTIONS });
  const { options, lateValues } = parsed;
  const paths = pathsAfterPattern(parsed);
  await reach.mentions(lateValues);
  if (select(options, "-r -R --recursive").length === 0) return reach.reads(paths);

  const included = valuesOf(options, "--include");
  const excluded = valuesOf(options, "--exclude");
  const folders = valuesOf(options, "--exclude-dir");
  const isSimple = (pattern: string): boolean => !/[?[\\/]/.test(pattern);
  const among = (patterns: string[], name: string): boolean =>
    patterns.some((pattern) => isSimple(pattern) && matchesText(pattern, name));
  await reach.readsTrees(paths.length > 0 ? paths : ["."], {
    followsLinks: select(options, "-R").length > 0,
    skipsFolder: (name) => among(folders, name),
    skipsFile(path) {
      const name = posix.basename(path);
      if (included.length === 0) return among(excluded, name);
      // With both kinds of filter the order decides, so neither is relied on.
      return excluded.length === 0 && included.every(isSimple) && !among(included, name) && !among(included, path);
    },
  });
}

/** For `grep` and its relatives, whose first operand is the pattern unless an option gave one. */
export function pathsAfterPattern({ options, operands }: Parsed): string[] {
  return select(options, "-e --regexp").length > 0 ? operands : operands.slice(1);
}

const RIPGREP_FILTERS = "-. -u -g -t -T -d --hidden --no-ignore --glob --iglob --type --type-not --max-depth";
const RIPGREP_OPTIONS = `${SEARCH_OPTIONS} .0acFHiIlnNoPpqsSuUvwx g:t:T:d:M:r: --hidden --no-ignore --glob= --iglob=
  --type= --type-not= --max-depth= --max-columns= --color= --sort= --replace= --files --heading --no-heading --column
  --count-matches --smart-case --case-sensitive --multiline --pcre2 --no-line-number --json --vimgrep --stats --trim`;

/** ripgrep itself says which files it would search, since it honours ignore files. */
export async function ripgrep(args: readonly string[], reach: Reach): Promise<void> {
  const config = process.env.RIPGREP_CONFIG_PATH;
  if (config && reach.mayBeInWorkspace(config) && (await reach.exists(config))) {
    throw new NotUnderstood(`takes options from ${config}, which can name a program`);
  }
  const parsed = parseOptions(args, { options: RIPGREP_OPTIONS });
  const onlyLists = select(parsed.options, "--files").length > 0;
  const given = onlyLists ? parsed.operands : pathsAfterPattern(parsed);
  const paths = given.length > 0 ? given : ["."];
  const inside = await reach.lists(paths);
  if (onlyLists) return;
  if (!inside) return reach.readsTrees(paths, {});
  await reach.reads(paths);
  const command = ["--files", "--null", ...wordsOf(select(parsed.options, RIPGREP_FILTERS)), "--"];
  for (const path of paths) {
    if (!(await reach.isFolder(path))) continue;
    const listed = await probe(reach.cwd, (options) => reach.workspace.ripgrep([...command, path], options), 1);
    const names = listed.split("\0").slice(0, -1);
    await reach.readsListed(
      path,
      names.map((name) => posix.relative(path, name)),
    );
  }
}

const FIND_FLAG = /^(?:[()!]|-(?:a|o|and|or|not|print0?|prune|empty|depth|ls|quit|xdev|readable|executable))$/;
const FIND_TEST = /^-(?:i?(?:name|path|wholename|regex)|type|m(?:ax|in)depth|size|[amc](?:time|min)|perm|user|printf)$/;

export async function find(args: readonly string[], reach: Reach): Promise<void> {
  const paths: string[] = [];
  let at = 0;
  for (; at < args.length && !/^-|^[(!]$/.test(args[at] as string); at++) paths.push(args[at] as string);
  const starts = paths.length > 0 ? paths : ["."];
  for (; at < args.length; at++) {
    const word = args[at] as string;
    if (word === "-newer") starts.push(args[++at] ?? ".");
    else if (FIND_TEST.test(word)) at++;
    else if (!FIND_FLAG.test(word)) throw unknownOption(word);
  }
  await reach.lists(starts);
}
