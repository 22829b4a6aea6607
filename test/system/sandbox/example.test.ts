import { call, mistralServer } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { runExample } from "../../support/examples";

test("the example fixes a failing test, and shows the diff", async () => {
  const runTests = call("bash", { command: "node --test" });
  const fix = { file_path: "median.mjs", content: [{ old_str: "sort()", new_str: "sort((a, b) => a - b)" }] };
  const steps = [runTests, call("read_file", { path: "median.mjs" }), call("search_replace", fix), runTests, "Fixed."];
  await using server = await mistralServer(steps);
  const { stdout } = await runExample("fix-failing-test.ts", { server });

  const results = server.requests.at(-1).body.messages.filter(({ role }) => role === "tool");
  expect([results[0], results[3]].map(({ content }) => content.includes("[exit 1]"))).toEqual([true, false]);
  expect(stdout).toContain("+  const sorted = [...numbers].sort((a, b) => a - b);");
  expect(stdout).toMatch(/The tests pass\.\nFixed\.\n$/);
});
