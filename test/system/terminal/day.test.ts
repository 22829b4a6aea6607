/** An ordinary day's work, with real programs, and a user who always takes the grant for the session. */
import { execFileSync } from "node:child_process";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { terminal } from "./tmux";

const bash = (command) => call("bash", { command });
const commit = (message) => bash(`git commit -m "$(cat <<'EOF'\n${message}\nEOF\n)"`);
const testOf = (name, sum) =>
  `require("node:test")("${name}", () => require("node:assert").equal(require("../src/sum.js")(1, 2), ${sum}));\n`;

const FILES = {
  ".gitconfig": "[user]\nname = T\nemail = t@example.com\n",
  ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
  "work/.gitignore": "node_modules\n",
  "work/package.json": JSON.stringify({ name: "demo", scripts: { test: "node --test" } }),
  "work/vendor/pad/package.json": JSON.stringify({ name: "pad", version: "1.0.0" }),
  "work/src/sum.js": "module.exports = (a, b) => a - b;\n",
  "work/test/sum.test.js": testOf("adds", 3),
};

const DAY = [
  ...["ls -la", "git status", "git log --oneline -5", "cat package.json", "grep -rn exports src | head"].map(bash),
  ...["find . -name '*.js' -not -path './node_modules/*'", "npm install", "npm test 2>&1 | tail -20"].map(bash),
  call("search_replace", { file_path: "src/sum.js", content: [{ old_str: "a - b", new_str: "a + b" }] }),
  ...["CI=1 npm test", "git diff", "git add src/sum.js"].map(bash),
  commit("Fix the sum (it subtracted)\n\nIt's `a + b`."),
  ...["npm install ./vendor/pad", "mkdir -p test/more docs"].map(bash),
  call("write_file", { path: "test/again.test.js", content: testOf("again", 3) }),
  ...["node --test test/again.test.js", "cd test && node --test sum.test.js"].map(bash),
  ...["timeout 60 node --test 2>&1 | tail -5", "NO_COLOR=1 timeout 120 npm test | grep pass", "wc -l src/*.js"].map(
    bash,
  ),
  ...["git diff --stat", "git add -A && git status --short"].map(bash),
  commit("Add a test"),
  ...["git log --stat -2", "git status"].map(bash),
];

test("a day of 24 commands takes 3 questions", { timeout: 120_000 }, async () => {
  const t = await terminal([...DAY, "All done."], FILES);
  const git = (line) =>
    execFileSync("git", line.split(" "), { cwd: t.cwd, env: t.env, encoding: "utf8", stdio: "pipe" });
  for (const line of ["init", "add .", "commit -m First"]) git(line);
  await t.open(["Fix the sum"], { width: 100, height: 40, ready: "Run this command?" });
  for (const pattern of [
    "managing npm dependencies",
    "the project's tests, linters and build tools",
    "git add|commit|checkout -b *",
  ]) {
    await t.sees(`Allow ${pattern} for the session`);
    await t.press("2");
  }
  await t.sees("All done.");
  expect(t.results().filter((text) => text.includes("Permission denied"))).toEqual([]);
  expect(git("log --format=%B")).toBe("Add a test\n\nFix the sum (it subtracted)\n\nIt's `a + b`.\n\nFirst\n\n");
  expect(git("status --short")).toBe("");
});

test("what is allowed always holds in the next session, until /permissions removes it", async () => {
  const run = (word) => [bash(`sh check.sh ${word}`), `Ran ${word}.`];
  const t = await terminal([...run("one"), ...run("two"), ...run("three")], { "work/check.sh": "" });
  await t.open(["Check"], { ready: "Always allow sh check.sh *" });
  await t.press("3");
  await t.sees("Ran one.");
  await t.open(["Check"], { ready: "Ran two." });
  await t.send("/permissions");
  await t.sees(/sh check.sh \* +always, in this folder/);
  await t.press("Enter");
  await t.sees("Removed: sh check.sh *");
  await t.send("Again");
  await t.sees("Run this command?");
});
