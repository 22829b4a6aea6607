// @module-tag slow
import { execFile } from "node:child_process";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch";
import { site } from "./site";

const APP = `
import { Agent, webFetch } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
const model = scriptedModel(({ messages }) => messages[2]?.text ?? call("web_fetch", { url: process.argv[2] }));
const agent = new Agent({ model, tools: [webFetch({ allowAddresses: ["127.0.0.1"] })] });
agent.run("Go.", { onApproval: () => "allow" }).then(({ text }) => console.log(text));`;

test("a bundled app converts a page, and exits", async () => {
  const { url } = await site((_, response) => response.writeHead(200, { "content-type": "text/html" }).end("<h1>Hi"));
  const outfile = join(scratch(), "app.cjs");
  const stdin = { contents: APP, resolveDir: resolve(".") };
  await build({ stdin, bundle: true, platform: "node", outfile, logLevel: "error" });
  const { stdout } = await promisify(execFile)(process.execPath, [outfile, url]);
  expect(stdout).toMatch(/\n# Hi\n$/);
});
