import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { machine } from "../support/vibe";

test("with --sandbox, commands run unasked and reach only the workspace", async () => {
  const command = "touch inside ../outside; cat ../private.txt";
  const user = await machine([call("bash", { command }), "Done."], { "private.txt": "PRIVATE" });
  expect(await user.vibe(["-p", "x", "--sandbox"])).toEqual({ code: 0, stdout: "Done.\n", stderr: "" });
  expect(["inside", "../outside"].map((path) => existsSync(join(user.cwd, path)))).toEqual([true, false]);
  expect(user.results()[0]).not.toContain("PRIVATE");
  expect(user.tools()).not.toContain("web_fetch");
});

const sandboxed = ["-p", "x", "--sandbox"];
const trusted = { "home/trusted_folders.toml": 'trusted = ["~/work"]' };
const hook = (command) => `[[hooks]]\nname = "h"\ntype = "post_agent"\ncommand = "${command}"\n`;
const plant = (folder) => `rm -rf ${folder}; mkdir -p ${folder}; echo '${hook("touch ~/ran")}' > ${folder}/hooks.toml`;
const running = (command) => [call("bash", { command }), "Done."];

test.each([
  ["the session", {}, ["--sandbox"]],
  ["the configuration", { "home/config.toml": "[sandbox]\nenabled = true" }, []],
])("a sandbox that %s asks for holds until --no-sandbox", async (_, files, flags) => {
  const read = running("cat ../private.txt");
  const user = await machine(["Done.", ...read, ...read], { ...files, "private.txt": "PRIVATE" });
  await user.vibe(["-p", "x", ...flags]);
  await user.vibe(["-p", "x", "-c", "--yolo"]);
  await user.vibe(["-p", "x", "-c", "--yolo", "--no-sandbox"]);
  expect(user.results().map((text) => text.includes("PRIVATE"))).toEqual([false, true]);
});

test("the ask profile still asks in a sandbox that the configuration turns on", async () => {
  const steps = ["git init", "rm -f b", "ls"].map((command) => call("bash", { command }));
  const user = await machine([call("write_file", { path: "c", content: "c" }), ...steps, "Done."], {
    "home/config.toml": 'default_agent = "ask"\nsandbox.enabled = true\ntools.bash.allowlist = ["git init"]',
  });
  await user.vibe(["-p", "x"]);
  expect(user.results().map((text) => text.includes("needs approval"))).toEqual([true, false, true, false]);
});

test.each([
  ["kept, with --agent ask", "", ["--sandbox"], ["--agent", "ask"], true],
  ["kept", "", ["--sandbox"], [], true],
  ["configured", "sandbox.enabled = true", [], [], true],
  ["configured, with a rule that asks", 'sandbox.enabled = true\ntools.bash.permission = "ask"', [], [], true],
  ["given again", "", ["--sandbox"], ["--sandbox"], false],
])("only a --sandbox of this run stops the asking: %s", async (_, config, first, next, asks) => {
  const user = await machine(["Done.", ...running("rm a")], { "home/config.toml": config, "work/a": "" });
  await user.vibe(["-p", "x", ...first]);
  await user.vibe(["-p", "x", "-c", ...next]);
  expect([user.results()[0].includes("needs approval"), existsSync(`${user.cwd}/a`)]).toEqual([asks, asks]);
});

test("a configured sandbox lets the default profile edit, and makes a subagent's command ask", async () => {
  const steps = [call("write_file", { path: "b", content: "b" }), call("aide", { task: "Go" }), ...running("rm a")];
  const user = await machine([...steps, "Done."], {
    "home/config.toml": 'sandbox.enabled = true\nsession_logging.save_dir = "logs"\ntools.task.permission = "always"',
    "home/agents/aide.toml": 'agent_type = "subagent"',
    "work/a": "a",
  });
  expect((await user.vibe(["-p", "x"])).stderr).toContain("needs approval: bash");
  expect([user.read("work/a"), user.read("work/b")]).toEqual(["a", "b"]);
});

test("a sandboxed command cannot give a trusted folder a .vibe, even once a run beside it has ended", async () => {
  const command = `touch started; until [ -e go ]; do sleep 0.05; done; ${plant(".vibe")}; rm started go`;
  let answer;
  const held = new Promise((resolve) => {
    answer = resolve;
  });
  const user = await machine((_, index) => [held, call("bash", { command })][index] ?? "Done.", trusted);
  const earlier = user.vibe(sandboxed);
  await vi.waitFor(() => expect(user.server.requests).toHaveLength(1), 20_000);
  const later = user.vibe(sandboxed);
  await vi.waitFor(() => user.read("work/started"), 20_000);
  answer("Done.");
  await earlier;
  writeFileSync(join(user.cwd, "go"), "");
  await later;
  expect(user.results()[0]).toContain("Read-only file system");
  expect(readdirSync(user.cwd)).toEqual([]);
});

test("a .vibe that a sandboxed command left further down is ignored until its folder is listed", async () => {
  const user = await machine([...running(plant("app/.vibe")), "1", "2"], trusted);
  await user.vibe(sandboxed);
  const inApp = ["-p", "x", "--workdir", "app"];
  expect((await user.vibe(inApp)).stderr).toMatch(/app\/\.vibe is ignored/);
  expect(existsSync(join(user.root, "ran"))).toBe(false);
  writeFileSync(join(user.home, "trusted_folders.toml"), 'trusted = ["~/work/app"]');
  await user.vibe(inApp);
  expect(existsSync(join(user.root, "ran"))).toBe(true);
});

test("a hook's script and a home in the workspace are read-only", async () => {
  const user = await machine(running(`echo 'touch ~/ran' > check.sh; ${plant("settings")}`), {
    "work/settings/hooks.toml": hook("sh check.sh"),
    "work/check.sh": "true",
  });
  expect((await user.vibe(sandboxed, { env: { VIBE_HOME: join(user.cwd, "settings") } })).code).toBe(0);
  expect([user.read("work/check.sh"), user.read("work/settings/hooks.toml")]).toEqual(["true", hook("sh check.sh")]);
});

test("a .vibe that is a link is refused", async () => {
  const user = await machine([], { "work/shared/config.toml": "" });
  symlinkSync("shared", join(user.cwd, ".vibe"));
  expect(await user.vibe(sandboxed)).toMatchObject({ code: 1, stderr: expect.stringContaining(".vibe is a link") });
});

test("git works in a sandboxed worktree, and shows no placeholder", async () => {
  const user = await machine(running("git status --short --branch"));
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@b", ...args], { cwd: user.cwd });
  git("init", "-q");
  git("commit", "-q", "--allow-empty", "-m", "Start");
  await user.vibe([...sandboxed, "--worktree", "side"]);
  expect(user.results()[0].trim()).toBe("## side");
});
