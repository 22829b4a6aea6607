/**
 * Finds the lines of a log that tell a model nothing: passing tests, progress, and the runtime's own stack frames.
 *
 * A failing test may print or quote any text, marks of success included. So in a red log, which is one that tells of a
 * failure, a line that looks like noise stays if it has another runner's mark, is inside a failure's report, or has
 * little noise around it.
 */

/** A line, with its number in the whole text. */
export type Line = { number: number; text: string };

type Kind = "passing tests" | "fully covered files" | "progress" | "runtime stack frames" | "repeats";

/** Saving less than this is not worth the note that says so. */
const FEWEST_SAVED_CHARS = 200;
/** More short stretches of noise than this are the runner's own, between tests that each print something. */
const MOST_STRAYS = 20;
/** No rule describes a longer line, and leaving those alone keeps matching cheap. */
const LONGEST_NOISE = 500;

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"));

/**
 * How each runner marks a passing test, and a `sign` by which a log shows that this runner ran. A mark that `isTick`
 * may be from any script's report, so it counts only in a log that has its sign or a count of passes.
 */
const RUNNERS: readonly { passed: RegExp; sign: RegExp; isTick?: true }[] = [
  // TAP
  { passed: /^\s*(?:ok \d+\b|1\.\.\d+$)/, sign: /^\s*not ok\b|^# pass +\d/ },
  // node:test
  { passed: /^\s*✔ .*\([\d.]+ms\)|^[ℹ#] (?:suites \d+|(?:cancelled|skipped|todo) 0)$/, sign: /^\s*✖ |^[ℹ#] pass \d/ },
  // Jest, Vitest and Mocha
  { passed: /^ +[✓✔√] /, sign: /^\s*[✕×] |^ *(?:Test Suites:|Test Files|\d+ passing) /, isTick: true },
  { passed: /^\s*PASS:? /, sign: /^\s*FAIL:? (?!\S+ \()|^Test Suites: / },
  // AVA, and many scripts
  { passed: /^\s*[✓✔√] /, sign: /^\s*[✗✘] |^[✕×] /, isTick: true },
  // pytest
  {
    passed:
      /^(?=.*::).* PASSED(?: +\[ *\d+%\])?$|^(?:\[gw\d+\] \[ *\d+%\] )?PASSED \S+::|^(?:\S+ )?[.xX]+ *\[ *\d+%\]$/,
    sign: /^=+ (?:test session starts|FAILURES|ERRORS) =|^FAILED \S+::|^\d+ passed\b.* in \d/,
  },
  // unittest and Cargo
  { passed: / \.\.\. ok$/, sign: /^Ran \d+ tests? in | \.\.\. (?:FAIL|ERROR)$/ },
  {
    passed: /^test .* \.\.\. ok$|^running 0 tests$|^test result: ok\. 0 passed/,
    sign: /^running \d+ tests?$|^test result: /,
  },
  // Go and GoogleTest
  { passed: /^\s*--- PASS: /, sign: /^=== RUN / },
  { passed: /^ok {2}\t\S+\t\S+$|\t\[no test files\]$/, sign: /^(?:FAIL|ok {2})\t/ },
  { passed: /^\[ {7}OK \] /, sign: /^\[ RUN {6}\] / },
  // Maven, Gradle and CTest
  { passed: /Failures: 0, Errors: 0, Skipped: 0, Time elapsed/, sign: /T E S T S$|<<< (?:FAILURE|ERROR)!/ },
  { passed: /^(?=.* > )\S.* PASSED$/, sign: /^> Task :/ },
  { passed: /^ *\d+\/\d+ Test +#\d+: .* Passed +[\d.]+ sec$/, sign: /^Test project / },
];
const COUNT_OF_PASSES = /\b\d+ (?:\w+ )?pass(?:ed|ing)\b|^[ℹ#] pass +\d/;
/** Go and GoogleTest name a test as it starts and again as it passes. */
const NAMED_START = /^(?:=== RUN {3}|\[ RUN {6}\] )(\S+)/;
const NAMED_PASS = /^\s*(?:--- PASS:|\[ {7}OK \]) (\S+)/;
/** A line of `go test -json`: its action, and the package and test that it is about. */
const GO_EVENT = /^\{"Time":"[^"]*","Action":"(\w+)",("Package":"[^"]*"(,"Test":"(?:[^"\\]|\\.)*")?)/;
/** Beside a mark of success, these still need attention. A test's name may well hold the word "error". */
const NOT_ALL_WELL = /[✗✕✖✘×]|^\s*not ok |\b[1-9]\d* (?:fail|error|warning|skipped)|# (?:SKIP|TODO)/i;
/** Names the test whose output follows. */
const TEST_STARTS = anyOf(
  /^\s*(?:# Subtest: |running \d+ tests?$|=== (?:RUN|PAUSE|CONT|NAME) |\[ RUN {6}\] )/,
  /^\s*(?:\[INFO\] )?Running [\w.$]+$|^ +Start +\d+: |^test\w* \([\w.]+\)$/,
);
const PROGRESS = anyOf(
  /^(?:\[INFO\]|go:)? *(?:[Dd]ownload(?:ing|ed)|Collecting|Using cached|Requirement already satisfied:) /,
  /^ +(?:Compiling|Checking) \S+ v\d|^\[INFO\][ -]*$|^\[INFO\] --- .* ---$|^Progress \(\d+\)/,
  /^ +Finished .* target\(s\) in |^ +Start at {2}[\d:]+$|^\[INFO\] (?:Scanning for projects|Finished at: )/,
  /^\[(?: *\d+%|\d+\/\d+)\] (?:Building|Built|Linking) |^make(?:\[\d+\])?: Leaving directory /,
  /^(?:\S*[-/])?(?:g?cc|[cg]\+\+|clang(?:\+\+)?) (?:.* )?-c /,
  /^> Task (?!\S*:test\b)\S+(?: UP-TO-DATE| NO-SOURCE| FROM-CACHE)?$/,
  /^ +(?:Installing|Getting|Preparing|Building) .*: (?:started|finished with status 'done')$/,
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

/**
 * A failure's title, Go's message or Jest's title for what a test printed. The report is indented under it. Vitest's
 * TAP opens a group with `{`.
 */
const INDENTED_REPORT = /^\s*(?:not ok\b(?!.*\{$)|[✖×●] |\S+_test\.go:\d+: |console\.\w+$)/;
/** Reports that are not indented. Only its own runner's line ends one, since it may quote another's. */
const SECTIONS: readonly { start: RegExp; end: RegExp }[] = [
  // pytest, unittest, Cargo and Maven
  {
    start: /^=+ (?:FAILURES|ERRORS) =+$/,
    end: /^=+ (?:PASSES|short test summary info|tests coverage) =+$|^-+ coverage: |^[= ]*\d+ failed\b.* in \d/,
  },
  { start: /^(?:FAIL|ERROR): \S+ \(/, end: /^Ran \d+ tests? in / },
  { start: /^---- .* stdout ----$/, end: /^test result: FAILED/ },
  {
    start: /<<< (?:FAILURE|ERROR)!|^\[ERROR\] (?:Failures|Errors): $/,
    end: /^(?:\[INFO\] )?(?:Running \S+$|Results|BUILD )/,
  },
  // Vitest's failures, their messages in its list of tests, and what a test printed
  { start: /^⎯+ Failed \w+ \d/, end: /^ +Test Files / },
  { start: /^ +→ |^std(?:out|err) \| /, end: /^ +[✓×❯↓] .*(?:\dms|tests?\))$|^ +Test Files / },
  // Mocha and RSpec. Mocha prints nothing after its failures, so the next npm script ends them.
  { start: /^ +\d+ failing$|^Failures:$/, end: /^> \S+@\d|^Finished in \d/ },
];

/** The marks with which test runners and compilers report a failure. */
export const FAILURE_MARK = anyOf(
  /^\s*(?:not ok\b|[✗✕✖✘×●] |E {3}|(?:\d+:\d+ +|npm )?error\b)|\b(?:FAIL|ERROR|FATAL)|Error\b|[:-] (?:fatal )?error\b/,
  /\bpanic|^\S+\.go:\d+:\d+: |\*\*\*Failed|undefined reference/,
);
/** A log can be red without such a mark. */
const BAD_ENDING = /\b[1-9]\d* fail|^\[(?:exit(?:ed)? [1-9]|timed out)/;
export const FAILURE_WORD = /fail|error|exception|fatal|traceback|warning/i;

/** `lines` as a terminal would show them, less their noise, and what was left out. */
export function foldNoise(lines: readonly Line[]): { kept: Line[]; folded: string[] } {
  const shown = lines.map(({ number, text }) => ({ number, text: asDisplayed(text) }));
  const kinds = classify(shown.map(({ text }) => text));
  const folded = new Set<Kind>();
  const kept: Line[] = [];
  let saved = 0;
  let repeats = 0;
  for (const [index, line] of shown.entries()) {
    const kind = kinds[index];
    if (kind) {
      saved += line.text.length + 1;
      folded.add(kind);
      repeats = kind === "repeats" ? repeats + 1 : 0;
      if (repeats === 0 || kinds[index + 1] === "repeats") continue;
      kept.push({ ...line, text: `[${repeats} lines repeat the above]` });
      repeats = 0;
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
  const starts = lines.map((line) => line.slice(0, LONGEST_NOISE));
  const hasRun = ({ sign }: (typeof RUNNERS)[number]): boolean => starts.some((line) => sign.test(line));
  const countsPasses = starts.some((line) => COUNT_OF_PASSES.test(line));
  const possible = RUNNERS.filter((runner) => !runner.isTick || countsPasses || hasRun(runner));
  let kinds = kindsByLine(lines, possible);
  const isRed = starts.some(
    (line, at) => !kinds[at] && (FAILURE_MARK.test(line) || BAD_ENDING.test(line)) && !TEST_STARTS.test(line),
  );
  if (isRed) {
    kinds = kindsByLine(lines, RUNNERS.filter(hasRun));
    // A pass of a test that never started is only quoted.
    keepUnpaired(starts, kinds, NAMED_PASS, NAMED_START);
    keepFailureReports(starts, kinds);
  }
  for (const [at, line] of lines.entries()) {
    if (kinds[at] === "passing tests" && lines[at + 1]?.trim() === "---") foldTapDetails(lines, kinds, at + 1);
    else if (RUNTIME_PLACE.test(starts[at] as string)) {
      kinds.fill("runtime stack frames", FUNCTION_OF_FRAME.test(starts[at - 1] ?? "") ? at - 1 : at, at + 1);
    } else if (!kinds[at] && line.trim() && line === lines[at - 1] && line === lines[at - 2]) kinds[at] = "repeats";
  }
  // Backwards, so that a group of groups is judged after its members.
  for (let at = lines.length - 2; at >= 0; at--) {
    if (!kinds[at] && headsOnlyPasses(lines, kinds, at)) kinds[at] = "passing tests";
  }
  foldCargoTitles(lines, kinds);
  if (isRed) {
    keepStrayNoise(lines, kinds);
    // Nothing but its start names a test that hangs.
    keepUnpaired(starts, kinds, NAMED_START, NAMED_PASS);
  } else if (lines.every((line, at) => kinds[at] || !line)) {
    // With no line at all, a model cannot tell how the command ended.
    kinds[lines.findLastIndex(Boolean)] = undefined;
  }
  foldRepeatedFailures(lines, kinds);
  return kinds;
}

/** What each line looks like, if only the marks of these runners count. */
function kindsByLine(lines: readonly string[], runners: typeof RUNNERS): (Kind | undefined)[] {
  const passed = anyOf(/(?!)/, ...runners.map((runner) => runner.passed));
  const kinds = lines.map((line): Kind | undefined => {
    if (line.length > LONGEST_NOISE) return undefined;
    if (passed.test(line) && !NOT_ALL_WELL.test(line)) return "passing tests";
    if (COVERED.test(line)) return "fully covered files";
    if (RUNTIME_FRAME.test(line)) return "runtime stack frames";
    return PROGRESS.test(line) && !/\b(?:fail|error)\w*[: ]/i.test(line) ? "progress" : undefined;
  });
  foldGoEvents(lines, kinds);
  return kinds;
}

/** Each event names its test, so those of a test that passed can be told exactly. A package keeps what it printed. */
function foldGoEvents(lines: readonly string[], kinds: (Kind | undefined)[]): void {
  const undecided = new Map<string | undefined, number[]>();
  for (const [at, line] of lines.entries()) {
    const [, action, subject, test] = GO_EVENT.exec(line.slice(0, LONGEST_NOISE)) ?? [];
    if (!action) continue;
    const events = undecided.get(subject) ?? [];
    undecided.set(subject, events);
    if (test || action !== "output") events.push(at);
    if (action === "pass") for (const event of events) kinds[event] = "passing tests";
    if (["pass", "fail", "skip"].includes(action)) undecided.delete(subject);
  }
}

/** Keeps each line that names a test by `mark`, unless a line also names that test by `partner`. */
function keepUnpaired(lines: readonly string[], kinds: (Kind | undefined)[], mark: RegExp, partner: RegExp): void {
  const paired = new Set(lines.map((line) => partner.exec(line)?.[1]));
  for (const [at, line] of lines.entries()) {
    const name = mark.exec(line)?.[1];
    if (name && !paired.has(name)) kinds[at] = undefined;
  }
}

/** Within a failure's report, only stack frames are noise. */
function keepFailureReports(lines: readonly string[], kinds: (Kind | undefined)[]): void {
  let titleIndent = Infinity;
  let section: (typeof SECTIONS)[number] | undefined;
  for (const [at, line] of lines.entries()) {
    if (!line.trim()) continue;
    if (!section || section.end.test(line)) section = SECTIONS.find(({ start }) => start.test(line));
    if (indentOf(line) <= titleIndent) titleIndent = INDENTED_REPORT.test(line) ? indentOf(line) : Infinity;
    if ((section || titleIndent < Infinity) && kinds[at] !== "runtime stack frames") kinds[at] = undefined;
  }
}

/**
 * Noise comes in bulk, so a short stretch of it may be what a failing test printed. Of a long one, a last line of
 * progress stays, since it may be all that names the package or file that failed.
 */
function keepStrayNoise(lines: readonly string[], kinds: (Kind | undefined)[]): void {
  const strays: number[][] = [];
  let stretch: number[] = [];
  for (let at = 0; at <= lines.length; at++) {
    if (kinds[at] && kinds[at] !== "runtime stack frames") stretch.push(at);
    else if (lines[at] !== "" && stretch.length > 0) {
      const chars = stretch.reduce((sum, each) => sum + (lines[each] as string).length + 1, 0);
      const last = stretch.at(-1) as number;
      if (chars < FEWEST_SAVED_CHARS) strays.push(stretch);
      else if (kinds[last] === "progress") kinds[last] = undefined;
      stretch = [];
    }
  }
  if (strays.length <= MOST_STRAYS) for (const at of strays.flat()) kinds[at] = undefined;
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
  const isTap = title.startsWith("# ");
  // Runners indent a group's members by two. Any other line above them is what a test printed.
  if (!isTap && indentOf(lines[at + 1]) !== indentOf(title) + 2) return false;
  const isUnder = (line = ""): boolean => (isTap ? /^(?:not )?ok /.test(line) : indentOf(line) > indentOf(title));
  let end = at + 1;
  while (isUnder(lines[end]) && kinds[end] === "passing tests") end++;
  return end > at + 1 && !isUnder(lines[end]);
}

/** -1 for a blank line. */
function indentOf(line = ""): number {
  return line.search(/\S/);
}
