/** What users of other terminal agents expect to find. */
import { chmodSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { terminal } from "./tmux";

/** Puts a shell script first on PATH. */
function program(t, name, script) {
  writeFileSync(join(t.root, "bin", name), `#!/bin/sh\n${script}\n`);
  chmodSync(join(t.root, "bin", name), 0o755);
}

test("Shift+Tab goes to plan mode, which outranks a grant, and on round the profiles", async () => {
  const build = call("bash", { command: "truncate -s 0 built" });
  const t = await terminal([build, "Built.", call("bash", { command: "truncate -s 0 planned" }), "The plan."]);
  await t.open(["Build"], { ready: "Run this command?" });
  await t.press("2");
  await t.sees("Built.");
  await t.idle();
  await t.type("Plan it");
  await t.press("BTab");
  await t.sees(/› Plan it.*plan \(read-only\)/s);
  await t.press("Enter");
  await t.sees(/Plan mode is read-only.*The plan\./s);
  expect(readdirSync(t.cwd)).toEqual(["built"]);
  expect([0, -1].map((request) => t.system(request).includes("plan mode"))).toEqual([false, true]);
  for (const profile of [" ask · ", " accept-edits · "]) {
    await t.press("BTab");
    await t.sees(profile);
  }
});

test("Shift+Tab stops a turn that could still write", async () => {
  const t = await terminal([call("bash", { command: "sleep 30; touch late" })]);
  await t.open(["--auto-approve", "Go"], { ready: "Run sleep" });
  await t.press("BTab");
  await t.sees(/Interrupted.*plan \(read-only\)/s);
  expect(readdirSync(t.cwd)).toEqual([]);
});

test("a waiting question rings the bell and marks the title, which is given back at the end", async () => {
  const t = await terminal([call("bash", { command: "truncate -s 0 made" }), "Made."]);
  const shows = (state) =>
    expect
      .poll(() => t.pane("display-message", "-p", "#{window_bell_flag} #{pane_title}"), { timeout: 20_000 })
      .toMatch(state);
  await t.open();
  await shows("0 vibe · work\n");
  await t.send("Go");
  await shows("1 ? vibe · work needs an answer");
  await t.press("Enter");
  await shows(/\d vibe · work\n/);
  await t.send("/exit");
  await shows(/^\d (?!vibe ·)/);
});

test("code is highlighted, across the lines of a comment too", async () => {
  const t = await terminal(['```ts\n/* one\n\nreturn two */\nconst a = "b";\n```\n```nonesuch\nconst c\n```\nDone.']);
  await t.open(["Show"], { ready: "Done." });
  const shown = (await t.text("-e")).replaceAll("\x1b", "");
  for (const coloured of ["[35mconst", '[32m"b"', "[36mconst c"]) expect(shown).toContain(coloured);
  expect(shown).toContain("return two */");
});

test("Ctrl+G opens the message in the user's editor, and a failure loses nothing", async () => {
  const t = await terminal(["Got it."], { "bin/.keep": "" });
  program(
    t,
    "ed it",
    'echo "Editing with $1"; read word; [ "$word" = quit ] && exit 1; printf " $word\\r\\nmore\\r\\n" >> "$2"',
  );
  await t.open([], { env: { EDITOR: '"ed it" --wait' } });
  await t.type("Draft");
  await t.press("C-g");
  await t.sees("Editing with --wait");
  await t.send("quit");
  await t.sees(/The editor failed.*› Draft/s);
  await t.press("C-g");
  await t.sees(/Editing.*Editing/s);
  await t.send("longer");
  await t.sees(/› Draft longer\s+more/);
  await t.press("Enter");
  await t.sees("Got it.");
  expect(t.said()).toBe("Draft longer\nmore");

  await t.open([], { env: { EDITOR: "nonesuch" } });
  await t.press("C-g");
  await t.sees(/"nonesuch" did not run.*accept-edits/s);
});

test("/copy uses the system's clipboard, and the terminal's over SSH", async () => {
  const t = await terminal(["**Héllo**"], { "bin/.keep": "" });
  program(t, "xsel", 'cat > "$HOME/clipboard"');
  await t.open(["Hi"], { ready: "Héllo" });
  await t.send("/copy");
  await t.sees("Copied");
  expect(t.read("clipboard")).toBe("**Héllo**");
  await t.send("/exit");
  await t.sees("exit 0");

  await t.open(["--continue"], { env: { SSH_CONNECTION: "remote" } });
  await t.tmux("set-option", "-s", "set-clipboard", "on");
  await t.send("/copy");
  await t.sees("terminal's clipboard");
  expect(await t.tmux("show-buffer")).toBe("**Héllo**");
});

test("commands use their arguments, or refuse them", async () => {
  const t = await terminal((_, index) => `Reply ${index + 1}.`, {
    "home/skills/init/SKILL.md": "---\nname: init\ndescription: Mine\n---\nMy own way.",
  });
  await t.open();
  await t.send("/thinking loud");
  await t.sees("The levels are: default, off");
  await t.send("/thinking low");
  await t.send("/review the parser");
  await t.sees("Reply 1.");
  expect(t.said()).toMatch(/the parser.*worst first/s);
  await t.send("/thinking default");
  await t.sees("Thinking is now default");
  await t.send("/init now");
  await t.sees("Reply 2.");
  expect(t.said()).toMatch(/My own way/);
  expect([t.body(0).reasoning_effort, t.body(1).reasoning_effort]).toEqual(["low", "high"]);
  await t.send("/compact keep the parser's name");
  await t.sees("was summarised");
  expect(t.said()).toMatch(/<\/record>.*keep the parser's name$/s);
  await t.send("/clear the table");
  await t.sees(/\/clear takes no argument.*› \/clear the table/s);
});

test("in a subfolder, Yes trusts that folder alone, and the repository's files are named", async () => {
  const t = await terminal(() => "Reply.", {
    "work/.git/HEAD": "",
    "work/AGENTS.md": "USE TABS",
    "work/app/AGENTS.md": "USE SPACES",
  });
  await t.open(["--workdir", "app", "Hi"], { ready: "Trust this folder" });
  await t.press("2");
  await t.sees(/\.\.\/AGENTS\.md.*Reply\./s);
  expect(t.system().match(/USE \w+/g)).toEqual(["USE SPACES"]);
  expect(t.read("home/vibe-sdk/trusted_folders.toml")).toMatch(/^trusted = \[ "[^"]*app" \]/);
});

test("Enter at the trust question saves nothing, and /trust changes the answer both ways", async () => {
  const t = await terminal((_, index) => `Reply ${index + 1}.`, {
    "work/CLAUDE.md": "USE TABS",
    "work/.vibe/agents/local.toml": "",
  });
  const turn = async (number) => {
    await t.send("Hi");
    await t.sees(`Reply ${number}.`);
    await t.idle();
    return t.system(-1).includes("USE TABS");
  };
  await t.open([], { ready: /Trust this folder.*CLAUDE\.md/s });
  await t.press("Enter");
  await t.sees("/trust changes that");
  expect([await turn(1), existsSync(join(t.home, "vibe-sdk/trusted_folders.toml"))]).toEqual([false, false]);
  await t.send("/trust");
  await t.sees("Trust this folder?");
  await t.press("2");
  await t.sees("configuration is used");
  expect(await turn(2)).toBe(true);
  await t.send("/agent local");
  await t.send("/trust");
  await t.sees("Leave it trusted");
  await t.press("3");
  await t.sees(/configuration is ignored.* ask · /s);
  expect(await turn(3)).toBe(false);
});

test("@file knows an image by its bytes, whatever its name", async () => {
  const files = { "work/shot": Buffer.from("89504e470d0a1a0a", "hex"), "work/photo.jpg": "\0\0\0\x18ftypheic" };
  const t = await terminal(["Read."], files);
  await t.open(["Check @shot and @photo.jpg please"], { ready: /\+ image.*Read\./s });
  expect(JSON.stringify(t.body(0).messages.at(-1)).match(/data:[^;]*/g)).toEqual(["data:image/png"]);
});

test("@file attaches a PDF as a document, and shows it again on resuming", async () => {
  const t = await terminal(["Read."], { "work/bill.pdf": "%PDF-1.4\n" });
  await t.open(["Check @bill.pdf please"], { ready: /\+ document bill\.pdf.*Read\./s });
  expect(t.said()).toContain("document_url");
  await t.send("/exit");
  await t.sees("exit 0");
  await t.open(["--continue"], { ready: "+ document bill.pdf" });
});
