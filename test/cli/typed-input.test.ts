// @module-tag slow
import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { machine, VIBE } from "../support/vibe";

const prompts = (user) => user.server.requests.map(({ body }) => body.messages[1].content);
const utf16 = (text) => Buffer.from(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "utf16le");

test.each([
  [["-p", "- fix the tests"], "- fix the tests"],
  [["--prompt", "--help is broken", "--max-turns", "1"], "--help is broken"],
  [["-p", "-p does nothing"], "-p does nothing"],
  [["-p", "--trust", "---\ntitle: a"], "---\ntitle: a"],
  [["--prompt=- a list", "--system-prompt", "- be brief"], "- a list"],
  [["-p=hello"], "hello"],
  [["-pin one word"], "in one word"],
])("the arguments %j give their prompt", async (args, prompt) => {
  const user = await machine(["ok"]);
  expect(await user.vibe(args)).toEqual({ code: 0, stdout: "ok\n", stderr: "" });
  expect(prompts(user)).toEqual([prompt]);
});

test("a flag pasted with a typographic dash is named", async () => {
  const user = await machine();
  expect((await user.vibe(["-p", "x", "—trust"])).stderr).toContain("—trust starts with a typographic dash");
});

test("a shell's pipe or file joins the prompt, and </dev/null keeps a loop's lines", async () => {
  const user = await machine(() => "ok", { "work/a.diff": "FILE\n" });
  const script = 'echo DIFF | "$@"; "$@" <a.diff; true | "$@"; echo LINE | { "$@" </dev/null; cat; }';
  const words = ["-c", script, "sh", process.execPath, VIBE, "-p", "Review."];
  const { stdout, stderr } = await promisify(execFile)("sh", words, { cwd: user.cwd, env: user.env });
  expect(prompts(user)).toEqual(["Review.\n\nDIFF", "Review.\n\nFILE", "Review.", "Review."]);
  expect(stdout).toMatch(/LINE\n$/);
  expect(stderr).toMatch(/^(Note: Added 4 bytes from standard input.*\n){2}Warning: The pipe .* was empty.*\n$/);
});

test("a silent pipe is left with a warning, unless it has begun or - says to wait", async () => {
  const user = await machine(() => "ok");
  const [left, waiting, begun] = [["Left."], ["Waiting.", "-"], ["Begun."]].map((args) =>
    user.start(["-p", ...args], { input: null }),
  );
  begun.child.stdin.write("EARLY ");
  expect(await left.done).toMatchObject({ code: 0, stderr: expect.stringContaining("silent for 3 seconds") });
  await sleep(300);
  for (const { child } of [waiting, begun]) child.stdin.end("LATE");
  await Promise.all([waiting.done, begun.done]);
  expect(prompts(user).sort()).toEqual(["Begun.\n\nEARLY LATE", "Left.", "Waiting.\n\nLATE"]);
});

test.runIf(process.platform === "linux")(
  "a shell's slow pipe is waited for, and one that a caller holds is not",
  async () => {
    const user = await machine(() => "ok");
    const shell = (script) =>
      promisify(execFile)("sh", ["-c", script, "sh", process.execPath, VIBE, "-p"], { cwd: user.cwd, env: user.env });
    const slowly = (log) => `{ until grep -qs . ${log}; do sleep 0.1; done; echo DIFF; }`;
    const [, , held] = await Promise.all([
      shell(`${slowly("a")} | "$@" Direct. 2>a`),
      shell(`${slowly("b")} | { "$@" Wrapped. 2>b; true; }`),
      shell('mkfifo pipe; exec 3<>pipe; ("$@" Held. <pipe 3>&-); true'),
    ]);
    expect(prompts(user).sort()).toEqual(["Direct.\n\nDIFF", "Held.", "Wrapped.\n\nDIFF"]);
    expect(user.read("work/a")).toMatch(/^Note: Waiting for standard input/);
    expect(held.stderr).toContain("silent for 3 seconds");
  },
);

test
  .runIf(process.platform === "linux")
  .each([
    '"$@" -p x >/dev/full',
    '"$@" -p x --output json >/dev/full',
    '"$@" -p x --output streaming >/dev/full',
    'trap "" XFSZ; ulimit -f 8; VIBE_SESSION_LOGGING__ENABLED=0 "$@" -p x >cut-short',
  ])("a result that cannot be written is an error: %s", async (script) => {
  const user = await machine(() => "word ".repeat(4000));
  const words = ["-c", `${script} </dev/null`, "sh", process.execPath, VIBE];
  await expect(promisify(execFile)("sh", words, { cwd: user.cwd, env: user.env })).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^Error: Cannot write to standard output: E(NOSPC|FBIG).*\n$/),
  });
});

test.each([
  ["--disabled-tools", "bash write_file", "with commas between"],
  ["--enabled-tools", "read_file grep", "with commas between"],
  ["--disabled-tools", "Bash(touch *)", "[tools.bash] denylist"],
  ["--disabled-tools", "shell", 'Did you mean "bash"'],
  ["--disabled-tools", "Write", 'Did you mean "write_file"'],
])("%s %j, which would match no tool, is refused", async (flag, pattern, remedy) => {
  const user = await machine();
  expect(await user.vibe(["-p", "x", flag, pattern])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(remedy),
  });
});

test.each([
  [" M a.txt\nM  b.txt\n", " M a.txt\nM  b.txt"],
  ["\n-a\n+a\r\n\n", "-a\n+a\r"],
])("the piped text %j keeps its indent and its line endings", async (input, sent) => {
  const user = await machine(["ok"]);
  await user.vibe(["-p", "Review."], { input });
  expect(prompts(user)).toEqual([`Review.\n\n${sent}`]);
});

test("a key in the prompt is not sent, stored or exported", async () => {
  const user = await machine(["ok"], { "home/.env": "OTHER_KEY=other-0123456789" });
  const input = `${user.env.MISTRAL_API_KEY} other-0123456789`;
  const env = { VIBE_PROVIDERS: '[{"name":"o","api_base":"http://127.0.0.1:1","api_key_env_var":"OTHER_KEY"}]' };
  await user.vibe(["-p", "Why?", "--output-dir", "out"], { input, env });
  expect(prompts(user)).toEqual(["Why?\n\n[MISTRAL_API_KEY] [OTHER_KEY]"]);
  const journal = readdirSync(`${user.home}/vibe-sdk/sessions`).find((name) => name.endsWith(".jsonl"));
  for (const path of ["work/out/session/history.json", `home/vibe-sdk/sessions/${journal}`])
    expect(user.read(path)).not.toContain("-0123456789");
});

test("one stray byte leaves the rest of AGENTS.md as it is", async () => {
  const text = Buffer.concat([Buffer.from("Règle\n"), Buffer.from("caf\xe9", "latin1")]);
  const user = await machine(["ok"], { "home/AGENTS.md": text });
  await user.vibe(["-p", "x"]);
  expect(user.system()).toContain("Règle\ncafé");
});

test("UTF-8 that is cut inside a character loses only that character", async () => {
  const user = await machine(() => "ok");
  const bytes = Buffer.from("数据库连接");
  for (const input of [bytes.subarray(0, 5), bytes.subarray(2, 13)]) await user.vibe(["-p"], { input });
  expect(prompts(user)).toEqual(["数\uFFFD", "\uFFFD据库连\uFFFD"]);
});

test("a pipe may mix encodings or be UTF-16, and binary data is refused", async () => {
  const user = await machine(() => "ok");
  const mixed = Buffer.concat([Buffer.from("-café ✓\n"), Buffer.from("+caf\xe9 \x80\n", "latin1")]);
  expect((await user.vibe(["-p"], { input: mixed })).stderr).toContain("had to be guessed: 1");
  await user.vibe(["-p"], { input: utf16("café\n✓") });
  await user.vibe(["-p"], { input: Buffer.from("\x84Fu\xdf\x93", "latin1") });
  expect(prompts(user)).toEqual(["-café ✓\n+café €", "café\n✓", "„Fuß“"]);
  expect(await user.vibe(["-p", "x"], { input: "a\n\0" })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("standard input:2: This is not UTF-8 text: it has a NUL byte"),
  });
});

test.each([
  [utf16("MISTRAL_API_KEY=a-key\n"), "a-key"],
  ["MISTRAL_API_KEY=a#b # mine", "a#b"],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the syntax of the file.
  ['PART=a\nMISTRAL_API_KEY="${PART}-${UNSET:-b}"', "a-b"],
  ['NOTE="say \\"hi\\"\nMISTRAL_API_KEY=no"\nMISTRAL_API_KEY=\'yes\'', "yes"],
  [Buffer.from("# cl\xe9\r\nMISTRAL_API_KEY=a-key", "latin1"), "a-key"],
  ["set MISTRAL_API_KEY=a-key", "a-key"],
  ['$env:MISTRAL_API_KEY = "a-key"', "a-key"],
  ["MISTRAL_API_KEY=“a-key”", "a-key"],
])("the .env of case %# gives its key", async (content, key) => {
  const user = await machine(["ok"], { "home/.env": content });
  expect(await user.vibe(["-p", "x"], { env: { MISTRAL_API_KEY: "" } })).toMatchObject({ code: 0, stderr: "" });
  expect(user.server.requests[0].headers.authorization).toBe(`Bearer ${key}`);
});

test("instructions and comments may be in Windows-1252, and a setting may not", async () => {
  const ansi = (text) => Buffer.from(text, "latin1");
  const user = await machine(["ok"], { "home/AGENTS.md": ansi("\x93caf\xe9\x94"), "home/config.toml": ansi("# \xe9") });
  await user.vibe(["-p", "x"]);
  expect(user.system()).toContain("“café”");
  const other = await machine([], { "home/config.toml": ansi('skill_paths = ["caf\xe9"]') });
  expect((await other.vibe(["-p", "x"])).stderr).toContain("config.toml:1: This is not UTF-8");
});

test("a configuration in UTF-16 is read, and a subagent that cannot be set up is only a warning", async () => {
  const user = await machine(["ok"], {
    "home/config.toml": utf16('disabled_tools = ["bash"]\n'),
    "home/.env/pyvenv.cfg": "",
    "home/agents/lost.toml": 'agent_type = "subagent"\nsystem_prompt_id = "gone"',
    "home/agents/found.TOML": 'agent_type = "subagent"',
  });
  const { code, stderr } = await user.vibe(["-p", "x"]);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/^Warning: The subagent "lost" .* no prompt "gone".*\n$/)]);
  expect(user.tools().filter((name) => /^(bash|lost|found)$/.test(name))).toEqual(["found"]);
});

test.each([
  ['skill_paths = ["C:\\Users\\me"]', "Windows path in single quotes"],
  ["active_model = “local”", "curly quotes"],
  ['active_model =\u00a0"local"', "no-break"],
])("the cause of the bad line %s is named", async (line, cause) => {
  const user = await machine([], { "home/config.toml": line });
  expect((await user.vibe(["-p", "x"])).stderr).toMatch(new RegExp(`config.toml:1: .*${cause}`));
});

test("the files of config.d lie beneath config.toml, in the order of their names", async () => {
  const user = await machine(["ok"], {
    "home/config.d/1.toml": 'active_model = "mistral-5-nano"\ndisabled_tools = ["bash"]',
    "home/config.d/2.toml": 'active_model = "mistral-5-flash"\n[models.mistral-5-flash]\nthinking = "low"',
    "home/config.d/.3.toml": "an editor's draft",
    "home/config.toml": 'enable_user_hints = false\n[[models]]\nalias = "mistral-5-flash"\nthinking = "max"',
  });
  expect(await user.vibe(["-p", "x"])).toMatchObject({ code: 0, stderr: "" });
  expect(user.body(0)).toMatchObject({ model: "mistral-5-flash", reasoning_effort: "max" });
  expect(user.tools()).not.toContain("bash");
});

test("what the original saved in allowlist_extra is allowed, as is the allowlist", async () => {
  const user = await machine([call("bash", { command: "touch a && mkdir b" }), "ok"], {
    "home/config.toml": '[tools.bash]\nallowlist = ["touch"]\nallowlist_extra = ["mkdir"]',
  });
  expect(await user.vibe(["-p", "x", "--agent", "ask"])).toMatchObject({ code: 0, stderr: "" });
  expect(readdirSync(user.cwd)).toEqual(["a", "b"]);
});

test.each([
  ["home/.env.txt", "A=1", "rename it .env"],
  ["home/AGENTS.md.txt", "Be brief.", "rename it AGENTS.md"],
  [
    "home/config.toml",
    '[[models]]\nname = "a"\nmax_tokens = 5',
    'config.toml:3: The key "models.max_tokens" is unknown',
  ],
  ["home/config.toml", "[session_logging]\napi_timeout = 5", "Move api_timeout above"],
  ["home/config.toml", '[session_logging]\ndefault_agent = "auto-approve"', "Move default_agent above"],
  ["home/agents/a.toml", 'llm = "a"', 'a.toml:1: The key "llm" is unknown'],
  ["home/hooks.toml", '[[hooks]]\nname = "a"\ntype = "SessionStart"\ncommand = "true"', 'The hook "a" will not run'],
  ["home/config.toml", 'disabled_tools = ["browser"]', 'There is no tool "browser"'],
  ["home/config.toml", 'enabled_tools = ["read_file grep"]', 'There is no tool "read_file grep"'],
])("%s, which would do nothing, is warned of", async (path, content, warning) => {
  const user = await machine(["ok"], { [path]: content });
  expect(await user.vibe(["-p", "x"])).toMatchObject({ code: 0, stderr: expect.stringContaining(warning) });
});
