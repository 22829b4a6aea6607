import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { OpenWorkspace, Sandbox } from "../capabilities/sandbox/sandbox.js";
import type { MaybePromise } from "../support/async.js";
import { runCommand } from "../workspace/run-command.js";
import type { WorkspaceProcess } from "../workspace/workspace.js";

interface SandboxCheck {
  readonly name: string;
  /** Rejects if the sandbox breaks this part of the contract. */
  run(): Promise<void>;
}

/**
 * The contract of a sandbox, as checks for any test runner. Each check calls `create` for one with an empty root.
 *
 *     for (const { name, run } of sandboxConformance(() => mySandbox())) test(name, run);
 */
export function sandboxConformance(create: () => MaybePromise<Sandbox>): SandboxCheck[] {
  return Object.entries(CHECKS).map(([name, check]) => ({
    name,
    async run() {
      const secret = `VIBE_CONFORMANCE_${randomUUID().slice(0, 8)}`;
      process.env[secret] = randomUUID();
      const context = { sessionId: randomUUID(), secretEnvVars: [secret], reopened: false, input: noInput };
      let workspace: OpenWorkspace | undefined;
      try {
        workspace = await (await create()).open(context);
        await check(benchFor(workspace, secret));
      } finally {
        delete process.env[secret];
        await workspace?.close();
      }
    },
  }));
}

function noInput(): never {
  throw new Error("The conformance suite has no session inputs.");
}

function benchFor(workspace: OpenWorkspace, secret: string) {
  const { root, files } = workspace;
  return {
    workspace,
    root,
    files,
    secret,
    write: (path: string, text: string, mode?: number) => files.write(`${root}/${path}`, Buffer.from(text), { mode }),
    read: (path: string) => buffer(files.read(`${root}/${path}`)),
    stdout: async (command: string) => (await runCommand(workspace, command)).stdout,
    /** Starts a command, and waits for its first output unless the shell is emulated. */
    started: (command: string) =>
      new Promise<WorkspaceProcess>((resolve) => {
        const child = workspace.spawn(command, { onOutput: () => queueMicrotask(() => resolve(child)) });
        if (workspace.emulated) resolve(child);
      }),
  };
}

const CHECKS: Record<string, (bench: ReturnType<typeof benchFor>) => Promise<void>> = {
  async "files keep every byte, and get their parent folders"({ files, root, read }) {
    const bytes = Buffer.from(Array.from({ length: 700_000 }, (_, index) => index % 251));
    await files.write(`${root}/a b/é/data`, bytes);
    assert.ok(bytes.equals(await read("a b/é/data")));
    await files.write(`${root}/a b/é/data`, new Uint8Array());
    assert.equal((await read("a b/é/data")).length, 0);
  },

  async "stat and list describe files and folders"({ files, root, write }) {
    await write("folder/file", "12345");
    assert.deepEqual(await files.stat(`${root}/folder/file`), { kind: "file", size: 5 });
    assert.equal((await files.stat(`${root}/folder`))?.kind, "directory");
    assert.equal(await files.stat(`${root}/missing`), undefined);
    assert.deepEqual(await files.list(root), [{ name: "folder", kind: "directory" }]);
    assert.deepEqual(await files.list(`${root}/folder`), [{ name: "file", kind: "file" }]);
  },

  async "file failures carry Node's codes"({ files, root, read, write }) {
    await write("folder/file", "");
    await assert.rejects(read("missing"), { code: "ENOENT" });
    await assert.rejects(files.list(`${root}/missing`), { code: "ENOENT" });
    await assert.rejects(read("folder"), { code: "EISDIR" });
    await assert.rejects(write("folder", ""), { code: "EISDIR" });
  },

  async "a write keeps a file's mode unless it gives one"({ write, stdout }) {
    const isExecutable = async () => (await stdout("test -x script && echo yes")) === "yes\n";
    await write("script", "one", 0o755);
    await write("script", "two");
    assert.ok(await isExecutable());
    await write("script", "three", 0o644);
    assert.ok(!(await isExecutable()));
  },

  async "resolve follows links, also to what does not exist yet"({ workspace, files, root, write, read }) {
    await write("real/file", "old");
    assert.equal(await files.resolve(`${root}/real/../new/file`), `${root}/new/file`);
    const linking = await runCommand(
      workspace,
      "ln -s real link && ln -s real/file alias && ln -s real/later dangling",
    );
    // A sandbox may have no links at all.
    if (linking.returncode !== 0) return;
    assert.equal(await files.resolve(`${root}/link/new/file`), `${root}/real/new/file`);
    assert.equal(await files.resolve(`${root}/dangling`), `${root}/real/later`);
    await write("alias", "new");
    assert.equal(String(await read("real/file")), "new");
  },

  async "commands and files see the same workspace"({ root, write, read, stdout }) {
    await write("in", "héllo ✓");
    assert.equal(await stdout("cat in | tee out; echo; pwd"), `héllo ✓\n${root}\n`);
    assert.equal(String(await read("out")), "héllo ✓");
  },

  async "a command gives its two streams and its exit code"({ workspace }) {
    const result = await runCommand(workspace, "echo out; echo err >&2; exit 3");
    assert.deepEqual(result, { stdout: "out\n", stderr: "err\n", returncode: 3 });
    assert.equal((await runCommand(workspace, "no-such-program")).returncode, 127);
  },

  async "all output arrives before the exit"({ stdout }) {
    const expected = Array.from({ length: 50_000 }, (_, index) => `${index + 1}\n`).join("");
    assert.ok((await stdout("seq 50000")) === expected);
  },

  async "cwd and env hold for one command"({ workspace, root, write, stdout }) {
    await write("folder/file", "");
    const command = 'echo "$PWD $GREETING"';
    const { stdout: first } = await runCommand(workspace, command, {
      cwd: `${root}/folder`,
      env: { GREETING: "$(hi)" },
    });
    assert.equal(first, `${root}/folder $(hi)\n`);
    assert.equal(await stdout(command), `${root} \n`);
  },

  async "standard input is closed unless it is asked for"({ workspace, stdout }) {
    assert.equal(await stdout("cat; echo done"), "done\n");
    assert.equal((await runCommand(workspace, "cat", { input: "héllo" })).stdout, "héllo");
  },

  async "the agent's keys are not in the environment"({ secret, stdout }) {
    const env = await stdout("env");
    assert.match(env, /^PATH=/m);
    assert.ok(!env.includes(process.env[secret] as string));
  },

  async "stop ends a command and its children"({ workspace, files, root, started }) {
    const child = await started("echo ready; (sleep 0.5; echo > survived) | cat; sleep 60");
    await child.stop();
    assert.ok((await child.exited) > 128);
    await sleep(700);
    assert.equal(await files.stat(`${root}/survived`), undefined);
    assert.equal((await runCommand(workspace, "true")).returncode, 0);
  },

  async "close ends running commands, and can be repeated"({ workspace, started }) {
    const child = await started("echo ready; sleep 60");
    await workspace.close();
    assert.ok((await child.exited) > 128);
    assert.notEqual(await workspace.spawn("true").exited, 0);
  },

  async "ripgrep searches the workspace, and takes its arguments as they are"({ workspace, write }) {
    await write("src/a.txt", "one\nit's $(two) é\n");
    let output = "";
    const args = ["--no-config", "--null", "--line-number", "--with-filename", "--regexp=it's \\$\\(two", "--", "src"];
    const child = workspace.ripgrep(args, { onOutput: (chunk) => (output += Buffer.from(chunk)) });
    assert.deepEqual([await child.exited, output], [0, "src/a.txt\u00002:it's $(two) é\n"]);
  },
};
