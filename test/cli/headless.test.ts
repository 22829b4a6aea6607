import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "vibe-sdk/testing";
import { describe, expect, test, vi } from "vitest";
import { calls, jsonLines, machine } from "../support/vibe";

const usage = { input: 1000, output: 100 };
const answer = (text) => ({ text, usage });
const pwd = { ...call("bash", { command: "pwd" }), usage };
const stall = { text: "So far", fault: "stall" };
const cutOff = { text: "Cut", finishReason: "length", usage };
const exported = (user) => JSON.parse(user.read("work/out/export.json"));

describe("prompts", () => {
  test("an argument is answered on standard output alone", async () => {
    const user = await machine(["Hello."]);
    expect(await user.vibe(["-p", "Hi"])).toEqual({ code: 0, stdout: "Hello.\n", stderr: "" });
    expect(user.server.refusals).toEqual([]);
    expect(user.tools()).toEqual(expect.arrayContaining(["read_file", "search_replace", "bash", "grep"]));
    expect(user.tools()).not.toContain("ask_user_question");
    expect(user.server.requests[0].raw).not.toContain("web_fetch");
  });

  test("the first request is under 3.4 KB with every tool", async () => {
    const user = await machine(["Hello."]);
    await user.vibe(["-p", "Hi", "--auto-approve"]);
    for (const name of ["web_fetch", "web_search", "explore", "process_start"])
      expect(user.server.requests[0].raw).toContain(name);
    expect(Buffer.byteLength(user.server.requests[0].raw)).toBeLessThan(3400);
  });

  test("glob is left to tool search, and runs whether it was loaded or not", async () => {
    const find = call("glob", { pattern: "*.md" });
    const user = await machine([find, call("search_tools", { query: "glob" }), "Done."], { "work/a.md": "" });
    await user.vibe(["-p", "Hi"]);
    expect(user.body(1).messages.at(-1).content).toBe("a.md");
    expect([0, 1, 2].map((step) => user.tools(step).includes("glob"))).toEqual([false, false, true]);
  });

  test("a file and standard input give the same prompt, whatever their BOM and line endings", async () => {
    const saved = "\uFEFFcafé\r\nau lait\r\n\r\n";
    const user = await machine(["1", "2"], { "work/task.md": saved });
    await user.vibe(["--prompt-file", "task.md"]);
    await user.vibe(["-p"], { input: saved });
    expect([0, 1].map((index) => user.body(index).messages.at(-1).content)).toEqual(["café\nau lait", "café\nau lait"]);
  });

  test.each([
    [["-p"], "Error: No prompt provided for programmatic mode"],
    [["-p", "x", "--prompt-file", "f"], "Error: Pass either -p TEXT or --prompt-file"],
    [["--prompt-file", "binary.md"], "binary.md:2: This is not UTF-8"],
    [["-p", "x", "--resume"], "Error: --resume requires a session ID in programmatic mode"],
    [["-p", "x", "--resume", "../abc"], "Error: Session not found: ../abc"],
    [["-p", "x", "--base-url", ""], "It is empty"],
    [["-p", "x", "--add-dir", ""], "It is empty"],
    [["-p", "x", "--workdir", ""], "--workdir is empty"],
    [["-p", "x", "--model", ""], "It is empty"],
    [["-p", "one", "-p", "two"], "vibe takes one prompt"],
    [["-p", "fix", "it"], "Put it in quotes"],
    [["-p", "fix", "the", "bug"], "Put it in quotes"],
    [["-p", "Review this.", "-"], "Error: Standard input was empty"],
    [["--time-limit", "5"], "--time-limit needs -p"],
    [["-p", "x", "--model", "gpt"], "Error: Unknown model: gpt. Available: mistral-large-4-0"],
    [["-p", "x", "--workdir", "nowhere"], "--workdir does not exist"],
    [["-p", "x", "--max-turns", "1.5"], "whole number"],
    [["-p", "x", "--disabled-tools", "re:("], "no valid glob or regular expression"],
    [["-p", "x", "--system-prompt-file", "empty.md"], "is empty"],
    [["-p", "x", "--smart-approve"], "--smart-approve is not supported"],
    [["config", "get", "x"], "vibe config is not supported"],
    [["--nope"], "unknown option '--nope'"],
  ])("%j exits 1 and says why", async (args, message) => {
    const user = await machine([], { "work/binary.md": "a\n\0", "work/empty.md": "\n" });
    expect(await user.vibe(args)).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(message) });
    expect(user.server.requests).toEqual([]);
  });

  test("a system prompt replaces the built-in one and keeps the project's instructions", async () => {
    const user = await machine(["ok"], { "work/AGENTS.md": "Use tabs." });
    await user.vibe(["-p", "x", "--trust", "--system-prompt", "Talk like a pirate."]);
    expect(user.system()).toMatch(/^Talk like a pirate\.[\s\S]*Use tabs\./);
    expect(user.system()).not.toContain("coding agent");
  });
});

describe("output", () => {
  test("tidyllm's call works, resumes, and shows the model no tool", async () => {
    const user = await machine([answer("Paris."), answer("Two million.")]);
    const args = ["-p", "--output", "json", "--trust", "--agent", "ask", "--disabled-tools", "re:.*"];
    const model = "mistral-small-latest";
    const env = {
      VIBE_MODELS: JSON.stringify([{ name: model, provider: "mistral", alias: model }]),
      VIBE_ACTIVE_MODEL: model,
    };
    const [{ sessionId }] = JSON.parse((await user.vibe(args, { input: "Capital?\n", env })).stdout);
    const limits = ["--max-turns", "2", "--max-price", "0.5", "--resume", sessionId];
    const entries = JSON.parse((await user.vibe([...args, ...limits], { input: "Size?\n", env })).stdout);

    expect(sessionId).toMatch(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
    expect(entries.map(({ content }) => content[0].text)).toEqual(["Capital?", "Paris.", "Size?", "Two million."]);
    expect(entries[3]).toMatchObject({ sessionId, inputEntryId: entries[2].id, model, usage: { totalTokens: 1100 } });
    expect(entries[3].costUsd).toBeCloseTo(0.00021, 8);
    expect(user.tools()).toEqual([]);
  });

  test("streaming prints calls, denials and the usage of steps that have no text", async () => {
    const step = {
      ...calls(["bash", { command: "pwd" }], ["bash", { command: "truncate -s 0 x" }]),
      thinking: "Hm.",
      usage,
    };
    const user = await machine([step, answer("Done.")], { "home/config.toml": 'tools.bash.allowlist = ["pwd"]' });
    const entries = jsonLines((await user.vibe(["-p", "x", "--output", "streaming"])).stdout);
    expect(entries).toMatchObject([
      { type: "message", role: "user", source: "turn_start" },
      { type: "reasoning", text: "Hm." },
      { type: "effect", title: "file_system.bash", state: { status: "completed", outputText: `${user.cwd}\n` } },
      { type: "callback", state: { output: { decision: { type: "deny" } } } },
      { type: "effect", state: { status: "failed", decision: "skip", error: { code: "tool_denied" } } },
      { type: "message", role: "assistant", usage: { totalTokens: 2200 } },
    ]);
    expect(new Set(entries.map(({ id }) => id)).size).toBe(entries.length);
    expect(existsSync(join(user.cwd, "x"))).toBe(false);
  });

  test("a session that was killed during a call prints its next run", async () => {
    const user = await machine([call("bash", { command: "touch begun; sleep 5" }), "Back."]);
    const { child, done } = user.start(["-p", "1", "--yolo"]);
    await vi.waitFor(() => user.read("work/begun"), { timeout: 20_000 });
    child.kill("SIGKILL");
    await done;
    const lines = jsonLines((await user.vibe(["-p", "2", "-c", "--output", "streaming"])).stdout);
    expect(lines.map(({ content }) => content[0].text)).toEqual(["2", "Back."]);
  });

  test("deltas come between the entries, and a resumed stream holds only its own run", async () => {
    const user = await machine(["First.", { text: ["Sec", "ond."], delayMs: 20 }]);
    await user.vibe(["-p", "1"]);
    const lines = jsonLines((await user.vibe(["-p", "2", "-c", "--output", "streaming", "--stream-deltas"])).stdout);
    expect(lines.at(0).content[0].text).toBe("2");
    expect(
      lines
        .slice(1, -1)
        .map(({ type, text }) => (type === "delta" ? text : "?"))
        .join(""),
    ).toBe("Second.");
    expect(lines.at(-1).content[0].text).toBe("Second.");
  });

  test("a typed answer is repaired, validated and printed as JSON", async () => {
    const user = await machine(['{"n":"one"}', '{"n": 1}']);
    const schema = JSON.stringify({ type: "object", properties: { n: { type: "number" } }, required: ["n"] });
    expect(await user.vibe(["-p", "x", "--json-schema", schema])).toMatchObject({ code: 0, stdout: '{"n":1}\n' });
  });

  test("the export has this run's figures and no secret", async () => {
    const config = `[[mcp_servers]]
name = "s"
transport = "http"
disabled = true
url = "http://127.0.0.1:1/SECRET?key=SECRET"
headers = { Authorization = "SECRET" }`;
    const user = await machine([answer("1"), pwd, answer("2")], { "home/config.toml": config });
    await user.vibe(["-p", "x"]);
    await user.vibe(["-p", "y", "-c", "--output-dir", "out", "--max-turns", "5"]);
    expect(exported(user)).toMatchObject({
      outcome: "finished",
      steps: 2,
      usage: { total_tokens: 2200 },
      limits: { max_turns: 5 },
    });
    expect(user.read("work/out/export.json")).not.toMatch(/SECRET|test-key/);
    expect(JSON.parse(user.read("work/out/session/history.json")).length).toBeGreaterThan(4);
  });
});

describe("endings", () => {
  const tiny = {
    VIBE_MODELS: '[{"name":"mistral-large-4","provider":"mistral"}]',
    VIBE_ACTIVE_MODEL: "mistral-large-4",
  };
  test.each([
    ["turn_limit", ["--max-turns", "1"], [pwd], ""],
    ["no_progress", [], Array(31).fill(call("no_such_tool")), ""],
    ["price_limit", ["--max-price", "0.0001"], [pwd], ""],
    ["price_limit", ["--max-price", "0.0001"], [answer("Over.")], "Over.\n"],
    ["token_limit", ["--max-tokens", "1099"], [answer("Over.")], "Over.\n"],
    ["length", [], Array(4).fill(cutOff), "Cut\n"],
    ["deadline", ["--time-limit", "1"], [stall], ""],
  ])("%s exits 3 with %j", { tags: "slow" }, async (outcome, args, script, stdout) => {
    const user = await machine(script);
    const run = await user.vibe(["-p", "x", "--output-dir", "out", ...args], { env: tiny });
    expect(run).toEqual({ code: 3, stdout, stderr: `Stopped: ${outcome}\n` });
    expect(exported(user)).toMatchObject({ outcome, exit_code: 3, error: null });
  });

  test("a run that makes ever new calls stops after 500 steps", { tags: "slow" }, async () => {
    const user = await machine(Array.from({ length: 501 }, (_, n) => call(`tool_${n}`)));
    const run = await user.vibe(["-p", "x"]);
    expect(run).toEqual({ code: 3, stdout: "", stderr: "Stopped: turn_limit\n" });
    expect(user.server.requests).toHaveLength(500);
  });

  test.each([
    [401, 1, /^Error: Invalid API key \(from env var MISTRAL_API_KEY\)/],
    [400, 2, /^Error: API error occurred: Status 400/],
  ])("status %i exits %i and prints no JSON", async (status, code, message) => {
    const user = await machine([{ status, message: "no \u001b[2J" }]);
    const run = await user.vibe(["-p", "x", "--output", "json"]);
    expect(run).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) });
    expect(run.stderr).not.toContain("\u001b");
  });

  test("an answer that is cut off is discarded and asked for again", async () => {
    const user = await machine([cutOff, "Whole."]);
    const { code, stdout } = await user.vibe(["-p", "x", "--output", "json"]);
    expect(code).toBe(0);
    expect(JSON.parse(stdout).map(({ content, outcome }) => [content[0].text, outcome?.type])).toEqual([
      ["x", undefined],
      ["Cut", "discarded"],
      ["Whole.", "committed"],
    ]);
  });

  test("a call that needs approval is reported on standard error", async () => {
    const user = await machine([call("bash", { command: "npm test" }), "All done."]);
    expect((await user.vibe(["-p", "x"])).stderr).toMatch(/^Warning: Denied.*bash "npm test".*--sandbox/);
  });

  test("an empty reply is reported on standard error", async () => {
    const user = await machine([{ text: "" }]);
    const warning = expect.stringMatching(/^Warning: The model's reply was empty/);
    expect(await user.vibe(["-p", "x"])).toMatchObject({ code: 0, stderr: warning });
  });

  test.each([
    ["read_file", { file_path: "a.txt" }, "Reading a.txt"],
    ["edit", { path: "a.txt", old_string: "a", new_string: "b" }, "Editing a.txt"],
    ["bash", { cmd: "ls" }, "Running ls"],
  ])("a call of %s with another name for its argument keeps its heading", async (name, input, summary) => {
    const user = await machine([call(name, input), "ok"], { "work/a.txt": "a\n" });
    const entries = JSON.parse((await user.vibe(["-p", "x", "--output", "json"])).stdout);
    expect(entries[1]).toMatchObject({ detail: { display: { summary } }, state: { status: "completed" } });
  });

  test("a retry is announced on standard error", { tags: "slow" }, async () => {
    const user = await machine([{ status: 429, headers: { "retry-after": "0.01" } }, "ok"]);
    const run = await user.vibe(["-p", "x"]);
    expect(run.stderr).not.toContain("Try again");
    expect(run).toEqual({ code: 0, stdout: "ok\n", stderr: expect.stringMatching(/^Warning: .*429.*Trying again/) });
  });

  test("a later run does not repeat the warning of a retry", { tags: "slow" }, async () => {
    const user = await machine([{ text: "Half of", fault: "drop" }, "ok", "more"]);
    expect((await user.vibe(["-p", "x"])).stderr).toMatch(/^Warning: .*Trying again.*\n$/);
    expect(await user.vibe(["-p", "y", "--continue"])).toEqual({ code: 0, stdout: "more\n", stderr: "" });
  });

  test.each(["SIGINT", "SIGTERM", "SIGHUP"])(
    "%s ends the tool, prints the history and leaves the session usable",
    { tags: "slow" },
    async (signal) => {
      const user = await machine([call("bash", { command: "echo $$ > pid; sleep 60" }), "Back."]);
      const { child, done } = user.start(["-p", "x", "--yolo", "--output", "json"]);
      await vi.waitFor(() => expect(user.read("work/pid")).toMatch(/\d\n/), 30_000);
      child.kill(signal);
      const run = await done;
      expect(run).toMatchObject({ code: 3, stderr: "Stopped: terminated\n" });
      expect(JSON.parse(run.stdout).at(-1).state.status).toBe("cancelled");
      expect(() => process.kill(Number(user.read("work/pid")), 0)).toThrow();
      expect((await user.vibe(["-p", "y", "-c"])).stdout).toBe("Back.\n");
    },
  );

  test("a reply that a signal interrupts is discarded, and counts as no step", async () => {
    const user = await machine([stall]);
    const { child, done } = user.start(["-p", "x", "--output", "streaming", "--stream-deltas", "--output-dir", "out"]);
    child.stdout.on("data", (chunk) => !child.killed && `${chunk}`.includes('"delta"') && child.kill("SIGINT"));
    expect(jsonLines((await done).stdout).at(-1)).toMatchObject({
      content: [{ text: expect.stringMatching(/^So/) }],
      outcome: { type: "discarded", cause: "interrupt" },
    });
    expect(exported(user).steps).toBe(0);
  });

  test("the deadline holds while standard input stays open", { tags: "slow" }, async () => {
    const user = await machine();
    expect(await user.vibe(["-p", "--time-limit", "0.5"], { input: null })).toMatchObject({ code: 3 });
  });
});

describe("sessions and folders", () => {
  test("a session is found by the start of its id from another folder, and keeps its model", {
    tags: "slow",
  }, async () => {
    const user = await machine(["1", "2"], { "other/a": "" });
    const [{ sessionId }] = JSON.parse(
      (await user.vibe(["-p", "x", "--model", "mistral-small-latest", "--output", "json"])).stdout,
    );
    expect((await user.vibe(["-p", "y", "-c", "--workdir", "../other"])).stderr).toMatch(/No previous sessions/);
    await user.vibe(["-p", "y", "--resume", sessionId.slice(0, 8), "--workdir", "../other"]);
    expect(user.body(1)).toMatchObject({ model: "mistral-small-latest", messages: { length: 4 } });
    expect((await user.vibe(["-p", "z", "-c", "--model", "mistral-large-4"])).stderr).toMatch(
      /only applies to a new session.*VIBE_ACTIVE_MODEL/,
    );
    expect(readdirSync(user.home)).toEqual(["vibe-sdk"]);
  });

  test("--base-url sends no key unless one is named", { tags: "slow" }, async () => {
    const user = await machine(["1", "2"], {}, { lenient: true });
    const local = ["-p", "x", "--base-url", user.server.url, "--model", "qwen", "--thinking", "low"];
    await user.vibe(local);
    await user.vibe([...local, "--api-key-env", "LOCAL_KEY"], { env: { LOCAL_KEY: "local" } });
    expect(user.server.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, "Bearer local"]);
    expect(user.body(0)).toMatchObject({ model: "qwen", reasoning_effort: "low" });
    expect((await user.vibe([...local, "--max-price", "1"])).stderr).toMatch(/needs the price of qwen/);
  });

  test("edits run by default in the workspace and in added folders, but not elsewhere", async () => {
    const paths = [".gitignore", "../lib/a", "../outside", ".git/hooks/pre-commit", ".env"];
    const user = await machine([calls(...paths.map((path) => ["write_file", { path, content: "x" }])), "ok"], {
      "lib/b": "",
    });
    await user.vibe(["-p", "x", "--add-dir", "../lib"]);
    expect(paths.filter((path) => existsSync(join(user.cwd, path)))).toEqual([".gitignore", "../lib/a"]);
  });

  test("--worktree works on a branch of its own, and finds it again", { tags: "slow" }, async () => {
    const write = call("write_file", { path: "new.txt", content: "x" });
    const user = await machine([write, "1", "2", "3"], { "work/AGENTS.md": "ROOT RULES", "work/app/a.txt": "a" });
    const git = (...args) =>
      execFileSync("git", args, { cwd: user.cwd, env: user.env, encoding: "utf8", stdio: "pipe" });
    git("init");
    git("add", ".");
    git("-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m", "a");
    await user.vibe(["-p", "x", "--worktree", "feature"]);
    expect((await user.vibe(["-p", "y", "--worktree", "feature", "-c"])).stdout).toBe("2\n");
    writeFileSync(join(user.home, "trusted_folders.toml"), 'trusted = ["~/work"]');
    await user.vibe(["-p", "Fix the login bug!", "--workdir", "app", "--worktree"]);
    expect(user.system(0)).not.toContain("ROOT RULES");
    expect(user.system(-1)).toMatch(/ROOT RULES[\s\S]*fix-the-login-bug\/app/);

    const [repository] = readdirSync(join(user.home, "worktrees"));
    expect(user.read(`home/worktrees/${repository}/feature/new.txt`)).toBe("x");
    expect(git("status", "--short")).toBe("");
    expect(git("branch")).toMatch(/feature[\s\S]*vibe\/fix-the-login-bug/);
    expect((await user.vibe(["-p", "x", "--worktree", "../up"])).stderr).toMatch(/no valid branch name/);
  });
});
