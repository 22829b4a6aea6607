// node bench/interfaces.mjs [--rows REGEX] [--columns REGEX] [--runs 1] [--with zod,hooks,permissions,store]
//                           [--scale 1] [--profile FOLDER]
// Every feature through every interface, at the usual size and ten times it. Exits 1 if any result was wrong.
// `--columns .` adds the variants that are left out by default. Temporal needs .ci/setup/workflows.sh.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { startPostgres, startTemporal } from "../test/support/services.mjs";
import { FEATURES, SKILLS } from "./interfaces/features.mjs";
import { startModel } from "./interfaces/model.mjs";
import { home, measure, median, table, whole } from "./peers/measure.mjs";
import { resultAt } from "./peers/workloads.mjs";

const FLAGS = { rows: "", columns: "", runs: "1", with: "", scale: "1", profile: "" };
const { values: options } = parseArgs({
  options: Object.fromEntries(Object.entries(FLAGS).map(([name, value]) => [name, { type: "string", default: value }])),
});

const EXTRAS = ["zod", "hooks", "permissions", "store"];
const LIBRARY_ONLY = ["programs", "partials", "redaction", "handoffs", "retry", "budget"];
/** It takes one turn, with nobody to ask. Only its JSON output names the session, for reopening. */
const COMMAND = { lacks: [...LIBRARY_ONLY, "turns", "approvals", "questions", "documents"], storesBy: "json" };
const INTERFACES = {
  "agent.run": { driver: "run", lacks: ["retry"] },
  onText: { driver: "onText" },
  zod: { driver: "onText", needs: ["zod"], isVariant: true },
  "All on": { driver: "onText", needs: EXTRAS },
  Events: { driver: "events", lacks: ["retry"] },
  Blocking: { driver: "blocking" },
  "Blocking events": { driver: "blockingEvents", lacks: ["retry"], isVariant: true },
  "vibe -p": { ...COMMAND, driver: "text" },
  "vibe -p json": { ...COMMAND, driver: "json", isVariant: true },
  "vibe -p streaming": { ...COMMAND, driver: "streaming", isVariant: true },
  ACP: { driver: "acp", lacks: [...LIBRARY_ONLY, "typed"] },
  HTTP: { driver: "http" },
  "/chat": { driver: "chat", lacks: ["partials"] },
  "/ag-ui": { driver: "agUi", lacks: ["partials"] },
  "/mcp": { driver: "mcp", lacks: ["partials", "documents", "retry", "approvals"] },
  Temporal: { driver: "temporal" },
};

const named = (pattern) => (name) => new RegExp(pattern, "i").test(name);
const rows = Object.keys(FEATURES).filter(named(options.rows));
const columns = Object.keys(INTERFACES).filter(
  options.columns ? named(options.columns) : (name) => !INTERFACES[name].isVariant,
);
assert(rows.length > 0, `No row matches. They are: ${Object.keys(FEATURES).join(", ")}`);
assert(columns.length > 0, `No column matches. They are: ${Object.keys(INTERFACES).join(", ")}`);
const extras = options.with.split(",").filter(Boolean);
for (const extra of extras) assert(EXTRAS.includes(extra), `--with takes ${EXTRAS.join(",")}`);

const model = await startModel();
const tools = process.env.VIBE_TEST_TOOLS ?? join(homedir(), ".cache/vibe-sdk-test-tools");
if (columns.includes("Temporal") && ![join(tools, "temporal"), "/usr/lib/postgresql"].every(existsSync)) {
  console.error("Temporal is left out. .ci/setup/workflows.sh installs what it needs.");
  columns.splice(columns.indexOf("Temporal"), 1);
}
const services = columns.includes("Temporal") ? await Promise.all([startPostgres(), startTemporal()]) : [];
const [postgres, temporal] = services;
const env = {
  MISTRAL_BASE_URL: model.url,
  MISTRAL_API_KEY: "mock",
  DATABASE_URL: postgres?.url,
  TEMPORAL_ADDRESS: temporal?.address,
};

/** A new working folder, with nothing left of the cell before. */
function makeFolder() {
  const folder = join(home, "cell", "work");
  rmSync(dirname(folder), { recursive: true, force: true });
  const write = (path, text) => {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  };
  write("notes.txt", resultAt(0));
  for (const name of SKILLS) {
    write(`skills/${name}/SKILL.md`, `---\nname: ${name}\ndescription: Use it.\n---\nSteps of ${name}\n${resultAt(0)}`);
    write(`skills/${name}/notes.txt`, resultAt(0));
  }
  return folder;
}

function runCell(job) {
  const profile = options.profile ? ["--cpu-prof", `--cpu-prof-dir=${resolve(options.profile)}`] : [];
  const replies = job.sizes.flatMap((size) => FEATURES[job.feature][job.part](size).flat());
  return model.play(replies, async () => {
    const args = [...profile, join(import.meta.dirname, "interfaces/cell.mjs")];
    return JSON.parse((await measure(args, { env: { ...env, BENCH_JOB: JSON.stringify(job) } })).stdout);
  });
}

/**
 * Two tiny sessions come first. One pays for starting, and for loading what the feature needs. The other shows what
 * every session pays, where each `startsAfresh` in a thread or process of its own.
 */
async function sample(feature, { driver, needs = [], storesBy = driver }) {
  const { size, before, needs: featureNeeds } = FEATURES[feature];
  const job = {
    id: randomUUID(),
    feature,
    driver,
    needs: [...featureNeeds, ...needs, ...extras],
    sizes: [2, 2, size * options.scale, size * options.scale * 10],
    folder: makeFolder(),
  };
  const { ids } = before ? await runCell({ ...job, part: "before", driver: storesBy }) : {};
  const { cpuMs, summaries, startsAfresh } = await runCell({ ...job, part: "turns", ids });
  assert.equal(summaries > 0, job.needs.includes("compaction"), `${summaries} summaries`);
  const [startUp, tiny, ...sessions] = cpuMs;
  const [usual, tenfold] = sessions.map((ms) => (startsAfresh ? ms - tiny : ms));
  return { startUp, usual, tenfold };
}

const cells = rows.flatMap((row) => columns.map((column) => ({ row, column, samples: [] })));
// Round by round, so that a busy minute on the machine falls on every cell.
for (let round = 1; round <= options.runs; round++) {
  for (const cell of cells) {
    const { row, column, samples } = cell;
    if (INTERFACES[column].lacks?.some((need) => FEATURES[row].needs.includes(need))) continue;
    const started = performance.now();
    try {
      samples.push(await sample(row, INTERFACES[column]));
      const figures = Object.values(samples.at(-1)).map(whole).join(" / ");
      console.error(`${row}, ${column}: ${figures} ms of CPU in ${whole(performance.now() - started)} ms`);
    } catch (error) {
      console.error(`${row}, ${column} failed: ${error.message}`);
      cell.failed = true;
      process.exitCode = 1;
    }
  }
}
await Promise.all(services.map(({ stop }) => stop()));

function line(label, row, show) {
  const text = ({ failed, samples }) => {
    if (failed) return "failed";
    return samples.length > 0 ? show((field) => median(samples.map((sample) => sample[field]))) : "n/a";
  };
  return [label, ...cells.filter((cell) => cell.row === row).map(text)];
}
const labelOf = (row) => `${row}: ${whole(FEATURES[row].size * options.scale)} ${FEATURES[row].unit}`;
const startUp = line(`Start-up (${rows[0].toLowerCase()})`, rows[0], (of) => whole(of("startUp")));
const figures = (of) => `${whole(of("usual"))} (${(of("tenfold") / of("usual")).toFixed(1)})`;
console.log(`Node ${process.version}, median of ${options.runs}. CPU ms at the usual size, without start-up, and in brackets times that at ten times the size.

${table(["", ...columns], [startUp, ...rows.map((row) => line(labelOf(row), row, figures))])}`);
