// 10,000 turns of random trouble. The choices are seeded; the timing, and so the races, vary from run to run.
import { readdirSync, readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep, setImmediate as tick } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Agent, clientTool, fileStore, hostSandbox, memoryStore, stdioMcp, ToolError } from "vibe-sdk";
import { mistralServer } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { fold } from "../support/events";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { anyTool, modelAt } from "../support/tools";

const { numRuns: SESSIONS, seed: SEED } = propertyRuns(400);
const TURNS_PER_SESSION = 25;
const SESSIONS_AT_ONCE = 16;
const STUCK_MS = 60_000;
/** The later half is 5,000 turns, so this catches a leak of 600 bytes a turn. */
const MOST_HEAP_GROWTH = 3e6;
const MCP_SERVER = resolve("test/mcp/stdio-double.mjs");
const EXPECTED_FAILURES = /^(provider_error|network|rate_limited|output_truncated|empty_reply|refusal|step_limit)$/;

function dice(seed) {
  let state = seed % 2_147_483_647 || 1;
  const below = (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return Math.floor((state / 2_147_483_647) * limit);
  };
  return { below, chance: (percent) => below(100) < percent, pick: (list) => list[below(list.length)] };
}

const FAULTS = [
  { status: 429 },
  { status: 500 },
  { status: 503 },
  ...["drop", "eof", "error"].map((fault) => ({ text: "Half an answer", fault })),
  { text: "Cut off at the", finishReason: "length" },
  { calls: [{ name: "work", arguments: '{"half":' }], finishReason: "length" },
  { calls: [{ name: "work", arguments: "not JSON" }] },
  { calls: [{ name: "no.such tool", id: "call_0" }] },
  { finishReason: "refusal" },
  { thinking: "Only a thought." },
  "",
];
const ARGUMENTS = {
  helper: [{ task: "Help." }],
  bash: ["echo hello", "exit 3", "sleep 0.02 | cat", "sleep 60 &"].map((command) => ({ command })),
  process_start: [{ command: "sleep 60" }],
  double__pid: [{}],
  double__nonsense: [{}],
  double__slow: [{ steps: 1 }],
  double__crash: [{}],
  ...Object.fromEntries(["work", "fail", "crash", "wait", "guarded", "ask"].map((name) => [name, [{}]])),
};

function randomReply({ below, chance, pick }, { tools = [] }) {
  if (chance(15)) return pick(FAULTS);
  const names = tools.map((tool) => tool.function.name).filter((name) => name in ARGUMENTS);
  const thinking = chance(20) ? "Let me think." : undefined;
  if (names.length === 0 || chance(65)) return { thinking, text: "All done now.", delayMs: chance(10) ? 1 : undefined };
  const calls = Array.from({ length: 1 + below(3) }, () => pick(names));
  return {
    thinking,
    fragmentCalls: chance(30),
    calls: calls.map((name) => ({ name, arguments: pick(ARGUMENTS[name]) })),
  };
}

/** One session's life: its agent, its turns, and what must hold after each. */
class Trial {
  calm = false;
  #ran = new Set();
  #faults = [];
  #agent;
  #session;
  #tally;

  constructor(number, server, root, tally) {
    this.dice = dice(SEED + number * 7_919_113);
    this.#tally = tally;
    const model = modelAt(server, { headers: { "x-trial": `${number}` }, retry: { attempts: 2, initialDelayMs: 0 } });
    const shared = { model, tools: this.#tools(), limits: { maxSteps: 6 }, compaction: { threshold: 3000 } };
    this.#agent = new Agent({
      ...shared,
      subagents: [new Agent({ ...shared, name: "helper", description: "Helps." })],
      store: number % 7 === 0 ? fileStore(join(root, "sessions")) : memoryStore(),
      sandbox: number % 20 === 0 ? hostSandbox({ root }) : undefined,
      mcps: number % 33 === 0 ? { double: stdioMcp({ command: process.execPath, args: [MCP_SERVER], cwd: root }) } : {},
    });
    this.#session = this.#agent.session();
  }

  #tools() {
    const once = (name, execute, options = {}) => {
      const guard = (_args, context) => {
        if (this.#ran.has(context.callId)) this.#faults.push(`${name} ran twice`);
        this.#ran.add(context.callId);
        return execute(context);
      };
      return anyTool(name, guard, options);
    };
    return [
      once("work", () => "x".repeat(this.dice.below(1500))),
      once("fail", () => Promise.reject(new ToolError("It did not work."))),
      once("crash", () => JSON.parse("{")),
      once("wait", ({ signal }) => sleep(this.dice.below(12), "Waited.", { signal }), { timeoutMs: 8 }),
      once("guarded", ({ approved }) => approved ?? this.#faults.push("ran unapproved"), { permission: "ask" }),
      clientTool({ name: "ask", description: "Asks the host.", inputSchema: { type: "object" } }),
    ];
  }

  async run() {
    for (let turn = 1; turn < TURNS_PER_SESSION; turn++) {
      await this.#turn(`Turn ${turn}.`);
      await this.#betweenTurns();
    }
    this.calm = true;
    const { output, history } = await this.#session.runToCompletion("Still there?");
    this.#tally("turn");
    expect(output).toMatchObject({ status: "completed", value: { response: "Still here." } });
    await this.#session.close();
    expect((await this.#agent.store.read(this.#session.id)).history).toEqual(history);
    expect(this.#faults).toEqual([]);
  }

  async #turn(prompt) {
    const { chance, pick } = this.dice;
    const steering = `Steering for ${prompt}`;
    const stop = new AbortController();
    // A signal that has aborted before the run starts would leave no turn to check.
    const abort = () => tick().then(() => stop.abort());
    const meddling = [
      chance(15) && this.#soon(pick([abort, () => this.#session.cancel()])),
      chance(15) && this.#soon(() => this.#session.steer(steering)),
    ];
    const onApproval = () => this.#soon(() => pick(["allow", "allow", "deny", undefined]));
    const options = { signal: stop.signal, onApproval, onCallback: () => pick(["Answered.", undefined]) };
    await this.#read(this.#session.run(prompt, options));
    const [, steered] = await Promise.all(meddling);

    let state = await this.#session.state();
    while (state.output.status === "running") state = await this.#unpark(options);
    const { output, history } = state;
    this.#tally("turn");
    this.#tally(output.status);
    if (output.status === "failed") expect(output.code, output.error).toMatch(EXPECTED_FAILURES);
    expect(JSON.stringify(history).includes('"generating"')).toBe(false);
    if (!steered) return;
    this.#tally("steered");
    const said = history.filter((entry) => entry.type === "message" && entry.payload.content[0]?.text === steering);
    expect(said).toHaveLength(1);
  }

  async #read(events) {
    if (this.dice.chance(3)) {
      for await (const _ of events) if (this.dice.chance(30)) break;
      return;
    }
    const { folded, result } = await fold(events);
    if (this.dice.chance(10)) expect(folded.history).toEqual(result.history);
  }

  async #unpark(options) {
    const { chance } = this.dice;
    this.#tally("parked");
    if (chance(20)) await this.#reopen();
    const session = this.#session;
    if (chance(10)) await session.cancel();
    for (const { id } of await session.callbacks())
      await (chance(80) ? session.answer(id, "allow") : session.reject(id, "No."));
    await this.#read(session.resume(options));
    return session.state();
  }

  async #betweenTurns() {
    const roll = this.dice.below(100);
    const session = this.#session;
    if (roll < 3) await this.#reopen();
    else if (roll < 5) await session.rewind((await session.state()).id);
    else if (roll < 7) await session.compact().catch(({ code }) => expect(code).toMatch(EXPECTED_FAILURES));
    else if (roll < 8) this.#session = await session.fork().finally(() => session.close());
  }

  async #reopen() {
    await this.#session.close();
    this.#session = this.#agent.session({ id: this.#session.id });
  }

  /** Acts a few turns of the event loop from now, which spreads it over the phases of a turn. */
  async #soon(action) {
    for (let ticks = this.dice.below(8); ticks > 0; ticks--) await tick();
    return action();
  }
}

function linksOf(paths) {
  return paths.flatMap((path) => {
    try {
      return readlinkSync(path);
    } catch {
      return [];
    }
  });
}
const descriptors = () => linksOf(readdirSync("/proc/self/fd").map((fd) => `/proc/self/fd/${fd}`));
/** The host sandbox keeps up to 16 pipes ready for the next commands. */
const isPipe = (target) => target.includes("/vibe-pipes-");
const MOST_SPARE_PIPE_ENDS = 32;
/** Some builds of OpenSSL keep /dev/urandom open from its first use. */
const otherDescriptors = () => descriptors().filter((target) => !isPipe(target) && target !== "/dev/urandom").length;
const processesIn = (root) =>
  linksOf(readdirSync("/proc").map((pid) => `/proc/${pid}/cwd`)).filter((cwd) => cwd === root);

function heapUsed() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return process.memoryUsage().heapUsed;
}

async function unlessStuck(number, work) {
  const done = new AbortController();
  const stuck = sleep(STUCK_MS, null, { signal: done.signal }).then(() => Promise.reject(new Error("It is stuck.")));
  await Promise.race([work, stuck])
    .catch((cause) => Promise.reject(new Error(`Session ${number} of seed ${SEED} failed.`, { cause })))
    .finally(() => done.abort());
}

/** Runs the sessions numbered `from` up to `to` against one server, and leaves nothing of its own open. */
async function soak(from, to, root, tally) {
  const trials = new Map();
  await using server = await mistralServer(({ headers, body }) => {
    // The server's log of requests would pass for a leak.
    server.requests.length = 0;
    const trial = trials.get(Number(headers["x-trial"]));
    return !trial || trial.calm ? "Still here." : randomReply(trial.dice, body);
  });
  let next = from;
  const lane = async () => {
    for (let number = next++; number < to; number = next++) {
      trials.set(number, new Trial(number, server, root, tally));
      await unlessStuck(number, trials.get(number).run());
      trials.delete(number);
    }
  };
  await Promise.all(Array.from({ length: SESSIONS_AT_ONCE }, lane));
  expect(server.refusals).toEqual([]);
  return heapUsed();
}

vi.setConfig({ testTimeout: SESSIONS * 1500 });

test("faults, aborts, steering and approvals break no session and leak nothing", async () => {
  const root = scratch();
  const rejections = [];
  const onRejection = (reason) => rejections.push(reason);
  process.on("unhandledRejection", onRejection);
  onTestFinished(() => void process.off("unhandledRejection", onRejection));
  const counts = {};
  const tally = (name) => {
    counts[name] = (counts[name] ?? 0) + 1;
  };
  const descriptorsAtStart = otherDescriptors();

  const heapAtHalf = await soak(0, SESSIONS / 2, root, tally);
  const heapAtEnd = await soak(SESSIONS / 2, SESSIONS, root, tally);

  expect(counts.turn).toBe(SESSIONS * TURNS_PER_SESSION);
  for (const name of ["completed", "failed", "canceled", "parked", "steered"])
    expect(counts[name], name).toBeGreaterThan(SESSIONS / 2);
  expect(rejections).toEqual([]);
  expect(heapAtEnd - heapAtHalf).toBeLessThan(MOST_HEAP_GROWTH);
  await expect.poll(() => processesIn(root), { timeout: 10_000 }).toEqual([]);
  await expect.poll(otherDescriptors, { timeout: 10_000 }).toBeLessThanOrEqual(descriptorsAtStart);
  expect(descriptors().filter(isPipe).length).toBeLessThanOrEqual(MOST_SPARE_PIPE_ENDS);
  expect(readdirSync(join(root, "sessions")).filter((name) => !name.endsWith(".jsonl"))).toEqual([]);
});
