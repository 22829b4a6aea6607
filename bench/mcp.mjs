// The cost of an MCP call over the bare official client, and of a session with many tools.
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Agent, stdioMcp, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";

const TARGET = 1.2;
const ROUNDS = 40;
const CALLS = 50;
const ARGS = { message: "hello" };
const SERVER = {
  command: process.execPath,
  args: [fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js")), "stdio"],
};

const client = new Client({ name: "bare", version: "1" });
await client.connect(new StdioClientTransport({ ...SERVER, stderr: "ignore" }));
await client.listTools();
const bare = (args) => client.callTool({ name: "echo", arguments: args });

async function msPerCall(run) {
  const started = performance.now();
  await run();
  return (performance.now() - started) / CALLS;
}

async function repeat(run) {
  for (let n = 0; n < CALLS; n++) await run();
}

// `echo` is the MCP tool, and `wrapped` is what a user would write around the bare client.
let echo;
let alone;
let steps = [];
const anyObject = { description: "", inputSchema: { type: "object" } };
const agent = new Agent({
  model: scriptedModel(() => steps.pop() ?? "Done."),
  mcps: { s: stdioMcp({ ...SERVER, shared: true }) },
  capabilities: [
    {
      open: () => ({
        arrange(offer) {
          echo ??= offer.callable.find(({ name }) => name === "s__echo");
          return offer;
        },
      }),
    },
  ],
  tools: [
    tool({ name: "wrapped", ...anyObject, execute: bare }),
    tool({
      name: "alone",
      ...anyObject,
      async execute(_, context) {
        alone = await msPerCall(() => repeat(() => echo.execute(ARGS, context)));
      },
    }),
  ],
});

async function turn(name, count) {
  steps = Array.from({ length: count }, (_, n) => call(name, { message: `${ARGS.message} ${n}` }));
  const { state } = await agent.run("Go.");
  const failed = state.history.find(({ payload }) => payload.state?.output.status === "failed");
  if (failed) throw new Error(JSON.stringify(failed));
}

// Holds the shared server open between runs.
const holder = agent.session();
await holder.runToCompletion("Connect.");
const times = { bare: [], alone: [], wrapped: [], step: [] };
for (let round = 0; round < ROUNDS; round++) {
  times.bare.push(await msPerCall(() => repeat(() => bare(ARGS))));
  await turn("alone", 1);
  times.alone.push(alone);
  times.wrapped.push(await msPerCall(() => turn("wrapped", CALLS)));
  times.step.push(await msPerCall(() => turn("s__echo", CALLS)));
}
await Promise.all([holder.close(), client.close()]);

const median = (name) => times[name].sort((a, b) => a - b)[ROUNDS >> 1];
const compare = (label, ours, theirs) => {
  const ratio = median(ours) / median(theirs);
  console.log(`${label}: ${median(ours).toFixed(3)} ms against ${median(theirs).toFixed(3)} ms, ${ratio.toFixed(2)}x`);
};
compare(`an MCP call against the bare client's (target ${TARGET}x)`, "alone", "bare");
compare("a whole step against one whose tool wraps the bare client", "step", "wrapped");
compare("a whole step, scripted model and record included, against a bare call", "step", "bare");

async function cpuOfSession(tools) {
  const args = [`${import.meta.dirname}/interfaces/mcp-server.mjs`, String(tools)];
  const mcps = { s: stdioMcp({ command: process.execPath, args, shared: true }) };
  const many = new Agent({ model: scriptedModel(() => "Done."), mcps });
  await many.run("Connect.");
  const before = process.cpuUsage();
  await repeat(() => many.run("Go."));
  const { user, system } = process.cpuUsage(before);
  return ((user + system) / 1000 / CALLS).toFixed(1);
}
for (const tools of [1000, 10_000]) {
  console.log(`a session on a shared server with ${tools} tools: ${await cpuOfSession(tools)} ms of CPU`);
}
