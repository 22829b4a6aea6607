import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { Bash } from "just-bash";
import { hostSandbox, memorySandbox, runCommand, sandboxTool } from "vibe-sdk";
import { sandboxConformance } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { openWorkspace, toolSession } from "../support/sandbox";
import { scratch } from "../support/scratch";
import { runCall } from "../support/tool-calls";

const FILES = { "keep.txt": "same", "edit.txt": "old", "gone/a.txt": "a", "move.txt": "moved", "run.sh": "" };

describe.each([
  ["in memory", (files = {}) => memorySandbox({ files })],
  ["over a folder", (files = {}) => memorySandbox({ root: scratch(files) })],
])("%s", (_, create) => {
  for (const { name, run } of sandboxConformance(() => create())) test(name, run);

  test("a file is not taken for a folder", async () => {
    const { use } = toolSession({ sandbox: create(FILES) });
    expect((await use("write_file", { path: "keep.txt/a/b", content: "" })).error).toMatch(/file where a folder/);
  });

  test("a file of over 10 MB can be read", async () => {
    const { use } = toolSession({ sandbox: create({ log: "line\n".repeat(2_200_000) }) });
    expect((await use("read_file", { path: "log", limit: 1 })).value.content).toBe("line\n");
  });

  test("a loop keeps its status, its variables and its input", async () => {
    const command =
      "false; for i in 1 2; do echo $?; read x; done <<< $'a\\nb'; until false; do break; done; echo $i$x";
    expect((await toolSession({ sandbox: create() }).bash(command)).stdout).toBe("1\n0\n2b\n");
  });

  test("/dev/null stays empty", async () => {
    const { bash } = toolSession({ sandbox: create() });
    await bash("echo a > /dev/null; echo b >> /dev/null");
    expect((await bash("cat /dev/null")).stdout).toBe("");
  });

  test("a command that hits one of the shell's limits is told what it can do", async () => {
    const { bash } = toolSession({ sandbox: create() });
    expect((await bash("f() { f; }; f")).stderr).toMatch(/recursion depth .* exceeded\. Do less in one command\n/);
  });

  test("changes lists exactly what differs", async () => {
    const workspace = await openWorkspace(create(FILES));
    const script =
      "printf same > keep.txt; sed -i s/old/new/ edit.txt; rm -r gone; mv move.txt to.txt; chmod +x run.sh";
    await runCommand(workspace, `${script}; echo > brief; rm brief; echo > /tmp/elsewhere`);
    await workspace.files.write("/workspace/new/é.txt", Buffer.from("é"));
    const changes = await workspace.changes();
    expect(changes.map(({ path, change, content }) => [path, change, content && String(Buffer.from(content))])).toEqual(
      [
        ["edit.txt", "modified", "new"],
        ["gone/a.txt", "deleted", undefined],
        ["move.txt", "deleted", undefined],
        ["new/é.txt", "added", "é"],
        ["run.sh", "modified", ""],
        ["to.txt", "added", "moved"],
      ],
    );
  });
});

test("the host's folder is never written, and its links lead nowhere", async () => {
  const root = scratch({ "a.txt": "old" });
  symlinkSync(join(scratch({ secret: "private" }), "secret"), join(root, "link"));
  const { use } = toolSession({ sandbox: memorySandbox({ root }) });
  const { value } = await use(
    "bash",
    { command: "echo new > a.txt; touch b; cat a.txt link" },
    { onApproval: undefined },
  );
  expect(value.stdout).toBe("new\n");
  expect(readdirSync(root).sort()).toEqual(["a.txt", "link"]);
  expect(readFileSync(join(root, "a.txt"), "utf8")).toBe("old");
});

test("a variable that is given as a number reaches commands", async () => {
  const sandbox = memorySandbox({ env: { PORT: 3000, UNSET: undefined } as never });
  expect((await toolSession({ sandbox }).bash("echo $PORT$UNSET")).stdout).toBe("3000\n");
});

test("sessions do not share files", async () => {
  const sandbox = memorySandbox({ files: { "a.txt": "seed" } });
  await toolSession({ sandbox }).bash("echo changed > a.txt");
  expect((await toolSession({ sandbox }).bash("cat a.txt")).stdout).toBe("seed");
});

test("a command times out", async () => {
  const result = await toolSession({ sandbox: memorySandbox() }).bash("sleep 60", { timeout_seconds: 0.1 });
  expect(result).toMatchObject({ timed_out: true, returncode: 143 });
});

test("it offers no process tools, and refuses a sandboxTool by name", async () => {
  const tools = [sandboxTool({ name: "inside", description: "", inputSchema: { type: "object" }, execute: () => 1 })];
  const { use, model } = toolSession({ sandbox: memorySandbox(), tools });
  expect((await use("inside")).error).toMatch(/needs a sandbox with Node/);
  expect(model.requests[0].tools.filter(({ name }) => name.startsWith("process_"))).toEqual([]);
});

test.each([
  ["grep", { pattern: "héllo$" }],
  ["grep", { pattern: "Héllo", glob: "*.js" }],
  ["grep", { pattern: "héllo", path: "-dash" }],
  ["grep", { pattern: "long", path: "long.txt" }],
  ["grep", { pattern: "absent" }],
  ["grep", { pattern: "^$|other" }],
  ["grep", { pattern: "héllo", path: "ignored" }],
  ["grep", { pattern: "héllo", path: "built" }],
  ["glob", { pattern: "*", path: "built" }],
  ["grep", { pattern: "héllo", path: "src", glob: "*.md" }],
  ["grep", { pattern: "\\(?other" }],
  ["grep", { pattern: "(?i)OTHER" }],
  ["grep", { pattern: "(?-i)héllo" }],
  ["grep", { pattern: "hÉllo" }],
  ["grep", { pattern: "héllo\\S" }],
  ["grep", { pattern: "^\\p{Lu}" }],
  ["grep", { pattern: "\\<other\\>" }],
  ["glob", { pattern: "*" }],
  ["glob", { pattern: "*.js", path: "src" }],
])("%s %j gives what real ripgrep gives", async (name, args) => {
  const files = {
    "a.ts": "héllo\r\nother\r\n",
    "src/b.js": "x\nHéllo: 1\n",
    "-dash/c.txt": "héllo\n",
    "long.txt": `${"long ".repeat(100)}\n`,
    "src/built/a.md": "héllo\n",
    "utf16.txt": Buffer.from("\uFEFFone\r\nhéllo\r\n", "utf16le"),
    "legacy.txt": Buffer.from("héllo\n", "latin1"),
    "binary.dat": "\0héllo\n",
    ".cargo/config.toml": "héllo\n",
    ".hidden": "héllo\n",
    ".gitignore": "ignored\nbuilt/\n",
    "built/lib/a.js": "héllo\n",
    ignored: "héllo\n",
    ".git/config": "héllo\n",
  };
  const real = await toolSession({ sandbox: hostSandbox({ root: scratch(files) }) }).use(name, args);
  expect(real.status).toBe("completed");
  expect(await toolSession({ sandbox: memorySandbox({ files }) }).use(name, args)).toEqual(real);
});

test("grep finds what real ripgrep finds, whatever the pattern", { tags: "slow" }, async () => {
  const lines = ["ab", "a b", "AB", "abb", "b", "", "a.b", "a|b", "(ab)", "ba 12", "aab c", "{2}", "c", "é a"];
  const files = { "a.txt": `${lines.join("\n")}\n`, "b.txt": "c\r\nab" };
  const real = toolSession({ sandbox: hostSandbox({ root: scratch(files) }) });
  const emulated = toolSession({ sandbox: memorySandbox({ files }) });
  const atom = fc.constantFrom(
    ..."a b B c é . \\. \\| \\( É \\d \\s \\S \\x61 [ab] [|(] [^a] (a|c) (ab)".split(" "),
    " ",
  );
  const piece = fc.tuple(atom, fc.constantFrom("", "", "", "", "?", "*", "+", "{0,2}")).map((pair) => pair.join(""));
  const branch = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join(""));
  await fc.assert(
    fc.asyncProperty(fc.array(branch, { minLength: 1, maxLength: 2 }), async (branches) => {
      const args = { pattern: branches.join("|") };
      expect(await emulated.use("grep", args)).toEqual(await real.use("grep", args));
    }),
    propertyRuns(40),
  );
});

test("glob lists what real ripgrep lists, whatever the ignore files say", { tags: "slow" }, async () => {
  const folders = ["", "a/", "a/b/", "a/b/a/", "venv/", "[c]/"];
  const rule = fc.tuple(
    fc.constantFrom("", "", "!"),
    fc.constantFrom(..."* */ *.js x.js /x.js a a/ /a b/ a/b a/* a/** **/b a/**/y y ? [a-b] \\[c\\] #y".split(" ")),
  );
  const ignoreFile = fc.tuple(
    fc.tuple(fc.constantFrom(...folders.slice(0, 3)), fc.constantFrom(".gitignore", ".ignore", ".vibeignore")),
    fc.array(rule, { minLength: 1, maxLength: 3 }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(ignoreFile, { maxLength: 4 }), fc.constantFrom(...folders), async (given, folder) => {
      const files = Object.fromEntries([
        ...folders.flatMap((path) => ["x.js", "y"].map((name) => [path + name, ""])),
        ...given.map(([path, rules]) => [path.join(""), rules.map((parts) => `${parts.join("")}\r\n`).join("")]),
      ]);
      const list = async (sandbox) => (await runCall({ sandbox }, "glob", { pattern: "*", path: `./${folder}` })).text;
      expect(await list(memorySandbox({ files }))).toBe(await list(hostSandbox({ root: scratch(files) })));
    }),
    propertyRuns(40),
  );
});

test("the corrections change nothing in a loop that just-bash gets right", { tags: "slow" }, async () => {
  const statement = fc.constantFrom(
    ...["echo $? $i", "false", "! true", "false | true", "x=$(false)", "x=$?", "[[ $i = 1 ]] && echo one", "((i > 1))"],
    ...[
      "echo $unset",
      "echo $((1 / 0))",
      "break",
      "continue",
      "exit 3",
      "read x; echo $x",
      "echo e >&2",
      "echo a | wc -l",
    ],
    ...["g() { echo g; }; g", "(echo s; exit 2)", "{ read x; }", "if read x; then echo $x; fi", "exec 3> o", "> o"],
    ...[
      "case $i in 1) read x;; esac",
      "for j in a b; do echo $j; done",
      "echo a > o; cat < o",
      "echo b &",
      "x=1 printenv x",
    ],
  );
  const parts = [
    fc.constantFrom("", "set -e;", "set -u;", "false;"),
    fc.constantFrom("for i in 1 2", "for ((i = 1; i < 3; i++))", "while read i"),
    fc.array(statement, { minLength: 1, maxLength: 3 }),
  ];
  await fc.assert(
    fc.asyncProperty(...parts, async (setting, head, body) => {
      const script = `${setting} ${head}; do\n${body.join("\n")}\ndone <<< $'1\\n2\\n3'; echo $? $x`;
      const { stdout, stderr, exitCode } = await new Bash().exec(script);
      const workspace = await openWorkspace(memorySandbox());
      expect(await runCommand(workspace, script)).toEqual({ stdout, stderr, returncode: exitCode });
    }),
    propertyRuns(100),
  );
});

test.each([
  "while :; do x=$(echo); done",
  "while true; do seq 20000 | sort -r > /dev/null; done",
  "eval 'while :; do seq 9999 | sort > /dev/null; done'",
  "seq 20000 > a; seq 20001 40000 > b; diff a b",
])("%s ends at its timeout, and the files are kept", { tags: "slow" }, async (command) => {
  const { bash } = toolSession({ sandbox: memorySandbox() });
  await bash("echo kept > file");
  expect(await bash(command, { timeout_seconds: 0.3 })).toMatchObject({ timed_out: true, returncode: 143 });
  expect((await bash("cat file")).stdout).toBe("kept\n");
});

test("one session's slow commands do not hold up another's", { tags: "slow" }, async () => {
  const [slow, quick] = [await openWorkspace(memorySandbox()), await openWorkspace(memorySandbox())];
  for (let count = 0; count < 40; count++) slow.spawn("sleep 600");
  expect((await runCommand(quick, "echo served")).stdout).toBe("served\n");
});

test("a command that takes too much memory is ended, and the files are kept", {
  tags: "slow",
  timeout: 120_000,
}, async () => {
  const workspace = await openWorkspace(memorySandbox());
  const hog =
    'echo kept > file; x=✓; for i in {1..22}; do x=$x$x; done; for i in {1..100}; do declare "v$i=$i$x"; done';
  expect(await runCommand(workspace, hog)).toMatchObject({
    returncode: 137,
    stderr: expect.stringContaining("512 MB"),
  });
  expect((await runCommand(workspace, "cat file")).stdout).toBe("kept\n");
});

describe.each([
  ["in memory", (files, options) => memorySandbox({ files, ...options })],
  ["over a folder", (files, options) => memorySandbox({ root: scratch(files), ...options })],
])("secret files %s", (_, create) => {
  const files = {
    ".env": "KEY=private",
    "app/secrets/db.txt": "private",
    "app/a.txt": "plain",
    ".env.test": "granted",
  };

  test("are hidden from every tool, unless they are granted", async () => {
    const { use, bash } = toolSession({ sandbox: create(files, { allowSecretFiles: [".env.test"] }) });
    const results = [
      await use("read_file", { path: ".env" }),
      await use("grep", { pattern: "priv" }),
      await use("search_replace", { path: ".env", old_string: "KEY", new_string: "K" }),
      await bash("cat .e*; grep -r priv .; ln -s .env l; cat l; cp -r app c; mv app/secrets s; cat c/*/* s/*"),
      await bash("tar cf t.tar app .env; cat t.tar; source .env; echo $KEY"),
    ];
    expect(JSON.stringify(results)).not.toContain("private");
    expect((await bash("cat .env")).stderr).toContain("hides files that may hold secrets");
    expect((await bash("cat .env.test c/a.txt; echo own > new.env; cat new.env")).stdout).toBe("grantedplainown\n");
  });

  test("are never destroyed", async () => {
    const workspace = await openWorkspace(create(files));
    for (const command of [
      "echo > .env",
      "rm .env",
      "mv app/a.txt .env",
      "cp app/a.txt .env",
      "mv app b",
      "rm -r app",
    ]) {
      expect((await runCommand(workspace, command)).returncode, command).not.toBe(0);
    }
    expect(await workspace.changes()).toEqual([{ path: "app/a.txt", change: "deleted" }]);
  });
});

test("a write to a link in the host's folder is refused, or reaches its target", async () => {
  const root = scratch({ "a.txt": "old" });
  symlinkSync("a.txt", join(root, "link"));
  const workspace = await openWorkspace(memorySandbox({ root }));
  const { returncode } = await runCommand(workspace, "echo new > link");
  expect((await workspace.changes()).map(({ path }) => path)).toEqual(returncode === 0 ? ["a.txt"] : []);
});
