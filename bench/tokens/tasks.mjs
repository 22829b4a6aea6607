// The projects, fetched from their registries into a cache, and the tasks set in them.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";

export const tools = process.env.VIBE_TEST_TOOLS ?? join(homedir(), ".cache", "vibe-sdk-test-tools");
export const cache = join(tools, "tokens");
export const scratch = join(tmpdir(), "vibe-tokens");

/** Each script leaves the project in `project/`. */
const PROJECTS = {
  "find-my-way": `npm pack --silent find-my-way@9.3.0 && tar xf *.tgz && mv package project && cd project
    npm install --silent --ignore-scripts --no-package-lock && mv node_modules .. && echo node_modules > .gitignore`,
  sqlparse: `${cache}/python/bin/pip download -q --no-deps --no-binary sqlparse sqlparse==0.5.3 && tar xf *.gz
    mv sqlparse-0.5.3 project`,
  pflag: `go mod download github.com/spf13/pflag@v1.0.6
    cp -r "$(go env GOMODCACHE)/github.com/spf13/pflag@v1.0.6" project && chmod -R u+w project`,
  cobra: `export GOMODCACHE=${cache}/go-modules GOFLAGS=-modcacherw && go mod download github.com/spf13/cobra@v1.9.1
    cp -r "$GOMODCACHE/github.com/spf13/cobra@v1.9.1" project && chmod -R u+w project && cd project && go mod download
    # This test cannot pass as root.
    sed -i '/^func TestFailGenFishCompletionFile/,$d; /"errors"/d; /"path\\/filepath"/d' fish_completions_test.go
    sed -i '$d' fish_completions_test.go`,
  semver: `cargo info -q semver@1.0.26 && cp -r "$(ls -d "\${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/semver-1.0.26 | head -1)" project
    cd project && cargo fetch -q && printf '/target\\n' > .gitignore`,
};

/** Each of `seeds` is a file, a text in it, and the faulty text that takes its place. */
export const TASKS = {
  javascript: {
    project: "find-my-way",
    seeds: [
      [
        "lib/url-sanitizer.js",
        "highCharCode === 50 && lowCharCode === 53",
        "highCharCode === 50 && lowCharCode === 52",
      ],
    ],
    prompt: "npm test fails since a recent change: some URL parameters come out wrong. Find the cause and fix it.",
  },
  python: {
    project: "sqlparse",
    seeds: [["sqlparse/engine/statement_splitter.py", "('IF', 'FOR', 'WHILE', 'CASE')", "('FOR', 'WHILE', 'CASE')"]],
    prompt:
      "sqlparse.split() cuts some stored procedures into several statements. Fix it, and make sure the tests pass.",
  },
  go: {
    project: "pflag",
    prompt: "Add a map flag named StringToBool, in the way of StringToInt, with tests.",
  },
  rust: {
    project: "semver",
    seeds: [["src/eval.rs", "return ver.patch < patch;", "return ver.patch > patch;"]],
    prompt:
      "A user reports that the requirement <1.2.3 matches 1.2.4. Fix it, add a regression test, and run the tests.",
  },
  features: {
    project: "sqlparse",
    prompt: `Work through this list in order. For each item: make the change, add a test, run the tests, and only then start the next.
1. keyword_case should also accept "swapcase", in format() and on the command line.
2. Add Statement.is_read_only(), true for SELECT, SHOW and EXPLAIN.
3. split() should take keep_comments=False, which drops statements that are only comments.
4. Recognise QUALIFY as a keyword that ends a WHERE clause and starts a line when reindenting.
5. Add a format option max_blank_lines that limits the blank lines between statements.
6. Add --strip-semicolon to the command line.
7. Add Function.get_parameter_count().
8. Add an output_format "javascript", like those for Python and PHP.
9. truncate_strings should be available on the command line.
10. Add Comparison.operator, which gives the operator's token.
11. Add TokenList.find_all(cls), which yields the nested groups of a class.
12. Reject a negative indent_width on the command line with a clear message, and exit code 2.
13. Add Where.get_conditions(), which gives the parts between top-level AND and OR.
14. Add a format option strip_hints, which removes optimizer hints.
15. Describe the new options in the docs and the CHANGELOG.`,
  },
  backlog: {
    project: "cobra",
    seeds: [
      ["args.go", "len(args) < min || len(args) > max", "len(args) < min || len(args) >= max"],
      [
        "command.go",
        "strings.ToLower(cmd.Name()), strings.ToLower(typedName))",
        "strings.ToLower(cmd.Name()), typedName)",
      ],
      [
        "doc/md_docs.go",
        'cname + markdownExtension\n\t\t\tlink = strings.ReplaceAll(link, " ", "_")',
        'cname + markdownExtension\n\t\t\tlink = strings.Replace(link, " ", "_", 2)',
      ],
    ],
    prompt: `These are the open issues for the next release. Take them in order. For each: make the change, add a test, run the tests, and only then start the next.
1. Bug: my command takes one to three files, and with three it says "accepts between 1 and 3 arg(s), received 3".
2. Bug: "app conf" suggests "configuration", but "app CONF" suggests nothing.
3. Bug: "Did you mean this?" can list the same command twice.
4. Typing something close to an alias should suggest its command.
5. Bug: with commands named in Russian or Japanese, two mistyped letters already get no suggestion.
6. A mistyped long flag should get a suggestion too, unless DisableSuggestions is set.
7. Add a NoDuplicateArgs validator.
8. Add MatchAny, the counterpart of MatchAll.
9. Callers want errors.As to tell an unknown command from other errors. Keep the message as it is.
10. Likewise for missing required flags, with the flags' names in the error.
11. Add MarkFlagRequires(flag, others...): if flag is set the others must be, but not the other way round.
12. Shell completion should offer the flags that MarkFlagRequires has made necessary, as it does for flags required together.
13. Add Command.Walk(fn), which visits a command and all below it, and stops at the first error.
14. Add Command.RemoveGroup(id). Its commands should go back to having no group.
15. Bug: in the generated Markdown, links to deeply nested subcommands are broken.
16. The Markdown and reStructuredText docs should honour SOURCE_DATE_EPOCH, as the man pages do.
17. The Markdown and YAML docs should list a command's aliases.
18. Describe the new API in the user guide, and check that go vet and gofmt are clean.`,
  },
};

// The same work, for a model that takes one action a step, as it does in `backlog`.
TASKS.long = TASKS.features;

export function sh(script, cwd) {
  return execFileSync("bash", ["-ec", script], { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
}

/** The tokenizer and pytest, and pi with the Node that it needs. */
export function installTools() {
  mkdirSync(cache, { recursive: true });
  if (!existsSync(join(cache, "python/bin/pytest"))) {
    sh("python3 -m venv python && python/bin/pip -q install mistral-common==1.13.1 pytest==9.2.0", cache);
  }
  if (!existsSync(join(cache, "pi"))) {
    const packages = `@earendil-works/pi-coding-agent@1.11.0 node-${process.platform}-${process.arch}@22`;
    sh(`npm install --silent --prefix pi --ignore-scripts ${packages}`, cache);
  }
}

export function fetchProject(name) {
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  const draft = `${folder}.draft`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  sh(PROJECTS[name], draft);
  renameSync(draft, folder);
  return folder;
}

/** A fresh repository for the task. Every agent gets it at the same path, since paths cost tokens. */
export function prepare(name, purpose) {
  const { project, seeds = [] } = TASKS[name];
  const source = fetchProject(project);
  const base = join(scratch, purpose, name);
  const root = join(base, project);
  rmSync(base, { recursive: true, force: true });
  cpSync(join(source, "project"), root, { recursive: true });
  if (existsSync(join(source, "node_modules"))) symlinkSync(join(source, "node_modules"), join(root, "node_modules"));
  for (const [file, right, wrong] of seeds) {
    const text = readFileSync(join(root, file), "utf8");
    if (!text.includes(right)) throw new Error(`${file} lacks the text to change.`);
    writeFileSync(join(root, file), text.replace(right, wrong));
  }
  sh(
    `git init -q -b main && printf '__pycache__\\n.pytest_cache\\n' > .git/info/exclude && git add -A
    git -c user.name=bench -c user.email=bench@example.com commit -qm "Import ${project}"`,
    root,
  );
  const home = join(base, "home");
  mkdirSync(home);
  return { root, home };
}
