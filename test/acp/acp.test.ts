import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { calls, keyless, machine } from "../support/vibe";
import { editor } from "./editor";

const eventually = (check) => vi.waitFor(check, { timeout: 20_000 });
/** Makes a file with a command that needs approval. */
const make = (name) => call("bash", { command: `truncate -s 0 ${name}` });

test("streams thoughts and text, reports usage, and takes files and images", async () => {
  const host = await machine([{ thinking: "Hmm.", text: "Hello there, you.", delayMs: 20 }]);
  const zed = await editor(host);
  expect(zed.introduction).toMatchObject({ protocolVersion: 1, agentCapabilities: { loadSession: true } });
  const answer = await zed.prompt(
    await zed.open(),
    "Hi",
    { type: "resource", resource: { uri: "file:///src/a%20b.ts", text: "unsaved text" } },
    { type: "resource_link", name: "c", uri: "file:///src/c.ts" },
    { type: "image", mimeType: "image/png", data: "AAAA" },
    { type: "resource", resource: { uri: "file:///src/d.zip", blob: "AAAA" } },
    { type: "resource", resource: { uri: "zed:///pasted.csv", mimeType: "text/csv", blob: btoa("May,120") } },
  );
  expect(answer).toEqual({ stopReason: "end_turn" });
  expect([zed.text("agent_thought_chunk"), zed.text()]).toEqual(["Hmm.", "Hello there, you."]);
  expect(zed.all("usage_update")[0].used).toBeGreaterThan(0);
  expect(JSON.stringify(host.body(0).messages[1])).toMatch(
    /a b\.ts.*unsaved text.*@\/src\/c\.ts.*image\/png;base64,AAAA.*@\/src\/d\.zip.*pasted\.csv.*May,120/,
  );
});

test("says when a hook sends a reply back", async () => {
  const denyOnce = `[ -e seen ] || { touch seen; echo '{"decision":"deny","reason":"Again."}'; }`;
  const hooks = `[[hooks]]\nname = "check"\ntype = "post_agent"\ncommand = ${JSON.stringify(denyOnce)}`;
  const zed = await editor(await machine(["Draft", "Final"], { "home/hooks.toml": hooks }));
  await zed.prompt(await zed.open(), "Hi");
  expect(zed.text()).toBe("Draft\n\n> The reply above was sent back: Again.\n\nFinal");
});

test("a key in a file that the editor attaches is hidden", async () => {
  const host = await machine(["Seen."]);
  const zed = await editor(host);
  const resource = { uri: "file:///config.py", text: `KEY = ${host.env.MISTRAL_API_KEY}` };
  await zed.prompt(await zed.open(), "Hi", { type: "resource", resource });
  expect(JSON.stringify(host.body(0).messages[1])).toContain("KEY = [MISTRAL_API_KEY]");
});

test("tells a slow reply once, piece by piece, and says when it broke off", { tags: "slow" }, async () => {
  const words = Array.from({ length: 60 }, (_, n) => `word${n} `);
  const slowly = { thinking: words.join(""), text: words, delayMs: 3 };
  const zed = await editor(await machine([{ text: "One two three", delayMs: 60, fault: "drop" }, slowly]));
  await zed.prompt(await zed.open(), "Hi");
  expect(zed.text("agent_thought_chunk")).toBe(words.join(""));
  expect(zed.text()).toMatch(new RegExp(`^One[^>]*> The reply above broke off.*\\n\\n${words.join("")}$`, "s"));
  expect(zed.text().match(/word0 /g)).toHaveLength(1);
});

test("shows calls with their diffs, locations, nested calls and plans", async () => {
  const edit = { file_path: "a.txt", content: [{ old_str: "old", new_str: "new" }] };
  const todos = [{ content: "Edit", status: "completed" }];
  const script = [
    call("search_replace", edit),
    call("explore", { task: "Look" }),
    call("read_file", { path: "gone" }),
    "Nothing.",
    call("todo", { todos }),
    "Done.",
  ];
  const host = await machine(script, { "work/a.txt": "top\nold" });
  const zed = await editor(host);
  const session = await zed.open();
  await zed.agent.request("session/set_mode", { sessionId: session.sessionId, modeId: "ask" });
  await zed.prompt(session, "Go");

  const path = join(host.cwd, "a.txt");
  const diff = { type: "diff", path, oldText: "top\nold", newText: "top\nnew" };
  expect(zed.calls()).toMatchObject([
    { title: "Edit a.txt", kind: "edit", status: "completed", locations: [{ path }], content: [diff] },
    { title: "Explore Look", status: "completed" },
    { title: "Read gone", status: "failed" },
    { title: "Plan" },
  ]);
  expect(zed.permissions).toMatchObject([{ toolCall: { toolCallId: zed.calls()[0].toolCallId, content: [diff] } }]);
  expect(zed.all("plan")).toMatchObject([{ entries: todos }]);
  expect(zed.text()).toBe("Done.");
});

test("a denial stops a call, and a grant lasts for the session", async () => {
  const same = ["bash", { command: "echo x >> log" }];
  const host = await machine([make("denied"), calls(same, same), calls(same), "Done."]);
  const zed = await editor(host, {
    choose: ({ toolCall }) => (toolCall.title.includes("denied") ? "reject_once" : "allow_always"),
  });
  await zed.prompt(await zed.open(), "Go");
  expect(existsSync(join(host.cwd, "denied"))).toBe(false);
  expect(host.read("work/log")).toBe("x\nx\nx\n");
  expect(zed.permissions).toHaveLength(2);
});

test("a grant for edits lasts from turn to turn, and covers no secret, sensitive or outside file", async () => {
  const write = (path) => call("write_file", { path, content: "x" });
  const host = await machine([write("a"), "1", ...["b", ".env", "../c", "d.lock"].map(write), "2", write("e"), "3"], {
    "home/config.toml": 'default_agent = "ask"\ntools.write_file.sensitive_patterns = ["*.lock"]',
  });
  const zed = await editor(host, { choose: ({ options }) => (options.length > 2 ? "allow_always" : "reject_once") });
  const session = await zed.open();
  await zed.prompt(session, "One");
  await zed.prompt(session, "Two");
  expect(zed.permissions).toHaveLength(4);
  expect(host.results().map((result) => result.includes("denied"))).toEqual([false, false, true, true, true]);

  await zed.agent.request("session/set_mode", { sessionId: session.sessionId, modeId: "ask" });
  await zed.prompt(session, "Three");
  expect(zed.permissions).toHaveLength(5);
});

test("cancels a reply or an open permission, and goes on", async () => {
  const host = await machine([{ text: "Slow", fault: "stall" }, make("a"), "Back."]);
  const zed = await editor(host, { choose: () => new Promise(() => {}) });
  const session = await zed.open();
  for (const begun of [() => zed.text(), () => zed.permissions[0]]) {
    const answer = zed.prompt(session, "Go");
    await eventually(() => expect(begun()).toBeTruthy());
    await expect(zed.prompt(session, "Too soon")).rejects.toThrow("Cancel it, or wait");
    await zed.agent.notify("session/cancel", { sessionId: session.sessionId });
    expect(await answer).toEqual({ stopReason: "cancelled" });
  }
  expect(zed.calls()).toMatchObject([{ status: "failed" }]);
  expect(await zed.prompt(session, "Again")).toEqual({ stopReason: "end_turn" });
  expect(existsSync(join(host.cwd, "a"))).toBe(false);
});

test("exits when the editor does, and another process lists, loads and continues the session", {
  tags: "slow",
}, async () => {
  const host = await machine([make("a"), "First.", "Second."]);
  const first = await editor(host);
  const { sessionId } = await first.open();
  await first.prompt({ sessionId }, "One");
  first.child.stdin.end();
  expect(await once(first.child, "exit")).toEqual([0, null]);

  const zed = await editor(host);
  const { sessions } = await zed.agent.request("session/list", { cwd: host.cwd });
  expect(sessions).toMatchObject([{ sessionId, title: "One", cwd: host.cwd }]);
  await zed.agent.request("session/load", { sessionId, cwd: host.cwd, mcpServers: [] });
  expect([zed.text("user_message_chunk"), zed.text()]).toEqual(["One", "First."]);
  expect(zed.calls()).toMatchObject([{ title: "Run truncate -s 0 a", status: "completed" }]);
  await zed.agent.request("session/resume", { sessionId, cwd: host.cwd });
  await zed.prompt({ sessionId }, "Two");
  expect(zed.text()).toBe("First.Second.");
  expect(host.body(-1).messages).toHaveLength(6);
});

test("offers profiles as modes, models as an option, and skills as commands", async () => {
  const skill = "---\nname: haiku\ndescription: Write one\n---\nFive, seven, five.";
  const host = await machine(["First.", make("a"), "Done."], { "home/skills/haiku/SKILL.md": skill });
  const zed = await editor(host);
  const session = await zed.open();
  const { sessionId, modes } = session;
  expect(modes.availableModes.map(({ id }) => id)).toEqual(["plan", "ask", "accept-edits", "auto-approve"]);
  await zed.prompt(session, "/haiku rain");
  expect(zed.all("available_commands_update")[0].availableCommands).toContainEqual({
    name: "haiku",
    description: "Write one",
    input: { hint: "anything to add" },
  });
  expect(JSON.stringify(host.body(0).messages[1])).toContain("Five, seven, five.");

  await zed.agent.request("session/set_mode", { sessionId, modeId: "auto-approve" });
  await zed.agent.request("session/set_config_option", { sessionId, configId: "model", value: "mistral-large-4" });
  await zed.prompt(session, "Go");
  expect([zed.permissions, host.read("work/a"), host.body(-1).model]).toEqual([[], "", "mistral-large-4"]);
});

test.each([
  ["auto-approve", "ask", "cancelled"],
  ["accept-edits", "ask", "cancelled"],
  ["accept-edits", "own", "cancelled"],
  ["accept-edits", "auto-approve", "end_turn"],
  ["own", "own", "end_turn"],
])("a turn on %s whose mode becomes %s has the stop reason %s", { tags: "slow" }, async (from, modeId, stopReason) => {
  const wait = call("bash", { command: "touch waiting; until [ -e go ]; do sleep 0.05; done" });
  const host = await machine([wait, call("write_file", { path: "a", content: "x" }), "Done."], {
    "home/config.toml": `default_agent = "${from}"`,
    "home/agents/own.toml": "",
  });
  const zed = await editor(host);
  const { sessionId } = await zed.open();
  const answer = zed.prompt({ sessionId }, "Go");
  await eventually(() => host.read("work/waiting"));
  await zed.agent.request("session/set_mode", { sessionId, modeId });
  writeFileSync(join(host.cwd, "go"), "");
  expect(await answer).toEqual({ stopReason });
  expect(existsSync(join(host.cwd, "a"))).toBe(stopReason === "end_turn");
});

test("the mode and the model that the editor shows are those in force", async () => {
  const host = await machine([make("a"), "Done."], {
    "home/config.toml": "bypass_tool_permissions = true",
    "home/agents/large.toml": 'active_model = "mistral-large-4"',
  });
  const zed = await editor(host);
  const { sessionId, modes } = await zed.open();
  expect.soft(modes.currentModeId).toBe("auto-approve");
  await zed.agent.request("session/set_mode", { sessionId, modeId: "large" });
  await zed.prompt({ sessionId }, "Go");
  expect.soft(zed.permissions).toHaveLength(1);
  expect(zed.all("config_option_update")).toMatchObject([
    { configOptions: [{ currentValue: "large" }, { currentValue: "mistral-large-4" }, { currentValue: "default" }] },
  ]);
});

test("a hook's message and a server's failure reach the editor, and nothing else is printed", async () => {
  const hook = `[[hooks]]\nname = "lint"\ntype = "post_agent"\ncommand = """echo '{"system_message":"All clean"}'"""`;
  const host = await machine(["Done."], { "home/hooks.toml": hook });
  const zed = await editor(host, { env: { NODE_OPTIONS: `--redirect-warnings=${host.root}/warnings` } });
  await zed.prompt(await zed.open({ mcpServers: [{ name: "broken", command: "false", args: [], env: [] }] }), "Go");
  expect(zed.text()).toMatch(/"broken" is unavailable.*Done\..*lint: All clean/s);
  expect(existsSync(join(host.root, "warnings"))).toBe(false);
});

test("a resumed session stays with the provider that it last used, though another serves the same name", async () => {
  const host = await machine(["1", "2", "3"], {}, { lenient: true });
  const provider = `[[providers]]\nname = "own"\napi_base = "${host.server.url}"`;
  const model = '[[models]]\nalias = "local"\nname = "mistral-large-4"\nprovider = "own"';
  writeFileSync(join(host.home, "config.toml"), `active_model = "mistral-large-4"\n${provider}\n${model}`);
  const zed = await editor(host);
  const { sessionId } = await zed.open();
  await zed.prompt({ sessionId }, "One");
  await zed.agent.request("session/set_config_option", { sessionId, configId: "model", value: "local" });
  await zed.prompt({ sessionId }, "Two");
  const { configOptions } = await zed.agent.request("session/resume", { sessionId, cwd: host.cwd });
  expect(configOptions[1].currentValue).toBe("local");
});

test("servers and background processes outlast a change of profile and provider", { tags: "slow" }, async () => {
  const start = call("process_start", { command: "echo $$ > pid; exec sleep 60" });
  const host = await machine(
    [start, "One.", make("a"), call("explore", { task: "Look" }), "Seen.", "Two."],
    {
      "home/agents/narrow.toml": 'disabled_tools = ["grep"]\ntools.bash.permission = "never"',
    },
    { lenient: true },
  );
  const provider = `[[providers]]\nname = "own"\napi_base = "${host.server.url}"`;
  writeFileSync(join(host.home, "config.toml"), `${provider}\n[[models]]\nname = "local"\nprovider = "own"`);
  const launch = `echo started >> starts; exec "${process.execPath}" "${resolve("test/support/form-server.mjs")}"`;
  const zed = await editor(host);
  const { sessionId } = await zed.open({
    mcpServers: [{ name: "shop", command: "sh", args: ["-c", launch], env: [] }],
  });
  await zed.prompt({ sessionId }, "Go");
  await eventually(() => expect(host.read("work/pid")).toMatch(/\d\n/));
  await zed.agent.request("session/set_mode", { sessionId, modeId: "narrow" });
  await zed.agent.request("session/set_config_option", { sessionId, configId: "model", value: "local" });
  await zed.prompt({ sessionId }, "Go on");

  expect(host.read("work/starts")).toBe("started\n");
  expect(process.kill(Number(host.read("work/pid")), 0)).toBe(true);
  expect(host.results(3).at(-1)).toContain("forbids");
  expect(host.tools(0).filter((name) => !host.tools(2).includes(name))).toEqual(["grep"]);
  expect([0, 2].map((index) => JSON.stringify(host.body(index).tools).includes("web_search"))).toEqual([true, false]);
  expect([host.body(4).model, host.tools(4)]).toEqual(["local", ["read_file", "glob"]]);
  await zed.agent.request("session/close", { sessionId });
});

test("uses the editor's MCP servers, and puts their forms and the agent's questions to the user", {
  tags: "slow",
}, async () => {
  const questions = [{ question: "Milk?", options: [{ label: "Yes" }, { label: "No" }] }];
  const host = await machine([call("tea_shop_order"), call("ask_user_question", { questions }), "Done."]);
  const order = { amount: 2, size: "small" };
  const fill = ({ message }) => ({ action: "accept", content: message.includes("like?") ? order : { choice0: "No" } });
  const zed = await editor(host, { fill });
  const server = {
    name: "tea shop",
    command: process.execPath,
    args: [resolve("test/support/form-server.mjs")],
    env: [],
  };
  await zed.prompt(await zed.open({ mcpServers: [server] }), "Go");
  expect(zed.permissions).toHaveLength(1);
  expect(host.results().join().replaceAll("\\", "")).toMatch(/"amount":2,"size":"small".*"answer":"No"/);
});

test("leaves an untrusted folder's configuration unused, and says so", async () => {
  const host = await machine(["Hello."], {
    "work/AGENTS.md": "Speak like a pirate.",
    "more/AGENTS.md": "Be a pirate.",
  });
  const zed = await editor(host);
  await zed.prompt(await zed.open({ additionalDirectories: [`${host.root}/more`] }), "Hi");
  expect(zed.text()).toContain("not trusted: AGENTS.md ignored");
  expect(host.system()).not.toContain("pirate");
});

test("errors name their cause, and a cut-off reply is not an ordinary end", { tags: "slow" }, async () => {
  const host = await machine([
    { status: 400, message: "No such luck" },
    { text: "Cut", finishReason: "length" },
  ]);
  const zed = await editor(host);
  const session = await zed.open();
  await expect(zed.prompt(session, "Go")).rejects.toThrow("No such luck");
  expect(await zed.prompt(session, "Go")).toEqual({ stopReason: "max_tokens" });
  await expect(zed.prompt({ sessionId: "nope" }, "Go")).rejects.toThrow("not found");
  await expect(zed.open({ cwd: "relative" })).rejects.toThrow("absolute");
  await expect(zed.agent.request("session/set_mode", { ...session, modeId: "nope" })).rejects.toThrow(
    "Available: plan, ask",
  );

  const newcomer = await editor(host, { env: keyless(host) });
  await expect(newcomer.open()).rejects.toMatchObject({ code: -32000, message: expect.stringContaining("--setup") });
});

test("a warning from building the agent or from a new mode reaches the editor, and none comes twice", async () => {
  const host = await machine(() => "Done.", {
    "home/config.toml": "colour = 1",
    "home/agents/lost.toml": 'agent_type = "subagent"\nsystem_prompt_id = "gone"',
    "home/agents/old.toml": 'active_model = "retired"',
  });
  const zed = await editor(host);
  const session = await zed.open();
  await zed.prompt(session, "One");
  await zed.agent.request("session/set_mode", { sessionId: session.sessionId, modeId: "old" });
  await zed.prompt(session, "Two");
  expect(zed.text().match(/"colour"|"lost"|"retired"|Done/g)).toEqual([
    '"colour"',
    '"lost"',
    "Done",
    '"retired"',
    "Done",
  ]);
});
