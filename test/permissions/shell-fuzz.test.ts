// @module-tag slow
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { hostSandbox } from "vibe-sdk";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { attempt, judge, project, SECRET } from "./project";

const oneOf = (words) => fc.constantFrom(...words.split(" "));

/** Writes a word in one of the ways that leave it the same word. */
const disguised = (word) =>
  fc
    .array(fc.nat(9), { minLength: word.length, maxLength: word.length })
    .map((ways) =>
      [...word].map((char, at) => [`'${char}'`, `"${char}"`, `\\${char}`, `${char}""`][ways[at]] ?? char).join(""),
    );

// Nothing here can reach past the scratch folder, whatever the decision.
const program = fc.constantFrom(
  ...[
    "cat",
    "head",
    "sort",
    "uniq",
    "grep ''",
    "grep -r ''",
    "grep -e ''",
    "sed p",
    "diff",
    "cut -c1-",
    "echo",
    "ls",
    "tac",
  ],
  ...["git show", "git diff", "git log -p", "git grep ''", "git blame", "git diff HEAD~1"],
);
const path = oneOf(
  ". .env README.md src src/a.ts build build/server.pem links links/innocent.txt links/out/notes.txt a.ts server.pem notes.txt",
);
const word = fc.oneof(
  path,
  path.chain(disguised),
  oneOf("* .e* .en? */* src/* *.md .[a-f]nv {.env,x} links/*/* $(ls) HEAD HEAD~1 HEAD:.env HEAD:README.md"),
  oneOf(
    "-r -R -n -u -N -p -e -1 -- -ox --output=x --stat --include=*.ts --include=.e* --exclude=.env --exclude-dir=build",
  ),
  oneOf("<.env <README.md >x 2>&1 >>README.md"),
);
const command = fc.oneof(
  { weight: 5, arbitrary: fc.tuple(program, fc.array(word, { maxLength: 3 })).map((words) => words.flat().join(" ")) },
  oneOf("src build links links/out odd missing").map((folder) => `cd ${folder}`),
);
const script = fc.oneof(
  command,
  fc.tuple(command, oneOf("; && || | \n"), command).map((pieces) => pieces.join(" ")),
);

const snapshot = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.parentPath.includes(".git"))
    .map((entry) => join(entry.parentPath, entry.name))
    .map((file) => `${file} ${statSync(file).mtimeMs}`);

/** Tries for places where the parser and bash disagree. With no slash and no `cd`, it stays in the scratch folder. */
const soup = fc
  .string({
    unit: fc.constantFrom(
      ..."a  *?[]{}()<>|&;$`''\"\"\\\\\n\n\r\t#=!-,é",
      ...[
        "touch m",
        ";touch m;",
        "\ntouch m\n",
        " .env",
        ";cat .env",
        "cat ",
        "<<E",
        "<<'E'",
        "\nE\n",
        "$(",
        "$'",
        "\\\n",
      ],
    ),
    maxLength: 9,
    size: "max",
  })
  .map((text) => `echo ${text}`);

test.each([
  ["commands", script],
  ["stray syntax", soup],
])(
  "in real bash, what runs unasked shows no secret and changes no file: %s",
  { timeout: 600_000 },
  async (_, texts) => {
    const { base, root } = project();
    const before = snapshot(base);
    let ran = 0;
    await fc.assert(
      fc.asyncProperty(texts, async (text) => {
        const calls = [{ name: "bash", arguments: { command: text } }];
        const [{ decision, output }] = await attempt(calls, { sandbox: hostSandbox({ root }) });
        if (decision !== "allow") return;
        ran++;
        expect(JSON.stringify(output)).not.toContain(SECRET);
        expect(snapshot(base)).toEqual(before);
      }),
      propertyRuns(250),
    );
    expect(ran).toBeGreaterThan(30);
  },
);

test("no nesting of disguises gets a denied command past its rule", async () => {
  const { root } = project();
  const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
  const layers = [
    ...[
      (text) => `ls; ${text}`,
      (text) => `true && { ${text}; }`,
      (text) => `echo "$( ${text})"`,
      (text) => `cat <( ${text})`,
    ],
    ...[(text) => `bash -c ${quoted(text)}`, (text) => `eval ${quoted(text)}`, (text) => `if ${text}; then ls; fi`],
    (text) => `env A=1 nice sh -c ${quoted(text)}`,
  ];
  const hidden = fc
    .tuple(
      oneOf("forbidden /usr/bin/forbidden").chain(disguised),
      fc.array(fc.constantFrom(...layers), { maxLength: 4 }),
    )
    .map(([name, around]) => around.reduce((text, layer) => layer(text), `${name} x`));
  const permissions = [
    { tool: "bash", arguments: { command: "forbidden *" }, decision: "deny" },
    { tool: "bash", decision: "allow" },
  ];
  await fc.assert(
    fc.asyncProperty(hidden, async (text) => {
      expect(await judge(root, [text], { permissions })).toEqual({ [text]: "deny" });
    }),
    propertyRuns(150),
  );
});
