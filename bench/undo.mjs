// What checkpoints add to a call in a repository of 50,000 files: node bench/undo.mjs [files]
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, checkpoints, hostSandbox } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";

const count = Number(process.argv[2] ?? 50_000);
const base = mkdtempSync(join(tmpdir(), "vibe-undo-"));
const [root, folder] = [join(base, "work"), join(base, "checkpoints")];

async function measure(label, work) {
  const [cpu, start] = [process.cpuUsage(), performance.now()];
  const result = await work();
  const { user, system } = process.cpuUsage(cpu);
  console.log(`${label}: ${Math.round((user + system) / 1000)} ms of CPU, ${Math.round(performance.now() - start)} ms`);
  return result;
}

try {
  for (let index = 0; index < count; index++) {
    const place = join(root, `p${Math.floor(index / 1000)}`, `m${Math.floor(index / 20)}`);
    if (index % 20 === 0) mkdirSync(place, { recursive: true });
    writeFileSync(join(place, `f${index}.ts`), `export const n = ${index};\n`.repeat(160));
  }
  writeFileSync(join(root, ".gitignore"), "dist/\n*.log\n/coverage\n**/tmp\n*.py[co]\n.cache\n");
  execFileSync("git", ["init", "-q"], { cwd: root });
  // A file that has only just been written is read again at each look.
  await sleep(2100);

  const steps = [];
  const undo = checkpoints({ root, folder });
  const model = scriptedModel(() => steps.shift() ?? "Done.");
  const session = new Agent({ model, sandbox: hostSandbox({ root }), capabilities: [undo] }).session();
  const turn = (label, name, args) => {
    steps.push(call(name, args));
    return measure(label, () => session.runToCompletion("Go.", { onApproval: () => "allow" }));
  };
  const { id } = await turn("A read-only command", "bash", { command: "ls" });
  await turn("An edit", "write_file", { path: "new.ts", content: "" });
  await turn("The first other command", "bash", { command: "touch a" });
  for (const name of ["b", "c"]) await turn("A later command", "bash", { command: `touch ${name}` });
  await turn("One that removes 1,000 files", "bash", { command: "rm -r p0" });
  await measure("Listing the changes", () => undo.changes(session));
  const { restored } = await measure("Restoring them", () => undo.restore(session, id));
  console.log(`${restored.length} files restored; peak memory ${Math.round(process.resourceUsage().maxRSS / 1024)} MB`);
  await session.close();
} finally {
  rmSync(base, { recursive: true, force: true });
}
