/** Finds the lines of a log that tell a model nothing: passing tests, progress, and the runtime's own stack frames. */

/** A line, with its number in the whole text. */
export type Line = { number: number; text: string };

type Kind = "passing tests" | "fully covered files" | "progress" | "runtime stack frames" | "repeats";

/** Saving less than this is not worth the note that says so. */
const FEWEST_SAVED_CHARS = 200;
/** No rule describes a longer line, and leaving those alone keeps matching cheap. */
const LONGEST_NOISE = 500;

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"));

const PASSED = anyOf(
  /^\s*(?:[✓✔√] |ok \d+\b|(?:--- )?PASS:? |\[ {7}OK \] |1\.\.\d+$)/,
  / \.\.\. ok$|::.* PASSED(?: +\[ *\d+%\])?$|^(?:\S+ )?[.xX]+ *\[ *\d+%\]$|^test result: ok\. 0 passed/,
  /^PASSED \S+::|^running 0 tests$|^[ℹ#] (?:suites \d+|(?:cancelled|skipped|todo) 0)$/,
  /^ok {2}\t\S+\t\S+$|\t\[no test files\]$|Failures: 0, Errors: 0, Skipped: 0, Time elapsed/,
);
/** Beside a mark of success, these still need attention. A test's name may well hold the word "error". */
const NOT_ALL_WELL = /[✗✕✖✘×]|^\s*not ok |\b[1-9]\d* (?:fail|error|warning|skipped)|# (?:SKIP|TODO)/i;
/** Names the test whose output follows. */
const TEST_STARTS =
  /^\s*(?:# Subtest: |running \d+ tests?$|=== (?:RUN|PAUSE|CONT|NAME) |\[ RUN {6}\] |(?:\[INFO\] )?Running [\w.$]+$)/;
const PROGRESS = anyOf(
  /^(?:\[INFO\]|go:)? *(?:[Dd]ownload(?:ing|ed)|Collecting|Using cached|Requirement already satisfied:) /,
  /^ +(?:Compiling|Checking) \S+ v\d|^\[INFO\][ -]*$|^\[INFO\] --- .* ---$|^Progress \(\d+\)/,
  /^ +Finished .* target\(s\) in |^ +Start at {2}[\d:]+$|^\[INFO\] (?:Scanning for projects|Finished at: )/,
  /[█━]{5}.*\d(?:%|\/\d)|\d%.*[█━]{5}|\[[=#]+>? *\] +\d+%/,
);
/** A file's row in the coverage table of Istanbul, node:test or coverage.py, with nothing left to cover. */
const COVERED = /^(?:[ℹ#] )? *\S+\.\w+ +(?:(?:\| +100(?:\.00)? ){3,4}\| *|(?:\d+ +){2,4}100% *)$/;
const RUNTIME_FRAME = anyOf(
  /^\s+(?:at )?(?:async )?(?:(?:new )?\S+ (?:\[as \S+\] )?\()?node:[\w/]+:\d+:\d+\)?(?: \{)?$|^\s+(?:at )?new Promise \(<anonymous>\)$/,
  /^\s+(?:at|❯) .*node_modules\/(?:@?jest|@?vitest|mocha)[\w-]*\//,
  /^\s+at (?:java\.base\/|jdk\.internal\.|sun\.reflect\.|java\.lang\.reflect\.|org\.junit\.|org\.apache\.maven\.)/,
);
/** Go and Rust give a frame two lines: the function, and then this. */
const RUNTIME_PLACE = /^\s+at \/rustc\/|^\t\S*\/src\/(?:runtime|testing|reflect)\/\w+\.(?:go|s):\d+/;
const FUNCTION_OF_FRAME = /^\s+\d+: |^created by |^\S+\(.*\)$/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the terminal's escape sequences
const ESCAPES = /\x1b(?:\[[\d;?]*[A-Za-z]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)/g;
/** The rules that Vitest and pytest draw between the parts of a failure, at up to three tokens a character. */
const RULE = /(⎯)⎯{5,}|^(_ _ _)(?: _){20,} ?$/g;

/** Cargo's title for a file of tests, and its verdict on one in which none failed. */
const CARGO_TITLE = /^ +(?:Running (?:unittests )?\S+ \(.*\)|Doc-tests \S+)$/;
const CARGO_PASSED =
  /^test result: ok\. \d+ passed; 0 failed; \d+ ignored; \d+ measured; \d+ filtered out; finished in [\d.]+s$/;
const COUNT = /\d+(?:\.\d+)?/g;
/** The last line that a test runner prints. Cargo and Go print one for each file or package. */
const RUN_ENDS = anyOf(
  /^[= ]*\d+ (?:passed|failed|errors?|skipped)\b.* in [\d.]+s\b|^[ℹ#] duration_ms |^ +Duration {2}\d|^Time: +\d/,
  /^test result: |^(?:ok {2}|FAIL|\? {3})\t|^\[INFO\] BUILD (?:SUCCESS|FAILURE)$/,
);
/** node:test lists its failures a second time. A report with fewer lines is left as it is. */
const FEWEST_REPEATED_LINES = 3;

/** A failure's title, or in Go its message. The report is indented under it. Vitest's TAP opens a group with `{`. */
const INDENTED_REPORT = /^\s*(?:not ok\b(?!.*\{$)|[✖×] |● (?!Console$)|\S+_test\.go:\d+: )/;
/** pytest, Cargo, Vitest and Maven do not indent a report. It lasts from one of these lines to one of the next. */
const REPORT_STARTS =
  /^=+ (?:FAILURES|ERRORS) =+$|^---- .* stdout ----$|^⎯+ Failed \w+ \d|<<< (?:FAILURE|ERROR)!|^\[ERROR\] (?:Failures|Errors): $/;
const REPORT_ENDS = anyOf(
  RUN_ENDS,
  /^=+ (?:PASSES|short test summary info|tests coverage) =+$|^-+ coverage: |^\[INFO\]/,
);

/** The marks with which test runners and compilers report a failure. */
export const FAILURE_MARK = /^\s*(?:not ok\b|[✗✖✘×●] |E {3}|error\b)|\b(?:FAIL|ERROR|FATAL)|Error\b|: error\b|\bpanic/;
export const FAILURE_WORD = /fail|error|exception|fatal|traceback|warning/i;

/** `lines` as a terminal would show them, less their noise, and what was left out. */
export function foldNoise(lines: readonly Line[]): { kept: Line[]; folded: string[] } {
  const shown = lines.map(({ number, text }) => ({ number, text: asDisplayed(text) }));
  const kinds = classify(shown.map(({ text }) => text));
  const folded = new Set<Kind>();
  const kept: Line[] = [];
  let saved = 0;
  for (const [index, line] of shown.entries()) {
    const kind = kinds[index];
    if (kind) {
      saved += line.text.length + 1;
      folded.add(kind);
      if (kind === "repeats" && kept.at(-1)?.text !== "[repeats]") kept.push({ ...line, text: "[repeats]" });
    } else if (line.text || !kinds[index - 1] || kept.at(-1)?.text) kept.push(line);
  }
  const overwritten = lines.some(({ text }) => /\r\S/.test(text)) ? ["text that was written over"] : [];
  if (saved < FEWEST_SAVED_CHARS) return { kept: shown, folded: overwritten };
  return { kept: withCargoTotals(kept), folded: [...folded, ...overwritten] };
}

/** Cargo gives a verdict for each file of tests. Good ones that follow each other become one, with their sums. */
function withCargoTotals(lines: readonly Line[]): Line[] {
  const merged: Line[] = [];
  for (const line of lines) {
    const at = CARGO_PASSED.test(line.text) ? merged.findLastIndex(({ text }) => text) : -1;
    const earlier = merged[at];
    if (earlier && CARGO_PASSED.test(earlier.text)) {
      const counts = earlier.text.match(COUNT) as string[];
      const text = line.text.replace(COUNT, (count) =>
        String(Math.round(100 * (Number(count) + Number(counts.shift()))) / 100),
      );
      merged.splice(at, merged.length, { ...earlier, text });
    } else merged.push(line);
  }
  return merged;
}

/** How many of `lines` belong to the test run with which they start. None, if its end cannot be told. */
export function lengthOfTestRun(lines: readonly Line[]): number {
  let length = 0;
  let hasEnded = false;
  for (const [at, { text }] of lines.entries()) {
    const line = asDisplayed(text.slice(0, LONGEST_NOISE));
    if (RUN_ENDS.test(line)) [length, hasEnded] = [at + 1, true];
    else if (CARGO_TITLE.test(line)) hasEnded = false;
    else if (hasEnded && line) break;
  }
  return length;
}

/** Without colours or long rules, and without what a carriage return wrote over, unless that told of a failure. */
function asDisplayed(line: string): string {
  const plain = line.replace(ESCAPES, "").replace(RULE, "$1$2");
  if (!plain.includes("\r")) return plain;
  const drafts = plain.split("\r").filter((draft) => draft.trim());
  return drafts.filter((draft, at) => at === drafts.length - 1 || FAILURE_MARK.test(draft)).join(" ");
}

function classify(lines: readonly string[]): (Kind | undefined)[] {
  const kinds = lines.map(kindOf);
  keepFailureReports(lines, kinds);
  for (const [at, line] of lines.entries()) {
    if (kinds[at] === "passing tests" && lines[at + 1]?.trim() === "---") foldTapDetails(lines, kinds, at + 1);
    else if (RUNTIME_PLACE.test(line.slice(0, LONGEST_NOISE))) {
      const hasFunction = FUNCTION_OF_FRAME.test(lines[at - 1]?.slice(0, LONGEST_NOISE) ?? "");
      kinds.fill("runtime stack frames", hasFunction ? at - 1 : at, at + 1);
    } else if (!kinds[at] && line.trim() && line === lines[at - 1] && line === lines[at - 2]) kinds[at] = "repeats";
  }
  // Backwards, so that a group of groups is judged after its members.
  for (let at = lines.length - 2; at >= 0; at--) {
    if (!kinds[at] && headsOnlyPasses(lines, kinds, at)) kinds[at] = "passing tests";
  }
  foldCargoTitles(lines, kinds);
  foldRepeatedFailures(lines, kinds);
  return kinds;
}

/** A failure may quote any text, so within its report nothing counts as a passing test or as progress. */
function keepFailureReports(lines: readonly string[], kinds: (Kind | undefined)[]): void {
  let titleIndent = Infinity;
  let isInSection = false;
  for (const [at, whole] of lines.entries()) {
    const line = whole.slice(0, LONGEST_NOISE);
    if (!line.trim()) continue;
    isInSection = isInSection ? !REPORT_ENDS.test(line) : REPORT_STARTS.test(line);
    if (indentOf(line) <= titleIndent) titleIndent = INDENTED_REPORT.test(line) ? indentOf(line) : Infinity;
    if ((isInSection || titleIndent < Infinity) && kinds[at] !== "runtime stack frames") kinds[at] = undefined;
  }
}

/** A file's title goes if nothing but passing tests come between it and its verdict. */
function foldCargoTitles(lines: readonly string[], kinds: (Kind | undefined)[]): void {
  let title = -1;
  for (const [at, line] of lines.entries()) {
    if (line.length <= LONGEST_NOISE && CARGO_TITLE.test(line)) title = at;
    else if (title >= 0 && CARGO_PASSED.test(line)) kinds[title] = "passing tests";
    else if (line && !kinds[at]) title = -1;
  }
}

/** When a failure is reported again word for word, its title stays and the indented details under it go. */
function foldRepeatedFailures(lines: readonly string[], kinds: (Kind | undefined)[]): void {
  const seen = new Set<string>();
  for (let at = 0; at < lines.length; at++) {
    const title = lines[at] as string;
    if (!title.trimStart().startsWith("✖ ") || lines[at + 1]?.trimStart().startsWith("✖ ")) continue;
    let end = at + 1;
    const isUnder = (line = ""): boolean => indentOf(line) > indentOf(title);
    while (isUnder(lines[end]) || (lines[end]?.trim() === "" && isUnder(lines[end + 1]))) end++;
    const report = lines
      .slice(at, end)
      .map((line) => line.slice(indentOf(title)).trimEnd())
      .join("\n");
    if (end - at >= FEWEST_REPEATED_LINES && seen.has(report)) kinds.fill("repeats", at + 1, end);
    seen.add(report);
    at = end - 1;
  }
}

function kindOf(line: string): Kind | undefined {
  if (line.length > LONGEST_NOISE) return undefined;
  if (PASSED.test(line) && !NOT_ALL_WELL.test(line)) return "passing tests";
  if (COVERED.test(line)) return "fully covered files";
  if (RUNTIME_FRAME.test(line)) return "runtime stack frames";
  return PROGRESS.test(line) && !/\b(?:fail|error)\w*[: ]/i.test(line) ? "progress" : undefined;
}

/** In TAP, a test's details follow it, indented, from `---` to `...`. */
function foldTapDetails(lines: readonly string[], kinds: (Kind | undefined)[], start: number): void {
  const depth = indentOf(lines[start - 1]);
  for (let at = start; indentOf(lines[at]) > depth; at++) {
    kinds[at] = "passing tests";
    if (lines[at]?.trim() === "...") return;
  }
}

/** Whether the line is the title of a test or a group, and nothing but passing tests come under it. */
function headsOnlyPasses(lines: readonly string[], kinds: readonly (Kind | undefined)[], at: number): boolean {
  const title = lines[at] as string;
  if (TEST_STARTS.test(title)) return kinds[at + 1] === "passing tests" || TEST_STARTS.test(lines[at + 1] as string);
  if (kinds[at + 1] !== "passing tests" || !title.trim() || FAILURE_WORD.test(title) || FAILURE_MARK.test(title)) {
    return false;
  }
  const isUnder = (line = ""): boolean =>
    title.startsWith("# ") ? /^(?:not )?ok /.test(line) : indentOf(line) > indentOf(title);
  let end = at + 1;
  while (isUnder(lines[end]) && kinds[end] === "passing tests") end++;
  return end > at + 1 && !isUnder(lines[end]);
}

/** -1 for a blank line. */
function indentOf(line = ""): number {
  return line.search(/\S/);
}
