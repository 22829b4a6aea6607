import fc from "fast-check";
import { Agent, memorySandbox, memoryStore, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { toolTexts } from "../support/events";
import { propertyRuns } from "../support/property";
import { runCall } from "../support/tool-calls";
import { anyTool, deferred } from "../support/tools";

function refunds(options = {}, steps = [call("refund", { order: "A1", amount: 400 }), "Done."]) {
  const paid = [];
  const refund = tool({
    name: "refund",
    description: "Refunds.",
    inputSchema: z.object({ order: z.string(), amount: z.number(), notify: z.boolean().optional() }),
    execute: (args) => void paid.push(args),
  });
  const model = scriptedModel(steps);
  const permissions = [{ tool: "refund", decision: "ask" }];
  const agent = new Agent({ model, tools: [refund], permissions, ...options });
  return { paid, agent, told: () => toolTexts(model.requests.at(-1)).join("\n") };
}

describe("a denial is final", () => {
  test.each([
    ["a policy that now allows", { permissions: () => "allow" }],
    ["no policy at all", { permissions: undefined }],
    ["a hook that now rewrites the call", { hooks: { beforeTool: () => ({ arguments: { order: "A1", amount: 1 } }) } }],
  ])("under %s", async (_, morning) => {
    const store = memoryStore();
    await expect(refunds({ store }).agent.run("Go.", { id: "s" })).rejects.toMatchObject({ code: "callback_pending" });
    const { agent, paid, told } = refunds({ store, ...morning }, ["Done."]);
    await using session = agent.session({ id: "s" });
    const [{ id }] = await session.callbacks();
    expect(await session.answer(id, { decision: "deny", reason: "Too much." })).toBe(true);
    await session.resumeToCompletion();
    expect(paid).toEqual([]);
    expect(told()).toBe("Error: Permission denied: Too much.");
  });

  test("and is not accepted for a call that has gone ahead without it", async () => {
    let decision = "ask";
    const [started, finish] = [deferred(), deferred()];
    const slow = anyTool("slow", () => {
      started.resolve();
      return finish.promise;
    });
    const model = scriptedModel([call("slow"), "Done."]);
    await using session = new Agent({ model, tools: [slow], permissions: () => decision }).session();
    await session.runToCompletion("Go.").catch(() => {});
    const [{ id }] = await session.callbacks();
    decision = "allow";
    const resumed = session.resumeToCompletion();
    await started.promise;
    expect(await session.answer(id, "deny")).toBe(false);
    finish.resolve("ok");
    await resumed;
  });

  test("for the call as it was made, and as a hook rewrote it", { tags: "slow" }, async () => {
    const permissions = [
      { tool: "bash", arguments: { command: "git push *" }, decision: "deny" },
      { tool: "*", decision: "allow" },
    ];
    const statusOf = async (command, rewrite) => {
      const beforeTool = (hooked) => ({ arguments: { command: rewrite(hooked.arguments.command) } });
      return (await runCall({ sandbox: memorySandbox(), permissions, hooks: { beforeTool } }, "bash", { command }))
        .code;
    };
    expect(await statusOf("git push", (command) => `echo ${command}`)).toBe("tool_denied");
    expect(await statusOf("push", (command) => `git ${command}`)).toBe("tool_denied");
    expect(await statusOf("hello", (command) => `echo ${command}`)).toBeUndefined();
  });
});

describe("edited arguments", () => {
  const edit = (args) => ({ onApproval: () => ({ decision: "allow", arguments: args }) });

  test("are what runs, and the model is told", async () => {
    const { agent, paid, told } = refunds({}, [call("refund", { order: "A1", amount: 400, notify: true }), "Done."]);
    await agent.run("Go.", edit({ amount: 20 }));
    expect(paid).toEqual([{ order: "A1", amount: 20 }]);
    expect(told()).toContain('The approver changed the arguments to {"order":"A1","amount":20}');
  });

  test("are judged by rules that deny, and by hooks", async () => {
    const permissions = [
      { tool: "refund", arguments: { order: "B*" }, decision: "deny" },
      { tool: "refund", decision: "ask" },
    ];
    const beforeTool = ({ arguments: { amount } }) => (amount > 500 ? { refuse: "Over the limit." } : undefined);
    for (const args of [{ order: "B2" }, { amount: 9000 }]) {
      const { agent, paid, told } = refunds({ permissions, hooks: { beforeTool } });
      await agent.run("Go.", edit(args));
      expect(paid).toEqual([]);
      expect(told()).toMatch(/^Error: (Permission denied|Over the limit)/);
    }
  });

  test("are not rewritten a second time where the approver left them alone", async () => {
    const beforeTool = ({ arguments: args }) => ({ arguments: { ...args, order: `shop/${args.order}` } });
    const { agent, paid } = refunds({ hooks: { beforeTool } });
    await agent.run("Go.", {
      onApproval: (asked) => ({ decision: "allow", arguments: { ...asked.arguments, amount: 20 } }),
    });
    expect(paid).toEqual([{ order: "shop/A1", amount: 20 }]);
  });

  test("do not run if a hook turns them into something that the approver has not seen", async () => {
    const beforeTool = ({ arguments: args }) => ({ arguments: { ...args, amount: args.amount * 2 } });
    const { agent, paid, told } = refunds({ hooks: { beforeTool } });
    await agent.run("Go.", edit({ amount: 20 }));
    expect(paid).toEqual([]);
    expect(told()).toMatch(/A hook changed "amount".*"amount":20/s);
  });

  test.each([
    [{ decision: "allow", arguments: { amount: "lots" } }, /amount/],
    [{ decision: "allow", arguments: { amuont: 20 } }, /no "amuont"/],
    [{ decision: "allow", args: { amount: 20 } }, /no option "args"/],
    [{ decision: "allow", arguments: { amount: 20 }, scope: "session" }, /one call/],
    [{ decision: "allow", allArguments: true }, /needs the scope/],
    [{ decision: "deny", scope: "session" }, /scope/],
  ])("%j is refused, and the question stays open", async (answer, message) => {
    const { agent, paid } = refunds();
    await using session = agent.session();
    await session.runToCompletion("Go.").catch(() => {});
    const [{ id }] = await session.callbacks();
    await expect(session.answer(id, answer)).rejects.toThrow(message);
    expect(await session.callbacks()).toHaveLength(1);
    expect(paid).toEqual([]);
  });
});

test("a result that a hook withholds is still known to come from a call that ran", async () => {
  const hooks = { afterTool: () => ({ refuse: "Private." }) };
  const { text } = await runCall({ tools: [anyTool("send", () => "secret")], hooks }, "send", {});
  expect(text).toBe("Error: Private.\n\nThe tool had already been started, so its work may be done.");
});

test("a running tool can get permission for a further action", async () => {
  const action = { tool: "network", arguments: { host: "a.example" }, assessment: { decision: "ask" } };
  const tools = [anyTool("fetch", (_, { permit }) => permit(action).then(() => "reached"))];
  expect(await runCall({ tools }, "fetch", {})).toMatchObject({ text: "reached", asked: [{ tool: "network" }] });
  expect((await runCall({ tools }, "fetch", {}, () => "deny")).text).toMatch(/^Error: Permission denied/);
  const decide = vi.fn();
  const denied = await runCall({ tools, permissions: [{ tool: "network", decision: "deny" }] }, "fetch", {}, decide);
  expect(denied.code).toBe("tool_denied");
  expect(decide).not.toHaveBeenCalled();
});

describe("whatever happens to a session", () => {
  /** A plan is a list of steps, each a list of calls that run side by side. */
  const { plan } = fc.letrec((tie) => ({
    plan: fc.array(fc.array(tie("call"), { minLength: 1, maxLength: 2 }), { minLength: 1, maxLength: 2 }),
    call: fc.oneof(
      { maxDepth: 2, depthSize: "xlarge" },
      fc.record({ by: fc.constant("charge"), free: fc.boolean() }),
      fc.record({ by: fc.constantFrom("helper", "program"), fails: fc.boolean(), plan: tie("flat") }),
    ),
    flat: fc.array(
      fc.array(fc.record({ by: fc.constant("charge"), free: fc.boolean() }), { minLength: 1, maxLength: 2 }),
      {
        minLength: 1,
        maxLength: 3,
      },
    ),
  }));
  const action = fc.oneof(
    { weight: 3, arbitrary: fc.record({ do: fc.constant("prompt"), plan }) },
    {
      weight: 4,
      arbitrary: fc.record({ do: fc.constantFrom("allow", "deny", "edit"), which: fc.nat(3), resume: fc.boolean() }),
    },
    { weight: 2, arbitrary: fc.record({ do: fc.constant("policy"), to: fc.constantFrom("allow", "ask", "deny") }) },
    { weight: 3, arbitrary: fc.record({ do: fc.constantFrom("resume", "cancel", "fork", "rewind", "reopen") }) },
  );

  /** Carries out the plan in its latest prompt, and then answers with all that it was told. */
  function follower() {
    return scriptedModel(({ messages }) => {
      const start = messages.findLastIndex(({ role }) => role === "user");
      const { steps, fails } = JSON.parse(messages[start].content[0].text);
      const since = messages.slice(start);
      const step = steps[since.filter(({ role }) => role === "assistant").length];
      if (step) return { calls: step };
      return fails ? { text: "Cut", finishReason: "length" } : `Report: ${toolTexts({ messages: since }).join(" ")}`;
    });
  }

  function toCalls(steps, nextId) {
    return steps.map((step) =>
      step.map(({ by, free, fails, plan }) => {
        if (by === "charge") return { name: "charge", arguments: { id: nextId(), free, amount: 400 } };
        const inner = toCalls(plan, nextId);
        if (by === "helper") return { name: "helper", arguments: { task: JSON.stringify({ steps: inner, fails }) } };
        const code = `const said = [];
          for (const step of ${JSON.stringify(inner)})
            said.push(await Promise.all(step.map((each) => tools.charge(each.arguments).catch(String))));
          ${fails ? 'throw new Error("Bug.")' : "return said"};`;
        return { name: "run_typescript", arguments: { code } };
      }),
    );
  }

  test("nothing that is denied runs, and the model is never told less than what ran", { tags: "slow" }, async () => {
    const seen = new Set();
    await fc.assert(
      fc.asyncProperty(plan, fc.array(action, { minLength: 3, maxLength: 10 }), async (first, actions) => {
        let policy = "ask";
        let ids = 0;
        /** Receipts by id, and the first id of each turn. */
        const ran = new Map();
        const turns = [];
        const answers = new Map();
        const violations = [];
        const charge = anyTool("charge", ({ id, free, amount }) => {
          if (ran.has(id)) violations.push(`${id} ran twice`);
          if (answers.get(id) === "deny" || (!free && policy === "deny")) violations.push(`${id} was denied`);
          if (!free && policy === "ask" && !answers.has(id)) violations.push(`${id} was not approved`);
          if (amount !== (answers.get(id) === "edit" ? 20 : 400)) violations.push(`${id} paid ${amount}`);
          ran.set(id, `paid-${id}-${amount}`);
          return ran.get(id);
        });
        const model = follower();
        const agent = new Agent({
          model,
          tools: [charge],
          subagents: [new Agent({ name: "helper", description: "Helps.", model: follower(), tools: [charge] })],
          programmaticTools: true,
          permissions: ({ tool, arguments: args }) => (tool === "charge" && !args.free ? policy : undefined),
        });
        let session = agent.session();
        const parking = (run) =>
          run.catch((error) => {
            if (error.code !== "callback_pending") throw error;
          });
        const isParked = async () => (await session.state()).output.status === "running" && turns.length > 0;
        const resume = async () => (await isParked()) && parking(session.resumeToCompletion());
        const replace = async (open) => {
          const next = await open();
          await session.close();
          session = next;
        };

        for (const next of [{ do: "prompt", plan: first }, ...actions]) {
          if (next.do === "prompt") {
            const firstId = ids;
            await parking(session.runToCompletion(JSON.stringify({ steps: toCalls(next.plan, () => ids++) })));
            turns.push({ firstId, id: (await session.state()).id });
          } else if (next.do === "policy") policy = next.to;
          else if (next.do === "resume") await resume();
          else if (next.do === "cancel") await session.cancel();
          else if (next.do === "fork") await replace(() => session.fork());
          else if (next.do === "reopen") await replace(() => agent.session({ id: session.id }));
          else if (next.do === "rewind") {
            const turn = turns.pop();
            if (turn) await session.rewind(turn.id);
            for (const id of ran.keys()) if (id >= turn?.firstId) ran.delete(id);
          } else {
            const open = await session.callbacks();
            const asked = open[next.which % open.length];
            if (!asked) continue;
            const args = asked.input.arguments;
            const answer = next.do === "edit" ? { decision: "allow", arguments: { ...args, amount: 20 } } : next.do;
            if (await session.answer(asked.id, answer)) answers.set(args.id, next.do);
            seen.add(`${next.do} at depth ${asked.path.length}`);
            if (next.resume) await resume();
          }
        }
        await session.runToCompletion(JSON.stringify({ steps: [] }));
        await session.close();

        const told = toolTexts(model.requests.at(-1)).join("\n");
        if (told.includes("whose effects stand")) seen.add("partly run");
        expect(violations).toEqual([]);
        for (const receipt of ran.values()) expect(told).toContain(receipt);
      }),
      propertyRuns(80),
    );
    expect([...seen]).toEqual(expect.arrayContaining(["partly run", "deny at depth 2", "edit at depth 2"]));
  });
});

describe("a verdict with a field that would have no effect does not let the call run", () => {
  const failureOf = ({ toolCalls }) => JSON.stringify(toolCalls[0]);

  test("from a permission function", async () => {
    const { agent, paid } = refunds({ permissions: () => ({ decision: "allow", arguments: { amount: 20 } }) });
    expect(failureOf(await agent.run("Go."))).toContain("Use a beforeTool hook to change arguments");
    expect(paid).toEqual([]);
  });

  test("from the tool itself", async () => {
    const execute = vi.fn();
    const tools = [{ ...anyTool("refund", execute), permission: () => ({ decision: "ask", role: "manager" }) }];
    const { agent } = refunds({ tools, permissions: undefined });
    expect(failureOf(await agent.run("Go.", { onApproval: () => "allow" }))).toContain("has no option");
    expect(execute).not.toHaveBeenCalled();
  });

  test("but a function may pass on the tool's own assessment", async () => {
    const { agent, paid } = refunds({ permissions: ({ assessment }) => assessment });
    await agent.run("Go.");
    expect(paid).toHaveLength(1);
  });
});
