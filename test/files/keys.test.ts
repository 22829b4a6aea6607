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
