import fc from "fast-check";
import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { folder } from "./folder";

const edits = (...pairs) => ({ file_path: "f", content: pairs.map(([old_str, new_str]) => ({ old_str, new_str })) });

test("a list of edits gives what the same edits give one by one", async () => {
  const step = fc.tuple(fc.nat(), fc.constantFrom("", "x", "\n", "y\nz"), fc.integer({ min: 0, max: 30 }));
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 120, size: "max" }), async (steps) => {
    const before = Array.from({ length: 2000 }, (_, n) => `<${n}>\n`).join("");
    let text = before;
    const pairs = steps.map(([place, added, chance], n) => {
      // Now and then an edit quotes what the one before it wrote.
      const names = text.match(/<\w+>/g);
      const old = chance === 0 && n > 0 ? `<new${n - 1}>` : names[place % names.length];
      text = text.replace(old, `${added}<new${n}>`);
      return [old, `${added}<new${n}>`];
    });
    const place = folder({ f: before });
    await place.call("search_replace", edits(...pairs));
    expect(place.text("f")).toBe(text);
  });
  await fc.assert(property, propertyRuns(15));
});

test.each([
  ["1>", "Edit 61 of 61: old_str matches more than once"],
  ["<5>\n<6>", "Edit 61 of 61: old_str was not found"],
])("among many edits, %j is refused by its number", async (old, problem) => {
  const before = Array.from({ length: 100 }, (_, n) => `<${n}>\n`).join("");
  const place = folder({ f: before });
  const pairs = Array.from({ length: 60 }, (_, n) => [`<${n}>`, `(${n})`]);
  expect((await place.call("search_replace", edits(...pairs, [old, ""]))).text).toContain(problem);
  expect(place.text("f")).toBe(before);
});

test.each([
  ["one line for an edit with two changes", edits(["b\nc\nd", "B\nc\nD"]), "2"],
  ["lines as later edits have moved them", edits(["e", "E"], ["a\n", "a\n1\n2\n"], ["1\n", "0\n0\n1\n"]), "2, 9"],
  ["the first line that was added", edits(["c", "c\nnew"]), "4"],
])("the result names %s", async (_, args, lines) => {
  expect((await folder({ f: "a\nb\nc\nd\ne\n" }).call("search_replace", args)).text).toBe(`Edited f:${lines}`);
});

test("write_file needs no overwrite for a file that the agent has seen whole, as it is now", async () => {
  const steps = async (...calls) => {
    const place = folder({ f: "a\nb\n" }, { permissions: () => "allow" });
    const model = scriptedModel([...calls, call("write_file", { path: "f", content: "new" }), "Done."]);
    await new Agent({ model, ...place.options }).run("Go.");
    return place.text("f");
  };
  const read = call("read_file", { path: "./f" });
  expect(await steps(read)).toBe("new");
  expect(await steps(read, call("write_file", { path: "f", content: "first" }))).toBe("new");
  expect(await steps(call("read_file", { path: "f", limit: 1 }))).toBe("a\nb\n");
  expect(await steps(read, call("bash", { command: "echo c >> f" }))).toBe("a\nb\nc\n");
});
