import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { fileStore, memoryStore, sessionInput } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch.js";
import { eventsOf, eventually, served } from "../support/served.js";
import { anyTool } from "../support/tools.js";

const tools = [anyTool("risky", () => "ran", { permission: "ask" })];

test("a session that a new release cannot open can be deleted, by its owner alone", async () => {
  const store = memoryStore();
  const old = await served([call("risky")], { store, tools });
  await expect(old.remote.run("Go", { id: "a" })).rejects.toMatchObject({ code: "callback_pending" });
  await old.server.close();
  await (await served([], { store }, { namespace: "other" })).remote.delete("a");
  expect(await store.list()).toHaveLength(1);
  await (await served([], { store, inputs: [sessionInput({ name: "age" })] })).remote.delete("a");
  expect(await store.list()).toEqual([]);
});

test("a damaged session can be deleted", async () => {
  const folder = scratch();
  const old = await served(["First answer", "Second"], { store: fileStore(folder) });
  for (const prompt of ["One", "Two"]) await old.remote.run(prompt, { id: "a" });
  await old.server.close();
  const path = join(folder, "a.jsonl");
  writeFileSync(path, readFileSync(path, "utf8").replace("First answer", '"'));
  const { remote } = await served([], { store: fileStore(folder) }, { onError() {} });
  await expect(remote.session({ id: "a" }).state()).rejects.toMatchObject({ code: "store_damaged" });
  await remote.delete("a");
  expect(await remote.sessions()).toEqual([]);
});

test("a session whose inputs are refused is not kept", async () => {
  const { remote } = await served(["Done"], { inputs: [sessionInput({ name: "age", schema: { type: "number" } })] });
  await expect(remote.run("Go", { id: "a", inputs: { age: "old" } })).rejects.toThrow('"age" is invalid');
  expect((await remote.run("Go", { id: "a", inputs: { age: 80 } })).text).toBe("Done");
});

test("a run that is repeated with its key, from any client, gives the first one's answer", async () => {
  const { server } = await served(["Once"]);
  const options = { idempotencyKey: "order 17", history: [{ role: "user", content: "Hello" }] };
  expect(await remoteAgent(server).run("Go", options)).toEqual(await remoteAgent(server).run("Go", options));
});

test("agents with different names on one store do not see each other's sessions", async () => {
  const store = memoryStore();
  const [support, billing] = await Promise.all(["support", "billing"].map((name) => served(["Hi"], { store, name })));
  const { sessionId } = await support.remote.run("Go");
  await support.server.close();
  expect(await billing.remote.sessions()).toEqual([]);
  expect((await billing.request(`GET /sessions/${sessionId}`)).httpStatus).toBe(404);
});

test("a session that could not be read for a moment is listed properly the next time", async () => {
  const memory = memoryStore();
  const first = await served(["Hi"], { store: memory });
  await first.remote.run("Go");
  await first.server.close();
  let away = true;
  const store = { ...memory, read: (id) => (away ? Promise.reject(new Error("Away")) : memory.read(id)) };
  const { remote } = await served([], { store });
  expect(await remote.sessions()).toMatchObject([{ status: "failed" }]);
  away = false;
  expect(await remote.sessions()).toMatchObject([{ title: "Go", status: "completed" }]);
});

test("with until=ended, a stream outlasts parking and closes with the turn", async () => {
  const { remote, raw } = await served([call("risky"), "Done"], { tools });
  const session = remote.session();
  await expect(session.runToCompletion("Go")).rejects.toMatchObject({ code: "callback_pending" });
  const seen = [];
  for await (const event of eventsOf(await raw(`GET /sessions/${session.id}/events?until=ended`))) {
    seen.push(event);
    if (event.type === "ready") await session.answer((await session.callbacks())[0].id, "allow");
  }
  expect(JSON.stringify(seen)).toContain('"response":"Done"');
  expect(seen.at(-1)).toMatchObject({ type: "activity", payload: { running: false } });
});

test("a repeated prompt is told of its turn, though no new turn would be taken", async () => {
  const { remote } = await served(["Once", () => new Promise(() => {})], {}, { limits: { maxTurns: 1 } });
  const first = await remote.run("Go", { idempotencyKey: "k" });
  await remote.session().send("Take the last place");
  expect(await remote.run("Go", { idempotencyKey: "k" })).toEqual(first);
});

test("a deletion that reaches no route is not taken for done", async () => {
  const { server } = await served([]);
  const astray = remoteAgent({ url: `${server.url}/elsewhere`, token: server.token });
  await expect(astray.delete("a")).rejects.toThrow("There is no DELETE /elsewhere/sessions/a");
});

test("the refusals of an agent from another copy of the package reach the caller", async () => {
  const folder = scratch({ "package.json": '{ "type": "module" }' });
  cpSync("dist", join(folder, "dist"), { recursive: true, filter: (path) => !path.endsWith(".d.ts") });
  const copy = await import(pathToFileURL(join(folder, "dist/index.js")).href);
  await using server = await serve(
    new copy.Agent({ model: scriptedModel([]), inputs: [sessionInput({ name: "age" })] }),
  );
  await expect(remoteAgent(server).run("Go")).rejects.toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining('"age"'),
  });
});

test("a header of the caller's replaces the token, in any letter case", async () => {
  const { server } = await served([]);
  const headers = { Authorization: `Bearer ${server.token}` };
  expect(await remoteAgent({ url: server.url, token: "stale", headers, fetch }).sessions()).toEqual([]);
});

test("a session that the memory store has dropped is refused until it is deleted", async () => {
  const store = memoryStore({ maxSessions: 1 });
  const { remote } = await served(() => "Hi", { store }, { limits: { maxOpenSessions: 1 } });
  for (const id of ["a", "b", "c"]) await remote.run("Go", { id });
  await eventually(() => store.read("a")).toBeUndefined();
  await expect(remote.run("Go on", { id: "a" })).rejects.toMatchObject({ code: "not_found" });
  await remote.delete("a");
  expect((await remote.run("Start again", { id: "a" })).state.history).toHaveLength(2);
});

test.each(["/sessions", "/sessions/a/fork"])("POST %s with a key and no id makes one session", async (path) => {
  const { remote, request } = await served([]);
  await remote.session({ id: "a", metadata: {} }).state();
  const post = async (key) => (await request(`POST ${path}`, {}, { "idempotency-key": key })).id;
  const ids = [await post("one"), await post("one"), await post("two")];
  expect(ids[1]).toBe(ids[0]);
  expect((await remote.sessions()).map(({ id }) => id).sort()).toEqual(["a", ids[0], ids[2]].sort());
});

test("looking at a session never creates it, and a watcher sees it once somebody does", { tags: "slow" }, async () => {
  const { remote, agent } = await served(["Hello"]);
  await using session = remote.session({ id: "later" });
  const seen = [];
  const watching = session.watch(({ status }) => seen.push(status));
  await Promise.all([session.state(), session.callbacks(), session.cancel(), session.restart(), session.steer("Hm")]);
  await expect(session.answer("c", 1)).rejects.toMatchObject({ code: "not_found" });
  await eventually(() => seen).toEqual(["new"]);
  expect([await session.exists(), await agent.store.list()]).toEqual([false, []]);

  await remote.run("Hi", { id: "later" });
  await eventually(() => seen.at(-1)).toBe("completed");
  const ended = expect(watching).rejects.toMatchObject({ code: "not_found" });
  await remote.delete("later");
  await ended;
  await expect(session.send("Still there?")).rejects.toMatchObject({ code: "not_found" });
  expect([await remote.session({ id: "later" }).exists(), await agent.store.list()]).toEqual([false, []]);
});

test("a fork is listed with the session that it came from", async () => {
  const { remote } = await served(["Hello"]);
  await remote.run("Hi", { id: "source" });
  await remote.session({ id: "source" }).fork({ id: "copy" });
  const origins = (await remote.sessions()).map(({ id, forked_from }) => [id, forked_from]);
  expect(Object.fromEntries(origins)).toEqual({ source: undefined, copy: "source" });
});
