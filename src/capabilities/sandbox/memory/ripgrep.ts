/**
 * Emulates ripgrep with just-bash's `rg`, which is slow on each line, lacks some options and takes only UTF-8. So for
 * the `grep` and `glob` tools, files are listed and read here, and `rg` is given only the lines that could match.
 */
import { posix } from "node:path";
import { setImmediate as giveWay } from "node:timers/promises";
import type { IFileSystem } from "just-bash";
import { asBuffer, decode } from "../../../workspace/file-text.js";
import type { Job, JobContext } from "./job.js";
import { hintsOf, patternOptions } from "./patterns.js";
import { searchedFiles } from "./searched-files.js";
import type { Outcome } from "./shell-process.js";

const CHOOSES_FILES = /^--(hidden$|no-ignore$|glob=!\.git$|ignore-file=|type-add=wanted:\*\.\w+$|type=wanted$)/;
const CHOOSES_LINES = /^--(smart-case$|regexp=)/;
/** Options that ask for what the emulation does anyway. */
const NEEDLESS = /^--(no-config|no-require-git|no-heading|crlf|encoding=auto|max-columns-preview)$/;
const SEARCH_FORMAT = ["--null", "--line-number", "--with-filename"];
/** The `grep` tool always gives these two options together. */
const COLUMN_FORMAT = ["--column", "--field-match-separator=\\x00"];
const MOST_COLUMNS = "--max-columns=";
const BATCH_CHARS = 20_000;
const NO_MATCH = 1;

type Line = { path: string; number: number; text: string };

export function ripgrepJob(given: readonly string[], fs: IFileSystem): Job {
  const end = given.includes("--") ? given.indexOf("--") : given.length;
  const options = given.slice(0, end).filter((option) => !NEEDLESS.test(option));
  const paths = given.slice(end + 1).map((path) => path.replace(/^-/, "./-"));
  const format = options.filter((option) => !CHOOSES_FILES.test(option) && !CHOOSES_LINES.test(option));
  const isPlainSearch =
    SEARCH_FORMAT.every((option) => format.includes(option)) &&
    format.every((option) => [...SEARCH_FORMAT, ...COLUMN_FORMAT].includes(option) || option.startsWith(MOST_COLUMNS));
  if (isPlainSearch) return (context) => search(options, paths, fs, context);
  // The shell policy lists files without --no-config, to learn what the shell's own `rg` would read.
  const isPlainListing = given.includes("--no-config") && format.toSorted().join(" ") === "--files --null";
  if (isPlainListing) return (context) => list(options, paths, fs, context);
  return async ({ run, print }) => print(await run("rg", { args: [...options, ...paths] }));
}

async function list(options: string[], paths: string[], fs: IFileSystem, context: JobContext): Promise<number> {
  const stdout = (await listFiles(options, paths, fs, context)).map((path) => `${path}\0`).join("");
  return context.print({ stdout, stderr: "", exitCode: stdout ? 0 : NO_MATCH });
}

async function search(options: string[], paths: string[], fs: IFileSystem, context: JobContext): Promise<number> {
  const { run, print } = context;
  const columns = Number(valuesOf(options, MOST_COLUMNS)[0] ?? Infinity);
  const patterns = valuesOf(options, "--regexp=");
  const hasColumn = COLUMN_FORMAT.every((option) => options.includes(option));
  const hasSmartCase = options.includes("--smart-case");
  const matching = ["--line-number", "--column", "--no-filename", ...patternOptions(patterns, hasSmartCase)];
  const match = (texts: string[]): Promise<Outcome> => run("rg", { args: matching, input: `${texts.join("\n")}\n` });

  // A faulty pattern is an error even where no line could match it.
  const trial = await match([" "]);
  if (trial.exitCode > NO_MATCH) return print(trial);
  const files = await listFiles(options, paths, fs, context);

  let exitCode = NO_MATCH;
  for await (const lines of candidateLines(files, hintsOf(patterns), fs, context)) {
    const outcome = await match(lines.map(({ text }) => text));
    if (outcome.exitCode > NO_MATCH) return print(outcome);
    const stdout = Array.from(outcome.stdout.matchAll(/(?<=^|\n)(\d+):(\d+)/g), ([, number, column]) => {
      const line = lines[Number(number) - 1];
      return line ? show(line, columns, hasColumn ? Number(column) : undefined) : "";
    }).join("");
    if (stdout) exitCode = print({ ...outcome, stdout });
  }
  return exitCode;
}

async function listFiles(options: string[], paths: string[], fs: IFileSystem, context: JobContext): Promise<string[]> {
  const { cwd, signal } = context;
  const [extension = ""] = valuesOf(options, "--type-add=wanted:*");
  const skips = (name: string, isFolder: boolean): boolean =>
    (name.startsWith(".") && !options.includes("--hidden")) ||
    (name === ".git" && options.includes("--glob=!.git")) ||
    (!isFolder && !name.endsWith(extension));
  const scope = {
    cwd,
    signal,
    skips,
    honoursIgnoreFiles: !options.includes("--no-ignore"),
    ignoreFiles: valuesOf(options, "--ignore-file="),
  };
  const listings = (paths.length > 0 ? paths : ["."]).map(async (path) => {
    const start = posix.resolve(cwd, path);
    return (await searchedFiles(fs, start, scope)).map((file) =>
      posix.join(path, file.slice(posix.join(start, "/").length)),
    );
  });
  return (await Promise.all(listings)).flat();
}

/** The lines that match `hints`, and so may match the patterns, in batches. */
async function* candidateLines(
  files: readonly string[],
  hints: RegExp,
  fs: IFileSystem,
  { cwd, signal }: JobContext,
): AsyncGenerator<Line[]> {
  let batch: Line[] = [];
  let chars = 0;
  for (const path of files) {
    // Reading from memory never yields to the event loop, so timers and other sessions would otherwise starve.
    await giveWay();
    signal.throwIfAborted();
    const bytes = await fs.readFileBuffer(posix.resolve(cwd, path)).catch(() => undefined);
    const file = bytes && (await decode(asBuffer(bytes)));
    if (!file?.text || file.isBinary || !hints.test(file.text)) continue;
    const texts = file.text.replace(/\r?\n$/, "").split(/\r?\n/);
    for (const [index, text] of texts.entries()) {
      if (!hints.test(text)) continue;
      batch.push({ path, number: index + 1, text });
      chars += text.length + 1;
      if (chars < BATCH_CHARS) continue;
      yield batch;
      batch = [];
      chars = 0;
    }
  }
  if (batch.length > 0) yield batch;
}

function valuesOf(options: readonly string[], prefix: string): string[] {
  return options.filter((option) => option.startsWith(prefix)).map((option) => option.slice(prefix.length));
}

/** `matchColumn` counts characters, as just-bash does. ripgrep counts bytes. */
function show({ path, number, text }: Line, columns: number, matchColumn: number | undefined): string {
  const place = matchColumn ? `${number}\0${Buffer.byteLength(text.slice(0, matchColumn - 1)) + 1}\0` : `${number}:`;
  const shown = text.length > columns ? `${text.slice(0, columns)} [... omitted end of long line]` : text;
  return `${path}\0${place}${shown}\n`;
}
