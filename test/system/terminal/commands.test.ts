import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { keyless } from "../../support/vibe";
import { terminal } from "./tmux";

const echo = (_, index) => `Reply ${index + 1}.`;

async function chat(script = echo, files = {}) {
  const t = await terminal(script, files);
  await t.open();
  return {
    ...t,
    async turn(words) {
      const next = t.server.requests.length + 1;
      await t.send(words);
      await t.sees(`Reply ${next}.`);
      await t.idle();
    },
    /** Every message of the user's that the model was last sent. */
    heard: () => t.body(-1).messages.flatMap(({ role, content }) => (role === "user" ? [content] : [])),
  };
}

test("/help, /status, /skills and /<skill>; an unknown command is not sent", async () => {
  const t = await chat(echo, {
    "home/skills/haiku/SKILL.md": "---\nname: haiku\ndescription: Write one\n---\nFive, seven, five.",
  });
  await t.send("/help");
  await t.sees(/\/rewind +Go back.*Ctrl\+J/s);
  await t.send("/skills");
  await t.sees(/\/haiku +Write one/);
  await t.turn("/haiku about rain");
  expect(t.said()).toMatch(/about rain.*Five, seven, five/s);
  await t.send("/status");
  await t.sees(/Session +[\w-]{36}.*Tokens +[1-9]/s);
  await t.send("/zzz now");
  await t.sees("There is no /zzz.");
  expect(t.server.requests).toHaveLength(1);
});

test("/model and /agent change the session's model and profile", async () => {
  const t = await chat(["Reply 1.", call("bash", { command: "truncate -s 0 made" }), "Made."]);
  await t.turn("one");
  await t.send("/model");
  await t.sees("Type to filter");
  await t.send("medium");
  await t.sees("The model is now mistral-medium-3.5.");
  await t.send("/agent auto-approve");
  await t.sees("auto-approve · mistral-medium-3.5");
  await t.send("two");
  await t.sees("Made.");
  expect(t.body(-1).model).toBe("mistral-vibe-cli-latest");
  expect(t.heard()).toEqual(["one", "two"]);
  expect(t.read("work/made")).toBe("");
});

test("/model keeps background processes, and subagents follow it", async () => {
  const t = await chat(
    [
      ...[call("process_start", { command: "sleep 60" }), "Started."],
      ...[call("explore", { task: "Look." }), "Found.", call("process_list", {}), "Listed."],
    ],
    { "home/config.toml": 'default_agent = "auto-approve"' },
  );
  await t.send("one");
  await t.sees("Started.");
  await t.send("/model mistral-large-4");
  await t.sees("The model is now");
  await t.send("two");
  await t.sees("Listed.");
  expect(t.server.requests.slice(2).map(({ body }) => body.model)).toEqual(Array(4).fill("mistral-large-4"));
  expect(t.results().at(-1)).toContain("running");
});

test("/agent takes the model that the profile names", async () => {
  const t = await chat(echo, { "home/agents/small.toml": 'active_model = "mistral-small-latest"' });
  await t.send("/agent small");
  await t.sees("The profile is now small.");
  await t.turn("one");
  expect(t.body(0).model).toBe("mistral-small-latest");
});

test("/clear starts afresh, and /resume and --resume pick an earlier session", async () => {
  const t = await chat();
  await t.turn("apples");
  await t.send("/clear");
  await t.sees("new session");
  await t.turn("pears");
  expect(t.heard()).toEqual(["pears"]);
  await t.send("/resume");
  await t.sees(/❯ apples +just now/);
  await t.press("Enter");
  await t.sees(/Reply 2.*Reply 1/s);
  await t.turn("more");
  expect(t.heard()).toEqual(["apples", "more"]);

  await t.open(["--resume"], { ready: "Resume a session" });
  await t.send("pea");
  await t.sees("Reply 2.");
  await t.send("/resume");
  await t.sees("❯ apples");
  await t.press("Enter");
  await t.sees(/✗ .*(open|locked|in use)/);
});

test("/resume takes up the profile that a session was left on, and a bare exit leaves", async () => {
  const t = await chat();
  await t.turn("apples");
  await t.send("/agent plan");
  await t.sees("plan (read-only)");
  await t.send("exit");
  await t.sees("exit 0");
  await t.open(["--resume"], { ready: "Resume a session" });
  await t.press("Enter");
  await t.sees(/keeps --agent plan.*plan \(read-only\)/s);
});

test("/resume does not give one session's flags to another for good", async () => {
  const t = await chat();
  await t.turn("apples");
  await t.send("/exit");
  await t.sees("exit 0");
  await t.open(["--agent", "plan", "--disabled-tools", "grep"]);
  await t.send("/resume");
  await t.sees("❯ apples");
  await t.press("Enter");
  await t.sees("Reply 1.");
  await t.turn("more");
  await t.send("/exit");
  await t.sees("exit 0");
  await t.open(["-c"]);
  await t.turn("again");
  expect([t.heard().length, t.tools(-1).includes("grep"), t.system(-1).includes("plan mode")]).toEqual([
    3,
    true,
    false,
  ]);
});

test("/fork leaves the original alone, /rewind drops turns, and /compact summarises", async () => {
  const t = await chat();
  await t.turn("one");
  await t.turn("two");
  await t.send("/fork");
  await t.sees("goes back");
  const [back] = /\/resume \w{8}/.exec(await t.text()) ?? [];
  await t.send("/rewind");
  await t.sees("❯ two");
  await t.press("Enter");
  await t.sees(/Rewound.*› two/s);
  await t.turn(" again");
  expect(t.heard()).toEqual(["one", "two again"]);

  await t.send(back);
  await t.sees(/Reply 3.*Reply 2/s);
  await t.turn("three");
  expect(t.heard()).toEqual(["one", "two", "three"]);
  await t.send("/compact");
  await t.sees("was summarised");
  await t.turn("four");
  expect(t.heard().join()).toContain("Reply 5.");
});

test("a deeper AGENTS.md comes again once /rewind or /compact has taken it away", async () => {
  const read = call("read_file", { path: "deep/a.txt" });
  const t = await terminal([read, "One.", read, "Two.", "Summary.", read, "Three."], {
    "work/deep/AGENTS.md": "DEEP",
    "work/deep/a.txt": "text",
  });
  await t.open(["--trust", "Read"], { ready: "One." });
  await t.send("/rewind");
  await t.sees("❯ Read");
  await t.press("Enter");
  await t.sees("Rewound");
  await t.press("Enter");
  await t.sees("Two.");
  await t.send("/compact");
  await t.sees("was summarised");
  await t.send("Again");
  await t.sees("Three.");
  expect([1, 3, 6].map((request) => t.results(request).join().includes("DEEP"))).toEqual([true, true, true]);
});

test("/agent waits for the turn, and then ends an auto-approval that the configuration began", async () => {
  const wait = call("bash", { command: "until [ -e go ]; do sleep 0.05; done" });
  const t = await terminal([wait, "Waited.", call("bash", { command: "truncate -s 0 made" })], {
    "home/config.toml":
      'bypass_tool_permissions = true\nmcp_servers = [{ name = "broken", transport = "stdio", command = "false" }]',
  });
  await t.open(["Start"], { ready: "Run until" });
  await t.send("/agent ask");
  await t.sees(/\/agent ask \(queued\).*auto-approve · /s);
  writeFileSync(join(t.cwd, "go"), "");
  await t.sees(/The profile is now ask.*ask · /s);
  await t.send("Go on");
  await t.sees("Run this command?");
  expect(await t.text()).toContain('"broken" is unavailable');
  expect(await t.text()).not.toContain("VibeWarning");
});

test("a turn that was killed at an approval goes on in the next run", async () => {
  const t = await terminal([call("bash", { command: "truncate -s 0 made" }), "Made."], { "work/a.txt": "" });
  await t.open(["Start"], { ready: "Run this command?" });
  process.kill(await t.pid(), "SIGKILL");
  await t.open(["--continue"], { ready: "The last turn is unfinished" });
  await t.press("Enter");
  await t.sees("Run this command?");
  await t.press("Enter");
  await t.sees("Made.");
  expect(t.read("work/made")).toBe("");
});

test("with no key, npm start offers a local server and the tour", async () => {
  const t = await terminal(["Live."], {}, { lenient: true });
  const options = { program: resolve("dist/start.entry.js"), env: keyless(t), ready: /API key.*local server.*tour/s };
  await t.open([], options);
  await t.press("3");
  await t.sees(/The replies below are scripted.*the total is 10.*exit 0, restored/s);

  await t.open([], options);
  await t.press("2");
  await t.sees("The server's address");
  await t.send(new URL(t.server.url).host);
  await t.sees("The model's name");
  await t.send("qwen3:8b");
  await t.sees("0 tokens");
  await t.send("Hello");
  await t.sees("Live.");
  expect(t.body(0).model).toBe("qwen3:8b");
});

test("a subagent that cannot be set up is warned of with the first message", async () => {
  const t = await chat(echo, { "home/agents/lost.toml": 'agent_type = "subagent"\nsystem_prompt_id = "gone"' });
  await t.turn("Hi");
  await t.sees('The subagent "lost" is left out');
});
