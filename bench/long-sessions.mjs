// node bench/long-sessions.mjs [--runs 3] [--dist path/to/another/dist] [--only list|turns|read]
// Many sessions, many turns and a very large session, at the usual size and ten times it. Each case is a fresh process.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { Agent, fileStore, tool } from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { home, measure, median, startServer, table, whole } from "./peers/measure.mjs";

const text = { type: "string" };
const { values } = parseArgs({ options: { runs: { ...text, default: "3" }, dist: text, only: text } });
const dist = resolve(values.dist ?? join(import.meta.dirname, "../dist"));
const load = (entry) => {
  const path = import.meta.resolve(entry).split("/dist/").at(-1);
  return `await import(${JSON.stringify(pathToFileURL(join(dist, path)))})`;
};
const server = await startServer();
const model = "mistral-large-4";
const env = { MISTRAL_BASE_URL: `${server.baseURL}/v1`, MISTRAL_API_KEY: "mock" };
const program = (body) => ["--input-type=module", "-e", `const { Agent, fileStore } = ${load("vibe-sdk")}; ${body}`];
const agentIn = (folder) =>
  `const agent = new Agent({ model: "${model}", store: fileStore(${JSON.stringify(folder)}) });`;
const rows = new Map();

/** `expected` is what the process must print. */
async function note(name, args, expected, more = {}) {
  const samples = [];
  for (let run = 0; run < Number(values.runs); run++) {
    const sample = await measure(args, { env: { ...env, ...more }, timeoutMs: 300_000 });
    if (!expected.test(sample.stdout.trim())) throw new Error(`${name} printed ${sample.stdout.slice(0, 200)}`);
    samples.push(sample);
  }
  const cell = ["cpuMs", "rssMB"].map((field) => whole(median(samples.map((sample) => sample[field])))).join(" / ");
  rows.set(name, [...(rows.get(name) ?? []), cell]);
}

async function list(count) {
  const VIBE_HOME = join(home, `list-${count}`);
  const folder = join(VIBE_HOME, "vibe-sdk", "sessions");
  const options = JSON.stringify({ id: "s0", metadata: { cwd: home, model, provider: "mistral" } });
  await measure(program(`${agentIn(folder)} await agent.run("hi", ${options});`), { env });
  const journal = readFileSync(join(folder, "s0.jsonl"));
  for (let index = 1; index < count; index++) writeFileSync(join(folder, `s${index}.jsonl`), journal);
  const listing = (first) => program(`${agentIn(folder)} ${first}; console.log((await agent.store.list()).length);`);
  const forget = `process.getBuiltinModule("fs").rmSync(${JSON.stringify(join(folder, ".listing"))}, { force: true })`;
  await note("Listing 2,000 sessions for the first time", listing(forget), RegExp(`^${count}$`));
  await note("Listing them in a later process", listing(""), RegExp(`^${count}$`));
  const vibe = [join(dist, "cli/vibe.js"), "-p", "hi"];
  await note("`vibe -p --continue` among them", [...vibe, "--continue"], /\w/, { VIBE_HOME });
  await note("`vibe -p --resume ID`, for scale", [...vibe, "--resume", "s0"], /\w/, { VIBE_HOME });
}

async function turns(count) {
  const loop = (opening, turn) =>
    program(`${agentIn(join(home, "turns"))} const id = crypto.randomUUID(); ${opening}; let state;
      for (let n = 0; n < ${count}; n++) state = ${turn};
      console.log(state.history.length);`);
  const entries = RegExp(`^${2 * count}$`);
  await note("100 turns of `agent.run(prompt, { id })`", loop("", '(await agent.run("hi", { id })).state'), entries);
  const open = loop("const session = agent.session({ id })", 'await session.runToCompletion("hi")');
  await note("The same in an open session, for scale", open, entries);
}

/** Each turn has ten results of 20 kB. The server and its client are one process. */
async function read(count) {
  const folder = join(home, `read-${count}`);
  const served = (body) =>
    program(`${agentIn(folder)} const { serve } = ${load("vibe-sdk/server")}; const { remoteAgent } = ${load("vibe-sdk/client")};
      const server = await serve(agent, { port: 0, token: "bench" });
      const remote = remoteAgent({ url: server.url, token: "bench" });
      ${body}; await server.close();`);
  await measure(served('await remote.run("hi", { id: "big" })'), { env });
  const store = fileStore(folder);
  const [{ id }] = await store.list();
  const result = 'const a = f("key");\n'.repeat(1000);
  const script = scriptedModel((_, index) =>
    index % 2 ? "Done." : { calls: Array.from({ length: 10 }, (_, n) => ({ name: "read", arguments: { n } })) },
  );
  const agent = new Agent({
    model: { ...script, generate: (request, sink) => script.generate({ ...request, messages: [] }, sink) },
    tools: [tool({ name: "read", description: "Read.", inputSchema: { type: "object" }, execute: () => result })],
    compaction: false,
    store,
  });
  const session = agent.session({ id });
  for (let turn = 0; turn < count; turn++) await session.runToCompletion("Go.");
  await session.close();
  console.error(`${count} turns take ${whole(statSync(join(folder, `${id}.jsonl`)).size / 1e6)} MB`);
  const print = (session) =>
    `const session = ${session}; console.log((await session.state()).history.length); await session.close()`;
  const all = RegExp(`^${2 + 23 * count}$`);
  await note("Reopening 90 large turns", program(`${agentIn(folder)} ${print(`agent.session({ id: "${id}" })`)}`), all);
  await note("Reading them all over HTTP", served(print('remote.session({ id: "big" })')), all);
  if (!values.dist)
    await note("Reading the latest 10 over HTTP", served(print('remote.session({ id: "big", turns: 10 })')), /^230$/);
}

for (const [work, usual] of [
  [list, 2000],
  [turns, 100],
  [read, 90],
]) {
  if ((values.only ?? work.name) === work.name) for (const size of [usual, 10 * usual]) await work(size);
}
server.stop();
console.log(`Node ${process.version}, CPU ms / peak MB, median of ${values.runs}\n`);
console.log(
  table(
    ["Work", "Usual", "Ten times"],
    Array.from(rows, ([name, cells]) => [name, ...cells]),
  ),
);
