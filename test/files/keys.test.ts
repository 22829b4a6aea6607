import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostSandbox } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { scratch } from "../support/scratch";
import { anyTool } from "../support/tools";
import { folder } from "./folder";

const KEY = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "pkcs8", format: "pem" });
const LINES = KEY.trim().split("\n").slice(1, -1);
const tools = [anyTool("sign", () => null, { secretEnvVars: ["SIGNING_KEY"] })];

beforeEach(() => void vi.stubEnv("SIGNING_KEY", KEY));
afterEach(() => void vi.unstubAllEnvs());

const FILES = [
  ["as it is", `name: app\n${KEY}`],
  ["with CRLF", `name: app\n${KEY}`.replaceAll("\n", "\r\n")],
  ["indented", `name: app\nkey: |\n${KEY.replace(/^(?=.)/gm, "  ")}`],
];

test.each(FILES)("no line of a key that has several shows, when a file holds it %s", async (_, f) => {
  const { call } = folder({ f }, { tools });
  for (const [name, args] of [
    ["read_file", { path: "f" }],
    ["read_file", { path: "f", offset: 4 }],
    ["grep", { pattern: "." }],
    ["bash", { command: "tail -3 f" }],
  ]) {
    const { text } = await call(name, args);
    expect(text).toContain("[SIGNING_KEY");
    for (const line of LINES) expect(text).not.toContain(line);
  }
});

test.each(FILES)("an edit keeps such a key whole, when a file holds it %s", async (_, f) => {
  const { edit, text } = folder({ f }, { tools });
  await edit("f", "name: app", "name: shop");
  expect(text("f")).toBe(f.replace("name: app", "name: shop"));
});

test.each(["Qw==", "x+9aB7c=", "abcd"])("a last line as short as %s is hidden, but not within a word", async (last) => {
  const key = KEY.replace(LINES.at(-1), last);
  vi.stubEnv("SIGNING_KEY", key);
  const f = `name: app\r\n${key.replaceAll("\n", "\r\n")}`;
  const { call, edit, text } = folder({ f, other: `a${last}` }, { tools });
  for (const command of ["tail -2 f", "diff -u other f | tail -2", "grep --color=always -v END f | tail -1"])
    expect((await call("bash", { command })).text).not.toContain(last);
  expect((await call("read_file", { path: "other" })).text).toContain(`a${last}`);
  await edit("f", "name: app", "name: shop");
  expect(text("f")).toBe(f.replace("name: app", "name: shop"));
});

test.each([
  ["Write key: [SIGNING_KEY] to f.", KEY],
  ["Write a placeholder to f.", "key: [SIGNING_KEY]\n"],
])("a subagent cannot write over a key with a label that came in its task: %s", async (task, after) => {
  const root = scratch({ f: KEY });
  const model = scriptedModel([call("bash", { command: "echo 'key: [SIGNING_KEY]' > f" }), "Done."]);
  const writer = new Agent({ name: "writer", description: "Writes.", model, sandbox: hostSandbox({ root }) });
  const lead = new Agent({ model: scriptedModel([call("writer", { task }), "Done."]), tools, subagents: [writer] });
  await lead.run("Go.", { onApproval: () => "allow" });
  expect(readFileSync(join(root, "f"), "utf8")).toBe(after);
});
