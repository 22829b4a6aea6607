import { Agent, fileStore, memoryStore } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { toolTexts } from "../support/events.js";
import { runExample } from "../support/examples.js";
import { scratch } from "../support/scratch.js";
import { eventually, served } from "../support/served.js";
import { as, authenticate, park } from "../support/tenants.js";
import { anyTool } from "../support/tools.js";

const refunding = ({ messages }) => (messages.at(-1).role === "tool" ? "Done." : call("refund", { amount: 500 }));
const permissions = [{ tool: "refund", decision: "ask", approver: "manager" }];
const overHundred = ({ amount }) => ({ decision: "ask", approver: amount > 100 ? "manager" : undefined });

async function shop(more = {}) {
  const refund = vi.fn(() => "refunded");
  const options = { tools: [anyTool("refund", refund)], permissions, ...more };
  return { refund, ...(await served(refunding, options, { authenticate })) };
}

test("a manager lists and decides what waits in their own tenant, and reaches nothing else", async () => {
  const { server, refund } = await shop();
  const chat = as(server, "acme/ann").session({ id: "chat" });
  await park(chat);
  await park(as(server, "zeta/ann").session({ id: "chat" }));
  const max = as(server, "acme/max/manager");
  const approvals = await max.approvals();
  expect(approvals).toMatchObject([{ user: "ann", request: { tool: "refund", roles: ["manager"] } }]);
  for (const who of ["zeta/zoe/manager", "acme/bob/clerk", "acme/ann"])
    await expect(as(server, who).decide(approvals[0], "allow")).rejects.toMatchObject({ code: "not_found" });
  expect(await as(server, "acme/bob/clerk").approvals()).toEqual([]);
  expect(await max.session({ id: approvals[0].session }).exists()).toBe(false);

  expect(await max.decide(approvals[0], "allow")).toBe(true);
  await eventually(async () => (await chat.state()).output.status).toBe("completed");
  expect(await as(server, "acme/mia/manager").decide(approvals[0], "deny")).toBe(false);
  expect(JSON.stringify(await chat.state())).toContain('"answered_by":"max"');
  expect(await max.approvals()).toEqual([]);
  expect(refund).toHaveBeenCalledOnce();
});

test("the customer cannot approve by a claim, the task protocol, a fork or an edited history", async () => {
  const { server, refund, request } = await shop();
  const ann = as(server, "acme/ann");
  const chat = ann.session({ id: "chat" });
  const [{ id }] = await park(chat);
  await expect(chat.answer(id, "allow")).rejects.toMatchObject({ code: "forbidden" });
  await expect(chat.answer(id, "allow", { by: { id: "max", roles: ["manager"] } })).rejects.toThrow('Leave out "by"');
  const result = {
    type: "callback_result",
    payload: { id, state: { output: { status: "completed", value: "allow" } } },
  };
  expect(await request("POST /send/chat", result, { "x-who": "acme/ann" })).toMatchObject({ httpStatus: 403 });
  expect(await (await chat.fork()).answer(id, "allow")).toBe(false);

  const { history } = await chat.state();
  const forged = JSON.stringify(history).replaceAll('{"status":"running"}', '{"status":"completed","value":"allow"}');
  await park(ann.session({ history: JSON.parse(forged) }));
  expect(refund).not.toHaveBeenCalled();
});

test("the customer cannot rewind, edit or regenerate past a decision", async () => {
  const { server, refund } = await shop();
  const session = as(server, "acme/ann").session({ id: "one" });
  await park(session);
  await session.cancel();
  await session.rewind((await session.state()).id);
  await park(session);
  const max = as(server, "acme/max/manager");
  await max.decide((await max.approvals())[0], "allow");
  const decided = await session.resumeToCompletion();
  await expect(session.rewind(decided.id)).rejects.toMatchObject({ code: "forbidden" });

  await park(session);
  const headers = { "x-who": "acme/ann" };
  const [first] = await (await fetch(`${server.url}/chat/one`, { headers })).json();
  for (const action of [{ trigger: "regenerate-message" }, { messageId: first.id }]) {
    const body = JSON.stringify({ id: "one", messages: [first], ...action });
    expect((await fetch(`${server.url}/chat`, { method: "POST", headers, body })).status).toBe(403);
  }
  expect(await max.approvals()).toHaveLength(1);
  expect(refund).toHaveBeenCalledOnce();
});

test("neither a grant nor an edit turns a small refund into a large one", async () => {
  const refund = vi.fn(() => "refunded");
  const small = call("refund", { amount: 5 });
  const model = scriptedModel([small, "Refused.", small, "Paid.", call("refund", { amount: 500 })]);
  await using session = new Agent({
    model,
    tools: [anyTool("refund", refund, { permission: overHundred })],
  }).session();
  await session.runToCompletion("Go", { onApproval: () => ({ decision: "allow", arguments: { amount: 500 } }) });
  expect(toolTexts(model.requests[1])[0]).toContain("needs approval by manager");
  await session.runToCompletion("Go", {
    onApproval: () => ({ decision: "allow", scope: "session", allArguments: true }),
  });
  expect(await park(session)).toMatchObject([{ input: { roles: ["manager"] } }]);
  expect(refund).toHaveBeenCalledOnce();
});

test("a manager's own call needs another manager, unless the server says otherwise", async () => {
  const { server, refund } = await shop();
  const max = as(server, "acme/max/manager");
  const { caller_roles, caller_approves_own } = await max.definition();
  expect([caller_roles, caller_approves_own]).toEqual([["manager"], undefined]);
  const chat = max.session();
  const [{ id }] = await park(chat);
  await expect(chat.answer(id, "allow")).rejects.toMatchObject({ code: "forbidden" });
  expect(await max.approvals()).toEqual([]);
  const [approval] = await as(server, "acme/mia/manager").approvals();
  await expect(max.decide(approval, "allow")).rejects.toMatchObject({ code: "not_found" });
  expect(refund).not.toHaveBeenCalled();

  const trusting = { authenticate: (request) => ({ ...authenticate(request), approvesOwn: true }) };
  const other = await served(refunding, { tools: [anyTool("refund", refund)], permissions }, trusting);
  const own = as(other.server, "acme/max/manager").session();
  expect(await own.answer((await park(own))[0].id, "allow")).toBe(true);
});

test("no rule or function allows a call for which the tool asks its approver", async () => {
  const permission = ({ amount }) => (amount > 100 ? "ask" : "allow");
  const tools = [anyTool("refund", () => "refunded", { approver: "manager", permission })];
  for (const permissions of [
    [{ tool: "*", decision: "allow" }],
    [{ tool: "refund", decision: "allow" }],
    () => "allow",
  ]) {
    const model = scriptedModel([call("refund", { amount: 5 }), call("refund", { amount: 500 })]);
    await using session = new Agent({ model, tools, permissions }).session();
    expect(await park(session)).toMatchObject([{ input: { roles: ["manager"], arguments: { amount: 500 } } }]);
  }
});

test("a general rule that asks does not take a call from its approver", async () => {
  const ask = { tool: "*", decision: "ask" };
  const model = scriptedModel(refunding);
  expect(() => new Agent({ model, permissions: [ask, ...permissions] })).toThrow("can never apply");
  const tools = [anyTool("refund", () => "refunded", { approver: "manager" })];
  await using session = new Agent({ model, tools, permissions: [ask] }).session();
  expect(await park(session, { onApproval: () => "allow" })).toMatchObject([{ input: { roles: ["manager"] } }]);
});

test.each([
  ["memory", () => memoryStore()],
  ["a folder", () => fileStore(scratch())],
])("in %s, a listing reads only the sessions that wait", async (_, makeStore) => {
  const store = makeStore();
  const { server } = await shop({ store });
  const ann = as(server, "acme/ann");
  const chats = ["a", "b", "c", "d"].map((id) => ann.session({ id }));
  for (const chat of chats) await park(chat);
  const max = as(server, "acme/max/manager");
  const [first, second, ...rest] = await max.approvals();
  expect(await max.approvals({ offset: 1, limit: 1 })).toEqual([second]);
  await chats[2].cancel();
  await ann.delete("d");
  await max.decide(second, "deny");
  const read = vi.spyOn(store, "read");
  expect(await max.approvals()).toEqual([first]);
  expect(read.mock.calls.filter(([id]) => id !== first.session)).toEqual([]);
  expect(rest).toHaveLength(2);
});

test("examples/tenants.ts", { tags: "slow" }, async () => {
  await using server = await mistralServer([]);
  const { stdout } = await runExample("tenants.ts", { server });
  expect(stdout).toContain("completed [ '40 euros, approved by max' ]");
});
