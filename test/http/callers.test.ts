import { Agent, memoryStore, mistral, VibeError } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { outputsOf } from "../support/events.js";
import { as, authenticate, served } from "../support/served.js";
import { anyTool } from "../support/tools.js";

const SECRET = "db.internal hunter2";
const fail = () => Promise.reject(new Error(SECRET));

test.each([60_000, 0])("each caller has session ids of its own (idleMs %i)", async (idleMs) => {
  const seen = new Set();
  const tools = [anyTool("note", (_, { sessionId }) => void seen.add(sessionId))];
  const script = ({ messages }) => (messages.at(-1).role === "user" ? call("note") : "Done");
  const { server, request } = await served(script, { tools }, { authenticate, limits: { idleMs } });
  const id = "x".repeat(128);
  for (const user of ["ada", "bob"]) await as(server, user).session({ id }).runToCompletion(`I am ${user}`);
  await as(server, "eve").session({ id: "own", metadata: {} }).state();
  expect(await request("POST /sessions/own/fork", { id }, { "x-user": "eve" })).toEqual({ httpStatus: 200, id });
  await as(server, "bob").delete(id);

  expect(await as(server, "ada").sessions()).toMatchObject([{ id, title: "I am ada" }]);
  expect([await as(server, "bob").sessions(), seen.size]).toEqual([[], 2]);
});

class Account {
  id = "ada";
  get tenantId() {
    return "acme";
  }
}

test.each([
  [{ id: "ada", tenantId: "acme" }, /no option "tenantId".*id, tenant, roles/],
  [{ id: "ada", role: "manager" }, /no option "role"/],
  [{ userId: "ada" }, /no option "userId"/],
  [{ id: "ada", tenant: undefined }, /tenant of undefined.*leave the field out/],
  [{ id: "ada", tenant: null }, /tenant to be a string/],
  [{ id: "ada", tenant: "[object Object]" }, /tenant to be a string/],
  [{ id: "undefined" }, /id to be a string/],
  [{ id: 7 }, /id to be a string/],
  [{ id: "ada", approvesOwn: "true" }, /approvesOwn/],
  [{ id: "ada", inputs: "admin" }, /inputs to be an object/],
  [new Account(), /plain object/],
  [new Response(null, { status: 401 }), /nothing to refuse/],
  [true, /plain object/],
])("a slip in what authenticate returns fails the request, and the log names it: %o", async (caller, message) => {
  const onError = vi.fn();
  const { request } = await served([], {}, { authenticate: () => caller, onError });
  expect(await request("POST /sessions", {})).toMatchObject({ httpStatus: 500, code: "invalid_config" });
  expect(String(onError.mock.calls)).toMatch(message);
});

test("an id that another namespace uses is said to be taken", async () => {
  const store = memoryStore();
  const [one, two] = await Promise.all(["one", "two"].map((namespace) => served([], { store }, { namespace })));
  await one.remote.session({ id: "demo", metadata: {} }).state();
  await expect(two.remote.session({ id: "demo" }).send("Hello")).rejects.toThrow(/demo is taken/);
});

test("one caller cannot take all of the server", async () => {
  const limits = { maxOpenSessionsPerCaller: 2 };
  const { server } = await served(() => ({ text: "word ".repeat(10_000), delayMs: 10 }), {}, { authenticate, limits });
  for (let idle = 0; idle < 3; idle++) await as(server, "ada").session().state();
  const sessions = Array.from({ length: 2 }, () => as(server, "ada").session());
  for (const session of sessions) await session.send("Go");
  await expect(as(server, "ada").session().send("Go")).rejects.toThrow(/maxOpenSessionsPerCaller/);
  await as(server, "bob").session().send("Go");
  await sessions[0].cancel();
  await as(server, "ada").session().send("Go");
});

test.each([[{ role: "guest" }], [{}]])("a caller whose inputs become %j cannot act with its old ones", async (now) => {
  let inputs = { role: "admin" };
  const execute = vi.fn();
  const tools = [anyTool("wipe", execute, { permission: "ask" })];
  const { server } = await served([call("wipe")], { tools }, { authenticate: () => ({ id: "ada", inputs }) });
  const session = as(server, "ada").session();
  const { callbacks } = await session.runToCompletion("Go").catch((error) => error);
  inputs = now;
  const acts = [
    () => session.answer(callbacks[0].id, "allow"),
    () => session.send("Again"),
    () => session.steer("Again"),
    () => session.restart(),
    () => session.fork(),
  ];
  for (const act of acts) await expect(act()).rejects.toThrow(/"role".*new session/);
  await session.cancel();
  expect([(await session.state()).output.status, execute.mock.calls]).toEqual(["canceled", []]);
});

const brokenStore = () => {
  const memory = memoryStore();
  const append = (patches) => (JSON.stringify(patches).includes("Done") ? fail() : undefined);
  return { ...memory, open: async (header) => ({ ...(await memory.open(header)), append }) };
};

test.each([
  ["a hook", () => ({ hooks: { beforeModel: fail } })],
  ["a capability", () => ({ capabilities: [{ open: fail }] })],
  ["the store", () => ({ store: brokenStore() })],
  ["the provider", (model) => ({ model })],
])("when %s fails, the server's log has the cause and the caller does not", async (_, optionsWith) => {
  await using provider = await mistralServer(() => ({ status: 503, message: SECRET }));
  const model = mistral({ model: "mistral-large-4", baseUrl: provider.url, retry: { attempts: 2, initialDelayMs: 0 } });
  const onError = vi.fn();
  const { server, raw } = await served(() => "Done", optionsWith(model), { authenticate, onError });
  const session = as(server, "ada").session();
  const seen = [
    await session.runToCompletion("Go").catch(String),
    await session.state(),
    await (await raw("POST /run", { input: "Go" }, { "x-user": "ada" })).text(),
  ];
  expect(JSON.stringify(seen)).not.toContain("hunter2");
  expect(String(onError.mock.calls)).toContain(SECRET);
});

/** After `act`, the secret is in the store, and in nothing that the caller was sent. */
async function expectConcealed(options, act) {
  const script = [call("child", { task: "Help" }), "Sorry"];
  const { agent, server, raw } = await served(script, options, { authenticate, onError() {} });
  const streamed = await act(as(server, "ada").session({ id: "one" }));
  const [{ id }] = await agent.store.list();
  expect(JSON.stringify(await agent.store.read(id))).toContain("hunter2");
  const read = await (await raw("GET /sessions/one", undefined, { "x-user": "ada" })).text();
  for (const seen of [JSON.stringify(streamed), read]) {
    expect(seen).toContain("Sorry");
    expect(seen).not.toContain("hunter2");
  }
}

test("a caller is not shown why a subagent's provider failed", async () => {
  await using provider = await mistralServer(() => ({ status: 400, message: SECRET }));
  const model = mistral({ model: "mistral-large-4", baseUrl: provider.url });
  const subagents = [new Agent({ name: "child", description: "Helps.", model })];
  await expectConcealed({ subagents }, (session) => session.runToCompletion("Go"));
});

test("a caller is not shown why a subagent could not be closed", async () => {
  const capabilities = [{ open: async () => ({ close: fail }) }];
  const subagents = [new Agent({ name: "child", description: "Helps.", model: scriptedModel(["Hi"]), capabilities })];
  await expectConcealed({ subagents }, (session) => session.runToCompletion("Go"));
});

test("a caller is not shown why a turn failed once it has been retried", async () => {
  await expectConcealed({ hooks: { beforeModel: vi.fn().mockImplementationOnce(fail) } }, async (session) => {
    expect((await session.runToCompletion("Go")).output).toMatchObject({ code: "hook_failed" });
    return session.retry();
  });
});

test("a caller is not shown why a tool's result was lost", async () => {
  const options = { tools: [anyTool("ping", () => "pong")], hooks: { afterTool: fail } };
  const { server } = await served([call("ping"), "Sorry"], options, { authenticate });
  const { state } = await as(server, "ada").run("Go");
  expect(outputsOf(state)).toEqual([
    { status: "failed", code: "result_lost", hidden: true, error: expect.any(String) },
  ]);
  expect(JSON.stringify(state)).not.toContain("hunter2");
});

test.each(["unavailable", "session_locked", "not_found"])("a caller gets a store's %s, not its text", async (code) => {
  const store = { ...memoryStore(), open: () => Promise.reject(new VibeError(code, SECRET)) };
  const onError = vi.fn();
  const { request } = await served([], { store }, { authenticate, onError });
  const reply = await request("POST /sessions", {}, { "x-user": "ada" });
  expect(reply).toMatchObject({ code, error: expect.not.stringContaining("hunter2") });
  expect(onError.mock.calls).toMatchObject(code === "unavailable" ? [[{ message: SECRET }]] : []);
});

test("a tool's own result is not taken for a failure", async () => {
  const value = { status: "failed", code: "network", error: "No signal" };
  const { server } = await served([call("ping"), "Down"], { tools: [anyTool("ping", () => value)] }, { authenticate });
  expect(outputsOf((await as(server, "ada").run("Go")).state)).toMatchObject([{ value }]);
});

test("a caller is told of a limit that its turn reached", async () => {
  const { server } = await served([{ text: "Half", finishReason: "length" }], {}, { authenticate });
  await expect(as(server, "ada").run("Go")).rejects.toThrow(/cut off/);
});
