// The cost of a `bash` call over a bare spawn, and the host's memory while a command prints 1 GB and 10 GB.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Agent, hostSandbox, isolatedSandbox } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";

const SANDBOXES = { host: hostSandbox, isolated: isolatedSandbox };
const TARGET_MS = { host: 10, isolated: 25 };
const ROUNDS = 100;
const COMMAND = "echo hello";

/** A session, and a function that takes one whole turn with one `bash` call, permission check included. */
function start(name, root) {
  let command;
  const model = scriptedModel(({ messages }) =>
    messages.at(-1).role === "tool" ? "Done." : call("bash", { command }),
  );
  const session = new Agent({ model, sandbox: SANDBOXES[name]({ root }) }).session();
  async function bash(next) {
    command = next;
    const { history } = await session.runToCompletion("Go.", { onApproval: () => "allow" });
    const { output } = history.findLast(({ type }) => type === "task_result").payload.state;
    if (output.value?.returncode !== 0) throw new Error(JSON.stringify(output));
  }
  return { session, bash };
}

async function time(run) {
  const started = performance.now();
  await run();
  return performance.now() - started;
}

function bareSpawn() {
  const child = spawn("bash", ["-c", COMMAND], { stdio: ["ignore", "pipe", "pipe"] });
  child.stdout.resume();
  child.stderr.resume();
  return once(child, "close");
}

const median = (times) => times.sort((a, b) => a - b)[times.length >> 1];

async function latency(name, root) {
  const { session, bash } = start(name, root);
  const first = await time(() => bash(COMMAND));
  const [bare, ours] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    bare.push(await time(bareSpawn));
    ours.push(await time(() => bash(COMMAND)));
  }
  await session.close();
  const [base, cost] = [median(bare), median(ours)];
  console.log(
    `${name}: ${cost.toFixed(1)} ms a call, bare spawn ${base.toFixed(1)} ms: ${(cost / base).toFixed(2)}x, ` +
      `${(cost - base).toFixed(1)} ms more (target ${TARGET_MS[name]}); first call, with start-up, ${first.toFixed(0)} ms`,
  );
}

/** Runs in a process of its own, since peak memory cannot be reset. */
async function memory(name, root) {
  const { session, bash } = start(name, root);
  const print = (megabytes) => bash(`yes 'a line of output from a noisy build' | head -c ${megabytes}000000`);
  const peak = () => process.resourceUsage().maxRSS / 1024;
  await print(0);
  const idle = peak();
  const seconds = (await time(() => print(1000))) / 1000;
  const atOne = peak();
  await print(10_000);
  await session.close();
  console.log(
    `${name}: peak memory ${idle.toFixed(0)} MB idle, ${atOne.toFixed(0)} MB printing 1 GB (in ${seconds.toFixed(1)} s), ` +
      `${peak().toFixed(0)} MB printing 10 GB: ${(peak() / atOne).toFixed(2)}x`,
  );
}

const [only, given] = process.argv.slice(2);
if (only) await memory(only, given);
else {
  const root = mkdtempSync(join(tmpdir(), "vibe-bench-"));
  try {
    for (const name of Object.keys(SANDBOXES)) {
      await latency(name, root);
      execFileSync(process.execPath, [fileURLToPath(import.meta.url), name, root], { stdio: "inherit" });
    }
  } finally {
    rmSync(root, { recursive: true });
  }
}
