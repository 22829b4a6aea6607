import { generateKeyPairSync } from "node:crypto";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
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
