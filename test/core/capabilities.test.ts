import { cpSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, posix } from "node:path";
import * as ours from "vibe-sdk";
import { Agent, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { toolTexts } from "../support/events";
import { scratch } from "../support/scratch";
import { runCall, runCalls } from "../support/tool-calls";
import { anyTool } from "../support/tools";

const providing = (...tools) => ({ capabilities: [{ open: () => ({ tools }) }] });

test("the built-in capabilities use nothing of the core that a user cannot import", () => {
  /** These know nothing of an agent or its record: they handle files, processes, HTTP and plain JSON Schema. */
  const helperFiles =
    /^src\/(support\/|workspace\/|models\/(catalog|http|provider-errors)\.js|stores\/file\/file-lock\.js)/;
  const helpers = ["declaredBriefly", "mistralBaseUrl", "resolveReference", "TASK_SCHEMA", "TOOL_NAME"];
  /** What a file imports or exports again from other files of ours. A whole module has the name `*`. */
  const borrowedBy = (file) =>
    [...readFileSync(file, "utf8").matchAll(/(?:(?:\{([^{}]*)\}|\*(?: as \w+)?) from |import\()"(\.[^"]+)"/g)].flatMap(
      ([, names = "*", from]) =>
        names
          .match(/(?<!as )(?:\*|\b(?!type |as )\w+)/g)
          .map((name) => ({ name, from: posix.join(dirname(file), from) })),
    );
  const exported = ["src/index.ts", "src/protocol/index.ts"].flatMap(borrowedBy);
  const used = readdirSync("src/capabilities", { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .flatMap((path) => borrowedBy(`src/capabilities/${path.replaceAll("\\", "/")}`))
    .filter(({ from }) => !from.startsWith("src/capabilities/") && !helperFiles.test(from));
  const hidden = used.filter(({ name, from }) => !exported.some((each) => each.name === name && each.from === from));
  expect([...new Set(hidden.map(({ name }) => name))].sort()).toEqual(helpers.sort());
});

test("a capability can read the schemas of the tools that it arranges", async () => {
  const inputSchema = z.object({ city: z.string().describe("Its name.") });
  const weather = anyTool("get_weather", () => "sunny", { inputSchema, outputSchema: z.string() });
  const seen = [];
  async function arrange(offer) {
    const [tool] = offer.shown;
    seen.push(await ours.declarationOf(tool), await ours.signatureOf(tool), ours.repairToolName("GetWeather", [tool]));
    return offer;
  }
  const model = scriptedModel(["Done."]);
  await new Agent({ model, tools: [weather], capabilities: [{ open: () => ({ arrange }) }] }).run("Go.");
  expect(seen).toEqual([
    model.requests[0].tools[0],
    "get_weather(args: { city: string }): Promise<string>;",
    "get_weather",
  ]);
});

describe("a tool of the user's own", () => {
  const each = anyTool(
    "each",
    ({ ids }, { nested }) => Promise.all(ids.map((id) => nested.call("send", { id }).run())),
    {
      idempotent: true,
    },
  );

  test("nests calls, which ask, park and resume in another session without running twice", async () => {
    const sent = [];
    const send = anyTool("send", ({ id }) => `sent ${sent.push(id) && id}`);
    const model = scriptedModel([call("each", { ids: [1, 2] }), "Done."]);
    const permissions = [{ tool: "send", arguments: { id: 2 }, decision: "ask" }];
    const agent = new Agent({ model, tools: [each, send], permissions });
    await expect(agent.run("Go.", { id: "s" })).rejects.toMatchObject({ code: "callback_pending" });
    await using session = agent.session({ id: "s" });
    await session.resumeToCompletion({ onApproval: () => "allow" });
    expect(sent).toEqual([1, 2]);
    expect(toolTexts(model.requests[1])).toEqual(['["sent 1","sent 2"]']);
  });

  test("nests an agent, under the limits and permissions of its own", async () => {
    const child = new Agent({ model: scriptedModel([call("send"), "Could not."]), tools: [anyTool("send", () => 1)] });
    const delegate = anyTool("delegate", async (_, { nested }) => (await nested.runAgent(child, "Send.")).value, {
      idempotent: true,
    });
    const permissions = [{ tool: "send", decision: "ask" }];
    const { value, asked } = await runCall({ tools: [delegate], permissions }, "delegate", {}, () => "deny");
    expect([value, asked.length]).toEqual([{ response: "Could not." }, 1]);
    expect((await runCall({ tools: [delegate], limits: { maxSubagents: 0 } }, "delegate", {})).status).toBe("failed");
  });

  test("must be idempotent to nest anything", async () => {
    const { error } = await runCall({ tools: [{ ...each, idempotent: false }] }, "each", { ids: [1] });
    expect(error).toContain("idempotent: true");
  });
});

describe("a capability that runs an agent of its own", () => {
  /** Parks on the nested agent's approval, and reopens the session. The first agent has another tool of that name. */
  async function reopened({ isDeclared }) {
    const ran = [];
    const onAbandon = vi.fn();
    const schemaOf = (name) => ({ type: "object", required: [name], properties: { [name]: { type: "string" } } });
    const options = { inputSchema: schemaOf("to"), permission: "ask", onAbandon };
    const send = anyTool("send", ({ to }) => ran.push(to), options);
    const child = new Agent({ model: scriptedModel([call("send", { to: "Al" }), "Sent."]), tools: [send] });
    const execute = async (_, { nested }) => (await nested.runAgent(child, "Send.")).value;
    const tools = [anyTool("delegate", execute, { idempotent: true })];
    const agent = new Agent({
      model: scriptedModel([call("delegate"), "Done."]),
      tools: [anyTool("send", () => 1, { inputSchema: schemaOf("parcel") })],
      capabilities: [{ agents: isDeclared ? { delegate: child } : undefined, open: () => ({ tools }) }],
    });
    const { callbacks } = await agent.run("Go.", { id: "s" }).catch((error) => error);
    const session = agent.session({ id: "s" });
    onTestFinished(() => session.close());
    const edit = (to) => session.answer(callbacks[0].id, { decision: "allow", arguments: { to } });
    return { session, edit, ran, onAbandon };
  }

  test.each([true, false])("takes an edited approval after a reopen (declared: %s)", async (isDeclared) => {
    const { session, edit, ran } = await reopened({ isDeclared });
    if (isDeclared) await expect(edit(7)).rejects.toMatchObject({ code: "invalid_input" });
    await edit("Bo");
    await session.resumeToCompletion();
    expect(ran).toEqual(["Bo"]);
  });

  test("has its agent's tools told of a cancellation after a reopen", async () => {
    const { session, onAbandon } = await reopened({ isDeclared: true });
    await session.cancel();
    expect(onAbandon).toHaveBeenCalledOnce();
  });

  test("is refused if what it declares is no agent", () => {
    const capabilities = [{ agents: { delegate: {} }, open: () => ({}) }];
    expect(() => new Agent({ model: scriptedModel([]), capabilities })).toThrow("new Agent");
  });
});

describe("keys", () => {
  const KEY = "k3y-0123456789abcdefghij";
  const withKey = (execute) => {
    vi.stubEnv("PLUGIN_KEY", KEY);
    onTestFinished(() => void vi.unstubAllEnvs());
    return providing(anyTool("t", execute, { secretEnvVars: ["PLUGIN_KEY"] }));
  };

  test("of a capability's tool are hidden", async () => {
    expect(
      (
        await runCall(
          withKey(() => `key=${KEY}`),
          "t",
          {},
        )
      ).text,
    ).toBe("key=[PLUGIN_KEY]");
  });

  test("are hidden in a stream, wherever it is split", async () => {
    const text = `k3y ${KEY}${KEY} k3y-`;
    const inPieces = (_, { secrets }) =>
      Array.from(text, (_, at) => {
        const stream = secrets.hideInStream();
        return stream.push(text.slice(0, at)) + stream.push(text.slice(at)) + stream.end();
      });
    const { value } = await runCall(withKey(inPieces), "t", {});
    expect(new Set(value)).toEqual(new Set(["k3y [PLUGIN_KEY][PLUGIN_KEY] k3y-"]));
  });

  test("are restored only into text that held them", async () => {
    const restoring = (_, { secrets }) =>
      [`a=${KEY}`, "a=1"].map((old) => secrets.restore("b=[PLUGIN_KEY]", old) === `b=${KEY}`);
    expect((await runCall(withKey(restoring), "t", {})).value).toEqual([true, false]);
  });
});

test.each([false, true])("a capability's tool is told of an abandoned call (session reopened: %s)", async (reopen) => {
  const onAbandon = vi.fn();
  const tools = providing(anyTool("job", () => 1, { permission: "ask", onAbandon }));
  const agent = new Agent({ model: scriptedModel([call("job")]), store: memoryStore(), ...tools });
  let session = agent.session({ id: "s" });
  await session.runToCompletion("Go.").catch(() => {});
  if (reopen) session = await session.close().then(() => agent.session({ id: "s" }));
  await session.cancel();
  await session.close();
  expect(onAbandon.mock.calls).toEqual([[{ sessionId: "s", callId: expect.any(String) }]]);
});

describe.each([
  ["the agent's own tool", (job) => ({ model: scriptedModel([call("job", { amount: 400 }), "Done."]), tools: [job] })],
  [
    "a capability's tool",
    (job) => ({ model: scriptedModel([call("job", { amount: 400 }), "Done."]), ...providing(job) }),
  ],
  [
    "a tool of a subagent's capability",
    (job) => {
      const model = scriptedModel([call("job", { amount: 400 }), "Done."]);
      const child = new Agent({ name: "child", description: "Helps.", model, ...providing(job) });
      return { model: scriptedModel([call("child", { task: "Pay." }), "Done."]), subagents: [child] };
    },
  ],
])("after a reopen, %s", (_, optionsWith) => {
  async function reopened() {
    const [execute, onAbandon] = [vi.fn(() => "paid"), vi.fn()];
    const inputSchema = { type: "object", properties: { amount: { type: "integer", maximum: 500 } } };
    const job = anyTool("job", execute, { permission: "ask", inputSchema, onAbandon });
    const agent = new Agent({ store: memoryStore(), ...optionsWith(job) });
    const { callbacks } = await agent.run("Go.", { id: "s" }).catch((error) => error);
    return { session: agent.session({ id: "s" }), id: callbacks[0].id, execute, onAbandon };
  }

  test("is told of an abandoned call", async () => {
    const { session, onAbandon } = await reopened();
    await session.cancel();
    await session.close();
    expect(onAbandon).toHaveBeenCalledOnce();
  });

  test("refuses an edit that does not fit, and keeps its question open", async () => {
    const { session, id, execute } = await reopened();
    const edit = (amount) => session.answer(id, { decision: "allow", arguments: { amount } });
    await expect(edit(900)).rejects.toMatchObject({ code: "invalid_input" });
    expect(await edit(20)).toBe(true);
    await session.resumeToCompletion();
    await session.close();
    expect(execute.mock.calls.map(([args]) => args)).toEqual([{ amount: 20 }]);
  });
});

test("results and errors of another installed copy are recognised", async () => {
  const folder = scratch();
  for (const part of ["dist", "package.json"])
    cpSync(new URL(`../../${part}`, import.meta.url), join(folder, "node_modules/vibe-sdk", part), { recursive: true });
  const theirs = createRequire(join(folder, "plugin.js"))("vibe-sdk");
  expect(theirs.ToolResult).not.toBe(ours.ToolResult);

  const tools = [
    anyTool("result", () => new theirs.ToolResult({ value: "Shown.", annotations: { hostOnly: 1 } })),
    anyTool("error", () => Promise.reject(new theirs.ToolError("Try later."))),
  ];
  const { texts, outputs } = await runCalls({ tools }, [
    ["result", {}],
    ["error", {}],
  ]);
  expect(texts).toEqual(["Shown.", "Error: Try later."]);
  expect(outputs[0].annotations).toEqual({ hostOnly: 1 });

  const busy = new theirs.ModelError("rate_limited", "Busy.", { retryable: true });
  expect((await new Agent({ model: scriptedModel([{ error: busy }, "Retried."]) }).run("Go.")).text).toBe("Retried.");
  const plain = new theirs.VibeError("network", "Down.");
  expect([busy, plain].map((error) => error instanceof ours.VibeError)).toEqual([true, true]);
  expect([plain instanceof ours.ModelError, busy instanceof ours.RunError, null instanceof ours.VibeError]).toEqual([
    false,
    false,
    false,
  ]);
});
