/** The same cases through our command and Mistral's original, which .ci/setup/original-vibe.sh installs. */
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { stringify } from "smol-toml";
import { call } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { scratch } from "../../support/scratch";
import { calls, jsonLines, VIBE } from "../../support/vibe";

const TOOLS = process.env.VIBE_TEST_TOOLS ?? join(homedir(), ".cache", "vibe-sdk-test-tools");
const ORIGINAL = join(TOOLS, "mistral-vibe", "bin", "vibe");

/** Neither command can reach anything but the model that runs beside it. */
async function runSide(binary, { files, root = scratch(files), ...job }) {
  const isolation = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
  const running = promisify(execFile)(
    "bwrap",
    [...isolation, process.execPath, join(import.meta.dirname, "side.mjs")],
    {
      env: { PATH: process.env.PATH },
      maxBuffer: 1 << 26,
    },
  );
  running.child.stdin.end(JSON.stringify({ ...job, binary, root }));
  return JSON.parse((await running).stdout);
}

/** `theirs` overrides parts of the job for the original, whose tools take other arguments. */
const both = (job, theirs = {}) => Promise.all([runSide(VIBE, job), runSide(ORIGINAL, { ...job, ...theirs })]);

/** The paths that `theirs` has, and that `ours` lacks or fills with another type. Null fits any type. */
function gaps(ours, theirs, path = "") {
  if (ours === undefined) return [path];
  if (ours === null || theirs === null) return [];
  if (typeof ours !== typeof theirs || Array.isArray(ours) !== Array.isArray(theirs)) return [path];
  if (typeof theirs !== "object") return [];
  return Object.keys(theirs).flatMap((key) => gaps(ours[key], theirs[key], `${path}.${key}`));
}

/** The details of the original's own approval screen, which a headless run has no use for. */
const NOT_PRINTED = /\.(_meta|requiredPermissions|choices|pathScopeChoices)$|\.detail\.reason$/;

function expectSameEntries(ours, theirs) {
  const gist = ({ type, role, source, content, text, title, detail, state }) =>
    JSON.stringify([
      type,
      role,
      source,
      content,
      text,
      title,
      detail?.kind,
      state?.status,
      state?.error?.code,
      state?.decision,
    ]);
  expect(ours.map(gist)).toEqual(theirs.map(gist));
  expect(gaps(ours, theirs).filter((path) => !NOT_PRINTED.test(path))).toEqual([]);
}

const usage = { input: 1000, output: 100 };
const answer = (text) => ({ text, usage });
const readFile = { ...call("read_file", { path: "a.txt" }), usage };
const exporting = (...args) => [{ args: ["-p", "x", "--output-dir", "../out", ...args] }];
const files = { "work/a.txt": "one\ntwo\n" };

describe("exit code, output and export", () => {
  test.each([
    ["an answer", { runs: exporting(), script: [answer("Hello.")] }, 0],
    ["an answer in the last turn", { runs: exporting("--max-turns", "1"), script: [answer("Hello.")] }, 0],
    ["tokens just within the limit", { runs: exporting("--max-tokens", "1100"), script: [answer("Hello.")] }, 0],
    ["the turn limit", { runs: exporting("--max-turns", "1"), script: [{ ...readFile, text: "Reading." }] }, 3],
    ["an answer over the price", { runs: exporting("--max-price", "0.001"), script: [answer("Dear.")] }, 3],
    ["an answer over the tokens", { runs: exporting("--max-tokens", "1000"), script: [answer("Long.")] }, 3],
    ["the deadline", { runs: exporting("--time-limit", "0.001"), script: [{ text: "", fault: "stall" }] }, 3],
    ["SIGTERM", { runs: exporting(), signal: "SIGTERM" }, 3],
    ["SIGINT", { runs: exporting(), signal: "SIGINT" }, 3],
    ["a bad key", { runs: exporting("--output", "json"), script: [{ status: 401 }] }, 1],
    ["a missing key", { runs: exporting(), env: { MISTRAL_API_KEY: "" } }, 1],
    ["a refused request", { runs: exporting("--output", "json"), script: [{ status: 400 }] }, 2],
    ["an unknown session", { runs: exporting("--resume", "abc") }, 1],
    ["no session to continue", { runs: exporting("--continue") }, 1],
    ["--resume without an id", { runs: exporting("--resume") }, 1],
    ["an unknown agent", { runs: exporting("--agent", "nobody") }, 2],
    ["two prompts", { runs: exporting("--prompt-file", "a.txt") }, 1],
    ["a missing folder", { runs: exporting("--add-dir", "/nowhere") }, 1],
    ["no prompt", { runs: [{ args: ["-p", "--output-dir", "../out"] }] }, 1],
    ["broken TOML", { runs: exporting(), files: { "home/config.toml": "a = = 1" } }, 1],
    ["an unknown flag", { runs: exporting("--nope") }, 1],
  ])("%s", async (name, job, code) => {
    // The two have different default models, and so would have different costs.
    const env = { VIBE_ACTIVE_MODEL: "mistral-medium-3.5", ...job.env };
    const [ours, theirs] = (await both({ files, ...job, env })).map(({ results }) => results[0]);
    const gist = ({ code, stdout, stderr, exported }) => ({
      code,
      stdout,
      stderr: /^(Stopped: \w+|error:|Error:)/m.exec(stderr)?.[0],
      outcome: exported?.outcome,
      limits: exported?.limits,
      ...(stdout && { usage: exported.usage, cost: exported.cost_usd.toFixed(8), steps: exported.steps }),
      // The original has no stop reason yet if the deadline passes while it starts.
      ...(name !== "the deadline" && { stopReason: exported?.stop_reason }),
    });
    expect(gist(ours)).toEqual(gist(theirs));
    expect(ours.code).toBe(code);
    expect(gaps({ ...ours.exported, config: null }, { ...theirs.exported })).toEqual([]);
  });
});

describe("entries", () => {
  test("we go on with a session that the original began", async () => {
    const root = scratch({ "work/a.txt": "apples\n" });
    const script = [call("bash", { command: "cat a.txt" }), "It is fruit."];
    await runSide(ORIGINAL, { root, script, runs: [{ args: ["-p", "Read a.txt", "--auto-approve"] }] });
    rmSync(join(root, "home", "config.toml"));
    const { results, requests } = await runSide(VIBE, {
      root,
      script: ["Yes."],
      runs: [{ args: ["-p", "Sure?", "-c"] }],
    });
    expect(results[0]).toMatchObject({ code: 0, stdout: "Yes.\n", stderr: expect.stringContaining("Imported") });
    expect(JSON.stringify(requests[0].messages.slice(1))).toMatch(/Read a.txt.*cat a.txt.*apples.*It is fruit.*Sure\?/);
  });

  test("tidyllm's call, and its resumption", async () => {
    const args = ["-p", "--output", "json", "--trust", "--agent", "ask", "--disabled-tools", "re:.*"];
    const model = "mistral-large-4";
    const [ours, theirs] = await both({
      script: [{ text: "Paris.", thinking: "Easy." }, "Two million."],
      env: {
        VIBE_MODELS: JSON.stringify([{ name: model, provider: "mistral", alias: model }]),
        VIBE_ACTIVE_MODEL: model,
      },
      runs: [
        { args, input: "Capital?\n" },
        { args: [...args, "--max-turns", "2", "--max-price", "0.5", "--resume", "SESSION"], input: "Size?\n" },
      ],
    });
    for (const run of [0, 1])
      expectSameEntries(...[ours, theirs].map(({ results }) => JSON.parse(results[run].stdout)));
    expect(JSON.parse(ours.results[1].stdout)).toHaveLength(5);
    expect(ours.requests.map((body) => body.model)).toEqual(theirs.requests.map((body) => body.model));
  });

  test("an answer that is cut off once", async () => {
    const script = [{ text: "Cut", finishReason: "length" }, "Whole."];
    const sides = await both({ script, runs: [{ args: ["-p", "x", "--output", "json"] }] });
    const [ours, theirs] = sides.map(({ results }) => JSON.parse(results[0].stdout));
    expectSameEntries(ours, theirs);
    expect(ours.map(({ outcome }) => outcome)).toEqual(theirs.map(({ outcome }) => outcome));
  });

  test("streamed reads, writes, edits, commands, failures and denials", async () => {
    const script = (edit) => [
      readFile,
      call("write_file", { path: "b.txt", content: "b\n" }),
      edit,
      call("bash", { command: "ls nowhere" }),
      call("read_file", { path: "nowhere" }),
      call("bash", { command: "cp a.txt denied" }),
      "Done.",
    ];
    const [ours, theirs] = await both(
      {
        files: { ...files, "home/config.toml": 'tools.bash.allowlist = ["ls"]' },
        runs: [{ args: ["-p", "x", "--output", "streaming"] }],
        script: script(call("search_replace", { file_path: "a.txt", content: [{ old_str: "one", new_str: "1" }] })),
      },
      { script: script(call("edit", { file_path: "a.txt", old_string: "one", new_string: "1" })) },
    );
    expectSameEntries(...[ours, theirs].map(({ results }) => jsonLines(results[0].stdout)));
    expect([ours.files, theirs.files]).toEqual(Array(2).fill(["a.txt", "b.txt"]));
  });
});

test("one home gives the same permissions, hooks and instructions", async () => {
  const guard = `grep -q hooked && echo '{"decision":"deny","reason":"No."}'; exit 0`;
  const copies = ["allowed", "denied", "hooked"].map((name) => ["bash", { command: `cp AGENTS.md ${name}` }]);
  const sides = await both({
    files: {
      "home/config.toml":
        'default_agent = "mine"\ntools.bash = { allowlist = ["cp"], denylist = ["cp AGENTS.md denied"] }',
      "home/agents/mine.toml": 'tools.write_file.permission = "never"',
      "home/hooks.toml": `[[hooks]]\nname = "g"\ntype = "pre_tool"\nmatch = "bash"\ncommand = ${JSON.stringify(guard)}`,
      "home/AGENTS.md": "HOME RULES",
      "work/AGENTS.md": "UNTRUSTED RULES",
    },
    runs: [{ args: ["-p", "x"] }],
    script: [calls(...copies, ["write_file", { path: "written", content: "x" }]), "Done."],
  });
  for (const { results, requests, files } of sides) {
    expect(results).toMatchObject([{ code: 0, stdout: "Done.\n", stderr: expect.stringContaining("is not trusted") }]);
    expect(files).toEqual(["AGENTS.md", "allowed"]);
    expect(JSON.stringify(requests[0]).match(/(HOME|UNTRUSTED) RULES/g)).toEqual(["HOME RULES"]);
  }
});

test("none of the original's own keys is taken for a misspelling", async () => {
  const mcp = '[[mcp_servers]]\nname = "s"\ntransport = "stdio"\ncommand = "true"\ndisabled = true';
  const job = { runs: exporting(), script: ["Hello."] };
  const { results } = await runSide(ORIGINAL, { ...job, files: { "home/config.toml": mcp } });
  const settings = JSON.parse(JSON.stringify(results[0].exported.config, (_, value) => value ?? undefined));
  expect(Object.keys(settings).length).toBeGreaterThan(40);
  // Every profile is read, and a broken one is warned of.
  const ours = await runSide(VIBE, { ...job, files: { "home/agents/all.toml": stringify(settings) } });
  expect(ours.results).toMatchObject([{ code: 0, stderr: "" }]);
});

test("the driver chats with both, runs nothing by default, and reports a stop", async () => {
  const write = call("write_file", { path: "written", content: "x" });
  const options = { stateful: true, model: "mistral-large-4" };
  const sides = await both({
    files: {
      "home/trusted_folders.toml": 'trusted = ["~/work"]',
      "work/.vibe/hooks.toml": '[[hooks]]\nname = "h"\ntype = "post_agent"\ncommand = "touch ~/work/hook-ran"',
    },
    script: [answer("One."), { ...write, usage }, answer("Two."), write, answer("Dear.")],
    chats: [
      { content: "1", options },
      { content: "2", options },
      { content: "3", options: { ...options, maxTurns: 1 } },
      { content: "4", options: { model: "mistral-large-4", maxBudgetUsd: 0.0001 } },
    ],
  });
  for (const { results, requests, files } of sides) {
    const { sessionId } = results[0].metadata;
    expect(results).toMatchObject([
      { content: "One.", streamed: "One.", metadata: { model: "mistral-large-4", toolCalls: 0 } },
      { content: "Two.", streamed: "Two.", metadata: { sessionId, toolCalls: 1 } },
      { error: "step_limit" },
      { error: "cost_limit" },
    ]);
    expect(requests[1].messages.filter(({ role }) => role === "user")).toHaveLength(2);
    expect(files).toEqual([".vibe"]);
  }
  expect(sides.map(({ results }) => results[1].metadata.usage?.totalTokens)).toEqual([2200, undefined]);
});
