// @module-tag slow
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch";
import { editOf } from "./folder";

const APP = `
const [dist, root, calls] = process.argv.slice(1);
const { Agent, hostSandbox } = require(dist + "/index.cjs");
const { scriptedModel } = require(dist + "/testing/index.cjs");
const model = scriptedModel([{ calls: JSON.parse(calls) }, "Done."]);
new Agent({ model, toolErrors: "show", sandbox: hostSandbox({ root }) }).run("Go.", { onApproval: () => "allow" }).then(() => {
  const told = model.requests[1].messages.filter(({ role }) => role === "tool").map(({ text }) => text);
  console.log(JSON.stringify({ told, loaded: Object.keys(require.cache).filter((path) => /iconv|sniffer/.test(path)) }));
});`;

/** Makes the calls where `require` cannot load an ES module, as in Jest. */
async function inCommonJs(files, calls) {
  const given = JSON.stringify(calls.map(([name, args]) => ({ name, arguments: args })));
  const args = ["--no-experimental-require-module", "-e", APP, resolve("dist"), scratch(files), given];
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

test("UTF-8 files load no library for encodings", async () => {
  const result = await inCommonJs({ ascii: "a\n", marked: "\uFEFFé\n" }, [
    ["search_replace", editOf("ascii", "a", "a — é")],
    ["read_file", { path: "marked" }],
    ["read_file", { path: "ascii", encoding: "UTF8" }],
    ["write_file", { path: "marked", content: "è\n", overwrite: true, encoding: "utf8" }],
    ["grep", { pattern: "é" }],
  ]);
  expect(result).toEqual({
    told: ["Edited ascii:1", "é\n", "a — é\n", "Replaced marked", "ascii\n1:a — é"],
    loaded: [],
  });
});

test("other encodings work in CommonJS too", async () => {
  const { told } = await inCommonJs(
    { legacy: Buffer.from("\x80\n", "latin1"), wide: Buffer.from("\uFEFFa\n", "utf16le") },
    [
      ["read_file", { path: "legacy", encoding: "windows-1252" }],
      ["search_replace", editOf("wide", "a", "é")],
      ["read_file", { path: "wide" }],
    ],
  );
  expect(told).toEqual(["€\n", "Edited wide:1", "é\n"]);
});
