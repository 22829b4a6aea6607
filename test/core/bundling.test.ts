import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";

const bundle = (name, platform) =>
  build({
    stdin: { contents: `export * from "${name}";`, resolveDir: resolve(".") },
    ...{ bundle: true, format: "esm", platform, write: false, metafile: true, logLevel: "silent" },
  });

test("an app's bundler does not follow just-bash, whose native packages may not have been built", async () => {
  const { metafile, warnings } = await bundle("vibe-sdk", "node");
  expect(Object.keys(metafile.inputs).filter((path) => /node_modules\/just-bash/.test(path))).toEqual([]);
  expect(warnings).toEqual([]);
});

test.each(["vibe-sdk/client", "vibe-sdk/protocol"])("%s bundles for a browser", async (name) => {
  expect((await bundle(name, "browser")).warnings).toEqual([]);
});

test("the root's source map leads to its sources", () => {
  const [, chunk] = /from "\.\/(index-.*\.js)"/.exec(readFileSync("dist/index.js", "utf8"));
  const { sources, sourcesContent } = JSON.parse(readFileSync(`dist/${chunk}.map`, "utf8"));
  expect(sourcesContent[sources.indexOf("../src/agent/agent.ts")]).toBe(readFileSync("src/agent/agent.ts", "utf8"));
});

/** Start-up time follows these bytes. Before raising the limit, see whether the new code can load on first use. */
const MOST_ROOT_BYTES = 365_000;

test("the root import loads three files, of a limited size, and no package", async () => {
  const { inputs } = (await bundle("vibe-sdk", "node")).metafile;
  const loaded = new Set(["dist/index.js"]);
  for (const file of loaded) {
    for (const { kind, path } of inputs[file]?.imports ?? []) if (kind === "import-statement") loaded.add(path);
  }
  expect([...loaded].map((file) => file.replace(/-.*/, "")).sort()).toEqual([
    "dist/common",
    "dist/index",
    "dist/index.js",
  ]);
  expect([...loaded].reduce((sum, file) => sum + inputs[file].bytes, 0)).toBeLessThan(MOST_ROOT_BYTES);
  // A literal with a Unicode property is costly to parse. `unicodePattern` makes one on first use.
  const lines = [...loaded].flatMap((file) => readFileSync(file, "utf8").split("\n"));
  expect(lines.filter((line) => /\\p\{/i.test(line) && !line.includes("String.raw"))).toEqual([]);
});
