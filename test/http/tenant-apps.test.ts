import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { DefaultChatTransport } from "ai";
import { Agent, connector, mistral, stdioMcp, webSearch } from "vibe-sdk";
import { serve } from "vibe-sdk/server";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { agUiWith, chatWith } from "../support/chat-clients.js";
import { toolTexts } from "../support/events.js";
import { serve as double, json, says } from "../support/mcp-double.js";
import { eventually } from "../support/served.js";
import { as, authenticate, park } from "../support/tenants.js";
import { anyTool } from "../support/tools.js";

/** Each sends a message, and resolves with what the client has once the turn has ended. */
const CLIENTS = {
  async "/chat"(server, headers) {
    const chat = chatWith(server, { transport: new DefaultChatTransport({ api: `${server.url}/chat`, headers }) });
    await chat.sendMessage({ text: "Refund me" });
    return chat.messages;
  },
  async "/ag-ui"(server, headers) {
    const client = agUiWith(server, { headers, initialMessages: [{ id: "m", role: "user", content: "Refund me" }] });
    await client.runAgent();
    return client.messages;
  },
  async "/mcp"(server, headers) {
    const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: { form: {} } } });
    client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { allow: true } }));
    await client.connect(new StreamableHTTPClientTransport(new URL(`${server.url}/mcp`), { requestInit: { headers } }));
    onTestFinished(() => client.close());
    const ask = async (args) => (await client.callTool({ name: "agent", arguments: args })).structuredContent;
    const { session_id } = await ask({ message: "Refund me" });
    await eventually(async () => (await ask({ session_id })).status).toBe("completed");
    return ask({ session_id });
  },
};

test.each(Object.keys(CLIENTS))(
  "through %s, a specialist's refund waits for another manager, and runs with the tenant's context and key",
  async (route) => {
    const replies = [call("transfer_to_billing"), call("refund"), "Refunded."];
    await using api = await mistralServer(replies);
    const model = mistral({ model: "mistral-small-latest", baseUrl: api.url });
    const refund = vi.fn((_, { context, approved }) => `${context.plan} by ${approved.by}`);
    const billing = new Agent({
      model,
      name: "billing",
      tools: [anyTool("refund", refund, { approver: "manager" })],
    });
    const agent = new Agent({ model, handoffs: [billing], permissions: [{ tool: "*", decision: "allow" }] });
    const context = ({ user, tenant }) => ({
      plan: `${user}'s plan`,
      keys: { MISTRAL_API_KEY: `the-key-of-${tenant}` },
    });
    await using server = await serve(agent, { authenticate, context });

    const seen = CLIENTS[route](server, { "x-who": "acme/ann/manager" });
    const max = as(server, "acme/max/manager");
    await eventually(() => max.approvals()).toHaveLength(1);
    expect(refund).not.toHaveBeenCalled();
    await max.decide((await max.approvals())[0], "allow");
    expect(JSON.stringify(await seen)).toContain("Refunded.");
    expect(refund.mock.results.map(({ value }) => value)).toEqual(["ann's plan by max"]);
    expect(api.requests.map(({ headers }) => headers.authorization)).toEqual(
      replies.map(() => "Bearer the-key-of-acme"),
    );
  },
);

test("a run's model, schema and the first agent's redaction hold through a handoff, an approver and a retry", async () => {
  const answer = { text: ['{"card":"4111 11', '11 1111 1111"}'] };
  const chosen = scriptedModel([call("transfer_to_billing"), call("refund"), { error: new Error("Down") }, answer]);
  const refund = vi.fn(() => "refunded");
  const model = scriptedModel([]);
  const billing = new Agent({ model, name: "billing", tools: [anyTool("refund", refund)] });
  await using session = new Agent({
    model,
    handoffs: [billing],
    permissions: [{ tool: "refund", decision: "ask", approver: "manager" }],
    hooks: { redact: [/\d(?: ?\d){15}/] },
  }).session();
  const [{ id }] = await park(session, { model: chosen, outputSchema: { type: "object" } });
  await session.answer(id, "allow", { by: { id: "max", roles: ["manager"] } });
  await session.resumeToCompletion().catch(() => {});
  const partials = [];
  const { output } = await session.retry({ onPartial: (partial) => partials.push(structuredClone(partial)) });
  expect([output.value.output, partials.at(-1)]).toEqual([{ card: "[redacted]" }, { card: "[redacted]" }]);
  expect(JSON.stringify(partials)).not.toContain("41");
  expect(refund).toHaveBeenCalledOnce();
});

describe("a tenant's key", () => {
  const keys = { MISTRAL_API_KEY: "the-tenants-own-key" };

  test("goes to connectors and web search", async () => {
    const { origin, requests } = await double(({ method, url }) => {
      if (method === "GET") return json([{ name: "find", inputSchema: { type: "object" } }]);
      if (url.pathname.includes("connectors")) return json(says("found"));
      return json({
        outputs: [
          { type: "tool.execution", name: "web_search" },
          { type: "message.output", content: "Paris" },
        ],
      });
    });
    vi.stubEnv("MISTRAL_BASE_URL", `${origin}/v1`);
    vi.stubEnv("MISTRAL_API_KEY", "the-hosts-own-key");
    onTestFinished(() => void vi.unstubAllEnvs());
    const model = scriptedModel([call("wiki__find"), call("web_search", { query: "capital" }), "Done."]);
    const mcps = { wiki: connector("wiki", { transport: { serverUrl: origin } }) };
    await new Agent({ model, mcps, tools: [webSearch()] }).run("Go", { context: { keys }, onApproval: () => "allow" });
    expect(toolTexts(model.requests[2])).toEqual(["found", expect.stringContaining("Paris")]);
    expect(new Set(requests.map(({ headers }) => headers.authorization))).toEqual(
      new Set(["Bearer the-tenants-own-key"]),
    );
  });

  test("goes to a stdio server, and is hidden in what that prints", async () => {
    const args = ["-e", "console.error(process.env.CRM_KEY, process.env.CRM_KEY.length)"];
    const mcps = { crm: stdioMcp({ command: process.execPath, args, envKeyNames: ["CRM_KEY"] }) };
    await using session = new Agent({ model: scriptedModel(["Done."]), mcps }).session();
    const state = await session.runToCompletion("Go", { context: { keys: { CRM_KEY: "the-tenants-own-key" } } });
    expect(JSON.stringify(state)).toContain("[CRM_KEY] 19");
  });

  test("has a back-off of its own", async () => {
    const limited = { status: 429, headers: { "retry-after": "100" } };
    await using api = await mistralServer(({ headers }) =>
      headers.authorization.endsWith("own-key") ? limited : "ok",
    );
    const agent = new Agent({ model: mistral({ model: "mistral-small-latest", baseUrl: api.url }) });
    const stop = new AbortController();
    const sessions = [1, 2].map(() => agent.session());
    const held = sessions.map((session) => session.runToCompletion("Go", { context: { keys }, signal: stop.signal }));
    await eventually(() => sessions.map(({ history }) => history.length)).toEqual([2, 2]);
    expect((await agent.run("Go", { context: { keys: { MISTRAL_API_KEY: "that-of-another-tenant" } } })).text).toBe(
      "ok",
    );
    stop.abort();
    await Promise.all(held);
  });
});
