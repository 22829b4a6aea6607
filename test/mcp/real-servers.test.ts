// @module-tag slow
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inspectMcp, mcpStatus } from "vibe-sdk";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../support/scratch.js";
import { checkEverything } from "./everything.js";
import { binOf, drive, nodeMcp } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

const everything = (options = {}) => nodeMcp([binOf("server-everything"), "stdio"], options);

test("server-everything works over stdio", () => checkEverything(drive({ mcps: { demo: everything() } })));

test("a server gets the named variables and no others, and its keys stay out of the record", async () => {
  vi.stubEnv("MISTRAL_API_KEY", "the-agents-own-key-123");
  vi.stubEnv("SERVER_TOKEN", "the-servers-token-456");
  const demo = everything({ envKeyNames: ["SERVER_TOKEN", "NEVER_SET", "PATH"], env: { MODE: "quiet" } });
  const { call } = drive({ mcps: { demo: JSON.parse(JSON.stringify(demo)) } });
  const env = JSON.parse((await call("demo__get-env")).value);
  expect(env).toMatchObject({ SERVER_TOKEN: "[SERVER_TOKEN]", MODE: "quiet", PATH: process.env.PATH });
  expect(Object.keys(env).filter((name) => /MISTRAL|VITEST|NEVER_SET/.test(name))).toEqual([]);
});

test("server-filesystem writes, reads and refuses, and its hints reach the approver", async () => {
  const root = scratch();
  const path = join(root, "note.txt");
  const files = nodeMcp([binOf("server-filesystem"), "."], { cwd: root, permission: "ask" });
  const { call, session } = drive({ mcps: { files } });
  const previews = [];
  const allow = { onApproval: ({ preview }) => previews.push(preview) && "allow" };

  await call("files__write_file", { path, content: "héllo\n" }, allow);
  expect(readFileSync(path, "utf8")).toBe("héllo\n");
  expect((await call("files__read_text_file", { path }, allow)).value).toEqual({ content: "héllo\n" });
  expect(previews).toMatchObject([
    { server: "files", tool: "write_file", hints: { destructiveHint: true } },
    { hints: { readOnlyHint: true } },
  ]);
  expect(await call("files__read_text_file", { path: join(scratch(), "other.txt") }, allow)).toMatchObject({
    status: "failed",
    error: expect.stringContaining("Access denied"),
  });
  await call("files__write_file", { path, content: "lost" }, { onApproval: () => "deny" });
  expect(readFileSync(path, "utf8")).toBe("héllo\n");
  expect(mcpStatus((await session.state()).history)).toMatchObject([{ name: "files", type: "stdio", status: "ok" }]);
});

test("inspectMcp lists filtered tools with no session", async () => {
  const demo = everything({ enabledTools: ["echo", "get-s*"], disabledTools: ["*-content"], toolSeparator: "_" });
  expect(await inspectMcp({ demo })).toEqual([
    { name: "demo", type: "stdio", status: "ok", tools: ["demo_echo", "demo_get-sum"] },
  ]);
});
