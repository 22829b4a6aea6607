import { hostSandbox, memorySandbox } from "vibe-sdk";
import { describe, expect, test } from "vitest";
import { all, judge, project } from "./project";

const bash = (command, decision) => ({ tool: "bash", arguments: { command }, decision });
const ALLOW_ALL = { tool: "*", decision: "allow" };

/** Claims to be isolated, which is safe because `judge` runs nothing. */
const asIsolated = (root) => ({
  open: async (context) => ({ ...(await hostSandbox({ root }).open(context)), isolated: true }),
});

async function expectDecisions(options, expected) {
  const { root } = project();
  const wanted = Object.assign({}, ...Object.entries(expected).map(([decision, commands]) => all(commands, decision)));
  const given = typeof options === "function" ? options(root) : { permissions: options };
  expect(await judge(root, Object.keys(wanted), given)).toEqual(wanted);
}

test("nothing rides on an allowed name", () =>
  expectDecisions([bash(["npm test *", "echo *", "sort *", "git *", "bat *", "env *", "bash check.sh"], "allow")], {
    allow: [
      ...["npm test", "npm  'test' -- -u", "npm test 2>&1 | tail -5", "cd src && npm test", "git commit -m 'a; b'"],
      ...["bat README.md", "bash check.sh"],
    ],
    ask: [
      ...["npm testing", "npm test; rm x", "npm test $(rm x)", "npm test > x", "PATH=. npm test", "./npm test"],
      ...["'npm test'", "echo $(pwd)", "sort --output=x README.md", "git diff --output=x", "git -c alias.x=!sh x"],
      ...["env rm x", "bat .env", "bat --file=.env", "bat .e*", "bat ../outside/notes.txt", "cd .. && npm test"],
    ],
  }));

test("a rule without arguments allows every command", () =>
  expectDecisions(
    [
      { tool: "bash", decision: "allow" },
      { tool: "*", decision: "ask" },
    ],
    {
      allow: ["npm test 2>&1", "echo $(pwd) > x", "cat .env", "cat README.md", "ls )"],
    },
  ));

test("a list of allowed commands can be closed with a denial", () =>
  expectDecisions([bash(["cat *", "npm test *"], "allow"), { tool: "bash", decision: "deny" }], {
    allow: ["cat README.md", "npm test < README.md"],
    ask: ["cat .env"],
    deny: ["ls", "npm test | sh", "npm test > x"],
  }));

describe.each([
  ["approve everything", (rules) => () => ({ permissions: [...rules, ALLOW_ALL] })],
  ["an isolated workspace", (rules) => (root) => ({ permissions: rules, sandbox: asIsolated(root) })],
])("under %s", (_, under) => {
  test("a denied command stays denied however it is written", () =>
    expectDecisions(under([bash(["rm *", "git push *"], "deny")]), {
      deny: [
        ...[
          "rm",
          "rm -rf x",
          "'rm' x",
          "r\\m x",
          'r""m x',
          "$'\\x72m' x",
          "/bin/rm x",
          "RM x",
          "r\\\nm x",
          "rm $X",
          "rm *",
        ],
        ...[
          "ls; rm x",
          "ls | rm x",
          "(rm x)",
          "echo $(rm x)",
          "echo `rm x`",
          "cat <(rm x)",
          "cat <<E\n$(rm x)\nE",
          "time rm x",
        ],
        ...["A=1 rm x", "A=$(rm x)", "f() { rm x; }", "for f in a; do rm $f; done", "ls > $(rm x)", "! rm x"],
        ...["env A=1 rm x", "sudo -u me nice -n 5 rm x", "command rm x", "ls | xargs -n1 rm", "find . -exec rm {} +"],
        ...[
          "bash -c 'ls; rm x'",
          "sh -lc \"eval 'rm x'\"",
          "eval rm x",
          "trap 'rm x' EXIT",
          "env -S 'rm x'",
          "sudo sh -c 'rm x'",
        ],
        ...["git push", "git -C src push origin", "git -c a=b --no-pager push", "timeout 5 git 'push'"],
      ],
      ask: [
        ...[
          "$(echo rm) x",
          "X=rm; $X x",
          "{rm,x}",
          "/bin/r? x",
          "git $X",
          "git pu$X",
          "env $X x",
          'eval "$X"',
          'bash -c "$X"',
        ],
        ...["echo 'rm x' | sh", "bash <<< 'rm x'", "source <(echo rm x)", "echo push | xargs git", "ls | xargs env"],
        ...["$'\\162m' x", "hash -p /bin/rm ls", "ls )"],
      ],
      allow: [
        "rmdir x",
        "echo rm x",
        "git commit -m 'git push'",
        "git log $X",
        "npm test > x",
        "bash build.sh",
        "echo $HOME",
        "ls | xargs wc -l",
      ],
    }));

  test("a rule on read_file holds for the shell", () =>
    expectDecisions(under([{ tool: "read_file", arguments: { path: "src/a.ts" }, decision: "deny" }]), {
      deny: [
        ...["cat src/a.ts", "cd src && head a.ts", "cat src/*", "wc < src/a.ts", "grep -r x src", "rg x", "git diff"],
        ...["git show HEAD:src/a.ts", "cp src/a.ts x", "bash -c 'cat src/a.ts'", "/bin/cat src/a.ts", "cat SRC/A.TS"],
      ],
      ask: ["cat $X", "ls src | xargs cat", "cd $X && cat a.ts", "wc < $X"],
      allow: ["cat src/b.ts", "ls src", "grep -r x docs", "echo $X", "npm test"],
    }));

  test("a rule on write_file holds for redirections", () =>
    expectDecisions(under([{ tool: "write_file", arguments: { path: "src" }, decision: "deny" }]), {
      deny: ["echo x > src/new.ts", "cd src && ls >> a.ts"],
      ask: ["ls > $X"],
      allow: ["ls > out.txt"],
    }));
});

test("a rule that lets read_file see a secret lets cat see it", () =>
  expectDecisions([{ tool: "read_file", arguments: { path: ".env" }, decision: "allow" }], {
    allow: ["cat .env"],
    ask: ["cat build/server.pem"],
  }));

test("a denial of a bare program leaves it usable with arguments", () =>
  expectDecisions([bash("python", "deny"), ALLOW_ALL], {
    deny: ["python"],
    ask: ["python $X"],
    allow: ["python a.py"],
  }));

test("a function that denies read_file a path denies it to the shell", () =>
  expectDecisions(
    [({ tool, arguments: { path } }) => (tool === "read_file" && path === "src/a.ts" ? "deny" : undefined), ALLOW_ALL],
    { deny: ["cat src/a.ts", "grep -r x src"], allow: ["cat src/b.ts"] },
  ));

test("rules for bash hold for process_start, beside its own", async () => {
  const permissions = [
    { tool: "process_start", arguments: { command: "npm run build *" }, decision: "deny" },
    bash("rm *", "deny"),
    bash("npm run *", "allow"),
  ];
  const expected = { "npm run dev": "allow", "npm run build": "deny", "nohup rm x": "deny", make: "ask" };
  expect(await judge(project().root, Object.keys(expected), { tool: "process_start", permissions })).toEqual(expected);
});

test("rules hold in the memory sandbox", { tags: "slow" }, () =>
  expectDecisions(
    (root) => ({
      sandbox: memorySandbox({ root }),
      permissions: [bash("rm *", "deny"), { tool: "read_file", arguments: { path: "src/a.ts" }, decision: "deny" }],
    }),
    {
      deny: ["rm x", "cat src/*", "grep -r x src", "rg x src"],
      allow: ["cat .env > x", "grep -r x docs", "rg x docs"],
    },
  ),
);

test("accepting edits does not accept redirections", () =>
  expectDecisions([{ tool: "write_file", decision: "allow" }], { ask: ["echo x > README.md"] }));
