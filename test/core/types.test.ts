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

test.each(["true", "false"])(
  "a strict user's code infers the right types, and wrong code is refused, with exactOptionalPropertyTypes %s",
  (exact) => {
    expect(tsc("-p", "test/core/types", "--exactOptionalPropertyTypes", exact)).toEqual({ status: 0, stdout: "" });
  },
);

test("the declarations of every entry point check without skipLibCheck, and need no optional package", () => {
  const { exports, dependencies, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const files = Object.values(exports).flatMap((entry) => entry.default?.replace(/js$/, "d.ts") ?? []);
  const options = "--ignoreConfig --noEmit --strict --module nodenext --types node --listFiles".split(" ");
  const { status, stdout } = tsc(...options, ...files);
  const read = Object.keys(devDependencies).filter((name) => stdout.includes(`node_modules/${name}/`));
  expect(stdout.match(/.*error TS.*/g)).toBeNull();
  expect(status).toBe(0);
  expect(read.filter((name) => name !== "typescript" && !(name in dependencies))).toEqual(["@types/node"]);
});
