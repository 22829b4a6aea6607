import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const read = (path) => readFileSync(path, "utf8");
const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
const pages = ["README.md", "CONTRIBUTING.md", "SECURITY.md", ...filesIn("docs", ".md")];
const prose = (page) => read(page).replace(/^```.*?^```/gms, "");
const anchorsOf = (page) =>
  Array.from(prose(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
const anchors = new Map(pages.map((page) => [page, anchorsOf(page)]));

test.each(pages)("the links of %s lead somewhere", (page) => {
  const broken = Array.from(prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)).filter(
    ([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor && !(anchors.get(target) ?? anchorsOf(target)).includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("every code block is closed before the next one opens", () => {
  const isClosed = (page) => !/^```/m.test(read(page).replace(/^```\w*\n(?:(?!```).*\n)*```$/gm, ""));
  expect(pages.filter((page) => !isClosed(page))).toEqual([]);
});

// Asked for no version, npm picks the latest that supports this Node, which can be an older major.
test.each(["ai", "@ai-sdk/react"])("the chat's page installs the major of %s that is tested", (name) => {
  const [major] = JSON.parse(read("package.json")).devDependencies[name].match(/\d+/);
  expect(read("docs/chat.md").match(/^npm install .*/m)[0]).toContain(` ${name}@${major} `);
});

test("the README's program is the quick start, and it lists every page", () => {
  expect(read("README.md")).toContain(read("examples/quick-start.ts"));
  const manual = pages.slice(1).filter((page) => !/^docs\/api\/(?!README)/.test(page));
  expect(manual.filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});

test.each(readdirSync("examples/tutorial"))("the tutorial shows %s as it is", (name) => {
  expect(read("docs/tutorial.md")).toContain(`// ${name}\n${read(join("examples/tutorial", name))}`);
});

test("no documented command fetches this package or its command by name, since strangers hold those names", () => {
  const fetches =
    /\b(npx|bunx|(npm|pnpm|yarn|bun) (i|install|add|exec|x|dlx))( +-\S+)*( +[\w@/-]+)*? +(vibe|vibe-acp|vibe-sdk)(@\S+)?(?![\w./-])|npm:vibe/;
  for (const command of ["npx vibe -p", "npx -y vibe-sdk@1", "`npm i -g zod vibe-sdk`"])
    expect(command).toMatch(fetches);
  const files = [...pages, "CHANGELOG.md", ...filesIn("examples", ".ts"), ...filesIn("src", ".ts")];
  expect(files.flatMap((file) => read(file).split("\n")).filter((line) => fetches.test(line))).toEqual([]);
});

test.each(filesIn("examples", "tsconfig.json"))("the examples of %s type-check", (config) => {
  expect(spawnSync("node_modules/.bin/tsc", ["-p", config], { encoding: "utf8" })).toMatchObject({
    status: 0,
    stdout: "",
  });
});

test("a test runs each example", () => {
  const users = [...filesIn("test", ".ts"), ...filesIn("examples", ".ts")].map(read).join("\n");
  expect(
    readdirSync("examples").filter(
      (name) => name.endsWith(".ts") && !users.includes(name) && !users.includes(name.replace(/ts$/, "js")),
    ),
  ).toEqual([]);
});
