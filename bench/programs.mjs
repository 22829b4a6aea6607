// What programs and tool search save and cost. Requests are measured as the loopback server receives them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { Agent, hostSandbox, mistral, tool } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const sum = (values) => values.reduce((a, b) => a + b, 0);
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

/** The bytes of each request of a turn, and the last tool result that the model read. */
async function send(steps, options) {
  const server = await mistralServer([...steps, "Done."]);
  await new Agent({ model: mistral({ model: "mistral-large-4", baseUrl: server.url }), ...options }).run(
    "Which customers in France have a late order?",
  );
  await server.close();
  const bytes = server.requests.map(({ raw }) => Buffer.byteLength(raw));
  return { bytes, read: server.requests.at(-1).body.messages.at(-1).content };
}

async function filterAndJoin() {
  const notes = "Nothing of note. ".repeat(118);
  const lookUp = (name, field, type, value) =>
    tool({
      name,
      description: `The ${name} record for a customer id, from 0 to 24.`,
      inputSchema: object({ id: { type: "integer" } }),
      outputSchema: object({ id: { type: "integer" }, [field]: { type }, notes: { type: "string" } }),
      execute: ({ id }) => ({ id, [field]: value(id), notes }),
    });
  const tools = [
    lookUp("customer", "country", "string", (id) => (id % 2 ? "DE" : "FR")),
    lookUp("order", "late", "boolean", (id) => id % 3 === 0),
  ];
  const calls = Array.from({ length: 50 }, (_, n) => ({ name: tools[n % 2].name, arguments: { id: n >> 1 } }));
  const code = `const rows = await Promise.all(Array.from({ length: 25 }, (_, id) =>
    Promise.all([tools.customer({ id }), tools.order({ id })])));
  return rows.filter(([customer, order]) => customer.country === "FR" && order.late).map(([{ id }]) => id);`;

  const program = await send([call("run_typescript", { code })], { tools, programmaticTools: true });
  assert.equal(program.read, "[0,6,12,18,24]");
  console.log(`Filter and join 50 results of 2 KB\n  one program: ${sum(program.bytes)} request bytes`);
  const ways = { "in parallel": [{ calls }], "one by one": calls.map((one) => ({ calls: [one] })) };
  for (const [way, steps] of Object.entries(ways)) {
    const bytes = sum((await send(steps, { tools })).bytes);
    console.log(`  direct calls, ${way}: ${bytes} bytes, ${(bytes / sum(program.bytes)).toFixed(0)}x`);
  }
}

async function thousandTools() {
  const tools = Array.from({ length: 1000 }, (_, n) =>
    tool({
      name: `service${n % 200}_action${n}`,
      description: `Carries out action ${n} on a record of service ${n % 200}, and returns the record as changed.`,
      inputSchema: object({ id: { type: "string", description: "The id of the record." } }),
      execute: () => n,
    }),
  );
  const sandbox = hostSandbox({ root: "." });
  const agents = {
    alone: {},
    "with programs": { programmaticTools: true },
    "with file and shell tools": { sandbox },
    "with both": { sandbox, programmaticTools: true },
  };
  console.log("First request with 1,000 tools");
  for (const [name, options] of Object.entries(agents))
    console.log(`  ${name}: ${(await send([], { tools, ...options })).bytes[0]} bytes`);
}

async function startUp() {
  const starts = [];
  let began;
  const mark = tool({
    name: "mark",
    description: "",
    inputSchema: object({}),
    execute: () => starts.push(performance.now() - began),
  });
  const write = () => {
    began = performance.now();
    return call("run_typescript", { code: "const count: number = await tools.mark(); return count;" });
  };
  for (let run = 0; run < 101; run++)
    await new Agent({ model: scriptedModel([write, "Done."]), tools: [mark], programmaticTools: true }).run("Go.");
  const [cold, ...warm] = starts;
  const p95 = warm.toSorted((a, b) => a - b)[94];
  console.log("From the model's reply to a program's first tool call, programs back to back");
  console.log(
    `  cold: ${cold.toFixed(0)} ms\n  warm: median ${median(warm).toFixed(1)} ms, 95th percentile ${p95.toFixed(1)} ms`,
  );
}

/** The inspector lists the scripts that a fresh process has loaded. */
function unused() {
  const count = (options) => {
    const script = `import { Session } from "node:inspector";
      import { Agent, hostSandbox } from "vibe-sdk";
      import { scriptedModel } from "vibe-sdk/testing";
      const model = scriptedModel(["Done."]);
      await new Agent({ model, ${options} }).run("Go.");
      const inspector = new Session();
      let loaded = 0;
      inspector.connect();
      inspector.on("Debugger.scriptParsed", ({ params }) => (loaded += params.url.startsWith("file:") ? params.length : 0));
      inspector.post("Debugger.enable");
      const added = JSON.stringify(model.requests[0]).match(/run_typescript|search_tools/g) ?? [];
      console.log(loaded >> 10, "KB of code loaded,", added.length, "mentions in the request");`;
    return execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" }).trim();
  };
  console.log(`Paying for programs and search\n  plain agent: ${count("")}`);
  console.log(`  coding agent: ${count('sandbox: hostSandbox({ root: "." })')}`);
  console.log(`  with programs, for comparison: ${count("programmaticTools: true")}`);
}

await startUp();
await filterAndJoin();
await thousandTools();
unused();
