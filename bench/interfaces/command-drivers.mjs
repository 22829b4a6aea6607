// `vibe -p` and `vibe-acp`. cell.mjs says what a driver is. The cell stands for the user's script or editor, so its own
// CPU does not count.
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { stringify } from "smol-toml";
import { ANSWER_SCHEMA, blocksOf, COMPACT_AT } from "./features.mjs";
import { job, MCP_SERVER, MODEL } from "./job.mjs";
import { start } from "./processes.mjs";

const LOOKUPS = { enabled_tools: ["lookup_*"], mcp_servers: [{ name: "lookup", transport: "stdio", ...MCP_SERVER }] };
const SETTINGS = {
  tools: LOOKUPS,
  mcp: LOOKUPS,
  approvals: { ...LOOKUPS, bypass_tool_permissions: false },
  questions: { enabled_tools: ["ask_user_question"] },
  subagents: { enabled_tools: ["explore", "read_file"] },
  skills: { enabled_tools: ["skill"], skill_paths: [resolve("skills")] },
  files: { enabled_tools: ["*_file", "search_replace", "grep", "bash"] },
};

function configure() {
  const auto_compact_threshold = job.needs.includes("compaction") ? COMPACT_AT : job.needs.includes("expiry") ? 1e9 : 0;
  const base = {
    active_model: MODEL,
    models: [{ alias: MODEL, name: MODEL, provider: "mistral", auto_compact_threshold }],
    enabled_tools: ["todo"],
    bypass_tool_permissions: true,
  };
  process.env.VIBE_HOME = resolve("../settings");
  mkdirSync("../settings", { recursive: true });
  writeFileSync("../settings/config.toml", stringify(Object.assign(base, ...job.needs.map((need) => SETTINGS[need]))));
}

const command = (name, ...args) => start(join(import.meta.dirname, "../../dist/cli", name), ...args);
const lastReply = (entries) => entries.findLast(({ role }) => role === "assistant");

/** `read` finds the answer, and if it can the session's id, in what the command printed. */
function printing(flags, read) {
  configure();
  if (job.needs.includes("typed")) flags.push("--json-schema", JSON.stringify(ANSWER_SCHEMA));
  let total = 0;
  const session = (id) => ({
    async ask(prompt) {
      const { stdout, stop } = command(
        "vibe.js",
        "-p",
        prompt,
        "--max-turns",
        "100000",
        ...flags,
        ...(id ? ["--resume", id] : []),
      );
      const [output, cpuMs] = await Promise.all([text(stdout), stop()]);
      total += cpuMs;
      return read(output);
    },
  });
  return { session, cpu: () => total, stop() {}, startsAfresh: true };
}

function resourceOf(block) {
  if (block.type === "text") return block;
  const [, mimeType, blob] = /^data:(.*?);base64,(.*)/.exec(block.document_url);
  const content = mimeType.startsWith("text/") ? { text: atob(blob) } : { blob };
  return { type: "resource", resource: { uri: `file:///${block.document_name}`, mimeType, ...content } };
}

function acp() {
  configure();
  const { stdin, stdout, cpu, stop } = command("vibe-acp.js");
  const send = (message) => stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let [answer, lastId, settle, handlers] = ["", 0];
  const ANSWERS = {
    "session/request_permission": () =>
      handlers.onApproval() && { outcome: { outcome: "selected", optionId: "allow-0" } },
    "elicitation/create": () => ({ action: "accept", content: { choice0: handlers.onCallback().answers[0].answer } }),
  };
  createInterface(stdout).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (error) throw new Error(error.message);
    if (!method) settle(result);
    else if (ANSWERS[method]) send({ id, result: ANSWERS[method]() });
    else if (params.update?.sessionUpdate === "tool_call") answer = "";
    else if (params.update?.sessionUpdate === "agent_message_chunk") answer += params.update.content.text;
  });
  const request = (method, params) => {
    send({ id: ++lastId, method, params });
    return new Promise((resolve) => (settle = resolve));
  };
  const ready = request("initialize", { protocolVersion: 1, clientCapabilities: { elicitation: { form: {} } } });

  async function session(stored) {
    await ready;
    const place = { cwd: process.cwd(), mcpServers: [], sessionId: stored };
    const { sessionId = stored } = await request(stored ? "session/load" : "session/new", place);
    return {
      async ask(prompt, given) {
        [answer, handlers] = ["", given];
        await request("session/prompt", { sessionId, prompt: blocksOf(prompt).map(resourceOf) });
        // A note to the user, such as of a compaction, is a quotation before the answer.
        return { id: sessionId, text: answer.replace(/^\n\n> .*\n\n/, "") };
      },
      close: () => request("session/close", { sessionId }),
    };
  }
  return { session, cpu, stop };
}

export const COMMAND_DRIVERS = {
  text: () => printing([], (output) => ({ text: output.slice(0, -1) })),
  json: () =>
    printing(["--output", "json"], (output) => {
      const { sessionId, content } = lastReply(JSON.parse(output));
      return { id: sessionId, text: content[0].text };
    }),
  streaming: () =>
    printing(["--output", "streaming", "--stream-deltas"], (output) => {
      const lines = output.trim().split("\n");
      const deltas = lines.map((line) => JSON.parse(line)).filter(({ type }) => type === "delta");
      return { text: deltas.map(({ text }) => text).join("") };
    }),
  acp,
};
