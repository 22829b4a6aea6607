// Type-checked against the built declarations by types.test.ts, and never run.
import {
  Agent,
  type AgentOptions,
  type AgentSession,
  clientTool,
  Harness,
  type Hooks,
  hostSandbox,
  type JsonObject,
  RunError,
  type RunOptions,
  sessionInput,
  stdioMcp,
  type Tool,
  todo,
  tool,
} from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const model = "mistral-large-4";
const description = "";
const tenant = sessionInput({ name: "tenant", schema: z.enum(["acme", "globex"]) });
const user = sessionInput({ name: "user" });
const refund = tool({
  name: "refund",
  description,
  inputSchema: z.object({ amount: z.number(), currency: z.string().default("EUR") }),
  inputs: [tenant],
  execute: () => "Done.",
});
const locate = clientTool({
  name: "locate",
  description,
  inputSchema: z.object({ precise: z.boolean() }),
  outputSchema: z.object({ city: z.string() }),
});

// A session needs the inputs of the agent and of its tools.
const agent = new Agent({
  name: "billing",
  description,
  model,
  tools: [refund, locate],
  inputs: [user],
  instructions: (context) => `You help ${context.input(tenant).toUpperCase()}.`,
  outputSchema: z.object({ total: z.number() }),
});
const inputs = { tenant: "acme", user: "ada" } as const;
expectTypeOf((await agent.run("Go.", { inputs })).output).toEqualTypeOf<{ total: number }>();
agent.session({ id: "stored" });
// @ts-expect-error: there are no inputs
agent.run("Go.");
// @ts-expect-error: nor here
agent.session({ metadata: {} });
// @ts-expect-error: user is missing
agent.session({ inputs: { tenant: "acme" } });
// @ts-expect-error: tenant is misspelt
agent.run("Go.", { id: "new", inputs: { tenat: "acme", user: "ada" } });
// @ts-expect-error: there is no such tenant
agent.run("Go.", { inputs: { tenant: "initech", user: "ada" } });
// @ts-expect-error: a user is a string
agent.run("Go.", { inputs: { tenant: "acme", user: 1 } });
// @ts-expect-error: the option is onText
agent.run("Go.", { inputs, ontext() {} });

// Also where they are written in place.
const inPlace = new Agent({
  model,
  inputs: [sessionInput({ name: "plan" })],
  tools: [tool({ name: "a", description, inputSchema: {}, inputs: [user], execute: () => 1 })],
});
inPlace.run("Go.", { inputs: { plan: "pro", user: "ada" } });
// @ts-expect-error: plan is missing
inPlace.run("Go.", { inputs: { user: "ada" } });
// @ts-expect-error: user is missing
inPlace.run("Go.", { inputs: { plan: "pro" } });

// And those of its specialists, subagents and capabilities.
new Agent({ model, handoffs: [agent] }).run("Go.", { inputs });
// @ts-expect-error: a specialist needs them
new Agent({ model, handoffs: [agent] }).run("Go.");
// @ts-expect-error: a subagent needs them
new Agent({ model, subagents: [agent] }).run("Go.");
// @ts-expect-error: a capability needs one
new Agent({ model, capabilities: [{ inputs: [user], open: ({ input }) => ({ instructions: input(user) }) }] }).run(
  "Go.",
);

// A name narrows the arguments, beside built-in tools and MCP servers too.
new Agent({
  model,
  tools: [locate, todo()],
  handoffs: [agent],
  subagents: [new Agent({ name: "child", description, model })],
  sandbox: hostSandbox({ root: "." }),
  mcps: { github: stdioMcp({ command: "github" }) },
  hooks: {
    beforeTool({ name, arguments: args }) {
      if (name === "child") expectTypeOf(args.task).toEqualTypeOf<string>();
      if (name === "bash" || name === "github__merge") return { refuse: String(args.command) };
      // @ts-expect-error: there is no such tool
      if (name === "refnud") return;
      if (name !== "refund") return;
      expectTypeOf(args.currency).toEqualTypeOf<string | undefined>();
      // @ts-expect-error: there is no such argument
      args.amuont;
      return { arguments: { ...args, amount: Math.min(args.amount, 20) } };
    },
    afterTool: (call) => void (call.name === "locate" && expectTypeOf(call.arguments.precise).toEqualTypeOf<boolean>()),
  },
});
new Agent({
  model,
  tools: [tool({ name: "inline", description, inputSchema: z.object({ n: z.number() }), execute: ({ n }) => n })],
  hooks: [{ beforeTool: (call) => void (call.name === "inline" && call.arguments.n.toFixed()) }],
});
// @ts-expect-error: there is no such hook
new Agent({ model, tools: [refund], hooks: { beforeTools() {} } });
// @ts-expect-error: there is no such option
new Agent({ model, tools: [refund], hook: {} });

await agent.run("Go.", {
  inputs,
  onApproval(request) {
    if (request.tool !== "refund") return "deny";
    expectTypeOf(request.arguments.currency).toEqualTypeOf<string>();
    return { decision: "allow", arguments: { ...request.arguments, amount: request.arguments.amount / 2 } };
  },
});
const state = await agent.session({ inputs }).runToCompletion("Go.", {
  onApproval: ({ tool, arguments: args }) => (tool === "refund" && args.amount < 50 ? "allow" : "deny"),
});
if (state.output.status === "completed") expectTypeOf(state.output.value.output).toEqualTypeOf<{ total: number }>();

// Code that knows nothing of an agent's types still fits.
declare const plain: { hooks: Hooks; run: RunOptions; tools: Tool[]; options: AgentOptions };
new Agent({
  model,
  tools: [refund, locate],
  hooks: [plain.hooks, { beforeTool: (call) => void call.arguments.amount }],
});
agent.run("Go.", { ...plain.run, inputs });
export const session: AgentSession = agent.session({ inputs });
export const untyped: Agent = agent;
untyped.run("Go.", { onApproval: ({ tool }) => (tool === "any" ? "allow" : "deny") });
new Agent(plain.options).run("Go.");
new Agent({ ...agent.options, model }).run("Go.");
new Agent({
  model,
  tools: plain.tools,
  hooks: { beforeTool: (call) => void expectTypeOf(call.arguments).toEqualTypeOf<JsonObject>() },
});
new Agent({
  model,
  tools: [locate],
  harness: new Harness(),
  hooks: { beforeTool: ({ name }) => void (name === "any") },
});
new Agent({ model, subagents: [untyped], hooks: { beforeTool: ({ name }) => void (name === "any") } });
export class Own extends Agent {}
export const isAgent = (value: unknown) => value instanceof Agent && value.name;

// A schema may give what JSON cannot hold.
const inputSchema = z.object({
  at: z.string().transform((text) => new Date(text)),
  any: z.unknown(),
  tags: z.array(z.object({ a: z.string().optional() })),
});
new Agent({ model, tools: [tool({ name: "book", description, inputSchema, execute: ({ at }) => at.getTime() })] }).run(
  "Go.",
  {
    onApproval: ({ tool, arguments: args }) =>
      tool === "book" && args.at.startsWith("2") && args.tags[0]?.a ? { decision: "allow", arguments: args } : "deny",
  },
);

// A client takes its types from the agent.
const { url } = await serve(agent);
const remote = remoteAgent<typeof agent>({
  url,
  tools: { locate: ({ precise }) => ({ city: precise ? "Paris" : "" }) },
});
const answer = await remote.run("Go.", {
  inputs: { tenant: "acme" },
  onApproval: (request) => (request.tool === "refund" && request.arguments.amount < 50 ? "allow" : "deny"),
});
expectTypeOf(answer.output).toEqualTypeOf<{ total: number }>();
const { output } = await remote.session().runToCompletion("Go.");
if (output.status === "completed") expectTypeOf(output.value.output).toEqualTypeOf<{ total: number }>();
// @ts-expect-error: tenant is misspelt
remote.session({ inputs: { tenat: "acme" } });
// @ts-expect-error: there is no such tool
remoteAgent<typeof agent>({ url, tools: { locat: () => ({ city: "" }) } });
// @ts-expect-error: a city is a string
remoteAgent<typeof agent>({ url, tools: { locate: () => ({ city: 1 }) } });
remoteAgent({ url, tools: { anything: () => 1 } }).run("Go.", { inputs: { any: 1 } });

await remote.run("Go.").catch((error: unknown) => {
  if (error instanceof RunError) expectTypeOf(error.refusedBy).toEqualTypeOf<"guardrail" | "model" | undefined>();
});
