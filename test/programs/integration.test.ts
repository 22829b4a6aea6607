import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Agent, fileStore, hostSandbox, mistral, stdioMcp } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { fold } from "../support/events";
import { runExample } from "../support/examples";
import { runCode } from "../support/programs";
import { scratch } from "../support/scratch";
import { anyTool } from "../support/tools";

const everything = stdioMcp({
  command: process.execPath,
  args: [resolve("node_modules/@modelcontextprotocol/server-everything/dist/index.js"), "stdio"],
});

test("a program uses files, the shell and an MCP server, and asks where they would", { tags: "slow" }, async () => {
  const root = scratch({ "a.txt": "2", "b.txt": "3" });
  const code = `const { files } = await tools.glob({ pattern: "*.txt" });
    const [a, b] = await Promise.all(files.sort().map(async (path) => Number((await tools.bash({ command: "cat " + path })).stdout)));
    const content = await tools["demo__get-sum"]({ a, b });
    await tools.write_file({ path: "sum.md", content });
    const weather = await tools["demo__get-structured-content"]({ location: "Chicago" });
    return [(await tools.read_file({ path: "sum.md" })).content.includes("is 5"), typeof weather.temperature];`;
  const asked = [];
  const onApproval = ({ tool }) => asked.push(tool) && "allow";
  const options = { sandbox: hostSandbox({ root }), mcps: { demo: everything } };
  expect(await runCode(code, options, { onApproval })).toBe('[true,"number"]');
  expect(asked).toContain("write_file");
  expect(readFileSync(join(root, "sum.md"), "utf8")).toContain("is 5");
});

test.each([false, true])(
  "built-in tools are shown (programs: %s), also beside 1,000 more",
  async (programmaticTools) => {
    const model = scriptedModel(["Done.", "Done."]);
    const options = { model, sandbox: hostSandbox({ root: scratch() }), programmaticTools };
    await new Agent(options).run("Go.");
    const tools = Array.from({ length: 1000 }, (_, n) => anyTool(`tool_${n}`, () => n));
    await new Agent({ ...options, tools }).run("Go.");
    const [alone, crowded] = model.requests.map(({ tools }) => tools.map(({ name }) => name));
    expect(alone).toEqual(expect.arrayContaining(["bash", "read_file"]));
    expect(crowded).toEqual(alone);
  },
);

test("search, a program, hooks and a typed answer work across a compaction and a restart", async () => {
  const paid = [];
  const pay = anyTool("pay_invoice", ({ id }) => paid.push(id), { permission: "ask" });
  const card = anyTool("get_card", () => "card 4242");
  const code = `const card = await tools.get_card(); [1].forEach(async (id) => { await tools.pay_invoice({ id }); }); console.log(card);`;
  await using server = await mistralServer([
    call("search_tools", { query: "pay invoice" }),
    '{"note":"found"}',
    "A summary.",
    call("run_typescript", { code }),
    ({ body }) => JSON.stringify({ note: body.messages.at(-1).content.split("\n")[0] }),
  ]);
  const options = {
    model: mistral({ model: "mistral-large-4", baseUrl: server.url }),
    tools: [pay, card, ...Array.from({ length: 200 }, (_, n) => anyTool(`tool_${n}`, () => n))],
    programmaticTools: true,
    outputSchema: { type: "object", properties: { note: { type: "string" } }, required: ["note"] },
    hooks: { afterTool: ({ name }) => (name === "get_card" ? { value: "card ****" } : undefined) },
    store: fileStore(scratch()),
  };
  const first = new Agent(options).session({ id: "one" });
  await first.runToCompletion("Find it.");
  await first.compact();
  await expect(first.runToCompletion("Pay.")).rejects.toMatchObject({ code: "callback_pending" });
  await first.close();
  await using second = new Agent(options).session({ id: "one" });
  await second.answer((await second.callbacks())[0].id, "allow");
  const { output } = (await fold(second.resume())).result;
  expect(JSON.parse(output.value.response)).toEqual({ note: "card ****" });
  expect(paid).toEqual([1]);
  expect(server.refusals).toEqual([]);
});

test("the example runs", { tags: "slow" }, async () => {
  const code = `const owed = await Promise.all((await tools.list_customers()).map(async ({ id, name }) => {
      const unpaid = (await tools.get_invoices({ customerId: id })).filter(({ paid }) => !paid);
      return { name, euros: unpaid.reduce((sum, { euros }) => sum + euros, 0) };
    }));
    return owed.sort((a, b) => b.euros - a.euros)[0].name;`;
  await using server = await mistralServer([
    call("run_typescript", { code }),
    ({ body }) => body.messages.at(-1).content,
  ]);
  expect((await runExample("programmatic-tools.ts", { server })).stdout).toBe("Customer 27\n");
  expect(server.refusals).toEqual([]);
});
