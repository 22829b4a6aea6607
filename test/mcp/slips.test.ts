import { join } from "node:path";
import { httpMcp, inspectMcp, mcpStatus, stdioMcp } from "vibe-sdk";
import { expect, onTestFinished, test, vi } from "vitest";
import { mcpDouble, serve } from "../support/mcp-double.js";
import { scratch } from "../support/scratch.js";

const statusOf = async (s) => (await inspectMcp({ s }))[0];
const placeholder = (name) => `$\{${name}}`;

test("a tool can be disabled by the name that the model sees, and a misspelt name gives one warning", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { url } = await mcpDouble({ "tools/list": () => ({ tools: [{ name: "read" }, { name: "drop" }] }) });
  const config = httpMcp({ url, disabledTools: ["s__drop", "s*", "raed"] });
  for (const _ of [1, 2]) expect((await statusOf(config)).tools).toEqual(["s__read"]);
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/no tool \["raed"\].*"read"/), "VibeWarning"]]);
});

test.for([
  [() => stdioMcp("npx server" as never), /takes options/],
  [() => httpMcp("http://127.0.0.1/mcp" as never), /takes options/],
  [() => stdioMcp({ command: "node", env: { KEY: placeholder("MY_KEY") } }), /KEY in env.*envKeyNames/],
  [() => stdioMcp({ command: "node", env: { KEY: "{{MY_KEY}}" } }), /KEY in env.*envKeyNames/],
  [() => httpMcp({ url: "http://127.0.0.1", scopedHeaders: { a: `Bearer ${placeholder("KEY")}` } }), /\{\{NAME\}\}/],
  [() => inspectMcp(stdioMcp({ command: "node" }) as never), /servers by name/],
  [() => mcpStatus({ history: [] } as never), /state\.history/],
] as const)("slip %# is refused with its remedy", async ([slip, remedy]) => {
  await expect(async () => slip()).rejects.toThrow(remedy);
});

test("a server that cannot start says what to change", async () => {
  const file = join(scratch({ "server.js": "" }), "server.js");
  expect((await statusOf(stdioMcp({ command: "node server.js" }))).error).toContain("the rest in args");
  expect((await statusOf(stdioMcp({ command: file }))).error).toContain("is not executable");
  expect((await statusOf(stdioMcp({ command: "node", cwd: file }))).error).toContain("is not a folder");
});

test.for([200, 404, 405])("an address that answers %d with a page is said to be the wrong one", async (status) => {
  const { origin } = await serve(() => new Response("<html>", { status, headers: { "content-type": "text/html" } }));
  expect((await statusOf(httpMcp({ url: origin }))).error).toContain("often ends in /mcp");
});
