// npm run bench -- [--only a,b] [--workloads cold,loop,loop+tls] [--runs 5] [--json file]
// Runs each contender in a fresh process per workload and prints the medians. Exits 1 if any result was wrong.
// A contender is a folder of contenders/, or vibe-sdk:<variant>. The peers need Node 22 or later.
import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { install } from "./install.mjs";
import { here, measure, median, startServer, table, whole } from "./measure.mjs";
import { WORKLOADS } from "./workloads.mjs";

const { values: options } = parseArgs({
  options: {
    only: { type: "string", default: "vibe-sdk,pi,vercel-ai,openai-agents,floor-tuned" },
    workloads: { type: "string", default: "cold,stream,loop,fanout,paced,loop+tls,fanout+tls,paced+tls" },
    runs: { type: "string", default: "5" },
    json: { type: "string" },
  },
});
const contenders = options.only.split(",");
for (const contender of contenders) install(here("contenders", contender));
const workloads = options.workloads.split(",");
const servers = { plain: await startServer() };
if (options.workloads.includes("+tls")) servers.tls = await startServer({ tls: true });

async function sample(contender, workload) {
  const [name, transport = "plain"] = workload.split("+");
  const server = servers[transport];
  await server.stats();
  const { stdout, ...cost } = await measure([here("worker.mjs"), contender, name, server.baseURL], {
    env: server.env,
  });
  const stats = await server.stats();
  const { sessions, steps } = WORKLOADS[name];
  if (stats.requests !== sessions * (steps + 1))
    throw new Error(`${stats.requests} requests, not ${sessions * (steps + 1)}`);
  return { contender, workload, ...cost, ...JSON.parse(stdout.trim().split("\n").at(-1)), ...stats };
}

// Unmeasured: fill the mock's reply cache and the file cache. A failure shows again below.
for (const workload of workloads) await sample("floor-http", workload);
for (const contender of contenders) await sample(contender, "cold").catch(() => {});

// Round by round, so that a busy minute on the machine falls on everyone.
const samples = [];
const failed = new Set();
for (let round = 1; round <= Number(options.runs); round++) {
  for (const workload of workloads) {
    for (const contender of contenders) {
      const cell = `${contender}/${workload}`;
      if (failed.has(cell)) continue;
      try {
        samples.push(await sample(contender, workload));
        console.error(`${round} ${cell}: ${whole(samples.at(-1).cpuMs)} ms CPU`);
      } catch (error) {
        failed.add(cell);
        console.error(`${round} ${cell} FAILED: ${error.message}`);
      }
    }
  }
}
for (const server of Object.values(servers)) server.stop();

function print(title, fields) {
  const cell = (contender, workload) => {
    if (failed.has(`${contender}/${workload}`)) return "FAILED";
    const mine = samples.filter((s) => s.contender === contender && s.workload === workload);
    return fields.map((field) => whole(median(mine.map((s) => s[field])))).join(" / ");
  };
  console.log(
    `\n${title}\n\n${table(
      ["contender", ...workloads],
      contenders.map((c) => [c, ...workloads.map((w) => cell(c, w))]),
    )}`,
  );
}
print(`Whole process: CPU ms / wall ms / peak RSS MB (Node ${process.version}, median of ${options.runs})`, [
  "cpuMs",
  "wallMs",
  "rssMB",
]);
print("CPU ms after import and setup / the mock's CPU ms / connections used", [
  "runCpuMs",
  "serverCpuMs",
  "connections",
]);
const medianOf = (contender, workload, field) =>
  median(samples.filter((s) => s.contender === contender && s.workload === workload).map((s) => s[field]));
const ours = contenders.filter((name) => name.startsWith("vibe-sdk"));
const peers = contenders.filter((name) => !/^(vibe-sdk|floor)/.test(name));
if (peers.length > 0) {
  const ratio = (contender, workload, field) => {
    const best = Math.min(...peers.map((peer) => medianOf(peer, workload, field) ?? Number.POSITIVE_INFINITY));
    return `${(best / medianOf(contender, workload, field)).toFixed(1)}x`;
  };
  const rows = ours.map((name) => [
    name,
    ...workloads.map((w) => `${ratio(name, w, "cpuMs")} / ${ratio(name, w, "rssMB")}`),
  ]);
  console.log(`\nTimes less CPU / less peak memory than the best peer\n\n${table(["contender", ...workloads], rows)}`);
}
if (options.json)
  writeFileSync(options.json, JSON.stringify({ node: process.version, failed: [...failed], samples }, null, 1));
process.exitCode = failed.size ? 1 : 0;
