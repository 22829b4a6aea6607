import { call, mistralServer } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { runExample } from "../support/examples";

test("examples/skills.ts loads a skill and its template", { tags: "slow" }, async () => {
  await using server = await mistralServer([
    call("skill", { name: "release-notes" }),
    call("skill", { name: "release-notes", file: "template.md" }),
    "## 1.2",
  ]);
  expect((await runExample("skills.ts", { server })).stdout).toBe("## 1.2\n");
  const results = server.requests[2].body.messages.filter(({ role }) => role === "tool");
  expect(results.map(({ content }) => content)).toEqual([
    expect.stringContaining("Fill in template.md"),
    expect.stringContaining("### Added"),
  ]);
});
