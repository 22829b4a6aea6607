import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { call } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { editor } from "../acp/editor";
import { machine } from "../support/vibe";

describe("a wrapper's resumed call", () => {
  const JSON_RUN = ["-p", "Hi", "--output", "json"];
  const naming = (name, provider = "mistral") => ({
    env: { VIBE_MODELS: JSON.stringify([{ name, provider, alias: name }]), VIBE_ACTIVE_MODEL: name },
  });

  test("never passes an earlier answer off as that of a run that was stopped", { tags: "slow" }, async () => {
    const host = await machine(["First.", call("glob", { pattern: "*" }), "Third."]);
    const run = async (...more) => JSON.parse((await host.vibe([...JSON_RUN, ...more])).stdout);
    const answers = (entries) => entries.flatMap(({ role, content }) => (role === "assistant" ? content[0].text : []));
    const [{ sessionId }] = await run();
    const stopped = await run("--resume", sessionId, "--max-turns", "1");
    expect(stopped).toMatchObject([{ sessionId, role: "user" }, { type: "effect" }]);
    expect(answers(await run("--resume", sessionId))).toEqual(["First.", "Third."]);
  });

  test("gets the model that it names, unless that is another provider's", { tags: "slow" }, async () => {
    const host = await machine(() => "Yes.");
    const [small, large] = ["mistral-small-latest", "mistral-large-4"];
    await host.vibe(JSON_RUN, naming(small));
    for (const options of [naming(large), {}, naming(small)]) await host.vibe([...JSON_RUN, "-c"], options);
    const { stderr } = await host.vibe([...JSON_RUN, "-c"], naming("qwen", "llamacpp"));
    expect(host.server.requests.map(({ body }) => body.model)).toEqual([small, large, large, small, small]);
    expect(stderr).toContain("qwen, which is another provider's");
  });
});

describe("a resumed session", { tags: "slow" }, () => {
  const [first, next] = [
    ["-p", "One"],
    ["-p", "Two", "-c"],
  ];
  const writing = (_, index) => (index % 2 ? "Done." : call("write_file", { path: "a", content: "a" }));

  test("keeps its profile and its tools, and says so, until it is given others", async () => {
    const host = await machine(writing);
    await host.vibe([...first, "--agent", "plan", "--disabled-tools", "grep"]);
    expect((await host.vibe(next)).stderr).toContain("This session keeps --agent plan --disabled-tools grep.");
    expect([readdirSync(host.cwd), host.tools(-1).includes("grep")]).toEqual([[], false]);
    await host.vibe([...next, "--agent", "accept-edits", "--disabled-tools", ""]);
    expect(readdirSync(host.cwd)).toEqual(["a"]);
    await host.vibe(next);
    expect([host.tools(-1).includes("grep"), host.system(-1).includes("plan mode")]).toEqual([true, false]);
  });

  test.each([[["--agent", "auto-approve"]], [["--agent", "ask", "--disabled-tools", "re:.*"]]])(
    "does not keep %j",
    async (flags) => {
      const host = await machine(["One.", call("bash", { command: "rm a" }), "Two."]);
      await host.vibe([...first, ...flags]);
      expect((await host.vibe(next)).stderr).toMatch(/^Warning: Denied, since it needs approval: bash.*\n$/);
    },
  );

  test("does not run if its profile is gone", async () => {
    const host = await machine(["One."], { "work/.vibe/agents/mine.toml": 'enabled_tools = ["grep"]' });
    await host.vibe([...first, "--trust", "--agent", "mine"]);
    expect((await host.vibe(next)).stderr).toMatch(/^Error: Agent 'mine' not found.*This session keeps --agent mine/);
  });

  test("opens on ask in an editor if its profile is gone", async () => {
    const host = await machine(() => "Done.", { "work/.vibe/agents/mine.toml": "" });
    const [{ sessionId }] = JSON.parse(
      (await host.vibe([...first, "--trust", "--agent", "mine", "--output", "json"])).stdout,
    );
    const zed = await editor(host);
    const { modes } = await zed.agent.request("session/load", { sessionId, cwd: host.cwd, mcpServers: [] });
    await zed.prompt({ sessionId }, "Two");
    expect([modes.currentModeId, zed.text()]).toEqual(["ask", expect.stringContaining("Agent 'mine' not found")]);
  });

  test("goes back to the configuration's enabled_tools when its own list is ended", async () => {
    const host = await machine(() => "Done.", { "home/config.toml": 'enabled_tools = ["read_file", "grep"]' });
    await host.vibe([...first, "--enabled-tools", "grep"]);
    for (const flags of [["--enabled-tools", "*"], ["--enabled-tools", "*"], []]) {
      expect((await host.vibe([...next, ...flags])).stderr).toBe("");
      expect(host.tools(-1).sort()).toEqual(["grep", "read_file"]);
    }
  });

  test("does not keep a list that is refused", async () => {
    const host = await machine(() => "Done.");
    await host.vibe([...first, "--disabled-tools", "bash"]);
    expect((await host.vibe([...next, "--disabled-tools", "bsh"])).code).toBe(1);
    expect(await host.vibe(next)).toMatchObject({ code: 0, stderr: expect.stringContaining("--disabled-tools bash.") });
  });

  test("has its flags in save_dir, where the agent cannot write unasked", async () => {
    const host = await machine([call("write_file", { path: "logs/vibe-sdk/flags/a.json", content: "{}" }), "Done."], {
      "home/config.toml": 'session_logging.save_dir = "logs"',
    });
    const { stderr } = await host.vibe([...first, "--agent", "accept-edits"]);
    expect(stderr).toContain("Denied, since it needs approval");
    expect([readdirSync(host.home), readdirSync(`${host.cwd}/logs/vibe-sdk/flags`).length]).toEqual([
      ["config.toml"],
      1,
    ]);
  });

  test("keeps the mode that an editor last chose", async () => {
    const host = await machine(() => "Done.");
    const zed = await editor(host);
    const { sessionId } = await zed.open();
    await zed.agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "One" }] });
    await zed.agent.request("session/set_mode", { sessionId, modeId: "plan" });
    const { modes } = await zed.agent.request("session/resume", { sessionId, cwd: host.cwd });
    expect(modes.currentModeId).toBe("plan");
  });
});

describe("the original's sessions", () => {
  const ID = "0a1b2c3d-0000-4000-8000-000000000000";
  const lines = (...records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");
  const said = (id, role, text, more = {}) => ({
    id,
    type: "message",
    role,
    content: [{ type: "text", text }],
    ...more,
  });

  async function withStored(folder, files, active_model = "mistral-medium-3.5") {
    const host = await machine(() => "Next.");
    const meta = { session_id: ID, environment: { working_directory: host.cwd }, config: { active_model } };
    for (const [name, content] of Object.entries({ ...files, "meta.json": meta })) {
      const path = join(host.home, "logs/session", folder, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content.constructor === Object ? JSON.stringify(content) : content);
    }
    return {
      ...host,
      seen: () =>
        host
          .body(-1)
          .messages.slice(1)
          .map(({ content }) => content),
    };
  }

  test("version 3's are imported once, from compressed chunks and a journal that a crash cut short", async () => {
    const read = { id: "c", type: "effect", detail: { toolName: "file_system.read_file", input: { path: "a" } } };
    const done = { ...read, state: { status: "completed", output: { structured_content: { content: "apples" } } } };
    const delta = [
      { op: "replace_entry", id: "c", entry: done },
      { op: "append_entry", entry: said("x", "assistant", "Broken", { outcome: { type: "discarded" } }) },
      { op: "append_entry", entry: said("y", "assistant", "Removed") },
      { op: "remove_entry", id: "y" },
      { op: "append_entry", entry: said("z", "assistant", "Apples.") },
    ];
    const host = await withStored(`unified/${ID}`, {
      CURRENT: { generation: "1", store_format_minor: 11 },
      "generations/1/manifest.json": {
        projection_state: { chunks: ["k"] },
        recovery_journal_segment: { path: "journal/2.jsonl" },
      },
      "chunks/k.json.gz": gzipSync(JSON.stringify([said("u", "user", "Read a"), read])),
      "journal/2.jsonl": `${lines({ type: "projection_delta", payload: { delta } })}{"type":"proj`,
    });
    expect((await host.vibe(["-p", "One", "--resume", "0a1b"])).stderr).toContain("Imported 0a1b2c3d");
    expect((await host.vibe(["-p", "Two", "--resume", ID])).stderr).toBe("");
    expect(host.seen().filter(Boolean)).toEqual([
      "Read a",
      expect.stringContaining("apples"),
      "Apples.",
      "One",
      "Next.",
      "Two",
    ]);
    expect(host.body(-1).model).toBe("mistral-vibe-cli-latest");
  });

  const asking = (name) => ({
    role: "assistant",
    content: "",
    tool_calls: [{ id: "1", function: { name, arguments: "{" } }],
  });
  const CHAT = lines(
    { role: "system", content: "Old rules" },
    { role: "user", content: "Look" },
    ...["grep", "bash"].flatMap((name) => [
      asking(name),
      { role: "tool", tool_call_id: "1", content: `${name} found it` },
    ]),
    { role: "assistant", content: "Found." },
  );

  test("version 2's are found by --continue, and go on with today's model", async () => {
    const host = await withStored("session_20260101_0a1b2c3d", { "messages.jsonl": CHAT }, "devstral-2");
    expect((await host.vibe(["-p", "More", "-c"])).code).toBe(0);
    expect(host.seen().filter(Boolean).join("|")).toMatch(/^Look\|grep found it.*\|bash found it.*\|Found\.\|More$/s);
  });

  test.each([
    [{ CURRENT: { layout: "log", store_format_minor: 12 } }, undefined, /cannot be imported.*format \(12\) is newer/],
    [{ "messages.jsonl": `oops\n${CHAT}` }, undefined, /Line 1 of messages.jsonl is damaged/],
    [{ "messages.jsonl": CHAT }, "local", /Unknown model: local/],
  ])("one that cannot be taken over says why, and nothing is sent", async (files, model, cause) => {
    const host = await withStored("session_1", files, model);
    expect(await host.vibe(["-p", "More", "--resume", ID])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(cause),
    });
    expect(host.server.requests).toEqual([]);
  });
});

test("CLAUDE.md stands in for a missing AGENTS.md, in each trusted folder", async () => {
  const read = (path) => call("read_file", { path });
  const host = await machine(["Untrusted.", read("only/a"), read("both/a"), "Done."], {
    ...{ "work/CLAUDE.md": "TOP", "work/only/CLAUDE.md": "ONLY", "work/only/a": "a" },
    ...{ "work/both/AGENTS.md": "OURS", "work/both/CLAUDE.md": "THEIRS", "work/both/a": "a" },
  });
  expect((await host.vibe(["-p", "Hi"])).stderr).toContain("(CLAUDE.md) is ignored");
  await host.vibe(["-p", "Hi", "--trust"]);
  expect([0, 1].map((request) => host.system(request).includes("TOP"))).toEqual([false, true]);
  expect(
    host
      .results()
      .join()
      .match(/ONLY|OURS|THEIRS/g),
  ).toEqual(["ONLY", "OURS"]);
});
