import fc from "fast-check";
import { applyPatches, createTaskState } from "vibe-sdk";
import { expect, test } from "vitest";
import { fold } from "../support/events";
import { propertyRuns } from "../support/property";
import { frozen, playSession, randomSession } from "../support/random-session";

test("applies each operation, changes nothing it was given, and shares the rest", () => {
  const state = frozen({ list: [1, 3], text: { "a/b~": "x" }, gone: 1, same: {} });
  const patches = frozen([
    { op: "add", path: "/list/1", value: 2 },
    { op: "add", path: "/list/-", value: { note: "a" } },
    { op: "append", path: "/list/3/note", value: "b" },
    { op: "replace", path: "/text/a~1b~0", value: null },
    { op: "remove", path: "/gone" },
  ]);
  const next = applyPatches(state, patches);
  expect(next).toEqual({ list: [1, 2, 3, { note: "ab" }], text: { "a/b~": null }, same: {} });
  expect(next.same).toBe(state.same);
});

test.each([
  { op: "replace", path: "/history/0", value: 1 },
  { op: "add", path: "/history/1", value: 1 },
  { op: "add", path: "/history/x", value: 1 },
  { op: "replace", path: "/history/length", value: 1 },
  { op: "append", path: "/history", value: "x" },
  { op: "add", path: "/input/deeper", value: 1 },
  { op: "add", path: "/__proto__/polluted", value: 1 },
  { op: "add", path: "/constructor/prototype/polluted", value: 1 },
  { op: "add", path: "history", value: 1 },
  { op: "add", path: "/output" },
  { op: "remove", path: "/missing" },
  { op: "move", path: "/id", from: "/input" },
])("throws on %j", (patch) => {
  expect(() => applyPatches(createTaskState("Hi"), [patch])).toThrow(
    expect.objectContaining({ code: "invalid_patch" }),
  );
});

test("random patches give a result or invalid_patch, and one batch equals one at a time", () => {
  const key = fc.constantFrom("a", "b", "0", "1", "-", "length", "__proto__", "~1");
  const value = fc.constantFrom("text", 1, null, { a: [], b: "x" }, ["x", { a: "y" }]);
  const patch = fc.record({
    op: fc.constantFrom("add", "replace", "append", "remove"),
    path: fc.array(key, { minLength: 1, maxLength: 3 }).map((keys) => `/${keys.join("/")}`),
    value,
  });
  const start = frozen({ a: ["x"], b: { a: "y" } });
  fc.assert(
    fc.property(fc.array(patch, { minLength: 20, maxLength: 60 }), (patches) => {
      let state = start;
      const accepted = frozen(patches).filter((one) => {
        try {
          state = frozen(applyPatches(state, [one]));
          return true;
        } catch (error) {
          expect(error.code).toBe("invalid_patch");
          return false;
        }
      });
      expect(applyPatches(start, accepted)).toEqual(state);
    }),
    propertyRuns(200),
  );
});

test("on every turn, folding a run's patches gives its final history, and so does the store", async () => {
  await fc.assert(
    fc.asyncProperty(randomSession, async (script) => {
      await playSession(script, async ({ run, react, agent, session }) => {
        const { folded, result } = await fold(run, (event) => react(frozen(event)));
        expect(folded.history).toEqual(result.history);
        expect((await agent.store.read(session.id)).history).toEqual(session.history);
        if (result.output.status !== "running") expect(JSON.stringify(result.history)).not.toContain('"generating"');
      });
    }),
    propertyRuns(150),
  );
});
