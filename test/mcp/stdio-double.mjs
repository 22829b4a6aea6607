// A stdio server that misbehaves on request. It appends what it receives to the file named by LOG.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\r\n`);
const says = (text) => ({ content: [{ type: "text", text: String(text) }] });
const answers = new Map();
const waiting = [];
const paid = {};
paid.promise = new Promise((resolve) => Object.assign(paid, { resolve }));

const tools = {
  pid: () => says(process.pid),
  hang: () => new Promise(() => {}),
  nonsense: () => 5,
  big: ({ length }) => says("é".repeat(length)),
  crash() {
    console.error("Out of widgets");
    process.exit(3);
  },
  grow() {
    tools.grown = () => says("new");
    send({ method: "notifications/tools/list_changed" });
    return says("grew");
  },
  spoil() {
    methods["tools/list"] = () => ({});
    send({ method: "notifications/tools/list_changed" });
    return says("spoilt");
  },
  async slow({ steps }, progressToken) {
    for (let progress = 0; progress < steps; progress++) {
      send({ method: "notifications/progress", params: { progressToken, progress } });
      await sleep(50);
    }
    return says("finished");
  },
  env: () => says(JSON.stringify(process.env)),
  /** Ignores a cancellation, and asks its question when `release` is called. */
  async pay() {
    console.error("Paying for Alice");
    await new Promise((resolve) => waiting.push(resolve));
    return tools.ask({ message: "Pay 400?" }).then(paid.resolve);
  },
  /** Returns at once, and asks its question when `release` is called. */
  order() {
    void tools.pay();
    return says("queued");
  },
  release() {
    waiting.pop()?.();
    return paid.promise;
  },
  async ask({ message = "Age?" }) {
    const id = `q${answers.size}`;
    const requestedSchema = { type: "object", properties: { age: { type: "integer", default: 7 } } };
    send({ id, method: "elicitation/create", params: { message, requestedSchema } });
    return says(JSON.stringify(await new Promise((resolve) => answers.set(id, resolve))));
  },
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "double", version: "1" },
  }),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": ({ name, arguments: args, _meta }) => tools[name](args, _meta.progressToken),
};

if (process.env.STUBBORN) {
  process.on("SIGTERM", () => {});
  setTimeout(() => {}, 60_000);
}
if (process.env.FAREWELL) process.stdin.on("end", () => setTimeout(() => appendFileSync(process.env.FAREWELL, ""), 50));
console.log("A banner that is not JSON");
createInterface({ input: process.stdin }).on("line", async (line) => {
  if (process.env.LOG) appendFileSync(process.env.LOG, `${line}\n`);
  const { id, method, params, result } = JSON.parse(line);
  if (!method) answers.get(id)(result);
  else if (id !== undefined) send({ id, result: await methods[method](params) });
});
