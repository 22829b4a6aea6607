// Folding and cutting a log must leave its failures, whatever they quote.
import { tool } from "vibe-sdk";
import { describe, expect, test } from "vitest";
import { folder } from "../files/folder";
import { runCall } from "../support/tool-calls";

async function folded(log) {
  const options = { name: "run", description: "Runs.", inputSchema: { type: "object" }, foldNoise: true };
  return (await runCall({ tools: [tool({ ...options, execute: () => log })] }, "run", {})).text;
}

/** `pattern` on `count` lines, with each line's number in place of `§`. */
const many = (pattern, count = 30) =>
  Array.from({ length: count }, (_, n) => pattern.replaceAll("§", n + 1)).join("\n");
const indented = (text, spaces) => text.replace(/^/gm, " ".repeat(spaces));
const countOf = (text, word) => text.split(word).length - 1;

const MARKS = [
  "ok § - quoted",
  "--- PASS: quoted§ (0.00s)",
  "✓ quoted §",
  "  ✔ quoted § (1ms)",
  "t.py::quoted§ PASSED",
  "PASS quoted§",
  "test quoted§ ... ok",
  "[       OK ] quoted§",
];
const GREEN_SUMMARIES = [
  "2 passed in 0.10s",
  "test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s",
  "ok  \tquoted\t0.1s",
  "[INFO] quoted",
];

describe("a failure's report stays whole", () => {
  const quote = [...GREEN_SUMMARIES, ...[...MARKS, "Downloading quoted§"].map((mark) => many(mark, 15))].join("\n");
  const [near, deep] = [indented(quote, 2), indented(quote, 8)];

  test.each([
    ["TAP", "ok § - quiet", `not ok 31 - status ... ok\n  ---\n  actual: |-\n${deep}\n  ...`],
    ["node:test", "✔ quiet § (1ms)", `✖ prints (1ms)\n  Error: got\n${near}`],
    ["Jest", "    ✓ quiet §", `    ✕ prints\n  console.log\n${deep}\n  ● prints\n${deep}\nTest Suites: 1 failed`],
    ["Vitest", " ✓ quiet § 1ms", `stdout | a.test.js > prints\n${many(" ✓ quoted §")}\n\n × a.test.js > prints 1ms`],
    ["Vitest", " ✓ quiet § 1ms", `⎯ Failed Tests 1 ⎯\n FAIL  a.test.js\n${quote}\n Test Files  1 failed (1)`],
    ["Mocha", "    ✔ quiet §", `  30 passing (1ms)\n  1 failing\n     Error: got\n${quote}\n> next@1.0.0 test`],
    ["pytest", "t.py::quiet§ PASSED", `=== FAILURES ===\n${quote}\n1 failed in 0.10s`],
    ["unittest", "quiet§ ... ok", `FAIL: test_a (a.T.test_a)\n${quote}\nRan 31 tests in 0.1s`],
    ["Cargo", "test quiet§ ... ok", `---- a stdout ----\n${quote}\ntest result: FAILED. 30 passed`],
    ["Go", "=== RUN   quiet§\n--- PASS: quiet§ (0.00s)", `--- FAIL: TestA (0.00s)\n    a_test.go:7: got:\n${deep}`],
    ["Maven", "Downloading quiet§", `[ERROR] x.ATest.a <<< FAILURE!\n${quote}\n[INFO] Results:`],
  ])("in %s", async (_, pass, report) => {
    const text = await folded(`${many(pass)}\n${report}\n${many(pass)}\n`);
    expect(text).toContain(report);
    expect(countOf(text, "quiet")).toBeLessThanOrEqual(2);
  });
});

describe("what a failing test printed stays, though no report holds it", () => {
  const go = (printed) =>
    `${many("=== RUN   quiet§\n--- PASS: quiet§ (0.00s)")}\n=== RUN   TestA\n${printed}\n--- FAIL: TestA (0.00s)`;

  test.each(MARKS)("many of %j", async (mark) => {
    expect(await folded(go(many(mark)))).toMatch(`=== RUN   TestA\n${many(mark)}\n--- FAIL: TestA (0.00s)\n[Folded`);
  });

  test("a few of the runner's own marks, and of progress", async () => {
    const printed = "t.py::prints start\nt.py::inner PASSED\nDownloading a\nFAILED";
    const log = `${many("t.py::quiet§ PASSED")}\n${printed}\nFAILED t.py::prints`;
    expect(await folded(log)).toMatch(/^t.py::prints start\nt.py::inner PASSED\nDownloading a\n/);
  });

  test.each(["spec", "tap"])("in a real run of node:test, as %s", { tags: "slow" }, async (reporter) => {
    const printed = MARKS.map((mark) => many(mark, 2)).join("\n");
    const source = `const { test } = require("node:test");
      for (let n = 0; n < 30; n++) test("quiet " + n, () => {});
      test("prints", () => { console.log(${JSON.stringify(printed)}); throw new Error("no"); });`;
    const command = `node --test --test-reporter=${reporter} a.test.js`;
    const { text } = await folder({ "a.test.js": source }).call("bash", { command });
    expect([countOf(text, "quoted"), countOf(text, "quiet")]).toEqual([countOf(printed, "quoted"), 0]);
  });
});

test("what a passing test printed is not taken for the title of a group", async () => {
  expect(await folded(`  sums\n${many("    ✔ a§")}\nthe value is 3\n${many("    ✔ b§")}`)).toContain("the value is 3");
});

test("passes are folded between tests that each print something", async () => {
  const log = `${many("=== RUN   Test§\n    a_test.go:1: step\n--- PASS: Test§ (0.00s)")}\n--- FAIL: TestA (0.00s)`;
  expect(await folded(log)).not.toContain("PASS:");
});

test("go test -json loses the events of passing tests, and no others", async () => {
  const event = (Action, Test, Output = undefined) => JSON.stringify({ Time: "t", Action, Package: "a", Test, Output });
  const passes = many([event("run", "T§"), event("output", "T§", "--- PASS: T§\n"), event("pass", "T§")].join("\n"));
  const verdict = event("output", undefined, "ok  \ta\t0.1s\n");
  expect(await folded([event("start"), passes, verdict, event("pass")].join("\n"))).toMatch(`${verdict}\n[Folded`);

  // With -count=2, a test can fail once and pass once.
  const failure = [event("run", "T1"), event("output", "T1", "--- PASS: T2\n"), event("fail", "T1")].join("\n");
  const text = await folded([passes, failure, passes, event("fail")].join("\n"));
  expect(text.split("\n[Folded")[0]).toBe(`${failure}\n${event("fail")}`);
});

describe("builds", () => {
  test.each([
    ["make", "cc -O2 -c -o f§.o f§.c"],
    ["CMake", "[ 50%] Building C object f§.c.o"],
    ["Ninja", "[§/30] Building C object f§.c.o"],
    ["Gradle", "> Task :m§:compileJava UP-TO-DATE"],
    ["pip", "Collecting p§"],
    ["Cargo", "   Compiling c§ v1.0.0"],
  ])("%s comes down to its last step, and to the error after it", async (_, step) => {
    const steps = many(step);
    const last = steps.split("\n").at(-1);
    expect((await folded(steps)).split("\n[Folded")[0]).toBe(last);
    expect((await folded(`${steps}\nerror: no`)).split("\n[Folded")[0]).toBe(`${last}\nerror: no`);
  });

  test.each([
    ["unittest with docstrings", "test_a§ (a.T.test_a§)\nChecks a thing. ... ok"],
    ["CTest", "      Start  §: a§\n §/30 Test  #§: a§ ......   Passed    0.01 sec"],
    ["Gradle", "ATest > a§() PASSED\n"],
  ])("the passing tests of %s are folded", async (_, pass) => {
    expect(await folded(`${many(pass)}\nDone`)).toMatch(/^Done\n\[Folded passing tests/);
  });

  test("a test that hangs keeps its name", async () => {
    const log = `=== RUN   TestStuck\n${many("=== RUN   TestA§\n--- PASS: TestA§ (0.00s)")}\n[timed out]`;
    expect(await folded(log)).toMatch(/^=== RUN {3}TestStuck\n\[timed out\]\n\[Folded passing tests/);
  });

  test("ticks are passing tests only beside a count of passes", async () => {
    const report = many("✓ host§ up, disk 99%");
    expect(await folded(report)).toBe(report);
    expect(await folded(`${report}\n30 tests passed`)).toMatch(/^30 tests passed\n\[Folded passing tests/);
  });
});

test("repeats are counted", async () => {
  expect(await folded(`${many("retrying the request")}\nDone`)).toContain("request\n[28 lines repeat the above]\nDone");
});

describe("a log that is cut", () => {
  const chatter = many("connecting, attempt §", 1000);

  test.each([
    ["the messages before a verdict", "    a_test.go:3: got 1\n    a_test.go:4: closing\n--- FAIL: TestA (0.00s)"],
    ["Go's compiler errors", "./a.go:3:14: undefined: b"],
    ["the linker's errors", "a.c:(.text+0x5): undefined reference to `b'"],
  ])("keeps %s", async (_, failure) => {
    expect(await folded(`${chatter}\n${failure}\n${chatter}`)).toContain(failure);
  });

  test("keeps a linter's error among its warnings, with the name of the file", async () => {
    const warnings = many("  §:1  warning  'a' is never used  no-unused-vars");
    const others = many(`other§.js\n${warnings}`, 20);
    const text = await folded(`${others}\nbad.js\n${warnings}\n  31:1  error  'b' is not defined\n${others}`);
    expect(text).toMatch(/^bad\.js\n(?:[ [].*\n)* {2}31:1 {2}error/m);
  });
});
