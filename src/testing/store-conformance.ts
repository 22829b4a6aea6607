import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { SessionHeader, SessionStore } from "../stores/store.js";
import { type MaybePromise, sleep } from "../support/async.js";

const header = (id: string = randomUUID()): SessionHeader => ({
  id,
  created_at: 1_700_000_000_123,
  inputs: { tenant: "acme" },
  metadata: { owner: "a" },
});
const note = (content: string): HistoryEntry => ({
  type: "state",
  payload: { type: "note", content },
  generation_status: "complete",
});
const add = (content: string): Patch => ({ op: "add", path: "/history/-", value: note(content) });

async function write(store: SessionStore, session: SessionHeader, ...batches: Patch[][]): Promise<void> {
  const writer = await store.open(session);
  for (const patches of batches) await writer.append(patches);
  await writer.close();
}

const CHECKS: Record<string, (store: SessionStore) => Promise<void>> = {
  async "creates a session from its header, and keeps that header"(store) {
    const first = header();
    await write(store, first);
    const writer = await store.open({ ...first, created_at: 1, inputs: {}, metadata: {} });
    await writer.close();
    assert.deepEqual(writer.session, { ...first, history: [] });
  },

  async "applies patches in order, across reopenings"(store) {
    const session = header();
    await write(store, session, [add("a"), add("b")], [{ op: "replace", path: "/history/0", value: note("c") }]);
    await write(store, session, [add("d"), { op: "remove", path: "/history/1" }]);
    assert.deepEqual((await store.read(session.id))?.history, [note("c"), note("d")]);
  },

  async "lets anyone read what an open writer has appended"(store) {
    const session = header();
    const writer = await store.open(session);
    await writer.append([add("a")]);
    const read = await store.read(session.id).finally(() => writer.close());
    assert.deepEqual(read?.history, [note("a")]);
  },

  async "keeps any text as it is"(store) {
    const text = 'nul \0, lone \ud83d, lines \r\n\u2028, quote "\\, 🙂';
    const session = { ...header(), inputs: { text }, metadata: { text } };
    const large = text.repeat(50_000);
    await write(store, session, [add(text), add(large)]);
    assert.deepEqual(await store.read(session.id), { ...session, history: [note(text), note(large)] });
  },

  async "admits one writer at a time"(store) {
    const session = header();
    const attempts = await Promise.allSettled([1, 2, 3].map(() => store.open(session)));
    const writers = attempts.flatMap((attempt) => (attempt.status === "fulfilled" ? [attempt.value] : []));
    try {
      assert.equal(writers.length, 1);
      await assert.rejects(store.open(session), { code: "session_locked" });
      await assert.rejects(store.delete(session.id), { code: "session_locked" });
    } finally {
      await Promise.all(writers.map((writer) => writer.close()));
    }
    await write(store, session, [add("after")]);
  },

  async "refuses a closed writer"(store) {
    const session = header();
    const writer = await store.open(session);
    await writer.close();
    await assert.rejects(async () => writer.append([add("late")]));
    assert.deepEqual((await store.read(session.id))?.history, []);
  },

  async "tells ids apart by letter case"(store) {
    const id = `case-${randomUUID()}`;
    await write(store, header(id), [add("lower")]);
    await write(store, header(id.toUpperCase()), [add("upper")]);
    assert.deepEqual((await store.read(id))?.history, [note("lower")]);
    assert.ok((await store.list()).some((summary) => summary.id === id.toUpperCase()));
  },

  async "lists the most recently updated first"(store) {
    const sessions = [header(), header()] as const;
    for (const session of [...sessions, sessions[0]]) {
      await sleep(20);
      await write(store, session, [add("a")]);
    }
    const listed = (await store.list()).filter(({ id }) => sessions.some((session) => session.id === id));
    assert.deepEqual(
      listed.map(({ updated_at: _, ...rest }) => rest),
      sessions,
    );
  },

  async "gives a header by itself, if it can, and leaves out nothing that a filter asks for"(store) {
    const metadata = { folder: randomUUID() };
    const sessions = [{ ...header(), metadata }, { ...header(), metadata }, header()] as const;
    for (const session of sessions) {
      await sleep(20);
      await write(store, session, [add("a")]);
    }
    const listed = await store.list({ metadata, limit: 1 });
    assert.equal(listed.find((summary) => summary.metadata.folder === metadata.folder)?.id, sessions[1].id);
    if (!store.readHeader) return;
    assert.deepEqual(await store.readHeader(sessions[0].id), sessions[0]);
    for (const id of [randomUUID(), "../elsewhere"]) assert.equal(await store.readHeader(id), undefined);
  },

  async "gives the true end of a long session, if it gives one"(store) {
    if (!store.readEnd) return;
    const session = header();
    const turn = (id: string, index: number): Patch[] => {
      const annotations = { turn: { id } };
      const opening = { ...note(id), type: "message", payload: { role: "user", content: [] }, annotations };
      return [
        { op: "add", path: "/history/-", value: opening },
        add(id.padEnd(2000)),
        {
          op: "add",
          path: `/history/${index}/annotations`,
          value: { ...annotations, outcome: { status: "canceled" } },
        },
      ];
    };
    const turns = Array.from({ length: 200 }, (_, count) => turn(`first ${count}`, 2 * count));
    const rewind = [399, 398].map((index): Patch => ({ op: "remove", path: `/history/${index}` }));
    await write(store, session, turns.slice(0, 150).flat(), ...turns.slice(150), rewind, turn("again", 398));
    const end = await store.readEnd(session.id, 3);
    if (end) assert.deepEqual(end.history, (await store.read(session.id))?.history.slice(Math.min(end.start, 394)));
    for (const id of [randomUUID(), "../elsewhere"]) assert.equal(await store.readEnd(id, 1), undefined);
  },

  async "reopens a session as it is now, and not as it was last opened"(store) {
    const session = header();
    const reopened = async (): Promise<unknown[]> => {
      const writer = await store.open(session);
      await writer.close();
      return writer.session.history.splice(0);
    };
    for (const text of ["a", "b"]) await write(store, session, [add(text)]);
    await write(store, session, [{ op: "remove", path: "/history/1" }, add("c")]);
    for (const _ of [1, 2]) assert.deepEqual(await reopened(), [note("a"), note("c")]);
    await store.delete(session.id);
    await write(store, session, [add("d")]);
    assert.deepEqual(await reopened(), [note("d")]);
  },

  async "deletes a session, and says when there is none"(store) {
    const session = header();
    await write(store, session, [add("a")]);
    assert.equal(await store.delete(session.id), true);
    assert.equal(await store.delete(session.id), false);
    assert.equal(await store.read(session.id), undefined);
    assert.equal(await store.read("../elsewhere"), undefined);
    await write(store, session);
    assert.deepEqual((await store.read(session.id))?.history, []);
  },
};

/** What every `SessionStore` must do, as named checks for any test runner. Each rejects if the store fails it. */
export function storeConformance(
  makeStore: () => MaybePromise<SessionStore>,
): { name: string; run(): Promise<void> }[] {
  return Object.entries(CHECKS).map(([name, check]) => ({ name, run: async () => check(await makeStore()) }));
}
