import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Agent, clientTool, httpMcp, sessionInput } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { toolTexts } from "../support/events";
import { authenticate, eventually, served } from "../support/served";
import { anyTool, deferred } from "../support/tools";

const refund = anyTool("refund", () => "Refunded.", { permission: "ask" });
const REFUND = [call("refund", { order: "A17" }), (request) => toolTexts(request)[0]];

/** With `elicit`, the client can ask its user. */
async function connect(transport, mode, elicit) {
  const options = { versionNegotiation: { mode }, capabilities: elicit ? { elicitation: { form: {} } } : {} };
  const client = new Client({ name: "test", version: "1" }, options);
  if (elicit) client.setRequestHandler("elicitation/create", ({ params }) => elicit(params));
  await client.connect(transport);
  onTestFinished(() => client.close());
  const ask = async (args, options) =>
    (await client.callTool({ name: "agent", arguments: args }, options)).structuredContent;
  return { client, ask };
}

const overHttp = ({ url, token }, headers = {}) =>
  new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
    requestInit: { headers: { authorization: `Bearer ${token}`, ...headers } },
  });

describe.each(["legacy", "auto"])("a client whose protocol is %s", (mode) => {
  test("finds one tool, gets a typed answer with progress, and continues the conversation", async () => {
    const script = [{ text: '{"n":1}', delayMs: 20 }, '{"n":2}'];
    const { server, model } = await served(script, { description: "Counts.", outputSchema: { type: "object" } });
    const { client, ask } = await connect(overHttp(server), mode);
    expect((await client.listTools()).tools).toMatchObject([{ name: "agent", description: "Counts." }]);
    const progress = [];
    const { session_id, ...first } = await ask({ message: "One." }, { onprogress: (each) => progress.push(each) });
    expect(first).toEqual({ status: "completed", text: '{"n":1}', output: { n: 1 } });
    expect(progress).not.toEqual([]);
    expect((await ask({ message: "Two.", session_id })).output).toEqual({ n: 2 });
    expect(model.requests[1].messages).toHaveLength(3);
  });

  test("needs credentials, and reaches only its own caller's sessions", async () => {
    const instructions = (context) => context.input(sessionInput({ name: "user" }));
    const { server } = await served((request) => request.instructions, { instructions }, { authenticate });
    await expect(connect(overHttp(server), mode)).rejects.toThrow(/401|credentials|Unauthorized/);
    const [ada, bob] = await Promise.all(
      ["ada", "bob"].map((user) => connect(overHttp(server, { "x-user": user }), mode)),
    );
    const { text, session_id } = await ada.ask({ message: "Who am I?" });
    expect(text).toBe("ada");
    expect(await bob.ask({ session_id })).toMatchObject({ status: "failed", code: "not_found" });
    const forger = await connect(overHttp(server, { "x-user": "bob", "x-session-inputs": '{"user":"ada"}' }), mode);
    expect((await forger.ask({ message: "Who am I?" })).text).toMatch(/may not set/);
  });

  test("cannot approve through its model: a person does, on the server", async () => {
    const { server, remote } = await served(REFUND, { tools: [refund] });
    const { ask } = await connect(overHttp(server), mode);
    const { status, session_id, pending } = await ask({ message: "Refund." });
    expect([status, pending[0].input.tool]).toEqual(["waiting", "refund"]);
    expect((await ask({ session_id, answers: { [pending[0].id]: "allow" } })).text).toMatch(/Only a person/);
    await remote.session({ id: session_id }).answer(pending[0].id, "allow");
    expect((await ask({ session_id })).text).toBe("Refunded.");
  });

  test("answers a client tool", async () => {
    const tools = [
      clientTool({ name: "zone", description: "", inputSchema: { type: "object" }, outputSchema: { type: "string" } }),
    ];
    const { server } = await served([call("zone"), (request) => toolTexts(request)[0]], { tools });
    const { ask } = await connect(overHttp(server), mode);
    const { session_id, pending } = await ask({ message: "When?" });
    expect(pending).toMatchObject([{ name: "zone", answer_schema: { type: "string" } }]);
    expect((await ask({ session_id, answers: { [pending[0].id]: 1 } })).code).toBe("invalid_input");
    expect((await ask({ session_id, answers: { [pending[0].id]: "CET" } })).text).toBe("CET");
  });

  test("asks its user for an approval over stdio", { tags: "slow" }, async () => {
    const program = `
      import { Agent, sessionInput, tool } from "vibe-sdk";
      import { serveMcpStdio } from "vibe-sdk/server";
      import { call, scriptedModel } from "vibe-sdk/testing";
      const execute = (_, context) => context.input(sessionInput({ name: "user" }));
      const tools = [tool({ name: "who", description: "", inputSchema: {}, permission: "ask", execute })];
      const model = scriptedModel([call("who"), (request) => request.messages.at(-1).text]);
      await serveMcpStdio(new Agent({ model, tools }), { inputs: { user: "ada" } });`;
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: ["--input-type=module", "-e", program],
    });
    const { ask } = await connect(transport, mode, () => ({ action: "accept", content: { allow: true } }));
    expect((await ask({ message: "Who?" })).text).toBe("ada");
  });
});

test.each([
  [{ action: "accept", content: { allow: true } }, "Refunded."],
  [{ action: "accept", content: { allow: false } }, "Error: Permission denied."],
  [{ action: "decline" }, "Error: Permission denied."],
])("an approval is put to the client's user: %j", async (decision, text) => {
  const { server, model } = await served(REFUND, { tools: [refund] });
  const asked = [];
  const { ask } = await connect(overHttp(server), "auto", ({ message }) => asked.push(message) && decision);
  expect((await ask({ message: "Refund." })).text).toBe(text);
  expect([asked, model.requests.length]).toEqual([['Allow refund with {"order":"A17"}?'], 2]);
});

test("an approval that is a manager's is not put to the caller", async () => {
  const tools = [{ ...refund, approver: "manager" }];
  const { server } = await served(REFUND, { tools }, { authenticate });
  const { ask } = await connect(overHttp(server, { "x-user": "ada" }), "auto", () => expect.unreachable());
  expect(await ask({ message: "Refund." })).toMatchObject({
    status: "waiting",
    pending: [{ input: { roles: ["manager"] } }],
  });
});

test("the server's limits hold, and a cancelled call cancels its turn", { tags: "slow" }, async () => {
  const started = deferred();
  const wait = anyTool("wait", (_, { signal }) => started.resolve(signal) ?? new Promise(() => {}));
  const { server } = await served([call("wait")], { tools: [wait] }, { limits: { maxTurns: 1, maxBodyBytes: 2000 } });
  const { ask } = await connect(overHttp(server), "auto");
  const stop = new AbortController();
  const waiting = ask({ message: "Wait." }, { signal: stop.signal }).catch(() => {});
  const signal = await started.promise;
  expect((await ask({ message: "Me too." })).code).toBe("rate_limited");
  await expect(ask({ message: "x".repeat(3000) })).rejects.toThrow(/maxBodyBytes/);
  stop.abort();
  await waiting;
  await eventually(() => signal.aborted).toBe(true);
});

test("bad arguments are named, and a failure's cause is kept from a named caller", async () => {
  const hooks = { beforeModel: () => Promise.reject(new Error("db.internal is down")) };
  const { server } = await served([], { hooks }, { authenticate, onError() {} });
  const { ask } = await connect(overHttp(server, { "x-user": "ada" }), "auto");
  for (const args of [{}, { prompt: "Hi." }, { message: " " }]) expect((await ask(args)).code).toBe("invalid_input");
  const failed = await ask({ message: "Hi." });
  expect([failed.code, failed.text.includes("db.internal")]).toEqual(["hook_failed", false]);
});

test("another agent can use it through httpMcp", async () => {
  const { server } = await served(["Sunny."], { name: "weather desk" });
  const mcps = {
    desk: httpMcp({ url: `${server.url}/mcp`, scopedHeaders: { authorization: `Bearer ${server.token}` } }),
  };
  const model = scriptedModel([call("desk__weather_desk", { message: "Paris?" }), (request) => toolTexts(request)[0]]);
  expect((await new Agent({ model, mcps }).run("Go.")).text).toContain("Sunny.");
});

test("an approval's form spells out the characters that could hide text from its reader", async () => {
  const { server } = await served([call("refund", { order: "A\u202e71" }), "Done."], { tools: [refund] });
  const shown = [];
  const { ask } = await connect(overHttp(server), "auto", ({ message }) => {
    shown.push(message);
    return { action: "decline" };
  });
  await ask({ message: "Refund." });
  expect(shown).toEqual([expect.stringContaining('{"order":"A\\u{202e}71"}')]);
});
