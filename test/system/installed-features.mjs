// Copied into an app with a plain install, where it uses the parts that load lazily. The argument is an MCP server.
import { createRequire } from "node:module";

const [format, server] = process.argv.slice(2);
const require = createRequire(import.meta.url);
const load = (name) => (format === "cjs" ? require(name) : import(name));
const { Agent, hostSandbox, stdioMcp, tool } = await load("vibe-sdk");
const { call, scriptedModel } = await load("vibe-sdk/testing");
const { serve } = await load("vibe-sdk/server");

async function resultOf(step, options) {
  const model = scriptedModel(({ messages }) => messages[2]?.text ?? step);
  return (await new Agent({ model, ...options }).run("Go.", { onApproval: () => "allow" })).text;
}

const sandbox = hostSandbox({ root: "." });
const next = tool({ name: "next", description: "", inputSchema: { type: "object" }, execute: ({ n }) => n + 1 });
// A capability like the built-in subagents. Its agent's call needs an approval, which comes up to the first agent's run.
const helper = new Agent({
  model: scriptedModel(({ messages }) => messages[2]?.text ?? call("next", { n: 1 })),
  tools: [{ ...next, permission: "ask" }],
});
const delegate = tool({
  name: "delegate",
  description: "",
  inputSchema: { type: "object" },
  idempotent: true,
  execute: async (_, { nested }) => (await nested.runAgent(helper, "Count.")).value.response,
});
const delegation = { agents: { delegate: helper }, open: () => ({ tools: [delegate] }) };
const served = await serve(new Agent({ model: scriptedModel([]) }), { port: 0 });
const results = {
  bash: await resultOf(call("bash", { command: "echo ran" }), { sandbox }),
  grep: await resultOf(call("grep", { pattern: "vibe-sdk", path: "package.json" }), { sandbox }),
  mcp: await resultOf(call("s__pid"), { mcps: { s: stdioMcp({ command: process.execPath, args: [server] }) } }),
  program: await resultOf(call("run_typescript", { code: "return tools.next({ n: 41 })" }), {
    tools: [next],
    programmaticTools: true,
  }),
  nestedAgent: await resultOf(call("delegate"), { capabilities: [delegation] }),
  serve: (await fetch(`${served.url}/openapi.json`)).status,
};
await served.close();
console.log(JSON.stringify(results));
