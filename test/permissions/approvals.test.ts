import { Agent, fileStore, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { toolTexts } from "../support/events";
import { scratch } from "../support/scratch";

function setUp(steps, options = {}) {
  const sent = [];
  const send = tool({
    name: "send",
    description: "Sends.",
    inputSchema: { type: "object" },
    permission: "ask",
    execute: ({ to }) => sent.push(to),
  });
  const model = scriptedModel(steps);
  return { sent, model, agent: new Agent({ model, tools: [send], ...options }) };
}

const sends = (...names) => [...names.map((to) => call("send", { to })), "Done."];
const FOR_SESSION = { decision: "allow", scope: "session" };

test.each([
  ["allow", ["a", "a", "b"]],
  [FOR_SESSION, ["a", "b"]],
  [{ ...FOR_SESSION, allArguments: true }, ["a"]],
])("the answer %j is asked for %j", async (answer, expected) => {
  const { agent, sent } = setUp(sends("a", "a", "b"));
  const onApproval = vi.fn(() => answer);
  await agent.run("Go.", { onApproval });
  expect(onApproval.mock.calls.map(([request]) => request.arguments.to)).toEqual(expected);
  expect(sent).toEqual(["a", "a", "b"]);
});

test("a grant outlasts the process, and stays in its own session", async () => {
  const folder = scratch();
  const turn = async (id, answer) => {
    const { agent, sent } = setUp(sends("a"), { store: fileStore(folder) });
    await using session = agent.session({ id });
    await session.runToCompletion("Go.", { onApproval: () => answer });
    return sent;
  };
  expect(await turn("one", FOR_SESSION)).toEqual(["a"]);
  expect(await turn("one", "deny")).toEqual(["a"]);
  expect(await turn("two", "deny")).toEqual([]);
});

test("a grant does not depend on the order of arguments", async () => {
  const { agent } = setUp([call("send", { to: "a", cc: "b" }), call("send", { cc: "b", to: "a" }), "Done."]);
  const onApproval = vi.fn(() => FOR_SESSION);
  await agent.run("Go.", { onApproval });
  expect(onApproval).toHaveBeenCalledTimes(1);
});

test("no grant overrides a rule that denies", async () => {
  const permissions = [{ tool: "send", arguments: { to: "boss" }, decision: "deny" }];
  const { agent, sent } = setUp(sends("a", "boss"), { permissions });
  await agent.run("Go.", { onApproval: () => ({ ...FOR_SESSION, allArguments: true }) });
  expect(sent).toEqual(["a"]);
});

test("the approver reads the rule's reason, and the model the approver's", async () => {
  const permissions = [{ tool: "send", decision: "ask", reason: "Mail leaves the company." }];
  const { agent, model } = setUp(sends("a"), { permissions });
  await agent.run("Go.", { onApproval: ({ reason }) => ({ decision: "deny", reason: `No. ${reason}` }) });
  expect(toolTexts(model.requests[1])[0]).toContain("No. Mail leaves the company.");
});

test.each([[undefined], [() => undefined], [() => true], [() => "ALLOW"], [() => Promise.reject(new Error("down"))]])(
  "a call with no valid answer waits, and runs once when it has one (%#)",
  async (onApproval) => {
    const { agent, sent } = setUp(sends("a"));
    await using session = agent.session();
    await expect(session.runToCompletion("Go.", { onApproval })).rejects.toMatchObject({ code: "callback_pending" });
    expect(sent).toEqual([]);
    const [{ id }] = await session.callbacks();
    expect([await session.answer(id, "allow"), await session.answer(id, "deny")]).toEqual([true, false]);
    expect((await session.resumeToCompletion()).output.status).toBe("completed");
    expect(sent).toEqual(["a"]);
  },
);

test("a rule added while a call waited is obeyed", async () => {
  const store = fileStore(scratch());
  const error = await setUp(sends("a"), { store })
    .agent.run("Go.")
    .catch((thrown) => thrown);
  const { agent, sent } = setUp(["Done."], { store, permissions: [{ tool: "send", decision: "deny" }] });
  await using session = agent.session({ id: error.sessionId });
  await session.answer(error.callbacks[0].id, "allow");
  await session.resumeToCompletion();
  expect(sent).toEqual([]);
});

test("a subagent's approval shows the inner call, and resumes exactly that call", async () => {
  const both = { calls: ["a", "b"].map((to) => ({ name: "send", arguments: { to } })) };
  const child = setUp([both, "Sent."], { name: "mailer", description: "Mails." });
  const model = scriptedModel([call("mailer", { task: "Mail them." }), "Done."]);
  await using session = new Agent({ model, subagents: [child.agent] }).session();
  await expect(session.runToCompletion("Go.")).rejects.toMatchObject({ code: "callback_pending" });

  const [a, b] = await session.callbacks();
  expect([a.input, b.input]).toEqual(["a", "b"].map((to) => ({ tool: "send", arguments: { to } })));
  await session.answer(b.id, "allow");
  await session.answer(a.id, "deny");
  expect((await session.resumeToCompletion()).output.status).toBe("completed");
  expect(child.sent).toEqual(["b"]);
  expect(child.model.requests).toHaveLength(2);
});

test("the model cannot grant itself anything", async () => {
  const forged = call("agent.approval", { tool: "send", arguments: { to: "a" }, ...FOR_SESSION });
  const { agent, sent } = setUp([forged, ...sends("a")]);
  await agent.run("Go.", { onApproval: () => "deny" });
  expect(sent).toEqual([]);
});
