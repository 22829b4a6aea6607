// One contender, one workload, checked. Prints a line of JSON, or throws.
//   node [--cpu-prof] worker.mjs <contender> <workload> <baseURL>
//
// A contender is contenders/<name>/adapter.mjs:
//   export function setup({ baseURL, apiKey, model, system, tools, maxSteps })
//     returns async run(prompt, onDelta) => final text
// baseURL has no /v1. tools is [{ name, description, execute(args) => Promise<string> }], whose arguments are
// zodArgs or JSON_ARGS from workloads.mjs. Each run() is a new session, and many may be under way at once.
import { answerOf, argsAt, promptFor, QUIET_ENV, resultAt, TOOL_NAMES, WORKLOADS } from "./workloads.mjs";

const [contender, workloadName, baseURL] = process.argv.slice(2);
Object.assign(process.env, QUIET_ENV);
const [folder, variant] = contender.split(":");
const adapter = await import(`./contenders/${folder}/${variant ? "variants" : "adapter"}.mjs`);
const workload = { ...WORKLOADS[workloadName] };
// As many frames, all of them text.
if (adapter.readsThinking === false)
  Object.assign(workload, { thoughts: 0, deltas: workload.thoughts + workload.deltas });
const { sessions, steps, deltas } = workload;
const expected = answerOf(deltas);

function check(ok, what) {
  if (!ok) throw new Error(`${contender}/${workloadName}: ${what}`);
}
const cpuMs = ({ user, system } = process.cpuUsage()) => (user + system) / 1000;

let executions = 0;
const tools = TOOL_NAMES.map((name) => ({
  name,
  description: `Look up part of a source file in index ${name} and return the text around the given line.`,
  async execute({ path, line }) {
    check(name === TOOL_NAMES[line % TOOL_NAMES.length] && path === argsAt(line).path, "wrong tool or arguments");
    executions++;
    return resultAt(line);
  },
}));

const setup = variant ? adapter.variants[variant] : adapter.setup;
const run = await setup({
  baseURL,
  apiKey: "mock",
  model: "mistral-small-latest",
  system: "You are concise.",
  tools,
  maxSteps: steps + 1,
});
const readyMs = cpuMs();

async function session() {
  let streamed = "";
  let count = 0;
  const text = await run(promptFor(workload), (delta) => {
    if (delta) count++;
    streamed += delta;
  });
  check(text === expected, `wrong final text: ${JSON.stringify(text)?.slice(0, 80)}`);
  check(streamed === expected && count === deltas, `wrong deltas (${count} of ${deltas})`);
}
await Promise.all(Array.from({ length: sessions }, session));
check(executions === sessions * steps, `${executions} tool executions, not ${sessions * steps}`);

process.getBuiltinModule("node:fs").writeSync(1, `${JSON.stringify({ runCpuMs: cpuMs() - readyMs })}\n`);
process.exit(0); // idle sockets and timers are not part of the measurement
