import { chmodSync, linkSync, lstatSync, statSync, symlinkSync } from "node:fs";
import fc from "fast-check";
import iconv from "iconv-lite";
import { Agent, memorySandbox, todo, tool } from "vibe-sdk";
import { call as callOf, scriptedModel } from "vibe-sdk/testing";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { toolTexts } from "../support/events";
import { propertyRuns } from "../support/property";
import { runCall } from "../support/tool-calls";
import { editOf, folder } from "./folder";

describe("text that only looks the same", () => {
  test.each([
    ["a no-break space", "x\nprice\u00a0= 1;\n", "price = 1;", "price = 2;", "x\nprice\u00a0= 2;\n"],
    ["curly quotes", "say “it’s” now\n", `say "it's" now`, `say "it's" later`, "say “it’s” later\n"],
    ["an ellipsis and a long dash", "wait… a — b...\n", "wait... a - b…", "stop... a - c…", "stop… a — c...\n"],
    ["an emoji's selector", "⚠\ufe0f old\n", "⚠ old", "⚠ new", "⚠\ufe0f new\n"],
    ["a decomposed accent", "cafe\u0301 open\n", "café open", "café shut", "cafe\u0301 shut\n"],
    ["a composed accent", "café open\n", "cafe\u0301 open", "cafe\u0301 shut", "café shut\n"],
    ["trailing spaces", "a  \r\nb \r\nc\r\n", "a\nb\nc", "a\nB\nc", "a  \r\nB \r\nc\r\n"],
    ["a last line break that the file lacks", "a = 10\r\na = 1", "a = 1\n", "b\nc\n", "a = 10\r\nb\r\nc"],
    ["trailing spaces that the file lacks", "a\nb\n", "a \nb ", "a \nB ", "a\nB\n"],
    ["a blank line with spaces, and adds a line", "a\n  \nb\n", "a\n\nb", "a\nx\n\nb", "a\nx\n  \nb\n"],
    ["a blank line with spaces, and fills it", "a\n  \nb\n", "a\n\nb", "a\nx\nb", "a\nx\nb\n"],
    [
      "quotes, and indents them past a brace",
      "p(“a”)\n}\nq(“b”)\n",
      'p("a")\n}\nq("b")\n',
      '}\n  p("a")\n  q("b")\n',
      "}\n  p(“a”)\n  q(“b”)\n",
    ],
    [
      "quotes, and moves and extends their line",
      "x = “a”\ny = 1\n",
      'x = "a"\ny = 1\n',
      'y = 1\nx = "a" + 1\n',
      "y = 1\nx = “a” + 1\n",
    ],
    [
      "lines, and reverses them",
      "it’s  \na — b\n“c”\n",
      `it's\na - b\n"c"\n`,
      `"c"\na - b\nit's\n`,
      "“c”\na — b\nit’s  \n",
    ],
    ["two blank lines, and removes one", "a\n  \nb\n\nc\n", "a\n\nb\n\nc", "a\nb\n\nc", "a\nb\n\nc\n"],
    ["trailing spaces in a last line with no break", "a \nb", "a\nb\n", "a\nc\n", "a \nc"],
  ])("an edit matches %s, and keeps what it does not change", async (_, f, old, wanted, result) => {
    const { edit, text } = folder({ f });
    expect((await edit("f", old, wanted)).status).toBe("completed");
    expect(text("f")).toBe(result);
  });

  test("an edit changes only its word, however the rest is spelt", async () => {
    const spellings = [
      [" ", "\u00a0"],
      ["'", "’"],
      ["é", "e\u0301"],
      ["x\n", "x \t\n"],
      ["😀", "😀"],
      ["ab", "a\u200bb"],
    ];
    const part = fc.array(fc.constantFrom(...spellings), { maxLength: 8 });
    const property = fc.asyncProperty(part, part, async (before, after) => {
      const spelt = (side, word) =>
        `<${before.map((it) => it[side]).join("")}(${word})${after.map((it) => it[side]).join("")}>`;
      const { edit, text } = folder({ f: `’ \n${spelt(1, "old")} \n` });
      await edit("f", spelt(0, "old"), spelt(0, "new"));
      expect(text("f")).toBe(`’ \n${spelt(1, "new")} \n`);
    });
    await fc.assert(property, propertyRuns(40));
  });

  test.each(["a\u00a0b\na\u202fb\n", "a\u00a0b\na\u00a0b\n"])("an edit that fits twice in %j is refused", async (f) => {
    const { edit, text } = folder({ f });
    expect((await edit("f", "a b", "c")).error).toContain("lines 1 and 2");
    expect(text("f")).toBe(f);
  });

  test("replace_all names a look-alike that it leaves, unless that is what it writes", async () => {
    const { edit, text } = folder({ f: "it's\nit’s\n", g: "it's\nit’s\n" });
    expect((await edit("f", "it's", "it\nis", { replace_all: true })).value.warnings).toEqual([
      'Not replaced: "it’s", first at line 3, only looks like old_str.',
    ]);
    expect(text("f")).toBe("it\nis\nit’s\n");
    expect((await edit("g", "'", "’", { replace_all: true })).value.warnings).toEqual([]);
  });

  test("a path finds the one file that looks like it, under that file's rules", async () => {
    const files = { "re\u0301sume\u0301/9.41\u202fAM.txt": "found", "it’s": "1", "it‘s": "2", "don’t": "private" };
    const permissions = [{ tool: "read_file", arguments: { path: "don’t" }, decision: "deny" }];
    const { call } = folder(files, { permissions });
    expect((await call("read_file", { path: "résumé/9.41 AM.txt" })).text).toBe("found");
    expect((await call("read_file", { path: "it's" })).error).toContain("does not exist");
    expect((await call("read_file", { path: "don't" })).error).toContain("denied");
  });
});

describe("other agents' shapes", () => {
  test.each([
    ["edit", { file_path: "f", old_string: "two", new_string: "2", replace_all: false }],
    ["search_replace", { path: "f", old_str: "two", new_str: "2" }],
    ["str_replace", { path: "f", old_str: "two", new_str: "2" }],
    ["MultiEdit", { file_path: "f", edits: [{ old_string: "two", new_string: "2" }] }],
    ["edit", { path: "f", edits: [{ oldText: "two", newText: "2" }] }],
    ["search_replace", { file_path: "f", content: "<<<<<<< SEARCH\ntwo\n=======\n2\n>>>>>>> REPLACE\n" }],
  ])("%s %j edits, and names the line", async (name, args) => {
    const { call, text } = folder({ f: "one\ntwo\n" });
    expect((await call(name, args)).text).toBe("Edited f:2");
    expect(text("f")).toBe("one\n2\n");
  });

  test.each([
    { path: "f", start_line: 2, limit: 2 },
    { path: "f", start_line: "2", end_line: 3 },
    { path: "f", offset: 1, limit: 2 },
    { file_path: "f", offset: 2, limit: 2 },
    { filePath: "f", offset: 2, limit: 2 },
    { absolute_path: "f", view_range: "[2, 3]" },
    { path: "f", line_start: 2, line_end: 3, limit: 2000, column: 1 },
  ])("read_file %j gives lines 2 and 3", async (args) => {
    expect((await folder({ f: "a\nb\nc\nd\n" }).call("read_file", args)).text).toBe("b\nc\n[Lines 2-3 of 4.]");
  });

  test("bash takes timeout, grep use_default_ignore, and todo an action", async () => {
    const { call } = folder({ ".gitignore": "f", f: "needle" }, { tools: [todo()] });
    expect((await call("bash", { command: "sleep 30", timeout: 0.1 })).text).toBe("[timed out]");
    expect((await call("grep", { pattern: "needle", use_default_ignore: false })).text).toBe("f\n1:needle");
    const todos = [{ id: "1", content: "Fix", status: "pending", priority: "high" }];
    expect((await call("todo", { action: "write", todos })).text).toBe("[pending] Fix");
  });
});

describe("SEARCH and REPLACE blocks", () => {
  const block = (old, wanted) => `<<<<<<< SEARCH\n${old}=======\n${wanted}>>>>>>> REPLACE\n`;

  test.each([
    ["max = 1\nx = 10\nx = 1\n", block("x = 1\n", "x = 2\n"), "max = 1\nx = 10\nx = 2\n"],
    ["max = 1\nx = 1", block("x = 1\n", "x = 2\n"), "max = 1\nx = 2"],
    ["a \r\nb\r\n", block("a\n", "c\n") + block("b\n", ""), "c \r\n"],
    ["a\rb\r", block("b\n", "c\nd\n"), "a\rc\rd\r"],
    ["Usage\n=====\nold\n", block("Usage\n=====\nold\n", "Usage\n=====\nnew\n"), "Usage\n=====\nnew\n"],
    ["a\n", `\`\`\`\n${block("a\n", "b\n")}\`\`\``.replaceAll("\n", "\r\n"), "b\n"],
  ])("change whole lines of %j", async (f, content, after) => {
    const { call, text } = folder({ f });
    expect((await call("search_replace", { file_path: "f", content })).error).toBeUndefined();
    expect(text("f")).toBe(after);
  });

  test.each([
    ["Title\n=======\nold\n", block("Title\n=======\nold\n", "new\n"), /one line of =======, and has 2.*old_str/],
    ["a\n", block("a\n", "b\n=======\n"), /and has 2/],
    ["a\nb\n", `<<<<<<< SEARCH\na\n=======\nx\n${block("b\n", "y\n")}`, /Block 1 has no REPLACE marker/],
    ["a\n", `Do this:\n${block("a\n", "b\n")}`, /text outside/],
    ["max = 10\n", block("x = 1\n", "x = 2\n"), /only part of line 1/],
    ["x\ny\nx", block("x\n", "z\n"), /lines 1 and 3/],
  ])("are refused where they could damage %j", async (f, content, message) => {
    const { call, text } = folder({ f });
    expect((await call("search_replace", { file_path: "f", content })).error).toMatch(message);
    expect(text("f")).toBe(f);
  });
});

test("an edit keeps a file's mode and both kinds of link", async () => {
  const { edit, at, text } = folder({ f: "one two" });
  chmodSync(at("f"), 0o751);
  linkSync(at("f"), at("hard"));
  symlinkSync("f", at("soft"));
  for (const [old, wanted] of [
    ["one", "a longer text"],
    ["a longer text", "1"],
  ]) {
    await edit("soft", old, wanted);
    expect(text("hard")).toBe(`${wanted} two`);
  }
  expect(statSync(at("f")).mode & 0o777).toBe(0o751);
  expect(lstatSync(at("soft")).isSymbolicLink()).toBe(true);
});

test.each([
  "# coding: latin-1",
  "#!/usr/bin/python\n# -*- coding: cp1252 -*-",
  '@charset "iso-8859-15";',
  '<!doctype html>\n<head><meta charset="latin1">',
  '<?xml version="1.0" encoding="ISO-8859-1"?>',
])("an ASCII file that starts with %j gets no UTF-8", async (declaration) => {
  const { call, edit, bytes } = folder({ f: `${declaration}\nold` });
  expect((await edit("f", "old", "é")).error).toMatch(/says that it is .*Pass encoding/);
  await call("search_replace", { ...editOf("f", "old", "é"), encoding: "latin1" });
  expect(bytes("f").toString("latin1")).toBe(`${declaration}\né`);
});

test.each([
  "# Notes\n# Fix encoding: Windows paths",
  'const page = `<meta charset="iso-8859-1">`;',
  "# coding: utf-8",
  "a\nb\n# coding: latin-1",
  '<meta charset="latin1">é',
])("a file that starts with %j gets UTF-8", async (start) => {
  const { edit, text } = folder({ f: `${start}\nold` });
  await edit("f", "old", "é");
  expect(text("f")).toBe(`${start}\né`);
});

test.each(["utf-32le", "utf-32be"])("a file in %s is read and edited once that is named", async (encoding) => {
  const { call, edit, bytes } = folder({ f: iconv.encode("\ufeffone\n", encoding) });
  const advice = `UTF-32 text does. Pass encoding "${encoding}"`;
  expect((await call("read_file", { path: "f" })).error).toContain(advice);
  expect((await edit("f", "o", "t")).error).toContain(advice);
  expect((await call("read_file", { path: "f", encoding })).text).toBe("one\n");
  await call("search_replace", { ...editOf("f", "one", "é"), encoding: "utf-32" });
  expect(bytes("f")).toEqual(iconv.encode("\ufeffé\n", encoding));
});

test("an edit does not put Latin-1 among the accents of a UTF-8 file", async () => {
  const { call, text } = folder({ f: "café\nold" });
  const editTo = (wanted) => call("search_replace", { ...editOf("f", "old", wanted), encoding: "latin1" });
  expect((await editTo("é")).error).toMatch(/f is UTF-8, so adding latin1 would mix.*Leave out encoding/);
  await editTo("new");
  expect(text("f")).toBe("café\nnew");
});

test("an edit that misses because of a stray byte says so", async () => {
  const { edit } = folder({ f: Buffer.concat([Buffer.from("café\n"), Buffer.of(0xff)]) });
  expect((await edit("f", "café", "bar")).error).toContain("not valid UTF-8");
});

describe.each([
  ["host", (files) => folder(files).options],
  ["memory", (files) => ({ sandbox: memorySandbox({ files }) })],
])("searching in the %s sandbox", (_, optionsFor) => {
  const search = async (files, name, args) => (await runCall(optionsFor(files), name, args)).text;

  test("grep and glob find what only looks like their pattern, and grep prefers an exact match", {
    tags: "slow",
  }, async () => {
    const files = { "re\u0301sume\u0301/cv": "cafe\u0301\u00a0it’s\na b\na\u00a0b\na\tc\n" };
    expect(await search(files, "grep", { pattern: "café it's" })).toMatch(/\n1:cafe.*\n\[These only look like/);
    expect(await search(files, "grep", { pattern: "a b" })).toMatch(/\n2:a b$/);
    expect(await search(files, "grep", { pattern: "[' ]x{1,2}|a c" })).toBe("No matches.");
    expect(await search(files, "glob", { pattern: "résumé/*" })).toBe("re\u0301sume\u0301/cv");
  });

  test("grep shows each line of context once", async () => {
    const text = await search({ f: "a\nb\nhit\nc\nhit\nd\ne\n" }, "grep", { pattern: "hit", context: 1 });
    expect(text).toBe("f\n2-b\n3:hit\n4-c\n5:hit\n6-d");
  });

  test("grep shows the match in a minified line", async () => {
    const text = await search({ f: `${"x;".repeat(50_000)}needle(1)${";y".repeat(5000)}` }, "grep", {
      pattern: "need.e",
    });
    expect(text).toMatch(/^f\n1:\[column 99900\] (x;){50}needle\(1\)[;y]+\[\.\.\.\]$/);
  });

  test.each(["need[[:alpha:]]e", "(?P<name>needle)", "\\<needle\\>"])(
    "grep shows the match of %s, which is no pattern of JavaScript's",
    async (pattern) => {
      const text = await search({ f: `${"é;".repeat(5000)}needle${";y".repeat(5000)}` }, "grep", { pattern });
      expect(text).toMatch(/^f\n1:\[column 14850\] (é;){50}needle;y/);
    },
  );

  test.each(["needle", "néedle|needle"])("the column of %s in a legacy file is read_file's", async (pattern) => {
    const files = { f: Buffer.from(`${"é;".repeat(5000)}needle${";y".repeat(5000)}`, "latin1") };
    expect(await search(files, "grep", { pattern })).toMatch(/^f\n1:\[column 9900\] (é;){50}needle;y/);
    expect(await search(files, "read_file", { path: "f", column: 9900 })).toMatch(/^(é;){50}needle;y/);
  });

  test("grep keeps a name or a line that has a time in it whole", async () => {
    const files = { "10:30:00.log": "11:45:00 up\n", "z.log": "12:00:00 up" };
    expect(await search(files, "grep", { pattern: "$" })).toBe("10:30:00.log\n1:11:45:00 up\nz.log\n1:12:00:00 up");
  });

  test("grep finds a dash that only looks like a hyphen", async () => {
    expect(await search({ f: "non\u2011stop" }, "grep", { pattern: "(?-i)non-stop" })).toMatch(/^f\n1:non\u2011stop\n/);
  });

  test.each(["grep", "glob"])("%s says when an offset is past its results", async (name) => {
    expect(await search({ f: "f" }, name, { pattern: "f", offset: 1 })).toContain("past the end: 1 in all");
  });

  test("grep reads globs that spaces part, and use_default_ignore only if it is true or false", async () => {
    const files = { ".ignore": "*.go", "a.go": "x" };
    const args = { pattern: "x", glob: "*.py *.go" };
    expect(await search(files, "grep", { ...args, use_default_ignore: "False" })).toBe("a.go\n1:x");
    expect(await search(files, "grep", { ...args, use_default_ignore: "no" })).toContain('no "use_default_ignore"');
  });

  const tree = { "src/deep/a.ts": "x", "b.py": "x", "c,d.md": "x", "d.md": "x", ".rc": "x", "e.rc": "x" };

  test.each([
    ...["**/*.ts,**/*.py", "*.ts|*.py", "*.{ts, py}", "*.(ts|py)", "*.a,*.b,*.c,*.ts,*.py", "b.py, src"].map((glob) => [
      glob,
      ["b.py", "src/deep/a.ts"],
    ]),
    ...["src", "src/", "./src", "deep", ".ts", "ts", "src\\deep\\*.ts", "/src/**", "*.ts,*.py,!b.*"].map((glob) => [
      glob,
      ["src/deep/a.ts"],
    ]),
    ["!src,!*.md,!*.rc", ["b.py"]],
    ["c,d.md", ["c,d.md"]],
    ["!{*.md,*.rc,src/**/*.{ts,js}}", ["b.py"]],
    ["src/{x,b.py,{c,d}}", []],
    ["{x, b.{js, py}},*.{x,{y,ts}}", ["b.py", "src/deep/a.ts"]],
    [".rc", [".rc"]],
    ["a.py", []],
  ])("the glob %j finds %j", async (glob, files) => {
    expect((await runCall(optionsFor(tree), "glob", { pattern: glob })).value.files).toEqual(files);
    const { value } = await runCall(optionsFor(tree), "grep", { pattern: "x", glob });
    expect(value.matches).toBe(files.map((file) => `${file}:1:x`).join("\n"));
  });

  test("glob names an ignored file of the very name beside those that only end in it", async () => {
    const files = { ".gitignore": ".env", ".env": "", "example.env": "" };
    expect(await search(files, "glob", { pattern: ".env" })).toMatch(/^example.env\n.*hide matches: \.env\./);
  });

  test.each(["g(x)", "g(", "a[0] + $b"])("grep finds %j as plain text, and says so", async (pattern) => {
    const files = { f: "g(x) a[0] + $b", ".ignore": "ignored", ignored: "gx" };
    expect(await search(files, "grep", { pattern })).toMatch(/^f\n1:g.*\n\[.*as plain text/);
  });

  test.each([
    [
      { pattern: "hit", "-n": true, "-A": 1, "-B": 0, head_limit: 1, output_mode: "content" },
      /^f\n1-a\n2:hit\n3-b\n\[2 in/,
    ],
    [{ regex: "hit", case_sensitive: true, file_pattern: ["f", "g"] }, /^f\n2:hit$/],
    [{ pattern: "HIT.", literal: true, "-i": true }, /^f\n4:Hit\.$/],
  ])("grep takes %j", async (args, text) => {
    expect(await search({ f: "a\nhit\nb\nHit.\n" }, "grep", args)).toMatch(text);
  });

  test("grep and glob say when ignore rules hid the only match", async () => {
    const files = { ".gitignore": "dist\n", "dist/a.js": "needle\n" };
    expect(await search(files, "grep", { pattern: "needle" })).toMatch(/Ignore rules hide matches: dist\/a.js/);
    expect(await search(files, "glob", { pattern: "*.js" })).toMatch(/Ignore rules hide matches: dist\/a.js/);
    expect(await search(files, "grep", { pattern: "absent" })).toBe("No matches.");
  });
});

describe("a file that holds the key", () => {
  const KEY = "Zq8wKt3mVx5nRb7cYd2fGh4jLp6sUa9e";
  const LABEL = "[MISTRAL_API_KEY]";
  beforeEach(() => void vi.stubEnv("MISTRAL_API_KEY", KEY));
  afterEach(() => void vi.unstubAllEnvs());

  async function readThen(config, ...calls) {
    const place = folder({ config });
    const model = scriptedModel([
      callOf("read_file", { path: "config" }),
      ...calls.map((it) => callOf(...it)),
      "Done.",
    ]);
    await new Agent({ model, ...place.options }).run("Go.", { onApproval: () => "allow" });
    return { ...place, told: toolTexts(model.requests.at(-1)).at(-1) };
  }

  test.each([
    ["write_file", { path: "config", content: `key=${LABEL}\nport=2\n`, overwrite: true }],
    ["search_replace", editOf("config", `key=${LABEL}\nport=1`, `key=${LABEL}\nport=2`)],
  ])("keeps it through %s", async (...call) => {
    expect((await readThen(`key=${KEY}\nport=1\n`, call)).text("config")).toBe(`key=${KEY}\nport=2\n`);
  });

  test("keeps a label that it really holds", async () => {
    const config = `# ${LABEL}\nkey=${KEY}\nport=1\n`;
    const { text } = await readThen(config, ["search_replace", editOf("config", "port=1", "port=2")]);
    expect(text("config")).toBe(config.replace("port=1", "port=2"));
  });

  test.each([
    ["bash", { command: `cat > config <<'EOF'\nkey=${LABEL}\nEOF` }],
    ["write_file", { path: "config.new", content: `key=${LABEL}\n` }],
  ])("is not replaced by its label through %s", async (...call) => {
    const { text, told } = await readThen(`key=${KEY}\n`, call);
    expect(told).toContain("only stands for a key");
    expect(text("config")).toBe(`key=${KEY}\n`);
  });

  test.each([
    ["grep", { pattern: "^x" }, 270],
    ["read_file", { path: "f" }, 33_980],
    ["read_file", { path: "f", column: 101 }, 100],
    ["bash", { command: "cat f" }, 19_970],
  ])("shows no part of it where %s %j cuts", async (name, args, at) => {
    const { text, value } = await folder({ f: `${"x".repeat(at)}${KEY}${"y".repeat(60_000)}` }).call(name, args);
    for (const part of [KEY.slice(0, 6), KEY.slice(-6)]) expect(text + JSON.stringify(value)).not.toContain(part);
  });
});

test.each([
  ["In Progress", "in_progress"],
  ["won’t\u00a0fix", "won't fix"],
  ["A-", undefined],
])("a listed value spelt %j is taken as %j", async (state, meant) => {
  const inputSchema = { type: "object", properties: { state: { enum: ["in_progress", "won't fix", "A"] } } };
  const set = tool({ name: "set", description: "Sets.", inputSchema, execute: (args) => args.state });
  expect((await runCall({ tools: [set] }, "set", { state })).value).toBe(meant);
});

describe("slips", () => {
  const files = { "src/a.py": "def f(x):\n    if x:\n        return 1\n", "t.go": "func f() {\n\treturn 1\n}\n" };
  const path = "src/a.py";
  const swap = { old_string: "def f", new_string: "def g" };

  test.each([
    ["read_file", { path, start_line: 0, limit: -1, encoding: "" }, files[path]],
    ["read_file", { path, view_range: [3, -1] }, "        return 1\n[Lines 3-3 of 3.]"],
    ["read_file", { path: [path], start_line: "null", limit: "None" }, files[path]],
    ["read_file", { arguments: { path } }, files[path]],
    ["grep", { query: "FUNC", ignore_case: true, glob: "*.py, *.go" }, "t.go\n1:func f() {"],
    ["search_replace", { path, content: JSON.stringify([swap]) }, "Edited src/a.py:1"],
    ["search_replace", { path, content: swap }, "Edited src/a.py:1"],
    ["search_replace", { path, content: [{ search: "x", replace: "y" }], replace_all: true }, "Edited src/a.py:1, 2"],
    ["search_replace", { path, content: [JSON.stringify(swap)] }, "Edited src/a.py:1"],
    ["edit", { filePath: path, oldString: "x", newString: "y", replaceAll: true }, "Edited src/a.py:1, 2"],
    ["read_file", { path, startLine: 3, endLine: 3, limit: 1 }, "        return 1\n[Lines 3-3 of 3.]"],
    ["write_file", { path: "n", contents: "" }, "Created n"],
    ["bash", { command: "printf hi", timeout: 120_000 }, "hi"],
  ])("%s %j is understood", async (name, args, text) => {
    expect((await folder(files).call(name, args)).text).toBe(text);
  });

  test.each([
    ...["src/a.py:2", "@src/a.py", "src\\a.py", "src/A.py", " src/a.py\n"].map((path) => [
      "read_file",
      { path },
      "mean src/a.py?",
    ]),
    ["edit", { path: "src\\a.py", ...swap }, "mean src/a.py?"],
    ["read_file", { path, column: 12 }, "column 12 is past the end of the line"],
    ["read_file", { path, start_line: 3, end_line: 1 }, "end_line 1 is before"],
    ["read_file", { path, offset: -2 }, "not counted from the end"],
    ["glob", { pattern: "../*.py" }, "Pass another folder as path"],
    ["edit", { path, old_string: "\r", new_string: "" }, "keeps its line endings"],
    ["grep", { pattern: "x", path: "src/*.py" }, "use a glob"],
    ["grep", { pattern: "def\\|func" }, "write |"],
    ["grep", { pattern: "f(y" }, "Escape a literal bracket"],
    ["edit", { path: "t.go", old_string: "    return 1", new_string: "" }, 'line 2 is indented with "\\t"'],
    ["edit", { path, old_string: "if x:\n    return 1", new_string: "" }, 'line 3 is indented with "        "'],
    ["edit", { path, old_string: "(x):\\n    if", new_string: "" }, "a backslash and an n"],
    ["edit", { path, old_string: "2:    if x:", new_string: "" }, "Leave out the line numbers"],
  ])("%s %j is told what is wrong", async (name, args, advice) => {
    expect((await folder(files).call(name, args)).text).toContain(advice);
  });
});
