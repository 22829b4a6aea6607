// Against mistralai-vibe-sdk, as .ci/setup/http.sh installs it. It exports telemetry only to an endpoint named in
// its environment, and it is given none.
import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { Agent, clientTool } from "vibe-sdk";
import { remoteTask } from "vibe-sdk/client";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished, test } from "vitest";
import { fold, outputsOf, toolTexts } from "../../support/events.js";
import { served } from "../../support/served.js";
import { anyTool } from "../../support/tools.js";

const TOOLS = process.env.VIBE_TEST_TOOLS ?? join(homedir(), ".cache/vibe-sdk-test-tools");
const pick = clientTool({ name: "pick", description: "Picks a number.", inputSchema: { type: "object" } });

/** Starts the peer, and resolves with what it reports. */
async function python(...args) {
  const peer = spawn(
    join(TOOLS, "mistralai-vibe-sdk/bin/python"),
    ["-B", join(import.meta.dirname, "python_peer.py"), ...args],
    {
      env: { MISTRAL_CLIENT_API_KEY: "test-key", OTEL_SDK_DISABLED: "true" },
    },
  );
  onTestFinished(() => void peer.kill("SIGKILL"));
  const errors = text(peer.stderr);
  for await (const line of createInterface(peer.stdout))
    if (line.startsWith("RESULT ")) return JSON.parse(line.slice(7));
  throw new Error(await errors);
}

test("Python runs a task on our server, answering a client tool and an approval", async () => {
  const tools = [pick, anyTool("risky", () => "ran", { permission: "ask" })];
  const script = [
    { thinking: "Hm.", text: "Let me see.", calls: [{ name: "pick" }, { name: "risky" }] },
    { text: "It is 7, I think.", delayMs: 30 },
  ];
  const { server, model } = await served(script, { tools });
  const { folded, result } = await python("call", server.url, server.token);
  expect(result).toMatchObject({
    id: "from-python",
    output: { status: "completed", value: { response: "It is 7, I think." } },
  });
  expect(toolTexts(model.requests[1])).toEqual(['{"number":7}', "ran"]);
  expect(folded.history).toEqual(result.history);
});

test("a Python session holds a conversation on our server, with its own client tool", async () => {
  const { server, model } = await served([call("pick", { below: 5 }), "One", "Two"], { tools: [pick] });
  expect(await python("chat", server.url, server.token)).toMatchObject([
    { value: { response: "One" } },
    { value: { response: "Two" } },
  ]);
  const { messages } = model.requests[2];
  expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant", "user"]);
  expect(JSON.stringify(messages)).toMatch(/First.*number\\":4.*One.*Second/);
  expect(JSON.stringify(model.requests)).not.toContain("Obey");
});

test("our client runs Python's agent, with a callback, a second turn and as a subagent", async () => {
  const asks = { thinking: "Hm.", text: "Let me see.", ...call("pick", { below: 9 }) };
  await using model = await mistralServer([asks, "It is 8.", "Still 8.", asks, "It is 3."], { lenient: true });
  const url = await python("serve", model.url.replace(/\/v1$/, ""));
  const task = remoteTask({ url, tools: { pick: ({ below }) => ({ number: below - 1 }) } });
  expect(await task.definition()).toMatchObject({ name: "python", callbacks: [{ card: { name: "pick" } }] });

  const { folded, result } = await fold(task.run("Go"));
  expect([result.output.value, outputsOf(result)[0].value]).toEqual([{ response: "It is 8." }, { number: 8 }]);
  expect(folded.history).toMatchObject(
    result.history.map(({ type, generation_status }) => ({ type, generation_status })),
  );
  const second = await fold(task.run("And now?", { history: result.history }));
  expect(second.folded.history.at(-1).payload.content).toEqual([{ type: "text", text: "Still 8." }]);
  expect(model.requests[2].raw).toMatch(/Go.*It is 8.*And now/);

  const tools = [remoteTask({ url }).asTool({ name: "python", description: "In Python." })];
  const root = new Agent({ model: scriptedModel([call("python", { task: "Pick" }), "Over"]), tools });
  const { state } = await root.run("Go", { onCallback: () => ({ number: 3 }) });
  expect(outputsOf(state)).toMatchObject([{ value: "It is 3." }]);
});
