// node bench/storage.mjs     How a journal grows, and what reopening it costs beside parsing its lines.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Agent, fileStore, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { home, median, table, whole } from "./peers/measure.mjs";

async function milliseconds(action) {
  const started = performance.now();
  await action();
  return performance.now() - started;
}

const rows = [];
for (const [entries, resultBytes] of [
  [1000, 2048],
  [10_000, 2048],
  [10_000, 20],
]) {
  const steps = Math.floor(entries / 3);
  const result = 'const a = f("key");\n'.repeat(resultBytes / 20);
  const model = scriptedModel((_, index) => (index < steps ? call("read", { path: `src/${index}.ts` }) : "Done."));
  const agent = new Agent({
    // The scripted model keeps a copy of every request's messages, which would grow with the square of the steps.
    model: { ...model, generate: (request, sink) => model.generate({ ...request, messages: [] }, sink) },
    tools: [tool({ name: "read", description: "Read.", inputSchema: { type: "object" }, execute: () => result })],
    store: fileStore(home),
    limits: { maxSteps: steps + 1 },
  });
  const { sessionId: id } = await agent.run("Go.");
  const path = join(home, `${id}.jsonl`);

  const [parse, reopen] = [[], []];
  for (let round = 0; round < 9; round++) {
    parse.push(
      await milliseconds(() =>
        readFileSync(path, "utf8")
          .trimEnd()
          .split("\n")
          .map((line) => JSON.parse(line)),
      ),
    );
    // A new store, since one keeps what it has reopened.
    const session = new Agent({ model, store: fileStore(home) }).session({ id });
    reopen.push(await milliseconds(() => session.state()));
    await session.close();
  }
  const ratio = `${(median(reopen) / median(parse)).toFixed(2)}x`;
  rows.push(
    [entries, resultBytes, statSync(path).size / steps, median(parse), median(reopen)].map(whole).concat(ratio),
  );
}
console.log(
  table(["entries", "result bytes", "journal bytes a step", "parse ms", "reopen ms", "reopen / parse"], rows),
);
