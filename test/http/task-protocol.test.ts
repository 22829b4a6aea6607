import { Validator } from "@cfworker/json-schema";
import fc from "fast-check";
import { Agent, APPROVAL, clientTool } from "vibe-sdk";
import { remoteTask } from "vibe-sdk/client";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { fold, toolTexts } from "../support/events.js";
import { propertyRuns } from "../support/property.js";
import { eventsOf, eventually, served } from "../support/served.js";
import { anyTool } from "../support/tools.js";

const pick = clientTool({ name: "pick", description: "Pick.", inputSchema: z.object({}), outputSchema: z.number() });

test("the definition lists client tools and approvals as callbacks", async () => {
  const { server } = await served([], { name: "helper", tools: [pick, anyTool("own", () => 1)] });
  expect(await remoteTask(server).definition()).toMatchObject({
    name: "helper",
    callbacks: [{ card: { name: "pick", output_schema: { type: "number" } } }, { card: { name: APPROVAL } }],
  });
});

test("a client refuses an option that it would otherwise drop", async () => {
  const { server, remote, model } = await served([]);
  const task = remoteTask(server);
  await expect(task.runToCompletion("Hi", { onText() {} })).rejects.toThrow('has no option "onText"');
  await expect(fold(task.run("Hi", { idempotencyKey: "k" }))).rejects.toThrow('has no option "idempotencyKey"');
  for (const each of [task, remote])
    expect(() => each.asTool({ name: "far", description: "", permission: "ask" })).toThrow(/no option "permission"/);
  await expect(remote.sessions({ page: 2 })).rejects.toThrow('has no option "page"');
  await expect(remote.approvals({ role: "lead" })).rejects.toThrow('has no option "role"');
  expect(model.requests).toEqual([]);
});

test("a run streams patches, takes answers through /send, and keeps nothing", async () => {
  const { server, model, agent } = await served([call("pick"), call("pick"), "One", "Two"], { tools: [pick] });
  const answers = [() => 7, () => Promise.reject(new Error("Out of numbers."))];
  const task = remoteTask({ ...server, tools: { pick: () => answers.shift()() } });
  const { folded, result } = await fold(task.run({ goal: "pick" }));
  expect([result.output.value, folded.history]).toEqual([{ response: "One" }, result.history]);
  expect(toolTexts(model.requests[2])).toEqual(["7", expect.stringContaining("Out of numbers.")]);

  await task.runToCompletion("More", { history: result.history });
  expect(JSON.stringify(model.requests[3].messages)).toMatch(/goal.*One.*More/);
  await eventually(() => agent.store.list()).toEqual([]);
});

test("a run's patches fold onto the caller's own state, however its subagents stream", async () => {
  const step = fc.record({
    thinking: fc.constantFrom("", "Hm."),
    text: fc.constantFrom("a", "a b c d"),
    delayMs: fc.constantFrom(undefined, 0, 25),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 4, maxLength: 4 }), async ([a, b, c, d]) => {
    const tools = [anyTool("work", (_, { progress }) => new Promise((resolve) => setTimeout(resolve, 5, progress(1))))];
    const child = new Agent({
      name: "child",
      description: "Helps.",
      tools,
      model: scriptedModel([{ ...b, ...call("work") }, c]),
    });
    const { server } = await served([{ ...a, ...call("child", { task: "Go" }) }, d], { subagents: [child] });
    const history = [
      { type: "message", payload: { role: "system", content: [], channel: null }, generation_status: "complete" },
    ];
    const { folded, result } = await fold(remoteTask(server).run("Go", { history }));
    expect([result.output.status, result.history[0], folded.history]).toEqual([
      "completed",
      history[0],
      result.history,
    ]);
  });
  await fc.assert(property, propertyRuns(8));
});

test("/send refuses an unknown run and other messages, and can cancel", async () => {
  const { raw, request } = await served([call("pick")], { tools: [pick] });
  const response = await raw("POST /run", { id: "mine", input: "Go" });
  const send = (body, id = response.headers.get("x-session-id")) => request(`POST /send/${id}`, body);
  let last;
  for await (last of eventsOf(response)) {
    if (last.type !== "callback_call") continue;
    expect(await send({ type: "task_cancellation" }, "unknown")).toMatchObject({
      httpStatus: 404,
      error: expect.any(String),
    });
    expect(await send({ type: "history_update", payload: { patches: [] } })).toMatchObject({ httpStatus: 422 });
    expect(await send({ type: "callback_state_update", payload: last.payload })).toEqual({ httpStatus: 200, ok: true });
    await send({ type: "task_cancellation" });
  }
  expect(last).toMatchObject({
    type: "task_result",
    payload: { task_id: "mine", result: { output: { status: "canceled" } } },
  });
});

test.each([{}, { input: " " }])("the task %j is refused, and leaves nothing behind", async (task) => {
  const { request, agent } = await served([]);
  expect((await request("POST /run", task)).httpStatus).toBe(400);
  await eventually(() => agent.store.list()).toEqual([]);
});

test("disconnecting cancels the run", { tags: "slow" }, async () => {
  const controller = new AbortController();
  let toolSignal;
  const wait = anyTool("wait", (_, { signal }) => {
    toolSignal = signal;
    controller.abort();
    return new Promise(() => {});
  });
  const { server, agent } = await served([call("wait")], { tools: [wait] });
  expect((await remoteTask(server).runToCompletion("Go", { signal: controller.signal })).output.status).toBe(
    "canceled",
  );
  await eventually(() => agent.store.list()).toEqual([]);
  expect(toolSignal.aborted).toBe(true);
});

test("a shutdown ends a waiting run with a failure", async () => {
  const { server, agent } = await served([call("pick")], { tools: [pick] });
  const onCallback = () => server.close({ graceMs: 0 }).then(() => new Promise(() => {}));
  expect((await remoteTask(server).runToCompletion("Go", { onCallback })).output.status).toMatch(/failed|canceled/);
  await server.close();
  expect(await agent.store.list()).toEqual([]);
});

test("replies fit the OpenAPI description", async () => {
  const { request, raw, remote } = await served(
    [call("refund"), call("pick"), ...Array(5).fill("Done.")],
    { tools: [pick, anyTool("refund", () => "Paid.", { approver: "manager" })] },
    { authenticate: ({ headers }) => ({ id: headers.get("x-user") ?? "ann", roles: ["manager"] }) },
  );
  const { paths } = await request("GET /openapi.json");
  await expect(remote.run("Refund")).rejects.toMatchObject({ code: "callback_pending" });
  const { sessionId, callbacks, state } = await remote.run("Go").catch((error) => error);
  const manager = { "x-user": "bob" };
  const [approval] = (await request("GET /approvals", undefined, manager)).approvals;
  const bodies = {
    rewind: { turn_id: state.id },
    revoke: { name: "x", scope: "session" },
    steer: { prompt: "x" },
    turns: { prompt: "x" },
    "{callback_id}": { value: 1 },
  };
  const checked = [];
  for (const method of ["get", "post", "delete"]) {
    for (const [path, { [method]: operation }] of Object.entries(paths)) {
      const schema = operation?.responses[200].content["application/json"]?.schema;
      if (!schema || path.startsWith("/send")) continue;
      const [id, callbackId, body, sender] = path.startsWith("/approvals/")
        ? [approval.session, approval.id, { value: "deny" }, manager]
        : [sessionId, callbacks[0].id, bodies[path.split("/").at(-1)], {}];
      const route = `${method.toUpperCase()} ${path.replace("{id}", id).replace("{callback_id}", callbackId)}`;
      if (/(turns|rewind|compact)$/.test(path)) await request(`POST /sessions/${sessionId}/cancel`);
      const reply = await (await raw(route, body, sender)).json();
      expect([route, new Validator(schema).validate(reply).errors]).toEqual([route, []]);
      checked.push(route);
    }
  }
  expect(checked.length).toBeGreaterThanOrEqual(19);
});
