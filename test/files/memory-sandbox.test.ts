import { memorySandbox } from "vibe-sdk";
import { test } from "vitest";
import { expectFileToolsToWork } from "../support/sandboxed-files";

test("the file tools and a skill's script work in memory", { tags: "slow" }, () =>
  expectFileToolsToWork(memorySandbox()),
);
