// node bench/temporal.mjs                What a step, a turn and an approval cost as a workflow. The model answers at once.
// node bench/temporal.mjs --workers 4    Steps a second as workers are added, each with 250 turns that wait for the model.
// Needs .ci/setup/workflows.sh.
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import pg from "pg";
import { Agent, fileStore, tool } from "vibe-sdk";
import { postgresStore } from "vibe-sdk/postgres";
import { startWorker, temporalAgent } from "vibe-sdk/temporal";
import { call, scriptedModel } from "vibe-sdk/testing";
import { startPostgres, startTemporal } from "../test/support/services.mjs";
import { home, median, table, whole } from "./peers/measure.mjs";

const LONG_TURN = 300;
const TURNS_A_WORKER = 250;
/** The slow model streams a delta every 100 ms, for 10 s. */
const [DELTA_MS, STEP_MS] = [100, 10_000];
const WINDOW_MS = 2 * STEP_MS;
const GIVE_UP_MS = 600_000;
/** A turn's heartbeats follow the lease. At the default, 1,000 turns would keep Temporal's development server busy. */
const LEASE_MS = 300_000;

const { values } = parseArgs({ options: { workers: { type: "string" }, worker: { type: "boolean" } } });
let stepsTaken = 0;
let statementsRun = 0;

/** A prompt such as "work 3" makes three calls of the tool `work`, one a step. */
function agentWith(store) {
  async function generate({ messages, ...request }, sink) {
    if (values.workers) {
      for (const end = Date.now() + STEP_MS; Date.now() < end; await sleep(DELTA_MS)) sink.text("word ");
      stepsTaken++;
    }
    const [name, count] = JSON.stringify(messages[0])
      .match(/(work|ask) (\d+)/)
      .slice(1);
    const step = (messages.length - 1) / 2;
    return scriptedModel([step < count ? call(name, { step }) : "Done."]).generate({ ...request, messages: [] }, sink);
  }
  const define = (name, permission) =>
    tool({ name, permission, description: name, inputSchema: { type: "object" }, execute: () => "x".repeat(500) });
  return new Agent({
    model: { ...scriptedModel([]), generate },
    tools: [define("work", "allow"), define("ask", "ask")],
    limits: { maxSteps: LONG_TURN + 1 },
    store,
  });
}

async function milliseconds(action) {
  const started = performance.now();
  await action();
  return performance.now() - started;
}

async function costs(agent) {
  const typical = async (prompt, rounds, run = () => agent.run(prompt, { onApproval: () => "allow" })) => {
    const times = [];
    for (let round = 0; round < rounds; round++) {
      times.push(await milliseconds(() => run(prompt)));
    }
    return median(times);
  };
  const long = await typical(`work ${LONG_TURN}`, 3);
  const turn = await typical("work 0", 15);
  const step = (long - turn) / LONG_TURN;
  const approval = ((await typical("ask 5", 3)) - turn) / 5 - step;
  const session = agent.session();
  const later = await typical("work 0", 15, (prompt) => session.runToCompletion(prompt));
  await session.close();
  return { step, turn, later, approval };
}

async function printCosts({ store, workflows, addWorker }) {
  await addWorker();
  const agents = { "local, fileStore": agentWith(fileStore(home)), "local, postgresStore": agentWith(store) };
  const measured = [];
  for (const [name, agent] of Object.entries({ ...agents, workflow: workflows })) {
    measured.push({ name, ...(await costs(agent)) });
  }
  const rows = measured.map(({ name, step, turn, later, approval }) => [
    name,
    ...[step, turn, later, approval].map((ms) => ms.toFixed(1)),
    `${(step / measured[1].step).toFixed(2)}x`,
  ]);
  console.log(
    table(["mode", "ms a step", "ms a first turn", "ms a later turn", "ms an approval", "step / postgresStore"], rows),
  );
}

/** Each new worker is filled with turns that outlast the benchmark. Nobody watches them. */
async function printScaling({ postgres, workflows, workers, addWorker }) {
  async function totals() {
    const all = await Promise.all(workers.map((worker) => worker.send("report") && once(worker, "message")));
    const sum = (field) => all.reduce((total, [report]) => total + report[field], 0);
    const [{ running }] = await postgres.sql("SELECT count(*) AS running FROM vibe.sessions WHERE status = 'running'");
    return {
      at: Date.now(),
      steps: sum("steps"),
      cpuMs: sum("cpuMs"),
      rssMB: sum("rssMB"),
      statements: sum("statements"),
      running,
    };
  }
  console.log(
    table(["workers", "running", "steps a second", "CPU ms a step", "MB a worker", "SQL statements a second"], []),
  );
  while (workers.length < Number(values.workers)) {
    await addWorker();
    let unsent = TURNS_A_WORKER;
    const sendSome = async () => {
      while (unsent-- > 0) await workflows.session().send(`work ${LONG_TURN}`);
    };
    await Promise.all(Array.from({ length: 10 }, sendSome));
    await sleep(STEP_MS);
    const before = await totals();
    await sleep(WINDOW_MS);
    const after = await totals();
    const [seconds, steps] = [(after.at - before.at) / 1000, after.steps - before.steps];
    const cpuMs = ((after.cpuMs - before.cpuMs) / steps).toFixed(1);
    const statements = whole((after.statements - before.statements) / seconds);
    const row = [
      workers.length,
      after.running,
      (steps / seconds).toFixed(1),
      cpuMs,
      whole(after.rssMB / workers.length),
      statements,
    ];
    console.log(`| ${row.join(" | ")} |`);
  }
}

async function main() {
  const [postgres, temporal] = await Promise.all([startPostgres({ durable: true }), startTemporal()]);
  const env = { DATABASE_URL: postgres.url, TEMPORAL_ADDRESS: temporal.address };
  const store = postgresStore({ url: postgres.url, leaseMs: LEASE_MS });
  const workflows = temporalAgent({ name: "agent", store, address: temporal.address });
  const workers = [];
  async function addWorker() {
    const args = ["--worker", ...process.argv.slice(2)];
    workers.push(fork(import.meta.filename, args, { env, stdio: ["ignore", "ignore", "ignore", "ipc"] }));
    await once(workers.at(-1), "message");
  }
  try {
    const work = (values.workers ? printScaling : printCosts)({ postgres, store, workflows, workers, addWorker });
    const tooLong = sleep(GIVE_UP_MS, new Error("The benchmark took too long."), { ref: false });
    await Promise.race([work, tooLong.then((error) => Promise.reject(error))]);
  } finally {
    for (const worker of workers) worker.kill("SIGKILL");
    await Promise.all([workflows.close(), store.close()]);
    await Promise.all([postgres.stop(), temporal.stop()]);
  }
}

function report() {
  const { user, system } = process.cpuUsage();
  process.send({
    steps: stepsTaken,
    statements: statementsRun,
    cpuMs: (user + system) / 1000,
    rssMB: process.memoryUsage.rss() / 2 ** 20,
  });
}

if (values.worker) {
  const { query } = pg.Client.prototype;
  pg.Client.prototype.query = function (...args) {
    statementsRun++;
    return query.apply(this, args);
  };
  const store = postgresStore({ leaseMs: LEASE_MS });
  await startWorker({ agents: { agent: agentWith() }, store, maxTurns: TURNS_A_WORKER });
  process
    .on("message", report)
    .on("disconnect", () => process.exit())
    .send("ready");
} else await main();
