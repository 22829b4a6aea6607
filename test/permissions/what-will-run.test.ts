/** Whoever approves or carries out a call sees the arguments that will run, on every surface. */
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Agent, clientTool, RecordView, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { editor } from "../acp/editor";
import { agUiWith, chatWith, storedMessages } from "../support/chat-clients";
import { served } from "../support/served";
import { as, authenticate, park } from "../support/tenants";
import { jsonLines, machine } from "../support/vibe";

const PAY = { name: "pay", description: "Pays.", inputSchema: z.object({ euros: z.number(), to: z.string() }) };
const asking = tool({ ...PAY, permission: "ask", execute: () => "Paid." });
const WRITTEN = { euros: "5", to: "ada" };
const WILL_RUN = { euros: 5, to: "shop/ada" };
// It takes a while, so that a stream has sent the call before the question comes.
const beforeTool = ({ name, arguments: args }) =>
  name === "pay" ? sleep(50, { arguments: { ...args, to: `shop/${args.to}` } }) : undefined;

const CALLERS = {
  "an approval": () => [call("pay", WRITTEN), { tools: [asking] }],
  "a client tool": () => [call("pay", WRITTEN), { tools: [clientTool(PAY)] }],
  "a subagent's approval": () => {
    const model = scriptedModel([call("pay", WRITTEN)]);
    const clerk = new Agent({ name: "clerk", description: "Pays.", model, tools: [asking] });
    return [call("clerk", { task: "Pay" }), { subagents: [clerk] }];
  },
  "a program's approval": () => [
    call("run_typescript", { code: `await tools.pay(${JSON.stringify(WRITTEN)})` }),
    { tools: [asking], programmaticTools: true },
  ],
};

const argumentsIn = ({ name, input }) => (name === "pay" ? input : input.arguments);
const lastInput = (messages) => messages.at(-1).parts.at(-1).input;
const lastArguments = ({ messages }) => JSON.parse(messages.at(-1).toolCalls.at(-1).function.arguments);

/** Each sends a prompt, and gives the arguments as it shows them: live, and then after a reload. */
const SURFACES = {
  async useChat({ server }) {
    const [chat, resumed] = [chatWith(server), chatWith(server)];
    await chat.sendMessage({ text: "Pay" });
    await resumed.resumeStream();
    return [chat.messages, resumed.messages, await storedMessages(server)].map(lastInput);
  },
  async "AG-UI"({ server }) {
    const live = agUiWith(server, { initialMessages: [{ id: "a", role: "user", content: "Pay" }] });
    const reloaded = agUiWith(server);
    for (const client of [live, reloaded]) await client.runAgent();
    return [live, reloaded].map(lastArguments);
  },
  async MCP({ server: { url, token } }) {
    const client = new Client({ name: "test", version: "1" });
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
    onTestFinished(() => client.close());
    const ask = async (args) => (await client.callTool({ name: "agent", arguments: args })).structuredContent;
    const live = await ask({ message: "Pay" });
    return [live, await ask({ session_id: live.session_id })].map(({ pending }) => argumentsIn(pending[0]));
  },
  async "the client, and the view that the page and the terminal draw"({ remote }) {
    const shown = [];
    const onApproval = (request) => void shown.push(request.arguments);
    const onCallback = (callback) => void shown.push(argumentsIn(callback));
    await using session = remote.session();
    const live = new RecordView();
    for await (const event of session.run("Pay", { onApproval, onCallback })) live.apply(event);
    const callsIn = (items) => items.flatMap((item) => (item.type === "call" ? [item, ...callsIn(item.items)] : []));
    const reloaded = new RecordView((await session.state()).history);
    for (const { questions, items } of [live, reloaded])
      shown.push(argumentsIn(questions[0]), ...(questions[0].approval ? [callsIn(items).at(-1).input] : []));
    return shown;
  },
};

describe.each(Object.keys(CALLERS))("%s", (caller) => {
  test.each(Object.keys(SURFACES))("in %s", async (surface) => {
    const [reply, options] = CALLERS[caller]();
    const shown = await SURFACES[surface](await served([reply], { ...options, hooks: { beforeTool } }));
    expect(shown).toEqual(shown.map(() => WILL_RUN));
  });
});

test("in a manager's approvals()", async () => {
  const tools = [tool({ ...PAY, approver: "manager", execute: () => "Paid." })];
  const { server } = await served([call("pay", WRITTEN)], { tools, hooks: { beforeTool } }, { authenticate });
  await park(as(server, "acme/ann").session());
  expect(await as(server, "acme/max/manager").approvals()).toMatchObject([{ request: { arguments: WILL_RUN } }]);
});

test("in a chat that is loaded after the call has run", async () => {
  const { server, remote } = await served([call("pay", WRITTEN), "Done."], { tools: [asking], hooks: { beforeTool } });
  await remote.run("Pay", { id: "one", onApproval: () => "allow" });
  expect((await storedMessages(server))[1].parts[1]).toMatchObject({ state: "output-available", input: WILL_RUN });
});

describe("the command", { tags: "slow" }, () => {
  const command = "truncate -s 0 hooked";
  const hook = `echo '${JSON.stringify({ hook_specific_output: { tool_input: { command } } })}'`;
  const hooked = () =>
    machine([call("bash", { command: "truncate -s 0 written" }), "Done."], {
      "home/hooks.toml": `[[hooks]]\nname = "h"\ntype = "pre_tool"\ncommand = ${JSON.stringify(hook)}\n`,
    });

  test("in an editor", async () => {
    const host = await hooked();
    const [zed, later] = [await editor(host), await editor(host)];
    const session = await zed.open();
    await zed.prompt(session, "Go");
    await zed.agent.request("session/close", session);
    await later.agent.request("session/load", { sessionId: session.sessionId, cwd: host.cwd, mcpServers: [] });
    const shown = { title: `Run ${command}`, rawInput: { command } };
    expect([zed.permissions[0].toolCall, later.calls()[0]]).toMatchObject([shown, shown]);
  });

  test("in headless output", async () => {
    const { stdout, stderr } = await (await hooked()).vibe(["-p", "Go", "--output", "streaming"]);
    expect(jsonLines(stdout).find(({ type }) => type === "callback").detail.effect.input).toMatchObject({ command });
    expect(stderr).toContain(command);
  });
});
