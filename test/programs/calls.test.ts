import { setTimeout as sleep } from "node:timers/promises";
import { Agent, ToolError, ToolResult } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { fold, outputsOf, toolTexts } from "../support/events";
import { innerHistory, programmer, runCode } from "../support/programs";
import { runCall } from "../support/tool-calls";
import { anyTool } from "../support/tools";

const double = anyTool("double", ({ n }) => n * 2, { inputSchema: z.object({ n: z.number() }) });
const attempt = (expression) => `return await ${expression}.catch((error) => error.message);`;

test("inner calls are nested in the record and its patches, and only the result reaches the model", async () => {
  const model = programmer("return (await tools.double({ n: 11111 })) > (await tools.double({ n: 1 }));");
  await using session = new Agent({ model, tools: [double], programmaticTools: true }).session();
  const { folded, result } = await fold(session.run("Go."));
  expect(folded.history).toEqual(result.history);
  expect(outputsOf({ history: innerHistory(result) }).map(({ value }) => value)).toEqual([22222, 2]);
  expect(toolTexts(model.requests[1])).toEqual(["true"]);
  expect(JSON.stringify(model.requests[1].messages)).not.toContain("22222");
});

test("calls run concurrently, up to the agent's limit", async () => {
  let running = 0;
  let most = 0;
  const slow = anyTool("slow", async () => {
    most = Math.max(most, ++running);
    await sleep(10);
    running--;
  });
  const code = "await Promise.all(Array.from({ length: 9 }, () => tools.slow()));";
  await runCode(code, { tools: [slow], limits: { maxConcurrentTools: 3 } });
  expect(most).toBe(3);
});

test("validation, hooks and permissions apply", async () => {
  const tools = [double];
  const code = attempt("tools.double({ n: 1 })");
  expect(await runCode(attempt('tools.double({ n: "one" })'), { tools })).toMatch(/^double: Invalid arguments: n/);
  const beforeTool = (hooked) => (hooked.name === "double" ? { ...hooked, arguments: { n: 4 } } : hooked);
  expect(await runCode(code, { tools, hooks: { beforeTool } })).toBe("8");
  const permissions = ({ tool }) => (tool === "double" ? "deny" : undefined);
  expect(await runCode(code, { tools, permissions })).toBe("double: Permission denied.");
  expect(await runCode(code, { tools, toolFilter: (name) => name !== "double" })).toContain("no tool named");
});

test("a tool that a capability withholds is withheld from programs", async () => {
  const without = (tools) => tools.filter((tool) => tool !== double);
  const arrange = (offer) => ({ ...offer, callable: without(offer.callable), shown: without(offer.shown) });
  const options = { tools: [double], capabilities: [{ open: () => ({ arrange }) }] };
  expect(await runCode(attempt("tools.double({ n: 1 })"), options)).toContain("no tool named");
});

test("a hidden error stays hidden", async () => {
  const failing = (error) => ({ tools: [anyTool("fail", () => Promise.reject(error))] });
  expect(await runCode(attempt("tools.fail()"), failing(new Error("secret")))).toBe("fail: The tool failed.");
  expect(await runCode(attempt("tools.fail()"), failing(new ToolError("Try later.")))).toBe("fail: Try later.");
});

test("access decides who may call a tool", async () => {
  const tools = ["direct", "programmatic", "both"].map((access) => anyTool(access, () => "ran", { access }));
  const code = `return Promise.all(["direct", "programmatic", "both", "run_typescript"].map((name) =>
    tools[name]().catch((error) => /cannot call/.test(error.message))));`;
  const model = scriptedModel([call("programmatic"), call("run_typescript", { code }), "Done."]);
  await new Agent({ model, tools, programmaticTools: true }).run("Go.");
  const [first, , last] = model.requests;
  expect(first.tools.map(({ name }) => name)).toEqual(["direct", "both", "run_typescript"]);
  expect(first.instructions.match(/\w+(?=\(args)/g)).toEqual(["programmatic", "both"]);
  expect(toolTexts(last)).toEqual([expect.stringContaining("no tool named"), '[true,"ran","ran",true]']);
  expect(last.tools).toBe(first.tools);
});

test("when a program fails, running calls finish and waiting ones never start", async () => {
  const ran = [];
  const write = anyTool("write", ({ n }) => sleep(200).then(() => ran.push(n)));
  const code = `const writes = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((n) => tools.write({ n }));
    await tools.nope();`;
  const text = await runCode(code, { tools: [write], limits: { maxConcurrentTools: 1 } });
  expect(text).toContain(`whose effects stand: write ×${ran.length}`);
  expect(ran.length).toBeLessThan(9);
});

test("a call that nothing awaits still runs, and its failure is told", async () => {
  expect(await runCode('tools.nope(); return "ok";')).toMatch(/^Error: ToolError: nope: .*\nLine 1/);
  const early = 'tools.nope(); await tools.double({ n: 1 }); await tools.double({ n: 1 }); return "ok";';
  expect(await runCode(early, { tools: [double] })).toMatch(/^Error: ToolError: nope: .*double ×2/s);
});

test("a timeout that is no longer needed holds nothing up", async () => {
  const code = "return Promise.race([tools.double({ n: 1 }), new Promise((resolve) => setTimeout(resolve, 1e6))]);";
  expect(await runCode(code, { tools: [double] })).toBe("2");
  expect(await runCode("setTimeout(() => tools.double(), 1e6); void 0;")).toContain("were dropped");
});

test("cancelling the turn reaches inner calls", async () => {
  const stop = new AbortController();
  let heard;
  const hang = anyTool("hang", (_, { signal }) => {
    heard = signal;
    stop.abort();
    signal.throwIfAborted();
  });
  const error = await runCode("await tools.hang()", { tools: [hang] }, { signal: stop.signal }).catch((error) => error);
  expect(error.code).toBe("canceled");
  expect(heard.aborted).toBe(true);
  expect(outputsOf({ history: innerHistory(error.state) })).toEqual([{ status: "canceled" }]);
});

test("subagents run inside a program, and count against the turn's limits", async () => {
  const model = scriptedModel(({ messages }) => messages[0].content[0].text.toUpperCase());
  const subagents = [new Agent({ model, name: "shout", description: "Shouts." })];
  const code = 'return Promise.all(["a", "b", "c"].map((task) => tools.shout({ task }).catch(() => "refused")));';
  const agent = new Agent({ model: programmer(code), subagents, programmaticTools: true, limits: { maxSubagents: 2 } });
  const { text, usage } = await agent.run("Go.");
  expect(text).toBe('["A","B","refused"]');
  expect(usage.total_tokens).toBe(4 * 15);
});

test("a tool that a hook takes out of the request is out of a program's reach too", async () => {
  const beforeModel = ({ tools }) => ({ tools: tools.filter(({ name }) => name !== "double") });
  const text = await runCode(attempt("tools.double({ n: 1 })"), { tools: [double], hooks: { beforeModel } });
  expect(text).toBe("double: This tool is not available now.");
});

test("the host keeps no images of a program's calls, and only so much of their results", { tags: "slow" }, async () => {
  const image_url = `data:image/png;base64,${"A".repeat(3e6)}`;
  const picture = anyTool("picture", () => new ToolResult({ value: "A cat.", images: [{ type: "image", image_url }] }));
  let reads = 0;
  const large = anyTool("large", () => String(reads++).padEnd(3e6));
  const options = { tools: [picture, large], programmaticTools: { maxMemoryMb: 32 } };
  const looping = (name) => ({ code: `for (let n = 0; n < 40; n++) await tools.${name}(); return "Done.";` });
  expect((await runCall(options, "run_typescript", looping("picture"))).text).toBe("Done.");
  expect((await runCall(options, "run_typescript", looping("large"))).text).toContain("32 MB in all");
  expect(reads).toBe(12);
});

test.each(["get_invoice", "getInvoice"])("tools.%s() is a call of get-invoice, under its rules", async (name) => {
  const tools = [anyTool("get-invoice", () => "paid")];
  const code = attempt(`tools.${name}({})`);
  expect(await runCode(code, { tools })).toBe("paid");
  const permissions = [{ tool: "get-invoice", decision: "deny" }];
  expect(await runCode(code, { tools, permissions })).toMatch(/^get-invoice: .*(denied|not allowed)/i);
});

test.each([
  ["0 / 0", "NaN"],
  ["1 / 0", "Infinity"],
  ['new Date("soon")', "Invalid Date"],
])("an argument of %s is not taken for one that was left out", async (expression, shown) => {
  const inputSchema = z.object({ part: z.union([z.number(), z.string()]).optional() });
  const tools = [anyTool("refund", () => "refunded in full", { inputSchema })];
  const text = await runCode(attempt(`tools.refund({ part: ${expression} })`), { tools });
  expect(text).toBe(`A tool cannot take ${shown}, which "part" is.`);
});
