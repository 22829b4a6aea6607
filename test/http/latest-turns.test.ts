import fc from "fast-check";
import { applyPatches, textOf } from "vibe-sdk";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property.js";
import { eventually, served } from "../support/served.js";

const prompts = (history) =>
  history.flatMap(({ payload }) => (payload.role === "user" ? textOf(payload.content) : [])).join(" ");
const turnIds = (history) => history.flatMap(({ annotations }) => annotations?.turn?.id ?? []);

/** A session "s" with an imported message, 0, and the turns 1 to 5. */
async function fiveTurns() {
  const setUp = await served(() => ({ text: ["Well", " then."] }));
  const whole = setUp.remote.session({ id: "s", history: [{ role: "user", content: "0" }] });
  for (const prompt of "12345") await whole.runToCompletion(prompt);
  return { ...setUp, whole };
}

test("a reader gets the latest turns, and pages back to the start", async () => {
  const { remote, whole } = await fiveTurns();
  const { history: latest } = await remote.session({ id: "s", turns: 2 }).state();
  const middle = await remote.history("s", { turns: 2, before: turnIds(latest)[0] });
  const first = await remote.history("s", { turns: 2, before: turnIds(middle.history)[0] });
  expect([first.history, middle.history, latest].map(prompts)).toEqual(["0 1", "2 3", "4 5"]);
  expect([first.hasEarlier, middle.hasEarlier]).toEqual([false, true]);
  expect([...first.history, ...middle.history, ...latest]).toEqual((await whole.state()).history);
  await expect(remote.history("s", { turns: 2, before: "gone" })).rejects.toMatchObject({ code: "not_found" });
  expect(() => remote.session({ id: "s", turns: 0 })).toThrow(/turns/);
});

test("such a session runs, streams and compacts, and its events fold onto what it has", async () => {
  const { remote } = await fiveTurns();
  const session = remote.session({ id: "s", turns: 1 });
  let [folded, text] = [{ history: [] }, ""];
  for await (const { type, payload } of session.run("6", { onText: (delta) => (text += delta) }))
    if (type === "history_update") folded = applyPatches(folded, payload.patches);
  expect([prompts(folded.history), text]).toEqual(["5 6", "Well then."]);
  expect(folded.history).toEqual((await session.state()).history);
  expect(await session.compact()).toBe(true);
});

test("a watcher always has the end of the record, whatever is added or rewound", async () => {
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 3 }), fc.array(fc.nat(9), { maxLength: 6 }), async (turns, moves) => {
      const { remote, whole, server } = await fiveTurns();
      const session = remote.session({ id: "s", turns });
      let seen: unknown;
      const watching = session.watch((now) => (seen = now));
      for (const [count, move] of [9, ...moves].entries()) {
        const rewound = turnIds((await whole.state()).history)[move];
        await (rewound && count > 0 ? whole.rewind(rewound) : whole.runToCompletion("More"));
        const { history } = await whole.state();
        const isRight = () => {
          const start = history.length - seen.history.length;
          expect(seen.history).toEqual(history.slice(start));
          expect([turnIds(seen.history).at(-1), seen.hasEarlier]).toEqual([
            turnIds(history).at(-1),
            start > 0 || undefined,
          ]);
          return true;
        };
        await eventually(isRight).toBe(true);
      }
      await session.close();
      await watching;
      await server.close();
    }),
    propertyRuns(8),
  );
});

test("a chat's messages come in pages too", async () => {
  const { server } = await fiveTurns();
  const read = (query) =>
    fetch(`${server.url}/chat/s?${query}`, { headers: { authorization: `Bearer ${server.token}` } });
  const asked = (messages) => messages.flatMap(({ role, parts }) => (role === "user" ? parts[0].text : []));
  const latest = await (await read("turns=2")).json();
  const earlier = await (await read(`turns=9&before=${latest[0].id}`)).json();
  expect([asked(earlier), asked(latest)]).toEqual([
    ["0", "1", "2", "3"],
    ["4", "5"],
  ]);
  expect([(await read("turns=two")).status, (await read("before=gone")).status]).toEqual([400, 404]);
});
