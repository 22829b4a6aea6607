import { Agent, fileStore, httpMcp, mistral } from "vibe-sdk";
import { serve } from "vibe-sdk/server";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { toolTexts } from "../support/events.js";
import { mcpDouble, says } from "../support/mcp-double.js";
import { scratch } from "../support/scratch.js";
import { eventually, served } from "../support/served.js";
import { as, authenticate, park } from "../support/tenants.js";
import { anyTool } from "../support/tools.js";

const plan = anyTool("plan", (_, { context }) => context.plan);

describe("a run's context", () => {
  test("reaches instructions, hooks, permissions, tools and subagents, and is neither stored nor kept", async () => {
    const seen = [];
    const note =
      (place) =>
      (_, { context }) =>
        void seen.push(`${place} ${context.plan}`);
    const inner = scriptedModel([call("plan"), "Inner"]);
    const helper = new Agent({ model: inner, name: "helper", description: "Helps.", tools: [plan] });
    const model = scriptedModel([call("helper", { task: "Look" }), "One", "Two"]);
    const agent = new Agent({
      model,
      instructions: ({ context }) => `Plan: ${context.plan}`,
      subagents: [helper],
      hooks: { beforeTurn: note("hook") },
      permissions: note("permission"),
    });
    await agent.run("Go", { id: "chat", context: { plan: "gold", token: "never-stored", db: new Map() } });
    await agent.run("Again", { id: "chat" });
    expect(new Set(seen)).toEqual(new Set(["hook gold", "permission gold", "hook undefined"]));
    expect(toolTexts(inner.requests[1])).toEqual(["gold"]);
    expect(model.requests.map(({ instructions }) => instructions)).toEqual([
      "Plan: gold",
      "Plan: gold",
      "Plan: undefined",
    ]);
    expect(JSON.stringify(await agent.store.read("chat"))).not.toContain("never-stored");
  });

  test("each tenant's keys go with its own model and MCP requests, and are hidden", async () => {
    const api = await mistralServer(({ body }) => (body.messages.at(-1).role === "tool" ? "Done." : call("crm__act")));
    onTestFinished(() => api.close());
    const mcp = await mcpDouble({ "tools/call": (_, { req }) => says(`Saw ${req.headers.authorization}`) });
    const agent = new Agent({
      model: mistral({ model: "mistral-small-latest", baseUrl: api.url }),
      mcps: { crm: httpMcp({ url: mcp.url, shared: true, scopedHeaders: { authorization: "Bearer {{CRM_TOKEN}}" } }) },
    });
    const run = (tenant, round) => {
      const keys = { MISTRAL_API_KEY: `model-key-of-${tenant}`, CRM_TOKEN: `token-${round}-of-${tenant}` };
      return agent.run(tenant, { id: tenant, context: { keys } });
    };
    for (const round of [1, 2]) await Promise.all([run("acme", round), run("zeta", round)]);
    expect(api.requests).toHaveLength(8);
    for (const { body, headers } of api.requests)
      expect(headers.authorization).toBe(
        `Bearer model-key-of-${body.messages.find(({ role }) => role === "user").content}`,
      );
    const tokens = mcp.received("tools/call").map(({ headers }) => headers.authorization.slice(7));
    expect(tokens.sort()).toEqual(["token-1-of-acme", "token-1-of-zeta", "token-2-of-acme", "token-2-of-zeta"]);
    const stored = JSON.stringify(await agent.store.read("acme"));
    expect(stored).toContain("Saw Bearer [CRM_TOKEN]");
    expect(stored).not.toContain("-of-acme");
  });

  test("holds for its whole turn, and after a reopen must be given again", async () => {
    const tools = [anyTool("pay", (_, { context }) => `dry: ${context.dryRun}`, { permission: "ask" })];
    const model = scriptedModel([call("pay"), call("pay"), "Done.", call("pay"), "Done."]);
    const agent = new Agent({ model, tools, hooks: { beforeTurn() {} } });
    const context = Object.create({ dryRun: true });
    const first = agent.session({ id: "a" });
    await first.answer((await park(first, { context }))[0].id, "allow");
    await expect(first.resumeToCompletion()).rejects.toMatchObject({ code: "callback_pending" });
    await first.close();

    await using session = agent.session({ id: "a" });
    const onApproval = () => "allow";
    await expect(session.resumeToCompletion({ onApproval })).rejects.toThrow("Give it again");
    await expect(session.steer("Also this")).rejects.toThrow("Give it again");
    await session.resumeToCompletion({ onApproval, context });
    await session.runToCompletion("Again", { onApproval });
    expect(toolTexts(model.requests.at(-1))).toEqual(["dry: true", "dry: true", "dry: undefined"]);
  });

  test("a tenant that lacks a key does not get the operator's", async () => {
    vi.stubEnv("MISTRAL_API_KEY", "the-operators-own-key");
    onTestFinished(() => vi.unstubAllEnvs());
    await using api = await mistralServer(["One.", "Two."]);
    const agent = new Agent({ model: mistral({ model: "mistral-small-latest", baseUrl: api.url }) });
    for (const keys of [{ MISTRAL_API_KEY: undefined }, {}]) await agent.run("Hi", { context: { keys } });
    expect(api.requests.map(({ headers }) => headers.authorization)).toEqual([
      undefined,
      "Bearer the-operators-own-key",
    ]);
  });
});

describe("a server's context", () => {
  const context = ({ user, request }) => request && { plan: `${user} ${request.headers.get("x-plan")}` };

  test("is made for each request, so a chat outlives a plan", async () => {
    const tools = [{ ...plan, permission: "ask" }];
    const script = [call("plan"), "One", call("plan"), "Two"];
    const { server, model } = await served(script, { tools }, { authenticate, context });
    const on = (plan) => as(server, "acme/ann", { "x-plan": plan }).session({ id: "chat" });
    await on("free").runToCompletion("Go", { onApproval: () => "allow" });
    const [{ id }] = await park(on("free"));
    await on("gold").answer(id, "allow");
    await on("gold").resumeToCompletion();
    expect(toolTexts(model.requests[3])).toEqual(["ann free", "ann gold"]);
    await expect(on("gold").runToCompletion("Go", { context: {} })).rejects.toThrow("the server or the worker");
  });

  test("that throws refuses the prompt, and one that hangs does not hold up a cancellation", async () => {
    const errors = [];
    const makers = [() => Promise.reject(new Error("No database")), () => new Promise(() => {}), () => ({})];
    const options = { authenticate, context: () => makers.shift()(), onError: (error) => errors.push(error.message) };
    const { server } = await served(["Hello."], {}, options);
    const chat = () => as(server, "acme/ann").session({ id: "chat" });
    await expect(chat().send("One")).rejects.toThrow("The server failed");
    expect(errors).toEqual(["No database"]);
    const hung = chat()
      .send("Two")
      .catch(({ code }) => code);
    await eventually(() => makers.length).toBe(1);
    await chat().cancel();
    expect(await hung).toBe("canceled");
    expect((await chat().runToCompletion("Three")).history).toHaveLength(2);
  });

  test("stays the customer's when a manager answers after a restart, and can wait for their next request", async () => {
    const model = scriptedModel([call("plan"), "Done."]);
    const agent = new Agent({ model, tools: [{ ...plan, approver: "manager" }], store: fileStore(scratch()) });
    const first = await serve(agent, { authenticate, context });
    await park(as(first, "acme/ann", { "x-plan": "free" }).session({ id: "chat" }));
    await first.close();

    const sources = [];
    const noting = (source) => sources.push(source) && context(source);
    await using server = await serve(agent, { authenticate, context: noting });
    const max = as(server, "acme/max/manager", { "x-plan": "staff" });
    await max.decide((await max.approvals())[0], "allow");
    const ann = as(server, "acme/ann", { "x-plan": "gold" });
    await eventually(async () => (await ann.sessions())[0].status).toBe("interrupted");
    expect(sources[0]).toEqual({ user: "ann", tenant: "acme", inputs: {}, request: undefined });
    await ann.session({ id: "chat" }).resumeToCompletion();
    expect(toolTexts(model.requests[1])).toEqual(["ann gold"]);
  });
});
