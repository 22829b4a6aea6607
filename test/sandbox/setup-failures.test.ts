import { chmodSync } from "node:fs";
import { join } from "node:path";
import { isolatedSandbox, memorySandbox } from "vibe-sdk";
import { expect, onTestFinished, test, vi } from "vitest";
import { openWorkspace } from "../support/sandbox";
import { scratch } from "../support/scratch";

test.runIf(process.platform === "linux").each([
  ["setting up uid map: Permission denied", /uid map.*AppArmor.*apparmor_parser/s],
  ["loopback: Failed RTM_NEWADDR: Operation not permitted", /RTM_NEWADDR.*AppArmor.*apparmor_parser/s],
  ["No permissions to create new namespace", /new namespace.*needs Linux, user namespaces/s],
])("when bubblewrap says %j, the error names the cause", async (complaint, expected) => {
  const bin = scratch({ bwrap: `#!/bin/sh\necho "bwrap: ${complaint}" >&2\nexit 1` });
  chmodSync(join(bin, "bwrap"), 0o755);
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(openWorkspace(isolatedSandbox({ root: scratch() }))).rejects.toThrow(expected);
});

test("a grant that could have no effect is refused", async () => {
  for (const create of [isolatedSandbox, memorySandbox])
    expect(() => create({ root: ".", allowSecretFiles: ["/app/.env"] })).toThrow("globs from the root");
  const misspelt = isolatedSandbox({ root: scratch(), unprotect: [".vscode/"] });
  await expect(openWorkspace(misspelt)).rejects.toThrow("The protected names are");
});
