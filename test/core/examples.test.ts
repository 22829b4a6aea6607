// @module-tag slow
import { call, mistralServer } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { runExample } from "../support/examples";
import { scratch } from "../support/scratch";

test.each([
  ["quick-start.ts", [call("get_weather", { city: "Paris" }), "Sunny."], /^Sunny\. \(\$0\.0/],
  ["session.ts", ["Hi.", "Bye."], /^Hi\.\ncompleted\ncompleted, 4 entries\n$/],
  [
    "tool-annotations.ts",
    [call("edit_file", { path: "notes.txt", previous_content: "draft" }), "Done."],
    /"example.file_before":"draft"/,
  ],
  ["client-tool.ts", [call("get_time_zone"), "You are in it."], /"completed".*You are in it/],
  ["subagents.ts", [call("rate_review", { task: "Superb" }), '{"stars":5}', '{"average":3}'], /^3\.0\n$/],
  [
    "view.ts",
    [call("weather", { city: "Paris" }), "Mild."],
    /^weather \(city: Paris\): \w+\n.*: completed\nMild\.\n2 steps, which called: weather\n$/,
  ],
  ["sync.ts", ["Hi."], /^Hi\.\ncompleted\n$/],
])("%s", async (name, script, printed) => {
  await using server = await mistralServer(script);
  expect((await runExample(name, { server })).stdout).toMatch(printed);
  server.assertConsumed();
});

test("durable-approval.ts finishes in a second process", async () => {
  await using server = await mistralServer([call("refund", { order: "A17" }), "Refunded."]);
  const cwd = scratch();
  expect((await runExample("durable-approval.ts", { server, cwd })).stdout).toMatch(/^Waiting for .*A17/);
  expect((await runExample("durable-approval.ts", { server, cwd, args: ["allow"] })).stdout).toBe("Refunded.");
  expect(server.requests[1].raw).toContain("Refunded A17.");
});
