import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { Agent, checkpoints, fileStore, hostSandbox, todo } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { outputsOf } from "../support/events";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { anyTool } from "../support/tools";
import { calls } from "../support/vibe";

const bash = (command) => call("bash", { command });
const write = (path, content) => call("write_file", { path, content, overwrite: true });

/** Everything under `root`: contents, modes, links and folders. */
function tree(root, skip = /^$/) {
  const entries = fs.readdirSync(root, { withFileTypes: true }).filter(({ name }) => !skip.test(name));
  return Object.fromEntries(
    entries.map((entry) => {
      const path = join(root, entry.name);
      if (entry.isSymbolicLink()) return [entry.name, `-> ${fs.readlinkSync(path)}`];
      return [entry.name, [fs.statSync(path).mode, entry.isFile() ? fs.readFileSync(path, "latin1") : tree(path)]];
    }),
  );
}

function project(files, options = {}, agentOptions = (_sandbox) => ({})) {
  const [root, home] = [scratch(files), scratch()];
  const folder = join(home, "checkpoints");
  /** As a new process would. */
  function start() {
    const steps = [];
    const undo = checkpoints({ root, folder, ...options });
    const model = scriptedModel(() => steps.shift() ?? "Done.");
    const [sandbox, store] = [hostSandbox({ root }), fileStore(join(home, "sessions"))];
    const session = new Agent({ model, sandbox, store, capabilities: [undo], ...agentOptions(sandbox) }).session({
      id: "s",
    });
    onTestFinished(() => session.close());
    const turn = async (...more) => {
      steps.push(...more);
      return (await session.runToCompletion("Go.", { onApproval: () => "allow" })).id;
    };
    return { undo, session, turn, steps };
  }
  const text = (path) => fs.readFileSync(join(root, path), "utf8");
  return {
    root,
    folder,
    start,
    text,
    byHand: (path, content) => fs.writeFileSync(join(root, path), content),
    ...start(),
  };
}

const summary = (changes) => changes.map(({ path, kind, conflict }) => `${kind} ${path}${conflict ? " !" : ""}`);

test("edits and commands are listed, and undone to the byte after a restart", async () => {
  const p = project({ "a.txt": "one\r\n", "src/b.bin": Buffer.from([0, 255]), "run.sh": "", "was-file": "x" });
  const original = tree(p.root);
  const first = await p.turn(write("a.txt", "two\n"), write("new/deep/c.txt", "c"));
  const between = tree(p.root);
  const second = await p.turn(
    bash("rm -r src was-file; mkdir -p was-file/x; chmod +x run.sh; ln -s a.txt l; echo 3 >> a.txt"),
  );
  await p.session.close();

  const { undo, session } = p.start();
  const changes = await undo.changes(session);
  expect(summary(changes)).toEqual([
    "modified a.txt",
    "added l",
    "added new/deep/c.txt",
    "modified run.sh",
    "deleted src/b.bin",
    "modified was-file",
  ]);
  expect(await changes[0].diff()).toMatch(/^--- a\/a.txt\n\+\+\+ b\/a.txt\n.*-one\r\n\+two\r?\n\+3\n$/s);
  expect(await changes[4].diff()).toBeUndefined();
  expect(await undo.restore(session, second)).toMatchObject({ conflicts: [], failed: [] });
  expect(tree(p.root)).toEqual(between);
  await session.rewind(second);
  expect((await undo.restore(session, first)).restored).toEqual(["a.txt", "new/deep/c.txt"]);
  expect([tree(p.root), await undo.changes(session)]).toEqual([original, []]);
  await expect(undo.restore(session, second)).rejects.toMatchObject({ code: "not_found" });
});

test("the user's edits are not the session's, and are overwritten only when named", async () => {
  const p = project({ later: "0", between: "0", mine: "0", theirs: "0", waiting: "0" });
  const first = await p.turn(bash("for f in later between theirs; do echo 1 > $f; done"));
  for (const path of ["between", "mine", "new"]) p.byHand(path, "mine");
  p.steps.push(bash("echo 2 >> between"));
  await p.session.runToCompletion("Go.", { onApproval: () => p.byHand("waiting", "mine") ?? "allow" });
  p.byHand("later", "mine");
  expect(summary(await p.undo.changes(p.session))).toEqual([
    "modified between !",
    "modified later !",
    "modified theirs",
  ]);
  expect(await p.undo.restore(p.session, first)).toEqual({
    restored: ["theirs"],
    conflicts: ["between", "later"],
    failed: [],
  });
  await p.undo.restore(p.session, first, { overwrite: ["later"] });
  expect(["later", "between", "mine", "new", "waiting"].map(p.text)).toEqual(["0", "mine2\n", "mine", "mine", "mine"]);
});

test("what changed while a long command ran may be the user's, so it is restored only when named", {
  tags: "slow",
}, async () => {
  const { root, undo, session, turn, text, byHand } = project({
    "mine.txt": "old",
    "built.txt": "old",
    "gone.txt": "old",
  });
  const command = "rm gone.txt; echo new > built.txt; sh -c 'until grep -q saved mine.txt; do sleep .1; done'";
  const running = turn(bash(command), write("edited.txt", "new"));
  await vi.waitFor(() => expect(fs.existsSync(join(root, "gone.txt"))).toBe(false), { timeout: 20_000 });
  await sleep(2100);
  byHand("mine.txt", "saved");
  const id = await running;
  const changes = await undo.changes(session);
  expect(summary(changes)).toEqual([
    "modified built.txt !",
    "added edited.txt",
    "deleted gone.txt",
    "modified mine.txt !",
  ]);
  expect(changes[0].during).toMatch(/^rm gone.txt; /);
  expect((await undo.restore(session, id, { overwrite: ["built.txt"] })).conflicts).toEqual(["mine.txt"]);
  expect(["mine.txt", "built.txt", "gone.txt"].map(text)).toEqual(["saved", "old", "old"]);
});

test("a restore tells of a call that a crash cut short", async () => {
  const { root, folder, session, turn, byHand } = project({});
  const running = turn(bash("touch started; until test -e stop; do sleep .05; done"));
  await vi.waitFor(() => expect(fs.existsSync(join(root, "started"))).toBe(true), { timeout: 20_000 });
  const leftByCrash = scratch();
  fs.cpSync(folder, leftByCrash, { recursive: true });
  byHand("stop", "");
  const { failed } = await checkpoints({ root, folder: leftByCrash }).restore(session, await running);
  expect(failed).toEqual([{ path: ".", problem: expect.stringContaining("a crash cut it short") }]);
});

test("a save by hand during a short command is not undone unasked, even of a file that the command reads", async () => {
  const { root, undo, session, turn, byHand, text } = project({ "mine.txt": "old" });
  const running = turn(bash("touch started; until grep -q saved mine.txt; do sleep .05; done"));
  await vi.waitFor(() => expect(fs.existsSync(join(root, "started"))).toBe(true), { timeout: 20_000 });
  await sleep(250);
  byHand("mine.txt", "saved");
  expect((await undo.restore(session, await running)).conflicts).toContain("mine.txt");
  expect(text("mine.txt")).toBe("saved");
});

test("git's own files are never touched, and none of its settings is run", async () => {
  const p = project({ a: "0", staged: "0", ".gitignore": "build\n", "build/old": "0" });
  const git = (line) => execFileSync("sh", ["-c", line], { cwd: p.root, stdio: "pipe" });
  git("git init && git add . && git config core.fsmonitor 'touch mark'");
  const [repository, files] = [tree(join(p.root, ".git")), tree(p.root, /^\.git$/)];
  const turn = await p.turn(bash("echo 1 > a; : > .gitignore"), write("build/old", "1"), bash("touch b"));
  await p.undo.restore(p.session, turn);
  expect([tree(join(p.root, ".git")), tree(p.root, /^\.git$/)]).toEqual([repository, files]);
});

test("secrets are never copied, and what has no copy is neither deleted nor passed over in silence", async () => {
  const big = Buffer.alloc(11 * 2 ** 20);
  const p = project({ ".env": "hunter2", id_rsa: "hunter2", ".gitignore": "data\n", "data/only": "x", big, a: "a" });
  await sleep(50);
  const turn = await p.turn(
    bash("echo 1 >> .env; mv id_rsa notes; mv data out; mv a b; echo >> big; echo K=1 > new.env"),
  );
  expect(await p.undo.restore(p.session, turn)).toEqual({
    restored: ["a"],
    // An ignored folder is gone, so any new file may be from it.
    conflicts: ["out/only", "notes", "new.env", "b"],
    failed: [
      { path: ".env", problem: expect.stringContaining("secrets") },
      { path: "big", problem: expect.stringContaining("10 MiB") },
      { path: "data", problem: expect.stringContaining(".gitignore") },
      { path: "id_rsa", problem: expect.stringContaining("secrets") },
    ],
  });
  expect([p.text("notes"), p.text("out/only")]).toEqual(["hunter2", "x"]);
  expect(JSON.stringify(tree(p.folder))).not.toContain("hunter2");
  expect(fs.statSync(p.folder).mode & 0o77).toBe(0);
});

const ignoring = { ".gitignore": "*.db\ndist\n", "dev.db": "rows", "sub/b.db": "b", "dist/app.js": "app", a: "a" };

test.each([
  ["rm dev.db a", ["a", "dev.db"]],
  ["echo x > dev.db; sed -i s/a/b/ dist/app.js", ["dev.db", "dist/app.js"]],
  ["mv dev.db moved", ["dev.db", "moved"]],
])("an ignored file that a command names is restored: %s", async (command, restored) => {
  const p = project(ignoring);
  const found = tree(p.root);
  const turn = await p.turn(bash(command));
  expect([await p.undo.restore(p.session, turn), tree(p.root)]).toEqual([
    { restored, conflicts: [], failed: [] },
    found,
  ]);
});

test.each([
  ["rm *.db", ["dev.db"]],
  ["cd sub && rm b.db", ["sub/b.db"]],
  ["rm -r sub dist", ["dist", "sub/b.db"]],
])("what is ignored and was removed with no copy is reported: %s", async (command, lost) => {
  const p = project(ignoring);
  const { failed } = await p.undo.restore(p.session, await p.turn(write("dist/new", ""), bash(command)));
  expect(failed).toEqual(lost.map((path) => ({ path, problem: expect.stringContaining(".gitignore") })));
});

test("an ignored file that the session made, or that the user removed, is no loss", async () => {
  const p = project(ignoring);
  const turn = await p.turn(bash("touch scratch.db"));
  fs.rmSync(join(p.root, "dev.db"));
  await p.turn(bash("rm scr*.db"));
  expect(await p.undo.restore(p.session, turn)).toEqual({ restored: [], conflicts: [], failed: [] });
});

test("an ignored file that one command names is not taken for the work of another that is running", async () => {
  const waiting = { name: "bash", arguments: { command: "touch began; until test -e done; do sleep .02; done" } };
  const wait = anyTool(
    "wait",
    async (_, { nested }) => {
      while (!fs.existsSync(join(p.root, "began"))) await sleep(10);
      return nested.call("bash", { command: "cp dev.db done" }).run();
    },
    { idempotent: true, changesFiles: false },
  );
  const p = project(ignoring, {}, () => ({ tools: [wait] }));
  await p.turn({ calls: [waiting, { name: "wait" }] });
  expect((await p.undo.changes(p.session)).map(({ path }) => path)).toEqual(["began", "done"]);
});

test("the writes of an idempotent tool are undone", async () => {
  const p = project({ a: "old" }, {}, () => ({
    tools: [anyTool("save", () => p.byHand("a", "new"), { idempotent: true })],
  }));
  await p.undo.restore(p.session, await p.turn(call("save")), { overwrite: ["a"] });
  expect(p.text("a")).toBe("old");
});

test("calls that cannot change a file cost no scan", async () => {
  const helper = (name) => new Agent({ name, description: name, model: scriptedModel(["Done."]) });
  const p = project({ a: "0" }, {}, () => ({
    tools: [todo(), anyTool("lookup", () => "found", { changesFiles: false })],
    skills: [{ name: "tidy", description: "Tidies.", content: "Tidy." }],
    subagents: [helper("kid")],
    handoffs: [helper("next")],
    programmaticTools: true,
  }));
  await p.turn(
    call("read_file", { path: "a" }),
    call("grep", { pattern: "0" }),
    call("glob", { pattern: "*" }),
    bash("cat a"),
    call("read_output", { id: 4 }),
    call("search_tools", { query: "process_list" }),
    call("process_list"),
    call("todo"),
    call("skill", { name: "tidy" }),
    call("lookup"),
    call("kid", { task: "Go." }),
    call("run_typescript", { code: "return tools.lookup({})" }),
    call("transfer_to_next"),
  );
  expect(outputsOf(await p.session.state()).filter(({ status }) => status !== "completed")).toEqual([]);
  // The first scan makes the folder for the copies.
  expect(fs.existsSync(p.folder)).toBe(false);
});

test.each([
  ["http://127.0.0.1:8642", true],
  ["http://localhost:8642", true],
  ["https://agents.example", false],
])("a remote agent at %s is watched: %s", async (url, isWatched) => {
  const fetch = async () => Response.json({ error: "No." }, { status: 400 });
  const tool = remoteAgent({ url, fetch }).asTool({ name: "far", description: "Far." });
  const p = project({}, {}, () => ({ tools: [tool], toolErrors: "show" }));
  await p.turn(call("far", { task: "Go." }));
  expect(fs.existsSync(p.folder)).toBe(isWatched);
});

test("a link in place of a folder leads no restore out of the root", async () => {
  const outside = scratch({ a: "outside" });
  const p = project({ "dir/a": "0" });
  const turn = await p.turn(write("dir/a", "1"));
  fs.rmSync(join(p.root, "dir"), { recursive: true });
  fs.symlinkSync(outside, join(p.root, "dir"));
  expect((await p.undo.restore(p.session, turn, { overwrite: ["dir/a"] })).failed).toHaveLength(1);
  expect(fs.readFileSync(join(outside, "a"), "utf8")).toBe("outside");
});

test("a folder that was moved, with a link left in its place, comes back with its files", async () => {
  const p = project({ "lib/a": "1", "lib/deep/b": "2" });
  const original = tree(p.root);
  const turn = await p.turn(bash("mv lib src; ln -s src lib"));
  await p.undo.restore(p.session, turn, { overwrite: ["lib", "src/a", "src/deep/b"] });
  expect(tree(p.root)).toEqual(original);
});

test("a subagent's calls, calls side by side and a cancelled command are all undone", async () => {
  const model = scriptedModel([bash("echo 1 > by-helper"), "Done."]);
  const p = project({ a: "0" }, {}, (sandbox) => ({
    subagents: [new Agent({ name: "helper", description: "Helps.", model, sandbox })],
  }));
  const original = tree(p.root);
  const together = calls(["bash", { command: "sleep 0.1; echo 1 > b" }], ["write_file", { path: "c", content: "1" }]);
  const first = await p.turn(call("helper", { task: "Go." }), together);
  const running = p.turn(bash("echo 1 > a; sleep 60"));
  await expect.poll(() => p.text("a"), { timeout: 15_000 }).toBe("1\n");
  await expect(p.undo.restore(p.session, first)).rejects.toMatchObject({ code: "session_busy" });
  await Promise.all([p.session.cancel(), running]);
  expect((await p.undo.restore(p.session, first)).restored).toEqual(["a", "b", "by-helper", "c"]);
  expect(tree(p.root)).toEqual(original);
});

test("an edit is undone in the file that it went to, when the model wrote a look-alike of its name", async () => {
  const p = project({ "Ann’s/cafe\u0301.txt": "old" });
  const original = tree(p.root);
  const turn = await p.turn(write("Ann's/caf\u00e9.txt", "new"), write("Ann's/more.txt", "new"));
  expect(p.text("Ann’s/cafe\u0301.txt")).toBe("new");
  expect((await p.undo.restore(p.session, turn)).restored).toHaveLength(2);
  expect(tree(p.root)).toEqual(original);
});

test("the edits of a subagent whose sandbox is a subfolder are recorded", async () => {
  const root = scratch({ "docs/a": "old" });
  const undo = checkpoints({ root, folder: scratch() });
  const [model, sandbox] = [scriptedModel([write("a", "new"), "Done."]), hostSandbox({ root: join(root, "docs") })];
  await using session = new Agent({
    model: scriptedModel([call("writer", { task: "Go." }), "Done."]),
    subagents: [new Agent({ name: "writer", description: "Writes.", model, sandbox })],
    capabilities: [undo],
  }).session();
  await session.runToCompletion("Go.", { onApproval: () => "allow" });
  expect(summary(await undo.changes(session))).toEqual(["modified docs/a"]);
});

test("a tool of one's own that is named as a file tool is watched wherever it writes", async () => {
  const save = ({ path }) => p.byHand(`${path}.md`, "new");
  const p = project({}, {}, () => ({ tools: [anyTool("write_file", save)] }));
  await p.turn(call("write_file", { path: "note" }));
  expect((await p.undo.changes(p.session)).map(({ path }) => path)).toEqual(["note.md"]);
});

test.each([
  ["specialists", "handoffs", [call("transfer_to_a"), call("transfer_to_b")]],
  ["subagents", "subagents", [calls(["a", { task: "Go." }], ["b", { task: "Go." }])]],
])(
  "%s that share the capability have each change recorded once, with or without the first agent",
  async (_, as, steps) => {
    for (const isShared of [false, true]) {
      const root = scratch({});
      const [undo, sandbox] = [checkpoints({ root, folder: scratch() }), hostSandbox({ root })];
      const agent = (name, ...script) =>
        new Agent({ name, description: name, model: scriptedModel(script), sandbox, capabilities: [undo] });
      const agents = [
        agent("a", write("a", "1"), as === "handoffs" ? call("transfer_back") : "Done."),
        agent("b", bash("sleep 0.1"), write("b", "1"), "Done."),
      ];
      const model = scriptedModel([...steps, "Done."]);
      await using session = new Agent({ model, sandbox, [as]: agents, capabilities: isShared ? [undo] : [] }).session();
      const { id } = await session.runToCompletion("Go.", { onApproval: () => "allow" });
      expect(fs.readdirSync(root)).toEqual(["a", "b"]);
      await using fork = await session.fork();
      for (const each of [session, fork]) expect(summary(await undo.changes(each))).toEqual(["added a", "added b"]);
      await undo.restore(session, id);
      expect(fs.readdirSync(root)).toEqual([]);
    }
  },
);

test("a fork can undo what it inherited, and turns that were rewound alone still count", async () => {
  const p = project({ a: "0" });
  const first = await p.turn(write("a", "1"));
  await using copy = await p.session.fork();
  await p.session.rewind(await p.turn(write("b", "1")));
  expect(summary(await p.undo.changes(p.session))).toEqual(["modified a", "added b"]);
  expect((await p.undo.restore(copy, first)).restored).toEqual(["a"]);
});

test("the copies stay within maxBytes, and a restore says which are gone", async () => {
  const p = project({ a: "first" }, { maxBytes: 400_000 });
  const turns = [];
  for (let count = 0; count < 12; count++) turns.push(await p.turn(write("a", `${count} `.repeat(15_000))));
  const sizes = fs.readdirSync(p.folder, { recursive: true }).map((name) => fs.statSync(join(p.folder, name)));
  expect(sizes.reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), 0)).toBeLessThan(400_000);
  expect((await p.undo.restore(p.session, turns[11])).restored).toEqual(["a"]);
  expect((await p.undo.restore(p.session, turns[0])).failed).toEqual([
    { path: "a", problem: expect.stringContaining("no room") },
  ]);
});

test.each([
  ["made", {}],
  ["edited", { a: "old" }],
])("the user's edit of a file that the session %s still counts after the session has moved it", async (_, files) => {
  const p = project({ ...files, untouched: "other" });
  const first = await p.turn(write("a", "theirs"));
  p.byHand("a", "mine");
  await p.turn(bash("mv a b; mv untouched c"));
  const { restored, conflicts } = await p.undo.restore(p.session, first);
  expect([restored, conflicts.includes("b"), p.text("b")]).toEqual([["c", "untouched"], true, "mine"]);
});

test.each([[["mv a b; echo . >> b"]], [["echo . >> a", "mv a b"]]])(
  "the user's edit still counts after the commands %j have both moved and changed its file",
  async (commands) => {
    const p = project({ a: "0" });
    const first = await p.turn(write("a", "theirs"), write("unrelated", "new"));
    p.byHand("a", "mine");
    await p.turn(...commands.map(bash));
    const { restored, conflicts } = await p.undo.restore(p.session, first);
    expect([restored, conflicts.includes("b"), p.text("b")]).toEqual([["unrelated"], true, "mine.\n"]);
  },
);

test("the files of an ignored folder that was moved are not removed unasked", async () => {
  const p = project({ ".gitignore": "dist\n", "dist/a": "only here" });
  const id = await p.turn(bash("mv dist out"));
  expect([(await p.undo.restore(p.session, id)).conflicts, p.text("out/a")]).toEqual([["out/a"], "only here"]);
});

test("a moved file whose copy has made room for others is not removed unasked", async () => {
  const p = project({ a: "only here", other: "" }, { maxBytes: 400_000 });
  const first = await p.turn(bash("mv a b"), bash("echo . >> b"));
  for (let count = 0; count < 12; count++) await p.turn(write("other", `${count} `.repeat(15_000)));
  expect((await p.undo.restore(p.session, first)).conflicts).toEqual(["b"]);
  expect(p.text("b")).toBe("only here.\n");
});

test("after any commands, each turn's restore gives the tree as that turn found it", () => {
  const path = fc.constantFrom("a", "b", "d", "d/a", "d/e", "d/e/f");
  const forms = ["echo $RANDOM > X", "rm -rf X", "mkdir -p X", "mv X Y", "cp -R X Y", "ln -s Y X", "chmod 700 X"];
  const command = fc
    .tuple(fc.constantFrom(...forms), path, path)
    .map(([form, x, y]) => form.replace("X", x).replace("Y", y));
  const script = fc.array(command, { minLength: 1, maxLength: 5 }).map((lines) => lines.join("; "));
  return fc.assert(
    fc.asyncProperty(fc.array(script, { minLength: 1, maxLength: 3 }), fc.nat(), async (scripts, pick) => {
      const p = project({ a: "a", "d/a": "da", "d/e/f": "f" });
      const points = [];
      for (const each of scripts) points.push({ found: tree(p.root), id: await p.turn(bash(each)) });
      const { found, id } = points[pick % points.length];
      expect(await p.undo.restore(p.session, id)).toMatchObject({ conflicts: [], failed: [] });
      expect(tree(p.root)).toEqual(found);
      await p.session.close();
    }),
    propertyRuns(20),
  );
});

test("calls that run at once share their scans of the folder, and all are undone", async () => {
  const files = { "a.txt": "old" };
  const tools = [];
  const { root, start } = project(files, {}, () => ({ tools }));
  const execute = async ({ n }) => {
    await sleep(n % 3);
    fs.writeFileSync(join(root, n ? `${n}.txt` : "a.txt"), "new");
  };
  tools.push(anyTool("make", execute));
  const { undo, session, turn } = start();
  const before = tree(root);
  const id = await turn({ calls: Array.from({ length: 30 }, (_, n) => ({ name: "make", arguments: { n } })) });
  const changed = (await undo.changes(session)).map(({ path }) => path);
  expect(changed).toHaveLength(30);
  await undo.restore(session, id, { overwrite: changed });
  expect(tree(root)).toEqual(before);
});

test("in a folder that has been at rest, each kind of change is still seen, and is told apart from the user's", async () => {
  const p = project({ "one/x": "1", "two/x": "2", "deep/er/kept": "0", "deep/dated": "0", "deep/mine": "0" });
  const rest = () => sleep(80);
  await rest();
  await p.turn(bash("rm -f absent"));
  p.byHand("deep/er/new", "mine");
  fs.rmSync(join(p.root, "deep/mine"));
  await rest();
  const found = tree(p.root);
  const swap = "mv one t; mv two one; mv t two";
  const id = await p.turn(
    bash(`${swap}; echo 1 >> deep/er/new; cp -p deep/dated t; printf 1 > deep/dated; touch -r t deep/dated; rm t`),
  );
  const changed = (await p.undo.changes(p.session)).map(({ path }) => path);
  expect(changed).toEqual(["deep/dated", "deep/er/new", "one/x", "two/x"]);
  await p.undo.restore(p.session, id, { overwrite: changed });
  expect(tree(p.root)).toEqual(found);
});

test("turns whose commands change nothing leave nothing on disk", async () => {
  const p = project({ a: "0" });
  for (let count = 0; count < 2; count++) await p.turn(bash("rm -f absent"));
  await p.session.close();
  expect(fs.readdirSync(p.folder)).toEqual([]);
});

test("thousands of empty files do not stop the others from being copied", { tags: "slow" }, async () => {
  const empty = Array.from({ length: 2100 }, (_, index) => [`empty/${index}`, ""]);
  const p = project({ a: "first", ...Object.fromEntries(empty), "empty/deeper/z": "last" });
  const id = await p.turn(bash("rm a empty/deeper/z"));
  expect(await p.undo.restore(p.session, id)).toEqual({ restored: ["a", "empty/deeper/z"], conflicts: [], failed: [] });
  expect(["a", "empty/deeper/z"].map(p.text)).toEqual(["first", "last"]);
});

test("an extra root that the root ignores is watched all the same", async () => {
  const root = scratch({ ".gitignore": "*.out\n", "inner/a.out": "0", "inner/deep/b.out": "0" });
  const undo = checkpoints({ root, extraRoots: [join(root, "inner")], folder: scratch() });
  const model = scriptedModel([bash("rm inner/a.out inner/deep/b.out"), "Done."]);
  await using session = new Agent({ model, sandbox: hostSandbox({ root }), capabilities: [undo] }).session();
  const { id } = await session.runToCompletion("Go.", { onApproval: () => "allow" });
  expect((await undo.restore(session, id)).restored).toEqual(["inner/a.out", "inner/deep/b.out"]);
});
