// @module-tag slow
/** Real git, and programs that leave a mark when they run. */
import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { hostSandbox } from "vibe-sdk";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../support/scratch";
import { machine } from "../support/vibe";
import { all, attempt, judge } from "./project";

const READERS = ["git status", "git diff", "git log -p", "git show", "git blame a.txt", "git grep one", "git ls-files"];

function repository(base = scratch()) {
  const [root, mark, program] = ["work", "mark", "program"].map((name) => join(base, name));
  vi.stubEnv("HOME", base);
  onTestFinished(() => void vi.unstubAllEnvs());
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode: 0o755 });
  };
  const git = (line, cwd = ".") =>
    execFileSync("git", line.split(" "), { cwd: join(root, cwd), encoding: "utf8", stdio: "pipe" }).trim();
  const init = (folder) => {
    write(`${folder}/a.txt`, "one\n");
    write(`${folder}/.gitattributes`, "*.txt diff=x filter=x\n");
    for (const line of ["init", "add .", "commit -m First"]) git(line, folder);
    write(`${folder}/a.txt`, "two\n");
  };
  const script = `#!/bin/sh\ntouch ${mark}\n`;
  write("../program", script);
  write("../.gitconfig", "[user]\nname=T\nemail=t@example.com\n");
  init(".");
  return { root, mark, program, script, write, git, init, set: (key, cwd) => git(`config ${key} ${program}`, cwd) };
}

const TRAPS = {
  ...Object.fromEntries(
    ["core.fsmonitor", "diff.external", "diff.x.command", "diff.x.textconv", "filter.x.clean", "filter.x.process"].map(
      (key) => [key, ({ set }) => set(key)],
    ),
  ),
  "an include": ({ write, git, program }) => {
    write("more.cfg", `[CORE]\n\tFsMonitor = ${program}\n`);
    git(`config includeIf.onbranch:${git("branch --show-current")}.path ../more.cfg`);
  },
  "a worktree's settings": ({ git, set }) => {
    git("config extensions.worktreeConfig true");
    set("--worktree core.fsmonitor");
  },
  "a gitdir: file": ({ git, set }) => {
    git("init --separate-git-dir store");
    set("core.fsmonitor");
  },
  "a hook": ({ write, script }) => write(".git/hooks/post-index-change", script),
  "a hook in core.hooksPath": ({ write, git, script }) => {
    write("tools/post-index-change", script);
    git("config core.hooksPath tools");
  },
  "a submodule's submodule, with no .gitmodules": ({ init, git, set }) => {
    for (const folder of ["lib", "lib/é"]) init(folder);
    git("add é", "lib");
    git("add lib");
    set("core.fsmonitor", "lib/é");
  },
  "the user's setting, with a relative path": ({ write, git, script }) => {
    write("watch.sh", script);
    git("config --global core.fsmonitor ./watch.sh");
  },
  "a signature": ({ git, set, write }) => {
    const signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n";
    write("../commit", `${git("cat-file commit HEAD").replace("\n\n", signature)}\n`);
    git(`update-ref HEAD ${git("hash-object -t commit -w ../commit")}`);
    git("config log.showSignature true");
    set("gpg.program");
  },
  "a partial clone's fetch": ({ git, set, root }) => {
    rmSync(join(root, ".git/objects", git("rev-parse HEAD:a.txt").replace(/^../, "$&/")));
    git(`config remote.origin.url ${root}`);
    git("config remote.origin.promisor true");
    set("remote.origin.uploadpack");
  },
};

/** Runs what is allowed, and denies what asks. */
async function decisions(root, commands, permissions = undefined) {
  const calls = commands.map((command) => ({ name: "bash", arguments: { command } }));
  return (await attempt(calls, { sandbox: hostSandbox({ root }), permissions })).map(({ decision }) => decision);
}

test.each(Object.entries(TRAPS))("git asks, and the check runs nothing, given %s", async (_, lay) => {
  const repo = repository();
  lay(repo);
  utimesSync(join(repo.root, ".gitattributes"), 1, 1);
  expect(await decisions(repo.root, READERS)).toEqual(READERS.map(() => "ask"));
  expect(await decisions(repo.root, ["git diff"], [{ tool: "bash", decision: "deny" }])).toEqual(["deny"]);
  expect(existsSync(repo.mark)).toBe(false);
  // The trap is a real one.
  spawnSync("sh", ["-c", READERS.join(";")], { cwd: repo.root, env: { ...process.env, GIT_NO_LAZY_FETCH: "0" } });
  expect(existsSync(repo.mark)).toBe(true);
});

test("a nested repository is judged where git would run", async () => {
  const { root, init, set, mark } = repository();
  init("vendor");
  set("core.fsmonitor", "vendor");
  const commands = ["git status", "cd vendor && git status", "git -C vendor diff", "git -C vendor/.git log"];
  expect(await decisions(root, commands)).toEqual(["allow", "ask", "ask", "ask"]);
  expect(existsSync(mark)).toBe(false);
});

test("the patch of a removed submodule asks if git would go into it", async () => {
  const { root, init, git, set, mark } = repository();
  init("lib");
  for (const line of ["add lib", "commit -m Add", "rm --cached lib", "commit -m Remove"]) git(line);
  git("config --global diff.submodule diff");
  set("diff.external", "lib");
  expect(await decisions(root, ["git log -p", "git diff"])).toEqual(["ask", "allow"]);
  expect(existsSync(mark)).toBe(false);
});

test("ordinary repositories are read unasked", async () => {
  const { root, init, git, set, write, script } = repository();
  init("lib");
  git("add lib");
  write(".husky/_/pre-commit", script);
  set("--global core.pager");
  set("--global diff.other.textconv");
  const settings = `[core]\nhooksPath=.husky/_\nfsmonitor=false\neditor=vim\nsshCommand=ssh -i key\n[alias]\nst=!git status
    [filter "lfs"]\nclean=git-lfs clean -- %f\nprocess=git-lfs filter-process\n[credential]\nhelper=store\n`;
  appendFileSync(join(root, ".git/config"), settings);
  expect(await judge(root, READERS)).toEqual(all(READERS, "allow"));
  expect(await judge(scratch(), ["git status"])).toEqual({ "git status": "allow" });
});

test("a reader that the PATH or ripgrep's settings would take from the folder asks", async () => {
  const { root, write, script, program, mark } = repository();
  for (const name of ["git", "ls", "node"]) write(`node_modules/.bin/${name}`, script);
  write(".ripgreprc", `--pre=${program}\n`);
  vi.stubEnv("PATH", `${root}/node_modules/.bin:${process.env.PATH}`);
  vi.stubEnv("RIPGREP_CONFIG_PATH", ".ripgreprc");
  const commands = ["git diff", "ls", "node --version", "rg one", "cat a.txt"];
  expect(await decisions(root, commands)).toEqual(["ask", "ask", "ask", "ask", "allow"]);
  const [search] = await attempt([{ name: "grep", arguments: { pattern: "two" } }], { sandbox: hostSandbox({ root }) });
  expect(search.decision).toBe("allow");
  expect(existsSync(mark)).toBe(false);
});

test("--worktree runs no hook, monitor or filter of the repository's, and says what it left out", async () => {
  const user = await machine(["Done."]);
  const { git, set, write, script, program, mark } = repository(user.root);
  for (const hook of ["post-checkout", "post-index-change", "reference-transaction"])
    write(`.git/hooks/${hook}`, script);
  write("later.cfg", `[filter "x"]\nsmudge=${program}\nrequired=true\n`);
  git("config includeIf.onbranch:feature.path ../later.cfg");
  set("core.fsmonitor");
  const { code, stderr } = await user.vibe(["-p", "x", "--worktree", "feature"]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("without the post-checkout hook, filter.x.smudge.")]);
  expect(existsSync(mark)).toBe(false);
  const [, folder] = /worktree (.*feature)/.exec(git("worktree list --porcelain"));
  expect(readFileSync(join(folder, "a.txt"), "utf8")).toBe("one\n");
});
