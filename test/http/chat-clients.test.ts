// @module-tag slow
import fc from "fast-check";
import { Agent, clientTool, ToolError } from "vibe-sdk";
import { agentHandler, serve } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { agUiWith, chatWith, outline, storedMessages } from "../support/chat-clients";
import { propertyRuns } from "../support/property";
import { eventually, served } from "../support/served";
import { anyTool } from "../support/tools";

const tools = [
  anyTool("look", () => "seen"),
  anyTool("fail", () => Promise.reject(new ToolError("No."))),
  anyTool("allowed", () => "ran"),
  anyTool("denied", () => "ran"),
  ...["where", "allowed_where"].map((name) => clientTool({ name, description: name, inputSchema: { type: "object" } })),
];
const permissions = ["allowed", "denied", "allowed_where"].map((tool) => ({ tool, decision: "ask" }));
const words = fc.constantFrom(undefined, "Some words");
const names = fc.array(fc.constantFrom("unknown", ...tools.map(({ name }) => name)), { minLength: 1, maxLength: 4 });
const steps = fc.array(fc.record({ thinking: words, text: words, names }), { maxLength: 3 });

/** Each answers one question for a request, so that a turn is continued as often as it can be. */
const CLIENTS = {
  async useChat(server) {
    const chat = chatWith(server, { sendAutomaticallyWhen: undefined });
    const open = () =>
      chat.lastMessage.parts.findLast(
        ({ state, providerExecuted }) =>
          state === "approval-requested" || (state === "input-available" && !providerExecuted),
      );
    await chat.sendMessage({ text: "Go" });
    for (let part = open(); part && !chat.error; part = open()) {
      const { state, approval, type, toolCallId } = part;
      if (state === "input-available") await chat.addToolOutput({ toolCallId, output: "Lyon" });
      else await chat.addToolApprovalResponse({ id: approval.id, approved: type !== "tool-denied" });
      await chat.sendMessage();
    }
    expect(chat.error).toBeUndefined();
    return [outline(chat.messages), outline(await storedMessages(server))];
  },
  async "AG-UI"(server) {
    const client = agUiWith(server, { initialMessages: [{ id: "m", role: "user", content: "Go" }] });
    const outcomes = [];
    client.subscribe({ onRunFinishedEvent: ({ event }) => void outcomes.push(event.outcome) });
    await client.runAgent();
    for (let outcome = outcomes.pop(); outcome; outcome = outcomes.pop()) {
      const [toolCallId] = outcome.pendingToolCallIds ?? [];
      if (toolCallId) client.addMessage({ id: "r", role: "tool", toolCallId, content: "Lyon" });
      const resume = outcome.interrupts?.map(({ id, metadata }) => ({
        interruptId: id,
        status: "resolved",
        payload: { approved: metadata.tool !== "denied" },
      }));
      await client.runAgent({ resume });
    }
    const fresh = agUiWith(server);
    await fresh.runAgent();
    // A result's event has no field for the error, which only a snapshot gives. Results come as their calls end.
    const comparable = ({ messages }) =>
      messages
        .map(({ error: _, ...message }) => message)
        .sort(
          (a, b) =>
            Number(a.role === "tool") - Number(b.role === "tool") || (a.role === "tool" ? a.id.localeCompare(b.id) : 0),
        );
    return [comparable(client), comparable(fresh)];
  },
};

test.each(Object.keys(CLIENTS))(
  "what %s has after a turn is what the record has",
  async (name) => {
    const property = fc.asyncProperty(steps, async (steps) => {
      const script = steps.map(({ names, ...step }, at) => ({
        ...step,
        calls: names.map((name, n) => ({ name, arguments: { at, n } })),
      }));
      const model = scriptedModel([...script, "The end."]);
      await using server = await serve(new Agent({ model, tools, permissions }));
      const [streamed, stored] = await CLIENTS[name](server);
      expect(streamed).toEqual(stored);
      expect(JSON.stringify(streamed)).toContain("The end.");
    });
    await fc.assert(property, propertyRuns(20));
  },
  120_000,
);

test("an answer that is sent back for repair is no part of the chat, and a run's result is the typed answer", async () => {
  const { server } = await served(['{"n":"?"}', '{"n":1}'], { outputSchema: z.object({ n: z.number() }) });
  const client = agUiWith(server, { initialMessages: [{ id: "m", role: "user", content: "Go" }] });
  expect((await client.runAgent()).result).toEqual({ n: 1 });
  expect(client.messages.map(({ content }) => content)).toEqual(["Go", '{"n":1}']);
  expect(outline(await storedMessages(server))).toEqual([["Go"], ['{"n":1}']]);
});

test("both show an imported history", async () => {
  const { server, remote } = await served(["Again."]);
  const history = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: "Hello." },
  ];
  await remote.session({ id: "one", history }).state();
  const [client, chat] = [agUiWith(server), chatWith(server, { messages: await storedMessages(server) })];
  await client.runAgent();
  expect(client.messages.map(({ content }) => content)).toEqual(["Hi", "Hello."]);
  await chat.sendMessage({ text: "More" });
  expect(outline(chat.messages)).toEqual([["Hi"], ["Hello."], ["More"], ["Again."]]);
});

test.each([
  ["chat", { id: "one", messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Pay" }] }] }],
  ["ag-ui", { threadId: "one", runId: "r", messages: [{ id: "m", role: "user", content: "Pay" }] }],
])(
  "hanging up on /%s before the reply begins stops the turn, though the host never reads that reply",
  async (path, body) => {
    const [pay, hangUp] = [vi.fn(), new AbortController()];
    let reply;
    const replied = new Promise((resolve) => (reply = resolve));
    const model = scriptedModel(({ messages }) => (messages.length > 1 ? "Paid" : replied));
    const agent = new Agent({ model, tools: [anyTool("pay", pay)], hooks: { beforeTurn: () => hangUp.abort() } });
    await using handler = agentHandler(agent, { limits: { chatRejoinMs: 20 } });
    const headers = { authorization: `Bearer ${handler.token}` };
    const send = (to, init?) => handler.fetch(new Request(`http://localhost/${to}`, { headers, ...init }));
    await send(path, { method: "POST", body: JSON.stringify(body), signal: hangUp.signal });
    reply(call("pay"));
    const outcome = async () => (await (await send("sessions/one")).json()).state.output.status;
    await eventually(outcome).not.toBe("running");
    expect([await outcome(), pay.mock.calls]).toEqual(["canceled", []]);
  },
);

const user = (id, text) => ({ id, role: "user", content: text, parts: [{ type: "text", text }] });
const assistant = (id, text) => ({ ...user(id, text), role: "assistant" });
const heardBy = (model) => JSON.stringify(model.requests.at(-1).messages).match(/[A-Z]{3,}/g);
/** Sends `text` from a client that already shows `messages`, and resolves with its error, if any. */
const SENDERS = {
  async useChat(server, messages, text) {
    const chat = chatWith(server, { messages });
    await chat.sendMessage({ text });
    return chat.error;
  },
  agUi: (server, messages, text) =>
    agUiWith(server, { initialMessages: [...messages, user(text, text)] })
      .runAgent()
      .then(
        () => undefined,
        (error) => error,
      ),
};

test.each(Object.keys(SENDERS))("%s: messages that never arrived go with the next, once", async (name) => {
  const { model, server } = await served(() => "ok", {}, { limits: { maxBodyBytes: 2000 } });
  await SENDERS[name](server, [assistant("hi", "GREETING"), user("a", "LOST"), user("b", "ALSO")], "NEXT");
  expect(heardBy(model)).toEqual(["LOST", "ALSO", "NEXT"]);
  const [{ id }] = await storedMessages(server);
  await SENDERS[name](server, [user("a", "LOST"), user(id, "NEXT")], "THIRD");
  await SENDERS[name](server, [user("c", "HUGE".repeat(600))], "FOURTH");
  expect(heardBy(model)).toEqual(["LOST", "ALSO", "NEXT", "THIRD", "FOURTH"]);
});

test.each(Object.keys(SENDERS))("%s: a chat whose session is gone does not start afresh", async (name) => {
  const { model, server } = await served([]);
  const error = await SENDERS[name](server, [user("a", "I am Bo"), assistant("b", "Hello")], "Who am I?");
  expect([error.message, model.requests]).toEqual([expect.stringContaining("Start a new chat"), []]);
});
