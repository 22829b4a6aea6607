import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

// Tests import the built package by its name, as users do.
const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
const alias = Object.entries(exports).map(([subpath, file]) => ({
  find: new RegExp(`^vibe-sdk${subpath.slice(1)}$`),
  replacement: resolve(file.default ?? file),
}));

const project = (name, include, more) => ({ extends: true, test: { name, include, ...more } });

/**
 * Starting a process and warming it up costs more than the tests of most files, so files share one. A file gets its own
 * if it could leave a trace there: a timer on a fake clock, a global tracer, or the pause that follows a 429.
 */
const CHANGES_THE_PROCESS = /useFakeTimers|setGlobal|\b429\b/;
const unitFiles = readdirSync("test", { recursive: true })
  .map((path) => `test/${path.replaceAll("\\", "/")}`)
  .filter((path) => path.endsWith(".test.ts") && !/^test\/(system|live)\//.test(path));
const alone = unitFiles.filter((path) => CHANGES_THE_PROCESS.test(readFileSync(path, "utf8")));
// Node 20 parses extra certificates at each start, and these tests reach no network.
const env = { NODE_EXTRA_CA_CERTS: "" };

export default defineConfig({
  resolve: { alias },
  server: { watch: { ignored: [resolve("dist/**")] } },
  test: {
    // By default Vitest leaves a core free, which on a machine of two is half of it.
    maxWorkers: availableParallelism(),
    testTimeout: 60_000,
    hookTimeout: 120_000,
    tags: [{ name: "slow", description: "Left out of npm test, and run with the system suite." }],
    // No test imports the source, so Vitest cannot tell which of them a change bears on.
    forceRerunTriggers: [resolve("{src,page,examples}/**"), resolve("package.json")],
    globalSetup: "scripts/build-while-watching.mjs",
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      project("unit", ["test/**/*.test.ts"], {
        exclude: ["test/system/**", "test/live/**", ...alone],
        isolate: false,
        env,
      }),
      project("unit-alone", alone, { env }),
      project("system", ["test/system/**/*.test.ts"]),
      project("live", ["test/live/**/*.test.ts"]),
    ],
  },
});
