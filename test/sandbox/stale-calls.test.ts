import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostSandbox, memorySandbox, runCommand } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { outputsOf } from "../support/events";
import { scratch } from "../support/scratch";
import { failureOf } from "../support/tools";

const ship = call("bash", { command: "touch made; echo shipped" });
const shipped = { value: { stdout: "shipped\n" } };
const refused = { error: expect.stringMatching(/did not run.*workspace was reset/) };

/** Parks on the first `bash` call, closes the session, and approves the call in a reopened one. */
async function approveLater(sandbox, steps, meanwhile = () => {}) {
  const model = scriptedModel([...steps, "Done."]);
  const agent = new Agent({ model, sandbox, permissions: [{ tool: "bash", decision: "ask" }] });
  const { sessionId } = await failureOf(agent.run("Ship it."));
  meanwhile();
  await using session = agent.session({ id: sessionId });
  const outputs = outputsOf(await session.resumeToCompletion({ onApproval: () => "allow" }));
  return { outputs, told: model.requests.at(-1).instructions };
}

test("a call that waited while its workspace was lost does not run, and the next one does", {
  tags: "slow",
}, async () => {
  const write = call("write_file", { path: "notes.txt", content: "Ready." });
  const { outputs } = await approveLater(memorySandbox(), [write, ship, ship]);
  expect(outputs).toMatchObject([{ status: "completed" }, refused, shipped]);
});

test("a call that waited in a folder that was always empty runs, with no warning", async () => {
  const root = scratch();
  const { outputs, told } = await approveLater(hostSandbox({ root }), [ship]);
  expect(outputs).toMatchObject([shipped]);
  expect(told).not.toContain("reopened");
  expect(readdirSync(root)).toEqual(["made"]);
});

test("a call that waited while its folder was emptied does not run", async () => {
  const root = scratch({ "notes.txt": "Ready." });
  const { outputs } = await approveLater(hostSandbox({ root }), [ship], () => rmSync(join(root, "notes.txt")));
  expect(outputs).toMatchObject([refused]);
});

test("an empty memory sandbox is set up again outside its root", async () => {
  const sandbox = memorySandbox({ onCreate: (workspace) => runCommand(workspace, "echo shipped > /tmp/seed") });
  const { outputs } = await approveLater(sandbox, [call("bash", { command: "cat /tmp/seed" })]);
  expect(outputs).toMatchObject([shipped]);
});
