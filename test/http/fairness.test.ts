import { Agent, memoryStore } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { agentHandler } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { authenticate, eventsOf, eventually } from "../support/served.js";
import { anyTool } from "../support/tools.js";

/** A server without sockets, so that a test decides exactly what is read. */
function handlerOf(script, agentOptions = {}, limits = {}) {
  const agent = new Agent({ model: scriptedModel(script), compaction: false, ...agentOptions });
  const handler = agentHandler(agent, { authenticate, limits, onError() {} });
  onTestFinished(() => handler.close({ graceMs: 0 }));
  const fetch = (url, init) => handler.fetch(new Request(url, init));
  return {
    agent,
    close: () => handler.close(),
    as: (user) => remoteAgent({ url: "http://localhost", headers: { "x-user": user }, fetch }),
    raw: (user, path, init = {}) => fetch(`http://localhost${path}`, { ...init, headers: { "x-user": user } }),
  };
}

test.each(["/sessions/s", "/sessions/s/events"])("a reader of %s is handed a large session in pieces", async (path) => {
  const text = 'a"\0é😀'.repeat(40_000);
  const tools = [
    anyTool("large", () => ({ list: [text, null, 1] })),
    anyTool("fails", () => Promise.reject(new Error(`secret ${text}`))),
  ];
  const { as, raw } = handlerOf([call("large"), call("fails"), "Done"], { tools });
  const { state } = await as("ada").run(text, { id: "s" });
  expect(state.history.find(({ type }) => type === "task_result").payload.state.output.value.list).toEqual([
    text,
    null,
    1,
  ]);

  const response = await raw("ada", `${path}?until=ended`);
  const chunks = [];
  for await (const chunk of response.body) chunks.push(chunk);
  const whole = Buffer.concat(chunks);
  expect(chunks.length).toBeGreaterThan(8);
  expect(whole.includes("secret")).toBe(false);
  const read = path.endsWith("events")
    ? (await eventsOf(new Response(whole)).next()).value.payload
    : JSON.parse(whole).state;
  expect(read.history).toEqual(state.history);
});

test("a reader that takes nothing for minutes is let go", async () => {
  const { as, raw } = handlerOf(["Done"]);
  await as("ada").run("x".repeat(500_000), { id: "s" });
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const reader = (await raw("ada", "/sessions/s/events")).body.getReader();
  expect((await reader.read()).value.length).toBeLessThan(70_000);
  vi.advanceTimersByTime(180_000);
  expect((await reader.read()).done).toBe(true);
});

test("with the default store, one caller's many sessions push out only its own", { tags: "slow" }, async () => {
  const { as, raw, agent } = handlerOf(() => "Kept", {}, { idleMs: 0 });
  await as("ada").run("Remember this", { id: "mine" });
  for (let count = 0; count < 1150; count++) await raw("eve", "/sessions", { method: "POST" });
  await eventually(async () => (await agent.store.list()).length).toBe(1000);
  expect((await as("ada").session({ id: "mine" }).state()).input).toBe("Remember this");
});

test("a caller's stalled uploads hold up nobody else, and no more than four of them are read", async () => {
  const { as, raw } = handlerOf(() => "Hello");
  const uploads = [];
  const replies = Array.from({ length: 10 }, () => {
    const body = new ReadableStream({ pull: (upload) => void uploads.push(upload) }, { highWaterMark: 0 });
    return raw("eve", "/sessions", { method: "POST", body, duplex: "half" });
  });
  expect((await as("ada").run("Hi")).text).toBe("Hello");
  expect(uploads).toHaveLength(4);
  for (let at = 0; at < 10; at++) (await vi.waitUntil(() => uploads[at], { interval: 1, timeout: 20_000 })).close();
  expect((await Promise.all(replies)).map(({ status }) => status)).toEqual(Array(10).fill(200));
});

test("a caller's sessions in memory are bounded by their text: idle ones make way, and then it waits", async () => {
  const script = ({ messages }) => ({ text: "Done", delayMs: messages[0].content[0].text[0] === "w" ? 60_000 : 0 });
  const { as } = handlerOf(script, {}, { maxCharsPerCaller: 250_000 });
  const send = (user, letter) => as(user).session().send(letter.repeat(100_000));
  for (let count = 0; count < 4; count++) await as("eve").run("x".repeat(100_000));
  await send("eve", "w");
  await send("eve", "w");
  await expect(send("eve", "w")).rejects.toMatchObject({ code: "rate_limited", message: /maxCharsPerCaller/ });
  await expect(send("ada", "w")).resolves.toBeTypeOf("string");
});

test("small prompts count towards a caller's share too, and it can still cancel", async () => {
  const { as } = handlerOf(() => ({ text: "Done", delayMs: 60_000 }), {}, { maxCharsPerCaller: 100_000 });
  const session = as("eve").session();
  await session.send("Wait");
  const steerOften = async () => {
    for (let count = 0; count < 10; count++) await session.steer("x".repeat(20_000));
  };
  await expect(steerOften()).rejects.toMatchObject({ code: "rate_limited" });
  await session.cancel();
});

test("a large answer counts towards a caller's share by either route", async () => {
  const { as, raw } = handlerOf(() => "Done", {}, { maxCharsPerCaller: 100_000 });
  await as("eve").run("Hi", { id: "s" });
  const value = "x".repeat(200_000);
  const result = { type: "callback_result", payload: { id: "c", state: { output: { status: "completed", value } } } };
  const post = async (path, body) => (await raw("eve", path, { method: "POST", body: JSON.stringify(body) })).status;
  expect([await post("/sessions/s/callbacks/c", { value }), await post("/send/s", result)]).toEqual([429, 429]);
});

test("stored sessions that a caller opens all at once are held to its share", async () => {
  const memory = memoryStore();
  const first = handlerOf(() => "Done", { store: memory });
  const ids = Array.from({ length: 20 }, (_, at) => `s${at}`);
  for (const id of ids) await first.as("eve").run("x".repeat(50_000), { id });
  await first.close();
  const open = (header) => new Promise((resolve) => setTimeout(resolve, 5)).then(() => memory.open(header));
  const { raw } = handlerOf([], { store: { ...memory, open } }, { maxCharsPerCaller: 100_000 });
  const follow = async (id) => {
    const response = await raw("eve", `/sessions/${id}/events`);
    await response.body.getReader().read();
    return response.status;
  };
  const statuses = await Promise.all(ids.map(follow));
  expect(statuses.filter((status) => status === 200).length).toBeLessThanOrEqual(8);
});

test.each(["/sessions/s", "/sessions/s/events", "/chat/s"])(
  "what a caller leaves unread of %s counts towards its share until it hangs up",
  async (path) => {
    const { as, raw } = handlerOf(() => "Done", {}, { maxCharsPerCaller: 500_000 });
    for (const user of ["eve", "ada"]) await as(user).run("x".repeat(200_000), { id: "s" });
    const readers = [];
    for (let count = 0; count < 3; count++) {
      readers.push((await raw("eve", path)).body.getReader());
      await readers.at(-1).read();
    }
    expect([(await raw("eve", path)).status, (await raw("ada", path)).status]).toEqual([429, 200]);
    await expect(as("eve").run("More", { id: "s" })).rejects.toThrow("unread replies");
    await readers[0].cancel();
    expect((await raw("eve", path)).status).toBe(200);
  },
);

test("a caller's open streams and waiting requests are limited together", { tags: "slow" }, async () => {
  const { as, raw } = handlerOf(() => "Done");
  await as("eve").run("Hi", { id: "s" });
  const readers = [];
  for (let count = 0; count < 900; count++) {
    readers.push((await raw("eve", "/sessions/s/events")).body.getReader());
    await readers.at(-1).read();
  }
  for (let count = 0; count < 100; count++)
    void raw("eve", "/sessions", { method: "POST", body: new ReadableStream(), duplex: "half" });
  await eventually(async () => (await raw("eve", "/definition")).status).toBe(429);
  expect((await as("ada").run("Hi")).text).toBe("Done");
  await Promise.all(readers.map((reader) => reader.cancel()));
  expect((await raw("eve", "/definition")).status).toBe(200);
});

test("a body of very many values is refused unparsed, and one of many faults for its first", async () => {
  const { raw } = handlerOf([]);
  const post = async (count) =>
    (await raw("eve", "/chat", { method: "POST", body: `{"id":"s","messages":[${"{},".repeat(count)}{}]}` })).json();
  expect((await post(600_000)).error).toContain("commas and brackets");
  const { error } = await post(40_000);
  expect([error.includes("messages.0"), error.includes("messages.1")]).toEqual([true, false]);
});

test("a caller cannot put large labels where every listing reads them", async () => {
  const { as } = handlerOf(() => "Hello");
  const metadata = { padding: "x".repeat(70_000) };
  await expect(as("eve").run("Hi", { metadata })).rejects.toThrow(/inputs and metadata are limited/);
  await as("eve").run("Hi", { id: "s" });
  await expect(as("eve").session({ id: "s" }).fork({ metadata })).rejects.toThrow(/inputs and metadata are limited/);
});

test("an idle server reads a stored session again only once it has changed", async () => {
  const memory = memoryStore();
  const first = handlerOf(() => "Hello", { store: memory }, { idleMs: 0 });
  for (const id of ["a", "b", "c"]) await first.as("ada").run("Hi", { id });
  vi.useFakeTimers({ toFake: ["setTimeout", "Date"], now: Date.now() + 10_000 });
  onTestFinished(() => void vi.useRealTimers());
  const store = { ...memory, read: vi.fn(memory.read), list: vi.fn(memory.list) };
  await handlerOf([], { store }).raw("ada", "/definition");
  await vi.advanceTimersByTimeAsync(5 * 60_000 + 1000);
  expect([store.list.mock.calls.length, store.read.mock.calls.length]).toEqual([6, 3]);

  await first.raw("ada", "/sessions/b/turns", { method: "POST", body: '{"prompt":"Again"}' });
  await vi.advanceTimersByTimeAsync(5 * 60_000);
  expect(store.read).toHaveBeenCalledTimes(4);
});
