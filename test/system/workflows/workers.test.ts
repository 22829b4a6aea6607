import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostSandbox, memorySandbox, sessionInput, stdioMcp, textOf } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { startWorker, temporalAgent } from "vibe-sdk/temporal";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { binOf } from "../../mcp/support.js";
import { outputsOf } from "../../support/events.js";
import { scratch } from "../../support/scratch.js";
import { freePort } from "../../support/services.mjs";
import { anyTool } from "../../support/tools.js";
import { agentOf, deployment, eventually, gate, useServers } from "./cluster.js";

const servers = useServers();

function deploy(storeOptions = {}) {
  const deployed = deployment(servers, storeOptions);
  onTestFinished(deployed.close);
  return deployed;
}
async function front(workflows) {
  const server = await serve(workflows.backend, { token: "a-token-for-every-instance" });
  onTestFinished(() => server.close());
  return remoteAgent(server);
}
const guarded = anyTool("guarded", () => "done", { permission: "ask" });
const allow = { onApproval: () => "allow" };
const parked = (running) => expect(running).rejects.toMatchObject({ code: "callback_pending" });
const describeWorkflow = (id) => servers.temporal.cli("workflow", "describe", "-w", id);
const resets = ({ history }) =>
  history.flatMap(({ payload }) => (payload.type === "workspace_reset" ? payload.content : []));

describe("Temporal's history", () => {
  test("stays a few events long over 1,000 steps", async () => {
    const { worker, client, workflowId } = deploy();
    const script = (_, index) => (index < 1000 ? call("count", { index }) : "Done.");
    await worker(agentOf(script, { tools: [anyTool("count", () => "x".repeat(100))], limits: { maxSteps: 1001 } }));
    const { state, sessionId } = await client().run("Count.");
    expect(outputsOf(state)).toHaveLength(1000);
    const { historyLength, historySizeBytes } = (await describeWorkflow(await workflowId(sessionId)))
      .workflowExecutionInfo;
    expect(Number(historyLength)).toBeLessThan(100);
    expect(Number(historySizeBytes)).toBeLessThan(20_000);
  }, 180_000);

  test("starts afresh in a turn that parks again and again", async () => {
    const { worker, client, workflowId } = deploy();
    const script = (_, index) => (index < 24 ? call("guarded", { index }) : "Done.");
    // With nothing kept, no answer begins ahead of its activity, so each pause reaches the workflow.
    await worker(agentOf(script, { tools: [guarded] }), { keepMs: 1 });
    const session = client().session();
    await parked(session.runToCompletion("Go."));
    for (let open = await session.callbacks(); open.length > 0; open = await session.callbacks()) {
      await session.answer(open[0].id, "allow");
      await session.resumeToCompletion().catch(() => {});
    }
    expect(outputsOf(await session.state())).toHaveLength(24);
    const { firstRunId, execution } = (await describeWorkflow(await workflowId(session.id))).workflowExecutionInfo;
    expect(execution.runId).not.toBe(firstRunId);
  }, 120_000);

  test("holds no prompt, input, answer, result or error, and neither does the mailbox afterwards", async () => {
    const { worker, client, workflowId } = deploy();
    const tools = [guarded, anyTool("fails", () => Promise.reject(new Error("private error")))];
    await worker(agentOf([call("guarded", { a: "private argument" }), call("fails"), "private answer"], { tools }));
    const session = client().session({ inputs: { user: "private input" }, metadata: { a: "private label" } });
    await parked(session.runToCompletion("private prompt"));
    await session.steer("private steering");
    await session.resumeToCompletion({ onApproval: () => ({ decision: "deny", reason: "private reason" }) });
    const shown = await servers.temporal.cli("workflow", "show", "-w", await workflowId(session.id));
    const decoded = JSON.stringify(shown, (key, value) => (key === "data" ? atob(value) : value));
    expect(decoded).toContain('\\"sessionId\\"');
    expect(decoded).not.toContain("private");
    expect(await servers.postgres.sql("SELECT FROM vibe.commands WHERE command LIKE '%private%'")).toEqual([]);
  });
});

describe("workers", () => {
  test("a parked turn holds no slot, and waits with no worker at all", async () => {
    const { worker, client, workflowId } = deploy();
    const first = await worker(agentOf([call("guarded"), "Other."], { tools: [guarded] }), { maxTurns: 1 });
    const session = client().session();
    await parked(session.runToCompletion("Go."));
    expect((await client().run("Another.")).text).toBe("Other.");
    await first.close();
    const { workflowExecutionInfo, pendingActivities } = await describeWorkflow(await workflowId(session.id));
    expect([workflowExecutionInfo.status, pendingActivities]).toEqual(["WORKFLOW_EXECUTION_STATUS_RUNNING", undefined]);

    const resumed = client().session({ id: session.id }).resumeToCompletion(allow);
    await worker(agentOf(["Over."], { tools: [guarded] }));
    expect((await resumed).output.value).toEqual({ response: "Over." });
  });

  test("workers with different agents share a task queue", async () => {
    const { worker, client } = deploy();
    const names = ["support", "billing"];
    await Promise.all(names.map((name) => worker(undefined, { agents: { [name]: agentOf(() => name) } })));
    const clients = names.map((name) => client({ name }));
    for (const _ of [1, 2, 3, 4]) {
      const answers = await Promise.all(clients.map((each) => each.run("Who are you?")));
      expect(answers.map(({ text }) => text)).toEqual(names);
    }
  });

  test("two stores on one task queue keep apart, even with the same session id", async () => {
    const { worker, client, newStore, taskQueue } = deploy();
    const store = newStore({ schema: "staging" });
    await Promise.all([
      worker(agentOf([call("guarded")], { tools: [guarded] })),
      worker(agentOf(["Staged."]), { store }),
    ]);
    const id = crypto.randomUUID();
    await parked(client().session({ id }).runToCompletion("Go."));
    const { output } = await client({ store, timeoutMs: 30_000 }).session({ id }).runToCompletion("Go.");
    expect(output.value).toEqual({ response: "Staged." });
    const query = `WorkflowId STARTS_WITH "${taskQueue}"`;
    await eventually(async () => {
      const listed = await servers.temporal.cli("workflow", "list", "-q", query);
      expect(new Set(listed.map(({ execution }) => execution.workflowId)).size).toBe(2);
    });
  });

  test("a running turn is steered by a client that has never reached Temporal", async () => {
    const { worker, client } = deploy();
    const { wait, entered } = gate();
    await worker(agentOf([call("wait")], { tools: [wait] }));
    const session = client().session();
    await session.send("Go.");
    await entered();
    const cutOff = client({ address: `127.0.0.1:${await freePort()}` });
    expect(await cutOff.session({ id: session.id }).steer("Be brief.")).toBe(true);
  });

  test("text streams before the reply is whole", async () => {
    const { worker, client } = deploy();
    const heard = [];
    const model = scriptedModel([{ text: "One two" }]);
    const generate = async (request, sink) => {
      sink.text("One");
      await eventually(() => expect(heard).toEqual(["One"]));
      return model.generate(request, { text() {} });
    };
    await worker(new Agent({ model: { ...model, generate } }));
    await client().run("Go.", { onText: (text) => heard.push(text) });
    expect(heard).toEqual(["One", " two"]);
  });

  test("one that stops lets its step finish, and another takes the turn on", async () => {
    const { worker, client } = deploy();
    const { wait, entered } = gate();
    const first = await worker(agentOf([call("wait")], { tools: [wait] }), { graceMs: 60_000 });
    const running = client().run("Go.");
    const { release } = await entered();
    await worker(agentOf(["Over."], { tools: [wait] }));
    const closing = first.close();
    release("finished");
    const [{ state, text }] = await Promise.all([running, closing]);
    expect([outputsOf(state)[0].value, text]).toEqual(["finished", "Over."]);
  });

  test("a step that outlasts the grace is interrupted, and the turn is not cancelled", async () => {
    const { worker, client } = deploy();
    const { wait, entered } = gate();
    const first = await worker(agentOf([call("wait")], { tools: [wait] }));
    const running = client().run("Go.");
    const { signal } = await entered();
    await first.close();
    expect(signal.aborted).toBe(true);
    await worker(agentOf(["Over."], { tools: [wait] }));
    const { state, text } = await running;
    expect([outputsOf(state)[0].status, text]).toEqual(["canceled", "Over."]);
  });

  test("cancelling the workflow in Temporal cancels the turn", async () => {
    const { worker, client, workflowId } = deploy({ leaseMs: 8000 });
    const { wait, entered } = gate();
    await worker(agentOf([call("wait")], { tools: [wait] }));
    const session = client().session();
    const running = session.runToCompletion("Go.");
    await entered();
    await servers.temporal.cli("workflow", "cancel", "-w", await workflowId(session.id));
    expect((await running).output.status).toBe("canceled");
  });

  test("a later turn, which begins ahead of its activity, is still Temporal's to cancel", async () => {
    const { worker, client, workflowId, errors } = deploy({ leaseMs: 8000 });
    const { wait, entered } = gate();
    await worker(agentOf(["One.", call("wait")], { tools: [wait] }));
    const session = client().session();
    await session.runToCompletion("First.");
    const running = session.runToCompletion("Second.");
    await entered();
    const id = await workflowId(session.id);
    await eventually(async () =>
      expect((await describeWorkflow(id)).pendingActivities).toMatchObject([
        { state: "PENDING_ACTIVITY_STATE_STARTED" },
      ]),
    );
    await servers.temporal.cli("workflow", "cancel", "-w", id);
    expect([(await running).output.status, errors]).toEqual(["canceled", []]);
  });

  test("a worker that stops just as a later turn begins lets its step finish, and another takes it on", async () => {
    const { worker, client } = deploy({ leaseMs: 4000 });
    let closing;
    const stop = anyTool("stop", async () => {
      closing = first.close();
      await worker(agentOf(["Over."], { tools: [stop] }));
      return "finished";
    });
    const first = await worker(agentOf(["One.", call("stop")], { tools: [stop] }), { graceMs: 60_000 });
    const session = client().session();
    await session.runToCompletion("First.");
    const state = await session.runToCompletion("Second.");
    expect([outputsOf(state)[0].value, state.output.value]).toEqual(["finished", { response: "Over." }]);
    await closing;
  });

  test("a terminated workflow stops after its step, and can be restarted", async () => {
    const { worker, client, workflowId } = deploy({ leaseMs: 8000, schema: "terminated" });
    const script = [];
    const steps = () => script.shift() ?? { text: "Step.", delayMs: 100, ...call("step") };
    await worker(
      agentOf(steps, { tools: [anyTool("step", () => 1)], limits: { maxSteps: 10_000, maxRepeats: 10_000 } }),
    );
    const session = client().session();
    await session.send("Go.");
    await servers.temporal.cli("workflow", "terminate", "-w", await workflowId(session.id));
    const claims = () => servers.postgres.sql("SELECT claim FROM terminated.sessions");
    await eventually(async () => expect(await claims()).toEqual([{ claim: null }]));
    script.push("Over.");
    await session.restart();
    expect((await session.resumeToCompletion()).output.value).toEqual({ response: "Over." });
  });

  test("a run that is repeated with its key, from any client, gives the first one's answer", async () => {
    const { worker, client } = deploy();
    await worker(agentOf(["Once."]));
    const options = { idempotencyKey: "order 17", history: [{ role: "user", content: "Hello." }] };
    expect(await client().run("Go.", options)).toEqual(await client().run("Go.", options));
  });

  test("a hook sees a prompt before the record does", async () => {
    const { worker, client, newStore } = deploy();
    await worker(agentOf(["Noted."], { hooks: [{ beforeTurn: () => ({ prompt: "My card is [hidden]." }) }] }));
    const { sessionId } = await client().run("My card is 4242.");
    const { history } = await newStore().read(sessionId);
    expect(textOf(history[0].payload.content)).toBe("My card is [hidden].");
    expect(await servers.postgres.sql("SELECT FROM vibe.patches WHERE patches LIKE '%is 4242%'")).toEqual([]);
  });

  test("an imported history reaches the database's record only as the hooks leave it", async () => {
    const { worker, client, newStore } = deploy();
    const beforeTurn = ({ prompt }) => {
      if (prompt.includes("forbidden")) return { refuse: "Not that." };
      return { prompt: prompt.replace("5353", "[hidden]") };
    };
    const rowsWith = (text) =>
      servers.postgres.sql(
        `SELECT FROM (SELECT s::text FROM vibe.sessions s UNION ALL SELECT patches FROM vibe.patches) AS rows (row)
         WHERE row LIKE '%${text}%'`,
      );
    const saying = (content) => ({ id: "imported", history: [{ role: "user", content }] });
    const unattended = client({ timeoutMs: 200 }).session(saying("A forbidden word."));
    await expect(unattended.state()).rejects.toMatchObject({ code: "unavailable" });
    expect(await rowsWith("forbidden word")).toEqual([]);

    await worker(agentOf(["Noted."], { hooks: [{ beforeTurn }] }));
    await expect(client().run("Go.", saying("A forbidden word."))).rejects.toMatchObject({ code: "refusal" });
    expect(await newStore().read("imported")).toBeUndefined();
    expect(await rowsWith("forbidden word")).toEqual([]);

    const { history } = await client().session(saying("Card 5353.")).state();
    expect(history.map(({ payload }) => textOf(payload.content))).toEqual(["Card [hidden]."]);
    expect(await rowsWith("Card 5353")).toEqual([]);
  });

  test("a session that began in a process of its own goes on as a workflow, and back", async () => {
    const { worker, client, newStore } = deploy();
    const agent = agentOf(["One.", "Two.", "Three.", "Four."], { store: newStore() });
    await worker(agent);
    const { sessionId: id } = await agent.run("Local.");
    await client().session({ id }).runToCompletion("Workflow.");
    const local = agent.session({ id });
    await local.runToCompletion("Local.").finally(() => local.close());
    const { history } = await client().session({ id }).runToCompletion("Workflow.");
    expect(history.map(({ payload }) => textOf(payload.content)).join(" ")).toBe(
      "Local. One. Workflow. Two. Local. Three. Workflow. Four.",
    );
  });
});

describe("what a session keeps", () => {
  test("its MCP connection and its sandbox, across parking and turns, with another worker on the queue", async () => {
    const { worker, client } = deploy();
    const starts = join(scratch(), "starts");
    const server = `require("fs").appendFileSync(process.argv[1], "x"); process.argv.length = 1; import(${JSON.stringify(binOf("server-everything"))})`;
    const turn = [
      call("demo__echo", { message: "hi" }),
      call("guarded"),
      call("bash", { command: "echo x >> log; cat log" }),
      "Done.",
    ];
    const agent = agentOf([...turn, ...turn, ...turn], {
      tools: [guarded],
      mcps: { demo: stdioMcp({ command: process.execPath, args: ["-e", server, starts] }) },
      sandbox: memorySandbox(),
    });
    await Promise.all([worker(agent), worker(agent)]);
    const session = client().session();
    for (const _ of [1, 2, 3]) {
      await parked(session.runToCompletion("Go."));
      await session.resumeToCompletion(allow);
    }
    const state = await session.state();
    expect(outputsOf(state).map(({ status }) => status)).toEqual(Array(9).fill("completed"));
    expect([outputsOf(state).at(-1).value.stdout, resets(state)]).toEqual(["x\nx\nx\n", []]);
    expect(readFileSync(starts, "utf8")).toBe("x");
  });

  test("the model is told of a move, also of one back to a worker that still has the session", async () => {
    const [here, there] = [deploy({ leaseMs: 600_000 }), deploy()];
    const write = (name) => [call("write_file", { path: name, content: name }), "Done."];
    const model = scriptedModel([...write("here"), ...write("there"), call("bash", { command: "ls" }), "Done."]);
    const agent = new Agent({ model, sandbox: memorySandbox() });
    await Promise.all([here.worker(agent), there.worker(agent)]);
    const id = crypto.randomUUID();
    /** As when the worker that has the session does not answer in time. */
    const moveTo = async ({ client }) => {
      await servers.postgres.sql("UPDATE vibe.sessions SET keeper = NULL WHERE id = $1", [id]);
      return client().session({ id }).runToCompletion("Go.");
    };
    await moveTo(here);
    await moveTo(there);
    const state = await moveTo(here);
    expect(resets(state).map(({ files }) => files)).toEqual(["lost", "lost"]);
    expect(model.requests.map(({ instructions }) => instructions.includes("The workspace was reset"))).toEqual([
      ...[false, false],
      ...[true, true, true, true],
    ]);
    expect(outputsOf(state).map(({ value }) => value.stdout)).toEqual([undefined, undefined, ""]);
  });

  test("files on a shared disk outlive a move, and the model hears that its processes did not", async () => {
    const { worker, client } = deploy();
    const root = scratch({ "notes.txt": "kept" });
    const model = scriptedModel([call("process_start", { command: "sleep 600" }), "Started.", "Done."]);
    const agent = new Agent({ model, sandbox: hostSandbox({ root }) });
    const first = await worker(agent);
    const session = client().session();
    await session.runToCompletion("Go.", allow);
    await first.close();
    await worker(agent);
    expect(resets(await session.runToCompletion("Again."))).toMatchObject([{ files: "kept", processes: "lost" }]);
    expect(model.requests.at(-1).instructions).toContain("Background processes from before then have ended");
    expect(existsSync(join(root, "notes.txt"))).toBe(true);
  });

  test.each([{ keepMs: 1 }, { maxKept: 1 }])("with %j, an idle session is let go", async (options) => {
    const { worker, client } = deploy();
    const onDestroy = vi.fn();
    await worker(
      agentOf(() => "Done.", { sandbox: memorySandbox({ onDestroy }) }),
      options,
    );
    const { sessionId } = await client().run("First.");
    await client().run("Second.");
    await eventually(() => expect(onDestroy.mock.calls[0][1]).toMatchObject({ sessionId }));
  });
});

describe("HTTP in front", () => {
  test("any instance serves any session", async () => {
    const { worker, client } = deploy({ schema: "served" });
    const { wait, entered } = gate();
    await worker(agentOf([call("guarded"), call("wait"), "Over."], { description: "Helps.", tools: [guarded, wait] }));
    const instances = await Promise.all(
      [1, 2].map(() => serve(client().backend, { token: "a-token-for-both-instances" })),
    );
    onTestFinished(() => Promise.all(instances.map((server) => server.close())));
    const [first, second] = instances.map((server) => remoteAgent(server));
    expect(await second.definition()).toMatchObject({ description: "Helps." });

    const session = first.session();
    await parked(session.runToCompletion("Go."));
    const resumed = second.session({ id: session.id }).resumeToCompletion(allow);
    const { release } = await entered();
    expect(await session.steer("Be brief.")).toBe(true);
    expect(await client().backend.list()).toMatchObject([{ running: true }]);
    await instances[0].close();
    release("released");
    expect((await resumed).output.value).toEqual({ response: "Over." });
    expect(await second.sessions()).toMatchObject([{ id: session.id, status: "completed" }]);
    await second.delete(session.id);
    expect(await second.sessions()).toEqual([]);
  });

  test("two instances that create a session at once both open it", async () => {
    const { client } = deploy();
    const instances = [await front(client()), await front(client())];
    for (const _ of [1, 2, 3, 4, 5]) {
      const id = crypto.randomUUID();
      const states = await Promise.all(instances.map((remote) => remote.session({ id }).state()));
      expect(states).toMatchObject([{ history: [] }, { history: [] }]);
    }
  });

  test("a reader that comes from another instance follows a parked turn with no worker", async () => {
    const { worker, client } = deploy();
    const only = await worker(agentOf([call("guarded")], { tools: [guarded] }));
    const session = (await front(client())).session();
    await parked(session.runToCompletion("Go."));
    await only.close();
    await using other = await serve(client({ timeoutMs: 1000 }).backend);
    const headers = { authorization: `Bearer ${other.token}`, "last-event-id": "elsewhere-7" };
    const response = await fetch(`${other.url}/sessions/${session.id}/events`, { headers });
    expect(response.status).toBe(200);
    await response.body.cancel();
  });

  test("a question that holds its worker is listed as waiting", async () => {
    const { worker, client } = deploy({ schema: "asking" });
    await worker(
      agentOf([call("ask")], { tools: [anyTool("ask", (_, { ask }) => ask({ name: "which", input: {} }))] }),
    );
    const [here, there] = [await front(client()), await front(client())];
    const session = here.session();
    await session.send("Go.");
    await eventually(async () => expect(await session.callbacks()).toHaveLength(1));
    for (const remote of [here, there]) expect(await remote.sessions()).toMatchObject([{ status: "waiting" }]);
  });

  test("an agent cannot reach another's session, nor one owner another's", async () => {
    const { client } = deploy({ schema: "apart" });
    const [support, billing] = [client({ name: "support" }), client({ name: "billing" })];
    await support.session({ id: "a", metadata: { owner: "ada" } }).state();
    expect([await billing.backend.find("a"), await billing.backend.list()]).toEqual([undefined, []]);
    await expect(billing.session({ id: "a" }).state()).rejects.toThrow("is taken");
    await expect(support.backend.open({ id: "a", metadata: { owner: "bob" } }, () => {})).rejects.toThrow("is taken");
    await billing.delete("a");
    expect(await support.backend.list()).toHaveLength(1);
  });
});

describe("mistakes", () => {
  test("with no worker, a prompt fails in time and is not run later", async () => {
    const { worker, client } = deploy();
    const session = client({ timeoutMs: 300 }).session();
    await expect(session.runToCompletion("Lost.")).rejects.toThrow(/No worker answered.*task queue/);
    await worker(agentOf(["Done."]));
    const { history } = await client().session({ id: session.id }).runToCompletion("Heard.");
    expect(history.map(({ payload }) => textOf(payload.content))).toEqual(["Heard.", "Done."]);
  });

  test("an unknown agent, namespace or input is named", async () => {
    const { worker, client } = deploy();
    await worker(agentOf([], { inputs: [sessionInput({ name: "age", schema: z.number() })] }));
    await expect(client({ name: "agnet" }).run("Go.")).rejects.toThrow('has an agent named "agnet". They have: agent.');
    await expect(client().run("Go.", { inputs: { age: "old" } })).rejects.toThrow('input "age" is invalid');
    await expect(client({ namespace: "nowhere" }).run("Go.")).rejects.toThrow(/namespace nowhere/);
    await expect(worker(agentOf([]), { namespace: "nowhere" })).rejects.toThrow(/namespace nowhere/);
  });

  test("a new session whose inputs are refused is not kept, so its id can be used again", async () => {
    const { worker, client, newStore } = deploy();
    await worker(agentOf(["Done."], { inputs: [sessionInput({ name: "age", schema: z.number() })] }));
    const [workflows, id] = [client(), crypto.randomUUID()];
    const refused = workflows.session({ id, inputs: { age: "old" } });
    for (const _ of [1, 2]) await expect(refused.runToCompletion("Go.")).rejects.toThrow('input "age" is invalid');
    expect(await newStore().read(id)).toBeUndefined();
    const { output } = await workflows.session({ id, inputs: { age: 80 } }).runToCompletion("Go.");
    expect(output.value).toEqual({ response: "Done." });
  });

  test("a parked session that a new release cannot open is kept until it is deleted, with its workflow", async () => {
    const { worker, client, newStore, workflowId } = deploy();
    const old = await worker(agentOf([call("guarded")], { tools: [guarded] }));
    const workflows = client();
    const session = workflows.session();
    await parked(session.runToCompletion("Go."));
    await old.close();
    await worker(agentOf([], { inputs: [sessionInput({ name: "age" })] }));
    await expect(session.steer("Hello?")).rejects.toThrow('"age"');
    expect(await session.callbacks()).toHaveLength(1);
    await workflows.delete(session.id);
    expect(await newStore().read(session.id)).toBeUndefined();
    const status = async () => (await describeWorkflow(await workflowId(session.id))).workflowExecutionInfo.status;
    await eventually(async () => expect(await status()).toBe("WORKFLOW_EXECUTION_STATUS_COMPLETED"));
  });

  test("a parked workflow looks again in a week, and ends if its session is gone from the store", async () => {
    const { worker, client, newStore, workflowId } = deploy();
    await worker(agentOf([call("guarded")], { tools: [guarded] }));
    const session = client().session();
    await parked(session.runToCompletion("Go."));
    const id = await workflowId(session.id);
    const lastEvent = async () => (await servers.temporal.cli("workflow", "show", "-w", id)).events.at(-1);
    const timer = { timerStartedEventAttributes: { startToFireTimeout: `${7 * 24 * 3600}s` } };
    await eventually(async () => expect(await lastEvent()).toMatchObject(timer));
    await newStore().delete(session.id);
    // This server cannot skip time, so a signal ends the same wait.
    await servers.temporal.cli("workflow", "signal", "-w", id, "--name", "wake", "--input", "null");
    await eventually(async () => expect(await lastEvent()).toHaveProperty("workflowExecutionCompletedEventAttributes"));
  });

  test("over HTTP, a parked session that a new release cannot open can be deleted", async () => {
    const { worker, client, newStore } = deploy();
    const old = await worker(agentOf(() => call("guarded"), { tools: [guarded] }));
    const [here, there] = [await front(client()), await front(client())];
    const sessions = [here.session(), here.session()];
    for (const session of sessions) await parked(session.runToCompletion("Go."));
    await old.close();
    await worker(agentOf([], { inputs: [sessionInput({ name: "age" })] }));
    await here.delete(sessions[0].id);
    await there.delete(sessions[1].id);
    for (const { id } of sessions) expect(await newStore().read(id)).toBeUndefined();
    // The instance that still had it in memory lets go of it too.
    await eventually(() => expect(sessions[1].state()).rejects.toMatchObject({ code: "not_found" }));
  });

  test.each([[undefined], [[{ role: "user", content: "Hello." }]]])(
    "over HTTP, a new session whose inputs are refused is not kept (history %j)",
    async (history) => {
      const { worker, client, newStore } = deploy();
      await worker(agentOf(["Done."], { inputs: [sessionInput({ name: "age", schema: z.number() })] }));
      const [remote, id] = [await front(client()), crypto.randomUUID()];
      await expect(remote.run("Go.", { id, history, inputs: { age: "old" } })).rejects.toThrow('"age" is invalid');
      expect(await newStore().read(id)).toBeUndefined();
      expect((await remote.run("Go.", { id, history, inputs: { age: 80 } })).text).toBe("Done.");
    },
  );

  test("a refused session is not kept, even if another process created it", async () => {
    const { worker, client, newStore } = deploy();
    await worker(agentOf([], { inputs: [sessionInput({ name: "age" })] }));
    const [empty, imported] = [
      client().session(),
      client().session({ history: [{ role: "user", content: "Hello." }] }),
    ];
    await empty.state();
    await expect(client().run("Go.", { id: empty.id })).rejects.toThrow('"age"');
    await expect(imported.state()).rejects.toThrow('"age"');
    for (const { id } of [empty, imported]) expect(await newStore().read(id)).toBeUndefined();
  });

  test("a prompt that waits for a worker fails as soon as its session is deleted", async () => {
    const { client, newStore } = deploy({ schema: "waiting" });
    const session = client().session();
    const sent = session.send("Go.").catch((error) => error);
    await session.state();
    await eventually(async () => expect(await servers.postgres.sql("SELECT FROM waiting.commands")).toHaveLength(1));
    await newStore().delete(session.id);
    expect(await sent).toMatchObject({ code: "not_found" });
  });

  test("a misspelt run option is refused", async () => {
    await expect(
      deploy()
        .client()
        .run("Go.", { onAproval: () => "deny" }),
    ).rejects.toThrow('no option "onAproval"');
  });

  test("a damaged session can be deleted", async () => {
    const { client, newStore } = deploy({ schema: "damaged" });
    await agentOf(["Hello."], { store: newStore() }).run("Hi.", { id: "a" });
    await servers.postgres.sql("UPDATE damaged.patches SET patches = '['");
    await client().delete("a");
    expect(await newStore().list()).toEqual([]);
  });

  test("a server that is not there, and options that cannot work, are refused", async () => {
    const { worker } = deploy();
    const address = `127.0.0.1:${await freePort()}`;
    await expect(worker(agentOf([]), { address })).rejects.toThrow(`Cannot use Temporal at ${address}`);
    await expect(startWorker({ agents: [agentOf([])] })).rejects.toThrow("agents by name");
    expect(() => temporalAgent({ name: "agent" })).toThrow("postgresStore()");
  });
});
