import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { folder } from "../files/folder";

/** `slow.sh` fails after a second, and each time reports another duration. */
function repeating(command) {
  const { options } = folder({ "slow.sh": 'sleep 1.05; echo "1 failed in 1.$$s"; exit 1' });
  const model = scriptedModel([...Array(3).fill(call("bash", { command })), "Done."]);
  return new Agent({ model, ...options, permissions: () => "allow", limits: { maxRepeats: 2 } }).run("Go.");
}

test("slow tests that keep failing in the same way are no progress", { tags: "slow" }, async () => {
  await expect(repeating("bash slow.sh")).rejects.toMatchObject({ code: "no_progress" });
});

test("a slow command that waits is polling, even if it fails", { tags: "slow" }, async () => {
  expect((await repeating("timeout 9 bash slow.sh")).text).toBe("Done.");
});

test("a command that sleeps is polling, however short the sleep", async () => {
  expect((await repeating("sleep 0.01; echo pending")).text).toBe("Done.");
});
