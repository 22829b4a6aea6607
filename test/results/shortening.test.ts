import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { Agent, hostSandbox, memorySandbox, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { folder } from "../files/folder";
import { toolTexts } from "../support/events";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { runCall } from "../support/tool-calls";

const giving = (value, more = {}) =>
  tool({ name: "give", description: "Gives.", inputSchema: { type: "object" }, execute: () => value, ...more });
const folded = async (log) => (await runCall({ tools: [giving(log, { foldNoise: true })] }, "give", {})).text;
const latest = (request) => toolTexts(request).at(-1);
const idIn = (text) => Number(/read_output id (\d+)/.exec(text)[1]);
const namesIn = ({ tools }) => tools.map(({ name }) => name);

/** What real test runners printed for small projects. */
const logOf = (name) => readFileSync(join(import.meta.dirname, "logs", `${name}.txt`), "utf8");

describe("folding", () => {
  test.each([
    ["node-tap", "# pass 21", 250],
    ["node-spec", "ℹ pass 21", 350],
    ["vitest", "60 passed", 400],
    ["jest", "60 passed", 300],
    ["pytest-v", "201 passed", 600],
    ["go", "PASS", 150],
    ["cargo", "12 passed", 450],
    ["maven", "BUILD SUCCESS", 1100],
  ])("a green run of %s comes down to its summary", async (runner, summary, most) => {
    const text = await folded(logOf(`${runner}-pass`));
    expect(text).toContain(summary);
    expect(text).not.toMatch(/adds.?[3-9]|Download/);
    expect(text).not.toContain("\x1b");
    expect(text.length).toBeLessThan(most + 150);
  });

  test.each([
    ["node-tap", ["not ok 7 - adds 6", "expected: -1", "a.test.js:2:67", "not ok 5 - top 2"], "node:internal"],
    ["node-spec", ["✖ adds 6", "6 == -1", "a.test.js:2:67", "SyntaxError"], "Test.postRun"],
    ["vitest", ["× c.test.js > sums > adds 6", "expected 6 to be -1", "c.test.js:1:70"], "✓"],
    ["jest", ["FAIL ./c.test.js", "✕ adds 6", "Received: 6", "c.test.js:1:70"], "PASS"],
    ["pytest", ["......F", "E       assert 6 == -1", "test_a.py:4", "2 failed"], "PASSED"],
    ["pytest-v", ["test_adds[6] FAILED", "E       assert 6 == -1"], "PASSED"],
    ["go", ["RUN   TestSums/adds6", "got 6, want -1", "--- FAIL: TestPanic", "a_test.go:5"], "testing.go"],
    ["cargo", ["adds_6 ... FAILED", "left: 6", "a::adds_6", "./src/lib.rs:7:21"], "/rustc/"],
    ["maven", ["Running demo.CTest", "expected:<6>", "CTest.java:1", "BUILD FAILURE"], "ParentRunner"],
  ])("a red run of %s keeps its failures", async (runner, kept, gone) => {
    const text = await folded(logOf(`${runner}-fail`));
    for (const part of kept) expect(text).toContain(part);
    expect(text).not.toContain(gone);
  });

  test("node:test's failures are shown once", async () => {
    const text = await folded(logOf("node-spec-fail"));
    expect(text.match(/6 == -1|SyntaxError/g)).toEqual(["6 == -1", "SyntaxError"]);
    expect(text).toContain("test at a.test.js:2:43\n✖ adds 6");
  });

  test("Cargo names only the files in which a test failed", async () => {
    expect(await folded(logOf("cargo-pass"))).not.toMatch(/running|Doc-tests/i);
    expect(await folded(logOf("cargo-fail"))).toContain("Running unittests");
  });

  test("Cargo's good verdicts are summed", async () => {
    const text = await folded(logOf("cargo-files-pass"));
    expect(text.match(/^test result.*/gm)).toEqual([expect.stringMatching(/ok\. 39 passed; 0 failed; 0 ignored/)]);
    expect(await folded(logOf("cargo-pass") + logOf("cargo-fail"))).toMatch(/ok\. 12 passed.*FAILED\. 11 passed/s);
  });

  test.each([
    ["c8", /All files.*\n m3\.js .* 3 +\n---/],
    ["node", /lib .*\nℹ {2}m3\.js .* 3\nℹ ---/],
    ["pytest", /---\nsqlparse\/engine\/grouping\.py .*99%\n/],
  ])("the coverage table of %s keeps only the files with gaps", async (runner, kept) => {
    expect(await folded(logOf(`${runner}-coverage`))).toMatch(kept);
  });

  test("a runner's own rules are shortened, and those in a failure's text are not", async () => {
    expect(await folded(logOf("vitest-fail"))).toContain("⎯ Failed Tests 1 ⎯\n");
    expect(await folded(logOf("pytest-fail"))).toContain("\n_ _ _\n");
    const failure = `E   assert '${"-".repeat(80)}' == '${"_ ".repeat(40)}'`;
    expect(await folded(failure)).toBe(failure);
  });

  const dots = `${`${".".repeat(30)}xX${".".repeat(30)} [ 50%]\n`.repeat(8)}480 passed, 8 xpassed in 0.51s\n`;
  const withPytest = async (command) => {
    const place = folder({ dots, pytest: "cat dots" });
    chmodSync(place.at("pytest"), 0o755);
    return (await place.call("bash", { command })).text;
  };

  test("a test run is folded, and the file that the command prints next is not", async () => {
    const text = await withPytest("./pytest -q && cat dots");
    expect(text).toMatch(/^480 passed/);
    expect(text).toContain(dots);
    expect(await withPytest("cat dots; ./pytest -q")).toBe(dots + dots);
  });

  test("the lines of a here-document are not taken for commands", async () => {
    expect(await withPytest("cat > t.py <<'END'\nsort = 1\nEND\n./pytest -q")).toMatch(/^480 passed.*\n\[Folded/);
  });

  test("a test run is folded after a script that only edits a file", async () => {
    expect(await withPytest(`node -e 'fs.writeFileSync("a", "")' && ./pytest -q`)).toMatch(/^480 passed.*\n\[Folded/);
  });

  test.each(["ls -R", "cd . && find . -type f"])("%s has more room than a log", async (command) => {
    const names = Array.from({ length: 100 }, (_, n) => `${"long".repeat(40)}${n}`);
    const { text, value } = await folder(Object.fromEntries(names.map((name) => [name, ""]))).call("bash", { command });
    expect(text).toBe(value.stdout);
  });

  test.each([
    "cat log",
    "cd . && sed -n 1,200p log",
    "tail -n 200 log 2>&1",
    "grep '' log",
    "timeout 9 cat log",
    "bash -c 'cat log'",
    "< log \\cat",
    "cat log >&2",
    "true & if cat log; then :; fi",
    "echo log | xargs sed -n p",
    "tr a a < log",
    'while IFS= read -r line; do echo "$line"; done < log',
    `node -e 'process.stdout.write(fs.readFileSync("log"))'`,
    `node <<'END'\nprocess.stdout.write(require("fs").readFileSync("log"))\nEND`,
    `python3 -u -c "print(open('log').read(), end='')"`,
    "perl -pe '' log",
  ])("%s is not folded", async (command) => {
    const log = logOf("node-tap-pass");
    expect((await folder({ log }).call("bash", { command })).text).toBe(log);
  });

  test.each(["sed -i 's/i < n/i <= n/' log && sh run.sh", "ls run.sh | xargs sh", "find . -name run.sh -exec sh {} +"])(
    "%s is folded",
    async (command) => {
      const { text } = await folder({ log: logOf("node-tap-pass"), "run.sh": "cat log" }).call("bash", { command });
      expect(text).toContain("[Folded passing tests");
    },
  );
});

describe("what is left out can be read back", () => {
  const tap = Array.from({ length: 6000 }, (_, n) => (n % 500 === 250 ? `not ok ${n}\n  why ${n}` : `log line ${n}`));
  const sandboxes = {
    host: () => hostSandbox({ root: scratch({ log: tap.join("\n"), "run.sh": "cat log" }) }),
    memory: () => memorySandbox({ files: { log: tap.join("\n"), "run.sh": "cat log" } }),
  };

  test.each(Object.keys(sandboxes))("in the %s sandbox, whatever the rules say", async (name) => {
    const model = scriptedModel([
      call("bash", { command: "bash run.sh" }),
      (request) => call("read_output", { id: idIn(latest(request)), pattern: "line 3100$", context: 1 }),
      "Done.",
    ]);
    const permissions = ({ tool }) => (tool === "read_output" ? "deny" : "allow");
    await new Agent({ model, sandbox: sandboxes[name](), permissions }).run("Go.");
    const [shown, found] = toolTexts(model.requests[2]);
    expect(shown.match(/not ok \d+\n {2}why/g)).toHaveLength(12);
    expect(shown).not.toContain("line 3100");
    expect(found).toBe("3106:log line 3099\n3107:log line 3100\n3108:log line 3101");
    expect(model.requests[2].tools).toEqual(model.requests[0].tools);
  });

  test("pages of any tool's result join up to the whole", async () => {
    const lines = fc.array(fc.tuple(fc.constantFrom("a", "é", "😀"), fc.nat(700)), { minLength: 1, maxLength: 12 });
    const property = fc.asyncProperty(lines, async (runs) => {
      const whole = `${"x".repeat(600)}\n${runs.map(([unit, count]) => unit.repeat(count)).join("\n")}!`;
      let id;
      let joined = "";
      const model = scriptedModel((request, step) => {
        if (step === 0) return call("give");
        id ??= idIn(latest(request));
        if (step === 1) return call("read_output", { id });
        const [note, line, column] = /\n\[Next: start_line (\d+)(?:, column (\d+)| of \d+)\]$/.exec(
          latest(request),
        ) ?? [""];
        joined += latest(request).slice(0, note ? -note.length : undefined) + (note && !column ? "\n" : "");
        return note ? call("read_output", { id, start_line: Number(line), column: Number(column ?? 0) }) : "Done.";
      });
      await new Agent({ model, tools: [giving(whole)], limits: { maxToolResultChars: 500 } }).run("Go.");
      expect(joined).toBe(whole);
      expect(namesIn(model.requests[0])).toEqual(["give"]);
      expect(namesIn(model.requests[1])).toEqual(["give", "read_output"]);
    });
    await fc.assert(property, propertyRuns(25));
  });

  test("a failure far into a very long log is shown", async () => {
    const filler = Array.from({ length: 150_000 }, (_, n) => n).join("\n");
    expect(await folded(`${filler}\nnot ok 1\n  why\n${filler}\nthe end`)).toMatch(
      /not ok 1\n {2}why.*the end\n\[Cut/s,
    );
  });

  test.each(["overdue", "[[:alpha:]]{4}due"])("%s is found inside one long line of JSON", async (pattern) => {
    const rows = Array.from({ length: 9000 }, (_, n) => ({ n, status: n === 4321 ? "overdue" : "paid" }));
    const model = scriptedModel([
      call("give"),
      (request) => call("read_output", { id: idIn(latest(request)), pattern }),
      "Done.",
    ]);
    await new Agent({ model, tools: [giving(rows)] }).run("Go.");
    expect(latest(model.requests[2])).toContain('{"n":4321,"status":"overdue"}');
  });
});

test("after floods have used up a session's room, quiet commands earn it back", { tags: "slow" }, async () => {
  const flood = (n) => call("bash", { command: `yes ${String(n).repeat(999)} | head -c 7900000` });
  const quiet = (n) => call("bash", { command: `echo ${n}` });
  const model = scriptedModel([
    ...Array.from({ length: 9 }, (_, n) => flood(n)),
    ...Array.from({ length: 9 }, (_, n) => quiet(n)),
    call("bash", { command: "seq 100000" }),
    "Done.",
  ]);
  await new Agent({ model, sandbox: hostSandbox({ root: scratch() }), permissions: () => "allow" }).run("Go.");
  const wereCut = toolTexts(model.requests.at(-1)).map((text) => text.includes("the middle is lost"));
  expect([wereCut.indexOf(true), wereCut.lastIndexOf(true)]).toEqual([8, 8]);
});

test("the model reads both streams in order, and the record keeps them apart", { tags: "slow" }, async () => {
  const command = "echo one; sleep 0.3; echo two >&2; sleep 0.3; echo three; exit 3";
  const { text, value } = await folder().call("bash", { command });
  expect(text).toBe("one\ntwo\nthree\n[exit 3]");
  expect(value).toEqual({ stdout: "one\nthree\n", stderr: "two\n", returncode: 3 });
});

test("the model reads what a hook made of a result", async () => {
  const seen = async (change) => {
    const hooks = [{ afterTool: ({ output }) => ({ value: change(output.value) }) }];
    return (await folder({ f: 'a "b"\\\n' }, { hooks }).call("read_file", { path: "f" })).text;
  };
  expect(await seen((value) => value)).toBe('a "b"\\\n');
  expect(await seen((value) => ({ ...value, content: "hidden", warning: "Careful." }))).toBe(
    "hidden\nwarning: Careful.",
  );
  expect(await seen(() => ({ blocked: true }))).toBe('{"blocked":true}');
});

describe("old results", () => {
  const STEPS = 70;
  async function longSession(more, options = {}, changes = {}) {
    const numbered = { execute: ({ step }) => `result ${step} ${"word ".repeat(600)}`, ...more };
    const model = scriptedModel((request, step) => {
      if (step < STEPS) return call("give", { step });
      const [first] = toolTexts(request);
      return step === STEPS && first.includes("read_output") ? call("read_output", { id: idIn(first) }) : "Done.";
    });
    await using session = new Agent({ model, tools: [giving("", numbered)], ...options }).session();
    await session.state();
    session.configure(changes);
    expect((await session.runToCompletion("Go.")).output.status).toBe("completed");
    return model.requests.map(toolTexts);
  }

  test("give way to pointers in a few batches, and can be read again", async () => {
    const requests = await longSession({ expires: true });
    const batches = requests.filter((texts, step) => requests[step - 1]?.some((text, at) => text !== texts[at]));
    expect(batches.length).toBeGreaterThan(1);
    expect(batches.length).toBeLessThan(STEPS / 7);
    for (const texts of requests) expect(texts.slice(-8).join()).not.toContain("Old result");
    expect(requests.at(-1).at(-1)).toBe(requests[1][0]);
  });

  test.each([
    ["the tool has not opted in", {}, {}],
    ["compaction is off", { expires: true }, { compaction: false }],
    ["compaction is turned off in an open session", { expires: true }, {}, { compaction: false }],
  ])("stay if %s", async (_, more, options, changes = {}) => {
    expect((await longSession(more, options, changes)).at(-1).join()).not.toContain("Old result");
  });
});

test("deferred tools are only named until one is searched for, and then come with their relatives", async () => {
  const model = scriptedModel([call("search_tools", { query: "process_start" }), "Done."]);
  await new Agent({ model, sandbox: hostSandbox({ root: scratch() }), permissions: () => "ask" }).run("Go.");
  const processTools = (request) => namesIn(request).filter((name) => name.startsWith("process_"));
  expect(processTools(model.requests[0])).toEqual([]);
  expect(JSON.stringify(model.requests[0].tools)).toContain("process_start");
  expect(processTools(model.requests[1])).toHaveLength(5);
});

test("read_output numbers the lines of a file's page as the file does", async () => {
  const root = scratch({ "a.txt": Array.from({ length: 300 }, (_, at) => `row ${at + 1}\n`).join("") });
  const model = scriptedModel([
    call("read_file", { path: "a.txt", start_line: 101 }),
    call("read_output", { id: 4, pattern: "row 120" }),
    call("read_output", { id: 4, start_line: 150, end_line: 151, column: 1 }),
    call("read_output", { id: 4, pattern: "row 120\\|row 121" }),
    "Done.",
  ]);
  await new Agent({ model, sandbox: hostSandbox({ root }), limits: { maxToolResultChars: 600 } }).run("Read");
  const [cut, found, range, none] = toolTexts(model.requests.at(-1));
  const [, before, firstLeftOut] = /row (\d+)\n\[\.\.\. lines (\d+)-/.exec(cut);
  expect(Number(firstLeftOut)).toBe(Number(before) + 1);
  expect([found, range.split("\n", 2)]).toEqual(["120:row 120", ["row 150", "row 151"]]);
  expect(none).toContain("write a|b");
});

test("bash takes a timeout in milliseconds", async () => {
  const options = { sandbox: hostSandbox({ root: scratch({}) }) };
  expect((await runCall(options, "bash", { command: "sleep 30", timeout_ms: 100 })).text).toContain("timed out");
});
