import { Agent, memoryStore } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";

test("a turn that another process runs is listed as running", async () => {
  const agent = new Agent({ model: scriptedModel([]) });
  {
    await using first = await serve(agent, { port: 0 });
    await remoteAgent({ url: first.url, token: first.token }).session({ id: "s", metadata: {} }).state();
  }
  const list = async () => (await agent.store.list()).map((row) => ({ ...row, running: true }));
  await using second = await serve(new Agent({ ...agent.options, store: { ...agent.store, list } }), { port: 0 });
  expect(await remoteAgent({ url: second.url, token: second.token }).sessions()).toMatchObject([
    { id: "s", status: "running" },
  ]);
});

test("a listing follows two changes to which the store gave the same time", async () => {
  const inner = memoryStore();
  const updated_at = Date.now() + 60_000;
  const store = { ...inner, list: async () => (await inner.list()).map((row) => ({ ...row, updated_at })) };
  const agent = new Agent({ model: scriptedModel(["Hi"]), store });
  await using reader = await serve(agent);
  await using writer = await serve(agent);
  const session = remoteAgent(writer).session({ id: "s", metadata: {} });
  await session.state();
  expect(await remoteAgent(reader).sessions()).toMatchObject([{ title: "" }]);
  await session.runToCompletion("Hello");
  expect(await remoteAgent(reader).sessions()).toMatchObject([{ title: "Hello", status: "completed" }]);
});

test("pages that follow each other share one list of the store, and a first page is always new", async () => {
  const store = memoryStore();
  await using server = await serve(new Agent({ model: scriptedModel([]), store }));
  const remote = remoteAgent(server);
  const create = (id) => remote.session({ id, metadata: {} }).state();
  for (const id of "abc") await create(id);
  const list = vi.spyOn(store, "list");
  const ids = [];
  for (const offset of [0, 1, 2, 3]) ids.push(...(await remote.sessions({ offset, limit: 1 })).map(({ id }) => id));
  expect([ids.sort(), list.mock.calls.length]).toEqual([["a", "b", "c"], 1]);
  await create("d");
  expect(await remote.sessions()).toHaveLength(4);
});
