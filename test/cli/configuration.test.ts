import { execSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { call } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { propertyRuns } from "../support/property";
import { calls, machine } from "../support/vibe";

const ask = ["-p", "x"];
const bash = (command) => ["bash", { command }];
const skill = (name) => `---\nname: ${name}\ndescription: About ${name}.\n---\nDo ${name}.`;
const write = (user, path, text) => writeFileSync(join(user.root, path), text);

describe("layers", () => {
  test("the home, the project, the environment and the profile each override the one before", async () => {
    const user = await machine(["ok"], {
      "home/config.toml": `active_model = "m"
disabled_tools = ["grep"]
theme = "dracula"
[[models]]
name = "mistral-large-4"
alias = "m"
provider = "mistral"
temperature = 0.1
top_p = 0.1
max_output_tokens = 100
thinking = "low"`,
      "work/.vibe/config.toml":
        'disabled_tools = ["EDIT"]\n[models.m]\ntemperature = 0.2\ntop_p = 0.2\nmax_output_tokens = 200',
      "home/agents/mine.toml":
        'instructions = "Be terse."\ndisabled_tools = ["file_system.bash"]\nmodels.m.max_output_tokens = 400',
    });
    const env = { vibe_models__m__top_p: "0.3", VIBE_MODELS__M__MAX_OUTPUT_TOKENS: "300", VIBE_ACTIVE_MODEL: "" };
    expect(await user.vibe([...ask, "--trust", "--agent", "mine"], { env })).toMatchObject({ code: 0, stderr: "" });
    expect(user.body(0)).toMatchObject({ reasoning_effort: "low", temperature: 0.2, top_p: 0.3, max_tokens: 400 });
    expect(user.system()).toContain("Be terse.");
    expect(user.tools().filter((name) => /grep|search_replace|bash|process|glob/.test(name))).toEqual(["glob"]);
  });

  test("a later layer's denials add to an earlier one's", { tags: "slow" }, async () => {
    const step = calls(bash("touch a"), bash("mkdir b"), ["read_file", { path: "hr/p.csv" }]);
    const user = await machine([step, "ok"], {
      "home/config.toml":
        'disabled_skills = ["one"]\ntools.bash.denylist = ["touch"]\ntools.read.denylist = ["*/hr/*"]',
      "work/.vibe/config.toml": 'disabled_skills = ["two"]\ntools.bash.denylist = ["mkdir"]',
      "home/agents/mine.toml": 'tools.read_file.denylist = ["*.lock"]',
      "home/skills/one/SKILL.md": skill("one"),
      "work/hr/p.csv": "private",
    });
    await user.vibe([...ask, "--trust", "--yolo", "--agent", "mine"]);
    expect(user.results()).toEqual(Array(3).fill(expect.stringContaining("The configuration forbids it.")));
    expect(user.system()).not.toContain("About one");
  });

  test("what the original has in its tables, and its names for tools, give no warning", async () => {
    const user = await machine(["ok"], {
      "home/config.toml": `strict_config = true
disabled_tools = ["cron", "web_search", "ask_user_question", "off_search"]
providers = [{ name = "p", api_base = "http://127.0.0.1:1", reasoning_field_name = "r", region = "", extra_headers.active_model = "a" }]
models = [{ name = "m", provider = "p", supports_images = true, auto_compact_threshold = 9 }]
mcp_servers = [{ name = "off", transport = "stdio", command = "a", disabled = true, disabled_tools = ["b"], prompt = "c", env = { tools = "d", default_agent = "build" } }]
connectors = [{ name = "c", disabled_tools = ["a"] }]
session_logging.session_prefix = "session"
tools.git_bash.denylist = ["vim"]`,
      "home/agents/mine.toml": 'display_name = "Mine"\nsafety = "safe"',
      "home/hooks.toml": '[[hooks]]\nname = "a"\ntype = "post_tool"\ncommand = "true"\ndescription = "b"',
    });
    expect(await user.vibe(ask)).toMatchObject({ code: 0, stderr: "" });
  });

  test("files saved on Windows work, and a key comes from .env only if the environment has none", async () => {
    const user = await machine(["1", "2"], {}, { lenient: true });
    const windows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;
    const provider = `[[providers]]\nname = "p"\napi_base = "${user.server.url}"\napi_key_env_var = "P_KEY"`;
    write(user, "home/config.toml", windows(`active_model = "q"\n${provider}\n[[models]]\nname = "q"\nprovider = "p"`));
    write(user, "home/.env", windows("# keys\n  \nexport P_KEY='from-file' # mine\n"));
    await user.vibe(ask);
    await user.vibe(ask, { env: { P_KEY: "from-env" } });
    expect(user.server.requests.map(({ headers }) => headers.authorization)).toEqual([
      "Bearer from-file",
      "Bearer from-env",
    ]);
  });

  test("a missing key is looked for in the keyring, and then reported", async () => {
    const keyring = '#!/bin/sh\ncase "$*" in *ai.mistral.vibe*P_KEY) echo from-keyring;; *) exit 1;; esac';
    const user = await machine(
      ["ok"],
      { "bin/secret-tool": keyring, "bin/security": keyring },
      { apiKey: "from-keyring" },
    );
    for (const name of ["secret-tool", "security"]) chmodSync(join(user.root, "bin", name), 0o755);
    const using = (variable) => ({
      env: {
        VIBE_PROVIDERS: JSON.stringify([{ name: "mistral", api_base: user.server.url, api_key_env_var: variable }]),
      },
    });
    await user.vibe(ask, using("P_KEY"));
    expect(user.server.requests[0].headers.authorization).toBe("Bearer from-keyring");
    expect(await user.vibe(["--list-models"], using("P_KEY"))).toMatchObject({ code: 0, stderr: "" });
    expect((await user.vibe(ask, using("Q_KEY"))).stderr).toMatch(
      /^Error: Missing Q_KEY environment variable for mistral/,
    );
  });

  test("a provider that names no key gets none", async () => {
    const user = await machine(["ok"]);
    write(
      user,
      "home/config.toml",
      `[[providers]]\nname = "mistral"\nbackend = "mistral"\napi_base = "${user.server.url}"`,
    );
    await user.vibe(ask);
    expect(user.server.requests[0].headers.authorization).toBeUndefined();
  });
});

describe("bad files", () => {
  test.each([
    ["config.toml", 'a = 1\nheaders = { key = "SECRET" \n', /config\.toml:\d: /],
    [
      "config.toml",
      '[[models]]\nname = "a"\n\n[[models]]\nname = "b"\ninput_price = "1,5"',
      /:6: models\.input_price must be a number/,
    ],
    ["config.toml", '\n[[providers]]\nname = "a"', /:2: providers\.api_base is missing/],
    ["config.toml", '[tools.bash]\npermission = "alwys"', /:2: .*must be one of always, ask, never/],
    ["config.toml", "strict_config = true\ncolour = 1", /:2: The key "colour" is unknown/],
    ["config.toml", '\ndisabled_tool = ["bash"]', /:2: disabled_tool must be spelled disabled_tools/],
    ["config.toml", '[tools.bash]\ndenylst = ["rm"]', /:2: tools\.bash\.denylst must be spelled denylist/],
    ["agents/accept-edits.toml", 'Disabled_Tools = ["bash"]', /:1: Disabled_Tools must be spelled disabled_tools/],
    ["config.toml", '[[tools.bash]]\npermission = "never"', /:1: tools\.bash must be a table/],
    ["hooks.toml", '[[hook]]\nname = "a"', /hooks\.toml:1: hook must be spelled hooks/],
    ["config.toml", 'disabled_tools = ["bsh"]', /no tool "bsh".*Did you mean "bash"/],
    ["config.toml", 'tools.bsh.permission = "never"', /"bsh".*Did you mean "bash"/],
    ["hooks.toml", '[[hooks]]\nname = "a"\ntype = "pre_tool"\nmatch = "edti"\ncommand = "false"', /mean "edit"/],
    ["config.toml", '[[models]]\nname = "a"\nactive_model = "a"', /:3: .*Move active_model above the file's first/],
    ["config.toml", '[tools.grep]\ndisabled_tools = ["bash"]', /:2: .*Move disabled_tools above/],
    ["config.toml", '[project_context]\ntools.bash.denylist = ["rm"]', /:2: .*Move tools above/],
    ["agents/accept-edits.toml", "[tools.grep]\nenable_mcp = false", /:2: .*Move enable_mcp above/],
    ["config.toml", '[tools.bash]\ndeny = ["rm"]', /:2: The key "tools.bash.deny" is unknown, so it guards nothing/],
    ["config.toml", '[[hooks]]\nname = "a"', /:1: The key "hooks" is unknown.*hooks\.toml/],
    ["config.toml", 'disabled_tools = ["bash, grep"]', /no tool "bash, grep"/],
    ["config.toml", 'tools.shell.denylist = ["rm"]', /no tool "shell".*Did you mean "bash"/],
    ["hooks.toml", '[[hooks]]\nname = "a"\ntype = "pre_tool"\nmatch = "Edit|Write"\ncommand = "false"', /re:REGEX/],
    ["hooks.toml", '[[hooks]]\nname = "a"\ntype = "PreToolUse"\ncommand = "false"', /:3: The hook "a" will not run/],
    ["config.toml", Buffer.from("a = 1", "utf16le"), /config\.toml:1: This is not UTF-8/],
    ["config.toml", 'default_agent = "auto-approve"\nenable_auto_approve = false', /enable_auto_approve/],
    ["hooks.toml", '[[hooks]]\nname = "a"\ntype = "pre_tool"', /hooks\.toml:1: hooks\.command is missing/],
    ["trusted_folders.toml", 'trusted = "/a"', /trusted_folders\.toml:1: trusted must be a list/],
  ])("%s, case %#", async (name, content, message) => {
    const user = await machine([], { [`home/${name}`]: content });
    const run = await user.vibe(ask);
    expect(run).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(message) });
    expect(run.stderr).not.toContain("SECRET");
  });

  test("the line is right whatever comes before it", async () => {
    const user = await machine();
    const filler = fc.constantFrom(
      "",
      "# api_timeout = 1",
      "k# = [\n1,\n2]",
      'k# = """\napi_timeout = 2\n"""',
      "k# = 1",
    );
    const property = fc.asyncProperty(fc.array(filler), fc.array(filler), async (before, after) => {
      const statements = [...before, 'api_timeout = [\n"soon"]', ...after].map((text, n) =>
        text.replace("k#", `k${n}`),
      );
      write(user, "home/config.toml", statements.join("\n"));
      const line = [...before, ""].join("\n").split("\n").length;
      expect((await user.vibe(ask)).stderr).toContain(`config.toml:${line}: api_timeout must be a number`);
    });
    await fc.assert(property, propertyRuns(8));
  });

  test("what can be done without is a warning", async () => {
    const user = await machine(["ok"], {
      "home/config.toml": 'active_model = "gone"\ndefault_agent = "lean"\ncolour = 1\ntools.bash.colour = 1',
      "home/.env": 'A="two\nlines"\npasted-key',

      "home/agents/broken.toml": "a = =",
      "home/skills/bad/SKILL.md": "---\nname: [\n---\n",
    });
    const { code, stderr } = await user.vibe(ask);
    expect(code).toBe(0);
    for (const problem of [
      "config.toml:3",
      "config.toml:4",
      ".env:3",
      '"gone" is unknown',
      "broken.toml:1",
      "SKILL.md",
    ])
      expect(stderr).toContain(problem);
  });
});

describe("trust", () => {
  const project = {
    "work/AGENTS.md": "PROJECT RULES",
    "work/.vibe/config.toml": '[[mcp_servers]]\nname = "s"\ntransport = "stdio"\ncommand = "touch server-ran"',
    "work/.vibe/hooks.toml": '[[hooks]]\nname = "h"\ntype = "post_agent"\ncommand = "touch hook-ran"',
    "work/.vibe/prompts/cli.md": "PROJECT PROMPT",
    "work/.vibe/agents/auditor.toml": 'agent_type = "subagent"',
    "work/.agents/skills/deploy/SKILL.md": skill("deploy"),
  };
  const effects = (user) => [
    ...["server-ran", "hook-ran"].map((name) => existsSync(join(user.cwd, name))),
    ...["PROJECT RULES", "PROJECT PROMPT", "deploy", "auditor"].map((text) =>
      user.server.requests[0].raw.includes(text),
    ),
  ];

  test.each([
    ["an unlisted folder", "", [], false],
    ["an untrusted folder in a trusted one", 'trusted = ["~"]\nuntrusted = ["~/work"]', [], false],
    ["a folder whose name extends a trusted one's", 'trusted = ["~/wo"]', [], false],
    ["a folder in a trusted one", 'trusted = ["~"]', [], true],
    ["--trust", "", ["--trust"], true],
  ])("%s", async (_, lists, flags, trusted) => {
    const user = await machine(["ok"], { ...project, "wo/a": "", "home/trusted_folders.toml": lists });
    const { stdout, stderr } = await user.vibe([...ask, ...flags]);
    expect(stdout).toBe("ok\n");
    expect(effects(user)).toEqual(Array(6).fill(trusted));
    expect(stderr.includes("is not trusted")).toBe(!trusted);
    expect(stderr.includes('The MCP server "s" is unavailable')).toBe(trusted);
    expect(user.read("home/trusted_folders.toml")).toBe(lists);
  });

  test.each([
    ["--trust", "", ["--trust"], false],
    ["the top listed", 'trusted = ["~/work"]', [], true],
    ["--trust, and a parent listed as untrusted", 'untrusted = ["~"]', ["--trust"], false],
    ["both folders listed", 'trusted = ["~/work/app", "~/work"]', [], true],
    ["no trust", "", [], false],
    ["only the subfolder listed", 'trusted = ["~/work/app"]', [], false],
    ["--trust, and the top listed as untrusted", 'untrusted = ["~/work"]', ["--trust"], false],
  ])("in a subfolder, the repository's files are used or named: %s", async (_, lists, flags, used) => {
    const user = await machine(["ok"], {
      "home/trusted_folders.toml": lists,
      "work/.git/HEAD": "",
      "work/.vibe/config.toml": 'disabled_tools = ["bash"]',
      "work/AGENTS.md": "PROJECT RULES",
      "work/app/a": "",
    });
    const { stderr } = await user.vibe([...ask, "--workdir", "app", ...flags]);
    expect([user.system().includes("PROJECT RULES"), !user.tools().includes("bash")]).toEqual([used, used]);
    expect(stderr).toMatch(
      used ? /^$/ : /^Warning: .*\(\.\.\/\.vibe\/, \.\.\/AGENTS\.md\) is ignored.*folders\.toml\.\n$/,
    );
  });

  test("--trust in a subfolder's worktree does not reach the top", { tags: "slow" }, async () => {
    const user = await machine(["ok"], { "work/AGENTS.md": "PROJECT RULES", "work/app/AGENTS.md": "APP RULES" });
    const commit = "git init && git add -A && git -c user.name=a -c user.email=a@example.com commit -m a";
    execSync(commit, { cwd: user.cwd, stdio: "ignore" });
    await user.vibe([...ask, "--workdir", "app", "--trust", "--worktree"]);
    expect(user.system().match(/\w+ RULES/g)).toEqual(["APP RULES"]);
  });

  test("a repository that is the user's whole home gives no warning", async () => {
    const user = await machine(["ok"], { ".git/HEAD": "", "AGENTS.md": "ABOVE" });
    expect((await user.vibe([...ask, "--trust"])).stderr).toBe("");
    expect(user.system()).not.toContain("ABOVE");
  });

  test("an untrusted folder gives no profile through a relative agent_paths", async () => {
    const user = await machine(["ok"], {
      "home/config.toml": 'agent_paths = ["agents"]',
      "work/agents/accept-edits.toml": 'instructions = "PLANTED"',
    });
    await user.vibe(ask);
    expect(user.system()).not.toContain("PLANTED");
  });

  test("no AGENTS.md comes from an untrusted subfolder, or through a link to a private file", async () => {
    const reads = ["downloads/a", "linked/a"].map((path) => ["read_file", { path }]);
    const user = await machine([calls(...reads), "ok"], {
      "home/trusted_folders.toml": 'trusted = ["~/work"]\nuntrusted = ["~/work/downloads"]',
      "work/downloads/AGENTS.md": "HIDDEN",
      "work/downloads/a": "text",
      "work/linked/a": "text",
      private: "HIDDEN",
    });
    symlinkSync("../../private", join(user.cwd, "linked/AGENTS.md"));
    await user.vibe(ask);
    expect(user.results()).toEqual(Array(2).fill(expect.stringContaining("text")));
    expect(user.server.requests[1].raw).not.toContain("HIDDEN");
    expect((await user.vibe([...ask, "--workdir", "linked"])).stderr).toMatch(/^Error: .*AGENTS.md links to/);
  });

  test("AGENTS.md runs from the home to the working folder, and a deeper one comes once with a read", async () => {
    const read = call("read_file", { path: "deep/a.txt" });
    const user = await machine([read, read, "ok"], {
      "home/trusted_folders.toml": 'trusted = ["~/work"]',
      "AGENTS.md": "ABOVE",
      "home/AGENTS.md": "FIRST",
      "work/AGENTS.md": "SECOND",
      "work/app/AGENTS.md": "THIRD",
      "work/app/deep/AGENTS.md": "DEEP",
      "work/app/deep/a.txt": "text",
    });
    await user.vibe([...ask, "--workdir", "app"]);
    expect(user.system().match(/ABOVE|FIRST|SECOND|THIRD|DEEP/g)).toEqual(["FIRST", "SECOND", "THIRD"]);
    expect(user.results().map((result) => result.includes("DEEP"))).toEqual([true, false]);
  });

  test("a deeper AGENTS.md comes once to each agent", async () => {
    const read = ["read_file", { path: "deep/a.txt" }];
    const script = [call("explore", { task: "Look" }), calls(read), "Seen", calls(read, read), "ok"];
    const user = await machine(script, { "work/deep/AGENTS.md": "DEEP", "work/deep/a.txt": "text" });
    await user.vibe([...ask, "--trust"]);
    expect([2, 4].map((request) => user.results(request).join().match(/DEEP/g)?.length)).toEqual([1, 1]);
  });
});

describe("tools", () => {
  test("lists and permissions decide, and a denial outlasts --auto-approve", { tags: "slow" }, async () => {
    const step = calls(
      bash("truncate -s 0 allowed"),
      bash("truncate -s 0 chained && cp a.txt asked"),
      bash("cp a.txt asked"),
      bash("truncate -s 0 denied"),
      ["search_replace", { file_path: "a.txt", content: [{ old_str: "a", new_str: "b" }] }],
      ["read_file", { path: "x/private/deep/b.txt" }],
    );
    const user = await machine([step, "1", step, "2"], {
      "home/config.toml": `[tools.bash]
permission = "ask"
allowlist = ["truncate"]
denylist = ["truncate -s 0 denied"]
[tools.edit]
permission = "never"
[tools.read]
permission = "always"
denylist = ["*/private/*"]`,
      "work/a.txt": "a",
      "work/x/private/deep/b.txt": "b",
    });
    const denied = () => user.results().map((result) => result.includes("Permission denied"));
    await user.vibe(ask);
    expect(denied()).toEqual([false, true, true, true, true, true]);
    await user.vibe([...ask, "--auto-approve"]);
    expect(denied()).toEqual([false, false, false, true, true, true]);
  });

  test("the defaults that the original writes into its file open nothing up", async () => {
    const step = calls(
      bash("ls"),
      bash("find . -delete"),
      bash("find . -exec touch x ;"),
      bash("echo x > a.txt"),
      bash("cat ../outside.txt"),
      bash("cat .env"),
      bash("git diff --output=a.txt"),
      ["read_file", { path: "../outside.txt" }],
      ["write_file", { path: "../new.txt", content: "x" }],
    );
    const user = await machine([step, call("explore", { task: "Look." }), "Found.", "ok"], {
      "home/config.toml": `[tools]
bash = { permission = "ask", allowlist = ["ls", "find", "echo", "cat", "git diff"], max_output_bytes = 16000 }
read_file = { permission = "always", allowlist = [], sensitive_patterns = ["**/.env"] }
write_file = { permission = "always" }
task = { permission = "ask", allowlist = ["explore"] }`,
      "work/a.txt": "a",
      "work/.env": "A=1",
      "outside.txt": "private",
    });
    expect((await user.vibe([...ask, "--agent", "ask"])).stderr).not.toContain("config.toml");
    const ran = user.results().flatMap((result, index) => (result.includes("Permission denied") ? [] : index));
    expect(ran).toEqual([0, 9]);
  });

  test("a path that is denied to one way of changing a file is denied to the other", async () => {
    const edit = ["search_replace", { file_path: "a.lock", content: [{ old_str: "a", new_str: "b" }] }];
    const user = await machine([calls(edit, ["write_file", { path: "b.gen", content: "b" }]), "ok"], {
      "home/config.toml": 'tools.write_file.denylist = ["*.lock"]\ntools.edit.denylist = ["*.gen"]',
      "work/a.lock": "a",
    });
    await user.vibe(ask);
    expect(user.results()).toEqual(Array(2).fill(expect.stringContaining("The configuration forbids it.")));
  });

  test("commands see VIBE_SESSION and no provider's key", async () => {
    const user = await machine([calls(bash("env")), "ok"], {
      "home/config.toml":
        '[[providers]]\nname = "other"\napi_base = "http://127.0.0.1:1/v1"\napi_key_env_var = "OTHER"',
      "home/.env": "OTHER=unused-but-secret",
    });
    await user.vibe([...ask, "--yolo"]);
    expect(user.results()[0]).toContain("VIBE_SESSION=1");
    expect(user.results()[0]).not.toMatch(/OTHER|MISTRAL_API_KEY/);
  });

  test("a server's tools are named server_tool, filtered, and ask unless allowed", { tags: "slow" }, async () => {
    const server = resolve("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    const user = await machine([calls(["demo_echo", { message: "hi" }], ["demo_get-sum", { a: 1, b: 2 }]), "ok"], {
      "home/config.toml": `[[mcp_servers]]
name = "demo"
transport = "stdio"
command = '"${process.execPath}" "${server}"'
args = ["stdio"]
startup_timeout_sec = 50
[tools.demo_echo]
permission = "always"`,
    });
    await user.vibe([...ask, "--enabled-tools", "mcp_demo.echo", "--enabled-tools", "re:DEMO_get-s.m"]);
    expect(user.tools().sort()).toEqual(["demo_echo", "demo_get-sum"]);
    expect(user.results()).toEqual([expect.stringContaining("Echo: hi"), expect.stringContaining("Permission denied")]);
  });

  test("an HTTP server gets its own key and headers", async () => {
    const server = createServer((_, response) => response.writeHead(401).end()).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const request = once(server, "request");
    const user = await machine(["ok"], {
      "home/.env": "TEAM_TOKEN=abc",
      "home/config.toml": `[[mcp_servers]]
name = "team"
transport = "streamable-http"
url = "http://127.0.0.1:${server.address().port}/mcp"
auth = { type = "static", api_key_env = "TEAM_TOKEN", headers = { X-Client = "vibe" } }`,
    });
    expect(await user.vibe(ask)).toMatchObject({ stdout: "ok\n", stderr: expect.stringMatching(/"team".*401/) });
    expect((await request)[0].headers).toMatchObject({ authorization: "Bearer abc", "x-client": "vibe" });
  });

  test("skills come from every folder, less the disabled ones", async () => {
    const user = await machine([call("skill", { name: "custom" }), "ok"], {
      "home/config.toml": 'skill_paths = ["~/more"]\ndisabled_skills = ["off-*"]',
      "more/custom/SKILL.md": skill("custom"),
      "home/skills/mine/SKILL.md": skill("mine"),
      "home/skills/off-duty/SKILL.md": skill("off-duty"),
      ".agents/skills/shared/SKILL.md": skill("shared"),
    });
    await user.vibe(ask);
    expect(
      user
        .system()
        .match(/(?<=About )[\w-]+/g)
        .sort(),
    ).toEqual(["custom", "mine", "shared"]);
    expect(user.results()[0]).toContain("Do custom.");
  });

  test("never holds against the allowlist of bash, while a file tool's list makes exceptions", async () => {
    const step = calls(
      bash("truncate -s 0 ran"),
      ["write_file", { path: "plans/a.md", content: "" }],
      ["write_file", { path: "b", content: "" }],
    );
    const user = await machine([step, "ok"], {
      "home/config.toml": `[tools]
bash = { permission = "never", allowlist = ["truncate"] }
write_file = { permission = "never", allowlist = ["plans/*"] }`,
    });
    await user.vibe(ask);
    expect(user.results().map((result) => result.includes("Permission denied"))).toEqual([true, false, true]);
  });

  test("accept-edits stops short of a hook's script and of a home in the workspace", async () => {
    const paths = ["guard.sh", "settings/config.toml", "a.txt"];
    const user = await machine(
      [calls(...paths.map((path) => ["write_file", { path, content: "", overwrite: true }])), "ok"],
      {
        "work/settings/hooks.toml": '[[hooks]]\nname = "g"\ntype = "post_agent"\ncommand = "sh -e guard.sh"',
        "work/guard.sh": "true",
      },
    );
    await user.vibe(ask, { env: { VIBE_HOME: join(user.cwd, "settings") } });
    expect(user.results().map((result) => result.includes("Permission denied"))).toEqual([true, true, false]);
  });

  test("task stands for every subagent", async () => {
    const user = await machine(["ok", call("fixer", { task: "Fix." }), "ok"], {
      "home/agents/fixer.toml": 'agent_type = "subagent"',
      "home/config.toml": 'tools.task.denylist = ["fix*"]',
    });
    await user.vibe([...ask, "--disabled-tools", "task"]);
    expect(JSON.stringify(user.body(0).tools)).not.toMatch(/fixer|explore/);
    await user.vibe(ask);
    expect(user.results()).toEqual([expect.stringContaining("Permission denied")]);
  });

  test("a subagent's calls get the stricter of its own rules and its parent's", async () => {
    const step = calls(
      bash("truncate -s 0 ran"),
      ["write_file", { path: "a", content: "" }],
      ["write_file", { path: "b", content: "" }],
    );
    const user = await machine([call("fixer", { task: "Fix." }), step, "Fixed.", "ok"], {
      "home/agents/fixer.toml":
        'agent_type = "subagent"\ntools = { bash.permission = "always", write_file.denylist = ["b"] }',
    });
    await user.vibe([...ask, "--enabled-tools", "re:task|bash|write_file"]);
    expect(user.tools(1).sort()).toEqual(["bash", "write_file"]);
    expect(user.results(2).map((result) => result.includes("Permission denied"))).toEqual([true, false, true]);
  });

  test("a subagent has no tool that its parent lacks", async () => {
    const user = await machine([call("explore", { task: "Look." }), "Found.", "Done."]);
    await user.vibe([...ask, "--disabled-tools", "todo, grep"]);
    expect(user.tools(1).sort()).toEqual(["glob", "read_file"]);
    expect(user.results()).toEqual(["Found."]);
  });
});
