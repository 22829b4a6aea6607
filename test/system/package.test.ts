import { execFile } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { call, mistralServer } from "vibe-sdk/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

const { exports, version, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const folder = mkdtempSync(join(tmpdir(), "vibe-package-"));
const tarball = join(folder, `vibe-sdk-${version}.tgz`);
const tool = (name) => resolve("node_modules/.bin", name);
const run = async (command, args, options = {}) =>
  (await promisify(execFile)(command, args, { cwd: folder, ...options })).stdout;

// Packing a git address builds a fresh clone, so it leaves alone the dist/ that other suites are using.
beforeAll(() => run("npm", ["pack", `git+file://${resolve(".")}`]), 900_000);
afterAll(() => rmSync(folder, { recursive: true, force: true }));

test("passes publint and attw", async () => {
  expect(await run(tool("publint"), ["run", tarball, "--strict"])).toContain("All good");
  expect(await run(tool("attw"), [tarball])).toContain("vibe-sdk/protocol");
});

describe("a plain install", () => {
  const cwd = mkdtempSync(join(folder, "plain-"));
  beforeAll(async () => {
    writeFileSync(join(cwd, "package.json"), "{}");
    await run("npm", ["install", tarball], { cwd });
    copyFileSync("test/system/installed-features.mjs", join(cwd, "features.mjs"));
  }, 900_000);

  test("takes at most 30 MB on disk, and no package has an install script", async () => {
    expect(Number.parseInt(await run("du", ["-sk", "node_modules"], { cwd }), 10) * 1024).toBeLessThan(30e6);
    expect(readFileSync(join(cwd, "package-lock.json"), "utf8")).not.toContain("hasInstallScript");
  });

  // With that flag `require` cannot load an ES module, as in Jest.
  test.each([
    ["esm", []],
    ["cjs", ["--no-experimental-require-module"]],
  ])("has all that its features need, as %s", async (format, flags) => {
    const args = [...flags, "features.mjs", format, resolve("test/mcp/stdio-double.mjs")];
    expect(JSON.parse(await run(process.execPath, args, { cwd }))).toEqual({
      bash: expect.stringContaining("ran"),
      grep: expect.stringContaining('"vibe-sdk"'),
      mcp: expect.stringMatching(/^\d+$/),
      program: "42",
      nestedAgent: "2",
      serve: 200,
    });
  });

  test("serves TypeScript that is compiled to CommonJS, with the same classes as an import gets", async () => {
    const program = `import { Agent } from "vibe-sdk";
      // @ts-expect-error: the types are real.
      void (() => new Agent({ model: 1 }));
      import("vibe-sdk").then((imported) => console.log(imported.Agent === Agent));`;
    writeFileSync(join(cwd, "app.cts"), program);
    const types = ["--typeRoots", resolve("node_modules/@types"), "--types", "node", "--skipLibCheck"];
    await run(tool("tsc"), ["--module", "node16", ...types, "app.cts"], { cwd });
    expect(await run(process.execPath, ["app.cjs"], { cwd })).toBe("true\n");
  });
});

describe.each([
  ["the tarball", tarball],
  ["a git address", `git+file://${resolve(".")}`],
])("installed from %s", (_, source) => {
  const cwd = mkdtempSync(join(folder, "app-"));
  beforeAll(async () => {
    writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
    await run("npm", ["install", source, "zod", `@types/node@${devDependencies["@types/node"]}`], { cwd });
    for (const name of ["quick-start.ts", "tsconfig.json"]) copyFileSync(join("examples", name), join(cwd, name));
  }, 900_000);

  async function answerOf(command, args, script) {
    await using server = await mistralServer(script);
    const env = { PATH: process.env.PATH, HOME: cwd, MISTRAL_BASE_URL: server.url, MISTRAL_API_KEY: "test-key" };
    return await run(command, args, { cwd, env });
  }

  test("every subpath loads, and its types check without the optional packages", async () => {
    const names = Object.keys(exports)
      .filter((path) => !path.endsWith(".json"))
      .map((path) => `vibe-sdk${path.slice(1)}`);
    const imports = names.map((name) => `import "${name}";`).join("\n");
    expect(
      await run(process.execPath, ["--input-type=module", "-e", `${imports} console.log("loaded")`], { cwd }),
    ).toBe("loaded\n");
    writeFileSync(join(cwd, "all.ts"), imports);
    expect(await run(tool("tsc"), ["--skipLibCheck", "false", "--lib", "esnext,dom"], { cwd })).toBe("");
  });

  test.each(["external", "bundle"])("the quick start runs, with packages: %s", async (packages) => {
    const outfile = join(packages === "bundle" ? folder : cwd, "app.mjs");
    const { warnings } = await build({
      entryPoints: [join(cwd, "quick-start.ts")],
      bundle: true,
      packages,
      platform: "node",
      format: "esm",
      outfile,
    });
    expect(warnings).toEqual([]);
    expect(await answerOf(process.execPath, [outfile], [call("get_weather", { city: "Paris" }), "Sunny."])).toMatch(
      /^Sunny\./,
    );
  });

  test("the command runs", async () => {
    expect(
      await answerOf(join(cwd, "node_modules/.bin/vibe"), ["-p", "Hi"], [call("grep", { pattern: "Paris" }), "Hello."]),
    ).toBe("Hello.\n");
  });
});
