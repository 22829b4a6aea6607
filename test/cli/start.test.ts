import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { keyless, machine } from "../support/vibe";

function start({ cwd, env }, more, input = "") {
  const running = promisify(execFile)(process.execPath, [resolve("dist/start.entry.js")], {
    cwd,
    env: { ...env, ...more },
  });
  running.child.stdin?.end(input);
  return running;
}

test("with no model and no terminal, npm start plays a labelled tour and leaves nothing behind", {
  tags: "slow",
}, async () => {
  const host = await machine();
  // From version 22, Node itself keeps compiled code in the temporary folder.
  const { stdout } = await start(host, { ...keyless(host), TMPDIR: host.cwd, NODE_DISABLE_COMPILE_CACHE: "1" });
  expect(stdout).toMatch(/scripted tour.*expected 10, got 7.*\+ .*item\.quantity.*ok: the total is 10/s);
  expect(stdout).not.toContain("\x1b");
  expect([...readdirSync(host.cwd), ...readdirSync(host.home)]).toEqual([]);
});

test("with a model and no terminal, npm start answers what is piped in", async () => {
  const host = await machine(["Live."]);
  expect((await start(host, {}, "Hello")).stdout).toBe("Live.\n");
});
