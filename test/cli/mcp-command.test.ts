import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { binOf } from "../mcp/support";
import { calls, machine } from "../support/vibe";

const serversOf = (user) => parse(user.read("home/config.toml")).mcp_servers;

test("a server that is added serves the next run, and removing it gives the file back", { tags: "slow" }, async () => {
  const before = '# Mine\napi_timeout = 60\n\n# About bash\n[tools.bash]\npermission = "ask"\n';
  const user = await machine(["ok"], { "home/config.toml": before });
  const command = [process.execPath, binOf("server-filesystem"), "."];
  expect(await user.vibe(["mcp", "add", "files", "-e", "A=b=c", "--", ...command])).toMatchObject({ code: 0 });
  await user.vibe(["mcp", "add", "web", "https://mcp.test/mcp?key=hidden", "--api-key-env", "WEB_KEY"]);
  expect(serversOf(user)).toMatchObject([{ env: { A: "b=c" } }, { auth: { type: "static", api_key_env: "WEB_KEY" } }]);
  expect((await user.vibe(["mcp", "list"])).stdout).toBe(
    `files  stdio  ${process.execPath}\nweb  streamable-http  https://mcp.test/mcp\n`,
  );

  await user.vibe(["mcp", "remove", "web"]);
  await user.vibe(["-p", "x", "--auto-approve"]);
  expect(user.server.requests[0].raw).toContain("files_");
  await user.vibe(["mcp", "remove", "files"]);
  expect(user.read("home/config.toml").trim()).toBe(before.trim());
});

test("a server that is a command gets the key that is named for it, and no other", { tags: "slow" }, async () => {
  const env = { DESK_TOKEN: "desk-0123456789abcdef", OTHER_TOKEN: "other-0123456789abcdef" };
  const user = await machine([calls(["desk_env", {}], ["bash", { command: "env" }]), "ok"]);
  const command = [process.execPath, resolve("test/mcp/stdio-double.mjs")];
  await user.vibe(["mcp", "add", "desk", "--api-key-env", "DESK_TOKEN", "--", ...command]);
  expect(serversOf(user)).toMatchObject([{ env_key_names: ["DESK_TOKEN"] }]);

  await user.vibe(["-p", "x", "--auto-approve"], { env });
  const [ofServer, ofShell] = user.results();
  expect(JSON.parse(ofServer)).toHaveProperty("DESK_TOKEN", "[DESK_TOKEN]");
  expect(ofServer).not.toContain("OTHER_TOKEN");
  expect(ofShell).not.toContain("DESK_TOKEN");
});

test.each([
  ["mcp_servers = []", []],
  ['mcp_servers = [\n  { name = "a", transport = "stdio", command = "a", prompt = "Kept" },\n]', [{ prompt: "Kept" }]],
])("the original's flags work, on a list that is written inline: %#", { tags: "slow" }, async (line, earlier) => {
  const user = await machine([], { "home/config.toml": `${line}\n[tools.bash]\npermission = "ask"` });
  await user.vibe(["mcp", "add", "b", "--transport", "stdio", "--command", "npx", "--arg", "-y", "--arg", "b"]);
  await user.vibe(["mcp", "add", "https://mcp.test/", "--name", "c", "--scope", "read", "--no-login"]);
  expect(serversOf(user)).toMatchObject([
    ...earlier,
    { name: "b", command: "npx", args: ["-y", "b"] },
    { name: "c", auth: { type: "oauth", scopes: ["read"] } },
  ]);
  await user.vibe(["mcp", "remove", "b"]);
  expect(serversOf(user)).toMatchObject([...earlier, { name: "c" }]);
});

test.each([
  [["add", "x"], "Give the server's address or command"],
  [["add", "a", "other"], 'already a server "a"'],
  [["add", "x", "http://mcp.test"], "unencrypted"],
  [["add", "x", "https://mcp.test", "-e", "A=1"], "--env is for a server that is a command"],
  [["add", "x", "run", "--tool-timeout-sec", "soon"], "must be a number"],
  [["remove", "x"], 'no server "x". It has: a'],
])("vibe mcp %j is refused, and changes nothing", async (args, message) => {
  const config = '[[mcp_servers]]\nname = "a"\ntransport = "stdio"\ncommand = "a"\n';
  const user = await machine([], { "home/config.toml": config });
  expect(await user.vibe(["mcp", ...args])).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  expect(user.read("home/config.toml")).toBe(config);
});

test("the list shows no argument of a command, and says what is wrong with a server", async () => {
  const user = await machine([], {
    "home/config.toml": `mcp_servers = [
  { name = "a", transport = "stdio", command = "'my server' SECRET" },
  { name = "b", transport = "http", url = "mcp.test" },
]`,
  });
  expect(await user.vibe(["mcp", "list"])).toEqual({
    code: 0,
    stdout: "a  stdio  my server\nb  http  mcp.test\n",
    stderr: expect.stringMatching(/^Warning: The MCP server "b" is left out/),
  });
});

test.each([
  ["UTF-8 with a byte order mark", "\uFEFF", "utf8"],
  ["UTF-16", "\uFEFF", "utf16le"],
  ["Windows-1252", "", "latin1"],
] as const)("a configuration in %s keeps its encoding and its CRLF", async (_, bom, encoding) => {
  const user = await machine([], { "home/config.toml": Buffer.from(`${bom}# café\r\n`, encoding) });
  await user.vibe(["mcp", "add", "s", "--", "true"]);
  const text = readFileSync(`${user.home}/config.toml`, encoding);
  expect(text.split("\r\n").slice(0, 4)).toEqual([`${bom}# café`, "", "[[mcp_servers]]", 'name = "s"']);
});

test.each(["", "\uFEFF"])("a comment in Windows-1252 beside a setting in UTF-8 keeps its bytes: %j", async (bom) => {
  const comment = Buffer.from("# caf\xe9\n", "latin1");
  const old = Buffer.concat([Buffer.from(bom), comment, Buffer.from('skill_paths = ["zoë"]\n'), comment]);
  const user = await machine([], { "home/config.toml": old });
  expect((await user.vibe(["mcp", "add", "s", "--", "é"])).code).toBe(0);
  const bytes = readFileSync(`${user.home}/config.toml`);
  expect(bytes.subarray(0, old.length)).toEqual(old);
  expect(bytes.subarray(old.length).toString()).toContain('"é"');
});
