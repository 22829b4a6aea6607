import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { Agent, clientTool, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { fold, toolTexts } from "../support/events";
import { programmer, runCode } from "../support/programs";
import { propertyRuns } from "../support/property";
import { anyTool } from "../support/tools";

/** Runs `code`, answering one callback at each parking, each time in a new agent that has only the store. */
async function runAcrossRestarts(code, options, answer = (open) => [open[0].id, "allow"]) {
  const store = memoryStore();
  for (let parkings = 0; ; parkings++) {
    const agent = new Agent({ model: programmer(code), programmaticTools: true, store, ...options });
    await using session = agent.session({ id: "one" });
    if (parkings > 0) await session.answer(...answer(await session.callbacks()));
    const { output } = (await fold(parkings > 0 ? session.resume() : session.run("Go."))).result;
    if (output.status !== "running") return { text: output.value.response, parkings };
  }
}

const guarded = anyTool("guarded", () => "done", { permission: "ask" });

test("time, randomness, races and timers are the same after a restart", async () => {
  let first;
  const tools = [
    anyTool("wait", ({ ms }) => sleep(ms, ms)),
    anyTool("report", (args) => (first = args), { permission: "ask" }),
  ];
  const code = `console.log("once");
    const order = [];
    const timer = new Promise((resolve) => setTimeout(resolve, 20, "timer"));
    await Promise.all([tools.wait({ ms: 60 }), timer, tools.wait({ ms: 1 })].map(async (end) => order.push(await end)));
    const seen = { order, random: Math.random(), now: Date.now(), date: new Date() };
    await tools.report(seen);
    await tools.report(seen);
    return seen;`;
  const began = Date.now();
  const { text, parkings } = await runAcrossRestarts(code, { tools });
  expect([text, parkings]).toEqual([`once\n${JSON.stringify(first)}`, 2]);
  expect(first.now).toBeGreaterThan(began);
  expect(await runCode("return Math.random()")).not.toBe(String(first.random));
});

test("however calls interleave and approvals are ordered, each runs once and gets its own result", async () => {
  const step = fc.record({ ask: fc.boolean(), ms: fc.nat(3) });
  const chains = fc.array(fc.array(step, { maxLength: 3 }), { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(chains, fc.nat(), async (chains, pick) => {
      const ran = [];
      const work = anyTool("work", ({ id, ms }) => ran.push(id) && sleep(ms, id), {
        permission: ({ ask }) => (ask ? "ask" : "allow"),
      });
      const code = `return Promise.all(${JSON.stringify(chains)}.map(async (chain, a) => {
        const results = [];
        for (const [b, step] of chain.entries()) results.push(await tools.work({ ...step, id: a + "." + b, salt: Math.random() }));
        return results;
      }));`;
      const { text } = await runAcrossRestarts(code, { tools: [work] }, (open) => [
        open[pick % open.length].id,
        "allow",
      ]);
      const ids = chains.map((chain, a) => chain.map((_, b) => `${a}.${b}`));
      expect(JSON.parse(text)).toEqual(ids);
      expect(ran.sort()).toEqual(ids.flat());
    }),
    propertyRuns(15),
  );
});

test("the program itself can need approval", async () => {
  const options = { tools: [guarded], permissions: () => "ask" };
  expect(await runAcrossRestarts("return tools.guarded()", options)).toEqual({ text: "done", parkings: 2 });
});

test("a denial rejects only its call", async () => {
  const code = "return (await Promise.allSettled([tools.guarded(), tools.guarded()])).map(({ status }) => status);";
  const answers = ["deny", "allow"];
  const { text } = await runAcrossRestarts(code, { tools: [guarded] }, (open) => [open[0].id, answers.shift()]);
  expect(text).toBe('["rejected","fulfilled"]');
});

test("an approval handler sees the inner call, and the program does not park", async () => {
  const asked = [];
  const onApproval = ({ tool, arguments: args }) => asked.push([tool, args]) && "allow";
  expect(await runCode("return tools.guarded({ a: 1 })", { tools: [guarded] }, { onApproval })).toBe("done");
  expect(asked).toEqual([["guarded", { a: 1 }]]);
});

test("an answer that comes while another call runs is acted on at once", async () => {
  let release;
  const blocked = anyTool("blocked", async () => {
    while ((await session.callbacks()).length === 0) await sleep(5);
    await sleep(20);
    const released = new Promise((resolve) => (release = resolve));
    await session.answer((await session.callbacks())[0].id, "allow");
    return released;
  });
  const tools = [blocked, anyTool("release", () => release(1), { permission: "ask" })];
  const model = programmer("return (await Promise.all([tools.blocked(), tools.release()]))[0];");
  await using session = new Agent({ model, tools, programmaticTools: true }).session();
  expect((await session.runToCompletion("Go.")).output.value.response).toBe("1");
});

test("client tools and a subagent's approvals park a program too", async () => {
  const model = scriptedModel((request) => toolTexts(request)[0] ?? call("guarded"));
  const options = {
    tools: [clientTool({ name: "pick", description: "Asks.", inputSchema: { type: "object" } })],
    subagents: [new Agent({ model, name: "helper", description: "Helps.", tools: [guarded] })],
  };
  const code = 'return [await tools.pick(), await tools.helper({ task: "Go." })];';
  const answer = ([{ id, name }]) => [id, name === "pick" ? "red" : "allow"];
  expect(await runAcrossRestarts(code, options, answer)).toEqual({ text: '["red","done"]', parkings: 2 });
});

test.each([
  "await tools.read({ n: 2 }); await tools.guarded();",
  "await tools.guarded(); await tools.read({ n: 1 });",
  "await tools.read({ n: 1 });",
  "return 1;",
])("a program that resumes as %j is stopped", async (changed) => {
  const versions = ["await tools.read({ n: 1 }); await tools.guarded();", changed];
  const beforeTool = (hooked) =>
    hooked.name === "run_typescript" ? { ...hooked, arguments: { code: versions.shift() } } : hooked;
  const ran = [];
  const tools = [anyTool("read", () => ran.push("read")), { ...guarded, execute: () => ran.push("guarded") }];
  const { text } = await runAcrossRestarts("", { tools, hooks: { beforeTool } });
  expect(text).toContain("did not make the same calls as before");
  expect(ran).toEqual(["read"]);
});

function refusing(store, refuses) {
  const open = async (header) => {
    const writer = await store.open(header);
    return { ...writer, append: (patches) => (refuses() ? Promise.reject(new Error("full")) : writer.append(patches)) };
  };
  return { ...store, open };
}

test("a call whose end was never stored is reported to the program as interrupted", async () => {
  const store = memoryStore();
  const ran = [];
  const model = programmer("return [await tools.add({ n: 1 }), await tools.add({ n: 2 }).catch(String)];");
  const options = { model, tools: [anyTool("add", ({ n }) => ran.push(n))], programmaticTools: true };
  const lost = new Agent({ ...options, store: refusing(store, () => ran.length === 2) }).session({ id: "one" });
  await expect(lost.runToCompletion("Go.")).rejects.toThrow("full");
  await lost.close().catch(() => {});
  await using session = new Agent({ ...options, store }).session({ id: "one" });
  const { result } = await fold(session.resume());
  expect(result.output.value.response).toBe('[1,"ToolError: add: The call was interrupted. Its outcome is unknown."]');
  expect(ran).toEqual([1, 2]);
});

test("whichever write the store refuses, the program resumes and no call runs twice", async () => {
  for (let failing = 1, failed = true; failed; failing++) {
    let writes = 0;
    const store = refusing(memoryStore(), () => ++writes === failing);
    const ran = [];
    const tools = [anyTool("add", ({ n }) => ran.push(n))];
    const model = programmer("await tools.add({ n: 1 }); return tools.add({ n: 2 });");
    await using session = new Agent({ model, tools, programmaticTools: true, store }).session();
    const error = await session.runToCompletion("Go.").then(
      () => undefined,
      (error) => error,
    );
    failed = error !== undefined;
    if (!failed) expect(failing).toBeGreaterThan(5);
    else {
      expect(error.code).toBe("store_failed");
      await fold(session.resume()).catch(({ message }) => expect(message).toMatch(/no unfinished turn/i));
    }
    expect(ran).toEqual([1, 2]);
    expect(toolTexts(model.requests.at(-1))).toEqual(["2"]);
  }
});
