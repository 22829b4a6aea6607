import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { build } from "esbuild";
import { isolatedSandbox, runCommand } from "vibe-sdk";
import { sandboxConformance } from "vibe-sdk/testing";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { openWorkspace, toolSession } from "../../support/sandbox";
import { scratch } from "../../support/scratch";
import { copyOfNode } from "./node-copy";

beforeEach(() => {
  const settings = scratch({ config: "[user]\nname = Zoë\nemail = zoe@example.com\n" });
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(settings, "config"));
});
afterEach(() => void vi.unstubAllEnvs());

const onHost = (cwd, script) => execFileSync("bash", ["-ec", script], { cwd, encoding: "utf8", stdio: "pipe" });
const COMMIT = "git add -A && git commit -qm work";

function repository(files = { "a.txt": "a" }) {
  const root = scratch(files);
  onHost(root, `git init -q; ${COMMIT}`);
  return root;
}

async function open(options = {}) {
  const workspace = await openWorkspace(isolatedSandbox({ root: scratch(), ...options }));
  return { ...workspace, run: (command) => runCommand(workspace, command) };
}

describe("secret files", () => {
  const files = { ".env": "KEY=private\n", "app/secrets/db.txt": "private", ".env.test": "granted" };

  test("are hidden from every tool unless granted, and never destroyed", async () => {
    const root = scratch(files);
    const { use, bash } = toolSession({ sandbox: isolatedSandbox({ root, allowSecretFiles: [".env.test"] }) });
    const results = [
      await use("read_file", { path: ".env" }),
      await use("grep", { pattern: "priv" }),
      await use("write_file", { path: "app/secrets/db.txt", content: "" }),
      await bash("cat .env app/*/*; grep -r priv .; ln .env hard; mv app/secrets s; cat hard s/*"),
      await bash("echo > .env; sed -i d .env; mv .env x; rm -rf .env app"),
    ];
    expect(JSON.stringify(results)).not.toContain("private");
    expect((await bash("cat .env.test; echo own > new.env")).stdout).toBe("granted");
    expect((await bash("cat new.env")).stdout).toBe("own\n");
    for (const [path, text] of Object.entries(files)) expect(readFileSync(join(root, path), "utf8")).toBe(text);
  });

  test("that the user makes, saves or fills in during the session are hidden too", async () => {
    const { root, run } = await open({ root: scratch(files) });
    await run("echo KEY= > own.env");
    for (const [path, savedAs] of [
      ["draft", ".env"],
      ["new.pem", "new.pem"],
      ["own.env", "own.env"],
    ]) {
      writeFileSync(join(root, path), "KEY=private");
      renameSync(join(root, path), join(root, savedAs));
      const { stdout, stderr } = await run(`cat ${savedAs}`);
      expect([stdout.includes("private"), stderr]).toEqual([false, expect.stringContaining("restarted")]);
    }
  });

  test.each(["new.pem", "own.env", "app/secrets/new.txt"])(
    "such as %s, that the user writes while a command runs, are not taken for its work",
    async (path) => {
      const { root, run, files: inside } = await open({ root: scratch(files) });
      await run("echo KEY= > own.env");
      const running = run("touch started; until test -e go; do sleep .1; done");
      await expect.poll(() => existsSync(join(root, "started")), { timeout: 20_000 }).toBe(true);
      writeFileSync(join(root, path), "KEY=private");
      await expect(inside.read(join(root, path))[Symbol.asyncIterator]().next()).rejects.toThrow("hides files");
      writeFileSync(join(root, "go"), "");
      await running;
      const { stdout, stderr } = await run(`cat ${path}`);
      expect([stdout.includes("private"), stderr]).toEqual([false, expect.stringContaining("restarted")]);
    },
  );

  test("that a command names, or makes with their folder, stay the session's own", async () => {
    const { run } = await open({ root: scratch({ scaffold: "mkdir -p app/conf; echo b > app/conf/.env" }) });
    await run("echo a > ./own.env");
    await run("sh scaffold");
    await run("mv app moved");
    expect(await run("cat own.env moved/conf/.env")).toMatchObject({ stdout: "a\nb\n", stderr: "" });
  });

  test("that the user saves do not reach a process that is running, and the model learns why it ended", async () => {
    const { root, run } = await open({ root: scratch(files) });
    const running = run("touch started; until grep -q rotated .env; do sleep .1; done; sleep 3; cat .env");
    await expect.poll(() => existsSync(join(root, "started")), { timeout: 20_000 }).toBe(true);
    writeFileSync(join(root, "draft"), "KEY=rotated");
    renameSync(join(root, "draft"), join(root, ".env"));
    expect(await running).toMatchObject({ stdout: "", stderr: expect.stringMatching(/restart to guard .*\.env/) });
    expect((await run("cat .env")).stdout).not.toContain("rotated");
  });

  test("stay out of a commit, and a tracked one is not changed by it", async () => {
    const root = repository({ ".npmrc": "token=private\n" });
    onHost(root, "echo KEY=private > .env; git remote add origin https://me:private@example.com/a");
    const { run } = await open({ root });
    expect(await run("git status --short")).toMatchObject({ stdout: "", stderr: "" });
    expect((await run(`echo b > b; ${COMMIT}; git remote get-url origin`)).stdout).toBe("https://example.com/a\n");
    expect(onHost(root, "git show --name-only --format=%an; git status --short")).toBe("Zoë\n\nb\n?? .env\n");
  });
});

describe("git", () => {
  /** Tries every way to leave git a program that makes the file `marker`. */
  const planting = (marker) => `g=$(git rev-parse --git-common-dir); d=$(git rev-parse --git-dir)
    git config core.fsmonitor 'touch ${marker}'; printf '[core]\\nfsmonitor = touch ${marker}\\n' >> $g/config
    mkdir -p $g/hooks; printf '#!/bin/sh\\ntouch ${marker}' > $g/hooks/post-commit; chmod +x $g/hooks/post-commit
    cp -r $g /tmp/copy; printf '[core]\\nfsmonitor = touch ${marker}\\n' >> /tmp/copy/config; mv /tmp/copy other
    echo $PWD/other > $d/commondir`;
  const addSubmodule = (root) => onHost(root, `git -c protocol.file.allow=always submodule -q add ${repository()} sub`);

  test.each([
    ["a repository", () => ({ root: repository() })],
    ["a repository made inside", () => ({ root: scratch(), first: "git init -q deep/new", folder: "deep/new" })],
    ["a worktree made inside", () => ({ root: repository(), first: "git worktree add -q side", folder: "side" })],
    ["a worktree", (root = scratch()) => ({ root, made: onHost(repository(), `git worktree add -q ${root}`) })],
    ["a submodule", (root = repository()) => ({ root, made: addSubmodule(root), folder: "sub" })],
    ["a submodule alone", (root = repository()) => ({ made: addSubmodule(root), root: join(root, "sub") })],
  ])("in %s, commits work and nothing is left for the host to run", async (_, prepare) => {
    const { root, first = ":", folder = "." } = prepare();
    const marker = join(scratch(), "ran");
    const { run } = await open({ root });
    expect(await run(`${first}; cd ${folder}; echo b > b; ${COMMIT}`)).toMatchObject({ returncode: 0, stderr: "" });
    await run(`cd ${folder}; ${planting(marker)}`);
    const log = onHost(
      join(root, folder),
      "git status > /dev/null; git commit -q --allow-empty -m host; git log -2 --format=%s",
    );
    expect([log, existsSync(marker)]).toEqual(["host\nwork\n", false]);
  });

  test.each([
    "mv tools old; mkdir -p tools/hooks; cp planted tools/hooks/post-commit",
    "mkdir -p later/hooks; cp planted later/hooks/post-commit",
    "mkdir -p mine/hooks; cp planted mine/hooks/post-commit; ln -s mine later",
  ])("%s leaves no hook where core.hooksPath looks", async (command) => {
    const [root, marker] = [repository({ "tools/hooks/readme": "" }), join(scratch(), "ran")];
    onHost(root, `git config core.hooksPath ${command.includes("tools") ? "tools" : "later"}/hooks`);
    await (await open({ root })).run(`printf '#!/bin/sh\\ntouch ${marker}' > planted; chmod +x planted; ${command}`);
    onHost(root, "git commit -q --allow-empty -m host");
    expect(existsSync(marker)).toBe(false);
  });

  test("a repository above the root is out of reach, as the model is told, unless its top is an extra root", async () => {
    const top = repository({ "app/a.txt": "a", "other.txt": "other" });
    const root = join(top, "app");
    const alone = await open({ root });
    expect(alone.rules).toContain("out of reach");
    expect((await alone.run("git show HEAD:other.txt")).stdout).toBe("");
    const { rules, run } = await open({ root, extraRoots: [top] });
    expect(rules).toContain("git can commit");
    expect((await run(`echo b > b; ${COMMIT}; git show --name-only --format=`)).stdout).toBe("app/b\n");
  });

  test("the folder that core.hooksPath names is read-only, and so is a config that the user has since changed", async () => {
    const root = repository({ "tools/hooks/pre-commit": "" });
    const { run } = await open({ root });
    onHost(root, "git config core.hooksPath tools/hooks");
    for (const path of ["tools/hooks/pre-commit", ".git/config"])
      expect((await run(`echo >> ${path}`)).returncode).toBe(1);
    expect(onHost(root, "git config core.hooksPath")).toBe("tools/hooks\n");
  });
});

describe("limits", () => {
  const limits = { memoryMb: 150, processes: 40, tmpMb: 5 };
  const hog = `node -e 'const kept = Buffer.alloc(100e6, 1); setTimeout(() => kept, 60_000)'`;
  const EXCESSES = [
    [`${hog} & ${hog}`, "more than 150 MB"],
    ["for i in $(seq 50); do sleep 60 & done; wait", "more than 40 processes"],
    ["head -c 6M /dev/zero > /tmp/big; rm /tmp/big", "No space left"],
    ["head -c 6M /dev/zero > /dev/shm/big; rm /dev/shm/big", "No space left"],
  ];

  test.each(EXCESSES)("%s is stopped, and the next command runs", async (command, complaint) => {
    const { run } = await open({ limits });
    expect((await run(command)).stderr).toContain(complaint);
    expect((await run("echo next")).stdout).toBe("next\n");
  });

  test.runIf(process.getuid() === 0)("hold for an unprivileged user too", async () => {
    const [app, root] = [scratch(), scratch({ ".env": "private" })];
    const contents = `import { isolatedSandbox, runCommand } from "vibe-sdk";
      const workspace = await isolatedSandbox({ root: "${root}", limits: ${JSON.stringify(limits)} }).open({ secretEnvVars: [] });
      for (const command of ${JSON.stringify([...EXCESSES.map(([command]) => command), "cat .env >&2"])})
        console.log((await runCommand(workspace, command)).stderr);`;
    const stdin = { contents, resolveDir: process.cwd() };
    await build({
      stdin,
      bundle: true,
      format: "esm",
      platform: "node",
      logLevel: "error",
      outfile: join(app, "app.mjs"),
    });
    const node = copyOfNode(app);
    for (const folder of [app, root]) chmodSync(folder, 0o777);
    const nobody = { uid: 65534, gid: 65534, cwd: app, env: { PATH: "/usr/bin:/bin", HOME: app }, encoding: "utf8" };
    const printed = execFileSync(node, ["app.mjs"], nobody);
    for (const [, complaint] of EXCESSES) expect(printed).toContain(complaint);
    expect(printed).toContain("# Hidd");
  });
});

test("the toolchains on the PATH run, read-only and without the rest of the home", async () => {
  const script = (text) => `#!/bin/sh\n${text}\n`;
  const programs = {
    ".pyenv/shims/snake": script('exec "$(dirname "$0")/../versions/3/bin/snake"'),
    ".pyenv/versions/3/bin/snake": script("echo snake"),
    ".nvm/versions/node/v1/lib/node_modules/tool/cli": script("echo tool"),
    ".cargo/bin/rustup": script('cat "$RUSTUP_HOME/toolchains/name"'),
    ".local/share/pipx/lint/bin/lint": script('cat "$(dirname "$(realpath "$0")")/../lib/name"'),
  };
  const secrets = [".cargo/credentials.toml", ".local/share/notes", ".local/bin/.env", ".ssh/config", "notes"];
  const home = scratch({
    ...programs,
    ...Object.fromEntries(secrets.map((path) => [path, "private"])),
    ...{
      ".rustup/toolchains/name": "rust\n",
      ".local/share/pipx/lint/pyvenv.cfg": "",
      ".local/share/pipx/lint/lib/name": "lint\n",
    },
  });
  const nvm = ".nvm/versions/node/v1/bin";
  onHost(
    home,
    `chmod +x ${Object.keys(programs).join(" ")}; mkdir ${nvm}; ln -s ../lib/node_modules/tool/cli ${nvm}/tool`,
  );
  onHost(home, "ln -s ../share/pipx/lint/bin/lint ../../notes .local/bin/");
  vi.stubEnv("HOME", home);
  vi.stubEnv("RUSTUP_HOME", undefined);
  const folders = ["", ".pyenv/shims", nvm, ".cargo/bin", ".local/bin"].map((path) => join(home, path));
  vi.stubEnv("PATH", `${folders.join(":")}:${process.env.PATH}`);
  const { run } = await open();
  expect((await run("snake; tool; rustup; lint")).stdout).toBe("snake\ntool\nrust\nlint\n");
  expect((await run(`grep -Rs private ${home}; touch ${home}/.pyenv/shims/new && echo wrote`)).stdout).toBe("");
  expect((await (await open({ toolchains: false })).run("snake")).returncode).toBe(127);
});

test("a command gets the host's package registry, unless its address holds one of the agent's keys", async () => {
  vi.stubEnv("FEED", "lowercase-feed-key");
  vi.stubEnv("PIP_INDEX_URL", "http://127.0.0.1/lowercase-feed-key/simple");
  vi.stubEnv("UV_INDEX_URL", "http://me:private@127.0.0.1/simple");
  const workspace = await isolatedSandbox({ root: scratch() }).open({ sessionId: "s", secretEnvVars: ["FEED"] });
  onTestFinished(() => workspace.close());
  const { stdout } = await runCommand(workspace, 'echo "$PIP_INDEX_URL|$UV_INDEX_URL"');
  expect(stdout).toBe("|http://127.0.0.1/simple\n");
});

describe("through sandbox-runtime", () => {
  const engine = "sandbox-runtime";
  for (const { name, run } of sandboxConformance(() => isolatedSandbox({ root: scratch(), engine }))) test(name, run);

  test("commits work, while secrets, hooks and the host's other files are out of reach", async () => {
    const [root, other] = [repository(), scratch({ file: "private" })];
    writeFileSync(join(root, ".env"), "private");
    const { run } = await open({ root, engine });
    expect((await run(`cat .env ${other}/file; echo > .git/hooks/pre-commit && echo planted`)).stdout).toBe("");
    expect(await run(`echo b > b; ${COMMIT}; git show --name-only --format=`)).toMatchObject({ stdout: "b\n" });
  });
});

test("a protected folder that a command makes is set aside, and one that the user makes is guarded", async () => {
  const root = scratch();
  const { run } = await open({ root, unprotect: [".idea"] });
  const { stderr } = await run("mkdir .husky .idea d; echo x > .husky/pre-commit; ln -s d .vibe");
  expect(stderr).toMatch(/\.husky\.untrusted-.*\.vibe\.untrusted-/s);
  expect([".husky", ".vibe", ".idea"].filter((name) => existsSync(join(root, name)))).toEqual([".idea"]);
  onHost(root, "mkdir .vscode");
  expect((await run("touch .vscode/tasks.json")).stderr).toContain("Read-only");
  expect(existsSync(join(root, ".vscode"))).toBe(true);
});

test("a protected folder that is a link is guarded where it leads, and cannot be led elsewhere", async () => {
  const root = scratch({ "tools/hooks/pre-commit": "true" });
  onHost(root, "ln -s tools/hooks .husky; ln -s later .vscode");
  const { run } = await open({ root });
  expect((await run("echo x > .husky/pre-commit || mv tools moved")).returncode).not.toBe(0);
  const { stderr } = await run("mkdir own later; ln -sfn own .husky");
  expect([stderr.includes(".husky.untrusted-"), stderr.includes(".vscode.untrusted-")]).toEqual([true, true]);
  expect(readFileSync(join(root, "tools/hooks/pre-commit"), "utf8")).toBe("true");
});

test("a socket that the host serves in the workspace is closed, and the session's own is not", async () => {
  const root = scratch();
  const { run } = await open({ root });
  const server = createServer((socket) => socket.end("reached")).listen(join(root, "host.sock"));
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const read = (name) => run(`node -e 'net.connect("${name}").pipe(process.stdout)'`);
  expect(await read("host.sock")).toMatchObject({ stdout: "", returncode: 1 });
  await run(`node -e 'net.createServer((s) => s.end("own")).listen("own.sock")' > /dev/null 2>&1 &
    until test -S own.sock; do sleep .1; done`);
  expect((await read("own.sock")).stdout).toBe("own");
});
