// node bench/tokens/run.mjs [--agents ours,pi,original] [TASK...]
// Replays each transcript through each agent, and prints the bills. See README.md.
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { mistralServer } from "vibe-sdk/testing";
import { table, whole } from "../peers/measure.mjs";
import { start, translate, USAGE } from "./agents.mjs";
import { cache, fetchProject, installTools, prepare, scratch, sh, TASKS } from "./tasks.mjs";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { agents: { type: "string", default: "ours,pi,original" }, isolated: { type: "boolean" } },
});
const transcriptOf = (task) =>
  join(process.env.VIBE_TRANSCRIPTS ?? join(import.meta.dirname, "transcripts"), `${task}.json`);
const tasks =
  positionals.length > 0 ? positionals : Object.keys(TASKS).filter((task) => existsSync(transcriptOf(task)));
if (tasks.length === 0) throw new Error("There is no transcript. README.md says how to record one.");

if (!values.isolated) {
  installTools();
  for (const task of tasks) fetchProject(TASKS[task].project);
  // The agents can reach nothing but the model beside them.
  const isolation = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
  process.exit(spawnSync("bwrap", [...isolation, ...process.argv, "--isolated"], { stdio: "inherit" }).status ?? 1);
}

/** Gives `read_output` the id that its result has in this run. */
function withCurrentId({ result, ...call }, messages) {
  const text = JSON.stringify(messages.filter(({ role }) => role === "tool")[result] ?? "");
  const id = /read_output id (\d+) /.exec(text)?.[1];
  return id ? { ...call, arguments: { ...call.arguments, id: Number(id) } } : call;
}

async function replay(task, agent) {
  const place = prepare(task, "work");
  const steps = JSON.parse(readFileSync(transcriptOf(task), "utf8").replaceAll("{root}", place.root));
  const session = { requests: [], replies: [] };
  const model = await mistralServer(
    ({ body }) => {
      for (;;) {
        const step = steps.shift();
        const calls = (step.calls ?? []).flatMap((call) =>
          translate(agent, withCurrentId(call, body.messages), place.root),
        );
        if (step.calls?.length && calls.length === 0) continue;
        session.requests.push(body);
        session.replies.push({ content: step.text, tool_calls: calls.map((call) => ({ function: call })) });
        return { text: step.text, calls: JSON.parse(JSON.stringify(calls)), usage: USAGE };
      }
    },
    { lenient: true },
  );
  const [code] = await once(start(agent, TASKS[task].prompt, place, model.url), "exit");
  await model.close();
  if (code !== 0 || steps.length > 0)
    throw new Error(`${agent} ended ${task} with code ${code}, ${steps.length} steps early.`);

  writeFileSync(join(scratch, `${task}-${agent}.json`), JSON.stringify(session.requests.at(-1), null, 1));
  const counted = execFileSync(join(cache, "python/bin/python"), [join(import.meta.dirname, "bill.py")], {
    input: JSON.stringify(session),
  });
  return {
    ...JSON.parse(counted),
    steps: session.requests.length,
    tree: sh("git add -A && git write-tree", place.root),
  };
}

const agents = values.agents.split(",");
const rows = [];
const totals = Object.fromEntries(agents.map((agent) => [agent, 0]));
for (const task of tasks) {
  let first;
  for (const agent of agents) {
    const result = await replay(task, agent);
    first ??= result;
    if (task !== "long") totals[agent] += result.bill;
    const counts = ["steps", "preamble", "fresh", "cached", "output", "bill"].map((field) => whole(result[field]));
    rows.push([
      task,
      agent,
      ...counts,
      `${(result.bill / first.bill).toFixed(2)}x`,
      result.tree === first.tree ? "yes" : "NO",
    ]);
  }
}
console.log(
  table(["Task", "Agent", "Steps", "Preamble", "Fresh", "Cached", "Output", "Bill", "Ratio", "Same files"], rows),
);
const ratios = agents.map((agent) => `${agent} ${(totals[agent] / totals[agents[0]]).toFixed(2)}x`);
if (totals[agents[0]] > 0) console.log(`\nOver the short tasks: ${ratios.join(", ")}`);
