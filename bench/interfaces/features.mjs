// The rows. `turns(n)` is the work at size n: for each turn, the model's replies in order.
// A reply is `{ calls }`, or `{ deltas }` for the answer. A call has the text that its result must hold.
import { argsAt, deltaAt, RESULT_END, resultAt } from "../peers/workloads.mjs";

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const SKILLS = times(20, (i) => `skill-${i}`);
export const COMPACT_AT = 10_000;
export const ANSWER_SCHEMA = {
  type: "object",
  properties: {
    rows: {
      type: "array",
      items: { type: "object", properties: { id: { type: "integer" }, name: { type: "string" } }, required: ["id"] },
    },
  },
  required: ["rows"],
};

/** What a lookup tool returns. Its `path` says how many bytes. */
export const lookUp = ({ path, line }) =>
  resultAt(line, Math.min(path, 2048)).padStart(path, 'export const label = "text";\n');

const say = (count = 5) => ({ deltas: times(count, deltaAt) });
const call = (name, args, result, replies) => ({ name, args, result, replies });
const step = (...calls) => ({ calls });
const lookup = (i, bytes = 32) => {
  const args = { ...argsAt(i), path: String(bytes) };
  return call(`lookup_${i % 10}`, args, bytes > 2048 ? resultAt(i) : lookUp(args));
};
const oneByOne = (count, make) => [[...times(count, (i) => step(make(i))), say()]];
const atOnce = (count, make) => [[step(...times(count, make)), say()]];

function editAndRun(path) {
  return [
    call("write_file", { path, content: resultAt(0), overwrite: true }, path),
    call("search_replace", { file_path: path, content: [{ old_str: RESULT_END, new_str: "edited" }] }, path),
    call("read_file", { path }, "edited"),
    call("grep", { pattern: "edited", path }, "edited"),
    call("bash", { command: `tail -n 1 ${path} | tr a-z A-Z` }, "EDITED"),
  ].map((each) => step(each));
}

function delegate(child, steps) {
  const read = step(call("read_file", { path: "notes.txt" }, RESULT_END));
  const answer = say(steps * 100);
  return call("explore", { task: `task ${child}` }, answer.deltas.join(""), [...times(steps, () => read), answer]);
}

function program(count) {
  const code = `const look = (line: number) => tools.lookup_0({ path: "2048", line, mode: "text" });
const results = await Promise.all(Array.from({ length: ${count / 2} }, (_, i) => look(i)));
while (results.length < ${count}) results.push(await look(results.length));
return results.join("").length + " bytes";`;
  return call("run_typescript", { code }, `${count * 2048} bytes`);
}

function loadSkill(i) {
  const name = SKILLS[(i >> 1) % SKILLS.length];
  return i % 2 ? call("skill", { name, file: "notes.txt" }, RESULT_END) : call("skill", { name }, `Steps of ${name}`);
}

const question = (i) => ({ questions: [{ question: `Ship ${i}?`, options: [{ label: "Today" }, { label: "No" }] }] });
const rows = (count) => JSON.stringify({ rows: times(count, (id) => ({ id, name: `row ${id}` })) });

/**
 * `needs` names what the agent is given, in agent.mjs and command-drivers.mjs. `asks` counts the callbacks that the host
 * must get. The turns of `before` run unmeasured, in processes of their own.
 */
export const FEATURES = {
  "Long reply": { size: 20_000, unit: "deltas", needs: [], turns: (n) => [[say(n)]] },
  "Tool loop": { size: 100, unit: "steps", needs: ["tools"], turns: (n) => oneByOne(n, lookup) },
  "Parallel calls": { size: 200, unit: "calls", needs: ["tools"], turns: (n) => atOnce(n, lookup) },
  "Large results": {
    size: 200,
    unit: "kB, 10 times",
    needs: ["tools"],
    turns: (n) => oneByOne(10, (i) => lookup(i, n * 1000)),
  },
  "Many turns": { size: 20, unit: "turns", needs: ["turns"], turns: (n) => times(n, () => [say(50)]) },
  Approvals: { size: 20, unit: "steps", needs: ["approvals"], asks: (n) => n, turns: (n) => oneByOne(n, lookup) },
  "Client tools": {
    size: 20,
    unit: "steps",
    needs: ["questions"],
    asks: (n) => n,
    turns: (n) => oneByOne(n, (i) => call("ask_user_question", question(i), "Today")),
  },
  "Typed answer": {
    size: 2000,
    unit: "rows",
    needs: ["typed"],
    turns: (n) => [[{ deltas: rows(n).match(/.{1,8}/g) }]],
  },
  Subagents: {
    size: 8,
    unit: "steps in each of 5",
    needs: ["subagents"],
    turns: (n) => atOnce(5, (child) => delegate(child, n)),
  },
  "MCP calls": {
    size: 20,
    unit: "steps of 5",
    needs: ["mcp"],
    turns: (n) => [[...times(n, (i) => step(...times(5, (j) => lookup(i * 5 + j, 256)))), say()]],
  },
  Programs: { size: 100, unit: "calls", needs: ["tools", "programs"], turns: (n) => atOnce(1, () => program(n)) },
  Skills: { size: 20, unit: "loads", needs: ["skills"], turns: (n) => oneByOne(n, loadSkill) },
  "Files and bash": {
    size: 5,
    unit: "rounds of 5 tools",
    needs: ["files"],
    turns: (n) => [[...times(n, (i) => editAndRun(`work/${n}-${i}.ts`)).flat(), say()]],
  },
  Compaction: {
    size: 50,
    unit: "steps of 2 kB",
    needs: ["tools", "compaction"],
    turns: (n) => oneByOne(n, (i) => lookup(i, 2048)),
  },
  Reopening: {
    size: 300,
    unit: "stored calls",
    needs: ["tools", "store"],
    before: (n) => atOnce(n, (i) => lookup(i, 256)),
    turns: () => [[say()]],
  },
};
