/** What a grant for a job must not cover. No command here is run. */
import { expect, test } from "vitest";
import { all, judge, project } from "./project";

const JOBS = [
  "the project's tests, linters and build tools",
  "git add|commit|checkout -b *",
  "git mv *",
  "pip install|list|show|freeze *",
  "sh check.sh *",
  ...["npm", "uv", "cargo"].map((manager) => `managing ${manager} dependencies`),
];

/** Each decision has its commands, separated by `¦` or a line break. */
async function expectWithJobs(table: Record<string, string>, permissions = []) {
  const decisions = Object.entries(table).map(([decision, text]) => all(text.trim().split(/ ¦ |\n\s*/), decision));
  const wanted = Object.assign({}, ...decisions);
  const savedGrants = { list: () => JOBS, add() {} };
  expect(await judge(project().root, Object.keys(wanted), { savedGrants, permissions })).toEqual(wanted);
}

test("a job prints no secret and no file from outside", () =>
  expectWithJobs({
    allow: `prettier --check . ¦ prettier src --write ¦ eslint 'src/**/*.{ts,tsx}' ¦ git commit -qam 'Ignore .env, /tmp'`,
    ask: `prettier --check .env ¦ eslint links/innocent.txt ¦ eslint ../outside/notes.txt ¦ eslint links/out/notes.txt
      eslint '.en*' ¦ eslint '.en?' ¦ eslint '.en[v]' ¦ eslint '.en[a-z]' ¦ eslint 'links/o*/*.txt' ¦ eslint '{../outside,src}/*' ¦ flake8 --include=src,.env
      prettier . ¦ prettier build ¦ git commit --dry-run -v ¦ git add -p ¦ git commit -aF.env ¦ pip install -qr.env`,
  }));

test("a job writes only where an ordinary edit may, however the path is given", () =>
  expectWithJobs({
    allow: `go build -o bin/x ./... ¦ go build -o /dev/null ¦ pytest --junitxml=out/a.xml --cov-report=html:out
      jest -t 'GET /users' ¦ go test -run '^TestA$' ¦ git mv src/a.ts src/c.ts`,
    ask: `prettier --write ~/x ¦ prettier --write '~/x' ¦ pytest '--junitxml=$HOME/x' ¦ pytest --junitxml=../x
      go build -o ../x ¦ go build -o=../x ¦ go test -coverprofile=/tmp/x ¦ go build -o links/out/new
      go build -o .git/hooks/pre-commit ¦ cd .git && go build -o hooks/pre-commit ¦ tsc --outFile .vibe/config.toml
      tsc --outFile .env.local ¦ pytest --cov-report=html:../x ¦ pytest -o cache_dir=../x ¦ eslint -o../x
      vitest --outputFile.json=../x ¦ pytest -o 'addopts=--junitxml ../x' ¦ pytest -o addopts=--basetemp=src
      git mv README.md .vibe/hooks.toml ¦ pip install -t links/out/new x ¦ sh check.sh links/out/new`,
  }));

test("a job works on no other folder, and brings in no code from elsewhere", () =>
  expectWithJobs({
    allow: `cargo test --manifest-path src/Cargo.toml ¦ npm --prefix src test ¦ npm i -D @types/node@^22 ./src
      npm test -- --coverage ¦ pip install -e '.[dev,test]' ¦ uv add --dev 'httpx>=0.27' ¦ cargo add serde --features derive`,
    ask: `cargo test --manifest-path ../x/Cargo.toml ¦ go test -C .. ¦ go test -C=.. ¦ yarn test --cwd ../outside
      cd .. && npm test ¦ cd links/out && npm test ¦ npm --prefix links/out test ¦ npm test -C links/out/new
      npm i file:../new ¦ npm i x@someone/repo ¦ deno test npm:x ¦ deno test jsr:@a/b ¦ pytest -o 'pythonpath=src ../x'
      npm test --scr=python3 ¦ npm i --git=python3 ¦ uv sync --active ¦ cargo add x --git example.com/x
      echo 'print(1)' | pytest --trace ¦ pytest --pdb < README.md`,
  }));

test("a rule against a command holds for its other spellings", () =>
  expectWithJobs(
    {
      allow: "npm test ¦ npm ls ¦ cargo build ¦ make test ¦ pnpm test:e2e",
      deny: `python -m pytest ¦ uv run pytest -x ¦ .venv/bin/python -m pytest ¦ npx eslint . ¦ yarn eslint .
        npm i x ¦ npm add x ¦ npm -s install x ¦ npm run -s test:e2e ¦ yarn lint ¦ npm -w a run test:e2e
        cargo t ¦ cargo +stable test ¦ make -j4 test build ¦ timeout 5 npm i x`,
    },
    ["pytest", "eslint", "npm install", "npm run test:e2e", "cargo test", "make build", "yarn run lint"].map(
      (name) => ({
        tool: "bash",
        arguments: { command: `${name} *` },
        decision: "deny",
      }),
    ),
  ));

test("a job is not given a path that a rule protects", () =>
  expectWithJobs(
    {
      allow: "prettier --write src/a.ts ¦ npm test ¦ git add docs ¦ npm run build",
      ask: "prettier --write docs/a.md ¦ tsc --outFile=docs/a.js ¦ git mv src/a.ts docs/a.ts ¦ eslint 'READ*'",
      deny: "eslint README.md",
    },
    [
      { tool: "write_file", arguments: { path: ["docs/**", "build"] }, decision: "deny" },
      { tool: "read_file", arguments: { path: "README.md" }, decision: "deny" },
    ],
  ));
