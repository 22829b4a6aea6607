import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch";
import { folder } from "./folder";

const PROJECT = {
  ".gitignore": "dist\n*.gen.ts\n",
  ".vibeignore": "/src/vendor\n",
  ".git/HEAD": "needle",
  ".github/ci.yml": "needle",
  "dist/a.ts": "needle",
  "src/a.gen.ts": "needle",
  "src/a.ts": "hay\r\nNeedle\r\n",
  "src/deep/b.ts": "needle",
  "src/vendor/c.ts": "needle",
  "image.bin": "needle\0",
};

test.each([
  [{ pattern: "needle$" }, ".github/ci.yml:1:needle\nsrc/a.ts:2:Needle\nsrc/deep/b.ts:1:needle"],
  [{ pattern: "Needle" }, "src/a.ts:2:Needle"],
  [{ pattern: "needle", glob: "*.ts" }, "src/a.ts:2:Needle\nsrc/deep/b.ts:1:needle"],
  [{ pattern: "needle", glob: "!*.ts" }, ".github/ci.yml:1:needle"],
  [{ pattern: "needle", path: "src" }, "src/a.ts:2:Needle\nsrc/deep/b.ts:1:needle"],
  [{ pattern: "needle", path: "src", glob: "deep/*" }, "src/deep/b.ts:1:needle"],
  [{ pattern: "needle", path: "dist/a.ts" }, "dist/a.ts:1:needle"],
  [{ pattern: "needle", glob: "*.rs" }, ""],
  [{ pattern: "--version" }, ""],
])("grep %j", async (args, matches) => {
  expect(await folder(PROJECT).call("grep", args)).toMatchObject({
    value: { matches, was_truncated: false },
    asked: [],
  });
});

test.each([
  [{ pattern: "*.ts" }, ["src/a.ts", "src/deep/b.ts"]],
  [{ pattern: "src/*.ts" }, ["src/a.ts"]],
  [{ pattern: "./src/**/*.{ts,js}" }, ["src/a.ts", "src/deep/b.ts"]],
  [{ pattern: "**/*", path: "src/deep" }, ["src/deep/b.ts"]],
  [{ pattern: "*.yml" }, [".github/ci.yml"]],
  [{ pattern: "*.rs" }, []],
])("glob %j", async (args, files) => {
  expect((await folder(PROJECT).call("glob", args)).value).toEqual({ files, was_truncated: false });
});

test("a glob may hold brackets that are in a name, and many alternatives", async () => {
  const { call } = folder({ "app/(shop)/[id]/c++.ts": "" });
  for (const pattern of ["app/(shop)/**", "**/[id]/*", "c++.*", "{*.a,*.b,*.c,*.d,*.e,*.ts}"]) {
    expect((await call("glob", { pattern })).value.files).toEqual(["app/(shop)/[id]/c++.ts"]);
  }
});

test("grep shows nothing that read_file would ask about or refuse", async () => {
  const permissions = [
    { tool: "read_file", arguments: { path: "private/**" }, decision: "deny" },
    { tool: "read_file", arguments: { path: "*.csv" }, decision: "ask" },
  ];
  const names = [".ENV", "k.pem", "private/a", "private/line\nbreak", "people.csv", "open"];
  const { call, at } = folder(Object.fromEntries(names.map((name) => [name, "needle"])), { permissions });
  const outside = scratch({ a: "needle" });
  symlinkSync(outside, at("out"));
  symlinkSync(".ENV", at("alias"));
  expect((await call("grep", { pattern: "needle" })).value).toEqual({
    matches: "open:1:needle",
    match_count: 1,
    was_truncated: false,
  });
  for (const path of ["private/a", "people.csv", "alias", "out"]) {
    expect((await call("grep", { pattern: "needle", path }, () => "deny")).code).toBe("tool_denied");
  }
  expect((await call("grep", { pattern: "needle", path: "out" })).value.matches).toBe(`${outside}/a:1:needle`);
  expect((await call("grep", { pattern: "needle", path: "people.csv" })).value.match_count).toBe(1);
});

test("a search that finds nothing names the links that it did not follow", async () => {
  const { call, at } = folder({ "docs/deep/A.md": "needle", "lib/b.ts": "" });
  symlinkSync("deep/A.md", at("docs/B.md"));
  symlinkSync("lib", at("linked"));
  expect((await call("glob", { pattern: "B.md" })).text).toContain("not followed: docs/B.md.");
  expect((await call("glob", { pattern: "linked/*.ts" })).text).toContain("not followed: linked.");
  expect((await call("grep", { pattern: "needle", glob: "B.md" })).text).toContain("not followed: docs/B.md.");
  expect((await call("glob", { pattern: "C.md" })).text).toBe("No files.");
});

test("grep names a file whose NUL hid a match, unless it may not be read", async () => {
  const permissions = [{ tool: "read_file", arguments: { path: "private" }, decision: "deny" }];
  const long = `first\n${"hay\n".repeat(100_000)}\0first\n`;
  const { call } = folder({ log: "needle\n\0", private: "needle\n\0", ".env": "needle\0", long }, { permissions });
  expect((await call("grep", { pattern: "needle" })).text).toMatch(/NUL byte match: log\. .*grep -a/);
  expect((await call("grep", { pattern: "first" })).text).toMatch(/^long\n1:first\n.*up to a NUL byte: long\./);
});

test("grep pages in a stable order, and each page reaches the model uncut", async () => {
  const files = Array.from({ length: 30 }, (_, n) => [`f${n}`, `${'"'.repeat(1000)}\n`.repeat(10)]);
  const { call } = folder(Object.fromEntries(files));
  const places = [];
  for (let next = {}; next; ) {
    const { value, text } = await call("grep", { pattern: '"', max_matches: 1000, ...next });
    expect(text.match(/^\d+:"/gm)).toHaveLength(value.match_count);
    places.push(...value.matches.match(/^f\d+:\d+/gm));
    next = value.next;
  }
  expect([places.length, new Set(places).size]).toEqual([300, 300]);
});

test("grep stops early when nearly everything matches", async () => {
  const { value } = await folder({ f: "a\n".repeat(200_000) }).call("grep", { pattern: "a" });
  expect(value).toMatchObject({ match_count: 100, was_truncated: true, note: expect.stringMatching(/Narrow/) });
});

test("grep reads other encodings", async () => {
  const { call } = folder({ a: Buffer.from("\uFEFFx é", "utf16le"), b: Buffer.from("x é", "latin1") });
  expect((await call("grep", { pattern: "x" })).value.matches).toBe("a:1:x é\nb:1:x é");
});

test.each([
  [{ pattern: "(" }, /unclosed group/],
  [{ pattern: "a", glob: "*a".repeat(10) }, /too complex/],
  [{ pattern: "a", glob: "{*a,b}".repeat(6) }, /too complex/],
  [{ pattern: "a", path: "absent" }, /does not exist/],
  [{ pattern: "a", path: ".env" }, /Use read_file/],
  [{ pattern: "a", path: "binary" }, /binary file/],
])("grep explains why it cannot search %j", async (args, message) => {
  expect((await folder({ ".env": "a", binary: "a\0" }).call("grep", args)).text).toMatch(message);
});

test("a pattern with accents finds the same lines in every encoding", async () => {
  const text = "plain\nun Café\nthé\n";
  const { call } = folder({
    "chinese.txt": `門\n${"門".repeat(200)}\n`,
    "legacy.txt": Buffer.from(text, "latin1"),
    "utf16.txt": Buffer.from(`\uFEFF${text}`, "utf16le"),
    "utf8.txt": text,
  });
  const lines = ["1:plain", "2:un Café", "3:thé"];
  const expected = ["legacy", "utf16", "utf8"].flatMap((name) => lines.map((line) => `${name}.txt:${line}`));
  expect((await call("grep", { pattern: "plain|é" })).value.matches.split("\n")).toEqual(expected);
});

test("in a long run of context, the model is given the range and the numbers of the matches", async () => {
  const { text, value } = await folder({ f: "a\nb\nc\nd\nhit\ne\nf\ng\nh\n" }).call("grep", {
    pattern: "hit",
    context: 3,
  });
  expect(text).toBe("f\n[Lines 2-8]\nb\nc\nd\n5:hit\ne\nf\ng");
  expect(value.matches).toContain("f:2-b\n");
});
