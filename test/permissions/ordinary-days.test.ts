import { execFileSync } from "node:child_process";
import { Agent, approvalChoices, hostSandbox } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch";
import { DAY_FILES, DAYS, LONGER_DAYS } from "./ordinary-days";
import { disarmed } from "./project";

test.each(Object.entries(DAYS))("a day of %s takes few questions", async (day, commands) => {
  const root = scratch(DAY_FILES);
  execFileSync("git", ["init", "-q"], { cwd: root });
  const agent = new Agent({
    model: scriptedModel([...commands.map((command) => call("bash", { command })), "Done."]),
    sandbox: hostSandbox({ root }),
    capabilities: [disarmed],
    permissions: [{ tool: "write_file", arguments: { path: "**" }, decision: "allow" }],
  });
  const asked = [];
  await agent.run("Go.", {
    onApproval(request) {
      const { label, decision } = approvalChoices(request)[1];
      asked.push(`${request.arguments.command} => ${label}`);
      return decision;
    },
  });
  expect(asked.length, asked.join("\n")).toBeLessThanOrEqual(LONGER_DAYS[day] ?? 4);
});
