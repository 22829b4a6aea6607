// The measured agent. It is a module of its own because the blocking session needs one.
import { Agent, askUserQuestion, Budget, checkpoints, fileStore, hostSandbox, stdioMcp, tool } from "vibe-sdk";
import { JSON_ARGS, TOOL_NAMES, zodArgs } from "../peers/workloads.mjs";
import { ANSWER_SCHEMA, COMPACT_AT, lookUp } from "./features.mjs";
import { job, MCP_SERVER, MODEL } from "./job.mjs";

const z = job.needs.includes("zod") && (await import("zod")).z;
const inputSchema = z ? zodArgs(z) : JSON_ARGS;
const lookups = (permission) =>
  TOOL_NAMES.map((name) => tool({ name, description: "Look up a file.", inputSchema, permission, execute: lookUp }));
const POINTS = ["beforeTurn", "beforeModel", "afterModel", "beforeTool", "afterTool", "afterTurn"];

const base = { model: MODEL, limits: { maxSteps: Infinity }, compaction: false };
const OPTIONS = {
  tools: () => ({ tools: lookups("allow") }),
  approvals: () => ({ tools: lookups("ask") }),
  questions: () => ({ tools: [askUserQuestion()] }),
  typed: () => ({ outputSchema: z ? z.fromJSONSchema(ANSWER_SCHEMA) : ANSWER_SCHEMA }),
  subagents: () => ({
    subagents: [new Agent({ name: "explore", description: "Reads.", ...base, sandbox: hostSandbox({ root: "." }) })],
  }),
  mcp: () => ({ mcps: { lookup: stdioMcp({ ...MCP_SERVER, toolSeparator: "_" }) } }),
  programs: () => ({ programmaticTools: { maxCalls: 1e6 } }),
  skills: () => ({ skills: ["skills"] }),
  files: () => ({ sandbox: hostSandbox({ root: "." }), permissions: [{ tool: "*", decision: "allow" }] }),
  compaction: () => ({ compaction: { threshold: COMPACT_AT } }),
  // Results expire only where compaction is on.
  expiry: () => ({ compaction: { threshold: 1e9 } }),
  checkpoints: () => ({ capabilities: [checkpoints({ root: ".", folder: "../checkpoints" })] }),
  handoffs: () => ({
    handoffs: [new Agent({ name: "billing", description: "Bills.", ...base, tools: lookups("allow") })],
  }),
  redaction: () => ({ hooks: { redact: [/\b\d(?:[ -]?\d){12,18}\b/, /[\w.+-]+@[\w.-]+/] } }),
  budget: () => ({ limits: { ...base.limits, budget: new Budget({ maxCostUsd: 1e6 }) } }),
  store: () => ({ store: fileStore("sessions") }),
  hooks: () => ({ hooks: { ...Object.fromEntries(POINTS.map((point) => [point, () => {}])), streamUnchecked: true } }),
  permissions: () => ({
    permissions: [
      { tool: "*", arguments: { path: "secrets/**" }, decision: "deny" },
      { tool: "*", decision: job.needs.includes("approvals") ? "ask" : "allow" },
    ],
  }),
};

const parts = job.needs.map((need) => OPTIONS[need]?.());

export default new Agent(Object.assign({}, base, ...parts, { hooks: parts.flatMap((part) => part?.hooks ?? []) }));
