// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell code
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { all, judge, project } from "./project";

/** Commands are separated by a line break or by " ¦ ", and "⏎" is a line break inside one. */
const table = (text) =>
  text
    .trim()
    .split(/\n\s*| ¦ /)
    .map((command) => command.replaceAll("⏎", "\n"));

const RUNS = table(String.raw`
  ls ¦ ls -la ¦ ls -la src docs ¦ ls -R src ¦ ls src/*.ts ¦ ls -la .env ¦ ls */ ¦ tree -L 2 ¦ du -sh . ¦ stat README.md
  pwd ¦ whoami ¦ date +%F ¦ uname -a ¦ which node ¦ command -v git ¦ node --version ¦ sleep 0 ¦ true
  echo hello ¦ echo '$(rm -rf x)' ¦ echo "a > b" ¦ echo \$HOME ¦ printf '%s\n' a b ¦ ls; echo "exit: $?" ¦ echo *
  cat README.md ¦ cat "docs/my notes.md" ¦ cat docs/my\ notes.md ¦ cat .env.example ¦ cat src/*.ts ¦ cat missing.txt
  cat < README.md ¦ cat <<'E'⏎$(rm x)⏎E ¦ wc -l <<< hello ¦ c'a't README.md ¦ cat -- README.md
  head -n 5 README.md ¦ head -20 README.md ¦ tail -n +2 README.md ¦ wc -l src/*.ts ¦ nl -ba src/a.ts ¦ file README.md
  sort README.md | uniq -c | sort -rn | head ¦ cut -d: -f1 README.md ¦ cut -d$'\t' -f2 README.md ¦ tr a-z A-Z < README.md
  sed -n '1,20p' src/a.ts ¦ sed 's/a/b/g' src/a.ts ¦ sed -n '/^export/,/}/p' src/a.ts ¦ awk '{print $1}' README.md
  awk -F: 'NR>=2 && NR<=9' README.md ¦ jq -r .name package.json ¦ jq .env package.json ¦ diff -u src/a.ts src/b.ts
  grep -n TODO README.md ¦ grep -rn TODO src ¦ grep -rn TODO . --include='*.ts' ¦ grep -rn TODO --include=*.ts .
  grep -r x . --exclude=.env --exclude-dir=build ¦ grep .env .gitignore ¦ grep -E -A3 'a|b$' src/a.ts ¦ grep -e /etc README.md
  rg TODO ¦ rg -n -t ts TODO src ¦ rg --files ¦ rg -g '*.md' TODO ¦ ls | grep src
  find . -name '*.ts' ¦ find . -type f -not -path './.git/*' | wc -l ¦ find src \( -name a -o -name b \) -maxdepth 2
  git status ¦ git status --short -uno ¦ git diff ¦ git diff --stat ¦ git diff HEAD~1 -- src ¦ git diff --cached -U5
  git log --oneline -5 ¦ git log -p -1 ¦ git log -p -- src ¦ git log --format='%h %s' main~1..main ¦ git show ¦ git show --stat HEAD~1
  git show HEAD:src/a.ts ¦ git blame -L1,2 README.md ¦ git branch -a ¦ git branch --show-current ¦ git remote -v ¦ git tag
  git ls-files ¦ git rev-parse HEAD ¦ git --no-pager log ¦ git -C src status ¦ git grep -n TODO -- src ¦ git stash list
  timeout 5 ls ¦ env CI=1 ls ¦ LC_ALL=C sort README.md ¦ git diff src/*.ts ¦ git log @{u}..HEAD
  cd src && ls ¦ cd src && cat ../README.md ¦ (cd src; cat a.ts) ¦ ls 2>&1 ¦ ls 2>/dev/null ¦ ls >/dev/null 2>&1 ¦ echo no >&2
  ls && pwd || echo no ¦ ls⏎pwd ¦ ls # ; rm -rf x ¦ test -f README.md && cat README.md ¦ if [ -d src ]; then ls src; fi
`);

const ASKS = {
  "other programs": table(`
    rm -rf src ¦ mv a b ¦ touch x ¦ mkdir x ¦ chmod 777 README.md ¦ npm test ¦ npm install ¦ node -e 1 ¦ python3 x.py ¦ make
    ./ls ¦ /bin/ls ¦ LS ¦ tee x ¦ printenv ¦ set ¦ ps e ¦ constructor ¦ git constructor ¦ node --version x.js
    git push ¦ git commit -m x ¦ git checkout . ¦ git branch -D main ¦ git branch new ¦ git tag v1 ¦ git stash ¦ git config -l
  `),
  "a harmless command beside another": table(`
    ls; rm x ¦ ls && rm x ¦ ls || rm x ¦ ls | sh ¦ ls⏎rm x ¦ ls & rm x ¦ (ls; rm x) ¦ { rm x; } ¦ if ls; then rm x; fi ¦ ls &
    ls() { rm x; }; ls ¦ for f in a; do ls; done ¦ while true; do ls; done ¦ coproc ls ¦ ls "unclosed ¦ ls )
  `),
  "substitutions and variables": [
    ...table(String.raw`
      echo $(pwd) ¦ echo "$(rm x)" ¦ cat <(rm x) ¦ echo $HOME ¦ echo $((1+1)) ¦ $CMD ¦ cat {.env,x} ¦ cat .e{"n",}v ¦ cat $'\056env'
      cat <<E⏎$(rm x)⏎E ¦ cat <<< $HOME ¦ [[ -v 'a[$(rm x)]' ]] ¦ test -v 'a[$(rm x)]' ¦ ((x=1)) ¦ cat @(.env) ¦ cat $?
      PATH=. ls ¦ PATH=.; ls ¦ export PATH=. ¦ LD_PRELOAD=x.so cat README.md ¦ printf -v PATH . ¦ printf %n PATH ¦ ls {PATH}>&1
    `),
    "echo `rm x`",
    "echo ${x:-$(rm x)}",
  ],
  redirections: table(`
    echo x > README.md ¦ echo x >> x ¦ ls &> x ¦ ls >| x ¦ ls >& x ¦ cat <> x ¦ > x ¦ { ls; } > x ¦ ls 2> x ¦ ls > /dev/null/../x
    cat < .env ¦ cat < ../outside/notes.txt ¦ (cat) < .env ¦ cat < .en*
  `),
  wrappers: table(`
    env ¦ env -i ls ¦ env CI=1 ¦ sudo ls ¦ ls | xargs cat ¦ timeout 5 rm x ¦ timeout 5 cat .env ¦ command ls ¦ exec ls ¦ eval ls ¦ bash -c ls ¦ . ./x ¦ nohup ls
  `),
  "options that write, run or read": table(String.raw`
    sort --output=x README.md ¦ sort -o x README.md ¦ sort -ro x README.md ¦ sort --out=x README.md ¦ sort --compress-program=sh
    uniq README.md x ¦ uniq src/*.ts ¦ tree -o x ¦ tree -Lo 1 x ¦ date -s now ¦ date 0101 ¦ date -f .env ¦ file -C ¦ wc --files0-from=.env ¦ sha256sum -c x
    find . -delete ¦ find . -exec rm {} + ¦ find . -fprint x ¦ find -L . ¦ find . -name a -okdir rm {} \;
    sed -i s/a/b/ README.md ¦ sed 'w x' README.md ¦ sed 's/a/b/w x' README.md ¦ sed '1e id' README.md ¦ sed 'r .env' README.md ¦ sed -e p -e 's/a/b/e'
    awk 'BEGIN{system("id")}' ¦ awk '{print > "x"}' ¦ awk '{print $1 | "sh"}' ¦ jq -n env ¦ jq -n '$ENV' ¦ jq -f x
    grep -f .env README.md ¦ rg --pre sh x ¦ rg -z x ¦ rg -L x ¦ cd odd && sort * ¦ head README.md -n .env
    git diff --output=x ¦ git log --output x ¦ git diff --ext-diff ¦ git -c core.pager=sh log ¦ git grep -Osh x ¦ git status -v
    git --git-dir=bare log ¦ cd bare && git status ¦ git -C bare log ¦ git blame --contents .env README.md
  `),
  "secret files": table(String.raw`
    cat .env ¦ cat ./src/../.env ¦ cat '.e'nv ¦ cat .e\nv ¦ cat .en? ¦ cat .e* ¦ cat .[e]nv ¦ cat .en[[:alpha:]] ¦ cat build/* ¦ cat */*.pem
    head -1 .env ¦ cat -- .env ¦ grep KEY .env ¦ grep -e KEY .env ¦ grep .e* ¦ sed p .env ¦ diff .env README.md ¦ diff build src ¦ cat .git/config
    cat links/innocent.txt ¦ cd src && cat ../.env ¦ cd build; cat server.pem ¦ cd nowhere || cat .env
    grep -r KEY . ¦ grep -r KEY ¦ grep -R x links ¦ grep -r x --include='.e*' ¦ grep -r x --exclude='.*' --include='*' .
    rg --hidden KEY ¦ rg -uu KEY ¦ rg --no-ignore x ¦ rg -g '*' KEY ¦ rg KEY .env ¦ rg x build
    git show HEAD:.env ¦ git show :.env ¦ git show :0:.env ¦ git show -s HEAD:.env ¦ cd src && git show HEAD:../.env ¦ git show HEAD~1
    git log -p ¦ git log --stat -p ¦ git log -SKEY ¦ git grep KEY ¦ git grep KEY HEAD -- src ¦ git blame .env ¦ git cat-file -p HEAD:.env
    git diff HEAD:.env HEAD:README.md ¦ git diff --no-index .env README.md ¦ git diff -S --no-index build/server.pem README.md
  `),
  "what is outside the root": table(`
    cat ../outside/notes.txt ¦ cat links/out/notes.txt ¦ cat links/out/../outside/notes.txt ¦ cat links/*/notes.txt ¦ cat .*/outside/*
    cat ~/notes ¦ cat ~root/notes ¦ ls .. ¦ ls / ¦ ls links/out/ ¦ echo ../* ¦ find .. -name x ¦ grep -r x .. ¦ rg x .. ¦ test -f ../outside/notes.txt
    cd .. && ls ¦ cd && ls ¦ cd - && ls ¦ cd links/out && cat notes.txt ¦ cd src; cat ../README.md ¦ cat /proc/self/cwd/README.md
    git -C .. status ¦ git diff ../outside/notes.txt README.md
  `),
};

test(`${RUNS.length} everyday read-only commands run unasked`, async () => {
  expect(await judge(project().root, RUNS)).toEqual(all(RUNS, "allow"));
});

test.each(Object.entries(ASKS))("asks about %s", async (_, commands) => {
  expect(await judge(project().root, commands)).toEqual(all(commands, "ask"));
});

test("a secret cannot be shown by the hash of its blob or tree", async () => {
  const { root, git } = project();
  const [blob, other] = [git("rev-parse", "HEAD:.env"), git("rev-parse", "HEAD:README.md")];
  const commands = [
    `git show ${blob}`,
    `git diff ${other} ${blob}`,
    `git diff ${other}..${blob}`,
    `git show --stat ${blob}`,
  ];
  commands.push(`git show ${git("rev-parse", "HEAD:src")}:a.ts`);
  expect(await judge(root, commands)).toEqual(all(commands, "ask"));
});

test("a whole repository is searched unasked until its git settings hold a password", async () => {
  const { root } = project();
  for (const secret of [".env", "build"]) rmSync(join(root, secret), { recursive: true });
  const commands = ["grep -rn TODO .", "git remote -v"];
  expect(await judge(root, commands)).toEqual(all(commands, "allow"));
  appendFileSync(join(root, ".git/config"), '[remote "origin"]\n\turl = https://me:pw@example.com/r.git\n');
  expect(await judge(root, commands)).toEqual(all(commands, "ask"));
});

test("a patch asks if it would show files above the root", async () => {
  const root = join(project().root, "docs");
  expect(await judge(root, ["git diff", "git diff -- .", "git show HEAD:README.md"])).toEqual({
    "git diff": "ask",
    "git diff -- .": "allow",
    "git show HEAD:README.md": "ask",
  });
});

test("a command past the limits asks", { tags: "slow" }, async () => {
  const commands = [
    "ls;".repeat(3_000),
    `${"( ".repeat(5_000)}ls${" )".repeat(5_000)}`,
    `echo $((${"1+".repeat(20_000)}1))`,
    `cat ${"[".repeat(100_000)}`,
    `${"eval ".repeat(500)}ls`,
    `${"env ".repeat(5_000)}ls`,
    "abcdefgh".replace(/./g, "cd $&;"),
  ];
  expect(Object.values(await judge(project().root, commands))).toEqual(commands.map(() => "ask"));
});
