import { Agent, memorySandbox, memoryStore } from "vibe-sdk";
import { agentHandler } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { outputsOf } from "../support/events.js";
import { as, authenticate, eventually, served } from "../support/served.js";

/** A store as a server that died during its first model call leaves it. */
async function storeAfterCrash(start, serverOptions = {}) {
  const { agent, model, ...first } = await served(() => new Promise(() => {}), {}, serverOptions);
  await start(first);
  await eventually(() => model.requests.length).toBe(1);
  const store = memoryStore();
  const { history, ...header } = await agent.store.read((await agent.store.list())[0].id);
  const writer = await store.open(header);
  await writer.append([{ op: "replace", path: "/history", value: history }]);
  await writer.close();
  return store;
}

const send = ({ remote }) => remote.session().send("Go");

test("a turn that a crash cut short goes on with nobody reading", { tags: "slow" }, async () => {
  const store = await storeAfterCrash(({ server }) => as(server, "ada").session().send("Go"), { authenticate });
  const { server, model } = await served(["Done"], { store }, { authenticate });
  await eventually(() => model.requests.length).toBe(1);
  await eventually(() => as(server, "ada").sessions()).toMatchObject([{ status: "completed" }]);
});

test("it is left alone by another namespace, another agent, a server that comes late and an unused handler", async () => {
  const store = await storeAfterCrash(send);
  const model = scriptedModel(["Wrong"]);
  await using _unused = agentHandler(new Agent({ model, store }));
  await served([], { model, store }, { namespace: "other" });
  await served([], { model, store, name: "other" });
  const late = await served([], { model, store }, { limits: { resumeWithinMs: 0 } });
  expect([await late.remote.sessions(), model.requests]).toMatchObject([[{ status: "interrupted" }], []]);
});

test("a renamed agent's server says where its sessions are, and the old name as namespace takes them up", async () => {
  const store = await storeAfterCrash(send);
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  await served([], { store, name: "new" });
  await eventually(() => warn.mock.calls[0]?.[0]).toContain('give the server namespace: ""');
  const { remote } = await served(["Done"], { store, name: "new" }, { namespace: "" });
  await eventually(() => remote.sessions()).toMatchObject([{ status: "completed" }]);
  expect(warn).toHaveBeenCalledTimes(1);
});

test("a server that people come back to warns once if its agent has no store", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  await served([], { store: memoryStore() }, { page: true });
  await served([]);
  expect(warn).not.toHaveBeenCalled();
  await (await served([], {}, { page: true })).remote.sessions();
  expect(warn.mock.calls).toEqual([[expect.stringContaining("its sessions are lost"), "VibeWarning"]]);
});

test("what a crash leaves of a task is deleted", async () => {
  let response;
  const store = await storeAfterCrash(async ({ raw }) => (response = await raw("POST /run", { input: "Go" })));
  const { model } = await served([], { store });
  await eventually(() => store.list()).toEqual([]);
  expect([response.status, model.requests]).toEqual([200, []]);
});

test("a sandbox keeps its files while its user thinks", { tags: "slow" }, async () => {
  const close = vi.fn();
  const capabilities = [{ open: () => ({ tools: [], close }) }];
  const script = [
    call("write_file", { path: "a.txt", content: "kept" }),
    "Wrote",
    call("read_file", { path: "a.txt" }),
  ];
  const agent = { sandbox: memorySandbox(), capabilities };
  const { remote } = await served([...script, "Read"], agent, { limits: { idleMs: 0, sandboxIdleMs: 1500 } });
  const session = remote.session();
  await session.runToCompletion("Write");
  await new Promise((resolve) => setTimeout(resolve, 50));
  expect(JSON.stringify(outputsOf(await session.runToCompletion("Read")).at(-1))).toContain("kept");
  await eventually(() => close.mock.calls.length).toBe(1);
});
