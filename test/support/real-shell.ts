import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand, sandboxTool, sessionInput } from "vibe-sdk";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { fold } from "./events";
import { openWorkspace, toolSession, uniqueSleep } from "./sandbox";
import { scratch } from "./scratch";

const eventually = (read) => expect.poll(read, { timeout: 15_000, interval: 20 });

/** What holds in both sandboxes that run real programs. */
export function realShellSuite(factory) {
  const kind = factory.name;
  const sandboxAt = (root = scratch(), more = {}) => factory({ root, ...more });
  const start = (options = {}) => toolSession({ sandbox: sandboxAt(), ...options });

  describe("bash", () => {
    test("a nonzero exit is a result, and a signal is 128 plus its number", async () => {
      const { bash } = start();
      expect(await bash("echo out; echo err >&2; exit 2")).toEqual({ stdout: "out\n", stderr: "err\n", returncode: 2 });
      expect((await bash("kill -KILL $$")).returncode).toBe(137);
    });

    test("/dev/stdout, /dev/stderr and /dev/stdin work", async () => {
      const result = await start().bash("echo a > /dev/stdout; echo b | tee /dev/stderr; cat /dev/stdin");
      expect(result).toEqual({ stdout: "a\nb\n", stderr: "b\n", returncode: 0 });
    });

    test("long output keeps both ends of both streams, and the model is told of the loss", async () => {
      const { bash, model } = start();
      const result = await bash("echo first; head -c 3000000 /dev/zero; echo last; seq 200000 >&2");
      expect(result.was_truncated).toBe(true);
      expect(result.stdout).toMatch(/^first\n.*\[\.\.\. \d+ bytes omitted \.\.\.\].*last\n$/s);
      expect(result.stderr).toMatch(/^1\n2\n.*199999\n200000\n$/s);
      expect(model.requests.at(-1).messages.at(-1).text).toContain("the middle is lost");
    });

    test("progress shows the latest output while the command runs", async () => {
      const root = scratch();
      const { session, prepare } = start({ sandbox: sandboxAt(root) });
      prepare("bash", { command: "seq 5000; until [ -e seen ]; do sleep 0.02; done" });
      let shown;
      await fold(session.run("Go.", { onApproval: () => "allow" }), async (_, { history }) => {
        const output = history.at(-1)?.payload.state?.output.progress?.output;
        if (!output?.endsWith("5000\n")) return;
        shown = output;
        writeFileSync(join(root, "seen"), "");
      });
      expect(shown.length).toBeLessThanOrEqual(2000);
    });

    test("a command or a folder that cannot start is a result too", async () => {
      const workspace = await openWorkspace(sandboxAt());
      expect(await runCommand(workspace, "true", { cwd: "/no/such/folder" })).toMatchObject({
        returncode: 127,
        stderr: expect.stringContaining("/no/such/folder"),
      });
      expect((await runCommand(workspace, `: ${"x".repeat(3_000_000)}`)).stderr).toMatch(/too long/);
      expect((await runCommand(workspace, "echo \0")).returncode).toBe(127);
    });

    test("secrets stay out of the environment unless they are named", async () => {
      const secrets = { MISTRAL_API_KEY: "hidden-mistral-key", ALIAS: "x hidden-mistral-key", NPM_TOKEN: "hidden" };
      const more = { DATABASE_URL: "postgres://me:hidden@db/x", aws_secret_access_key: "hidden", GH_TOKEN: "granted" };
      for (const [name, value] of Object.entries({ ...secrets, ...more })) vi.stubEnv(name, value);
      onTestFinished(() => void vi.unstubAllEnvs());
      const sandbox = sandboxAt(scratch(), { envKeyNames: ["GH_TOKEN"], env: { CI: "yes" } });
      const { stdout } = await start({ sandbox }).bash("env");
      expect(stdout).not.toMatch(/hidden|MISTRAL_API_KEY/);
      expect(stdout.split("\n")).toEqual(expect.arrayContaining(["GH_TOKEN=granted", "CI=yes"]));
    });
  });

  describe.runIf(process.platform === "linux")("no process is left behind", () => {
    test("by a pipeline that times out, even one that ignores SIGTERM", async () => {
      const { command, count } = uniqueSleep();
      const result = await start().bash(`echo early; (trap '' TERM; ${command}) | ${command}`, { timeout_seconds: 1 });
      expect(result).toMatchObject({ stdout: "early\n", returncode: 143, timed_out: true });
      await eventually(count).toBe(0);
    });

    test("by a cancelled turn", async () => {
      const { command, count } = uniqueSleep();
      const controller = new AbortController();
      const running = start().use("bash", { command: `${command} | ${command}` }, { signal: controller.signal });
      await eventually(count).toBe(2);
      controller.abort();
      expect((await running).status).toBe("canceled");
      await eventually(count).toBe(0);
    });

    test("by a closed session, whether a job, a daemon or a background process", async () => {
      const { command, count } = uniqueSleep();
      const { session, bash, use } = start();
      expect((await bash(`${command} & setsid ${command} & env -i ${command} & echo back`)).stdout).toBe("back\n");
      await use("process_start", { command });
      await eventually(count).toBe(4);
      await session.close();
      await eventually(count).toBe(0);
    });

    test.each(["ends without closing its session", "is killed"])("by a program that %s", async (fate) => {
      const { command, count } = uniqueSleep();
      const program = `
        import { Agent, ${kind} } from "vibe-sdk";
        import { call, scriptedModel } from "vibe-sdk/testing";
        const steps = [call("process_start", { command: "${command}" }), call("bash", { command: "setsid ${command} &" })];
        const agent = new Agent({ model: scriptedModel([...steps, "Done."]), sandbox: ${kind}({ root: "${scratch()}" }) });
        await agent.session().runToCompletion("Go.", { onApproval: () => "allow" });
        process.stdin.resume();`;
      const host = spawn(process.execPath, ["--input-type=module", "-e", program], {
        stdio: ["pipe", "ignore", "inherit"],
      });
      onTestFinished(() => void host.kill("SIGKILL"));
      await eventually(count).toBe(2);
      if (fate === "is killed") host.kill("SIGKILL");
      else host.stdin.end();
      expect(await once(host, "exit")).toEqual(fate === "is killed" ? [null, "SIGKILL"] : [0, null]);
      await eventually(count).toBe(0);
    });
  });

  describe("background processes", () => {
    test("take input, give each piece of output once, and are listed", async () => {
      const { use } = start();
      const command = 'while read -r line; do echo "got $line"; done; exit 4';
      const { id } = (await use("process_start", { command })).value;
      expect((await use("process_list")).value).toEqual([{ id, command, status: "running" }]);
      const read = async (wait_seconds) => (await use("process_output", { id, wait_seconds })).value;
      await use("process_write", { id, text: "é\n" });
      expect(await read(30)).toEqual({ status: "running", stdout: "got é\n", stderr: "" });
      expect((await read(0)).stdout).toBe("");
      await use("process_write", { id, close: true });
      expect(await read(30)).toEqual({ status: "exited", returncode: 4, stdout: "", stderr: "" });
      expect((await use("process_write", { id, text: "late" })).error).toMatch(/has ended/);
    });

    test("keep half a character until its rest arrives", async () => {
      const { use } = start();
      const { id } = (await use("process_start", { command: "printf 'a\\342\\234'; read; printf '\\223'" })).value;
      const read = async () => (await use("process_output", { id, wait_seconds: 30 })).value.stdout;
      expect(await read()).toBe("a");
      await use("process_write", { id, text: "\n" });
      await eventually(async () => (await use("process_list")).value[0].status).toBe("exited");
      expect(await read()).toBe("✓");
    });

    test("cannot be given as input what a rule denies as a command", async () => {
      const permissions = [
        { tool: "bash", arguments: { command: "rm *" }, decision: "deny" },
        { tool: "process_write", decision: "allow" },
      ];
      const { use } = start({ permissions });
      const { id } = (await use("process_start", { command: "bash" })).value;
      const write = (text) => use("process_write", { id, text }, { onApproval: () => "deny" });
      expect((await write("touch file\n")).status).toBe("completed");
      expect((await write("ls; rm file\n")).code).toBe("tool_denied");
      expect((await use("process_start", { command: "rm file" })).code).toBe("tool_denied");
    });

    test("get a chance to clean up when stopped", async () => {
      const { use } = start();
      const command = "trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 0.05; done";
      const { id } = (await use("process_start", { command })).value;
      await use("process_output", { id, wait_seconds: 30 });
      expect((await use("process_stop", { id })).value).toMatchObject({ status: "stopped", stdout: "bye\n" });
      expect((await use("process_stop", { id: "p0" })).error).toMatch(/no process "p0"/);
    });

    test("can serve later commands over loopback", async () => {
      const { use, bash } = start();
      const server =
        "http.createServer((_, r) => r.end('pong')).listen(0, '127.0.0.1', function () { console.log(this.address().port + '') })";
      const { id } = (await use("process_start", { command: `node -e "${server}"` })).value;
      const port = (await use("process_output", { id, wait_seconds: 30 })).value.stdout.trim();
      const client = `http.get('http://127.0.0.1:${port}', (r) => r.pipe(process.stdout))`;
      expect((await bash(`node -e "${client}"`)).stdout).toBe("pong");
    });
  });

  describe("sandboxTool", () => {
    const define = (execute, more = {}) =>
      sandboxTool({ name: "inside", description: "", inputSchema: { type: "object" }, execute, ...more });
    const run = (execute, args = {}, more = {}) => start({ tools: [define(execute, more)] }).use("inside", args);

    test("runs in the workspace, with typed arguments, inputs and result", async () => {
      const root = scratch();
      const tenant = sessionInput({ name: "tenant", schema: z.string() });
      const save = sandboxTool({
        name: "save",
        description: "Saves text.",
        inputSchema: z.object({ text: z.string(), path: z.string().default("saved.txt") }),
        outputSchema: z.object({ pid: z.number(), root: z.string() }),
        inputs: [tenant],
        async execute({ text, path }, { root, inputs }) {
          console.log("Printing is harmless.");
          (await import("node:fs")).writeFileSync(path, `${inputs.tenant}: ${text}`);
          return { pid: process.pid, root };
        },
      });
      const text = `'"\`$(x) \u2028\\ é\n${"x".repeat(300_000)}`;
      const { use } = toolSession({ sandbox: sandboxAt(root), tools: [save] }, { inputs: { tenant: "acme" } });
      const { value } = await use("save", { text });
      expect(value.root).toBe(root);
      expect(value.pid).not.toBe(process.pid);
      expect(readFileSync(join(root, "saved.txt"), "utf8")).toBe(`acme: ${text}`);
    });

    test("takes arrow and plain functions, and returns large results whole", async () => {
      async function plain() {
        return "é".repeat(500_000);
      }
      expect((await run((args) => args.n + 1, { n: 1 })).value).toBe(2);
      expect((await run(plain)).value).toHaveLength(500_000);
    });

    test("fails as a custom tool does", async () => {
      const outside = 1;
      expect(await run((_, { fail }) => fail("No such row."))).toEqual({ status: "failed", error: "No such row." });
      expect(await run(() => outside + start)).toMatchObject({
        hidden: true,
        error: expect.stringContaining("cannot use anything declared outside it"),
      });
      expect((await run(() => process.exit(5))).error).toMatch(/code 5 and no result/);
      expect((await run(() => "text", {}, { outputSchema: z.number() })).error).toMatch(/result is invalid/);
      expect((await run(() => new Promise(() => setInterval(() => {}, 50)), {}, { timeoutMs: 100 })).error).toMatch(
        /timed out/,
      );
    });
  });
}
