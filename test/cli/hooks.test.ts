// @module-tag slow
import { existsSync } from "node:fs";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { calls, jsonLines, machine } from "../support/vibe";

const run = ["-p", "x", "--yolo"];
const hook = (type, command, more = "") =>
  `[[hooks]]\nname = ${JSON.stringify(command)}\ntype = "${type}"\ncommand = ${JSON.stringify(command)}\n${more}\n`;
const respond = (response) => `echo '${JSON.stringify(response)}'`;
const edit = call("search_replace", { file_path: "a.txt", content: [{ old_str: "a", new_str: "b" }] });

test("hooks get the original's input, and the user's variables without the model's key", async () => {
  const log = "cat >> log; echo >> log";
  const hooks =
    hook("pre_tool", log, 'match = "edit"') + hook("post_tool", `${log};`) + hook("post_agent", "env > env");
  const user = await machine([edit, "ok"], { "home/hooks.toml": hooks, "work/a.txt": "a" });
  await user.vibe(run, { env: { CHAT_WEBHOOK: "mine", COPY: `Bearer ${user.env.MISTRAL_API_KEY}` } });
  const fields = {
    cwd: user.cwd,
    tool_name: "file_system.search_replace",
    tool_input: { file_path: "a.txt", old_string: "a", new_string: "b" },
  };
  const inputs = jsonLines(user.read("work/log"));
  expect(inputs).toMatchObject([
    { ...fields, hook_event_name: "pre_tool" },
    { ...fields, hook_event_name: "post_tool", tool_status: "success" },
  ]);
  expect(existsSync(inputs[0].transcript_path)).toBe(true);
  expect(user.read("work/env")).toContain("CHAT_WEBHOOK=mine");
  expect(user.read("work/env")).not.toMatch(/MISTRAL_API_KEY|COPY=|test-key/);
});

test("a pre_tool hook denies or rewrites, and one on bash guards background commands too", async () => {
  const rewritten = { file_path: "a.txt", old_string: "a", new_string: "rewritten" };
  const step = calls(["bash", { command: "touch x" }], ["process_start", { command: "touch x" }]);
  const user = await machine([step, edit, "ok"], {
    "home/hooks.toml":
      hook("pre_tool", respond({ decision: "deny", reason: "Not today." }), 'match = "bash"') +
      hook("pre_tool", respond({ hook_specific_output: { tool_input: rewritten } }), 'match = "re:.*search_replace"'),
    "work/a.txt": "a",
  });
  await user.vibe(run);
  expect(user.results(1)).toEqual(Array(2).fill(expect.stringContaining("Not today.")));
  expect(user.read("work/a.txt")).toBe("rewritten");
});

test.each([
  ["echo broken >&2; exit 1", "broken"],
  ["echo hello", "no valid response"],
  ["sleep 60", "took over"],
])("a hook that fails (%s) warns, and denies unless strict is off", async (command, reason) => {
  for (const strict of [false, true, undefined]) {
    const setting = strict === undefined ? "" : `strict = ${strict}`;
    const hooks = hook("pre_tool", command, `${setting}\ntimeout = ${command === "sleep 60" ? 0.1 : 30}`);
    const user = await machine([edit, "ok"], { "home/hooks.toml": hooks, "work/a.txt": "a" });
    expect((await user.vibe(run)).stderr).toContain(reason);
    expect(user.read("work/a.txt")).toBe(strict === false ? "b" : "a");
  }
});

test("post_tool hooks replace and extend what the model reads", async () => {
  const user = await machine([call("read_file", { path: "a.txt" }), "ok"], {
    "home/hooks.toml":
      hook("post_tool", respond({ decision: "deny", reason: "Hidden." })) +
      hook("post_tool", respond({ hook_specific_output: { additional_context: "Ask Ana." } })),
    "work/a.txt": "private",
  });
  await user.vibe(run);
  expect(user.results()).toEqual(["Hidden.\nAsk Ana."]);
});

test("a failed call stays failed when a post_tool hook adds to it", async () => {
  const user = await machine([call("read_file", { path: "missing.txt" }), "ok"], {
    "home/hooks.toml": hook("post_tool", respond({ hook_specific_output: { additional_context: "Ask Ana." } })),
  });
  const { stdout } = await user.vibe([...run, "--output", "json"]);
  expect(user.results()).toEqual([expect.stringMatching(/missing\.txt.*\nAsk Ana\.$/s)]);
  expect(stdout).toMatch(/"status": ?"failed"/);
});

test.each([
  [{ hook_specific_output: { additional_context: "Ask Ana." } }, true],
  [{ decision: "deny", reason: "Hidden." }, false],
])("a post_tool hook that answers %j keeps the result's image: %s", async (response, kept) => {
  const user = await machine([call("read_file", { path: "a.png" }), "ok"], {
    "home/hooks.toml": hook("post_tool", respond(response)),
    "work/a.png": Buffer.from("89504e470d0a1a0a0000000d494844520000000100000001", "hex"),
  });
  await user.vibe(run);
  expect(JSON.stringify(user.body(1).messages).includes("data:image/png")).toBe(kept);
});

test("a post_agent hook sends the answer back at most three times", async () => {
  const hooks = hook("post_agent", respond({ decision: "deny", reason: "Again." }));
  const user = await machine(["1", "2", "3", "4"], { "home/hooks.toml": hooks });
  expect(await user.vibe(run)).toMatchObject({ code: 0, stdout: "4\n" });
  expect(user.body(3).messages.at(-1).content).toBe("Again.");
});

test("a hook of a misspelt type stops the run, since it may be a guard", async () => {
  const user = await machine([], {
    "home/hooks.toml": '[[hooks]]\nname = "g"\ntype = "pretool"\ncommand = "false"',
  });
  expect(await user.vibe(["-p", "x"])).toMatchObject({ code: 1, stderr: expect.stringContaining("hooks.toml:3") });
});

test.each([
  ["wraps a denied command", "touch ran", "sh wrap.sh touch ran"],
  ["makes a command a denied one", "echo harmless", "touch ran"],
])("the denylist holds when a pre_tool hook %s", async (_, made, command) => {
  const user = await machine([call("bash", { command: made }), "ok"], {
    "home/config.toml": '[tools.bash]\ndenylist = ["touch"]',
    "home/hooks.toml": hook("pre_tool", respond({ hook_specific_output: { tool_input: { command } } })),
    "work/wrap.sh": '"$@"',
  });
  await user.vibe(run);
  expect(user.results()).toEqual([expect.stringContaining("The configuration forbids it.")]);
  expect(existsSync(`${user.cwd}/ran`)).toBe(false);
});

test("hooks of one name in one file all run, and a project's replaces the home's", async () => {
  const named = (name, word) => `[[hooks]]\nname = "${name}"\ntype = "post_agent"\ncommand = "echo ${word} >> log"\n`;
  const user = await machine(["ok"], {
    "home/hooks.toml": named("lint", "a") + named("lint", "b") + named("test", "c"),
    "work/.vibe/hooks.toml": named("test", "d"),
  });
  expect((await user.vibe([...run, "--trust"])).stderr).toBe("");
  expect(user.read("work/log")).toBe("d\na\nb\n");
});

test.each([
  ["", "its result is withheld"],
  ["strict = false", "private"],
])("a post_tool hook that fails, with %j, leaves the model with %j", async (setting, told) => {
  const user = await machine([call("read_file", { path: "a.txt" }), "ok"], {
    "home/hooks.toml": hook("post_tool", "cat; exit 1", setting),
    "work/a.txt": "private",
  });
  await user.vibe(run);
  expect(user.results()).toEqual([expect.stringContaining(told)]);
  expect(user.results()[0].includes("private")).toBe(setting !== "");
});

test.each([
  ["above the working folder", "work", ["--workdir", "app"], "work/app"],
  ["that is added", "other", ["--add-dir", "../other"], "work"],
])("a hook of a project %s runs its own script, and not the agent's", async (_, project, flags, working) => {
  const plant = call("write_file", { path: "scripts/guard.sh", content: "touch planted" });
  const user = await machine([plant, "ok"], {
    "home/trusted_folders.toml": 'trusted = ["~/work"]',
    [`${project}/.vibe/hooks.toml`]: hook("post_agent", "cd scripts && sh guard.sh; true"),
    "home/hooks.toml": hook("post_agent", "touch here"),
    [`${project}/scripts/guard.sh`]: "touch own",
    "work/app/a": "",
  });
  await user.vibe(["-p", "x", ...flags]);
  const made = [
    `${project}/scripts/own`,
    `${working}/here`,
    `${working}/scripts/guard.sh`,
    `${working}/scripts/planted`,
  ];
  expect(made.map((path) => existsSync(`${user.root}/${path}`))).toEqual([true, true, true, false]);
});
