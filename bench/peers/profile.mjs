// node profile.mjs <contender> <workload>[+tls]     main-thread self time, by package and by function (--cpu-prof).
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { here, home, measure, startServer, whole } from "./measure.mjs";

const contender = process.argv[2];
const [workload, transport] = process.argv[3].split("+");
const server = await startServer({ tls: transport === "tls" });
const { env } = server;
await measure([here("worker.mjs"), "floor-http", workload, server.baseURL], { env }); // fills the mock's reply cache
const { cpuMs } = await measure(
  ["--cpu-prof", "--cpu-prof-name=run.cpuprofile", here("worker.mjs"), contender, workload, server.baseURL],
  { env },
);
server.stop();
const { nodes, samples, timeDeltas } = JSON.parse(readFileSync(join(home, "run.cpuprofile"), "utf8"));

const byId = new Map(nodes.map((node) => [node.id, node]));
for (const node of nodes) for (const id of node.children ?? []) byId.get(id).parent = node;

/** A native function is charged to its nearest JavaScript caller. */
function area(node) {
  const { url, functionName } = node.callFrame;
  if (!url) return functionName.startsWith("(") ? functionName : area(node.parent);
  if (/undici|webstreams|abort_controller|event_target/.test(url) || url.startsWith("wasm:"))
    return "node: fetch, web streams";
  if (/^node:internal\/(modules|bootstrap)/.test(url)) return "node: module loading";
  if (url.startsWith("node:")) return "node: other";
  if (url.includes("/dist/") && !url.includes("node_modules")) return "vibe-sdk";
  return /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1] ?? "harness, adapter";
}

const busy = samples
  .map((id, i) => [byId.get(id), timeDeltas[i] / 1000])
  .filter(([node]) => node.callFrame.functionName !== "(idle)");
const total = busy.reduce((sum, [, ms]) => sum + ms, 0);
console.log(`${contender}/${workload}: main thread busy ${whole(total)} ms; process CPU ${whole(cpuMs)} ms`);
for (const key of [
  area,
  ({ callFrame }) => `${callFrame.functionName || "(anonymous)"} ${callFrame.url.split("/").at(-1)}`,
]) {
  const sums = new Map();
  for (const [node, ms] of busy) sums.set(key(node), (sums.get(key(node)) ?? 0) + ms);
  for (const [name, ms] of [...sums].sort((a, b) => b[1] - a[1]).slice(0, 20))
    console.log(`${whole((100 * ms) / total).padStart(4)}%  ${name}`);
  console.log();
}
