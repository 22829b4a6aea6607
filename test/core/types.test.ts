import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";

const tsc = (...args) => {
  const { status, stdout } = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc", ...args], {
    encoding: "utf8",
  });
  return { status, stdout };
};

beforeAll(() => existsSync("dist/index.d.ts") || tsc());

test("a strict user's code infers the right types from the declarations, and wrong code is refused", () => {
  expect(tsc("-p", "test/core/types")).toEqual({ status: 0, stdout: "" });
});

test("the declarations of every entry point are whole without skipLibCheck", () => {
  const entries = Object.values(JSON.parse(readFileSync("package.json", "utf8")).exports);
  const files = entries.flatMap((entry) => entry.default?.replace(/js$/, "d.ts") ?? []);
  const options = "--ignoreConfig --noEmit --strict --module nodenext --types node".split(" ");
  expect(tsc(...options, ...files)).toEqual({ status: 0, stdout: "" });
});
