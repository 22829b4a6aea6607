import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { call } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { propertyRuns } from "../../support/property";
import { terminal } from "./tmux";

const never = { text: "Thinking it over", fault: "stall" };
const untilFile = (name) => `while [ ! -e ${name} ]; do sleep 0.05; done`;
const occurrences = (text, part) => text.split(part).length - 1;

test.each([80, 30])("lays out a streamed reply once, at %i columns, and restores the terminal", async (width) => {
  const items = Array.from({ length: 40 }, (_, n) => `- item **${n}** 日本語`).join("\n");
  const t = await terminal([
    { text: `# Plan\n\n${items}\n\n\`\`\`js\nlet a;\n\nlet b;\n\`\`\`\nThe end.`, delayMs: 2 },
  ]);
  await t.open(["Go"], { width });
  await t.sees("The end.");
  await t.idle();
  const shown = await t.text();
  expect(shown.match(/- item \d+ 日本語/g)).toEqual(items.replaceAll("**", "").split("\n"));
  expect(shown).toContain("● Plan");
  expect(shown).toContain("  let a;\n\n  let b;");
  expect(shown).toMatch(/\d+% of \d+[kM] · \$0\.\d*[1-9]/);
  await t.send("/exit");
  await t.sees("exit 0, restored");
  expect(await t.text("-J")).toMatch(/vibe --resume \w{8}/);
  expect(await t.pane("display-message", "-p", "#{cursor_flag}")).toBe("1\n");
  expect(existsSync(join(t.root, ".pi"))).toBe(false);
});

test("the command that is printed for going on keeps the limits, folders and instructions", async () => {
  const t = await terminal(["Done."], { "work/lib/a.txt": "" });
  const flags = ["--add-dir", "lib", "--system-prompt", "Be brief.", "--max-turns", "7", "--max-price", "0.5"];
  await t.open([...flags, "Go"], { ready: "Done." });
  await t.idle();
  await t.send("/exit");
  await t.sees("exit 0, restored");
  expect(await t.text("-J")).toMatch(
    /vibe --resume \w{8} --add-dir lib --system-prompt 'Be brief.' --max-turns 7 --max-price 0.5/,
  );
});

test("the command for going on keeps the folder and the limits on tools", async () => {
  const t = await terminal(["Hello."], { "work/sub dir/a": "" });
  await t.open(["Go", "--workdir", "sub dir", "--agent", "ask", "--disabled-tools", "web_*"]);
  await t.sees("Hello.");
  await t.send("/exit");
  await t.sees("exit 0");
  expect(await t.text("-J")).toContain(` --workdir '${t.cwd}/sub dir' --agent ask --disabled-tools 'web_*'`);
});

test("a reply that follows thinking shows as it streams", async () => {
  const t = await terminal([
    { thinking: "First this.\nThen that.", text: "So far so good", fault: "stall", delayMs: 40 },
  ]);
  await t.open(["Go"]);
  await t.sees(/∴ First this\. Then that\.\n\n● So far so good/);
});

test("a reply looks the same however it is cut into deltas, and loses no word", { timeout: 600_000 }, async () => {
  let reply = {};
  const t = await terminal(() => reply);
  await t.open([], { width: 40 });
  async function shown(deltas) {
    const id = t.server.requests.length;
    reply = { text: deltas, delayMs: 15 };
    await t.send(`ask${id}`);
    await t.sees(new RegExp(`ask${id}\\n.*theend\\n\\n─`, "s"));
    return (await t.text()).split(`ask${id}\n`)[1].split("theend")[0];
  }
  const shapes = [
    "",
    "W",
    "# W",
    "- W",
    "  - W",
    "1. W",
    "> W",
    "```",
    "  ```",
    "~~~",
    "    W",
    "**W** `x`",
    "| W | b |\n|-|-|",
    "---",
  ];
  const lines = fc.array(fc.constantFrom(...shapes), { minLength: 5, maxLength: 25 });
  const property = fc.asyncProperty(lines, fc.integer({ min: 5, max: 20 }), async (chosen, size) => {
    const text = `${chosen.map((shape, n) => shape.replace("W", `w${n}x`)).join("\n")}\n\ntheend`;
    const whole = await shown([text]);
    expect(whole.match(/w\d+x/g)).toEqual(text.match(/w\d+x/g));
    expect(await shown(text.match(new RegExp(`.{1,${size}}`, "gs")))).toBe(whole);
  });
  await fc.assert(property, { ...propertyRuns(6), endOnFailure: true });
});

test("escape codes from the model and from tools stay inert", async () => {
  const codes = "\x1b]2;taken\x07\x1b[2J\x1b[3J\x1b[8m\x9b2J";
  const t = await terminal(
    [
      { text: `one${codes}`, thinking: codes, ...call("bash", { command: "cat codes" }) },
      { text: [..."two\x1b[8m &#27;[8m seen"] },
    ],
    { "work/codes": `${codes}output` },
  );
  await t.open(["Hello"]);
  await t.sees("seen");
  await t.press("C-o");
  await t.sees(/seen.*output/s);
  const shown = await t.text("-e");
  expect(shown).toContain("Hello");
  expect(shown).not.toContain("\x1b[8m");
  expect(await t.pane("display-message", "-p", "#{pane_title}")).not.toContain("taken");
});

test("Ctrl+O shows the part of a result that was cut for the screen and for the model", async () => {
  const lines = Array.from({ length: 900 }, (_, n) => `${(n * 7919).toString(36).repeat(14)} line${n};`);
  const t = await terminal([call("bash", { command: "cat long" }), "Over."], { "work/long": lines.join("\n") });
  await t.open(["Hello"]);
  await t.sees("Over.");
  expect(await t.text()).not.toContain("line450;");
  await t.press("C-o");
  await t.sees("line450;");
});

test("shows a command's output as it runs, and a message typed meanwhile steers the turn", async () => {
  const t = await terminal([call("bash", { command: `echo step$((1+1)); ${untilFile("go")}` }), "Steered."]);
  await t.open(["--auto-approve", "Start"]);
  await t.sees("step2");
  await t.send("use tabs");
  await t.sees("use tabs (queued)");
  writeFileSync(join(t.cwd, "go"), "");
  await t.sees("Steered.");
  expect(t.said()).toBe("use tabs");
  expect(occurrences(await t.text(), "use tabs")).toBe(1);
});

test("Esc interrupts, and the session goes on", async () => {
  const t = await terminal([never, "Back again."]);
  await t.open(["Start"]);
  await t.sees("Thinking it over");
  await t.press("Escape");
  await t.sees("Interrupted.");
  await t.send("Next");
  await t.sees("Back again.");
  expect(t.server.refusals).toEqual([]);
});

test("says when a reply is discarded, retried or fails", async () => {
  const t = await terminal([
    { text: "First try.\n\nSecond block\n\nand more words", delayMs: 40, fault: "drop" },
    { status: 400, message: "No such luck" },
  ]);
  await t.open(["Start"]);
  await t.sees(/First try.*discarded.*Trying again.*✗ .*No such luck/s);
});

test("nests a subagent's calls under it", async () => {
  const script = [call("explore", { task: "Find it" }), call("grep", { pattern: "needle" }), "In a.txt", "Found."];
  const t = await terminal(script, { "work/a.txt": "needle" });
  await t.open(["Start"]);
  await t.sees("Found.");
  expect(await t.text()).toContain("✓ Explore Find it\n  └ ✓ Search needle\n    In a.txt");
});

test("takes several lines and pastes, and remembers them for the next run", async () => {
  const t = await terminal(["One.", "Two.", "Three."]);
  await t.open();
  await t.type("first");
  await t.press("C-j");
  await t.send("second");
  await t.sees("One.");
  expect(t.said()).toBe("first\nsecond");

  const pasted = Array.from({ length: 50 }, (_, n) => `line ${n}`).join("\n");
  await t.paste(pasted);
  await t.sees("[paste #1 +50 lines]");
  await t.press("Enter");
  await t.sees("Two.");
  expect(t.said()).toBe(pasted);

  await t.open();
  await t.press("Up", "Enter");
  await t.sees("Three.");
  expect(t.said()).toBe(pasted);
});

test("@ completes and attaches a file, but never a hidden or ignored one", async () => {
  const files = {
    "work/src/my notes.md": "the notes",
    "work/.env": "hush",
    "work/.gitignore": "out",
    "work/out": "hush",
    "work/b.txt": "dotted",
  };
  const t = await terminal(["Read."], files);
  await t.open();
  await t.type("See @not");
  await t.sees("→ src/my notes.md");
  await t.press("Tab");
  await t.send("and @.env and @./b.txt and @out too");
  await t.sees(/\+ file src\/my notes.md.*Read\./s);
  expect(t.said()).toMatch(/the notes.*dotted/s);
  expect(t.said()).not.toContain("hush");
});

test("! runs a command without the key, and the agent sees it with the next message", async () => {
  const t = await terminal(["Seen."]);
  await t.open();
  await t.send("!echo sum $((2+3)) key=$MISTRAL_API_KEY.; exit 4");
  await t.sees("sum 5 key=.\n  Exit code 4");
  expect(t.server.requests).toEqual([]);
  await t.send(`!echo wait$((1)); ${untilFile("never")}`);
  await t.sees("wait1");
  await t.send("Why?");
  await t.sees("Why? (queued)");
  await t.press("Escape");
  await t.sees("Interrupted.");
  await t.sees("Seen.");
  expect(t.said()).toMatch(/^Why\?.*sum 5 key=\.\nExit code 4/s);
});

test("a key in an attached file or in the output of ! is hidden, also where the output is cut", async () => {
  const t = await terminal(["Seen."]);
  writeFileSync(join(t.cwd, "config.py"), `KEY = "${t.env.MISTRAL_API_KEY}"\n`);
  await t.open();
  await t.send("!yes $(cat config.py) | head -3000; echo end$((1))");
  await t.sees("end1");
  await t.send("Read @config.py");
  await t.sees("Seen.");
  expect(t.said()).toMatch(/config.py">\nKEY = "\[MISTRAL_API_KEY]"\n.*KEY = "\[MISTRAL_API_KEY]"\nend1/s);
  expect(t.said()).not.toMatch(/test-k|56789/);
});

test("! does not see the key that --api-key-env names", async () => {
  const t = await terminal();
  const local = ["--base-url", t.server.url, "--api-key-env", "GATEWAY"];
  await t.open(local, { env: { GATEWAY: "gateway-0123456789" }, ready: "0 tokens" });
  await t.send("!echo $((2+3)) key=$GATEWAY.");
  await t.sees(/5 key=.*\./);
  expect(await t.text()).toContain("5 key=.");
});

test("a resize leaves one input box", async () => {
  const t = await terminal(["A reply."]);
  await t.open(["Start"], { width: 100 });
  await t.sees("A reply.");
  await t.idle();
  await t.type("draft");
  await t.sees("› draft");
  for (const width of [40, 120]) {
    await t.pane("resize-window", "-x", `${width}`);
    const rule = "─".repeat(width);
    await t.sees(`A reply.\n\n${rule}\n› draft\n${rule}\n accept-edits`);
  }
  expect(occurrences(await t.text(), "draft")).toBe(1);
});

test.each([
  ["SIGTERM", 143],
  ["SIGHUP", 129],
])("%s in a turn restores the terminal", async (signal, code) => {
  const t = await terminal([never]);
  await t.open(["Start"]);
  await t.sees("Thinking it over");
  process.kill(await t.pid(), signal);
  await t.sees(`exit ${code}, restored`);
});

test("ends when its terminal closes", async () => {
  const t = await terminal([never]);
  await t.open(["Start"]);
  await t.sees("Thinking it over");
  const pid = await t.pid();
  await t.pane("kill-pane");
  // An orphan may linger as a zombie.
  const state = () => spawnSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }).stdout.trim();
  await vi.waitFor(() => expect(state()).toMatch(/^(Z|$)/), { timeout: 8000 });
});

test("Ctrl+C clears the input, then warns, then leaves", async () => {
  const t = await terminal();
  await t.open();
  await t.type("draft");
  await t.press("C-c", "C-c");
  await t.sees("Ctrl+C again");
  await t.press("C-c");
  await t.sees("exit 0, restored");
  expect(await t.text()).not.toMatch(/draft|--resume/);
});
