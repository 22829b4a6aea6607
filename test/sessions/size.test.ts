// @module-tag slow
import { Agent, clientTool, fileStore, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { outputsOf, toolTexts } from "../support/events.js";
import { scratch } from "../support/scratch.js";
import { anyTool } from "../support/tools.js";

/** JSON writes each as six bytes, which makes a large record out of little memory. */
const nuls = (mebibytes) => "\0".repeat(Math.floor((mebibytes * 2 ** 20) / 6));
const dump = anyTool("dump", ({ size, throws }) => (throws ? Promise.reject(new Error(nuls(size))) : nuls(size)));

test.each([
  ["returned", false],
  ["thrown", true],
])("a result too large to read back is refused when it is %s, and the model is told", async (_, throws) => {
  const model = scriptedModel([call("dump", { size: 65, throws }), "Too much"]);
  const agent = new Agent({ model, tools: [dump], store: fileStore(scratch()) });
  const { state } = await agent.run("Go", { id: "s" });
  expect(toolTexts(model.requests[1])[0]).toMatch(/The tool ran, but its result was lost.* the limit is 64 MiB/);
  expect((await agent.store.read("s")).history).toEqual(state.history);
});

test("a prompt, an answer, steering and labels that are too large are refused, and change nothing", async () => {
  const pick = clientTool({ name: "pick", description: "Pick.", inputSchema: { type: "object" } });
  const agent = new Agent({ model: scriptedModel([call("pick"), "Over"]), tools: [pick] });
  const [huge, refusal] = [nuls(65), { code: "invalid_input", message: expect.stringContaining("64 MiB") }];
  await using session = agent.session();
  const { callbacks, state } = await session.runToCompletion("Go").catch((error) => error);
  await expect(session.runToCompletion(huge)).rejects.toMatchObject(refusal);
  await expect(session.answer(callbacks[0].id, huge)).rejects.toMatchObject(refusal);
  await expect(session.reject(callbacks[0].id, huge)).rejects.toMatchObject(refusal);
  await expect(session.steer(huge)).rejects.toMatchObject(refusal);
  await expect(session.fork({ metadata: { huge } })).rejects.toMatchObject(refusal);
  expect([session.history, (await agent.store.list()).length]).toEqual([state.history, 1]);
  await session.answer(callbacks[0].id, 1);
  expect((await session.resumeToCompletion()).output.status).toBe("completed");
});

test("a reply that never ends fails its turn", async () => {
  const agent = new Agent({ model: scriptedModel(["x".repeat(9 * 2 ** 20)]) });
  await expect(agent.run("Go")).rejects.toMatchObject({ code: "output_truncated" });
});

test("a session takes nothing past 256 MiB, even after reopening, and a rewind makes room", async () => {
  const dumps = Array(5).fill(call("dump", { size: 60 }));
  const agent = new Agent({
    model: scriptedModel([...dumps, "Full", "Small", "Again"]),
    tools: [dump],
    compaction: false,
  });
  const { state } = await agent.run("Go", { id: "s" });
  expect(outputsOf(state).map(({ status, code }) => code ?? status)).toEqual([
    ...Array(4).fill("completed"),
    "result_lost",
  ]);

  await using session = agent.session({ id: "s" });
  await expect(session.runToCompletion(nuls(17))).rejects.toMatchObject({ code: "session_full" });
  expect((await session.runToCompletion("A short one fits")).output.status).toBe("completed");
  await session.rewind(state.id);
  expect((await session.runToCompletion(nuls(17))).output.status).toBe("completed");
});

test("a session that was stored past the limit opens whole, and can be answered, cancelled and cut down", async () => {
  const store = memoryStore();
  const guarded = anyTool("guarded", () => "done", { permission: "ask" });
  const agent = new Agent({ model: scriptedModel([call("guarded")]), tools: [guarded], store });
  const { state, callbacks } = await agent.run("Go", { id: "s" }).catch((error) => error);
  const writer = await store.open({ id: "s" });
  const large = { type: "state", payload: { type: "app.blob", content: nuls(52) }, generation_status: "complete" };
  await writer.append(Array(5).fill({ op: "add", path: "/history/1", value: large }));
  await writer.close();

  await using session = agent.session({ id: "s" });
  expect((await session.state()).history).toHaveLength(state.history.length + 5);
  expect(await session.answer(callbacks[0].id, "deny")).toBe(true);
  await session.cancel();
  await expect(session.runToCompletion("More")).rejects.toMatchObject({ code: "session_full" });
  await expect(session.fork()).rejects.toMatchObject({ code: "session_full" });
  await using copy = await session.fork({ before: state.id });
  expect(copy.history).toEqual([]);
});

test("a journal is read in pieces, whatever lines they cut", async () => {
  const store = fileStore(scratch());
  const writer = await store.open({ id: "s", created_at: 0, inputs: {}, metadata: {} });
  const history = [3, 17, 0, 5].map((mebibytes) => ({
    type: "state",
    payload: { content: "é".repeat(mebibytes * 2 ** 19) },
  }));
  for (const value of history) await writer.append([{ op: "add", path: "/history/-", value }]);
  await writer.close();
  expect(JSON.stringify((await store.read("s")).history) === JSON.stringify(history)).toBe(true);
});
