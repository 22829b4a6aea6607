// node bench/tokens/run.mjs [--agents ours,pi,original] [TASK...]
// Replays each transcript through each agent, and prints the bills. See README.md.
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { mistralServer } from "vibe-sdk/testing";
import { table, whole } from "../peers/measure.mjs";
import { start, translate, USAGE } from "./agents.mjs";
import { Sight } from "./sight.mjs";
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

/** Whether a call only shows files, so that an agent that still has their text would not make it. */
function onlyReads({ name, arguments: args }) {
  if (name === "bash") return /^(?:cat|head|tail|sed -n|grep|rg) [^;&>\n]*$/.test(args.command);
  return name === "read_file" || name === "grep";
}

/** A read of the 100 lines around a quote: about what the recorded model fetches when it has lost one. */
function readAround({ path, line }, root) {
  const lines = readFileSync(resolve(root, path), "utf8").split("\n");
  const start_line = Math.max(1, lines.findIndex((each) => each.includes(line)) - 49);
  return { name: "read_file", arguments: { path, start_line, limit: 100 } };
}

/** Our replay fills `refetches` with the calls that only fetched old text again, and the other agents skip those. */
async function replay(task, agent, refetches) {
  const place = prepare(task, "work");
  const steps = JSON.parse(readFileSync(transcriptOf(task), "utf8").replaceAll("{root}", place.root)).map(
    ({ text, calls = [] }, step) => ({ text, calls: calls.map((call, at) => ({ ...call, key: `${step}.${at}` })) }),
  );
  const session = { requests: [], replies: [], rereads: [] };
  const sight = new Sight();
  let made = [];

  /** If the next step's edits quote text that has left our request, we first pay for a step that reads it again. */
  function nextOfOurs({ messages }) {
    const couldBeLost = sight.hasLost;
    for (const [at, isOld] of sight.look(messages).entries()) {
      if (isOld && couldBeLost && made[at].key && onlyReads(made[at])) refetches.add(made[at].key);
    }
    const lost = session.rereads.includes(session.replies.length - 1) ? [] : sight.lostQuotes(steps[0].calls);
    if (lost.length > 0) session.rereads.push(session.replies.length);
    const step = lost.length > 0 ? { calls: lost.map((quote) => readAround(quote, place.root)) } : steps.shift();
    made = step.calls;
    return step;
  }

  const model = await mistralServer(
    ({ body }) => {
      for (;;) {
        const step = agent === "ours" ? nextOfOurs(body) : steps.shift();
        const calls = step.calls
          .filter(({ key }) => !refetches.has(key))
          .flatMap((call) => translate(agent, withCurrentId(call, body.messages), place.root));
        if (step.calls.length > 0 && calls.length === 0) continue;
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

  writeFileSync(join(scratch, `${task}-${agent}.json`), JSON.stringify(session));
  const counted = execFileSync(join(cache, "python/bin/python"), [join(import.meta.dirname, "bill.py")], {
    input: JSON.stringify(session),
  });
  return {
    ...JSON.parse(counted),
    steps: session.requests.length,
    rereads: session.rereads.length,
    tree: sh("git add -A && git write-tree", place.root),
  };
}

const agents = [...new Set(["ours", ...values.agents.split(",")])];
const COUNTS = ["Steps", "Rereads", "Preamble", "Fresh", "Cached", "Output", "Floor", "Bill"];
const PARTS = ["Replies", "New", "Prompt", "Recent", "Older", "Breaks"];
const rows = [];
const ourParts = [];
const totals = Object.fromEntries(agents.map((agent) => [agent, 0]));
for (const task of tasks) {
  let first;
  const refetches = new Set();
  for (const agent of agents) {
    const result = await replay(task, agent, refetches);
    first ??= result;
    if (!["long", "backlog"].includes(task)) totals[agent] += result.bill;
    const counts = COUNTS.map((field) => whole(result[field.toLowerCase()]));
    rows.push([
      task,
      agent,
      ...counts,
      `${(result.bill / first.bill).toFixed(2)}x`,
      result.tree === first.tree ? "yes" : "NO",
    ]);
  }
  ourParts.push([task, ...PARTS.map((part) => whole(first.parts[part.toLowerCase()]))]);
  if (refetches.size > 0) console.log(`${task}: the others skip ${refetches.size} calls that fetch old text again.`);
}
console.log(table(["Task", "Agent", ...COUNTS, "Ratio", "Same files"], rows));
console.log(`\nThe parts of our bill:\n${table(["Task", ...PARTS], ourParts)}`);
const ratios = agents.map((agent) => `${agent} ${(totals[agent] / totals[agents[0]]).toFixed(2)}x`);
if (totals[agents[0]] > 0) console.log(`\nOver the short tasks: ${ratios.join(", ")}`);
