import { once } from "node:events";
import { connect, createServer } from "node:net";
import fc from "fast-check";
import { Agent, applyPatches, clientTool, fileStore, textOf } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { fold } from "../support/events.js";
import { propertyRuns } from "../support/property.js";
import { scratch } from "../support/scratch.js";
import { eventsOf, eventually, served } from "../support/served.js";
import { anyTool } from "../support/tools.js";

const WORDS = Array.from({ length: 30 }, (_, n) => `wörd${n}🙂 `);
const portOf = (server) => Number(new URL(server.url).port);

/** Forwards to `port`, cutting each connection once it has carried the next of `budgets` in bytes, either way. */
async function cuttingProxy(port, budgets) {
  const sockets = new Set();
  const proxy = createServer((client) => {
    const upstream = connect(port, "127.0.0.1");
    let left = budgets.shift() ?? Number.POSITIVE_INFINITY;
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => to.destroySoon());
      from.on("data", (bytes) => {
        if (left > 0) to.write(bytes.subarray(0, left));
        left -= bytes.length;
        if (left <= 0) from.destroy();
      });
    }
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    proxy.close();
    for (const socket of sockets) socket.destroy();
  };
  return { url: `http://127.0.0.1:${proxy.address().port}`, [Symbol.dispose]: close };
}

test("with connections cut at random, every client ends with the server's exact state", {
  tags: "slow",
  timeout: 0,
}, async () => {
  const budgets = fc.array(fc.noBias(fc.integer({ min: 1, max: 2000 })), { minLength: 60, maxLength: 60 });
  const property = fc.asyncProperty(fc.tuple(budgets, budgets, budgets, budgets), async (plans) => {
    const execute = vi.fn(() => "ran");
    const tools = [
      anyTool("risky", execute, { permission: "ask" }),
      clientTool({ name: "local", description: "In the client.", inputSchema: { type: "object" } }),
    ];
    const model = scriptedModel(({ messages }) => ({
      text: WORDS,
      delayMs: 1,
      calls: messages.at(-1).role === "user" ? [{ name: "risky" }, { name: "local" }] : [],
    }));
    const agent = new Agent({ model, tools });
    await using server = await serve(agent);

    const converse = async (plan) => {
      // Every third connection can carry the largest event, so that a client is hindered but never starved.
      using proxy = await cuttingProxy(
        portOf(server),
        plan.map((bytes, n) => (n % 3 === 2 ? bytes + 8000 : bytes)),
      );
      const [local, onApproval] = [vi.fn(() => 1), vi.fn(() => "allow")];
      const remote = remoteAgent({ url: proxy.url, token: server.token, tools: { local } });
      await using session = remote.session();
      await using watcher = remote.session({ id: session.id });
      let [text, watched] = ["", undefined];
      const watching = watcher.watch((now) => (watched = now));
      for (const prompt of ["First", "Second"]) {
        const { folded, result } = await fold(session.run(prompt, { onApproval, onText: (delta) => (text += delta) }));
        const { history } = await agent.store.read(session.id);
        expect([result.output.status, folded.history, result.history]).toEqual(["completed", history, history]);
        await Promise.race([
          watching,
          vi.waitFor(() => expect(watched).toEqual({ status: "completed", history }), 20_000),
        ]);
      }
      expect([text, local.mock.calls.length, onApproval.mock.calls.length]).toEqual([WORDS.join("").repeat(4), 2, 2]);
    };
    await Promise.all(plans.map(converse));
    expect([execute.mock.calls.length, model.requests.length]).toEqual([8, 16]);
  });
  await fc.assert(property, { ...propertyRuns(4), endOnFailure: true });
});

test("a reader that reconnects after every event misses and repeats none", { tags: "slow" }, async () => {
  const { request, raw } = await served([{ text: WORDS, delayMs: 5 }]);
  let { id, state, last_event_id } = await request("POST /sessions");
  await request(`POST /sessions/${id}/turns`, { prompt: "Go" });
  const seen = [];
  while (seen.at(-1)?.payload.running !== false) {
    for await (const event of eventsOf(
      await raw(`GET /sessions/${id}/events`, undefined, { "last-event-id": last_event_id }),
    )) {
      if (event.type === "ready") continue;
      seen.push(event);
      last_event_id = event.id;
      if (event.type === "history_update") state = applyPatches(state, event.payload.patches);
      break;
    }
  }
  expect(seen.map((event) => Number(event.id.split("-")[1]))).toEqual(seen.map((_, n) => n + 2));
  expect(seen.map(({ type }) => type)).not.toContain("snapshot");
  expect(state.history).toEqual((await request(`GET /sessions/${id}`)).state.history);
});

test("a later turn does not fetch the history again", async () => {
  const { server } = await served(["x".repeat(200_000), "Short"]);
  let bytes = 0;
  const transform = (chunk, stream) => {
    bytes += chunk.length;
    stream.enqueue(chunk);
  };
  const count = async (url, init) => {
    const response = await fetch(url, init);
    return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
  };
  const session = remoteAgent({ ...server, fetch: count }).session();
  await session.runToCompletion("Long");
  bytes = 0;
  await session.runToCompletion("Again");
  expect(bytes).toBeLessThan(5000);
});

test("a turn that a shutdown pauses is finished by the next server, for a client that never notices", {
  tags: "slow",
}, async () => {
  const store = fileStore(scratch());
  const execute = vi.fn(async () => {
    restarted = first.server.close({ graceMs: 3000 }).then(() => served([{ text: WORDS }], { store, tools }, address));
    // Ends after the pause is asked for, and before the grace is over.
    await new Promise((resolve) => setTimeout(resolve, 2000));
  });
  const tools = [anyTool("slow", execute)];
  const first = await served([{ text: "Starting. ", ...call("slow") }], { store, tools });
  const address = { port: portOf(first.server), token: first.server.token };
  let restarted;
  let text = "";

  const session = first.remote.session();
  const { folded, result } = await fold(session.run("Go", { onText: (delta) => (text += delta) }));
  await restarted;
  expect([text, execute.mock.calls.length]).toEqual([`Starting. ${WORDS.join("")}`, 1]);
  expect([result.output.status, folded.history]).toEqual(["completed", (await store.read(session.id)).history]);
  expect(textOf(result.history.at(-1).payload.content)).toBe(WORDS.join(""));
});

test("a turn outlives its sender, and another client answers its live question", async () => {
  const tools = [anyTool("login", (_, { ask }) => ask({ name: "code", input: null }))];
  const { remote } = await served([call("login"), "In"], { tools });
  const sender = remote.session();
  await sender.send("Go");
  await sender.close();
  await eventually(() => remote.sessions()).toMatchObject([{ status: "waiting" }]);
  const other = remote.session({ id: sender.id });
  await other.answer((await other.callbacks())[0].id, "1234");
  await eventually(() => remote.sessions()).toMatchObject([{ status: "completed" }]);
});

test("deleting a session cancels its turn and ends its watchers", async () => {
  const { remote, agent } = await served([{ text: "word ".repeat(10_000), delayMs: 10 }]);
  const session = remote.session();
  await session.send("Go");
  const statuses = [];
  const watching = session.watch(({ status }) => statuses.push(status)).catch((error) => error);
  await eventually(() => statuses).toContain("running");
  await remote.delete(session.id);
  expect([(await watching).code, statuses.at(-1), await agent.store.list()]).toEqual(["not_found", "canceled", []]);
});

test("an aborted run gives up on a silent server, and still cancels the turn when it answers again", {
  tags: "slow",
  timeout: 30_000,
}, async () => {
  const { server, remote } = await served([{ text: "word ".repeat(10_000), delayMs: 10 }]);
  let answerAgain;
  const silence = new Promise((resolve) => (answerAgain = resolve));
  const held = (url, init) => silence.then(() => fetch(url, init));
  const session = remoteAgent({ ...server, fetch: held }).session();
  const controller = new AbortController();
  const running = session.runToCompletion("Go", { signal: controller.signal });
  controller.abort();
  await expect(running).rejects.toMatchObject({
    code: "canceled",
    message: expect.stringContaining("not confirmed"),
  });
  answerAgain();
  await eventually(() => remote.sessions()).toMatchObject([{ status: "canceled" }]);
});
