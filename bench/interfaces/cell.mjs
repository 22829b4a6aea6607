// One feature through one interface: a session at each of the job's sizes. Prints each one's CPU and id.
// A driver gives `{ session(id), cpu(), stop() }`, and a session is `{ ask(prompt, handlers), retry?(), close?() }`.
// With `startsAfresh`, each of its sessions starts a thread or a process.
import assert from "node:assert/strict";
import { FEATURES } from "./features.mjs";
import { job } from "./job.mjs";
import { PROTOCOL_DRIVERS } from "./protocol-drivers.mjs";
import { SDK_DRIVERS } from "./sdk-drivers.mjs";

process.chdir(job.folder);
const { [job.part]: turnsAt, asks, prompt = () => "Do the work." } = FEATURES[job.feature];
const expected = (replies) => ({
  answer: replies.at(-1).shown ?? replies.at(-1).deltas.join(""),
  failures: replies.filter(({ fails }) => fails).length,
});
const work = job.sizes.map((size) => ({ size, prompt: prompt(size), turns: turnsAt(size).map(expected) }));
const drivers = { ...SDK_DRIVERS, ...PROTOCOL_DRIVERS };
const driver = await (drivers[job.driver] ?? (await import("./command-drivers.mjs")).COMMAND_DRIVERS[job.driver])();

let asked, partial;
const counted = (answer) => () => {
  asked++;
  return answer;
};
const handlers = {
  ...(asks && {
    onApproval: counted("allow"),
    onCallback: counted({ answers: [{ question: "Ship?", answer: "Today", is_other: false }] }),
  }),
  ...(job.needs.includes("partials") && { onPartial: (value) => (partial = value) }),
};

const report = { cpuMs: [], ids: [], startsAfresh: driver.startsAfresh };
let spent = 0;
for (const [i, { size, prompt, turns }] of work.entries()) {
  asked = 0;
  const session = await driver.session(job.ids?.[i]);
  for (const { answer, failures } of turns) {
    let asking = session.ask(prompt, handlers);
    for (let left = failures; left > 0; left--) {
      await assert.rejects(asking, /Out of credit/);
      asking = session.retry();
    }
    const { id, text } = await asking;
    assert(text === answer, `Wrong answer: ${JSON.stringify(text.slice(0, 200))}`);
    report.ids[i] = id;
  }
  await session.close?.();
  assert.equal(asked, asks?.(size) ?? 0, "Wrong number of callbacks");
  if (handlers.onPartial) assert.equal(partial.rows.length, size, "Wrong last partial");
  const total = await driver.cpu();
  report.cpuMs.push(total - spent);
  spent = total;
}
await driver.stop();
process.stdout.write(JSON.stringify(report), () => process.exit(0));
