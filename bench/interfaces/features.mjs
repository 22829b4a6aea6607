// The rows. `turns(n)` is the work at size n: for each turn, the model's replies in order.
// A reply is `{ calls }`, `{ fails }`, or `{ deltas }` for the answer, with `shown` if the caller must get another text.
// `sees` lists what its request must hold, and a call has the text that its result must hold.
import { argsAt, deltaAt, RESULT_END, resultAt } from "../peers/workloads.mjs";

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const blocksOf = (prompt) => (typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt);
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
  const read = (i) => step(call("read_file", { path: "notes.txt", limit: 1000 + i }, RESULT_END));
  const answer = say(steps * 100);
  return call("explore", { task: `task ${child}` }, answer.deltas.join(""), [...times(steps, read), answer]);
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

function documents(kB) {
  const attach = (document_name, type, text) => {
    const document_url = `data:${type};base64,${btoa(text.padEnd(kB * 1000, "\n17,widget,3.50"))}`;
    return { type: "document", document_name, document_url };
  };
  return [...blocksOf("Read."), attach("a.csv", "text/csv", "id,item"), attach("b.pdf", "application/pdf", "%PDF-1")];
}

const handOver = (i) => [step(call(i % 2 ? "transfer_back" : "transfer_to_billing", {}, "")), step(lookup(i))];

/** A card number in five deltas, after each 95. */
function sayCards(count) {
  const card = [" 4242", " 4242", " 4242", " 4242", ", "];
  const deltas = times(count, (i) => card[(i % 100) - 95] ?? " word");
  return { deltas, shown: deltas.join("").replaceAll("4242 4242 4242 4242", "[redacted]") };
}

/** A test run whose passes are folded, a search of them, and a file that expires later. */
function testAndLookBack(i) {
  const lastId = (body) => Number.parseInt(body.subarray(body.lastIndexOf("read_output id ") + 15), 10);
  return [
    call("bash", { command: `seq -f 'ok %g - run ${i}' 500; echo 'not ok 501'` }, "Folded"),
    call("read_output", (body) => ({ id: lastId(body), pattern: "ok 250" }), `ok 250 - run ${i}`),
    call("bash", { command: `cat notes.txt; echo ${i}` }, RESULT_END),
  ].map((each) => step(each));
}

const typed = (count) => [[{ deltas: rows(count).match(/.{1,8}/g) }]];
const editing = (count) => [[...times(count, (i) => editAndRun(`work/${count}-${i}.ts`)).flat(), say()]];
const delegating = (count) => atOnce(5, (child) => delegate(child, count));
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
  "Typed answer": { size: 2000, unit: "rows", needs: ["typed"], turns: typed },
  "Partial objects": { size: 2000, unit: "rows", needs: ["typed", "partials"], turns: typed },
  Redaction: { size: 20_000, unit: "deltas", needs: ["redaction"], turns: (n) => [[sayCards(n)]] },
  Documents: {
    size: 200,
    unit: "kB of CSV and of PDF",
    needs: ["tools", "documents"],
    prompt: documents,
    turns: () => [[...times(10, (i) => step(lookup(i))), { ...say(), sees: ["id,item", btoa("%PDF-1")] }]],
  },
  Handoffs: {
    size: 20,
    unit: "transfers",
    needs: ["tools", "handoffs"],
    turns: (n) => [[...times(n, handOver).flat(), say()]],
  },
  Retry: {
    size: 20,
    unit: "failures",
    needs: ["tools", "retry"],
    turns: (n) => [[...times(n, (i) => [step(lookup(i)), { fails: true }]).flat(), say()]],
  },
  Subagents: { size: 8, unit: "steps in each of 5", needs: ["subagents"], turns: delegating },
  "With a budget": { size: 8, unit: "steps in each of 5", needs: ["subagents", "budget"], turns: delegating },
  "MCP calls": {
    size: 20,
    unit: "steps of 5",
    needs: ["mcp"],
    turns: (n) => [[...times(n, (i) => step(...times(5, (j) => lookup(i * 5 + j, 256)))), say()]],
  },
  Programs: { size: 100, unit: "calls", needs: ["tools", "programs"], turns: (n) => atOnce(1, () => program(n)) },
  Skills: { size: 20, unit: "loads", needs: ["skills"], turns: (n) => oneByOne(n, loadSkill) },
  "Files and bash": { size: 5, unit: "rounds of 5 tools", needs: ["files"], turns: editing },
  "With checkpoints": { size: 5, unit: "rounds of 5 tools", needs: ["files", "checkpoints"], turns: editing },
  "Folding and expiry": {
    size: 10,
    unit: "rounds of 3 tools",
    needs: ["files", "expiry"],
    turns: (n) => [[...times(n, testAndLookBack).flat(), { ...say(), sees: n < 50 ? [] : ["Old result"] }]],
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
