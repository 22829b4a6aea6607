import { hash } from "node:crypto";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { calls, machine } from "../support/vibe";

const DENIED = "Plan mode is read-only";
const PLAN = ["-p", "Plan", "--agent", "plan", "--auto-approve"];
const FILES = resolve("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");

test("plan mode denies every way to change something, whatever else allows it, and still reads", {
  tags: "slow",
}, async () => {
  const commands = [
    "touch b",
    "mkdir c",
    "echo x > a.txt",
    "sed -i s/a/b/ a.txt",
    "cat a.txt | tee d",
    "ls $(touch e)",
    "find . -delete",
    "sort -o f a.txt",
    "git init",
  ];
  const changes = [
    ...commands.map((command) => ["bash", { command }]),
    ["write_file", { path: "g", content: "x" }],
    ["search_replace", { file_path: "a.txt", content: [{ old_str: "apples", new_str: "pears" }] }],
    ["process_start", { command: "touch h" }],
    ["files_write_file", { path: "i", content: "x" }],
  ];
  const reads = [
    ["read_file", { path: "a.txt" }],
    ["grep", { pattern: "app" }],
    ["bash", { command: "cat a.txt | head -1" }],
  ];
  const server = `{ name = "files", transport = "stdio", command = ${JSON.stringify([process.execPath, FILES, "."])} }`;
  const host = await machine([calls(...reads), calls(...changes), "The plan."], {
    "work/a.txt": "apples\n",
    "home/config.toml": `mcp_servers = [${server}]\n[tools.bash]\nallowlist = ["touch"]`,
  });
  expect((await host.vibe(PLAN)).stdout).toBe("The plan.\n");
  const expected = [...reads.map(() => "apples"), ...changes.map(() => DENIED)];
  expect(host.results()).toEqual(expected.map((text) => expect.stringContaining(text)));
  expect([readdirSync(host.cwd), host.read("work/a.txt")]).toEqual([["a.txt"], "apples\n"]);
});

test("plan mode binds a subagent that may do anything, and a plan.toml does not end it", async () => {
  const host = await machine(
    [call("worker", { task: "Do it" }), call("bash", { command: "touch a" }), "No.", "Plan."],
    {
      "home/agents/worker.toml": 'agent_type = "subagent"\nbypass_tool_permissions = true',
      "home/agents/plan.toml": 'instructions = "Be brief."',
    },
  );
  await host.vibe(PLAN);
  expect([host.results(2), readdirSync(host.cwd)]).toEqual([[expect.stringContaining(DENIED)], []]);
});

test("a job that is allowed always runs in a script, but not in plan mode", { tags: "slow" }, async () => {
  const check = [call("bash", { command: "node --check a.js" }), "Done."];
  const host = await machine([...check, ...check], { "work/a.js": "" });
  const folder = join(host.home, "vibe-sdk/grants");
  mkdirSync(folder, { recursive: true });
  const always = `always = ["the project's tests, linters and build tools"]`;
  writeFileSync(join(folder, `${hash("sha256", host.cwd)}.toml`), always);
  await host.vibe(["-p", "Check"]);
  await host.vibe(PLAN);
  expect([host.results(1), host.results(3)]).toEqual([
    [expect.not.stringContaining("denied")],
    [expect.stringContaining(DENIED)],
  ]);
});
