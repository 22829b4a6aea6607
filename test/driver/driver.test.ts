// @module-tag slow
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { VibeCliError, vibeCliChat } from "vibe-sdk/driver";
import { call } from "vibe-sdk/testing";
import { describe, expect, test, vi } from "vitest";
import { runExample } from "../support/examples";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { machine, VIBE } from "../support/vibe";

const usage = { input: 1000, output: 100 };
const on = ({ env, cwd }, options = {}) => ({ binary: VIBE, env, cwd, ...options });
const conversation = [
  { role: "system", content: "Be brief." },
  { role: "user", content: "One?" },
  { role: "assistant", content: "1", metadata: { sessionId: "abc" } },
  { role: "user", content: "Two?" },
];

function program(script, path = "vibe") {
  const folder = scratch({ [path]: `#!/bin/bash\n${script}` });
  chmodSync(join(folder, path), 0o755);
  return { folder, binary: join(folder, path) };
}

describe("the command", () => {
  const dry = (options, messages = conversation) => vibeCliChat(messages, { binary: VIBE, dryRun: true, ...options });

  test("holds the whole conversation, or with stateful only what is new", async () => {
    expect((await dry({})).stdin).toBe("Be brief.\n\nUser: One?\n\nAssistant: 1\n\nUser: Two?\n");
    expect((await dry({ systemPromptMode: "ignore" }, conversation.slice(0, 2))).stdin).toBe("One?\n");
    expect(await dry({ stateful: true })).toMatchObject({
      stdin: "Two?\n",
      args: expect.arrayContaining(["--resume=abc"]),
    });
    expect(await dry({ sessionId: "xyz" })).toMatchObject({
      stdin: expect.stringContaining("One?"),
      args: expect.arrayContaining(["--resume=xyz"]),
    });
  });

  test("is found in VIBE_CLI_PATH, then on PATH, then where installers put it", async () => {
    const [named, onPath, installed] = [program(""), program(""), program("", ".local/bin/vibe")];
    const env = { VIBE_CLI_PATH: named.binary, PATH: onPath.folder, HOME: installed.folder };
    const found = async (changes) => (await dry({ binary: undefined, env: { ...env, ...changes } })).binary;
    expect(await found({})).toBe(named.binary);
    expect(await found({ VIBE_CLI_PATH: undefined })).toBe(onPath.binary);
    expect(await found({ VIBE_CLI_PATH: undefined, PATH: "" })).toBe(installed.binary);
    await expect(dry({ binary: "no-such-vibe" })).rejects.toMatchObject({ code: "not_found" });
  });

  test.each([
    { maxTurns: 1.5 },
    { maxBudgetUsd: 0 },
    { timeout: -1 },
    { cliTools: "false" },
    { systemPromptMode: "x" },
    { tools: true },
  ])("refuses %j", (options) => expect(dry(options)).rejects.toThrow(Object.keys(options)[0]));
});

describe("a chat", () => {
  test("streams, reports usage and continues its session", async () => {
    const user = await machine([
      { text: ["Pa", "ris."], usage, delayMs: 20 },
      { text: "Big.", usage },
    ]);
    const pieces = [];
    const options = on(user, { model: "mistral-large-4", stateful: true, stream: (text) => pieces.push(text) });
    const first = await vibeCliChat("Capital?", options);
    expect(pieces.join("")).toBe("Paris.");
    const { messages, reply } = await vibeCliChat([...first.messages, { role: "user", content: "Size?" }], options);

    expect(messages.map(({ content }) => content)).toEqual(["Capital?", "Paris.", "Size?", "Big."]);
    expect(user.body(1).messages.slice(1)).toMatchObject([{ content: "Capital?" }, {}, { content: "Size?" }]);
    expect(reply.metadata).toEqual({
      sessionId: first.reply.metadata.sessionId,
      model: "mistral-large-4",
      usage: { inputTokens: 1000, outputTokens: 100, cachedInputTokens: 0, totalTokens: 1100 },
      costUsd: expect.closeTo(0.00091, 8),
      toolCalls: 0,
      streamed: true,
    });
  });

  test("runs no tool, hook or server by default, even in a trusted folder", async () => {
    const write = call("write_file", { path: "tool-ran", content: "" });
    const user = await machine([write, "No.", write, "Yes."], {
      "home/trusted_folders.toml": 'trusted = ["~/work"]',
      "work/.vibe/config.toml": '[[mcp_servers]]\nname = "s"\ntransport = "stdio"\ncommand = "touch server-ran"',
      "work/.vibe/hooks.toml": '[[hooks]]\nname = "h"\ntype = "post_agent"\ncommand = "touch hook-ran"',
    });
    const ran = () => ["tool-ran", "server-ran", "hook-ran"].map((name) => existsSync(join(user.cwd, name)));
    const { reply } = await vibeCliChat("x", on(user, { env: { ...user.env, VIBE_CWD: user.cwd } }));
    expect(reply).toMatchObject({ content: "No.", metadata: { toolCalls: 1 } });
    expect(ran()).toEqual([false, false, false]);
    await vibeCliChat("x", on(user, { cliTools: true }));
    expect(ran()).toEqual([true, true, true]);
  });

  test("cliTools sets a session's profile aside for the call, and not its tool lists", async () => {
    const user = await machine(["One.", call("write_file", { path: "a", content: "a" }), "Two.", "Three."]);
    const { stdout } = await user.vibe(["-p", "x", "--agent", "ask", "--disabled-tools", "bash", "--output", "json"]);
    await vibeCliChat("x", on(user, { cliTools: true, sessionId: JSON.parse(stdout)[0].sessionId }));
    expect([user.read("work/a"), user.tools(-1).includes("bash")]).toEqual(["a", false]);
    expect((await user.vibe(["-p", "x", "-c"])).stderr).toContain("keeps --agent ask");
  });

  test.each([
    ["step_limit", { maxTurns: 1 }, call("bash", { command: "pwd" })],
    ["cost_limit", { maxBudgetUsd: 1e-7 }, { text: "Dear.", usage }],
    ["empty_reply", {}, { text: "" }],
    ["authentication", {}, { status: 401 }],
    ["output_truncated", {}, { text: "Cut", finishReason: "length" }],
    [
      "context_overflow",
      {},
      { status: 400, message: "Prompt contains 300000 tokens, too large for model with 262144 maximum context length" },
    ],
  ])("rejects with %s, never with the previous reply", async (code, options, step) => {
    const user = await machine((_, index) => (index === 0 ? "First." : step));
    const { messages, reply } = await vibeCliChat("1", on(user));
    const next = vibeCliChat([...messages, { role: "user", content: "2" }], on(user, { stateful: true, ...options }));
    await expect(next).rejects.toBeInstanceOf(VibeCliError);
    await expect(next).rejects.toMatchObject({ code, sessionId: reply.metadata.sessionId });
  });

  test("takes back streamed text that was cut off, and counts its cost", async () => {
    const user = await machine([
      { text: "Cut", finishReason: "length", usage },
      { text: "Whole.", usage },
    ]);
    const pieces = [];
    const [stream, onDiscard] = [(text) => pieces.push(text), (text) => pieces.push(`<${text}>`)];
    const { reply } = await vibeCliChat("x", on(user, { stream, onDiscard }));
    expect([pieces.join(""), reply.content, reply.metadata.usage.totalTokens]).toEqual([
      "Cut<Cut>Whole.",
      "Whole.",
      2200,
    ]);
  });

  test("reads any text, however the output is cut and whatever else is printed", async () => {
    const { binary } = program(
      'echo "A banner"; printf %s "$LINE" | head -c "$CUT"; sleep 0.01; printf %s "$LINE" | tail -c "+$((CUT + 1))"',
    );
    const property = fc.asyncProperty(fc.string({ unit: "binary" }), fc.nat(150), async (given, cut) => {
      const text = `é\u2028${given}`;
      const entry = { type: "message", role: "assistant", sessionId: "s", content: [{ type: "text", text }] };
      const { reply } = await vibeCliChat("x", { binary, env: { LINE: JSON.stringify(entry), CUT: `${cut + 1}` } });
      expect(reply).toMatchObject({ content: text, metadata: { usage: null, costUsd: null, model: null } });
    });
    await fc.assert(property, propertyRuns(15));
  });

  test("a timeout is an error", async () => {
    const { binary } = program("exec sleep 60");
    await expect(vibeCliChat("x", { binary, timeout: 0.1 })).rejects.toMatchObject({ code: "time_limit" });
  });

  test("stopping ends the whole tree, even processes in other groups that ignore SIGTERM", async () => {
    const { folder, binary } = program("trap '' TERM; set -m; sleep 60 & echo $! > pid; wait");
    const controller = new AbortController();
    const chat = vibeCliChat("x", { binary, cliTools: true, cwd: folder, signal: controller.signal });
    const pid = await vi.waitFor(() => /^\d+(?=\n)/.exec(readFileSync(join(folder, "pid"), "utf8"))[0], 30_000);
    controller.abort();
    await expect(chat).rejects.toMatchObject({ code: "canceled" });
    // Without an init process to collect it, a dead orphan stays as a zombie.
    const isZombie = () => existsSync(`/proc/${pid}`) && / Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
    await vi.waitFor(() => isZombie() || expect(() => process.kill(Number(pid), 0)).toThrow(), 30_000);
  });

  test("the example runs", async () => {
    const { server } = await machine(["Named constants.", "A queue of callbacks.", "setTimeout(f)."]);
    const { stdout } = await runExample("driver.ts", { server, env: { VIBE_CLI_PATH: VIBE } });
    expect(stdout).toMatch(/^Named constants\.\nA queue of callbacks\.\nsetTimeout\(f\)\.\n.*tokens/);
  });
});
