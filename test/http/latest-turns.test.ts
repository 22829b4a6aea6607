import { appendFileSync } from "node:fs";
import fc from "fast-check";
import { Agent, applyPatches, fileStore, textOf } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { propertyRuns } from "../support/property.js";
import { scratch } from "../support/scratch.js";
import { as, authenticate, eventsOf, eventually, served } from "../support/served.js";
import { anyTool } from "../support/tools.js";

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

/** A new server, on a store with a long session "s" of the turns 1 to 20. `wholeReads` counts the readings of it all. */
async function longSession(serverOptions = {}, clientOf = ({ remote }) => remote) {
  const store = fileStore(scratch());
  const reply = () => ({ text: ["Well", " then.".padEnd(30_000)] });
  const first = await served(reply, { store, compaction: false }, serverOptions);
  const session = clientOf(first).session({ id: "s" });
  for (let turn = 1; turn <= 20; turn++) await session.runToCompletion(String(turn));
  const { history } = await session.state();
  await first.server.close();
  const spies = [vi.spyOn(store, "read"), vi.spyOn(store, "open")];
  const wholeReads = () => spies.flatMap(({ mock }) => mock.calls).length;
  return { ...(await served(["Done"], { store, compaction: false }, serverOptions)), history, wholeReads };
}

test("the latest turns of a long session come without a reading of it all, and its events go on from there", async () => {
  const { remote, request, raw, history, wholeReads } = await longSession();
  const session = remote.session({ id: "s", turns: 2 });
  expect((await session.state()).history).toEqual(history.slice(36));
  expect(await remote.history("s", { turns: 1 })).toEqual({ history: history.slice(38), hasEarlier: true });
  const view = await request("GET /sessions/s?turns=2&from=38");
  expect([view.history_start, view.state.history, wholeReads()]).toEqual([38, history.slice(38), 0]);

  const readsAtFirstSight = await new Promise((resolve) => void session.watch(() => resolve(wholeReads())));
  expect(readsAtFirstSight).toBe(0);
  expect(prompts((await session.runToCompletion("21")).history)).toBe("19 20 21");
  const events = await raw("GET /sessions/s/events?until=ended", undefined, { "last-event-id": view.last_event_id });
  const types = [];
  for await (const { type } of eventsOf(events)) types.push(type);
  expect([types.includes("history_update"), types.includes("snapshot")]).toEqual([true, false]);
  expect((await request("GET /sessions/s?turns=2&from=2")).history_start).toBe(2);
  await session.close();
});

test("nobody else gets those turns", async () => {
  const { server } = await longSession({ authenticate }, ({ server }) => as(server, "ada"));
  await expect(as(server, "bob").history("s", { turns: 1 })).rejects.toMatchObject({ code: "not_found" });
  expect(prompts((await as(server, "ada").history("s", { turns: 1 })).history)).toBe("20");
});

test("a journal's end is that of the whole, after any turns, rewinds and torn write", { tags: "slow" }, async () => {
  let found = 0;
  const moves = fc.array(fc.integer({ min: -6, max: 12 }), { maxLength: 10 });
  await fc.assert(
    fc.asyncProperty(moves, fc.integer({ min: 1, max: 4 }), fc.boolean(), async (sizes, turns, isTorn) => {
      const folder = scratch();
      const store = fileStore(folder);
      const model = scriptedModel(({ messages }) =>
        messages.at(-1).role === "user" ? call("pad", { size: parseInt(messages.at(-1).content[0].text, 10) }) : "Done",
      );
      const tools = [anyTool("pad", ({ size }) => "é".repeat(size * 2000))];
      const session = new Agent({ model, tools, store, compaction: false }).session({ id: "s" });
      for (const size of [200, 1, 1, 5, 1, 1, ...sizes]) {
        const rewound = size < 0 && turnIds(session.history).at(size);
        await (rewound ? session.rewind(rewound) : session.runToCompletion(String(Math.abs(size))));
      }
      await session.close();
      if (isTorn) appendFileSync(`${folder}/s.jsonl`, '[1,[{"op":"remove"');
      const end = await store.readEnd("s", turns);
      if (!end) return;
      found++;
      expect(end.history).toEqual((await store.read("s")).history.slice(end.start));
      expect(turnIds(end.history).length).toBeGreaterThanOrEqual(turns);
    }),
    propertyRuns(15),
  );
  expect(found).toBeGreaterThan(0);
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
