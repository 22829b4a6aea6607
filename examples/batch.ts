// Extracts typed data from every file in a folder, all at once, for ten cents at most: `batch.ts invoices`.
// Run it again, and it skips what is done and takes up what failed.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { Agent, Budget, fileStore } from "vibe-sdk";
import { z } from "zod";

const budget = new Budget({ maxCostUsd: 0.1 });
const agent = new Agent({
  model: "mistral-small-latest",
  instructions: "Extract the invoice's data.",
  outputSchema: z.object({ vendor: z.string(), total: z.number() }),
  limits: { budget },
  store: fileStore("sessions"),
  // An answer that had to be sent back gets a stronger model.
  hooks: { beforeModel: ({ step }) => (step > 1 ? { model: "mistral-large-4" } : undefined) },
});

const folder = process.argv[2] ?? "invoices";
const names = await readdir(folder);
const results = await Promise.allSettled(
  names.map(async (name) => agent.run(await readFile(join(folder, name), "utf8"), { idempotencyKey: name })),
);
for (const [at, result] of results.entries()) {
  if (result.status === "rejected") console.log(`${names[at]}: ${result.reason.code}`);
  else console.log(`${names[at]}: ${result.value.output.vendor} ${result.value.output.total}`);
}
console.log(`Spent $${budget.spent.cost_usd?.toFixed(4)}`);
