import { Agent, approvalChoices, fileStore, hostSandbox } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../support/scratch";
import { runCall, runCalls } from "../support/tool-calls";
import { all, attempt, judge, project } from "./project";

const SIMILAR = { decision: "allow", scope: "session", similar: true };
const CHECKS = "the project's tests, linters and build tools";
const NPM = "managing npm dependencies";
const saved = (...patterns) => ({ list: () => patterns, add: (more) => void patterns.push(...more) });
const heredoc = (text) => `git commit -m "$(cat <<'EOF'\n${text}\nEOF\n)"`;

async function expectUnder(options, { allow = [], ask = [], deny = [] }) {
  const wanted = { ...all(allow, "allow"), ...all(ask, "ask"), ...all(deny, "deny") };
  expect(await judge(project().root, Object.keys(wanted), options)).toEqual(wanted);
}

test("an approver is offered a prefix only where the rest cannot change the job", async () => {
  const offers = {
    "node --test test/a.js": CHECKS,
    "cd src && CI=1 timeout 60 npm run lint -- --fix 2>&1 | tail": CHECKS,
    "npm install && npx vitest run": `${NPM} ¦ npx vitest *`,
    ".venv/bin/python -m pytest -x": CHECKS,
    "CI=1 PYTHONPATH='src' pytest": `PYTHONPATH=src with ${CHECKS}`,
    "pip install -r requirements.txt": "pip install|list|show|freeze *",
    "python3 tools/make.py a": "python3 tools/make.py *",
    "git add -A && git commit -m 'See https://example.com'": "git add|commit|checkout -b *",
    ".venv/bin/python -m pip list": ".venv/bin/pip install|list|show|freeze *",
    "npm run deploy": "npm run deploy *",
    "npm run build:prod": "npm run build:prod *",
    "python manage.py test shop": CHECKS,
    "python manage.py flush": "`python manage.py flush`",
    "yarn run node -p 1": "`yarn run node -p 1`",
    "./check.sh a": "./check.sh *",
    "mkdir -p a/b": "edits in this folder",
    "rm -rf build && cargo test": `\`rm -rf build\` ¦ ${CHECKS}`,
    "node -e 1": "`node -e 1`",
    "npx cowsay": "`npx cowsay`",
    "git push": "`git push`",
    "npm install -g x": "`npm install -g x`",
    ...all(["rm *", "cd src && rm a.ts", "python3 <<E\n1\nE", "echo 1 | node", "{ node; } < README.md"], undefined),
    ...all(["npm test > x", "npm test $X", "sudo npm test", "npm test && cat .env", "bash -c 'npm test'"], undefined),
  };
  const calls = Object.keys(offers).map((command) => ["bash", { command }]);
  const { asked } = await runCalls({ sandbox: hostSandbox({ root: project().root }) }, calls, () => "deny");
  expect(Object.fromEntries(asked.map((each) => [each.arguments.command, each.patterns?.join(" ¦ ")]))).toStrictEqual(
    offers,
  );
});

test.each([
  ["grant", { savedGrants: saved(CHECKS, "git add|commit|checkout -b *") }],
  [
    "rule",
    { permissions: [{ tool: "bash", arguments: { command: ["node --test *", "git commit *"] }, decision: "allow" }] },
  ],
])("what a %s allows stays allowed in its usual forms, and nothing rides on it", (_, options) =>
  expectUnder(options, {
    allow: [
      ...["node --test", "cd src && node --test a.ts", "node --test 2>&1 | tail -5", "timeout -k 1 60s node --test"],
      ...["CI=1 NO_COLOR='1' node --test", "env CI=true timeout 9 node --test", "time node --test; git status"],
      ...[heredoc("Fix (it)\n\nDon't $(rm x) or `rm x`."), "git commit -F - <<'EOF'\nFix\nEOF"],
    ],
    ask: [
      ...["node x.js", "node --test; rm x", "node --test | sh", "node --test > x", "cd .. && node --test"],
      ...[
        "NODE_OPTIONS=--import=x node --test",
        "PATH=. node --test",
        "env LD_PRELOAD=x node --test",
        "CI=1; node --test",
      ],
      ...["CI=$(rm x) node --test", "timeout $T node --test", "timeout 5 sh -c 'node --test'", "git commit -F.env"],
      ...[
        'git commit -m "$(cat <<EOF\n$(rm x)\nEOF\n)"',
        heredoc("a\nEOF\nrm x"),
        heredoc('EOF)"; rm x; "$(cat <<EOF'),
      ],
      ...['git commit -m "$(cat .env)"', "GIT_DIR=x git commit"],
    ],
  }),
);

test("with the old bash of macOS, a heredoc may hold no bracket that could end it early", async () => {
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("darwin");
  onTestFinished(() => platform.mockRestore());
  await expectUnder(
    { savedGrants: saved("git add|commit|checkout -b *") },
    { allow: [heredoc("fix(ui): don't")], ask: [heredoc(')"; rm x; "('), `${heredoc("'")} -m ')"; rm x; "'`] },
  );
});

test("a pattern covers neither wider forms, nor what a rule or a function singles out", () =>
  expectUnder(
    {
      savedGrants: saved(NPM, "git add|commit|checkout -b *", CHECKS, "`rm -r docs`"),
      permissions: [
        { tool: "bash", arguments: { command: "timeout *" }, decision: "deny" },
        { tool: "bash", arguments: { command: "npm install left-pad" }, decision: "ask" },
        ({ arguments: { command } }) => (command?.includes("release") ? "ask" : undefined),
      ],
    },
    {
      allow: ["npm install zod", "git add src", "tsc --outDir out", "rm -r docs"],
      ask: [
        ...["npm install left-pad", "git commit -m release", "npm install -g x", "npm install https://example.com/x"],
        ...["git add -f build", "git add .env", "git commit --amend", "tsc --outDir=../new", "cd src && rm -r docs"],
      ],
      deny: ["timeout 5 npm install"],
    },
  ));

test("the grant for checks covers no other job, no download and no variable that was not approved", () =>
  expectUnder(
    { savedGrants: saved(CHECKS, `PYTHONPATH=. with ${CHECKS}`) },
    {
      allow: ["make -j4 lint test", "pnpm -r test", "go env GOPATH", "PYTHONPATH=. python -m mypy src"],
      ask: [
        ...[
          "make test deploy",
          "make test CC=x",
          "make",
          "npm run deploy",
          "npm run test:prod",
          "npm install",
          "npx tsc",
        ],
        ...["go env -w GOFLAGS=x", "go run example.com/x@latest", "go test -exec x", "go install ./x", "cargo run"],
        ...["cargo publish", "cargo test --config x", "python -m venv --clear src", "source .env", "python -c 1"],
        ...["yarn node -e 1", "pnpm dlx tsc", "uv run --with x pytest", "coverage run x.py", "mypy --install-types"],
        ...[
          "npm --prefix .. test",
          "npx -y tsc",
          "PYTHONPATH=src pytest",
          "PYTHONPATH=. A=1 pytest",
          "PYTHONPATH=$X pytest",
          "PYTHONPATH=. pytest > x",
        ],
        ...["PYTHONPATH=. python x.py", "PYTHONPATH=. ls", "PYTHONPATH=.; pytest", "PYTHONPATH+=. pytest"],
      ],
    },
  ));

test("a pattern covers no short or abbreviated option that goes beyond its job", () =>
  expectUnder(
    {
      savedGrants: saved("git add|commit|checkout -b *", NPM, CHECKS),
    },
    {
      allow: ["git commit -mnew", "git add -n src", "pytest -n 4"],
      ask: [
        ...[
          "git commit -n -m x",
          "git commit -anm x",
          "git checkout main",
          "git checkout -b x -f",
          "git checkout -B x",
        ],
        ...["npm i someone/repo", "npm i -L global x", "npm i --locat=global x", "npm i --script-s=./x", "npm publish"],
        ...["pytest --basetemp=src", "pylint --init-hook=x src"],
      ],
    },
  ));

test.each([
  { savedGrants: saved("edits in this folder") },
  { permissions: [{ tool: "write_file", arguments: { path: /./ }, decision: "allow" }] },
])("mkdir and touch inside the folder count as edits", (options) =>
  expectUnder(options, {
    allow: ["mkdir a", "mkdir -p a/b c && ls a", "cd src && mkdir lib", "touch a src/b.ts"],
    ask: [
      "mkdir ../a",
      "mkdir links/out/a",
      "mkdir .git/hooks/a",
      "mkdir -m 777 a",
      "mkdir -p ../x/../work/a",
      "mkdir $X",
      ...["touch .env", "touch .git/a", "touch links/out/a", "touch -r .env a", "PATH=. touch a", "touch src/*"],
      // Made first, a name could reach a reader as an option.
      ...["mkdir ./--output=x", "mkdir a && cat src/*"],
    ],
  }),
);

test("a rule against mkdir, or against writing there, holds for it", () =>
  expectUnder(
    {
      savedGrants: saved("edits in this folder"),
      permissions: [
        { tool: "bash", arguments: { command: "mkdir -p *" }, decision: "deny" },
        { tool: "write_file", arguments: { path: "src" }, decision: "deny" },
      ],
    },
    { allow: ["mkdir a"], deny: ["mkdir -p a", "mkdir src/a"] },
  ));

test("the model is told which part was denied", async () => {
  const permissions = [
    { tool: "bash", arguments: { command: "npm test *" }, decision: "allow" },
    { tool: "bash", decision: "deny" },
  ];
  const calls = ["npm test && make", "A=1 npm test", "make"].map((command) => ({
    name: "bash",
    arguments: { command },
  }));
  const results = await attempt(calls, { sandbox: hostSandbox({ root: scratch() }), permissions });
  expect(results.map(({ output }) => output.error)).toEqual([
    "Permission denied: The part that was denied: `make`.",
    "Permission denied: The part that was denied: `npm test` sets the variable A.",
    "Permission denied.",
  ]);
});

test("grants are listed, outlast the process, and stay revoked after a restart and a rewind", async () => {
  const [root, folder] = [scratch({ "a.sh": "" }), scratch()];
  const [asked, grant] = [[], { name: "sh a.sh *", scope: "session" }];
  async function inSession(work) {
    const model = scriptedModel([call("bash", { command: `sh a.sh ${Math.random()}` }), "Done."]);
    await using session = new Agent({ model, sandbox: hostSandbox({ root }), store: fileStore(folder) }).session({
      id: "s",
    });
    return await work(session);
  }
  const turn = (session) => session.runToCompletion("Go.", { onApproval: (request) => asked.push(request) && SIMILAR });
  await inSession(turn);
  const second = await inSession(turn);
  expect(asked).toHaveLength(1);
  await inSession(async (session) => {
    expect(await session.grants()).toEqual([grant]);
    await expect(session.revokeGrant(grant.name)).rejects.toThrow("takes a { name, scope }");
    expect([await session.revokeGrant(grant), await session.revokeGrant(grant)]).toEqual([true, false]);
    await session.rewind(second.id);
  });
  expect(await inSession((session) => session.grants())).toEqual([]);
  await inSession(turn);
  expect([asked.length, await inSession((session) => session.grants())]).toEqual([2, [grant]]);
});

test.each(["bash", "process_start", "process_write", "outside_sandbox", "read_file", "grep", "glob", "write_file"])(
  "no choice allows every %s call",
  (tool) =>
    expect(approvalChoices({ tool, arguments: {} }).filter(({ decision }) => decision.allArguments)).toEqual([]),
);

test("always is offered only where it can be kept, and holds in the next session", async () => {
  const sandbox = hostSandbox({ root: scratch({ "a.sh": "" }) });
  const run = (options) =>
    runCall(
      { sandbox, ...options },
      "bash",
      { command: "sh a.sh" },
      (request) => approvalChoices(request).at(-1).decision,
    );
  const labels = ({ asked }) => asked.flatMap(approvalChoices).map(({ label }) => label);
  expect(labels(await run({}))).toEqual(["Allow once", "Allow sh a.sh * for the session"]);
  const savedGrants = saved();
  expect(labels(await run({ savedGrants })).at(-1)).toBe("Always allow sh a.sh *");
  expect((await run({ savedGrants })).asked).toEqual([]);
});

test.each([
  ["rm *", SIMILAR, "needs a request that has `patterns`"],
  ["npm test", { ...SIMILAR, scope: "always" }, "`savable`"],
  ["npm test", { decision: "allow", similar: true }, "needs the scope"],
])("a grant that was not offered is refused: %s, %j", async (command, answer, problem) => {
  const model = scriptedModel([call("bash", { command })]);
  await using session = new Agent({ model, sandbox: hostSandbox({ root: scratch() }) }).session();
  await session.runToCompletion("Go.").catch(() => {});
  const [{ id }] = await session.callbacks();
  await expect(session.answer(id, answer)).rejects.toThrow(problem);
});
