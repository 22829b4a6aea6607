// @module-tag slow
import { execFile } from "node:child_process";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch";

/** Without an argument it runs until a program parks, and with one it approves and goes on. */
const APP = `
import { Agent, fileStore, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
const echo = (name, permission) =>
  tool({ name, permission, description: "", inputSchema: { type: "object" }, execute: ({ n }) => (console.log(name), n) });
const code = "const n: number = Math.random(); return n === await tools.send({ n: await tools.read({ n }) });";
const model = scriptedModel(({ messages }) => (messages[2] ? messages[2].text : call("run_typescript", { code })));
const tools = [echo("read", "allow"), echo("send", "ask")];
const session = new Agent({ model, tools, programmaticTools: true, store: fileStore("store") }).session({ id: "one" });
async function main() {
  if (process.argv[2]) await session.answer((await session.callbacks())[0].id, "allow");
  for await (const { type, payload } of process.argv[2] ? session.resume() : session.run("Go."))
    if (type === "task_result") console.log(payload.result.output.value?.response ?? "parked");
  await session.close();
}
main();`;

test.each([
  ["esm", "app.mjs"],
  ["cjs", "app.cjs"],
])("an app bundled as %s parks a program, exits, and finishes it in another process", async (format, name) => {
  const cwd = scratch();
  const stdin = { contents: APP, resolveDir: resolve(".") };
  await build({ stdin, bundle: true, platform: "node", format, outfile: join(cwd, name), logLevel: "error" });
  const run = async (...args) => (await promisify(execFile)(process.execPath, [name, ...args], { cwd })).stdout;
  expect(await run()).toBe("read\nparked\n");
  expect(await run("approve")).toBe("send\ntrue\n");
});
