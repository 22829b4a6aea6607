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
