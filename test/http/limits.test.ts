import { Agent, memoryStore } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { agentHandler } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { eventsOf, eventually, served } from "../support/served.js";
import { anyTool } from "../support/tools.js";

const endless = { text: "word ".repeat(10_000), delayMs: 10 };

test.each([
  ["not JSON", "{", 400, /not JSON/],
  ["a misspelt field", { histroy: [] }, 400, /histroy/],
  ["an id that is a path", { id: "../x" }, 400, /id/],
  ["a list", [], 400, /object/],
  ["a bad history", { history: [7] }, 400, /Item 0/],
  ["deep nesting", `{"metadata":{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}}`, 400, /deeper than 500/],
  ["too many bytes", { metadata: { a: "x".repeat(100_000) } }, 413, /maxBodyBytes/],
])("a body with %s is refused, and leaves nothing behind", async (_, body, httpStatus, message) => {
  const { request, remote } = await served([], {}, { limits: { maxBodyBytes: 100_000 } });
  expect(await request("POST /sessions", body)).toEqual({
    httpStatus,
    code: "invalid_input",
    error: expect.stringMatching(message),
  });
  expect(await remote.sessions()).toEqual([]);
});

test("a body without a length is cut off at the limit, and one with a BOM is read", async () => {
  await using handler = agentHandler(new Agent({ model: scriptedModel([]) }), {
    token: "t",
    limits: { maxBodyBytes: 1000 },
  });
  const post = (body) =>
    handler.fetch(
      new Request("http://localhost/sessions", {
        method: "POST",
        headers: { authorization: "Bearer t" },
        body,
        duplex: "half",
      }),
    );
  expect((await post(new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(100)) }))).status).toBe(413);
  expect((await post('\uFEFF{"id":"a"}\r\n')).status).toBe(200);
});

test("turns beyond maxTurns are refused until one ends", async () => {
  const { remote, request } = await served(() => endless, {}, { limits: { maxTurns: 2 } });
  const sessions = Array.from({ length: 5 }, () => remote.session());
  const sent = await Promise.allSettled(sessions.map((session) => session.send("Go")));
  expect(sent.map(({ reason }) => reason?.code).filter(Boolean)).toEqual(Array(3).fill("rate_limited"));
  expect((await request("POST /run", { input: "Go" })).httpStatus).toBe(429);
  await sessions[sent.findIndex(({ value }) => value)].cancel();
  await expect(remote.session().send("Go")).resolves.toBeTypeOf("string");
});

test("an idle session leaves memory, and comes back when it is needed", async () => {
  const close = vi.fn();
  const capabilities = [{ open: () => ({ tools: [], close }) }];
  const { remote } = await served(["One", "Two"], { capabilities }, { limits: { idleMs: 20 } });
  const session = remote.session();
  await session.runToCompletion("First");
  await eventually(() => close.mock.calls.length).toBeGreaterThan(0);
  expect((await session.runToCompletion("Second")).history).toHaveLength(4);
});

test("at maxOpenSessions an idle session makes way, and a busy one does not", async () => {
  const { remote } = await served(() => endless, {}, { limits: { maxOpenSessions: 1 } });
  await remote.session().state();
  await remote.session().send("Go");
  await expect(remote.session().state()).rejects.toMatchObject({ code: "rate_limited" });
});

test("a reader that stops reading gets one snapshot, not a backlog", async () => {
  const noisy = anyTool("noisy", async (_, { progress }) => {
    for (let n = 0; n < 300; n++)
      await new Promise((resolve) => setImmediate(resolve, progress(`${n}`.padEnd(20_000))));
  });
  await using handler = agentHandler(new Agent({ model: scriptedModel([call("noisy"), "Done"]), tools: [noisy] }), {
    token: "t",
  });
  const fetch = (url, init) => handler.fetch(new Request(url, init));
  const session = remoteAgent({ url: "http://localhost", token: "t", fetch }).session();
  await session.state();
  const response = await fetch(`http://localhost/sessions/${session.id}/events`, {
    headers: { authorization: "Bearer t" },
  });
  const reader = response.body.getReader();
  await reader.read();

  const { history } = await session.runToCompletion("Go");
  const { value } = await reader.read();
  expect(JSON.parse(/^data: (.*)\n\n$/m.exec(Buffer.from(value).toString())[1])).toEqual({
    type: "snapshot",
    payload: { running: false, history },
  });
  await reader.cancel();
});

test("a reader that stays a little behind large results is not sent the history again and again", async () => {
  const [STEPS, SIZE] = [40, 100_000];
  const large = anyTool("large", () => new Promise((resolve) => setImmediate(resolve, "x".repeat(SIZE))));
  const model = scriptedModel((_, index) => (index % 3 < 2 ? call("large") : "Done"));
  await using handler = agentHandler(new Agent({ model, tools: [large], compaction: false }), { token: "t" });
  const fetch = (url, init) => handler.fetch(new Request(url, init));
  const session = remoteAgent({ url: "http://localhost", token: "t", fetch }).session();
  await session.state();
  const headers = { authorization: "Bearer t" };
  const reader = (await fetch(`http://localhost/sessions/${session.id}/events`, { headers })).body.getReader();
  let bytes = 0;
  for (let step = 0; step < STEPS; step += 2) {
    await session.runToCompletion("Go");
    bytes += (await reader.read()).value.length;
  }
  await reader.cancel();
  expect(bytes).toBeLessThan(3 * STEPS * SIZE);
});

test("shutdown refuses new turns, lets a running one end, and closes streams", async () => {
  let reply;
  const replied = new Promise((resolve) => (reply = resolve));
  const { server, remote, raw, request } = await served(() => replied);
  const [busy, spare] = [remote.session(), remote.session()];
  await spare.state();
  await busy.send("Go");
  const events = eventsOf(await raw(`GET /sessions/${busy.id}/events`));
  const closed = server.close();
  expect(await request(`POST /sessions/${spare.id}/turns`, { prompt: "Go" })).toMatchObject({ httpStatus: 503 });
  reply("Just in time");
  let text = "";
  for await (const event of events) text += JSON.stringify(event);
  expect(text).toContain('"response":"Just in time"');
  await closed;
});

test("a store that fails stops the turn with its error, and the turn can be resumed", async () => {
  const memory = memoryStore();
  let full = false;
  const open = async (header) => {
    const writer = await memory.open(header);
    return { ...writer, append: (patches) => (full ? Promise.reject(new Error("Disk full")) : writer.append(patches)) };
  };
  const tools = [anyTool("fill", () => (full = true))];
  const { remote } = await served([call("fill"), "Done"], { tools, store: { ...memory, open } });
  const session = remote.session();
  await expect(session.runToCompletion("Go")).rejects.toMatchObject({ code: "store_failed" });
  full = false;
  expect((await session.resumeToCompletion()).output.status).toBe("completed");
});

test("a client says so when there is no server", { tags: "slow" }, async () => {
  const { server, remote } = await served([]);
  await server.close();
  await expect(remote.run("Go")).rejects.toMatchObject({
    code: "network",
    message: expect.stringContaining(server.url),
  });
  expect(() => remoteAgent({ url: "localhost:8642" })).toThrow(/url must be like/);
});

test("a client refuses a misspelt option before anything is sent", async () => {
  const { remote, server } = await served([]);
  await expect(remote.run("Go", { onAproval: () => "deny" })).rejects.toThrow(/no option "onAproval"/);
  expect(() => remoteAgent({ baseUrl: "http://localhost" })).toThrow(/no option "baseUrl"/);
  expect(() => remote.session("a")).toThrow(/an object of options/);
  await expect(remoteAgent({ url: server.url }).definition()).rejects.toThrow(/no token or headers option/);
  expect(() => remote.session({ ID: "a" })).toThrow(/no option "ID"/);
  expect(await remote.sessions()).toEqual([]);
});
