/** An ordinary day's work under --sandbox, with real programs and a package registry on loopback. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../support/scratch";
import { terminal } from "./tmux";

const bash = (command, more = {}) => call("bash", { command, ...more });

/** Serves version 1.0.0 of the package `pad`. */
async function registry() {
  const manifest = { name: "pad", version: "1.0.0" };
  const cwd = scratch({ "package/package.json": JSON.stringify(manifest), "package/index.js": "module.exports = 3;" });
  const archive = execFileSync("tar", ["cz", "package"], { cwd });
  const server = createServer(({ url, headers }, response) => {
    const versions = { "1.0.0": { ...manifest, dist: { tarball: `http://${headers.host}/pad.tgz` } } };
    response.end(
      url === "/pad.tgz" ? archive : JSON.stringify({ name: "pad", "dist-tags": { latest: "1.0.0" }, versions }),
    );
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

test("a day of exploring, editing, installing, testing and committing takes one question", {
  timeout: 120_000,
}, async () => {
  const port = await registry();
  // The address is open and the name is new. With no_proxy, npm would go straight to the listed port.
  const install = "NO_PROXY= no_proxy= npm install --no-audit --no-fund --no-update-notifier --prefer-online pad";
  const day = [
    ...["ls -la", "git status", "git log --oneline", "grep -rn exports src", install, "npm test"].map((each) =>
      bash(each),
    ),
    call("search_replace", { file_path: "src/sum.js", content: [{ old_str: "a - b", new_str: "a + b" }] }),
    bash(`rm -r node_modules && ${install} && npm test && git add -A && git commit -m "Fix the sum"`),
  ];
  const t = await terminal([...day, "All done."], {
    ".gitconfig": "[user]\nname = T\nemail = t@example.com\n",
    ".npmrc": `registry=http://localhost:${port}\n`,
    "home/config.toml": `[sandbox]\nallowed_hosts = ["127.0.0.1:${port}"]\n`,
    "work/.gitignore": "node_modules\n",
    "work/package.json": JSON.stringify({ name: "demo", scripts: { test: "node check.js" } }),
    "work/src/sum.js": "module.exports = (a, b) => a - b;\n",
    "work/check.js": 'require("node:assert").equal(require("./src/sum.js")(1, 2), require("pad"));\n',
  });
  const git = (line) =>
    execFileSync("git", line.split(" "), { cwd: t.cwd, env: t.env, encoding: "utf8", stdio: "pipe" });
  for (const line of ["init", "add .", "commit -m First"]) git(line);
  await t.open(["--sandbox", "Fix the sum"], {
    height: 40,
    ready: "Allow network access to localhost for the session",
  });
  await t.press("2");
  await t.sees("All done.");
  expect(git("log --format=%an:%s")).toBe("T:Fix the sum\nT:First\n");
  expect(git("status --short")).toBe("");
});

test("leaving the sandbox asks, even with --auto-approve", async () => {
  const file = join(scratch(), "made");
  const t = await terminal([bash(`touch ${file}`, { outside_sandbox: true }), "All done."]);
  await t.open(["--sandbox", "--auto-approve", "Go"], { ready: "outside the sandbox" });
  expect(existsSync(file)).toBe(false);
  await t.press("1");
  await t.sees("All done.");
  expect(existsSync(file)).toBe(true);
});
