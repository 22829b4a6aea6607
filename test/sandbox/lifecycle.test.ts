import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostSandbox, memorySandbox, memoryStore, runCommand, sessionInput } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { toolSession } from "../support/sandbox";
import { scratch } from "../support/scratch";

const seed = () => vi.fn((workspace) => runCommand(workspace, "echo seed >> log"));

test("hooks seed a session's own folder, and collect from it", async () => {
  const parent = scratch();
  const tenant = sessionInput({ name: "tenant", schema: z.string() });
  let collected;
  const sandbox = hostSandbox({
    inputs: [tenant],
    root: ({ input }) => join(parent, input(tenant)),
    onCreate: seed(),
    onDestroy: async (workspace) => {
      collected = (await runCommand(workspace, "cat log")).stdout;
    },
  });
  const { bash, session, model } = toolSession({ sandbox }, { inputs: { tenant: "acme" } });
  await bash("echo one >> log");
  await bash("echo two >> log");
  await session.close();
  expect(collected).toBe("seed\none\ntwo\n");
  expect(model.requests[0].instructions).toBe(`The workspace root is ${parent}/acme.`);
});

test.each(["onCreate", "onDestroy"])("a failing %s is reported, and the workspace still closes", async (hook) => {
  let opened;
  const fail = (workspace) => {
    opened = workspace;
    throw new Error("No such repository.");
  };
  const agent = new Agent({ model: scriptedModel(["Hi."]), sandbox: hostSandbox({ root: scratch(), [hook]: fail }) });
  await expect(agent.run("Go.")).rejects.toMatchObject({
    code: hook === "onCreate" ? "hook_failed" : "cleanup_failed",
    message: expect.stringContaining(`${hook} hook failed: No such repository.`),
  });
  expect((await runCommand(opened, "true")).stderr).toMatch(/closed/);
});

test.each([
  ["the same sandbox shares the workspace", true, "seed\nchild\n"],
  ["another sandbox has its own", false, "seed\n"],
])("a subagent given %s", { tags: "slow" }, async (_, same, expected) => {
  const hooks = { onCreate: seed(), onDestroy: vi.fn() };
  const sandbox = memorySandbox(hooks);
  const model = scriptedModel([call("bash", { command: "echo child >> log" }), "Done."]);
  const child = new Agent({
    name: "child",
    description: "Helps.",
    model,
    sandbox: same ? sandbox : memorySandbox(hooks),
  });
  const { use, bash } = toolSession({ sandbox, subagents: [child] });
  await use("child", { task: "Write." });
  expect((await bash("cat log")).stdout).toBe(expected);
  expect(hooks.onCreate).toHaveBeenCalledTimes(same ? 1 : 2);
  expect(hooks.onDestroy).toHaveBeenCalledTimes(same ? 0 : 1);
});

describe("a reopened session", () => {
  /** Opens one session again and again, for one call each time. */
  function reopener() {
    const store = memoryStore();
    return async (sandbox, name, args) => {
      const { session, use, model } = toolSession({ sandbox, store }, { id: "one" });
      const { value } = await use(name, args);
      const resets = session.history.filter(({ payload }) => payload.type === "workspace_reset");
      await session.close();
      return { value, told: model.requests[0].instructions, resets: resets.map(({ payload }) => payload.content) };
    };
  }
  const work = { command: "echo work >> log" };
  const look = { command: "cat log" };

  test("carries on in silence when its files are there", async () => {
    const visit = reopener();
    const sandbox = hostSandbox({ root: scratch(), onCreate: seed() });
    const first = await visit(sandbox, "bash", work);
    expect(await visit(sandbox, "bash", look)).toMatchObject({
      value: { stdout: "seed\nwork\n" },
      told: first.told,
      resets: [],
    });
  });

  test.each(["in memory", "in a folder that is gone"])(
    "is told, and seeded again, when its files were %s",
    async (where) => {
      const visit = reopener();
      const root = scratch();
      const sandbox = (where === "in memory" ? memorySandbox : hostSandbox)({ root, onCreate: seed() });
      await visit(sandbox, "bash", work);
      if (where !== "in memory") rmSync(root, { recursive: true });
      expect(await visit(sandbox, "bash", look)).toMatchObject({
        value: { stdout: "seed\n" },
        told: expect.stringContaining("are gone"),
        resets: [{ files: "lost", processes: "none" }],
      });
    },
  );

  test("is told, and not seeded over, in another folder", async () => {
    const visit = reopener();
    const [here, there] = [scratch(), scratch()];
    await visit(hostSandbox({ root: here, onCreate: seed() }), "bash", work);
    cpSync(here, there, { recursive: true });
    const moved = await visit(hostSandbox({ root: there, onCreate: seed() }), "bash", look);
    expect(moved).toMatchObject({ told: expect.stringContaining("different place"), resets: [{ files: "moved" }] });
    expect(readFileSync(join(there, "log"), "utf8")).toBe("seed\nwork\n");
  });

  test("is not seeded over after a rewind to its start", async () => {
    const options = { sandbox: hostSandbox({ root: scratch(), onCreate: seed() }), store: memoryStore() };
    const { session, bash } = toolSession(options, { id: "one" });
    await bash(work.command);
    await session.rewind(session.history[0].annotations.turn.id);
    await bash(work.command);
    await session.close();
    expect((await toolSession(options, { id: "one" }).bash(look.command)).stdout).toBe("seed\nwork\nwork\n");
  });

  test("is told once that its background processes have ended", async () => {
    const visit = reopener();
    const sandbox = hostSandbox({ root: scratch({ log: "" }) });
    await visit(sandbox, "process_start", { command: "sleep 60" });
    const second = await visit(sandbox, "process_list");
    expect(second).toMatchObject({ value: [], resets: [{ files: "kept", processes: "lost" }] });
    expect(second.told).toMatch(/Background processes/);
    expect(await visit(sandbox, "process_list")).toEqual(second);
  });
});
