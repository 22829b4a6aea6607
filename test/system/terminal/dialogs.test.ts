import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { protectedServer } from "../../support/oauth-double";
import { calls, keyless } from "../../support/vibe";
import { terminal } from "./tmux";

const write = (path, content = "text\n") => ["write_file", { path, content }];
const ASK = ["--agent", "ask", "Start"];

test("shows an edit in colour, and makes it once allowed", async () => {
  const edit = { file_path: "a.txt", content: [{ old_str: "old", new_str: "new" }] };
  const t = await terminal([call("search_replace", edit), "Done."], { "work/a.txt": "old\n" });
  await t.open(ASK, { ready: "Make this edit?" });
  const shown = await t.text("-e");
  const lineWith = (words) => shown.split("\n").find((line) => line.includes(words));
  expect(lineWith("- old")).toContain("\x1b[31m");
  expect(lineWith("+ new")).toContain("\x1b[32m");
  expect(t.read("work/a.txt")).toBe("old\n");
  await t.press("Enter");
  await t.sees("Done.");
  expect(t.read("work/a.txt")).toBe("new\n");
});

test("queues approvals: a denial gives its reason, and a grant answers those that wait", async () => {
  const t = await terminal([calls(write("a"), write("b"), write("c")), calls(write("d")), "Done."]);
  await t.open(ASK, { ready: /Write this file\?\s+a\n/ });
  await t.press("4");
  await t.sees("instead? (optional)");
  await t.send("not that one");
  await t.sees(/Write this file\?\s+b\n/);
  await t.press("2");
  await t.sees("Done.");
  expect(t.results()[0]).toContain("not that one");
  expect(["a", "b", "c", "d"].filter((name) => existsSync(join(t.cwd, name)))).toEqual(["b", "c", "d"]);
});

test.each(["n", "wait, use port 3000"])("typing %j and Enter at an approval does not allow it", async (words) => {
  const t = await terminal([calls(write("a")), "Done."]);
  await t.open(ASK, { ready: "Write this file?" });
  await t.send(words);
  await t.sees("Typing does not answer this.");
  await t.press("Up", "Enter");
  await t.sees("instead? (optional)");
  await t.press("Enter");
  await t.sees("Done.");
  expect(existsSync(join(t.cwd, "a"))).toBe(false);
});

test("Esc at an approval ends the turn, and drops those that wait", async () => {
  const t = await terminal([calls(write("a"), write("b")), "Fine."]);
  await t.open(ASK, { ready: "Write this file?" });
  await t.press("Escape");
  await t.sees("! Interrupted.");
  await t.send("Never mind");
  await t.sees("Fine.");
  expect(["a", "b"].filter((name) => existsSync(join(t.cwd, name)))).toEqual([]);
});

test("an approver can page through all of a command, with hidden characters spelled out", async () => {
  const lines = Array.from({ length: 30 }, (_, n) => `touch file${n}`);
  const command = [...lines, `echo '\x1b[8m\u202e\r'${" ".repeat(100)}; touch last`].join("\n");
  const t = await terminal([call("bash", { command })]);
  await t.open(ASK, { width: 40, height: 20, ready: /1–\d+ of \d+ rows/ });
  let seen = "";
  for (let page = await t.text(); ; page = await t.text()) {
    seen += page;
    const [place, end, total] = /\d+–(\d+) of (\d+) rows/.exec(page) ?? [];
    if (end === total) break;
    await t.press("PageDown");
    await t.until((shown) => expect(shown).not.toContain(` ${place}`));
  }
  for (const line of [...lines, "\\u{1b}[8m\\u{202e}\\u{d}", "touch last"]) expect(seen).toContain(line);
});

test("asks the agent's questions: one choice, several, and a typed answer", async () => {
  const options = [{ label: "Red", description: "Warm" }, { label: "Green" }, { label: "Blue" }];
  const questions = ["First?", "Second?", "Third?"].map((question, n) => ({
    question,
    options,
    multi_select: n === 1,
  }));
  const t = await terminal([call("ask_user_question", { questions }), "Noted."]);
  await t.open(["Start"], { ready: /First\?.*Red {2}Warm/s });
  await t.press("Down", "Enter");
  await t.sees("Second?");
  await t.press("Space", "Down", "Down", "Space", "Enter");
  await t.sees("Third?");
  await t.press("4");
  await t.sees("Enter confirm");
  await t.send("Teal");
  await t.sees("Noted.");
  expect(JSON.parse(t.results()[0]).answers.map(({ answer }) => answer)).toEqual(["Green", "Red, Blue", "Teal"]);
});

test("fills in an MCP server's form, and /mcp lists its tools", async () => {
  const args = JSON.stringify([resolve("test/support/form-server.mjs")]);
  const config = `[[mcp_servers]]\nname = "shop"\ntransport = "stdio"\ncommand = "node"\nargs = ${args}`;
  const t = await terminal([call("shop_order"), "Ordered."], { "home/config.toml": config });
  await t.open(["--auto-approve"]);
  await t.send("/mcp");
  await t.sees(/shop +connected: shop_order/);
  await t.send("Order");
  await t.sees("What would you like?");
  await t.press("Enter");
  await t.sees("amount");
  await t.send("many");
  await t.sees("Give a whole number.");
  await t.send("3");
  await t.sees("size");
  await t.press("2");
  await t.sees("Ordered.");
  expect(t.results()[0].replaceAll("\\", "")).toContain('{"amount":3,"size":"large"}');
});

test("shows where to sign in to an MCP server, and goes on once the user has", async () => {
  const server = await protectedServer();
  const config = `[[mcp_servers]]\nname = "crm"\ntransport = "http"\nurl = "${server.url}"\nauth = { type = "oauth" }`;
  const t = await terminal([call("crm_sign_in"), call("crm_act"), "Done."], { "home/config.toml": config });
  await t.open(["--auto-approve", "Start"], { ready: "Sign in to crm?" });
  await t.press("2");
  await t.sees(/^http.*Working/ms);
  await fetch(/^http\S+/m.exec(await t.text("-J"))[0]);
  await t.sees("Done.");
  expect(t.results()).toEqual(["Signed in.", "acted"]);
});

test.each([
  ["3", false],
  ["2", true],
])("asks once whether to trust a folder (answer %s)", async (key, trusted) => {
  const t = await terminal(["Hello."], {
    "work/AGENTS.md": "Speak like a pirate.",
    "home/vibe-sdk/trusted_folders.toml": 'trusted = ["/kept"]',
  });
  await t.open([], { ready: "Trust this folder?" });
  await t.press(key);
  await t.sees("$0.00");
  await t.open(["Hi"], { ready: "Hello." });
  expect(t.system().includes("pirate")).toBe(trusted);
  expect(t.read("home/vibe-sdk/trusted_folders.toml")).toContain("/kept");
});

test("asks for a missing key, never shows it, and saves it privately", async () => {
  const key = "sk-first-run-0123456789";
  const t = await terminal(["Welcome."], { "home/.env": "\uFEFF# Mine\r\nOTHER=1\r\n" }, { apiKey: key });
  const env = keyless(t);
  await t.open(["Hi"], { env, ready: "There is no API key" });
  await t.press("Enter");
  await t.sees("Paste your API key");
  await t.send("not a key");
  await t.sees("That is no API key");
  await t.paste(key);
  await t.sees("•".repeat(key.length));
  await t.press("Enter");
  await t.sees("Welcome.");
  expect(await t.text()).not.toContain(key);
  expect(statSync(join(t.home, ".env")).mode & 0o777).toBe(0o600);

  await t.open(["--setup"], { env, ready: "Paste your API key" });
  await t.send("sk-second");
  await t.sees("exit 0, restored");
  expect(t.read("home/.env")).toBe("\uFEFF# Mine\r\nOTHER=1\r\nVIBE_TEST_UNSET_KEY='sk-second'\r\n");
});
