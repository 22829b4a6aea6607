import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { rgPath } from "@vscode/ripgrep";
import { build } from "esbuild";
import fc from "fast-check";
import { isolatedSandbox, runCommand } from "vibe-sdk";
import { sandboxConformance } from "vibe-sdk/testing";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { propertyRuns } from "../../support/property";
import { realShellSuite } from "../../support/real-shell";
import { openWorkspace, toolSession } from "../../support/sandbox";
import { scratch } from "../../support/scratch";
import { copyOfNode } from "./node-copy";

afterEach(() => void vi.unstubAllEnvs());

async function open(options = {}) {
  const workspace = await openWorkspace(isolatedSandbox({ root: scratch(), ...options }));
  return { ...workspace, run: (command) => runCommand(workspace, command) };
}

describe("conformance", () => {
  for (const { name, run } of sandboxConformance(() => isolatedSandbox({ root: scratch() }))) test(name, run);
});

realShellSuite(isolatedSandbox);

test("tools run without asking", async () => {
  const root = scratch();
  const { use } = toolSession({ sandbox: isolatedSandbox({ root }) });
  const unattended = { onApproval: undefined };
  const { id } = (await use("process_start", { command: "cat" }, unattended)).value;
  expect((await use("process_write", { id, text: "x" }, unattended)).status).toBe("completed");
  await use("bash", { command: "echo $(pwd) > made" }, unattended);
  expect(readFileSync(join(root, "made"), "utf8")).toBe(`${root}\n`);
});

test("only the workspace is writable, and only what is named is visible", async () => {
  const [home, shown, extra] = [scratch({ file: "private" }), scratch({ file: "shown" }), scratch()];
  vi.stubEnv("HOME", home);
  vi.stubEnv("ORDINARY", "private");
  const { run, files } = await open({ readOnly: [shown], extraRoots: [extra] });
  expect((await run(`cat ${home}/file ${shown}/file`)).stdout).toBe("shown");
  expect((await run("env; cat /proc/[0-9]*/environ")).stdout).not.toContain("private");
  expect((await run(`for d in / /usr /etc ${shown} ${extra} . /tmp; do [ -w $d ] && echo $d; done`)).stdout).toBe(
    `${extra}\n.\n/tmp\n`,
  );
  expect((await run("grep CapEff /proc/self/status")).stdout).toMatch(/\s0+\n$/);
  expect(await files.stat("/etc/shadow")).toBeUndefined();
  await expect(files.write(`${shown}/file`, Buffer.from("x"))).rejects.toMatchObject({ code: "EROFS" });
});

test("file tools cannot follow a link out, even one that keeps changing", async () => {
  const outside = scratch({ file: "private" });
  const { root, files, spawn, run } = await open();
  await run(`mkdir inside; ln -s ${outside} link`);
  await expect(buffer(files.read(`${root}/link/file`))).rejects.toMatchObject({ code: "ENOENT" });
  spawn(`while :; do ln -sfn inside link; ln -sfn ${outside} link; done`);
  for (let round = 0; round < 100; round++) {
    expect(await buffer(files.read(`${root}/link/file`)).then(String, () => "")).not.toBe("private");
    await files.write(`${root}/link/planted`, Buffer.from("x")).catch(() => {});
  }
  expect(readdirSync(outside)).toEqual(["file"]);
});

test("files and commands share a /tmp that is the session's own", async () => {
  const [one, other] = [await open(), await open()];
  await one.files.write("/tmp/vibe-note/a", Buffer.from("mine"));
  expect((await one.run("cat /tmp/vibe-note/a")).stdout).toBe("mine");
  expect(await other.files.stat("/tmp/vibe-note")).toBeUndefined();
  expect(existsSync("/tmp/vibe-note")).toBe(false);
});

test("the network is off unless granted", async () => {
  const server = createServer((socket) => socket.end("hello")).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const command = `cat < /dev/tcp/127.0.0.1/${server.address().port}`;
  expect(await (await open()).run(command)).toMatchObject({ stdout: "", returncode: 1 });
  expect((await (await open({ network: true })).run(command)).stdout).toBe("hello");
});

describe("what the host would run later", () => {
  function repository() {
    const root = scratch({ "a.txt": "a", ".vibe/config.toml": "" });
    execFileSync("git", ["init", "-q"], { cwd: root });
    return root;
  }
  const commit = "git add a.txt && git -c user.name=a -c user.email=a@example.com commit -qm a";

  test("is read-only, and git can still commit", async () => {
    const { run, files, root } = await open({ root: repository() });
    for (const command of ["echo > .git/hooks/pre-commit", "git config a.b c", "mv .git old", "rm -r .vibe"]) {
      expect((await run(command)).returncode, command).not.toBe(0);
    }
    await expect(files.write(`${root}/.git/config`, Buffer.from(""))).rejects.toMatchObject({ code: "EROFS" });
    expect(await run(commit)).toMatchObject({ returncode: 0 });
  });

  test.each([".agents/skills/a/SKILL.md", ".idea/tasks.xml", ".mcp.json"])("cover %s, as on the host", async (path) => {
    const { run } = await open({ root: scratch({ [path]: "old" }) });
    expect((await run(`echo new > ${path}; cat ${path}`)).stdout).toBe("old");
  });

  test("a worktree's repository can be read, but not by a folder that only claims to be one", async () => {
    const [main, root] = [repository(), scratch()];
    execFileSync("bash", ["-c", `${commit} && git worktree add -q "$0"`, root], { cwd: main });
    const { run } = await open({ root });
    expect((await run("git log --format=%s")).stdout).toBe("a\n");
    expect((await run("git config a.b c")).returncode).not.toBe(0);
    const claimant = await open({ root: scratch({ ".git": readFileSync(join(root, ".git")) }) });
    expect(await claimant.files.stat(join(main, ".git"))).toBeUndefined();
  });

  test("can be unprotected", async () => {
    const { run } = await open({ root: repository(), unprotect: [".git"] });
    expect(await run("git config alias.st status && git config alias.st")).toMatchObject({
      stdout: "status\n",
      stderr: "",
    });
  });

  test("a link or a bwrap left by an earlier session is not trusted", async () => {
    const outside = scratch({ file: "private" });
    const root = scratch({ "node_modules/.bin/bwrap": "#!/bin/sh\nexit 1" });
    chmodSync(join(root, "node_modules/.bin/bwrap"), 0o755);
    symlinkSync(outside, join(root, ".vscode"));
    vi.stubEnv("PATH", `${root}/node_modules/.bin:${process.env.PATH}`);
    expect(await (await open({ root })).run("cat .vscode/file")).toMatchObject({ stdout: "", returncode: 1 });
    for (const option of ["readOnly", "extraRoots"]) {
      await expect(open({ root, [option]: [join(root, ".vscode")] })).rejects.toThrow(/goes through a link/);
    }
  });

  test("a root that holds the home folder is refused", async () => {
    const root = scratch();
    vi.stubEnv("HOME", root);
    await expect(open({ root })).rejects.toThrow(/holds the home folder/);
  });
});

test("the workspace recovers when a command kills the process that serves it", async () => {
  const { run } = await open();
  expect(await run("echo kept > file; kill -KILL $PPID; sleep 60")).toMatchObject({
    returncode: 137,
    stderr: expect.stringContaining("The sandbox was killed"),
  });
  expect((await run("cat file")).stdout).toBe("kept\n");
});

test("any bytes cross in and out, in concurrent calls", async () => {
  const { root, files } = await open();
  const content = fc
    .tuple(fc.uint8Array({ minLength: 1 }), fc.nat(600_000))
    .map(([fill, size]) => Buffer.alloc(size, fill));
  const roundTrip = async (bytes, index) => {
    await files.write(`${root}/${index}`, bytes);
    expect(bytes.equals(await buffer(files.read(`${root}/${index}`)))).toBe(true);
  };
  await fc.assert(
    fc.asyncProperty(fc.array(content, { maxLength: 5 }), async (all) => void (await Promise.all(all.map(roundTrip)))),
    propertyRuns(15),
  );
});

test("a Node under the home folder works inside, and brings nothing else with it", async () => {
  const home = scratch({ ".local/share/token": "private" });
  const node = copyOfNode(join(home, ".local"));
  const program = `
    import { isolatedSandbox, runCommand } from "vibe-sdk";
    const workspace = await isolatedSandbox({ root: "${scratch()}" }).open({ secretEnvVars: [] });
    process.stdout.write((await runCommand(workspace, "node -p process.execPath; ls ${home}/.local")).stdout);`;
  const env = { HOME: home, PATH: "/usr/bin:/bin" };
  const { stdout } = await promisify(execFile)(node, ["--input-type=module", "-e", program], { env });
  expect(stdout.replace(/lib\n$/, "")).toBe(`${node}\nbin\n`);
});

test("an app bundled without node_modules runs commands and the rg on its PATH, and is told to install just-bash", async () => {
  const root = scratch();
  const contents = `
    import { hostSandbox, isolatedSandbox, memorySandbox, runCommand } from "vibe-sdk";
    for (const sandbox of [hostSandbox({ root: "." }), isolatedSandbox({ root: "." }), memorySandbox()]) {
      const ran = sandbox.open({ secretEnvVars: [] }).then((workspace) => runCommand(workspace, "rg -V > /dev/null && printf ran"));
      console.log(await ran.then(({ stdout }) => stdout, ({ message }) => message));
    }`;
  const forNode = { bundle: true, minify: true, format: "esm", platform: "node", external: ["just-bash"] };
  await build({
    ...forNode,
    logLevel: "error",
    stdin: { contents, resolveDir: process.cwd() },
    outfile: join(root, "app.mjs"),
  });
  const { stdout } = await promisify(execFile)(process.execPath, ["app.mjs"], {
    cwd: root,
    env: { PATH: `${dirname(rgPath)}:${process.env.PATH}` },
  });
  expect(stdout).toBe("ran\nran\nmemorySandbox needs the just-bash package: npm install just-bash\n");
});
