import { chmodSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { applyPatch } from "diff";
import fc from "fast-check";
import iconv from "iconv-lite";
import { Agent, memoryStore } from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { fold, outputsOf } from "../support/events";
import { propertyRuns } from "../support/property";
import { editOf, folder } from "./folder";

const latin1 = (text) => Buffer.from(text, "latin1");

describe("write_file", () => {
  test("asks with a diff, then creates the file and its folders", async () => {
    const { call, text } = folder();
    const { value, asked, annotations } = await call("write_file", { path: "a/b.txt", content: "é\n" });
    expect(asked[0].preview.diff).toBe("--- /dev/null\n+++ b/a/b.txt\n@@ -0,0 +1,1 @@\n+é\n");
    expect(annotations.diff).toBe(asked[0].preview.diff);
    expect(value).toEqual({ path: "a/b.txt", bytes_written: 3, file_existed: false });
    expect(text("a/b.txt")).toBe("é\n");
  });

  test("writes nothing when denied", async () => {
    const { call, root } = folder();
    expect((await call("write_file", { path: "a/b", content: "" }, () => "deny")).code).toBe("tool_denied");
    expect(readdirSync(root)).toEqual([]);
  });

  test("replaces a file only with overwrite, and keeps its BOM, line endings and mode", async () => {
    const { call, text, at } = folder({ f: "\uFEFFa\r\nb\r\n" });
    chmodSync(at("f"), 0o751);
    expect(await call("write_file", { path: "f", content: "x" })).toMatchObject({
      error: expect.stringMatching(/exists/),
      asked: [],
    });
    await call("write_file", { path: "f", content: "x\ny\n", overwrite: true });
    expect(text("f")).toBe("\uFEFFx\r\ny\r\n");
    expect(statSync(at("f")).mode & 0o777).toBe(0o751);
  });

  test.each([
    ["a\r\n", "a\n", /^No byte of f changed.\nA file keeps its line endings.*command/],
    ["a\n", "a\r\n", /^No byte of f changed.\nA file keeps its line endings/],
    ["a\r\n", "b\n", /^Replaced f\nA file keeps its line endings/],
    ["a\n", "b\n", /^Replaced f$/],
  ])("says what became of %j rewritten as %j", async (f, content, told) => {
    expect((await folder({ f }).call("write_file", { path: "f", content, overwrite: true })).text).toMatch(told);
  });

  test.each([
    ["\xff\xfea\0", "utf-8", "\xc3\xa9", "Converted from utf-16le to utf-8."],
    ["\xe8", "utf-8", "\xc3\xa9", "Converted from windows-1252 to utf-8."],
    ["a", "utf-16", "\xff\xfe\xe9\0", "Converted from utf-8 to utf-16."],
    ["ab", "utf-16", "\xff\xfe\xe9\0", "Converted from utf-8 to utf-16."],
    ["a\xe8", "utf-16", "\xff\xfe\xe9\0", "Converted from windows-1252 to utf-16."],
    ["ab", "utf-16le", "\xe9\0", "Converted from utf-8 to utf-16le."],
    ["abcd", "utf-32", "\xff\xfe\0\0\xe9\0\0\0", "Converted from utf-8 to utf-32."],
    ["\xc3\xa8", "latin1", "\xe9", "Converted from utf-8 to latin1."],
    ["a", "latin1", "\xe9", undefined],
    ["a\0", "utf-16le", "\xe9\0", undefined],
    ["\xfe\xff\0a", "utf-16", "\xfe\xff\0\xe9", undefined],
    ["\xef\xbb\xbfa", "UTF8", "\xef\xbb\xbf\xc3\xa9", undefined],
    ["\xe8", "", "\xe9", undefined],
  ])("replaces %j in the encoding %j", async (before, encoding, after, note) => {
    const { call, bytes } = folder({ f: latin1(before) });
    const { value } = await call("write_file", { path: "f", content: "é", overwrite: true, encoding });
    expect([bytes("f"), value.note]).toEqual([latin1(after), note]);
  });

  test.each([
    ["src\\c.ts", /backslash.*mean src\/c.ts\?/],
    ["src/c.ts\n", /control character.*mean src\/c.ts\?/],
    ["src/c.ts:12", /line number.*mean src\/c.ts\?/],
    ["C:\\p\\src\\c.ts", /drive.*from the root/],
    ["C:/p/c.ts", /drive/],
    ["file:///p/c.ts", /URL/],
    ["$HOME/c.ts", /variable/],
  ])("does not create %j", async (path, message) => {
    const { call, root } = folder({ "src/c.ts": "old" });
    const { error, asked } = await call("write_file", { path, content: "new", overwrite: true });
    expect(error).toMatch(message);
    expect([asked, readdirSync(root, { recursive: true })]).toEqual([[], ["src", "src/c.ts"]]);
  });

  test.each(["a\\b/new", "a\\b/old", "app/$id.tsx", "10:30:00.log", "@types/a b.ts"])("writes %j", async (path) => {
    const { call, text } = folder({ "a\\b/old": "" });
    await call("write_file", { path, content: "x" });
    expect(text(path)).toBe("x");
  });

  test("bounds the diff of a large rewrite", async () => {
    const lines = (word) => Array.from({ length: 20_000 }, (_, line) => `${word} ${line}\n`).join("");
    const { call, text } = folder({ f: lines("old") });
    const { annotations } = await call("write_file", { path: "f", content: lines("new"), overwrite: true });
    expect(annotations.diff.slice(100_000)).toMatch(/^\n\[The rest of this diff is not shown\]\n$/);
    expect(text("f")).toBe(lines("new"));
  });

  test("its diff turns the old text into the new", { tags: "slow" }, async () => {
    const text = fc
      .array(fc.constantFrom("a\n", "b\n", "\n", "c", "a\na\na\na\n"), { maxLength: 20 })
      .map((parts) => parts.join(""));
    const property = fc.asyncProperty(text, text, text, text, async (head, old, changed, tail) => {
      const [before, content] = [head + old + tail, head + changed + tail];
      const { annotations } = await folder({ f: before }).call("write_file", { path: "f", content, overwrite: true });
      expect(applyPatch(before, annotations.diff)).toBe(content);
    });
    await fc.assert(property, propertyRuns(80));
  });
});

describe("search_replace", () => {
  test("applies edits in order, takes $ literally, and reports the changed blocks", async () => {
    const { call, text } = folder({ f: "one\ntwo\ntwo\n" });
    const content = [
      { old_str: "two", new_str: "2", replace_all: true },
      { old_str: "2\n2", new_str: "$&" },
    ];
    const { value, annotations } = await call("search_replace", { file_path: "f", content });
    expect(text("f")).toBe("one\n$&\n");
    expect(value).toEqual({ file: "f", lines_changed: 2, lines: [2], warnings: [] });
    expect(annotations["mistralai.vibe.sdk.search_replace"].blocks).toEqual([
      { old_start_line: 2, new_start_line: 2, old_lines: ["two", "two"], new_lines: ["$&"] },
    ]);
  });

  test.each([
    ["absent", /Edit 2 of 2: old_str was not found/],
    ["    b\nz", /Its start is at line 2/],
    ["x", /more than once, first at lines 3 and 4/],
    ["", /empty/],
  ])("changes nothing and asks nobody if %j cannot be applied", async (old_str, message) => {
    const { call, text } = folder({ f: "a\n\tb\nx\nx\n" });
    const content = [
      { old_str: "a", new_str: "A" },
      { old_str, new_str: "" },
    ];
    const { error, asked } = await call("search_replace", { file_path: "f", content });
    expect(error).toMatch(message);
    expect([asked, text("f")]).toEqual([[], "a\n\tb\nx\nx\n"]);
  });

  test.each([
    ["CRLF", "a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", "a\r\nx\r\ny\r\nc\r\n"],
    ["CRLF, from CRLF text", "a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"],
    ["CRLF, from a line break on", "a\r\nb\r\n", "\nb", "", "a\r\n"],
    ["LF, from CRLF text", "a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"],
    ["CR", "a\rb\rc\r", "a\nb", "a\nx\nb", "a\rx\rb\rc\r"],
    ["mixed endings", "a\r\nb\nc\r\nd\ne\n", "a\nb\nc\n", "a\nx\nc\n", "a\r\nx\nc\r\nd\ne\n"],
    ["Windows-1252", "\xa9 \x81 1999\nb\n", "b", "é€", "\xa9 \x81 1999\n\xe9\x80\n"],
    ["UTF-16", "\xff\xfea\0\r\0\n\0b\0", "a\nb", "é\nb", "\xff\xfe\xe9\0\r\0\n\0b\0"],
    ["Shift-JIS", "\x95\x5c\nb\n", "b", "c", "\x95\x5c\nc\n"],
  ])("edits a file in %s", async (_, before, old, changed, after) => {
    const { edit, bytes } = folder({ f: latin1(before) });
    expect((await edit("f", old, changed)).error).toBeUndefined();
    expect(bytes("f")).toEqual(latin1(after));
  });

  test("refuses what would damage a Shift-JIS file, and edits it once told the encoding", async () => {
    const { edit, call, bytes } = folder({ f: iconv.encode("表示\nb\n", "shift_jis") });
    expect((await edit("f", "\\", "/")).error).toMatch(/inside a character/);
    expect((await edit("f", "b", "日本")).error).toMatch(/encoding is unclear/);
    expect((await folder({ f: latin1("\xa9 b") }).edit("f", "b", "日本")).error).toMatch(/cannot hold "日"/);
    expect((await call("search_replace", { ...editOf("f", "b", "c"), encoding: "utf-8" })).error).toMatch(
      /not valid utf-8.*Leave out encoding/,
    );
    await call("search_replace", { ...editOf("f", "示", "日本"), encoding: "shift_jis" });
    expect(bytes("f")).toEqual(iconv.encode("表日本\nb\n", "shift_jis"));
  });

  test("leaves every byte around an edit as it was", { tags: "slow" }, async () => {
    const around = fc.array(fc.oneof(fc.integer({ min: 1, max: 253 }), fc.constantFrom(10, 13)), { maxLength: 40 });
    const property = fc.asyncProperty(around, around, async (head, tail) => {
      const file = (middle) => Buffer.concat([Buffer.from(head), latin1(middle), Buffer.from(tail)]);
      const { edit, bytes } = folder({ f: file("<before>") });
      await edit("f", "<before>", "<after>");
      expect(bytes("f")).toEqual(file("<after>"));
    });
    await fc.assert(property, propertyRuns(60));
  });
});

describe("changes that meet", () => {
  const two = [
    ["search_replace", editOf("f", "a", "A")],
    ["search_replace", editOf("./f", "b", "B")],
  ];

  test("two edits to one file in one step both land", async () => {
    const { calls, text } = folder({ f: "a\nb\n" });
    expect((await calls(two)).asked).toHaveLength(2);
    expect(text("f")).toBe("A\nB\n");
  });

  test("each call of a step builds on the one before", async () => {
    const { calls, text } = folder();
    const steps = Array.from({ length: 12 }, (_, n) => ["search_replace", editOf("f", `<${n}>`, `${n},<${n + 1}>`)]);
    await calls([["write_file", { path: "f", content: "<0>" }], ...steps]);
    expect(text("f")).toBe("0,1,2,3,4,5,6,7,8,9,10,11,<12>");
  });

  test("two sessions lose none of each other's edits", async () => {
    const { call, text } = folder({ f: "a\nb\n" }, { permissions: () => "allow" });
    await Promise.all(two.map(([name, args]) => call(name, args)));
    expect(text("f")).toBe("A\nB\n");
  });

  test.each([
    ["write_file", { path: "f", content: "agent", overwrite: true }],
    ["search_replace", editOf("f", "a", "agent")],
    ["write_file", { path: "new", content: "agent", overwrite: true }],
  ])("%s refuses if the user saved while it waited", async (name, args) => {
    const { call, text, at } = folder({ f: "a" });
    const path = args.path ?? "f";
    const { error } = await call(name, args, () => {
      writeFileSync(at(path), "a, by the user");
      return "allow";
    });
    expect(error).toMatch(/changed while this call awaited approval/);
    expect(text(path)).toBe("a, by the user");
  });

  test.each([
    ["nobody else", undefined, "A\nB\n", "completed"],
    ["the user", "A\nb\nmine\n", "A\nb\nmine\n", "failed"],
  ])("with a restart after each approval, and a change by %s", async (_, saved, expected, status) => {
    const { options, text, at, root } = folder({ f: "a\nb\n" }, { store: memoryStore() });
    const model = scriptedModel([{ calls: two.map(([name, args]) => ({ name, arguments: args })) }, "Done."]);
    const restart = async (prompt = undefined) => {
      await using session = new Agent({ model, ...options }).session({ id: "s" });
      if (!prompt) await session.answer((await session.callbacks())[0].id, "allow");
      return (await fold(prompt ? session.run(prompt) : session.resume())).result;
    };
    await restart("Go.");
    await restart();
    if (saved) writeFileSync(at("f"), saved);
    expect(outputsOf(await restart()).map((output) => output.status)).toEqual(["completed", status]);
    expect([text("f"), readdirSync(root)]).toEqual([expected, ["f"]]);
  });
});

test("an edit too large to compare closely still counts only the lines that it changes", async () => {
  const { edit, text } = folder({ "a.txt": "old\nkept\n".repeat(30_000) });
  const { value, annotations } = await edit("a.txt", "old", "new", { replace_all: true });
  expect(value.lines_changed).toBe(30_000);
  expect(annotations.diff).toMatch(/not shown\]\n$/);
  expect(text("a.txt")).toBe("new\nkept\n".repeat(30_000));
});
