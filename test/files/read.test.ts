import { execFileSync } from "node:child_process";
import { symlinkSync, truncateSync } from "node:fs";
import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { folder } from "./folder";

const read = (content, args = {}) => folder({ f: content }).call("read_file", { path: "f", ...args });

test("reads a range of lines without asking", async () => {
  const { value, asked } = await read("a\nb\nc\nd", { offset: 1, limit: 2 });
  expect(value).toEqual({
    path: "f",
    content: "b\nc\n",
    file_size_bytes: 7,
    offset: 1,
    lines_read: 2,
    total_lines: 4,
    was_truncated: false,
    next: { offset: 3 },
  });
  expect(asked).toEqual([]);
});

test.each([
  ["a BOM", Buffer.from("\uFEFFcafé €\nb\n")],
  ["CRLF", Buffer.from("café €\r\nb\r\n")],
  ["UTF-16 LE", iconv.encode("\uFEFFcafé €\r\nb\r\n", "utf-16le")],
  ["UTF-16 BE", iconv.encode("\uFEFFcafé €\nb\n", "utf-16be")],
  ["Windows-1252", iconv.encode("café €\nb\n", "windows-1252")],
])("a file with %s reads as a clean one does", async (_, bytes) => {
  expect((await read(bytes)).value.content).toBe("café €\nb\n");
});

test("says when it guessed an encoding, and takes the right one", async () => {
  const bytes = iconv.encode("日本語\n", "shift_jis");
  expect((await read(bytes)).value.note).toMatch(/Not UTF-8.*pass encoding/);
  expect((await read(bytes, { encoding: "shift_jis" })).value.content).toBe("日本語\n");
  expect((await read(bytes, { encoding: "klingon" })).error).toMatch(/Unknown encoding/);
});

test("pages join up to the whole file, and each reaches the model uncut", async () => {
  const run = fc.tuple(fc.constantFrom("a", "é", "😀", '"', "\x01", "\n", "\r\n", "word \n"), fc.nat(12_000));
  const property = fc.asyncProperty(fc.array(run, { maxLength: 6 }), fc.boolean(), async (runs, isUtf16) => {
    const text = runs.map(([unit, count]) => unit.repeat(unit.includes("\n") ? count % 3000 : count)).join("");
    const { call } = folder({ f: isUtf16 ? Buffer.from(`\uFEFF${text}`, "utf16le") : text });
    let joined = "";
    for (let next = {}; next; ) {
      const page = await call("read_file", { path: "f", ...next });
      expect(page.text.startsWith(page.value.content)).toBe(true);
      joined += page.value.content;
      next = page.value.next;
    }
    expect(joined).toBe(text.replaceAll("\r\n", "\n"));
  });
  await fc.assert(property, propertyRuns(25));
});

test("reads the start of a file too large to load", async () => {
  const { at, call } = folder({ f: "line\n".repeat(5000) });
  truncateSync(at("f"), 5 * 2 ** 30);
  expect((await call("read_file", { path: "f", limit: 1 })).value.content).toBe("line\n");
  expect((await call("search_replace", { file_path: "f", content: [{ old_str: "a", new_str: "" }] })).error).toMatch(
    /over 64 MiB/,
  );
});

test("shows an image to the model", async () => {
  const png = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), Buffer.alloc(300_000, 7)]);
  const { model } = await read(png);
  expect(model.requests[1].messages.at(-1).images).toEqual([
    { type: "image", image_url: `data:image/png;base64,${png.toString("base64")}` },
  ]);
});

test("lists a folder", async () => {
  const { value } = await folder({ "b/c": "", a: "" }).call("read_file", { path: "." });
  expect(value.content).toBe("a\nb/\n");
});

test.each([
  [{ path: "binary" }, /binary file of 3 bytes/],
  [{ path: "pipe" }, /pipe, socket or device/],
  [{ path: "absent" }, /absent does not exist/],
  [{ path: "loop" }, /loop of symbolic links/],
  [{ path: "text", offset: 9 }, /past the end of text, which has 2 lines/],
  [{ path: "~/notes" }, /~ is not expanded/],
  [{ path: "a\0b" }, /NUL/],
  [{ path: "a".repeat(300) }, /too long/],
])("explains why it cannot read %j", async (args, message) => {
  const { at, call } = folder({ binary: Buffer.from([1, 0, 2]), text: "a\nb" });
  execFileSync("bash", ["-c", 'mkfifo "$0"', at("pipe")]);
  symlinkSync("loop", at("loop"));
  expect((await call("read_file", args)).text).toMatch(message);
});

test("the five tools cost little of each request", async () => {
  const { tools } = (await read("")).model.requests[0];
  const five = tools.filter(({ name }) => /^(read_file|write_file|search_replace|grep|glob)$/.test(name));
  expect(five).toHaveLength(5);
  expect(JSON.stringify(five).length).toBeLessThan(2600);
});
