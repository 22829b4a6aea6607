import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { API, SymbolFlags } from "typescript/sync";
import { expect, onTestFinished, test } from "vitest";

test("every export of every entry point has a doc comment", () => {
  const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
  const sources = Object.values(exports).flatMap(
    (conditions) => conditions.default?.replace(/dist\/(.*)\.js$/, "src/$1.ts") ?? [],
  );
  const api = new API({ cwd: process.cwd() });
  onTestFinished(() => api.close());
  const [{ checker }] = api.createSnapshot({ openProjects: [resolve("tsconfig.json")] }).getProjects();
  const symbols = sources
    .flatMap((source) => checker.getExportsOfModule(checker.getSymbolOfSourceFile(resolve(source))))
    .map((symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol));
  expect(symbols.map(({ name }) => name)).toEqual(expect.arrayContaining(["Agent", "serve", "PostgresOptions"]));

  // The compiler would give a subclass the comment of its base, so the declaration itself is asked.
  const bare = symbols.filter(({ declarations }) => !declarations.some((handle) => hasComment(handle.resolve())));
  expect([...new Set(bare.map(({ name, declarations }) => `${name} in ${declarations[0].path}`))]).toEqual([]);
});

/** The comment of a constant is on the statement that holds its declaration. */
const hasComment = (node) =>
  Boolean(node.jsDoc?.length || (node.parent?.declarations && node.parent.parent.jsDoc?.length));

test("the examples in doc comments type-check", () => {
  const examples = readdirSync("src", { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .flatMap((path) =>
      Array.from(
        readFileSync(join("src", path), "utf8").matchAll(/\* @example\b.*?```ts\n(.*?)```/gs),
        ([, code], i) => ({
          name: `${path.replace(/\W/g, "-")}-${i}.ts`,
          code: code.replace(/^ *\* ?/gm, ""),
        }),
      ),
    );
  expect(examples.length).toBeGreaterThan(0);

  // Inside the package, so that "vibe-sdk" names it.
  const folder = mkdtempSync(".examples-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const { name, code } of examples) writeFileSync(join(folder, name), code);
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ extends: resolve("examples/tsconfig.json") }));
  expect(spawnSync("node_modules/.bin/tsc", ["-p", folder], { encoding: "utf8" })).toMatchObject({
    status: 0,
    stdout: "",
  });
});
