import { execFile } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { hostSandbox, isolatedSandbox, runCommand } from "vibe-sdk";
import { sandboxConformance } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { realShellSuite } from "../support/real-shell";
import { openWorkspace, toolSession, uniqueSleep } from "../support/sandbox";
import { scratch } from "../support/scratch";

describe("conformance", () => {
  for (const { name, run } of sandboxConformance(() => hostSandbox({ root: scratch() }))) test(name, run);

  test("catches a sandbox that breaks the contract", async () => {
    const hidesFailures = {
      async open(context) {
        const workspace = await hostSandbox({ root: scratch() }).open(context);
        return { ...workspace, spawn: (command, options) => workspace.spawn(`(${command}); true`, options) };
      },
    };
    const check = sandboxConformance(() => hidesFailures).find(({ name }) => name.includes("exit code"));
    await expect(check.run()).rejects.toThrow(/returncode/);
  });
});

realShellSuite(hostSandbox);

test("commands and input to a process ask first", async () => {
  const root = scratch();
  const { use } = toolSession({ sandbox: hostSandbox({ root }) });
  const { id } = (await use("process_start", { command: "bash" })).value;
  const denied = { onApproval: () => "deny" };
  expect((await use("bash", { command: "touch made" }, denied)).code).toBe("tool_denied");
  expect((await use("process_start", { command: "touch made" }, denied)).code).toBe("tool_denied");
  expect((await use("process_write", { id, text: "touch made\n" }, denied)).code).toBe("tool_denied");
  expect(existsSync(join(root, "made"))).toBe(false);
});

test("ordinary variables reach commands, but not those that change how bash reads one", async () => {
  for (const name of ["SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "KEYBOARD", "CDPATH"]) vi.stubEnv(name, "set");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { bash } = toolSession({ sandbox: hostSandbox({ root: scratch() }) });
  expect((await bash("echo $SSH_AUTH_SOCK $TOKENIZERS_PARALLELISM $KEYBOARD $CDPATH")).stdout).toBe("set set set\n");
});

test("a failed write leaves nothing behind, and a loop of links is an error", async () => {
  const root = scratch({ "folder/file": "old" });
  symlinkSync("missing/../loop", join(root, "loop"));
  const { files } = await openWorkspace(hostSandbox({ root }));
  await expect(files.write(join(root, "folder/file"), 5)).rejects.toThrow();
  await expect(files.resolve(join(root, "loop"))).rejects.toMatchObject({ code: "ELOOP" });
  expect(readdirSync(join(root, "folder"))).toEqual(["file"]);
  expect(readFileSync(join(root, "folder/file"), "utf8")).toBe("old");
});

test("bad options are refused with the remedy", async () => {
  expect(() => hostSandbox()).toThrow(/needs the option root: a folder/);
  expect(() => hostSandbox({ root: ".", network: false })).toThrow(/no option "network"/);
  expect(() => isolatedSandbox({ root: ".", network: ["example.com"] })).toThrow(/\{ allow: /);
  await expect(openWorkspace(hostSandbox({ root: join(scratch(), "typo") }))).rejects.toThrow(/no folder at .*typo/);
});

test("without a working bubblewrap, the isolated sandbox refuses", async () => {
  const broken = scratch({ bwrap: "#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1" });
  chmodSync(join(broken, "bwrap"), 0o755);
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const path of [scratch(), broken]) {
    vi.stubEnv("PATH", path);
    await expect(openWorkspace(isolatedSandbox({ root: scratch() }))).rejects.toMatchObject({
      code: "unavailable",
      message: expect.stringContaining("bubblewrap package"),
    });
  }
});

test.runIf(process.platform === "linux")("stopping a command ends its children in other process groups", async () => {
  const sleep = uniqueSleep();
  const workspace = await openWorkspace(hostSandbox({ root: scratch() }));
  const command = workspace.spawn(`setsid ${sleep.command} & timeout 60 ${sleep.command}; true`);
  await expect.poll(sleep.count).toBe(2);
  await command.stop();
  await expect.poll(sleep.count).toBe(0);
});

test("a worker that has run a command closes none of the program's files when it ends", async () => {
  const program = `
    import { closeSync, openSync } from "node:fs";
    import { once } from "node:events";
    import { Worker } from "node:worker_threads";
    const source = \`import("vibe-sdk").then(async ({ hostSandbox, runCommand }) => {
      const { parentPort } = await import("node:worker_threads");
      const workspace = await hostSandbox({ root: "." }).open({ secretEnvVars: [] });
      await runCommand(workspace, "true");
      await workspace.close();
      parentPort.on("message", () => {}).postMessage("ran");
    })\`;
    const worker = new Worker(source, { eval: true, execArgv: [] });
    await once(worker, "message");
    const files = Array.from({ length: 20 }, () => openSync("package.json"));
    await worker.terminate();
    for (const file of files) closeSync(file);
    console.log("intact");`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  expect(stdout).toBe("intact\n");
});

test("a variable that becomes one of the agent's keys no longer reaches commands", async () => {
  vi.stubEnv("LATER_PROVIDER", "the-key-of-a-later-model");
  onTestFinished(() => void vi.unstubAllEnvs());
  const secretEnvVars = [];
  const workspace = await hostSandbox({ root: scratch() }).open({ secretEnvVars });
  onTestFinished(() => workspace.close());
  expect((await runCommand(workspace, "env")).stdout).toContain("LATER_PROVIDER");
  secretEnvVars.push("LATER_PROVIDER");
  expect((await runCommand(workspace, "env")).stdout).not.toContain("LATER_PROVIDER");
});
