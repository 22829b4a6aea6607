import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

// Tests import the built package by its name, as users do.
const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
const alias = Object.entries(exports).map(([subpath, file]) => ({
  find: new RegExp(`^vibe-sdk${subpath.slice(1)}$`),
  replacement: resolve(file.default ?? file),
}));

const project = (name, include, exclude = []) => ({ extends: true, test: { name, include, exclude } });

export default defineConfig({
  resolve: { alias },
  test: {
    testTimeout: 60_000,
    hookTimeout: 120_000,
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      project("unit", ["test/**/*.test.ts"], ["test/system/**", "test/live/**"]),
      project("system", ["test/system/**/*.test.ts"]),
      project("live", ["test/live/**/*.test.ts"]),
    ],
  },
});
