// A customer asks for a refund on one replica, and a manager approves it on another.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Agent, fileStore, tool } from "vibe-sdk";
import { remoteAgent } from "vibe-sdk/client";
import { type Caller, serve } from "vibe-sdk/server";
import { call, scriptedModel } from "vibe-sdk/testing";
import { z } from "zod";

declare module "vibe-sdk" {
  interface RunContext {
    ledger?: string[];
  }
}

const refund = tool({
  name: "refund",
  description: "Refunds an amount in euros.",
  inputSchema: z.object({ amount: z.number() }),
  approver: "manager",
  execute: ({ amount }, { context, approved }) => context.ledger?.push(`${amount} euros, approved by ${approved?.by}`),
});

const logins = new Map<string | null, Caller>([
  ["ann's cookie", { id: "ann", tenant: "acme" }],
  ["max's cookie", { id: "max", tenant: "acme", roles: ["manager"] }],
]);
const ledgers = new Map<string | undefined, string[]>([["acme", []]]);
const folder = mkdtempSync(join(tmpdir(), "sessions-"));
const model = scriptedModel([call("refund", { amount: 40 }), "Your refund is on its way."]);

const replica = () =>
  serve(new Agent({ model, tools: [refund], store: fileStore(folder) }), {
    authenticate: (request) => logins.get(request.headers.get("cookie")),
    context: ({ tenant }) => ({ ledger: ledgers.get(tenant) ?? [] }),
  });
const [first, second] = [await replica(), await replica()];

const chat = remoteAgent({ url: first.url, headers: { cookie: "ann's cookie" } }).session();
await chat.runToCompletion("Please refund my 40 euros.").catch((error: Error) => console.log(error.message));

const manager = remoteAgent({ url: second.url, headers: { cookie: "max's cookie" } });
for (const approval of await manager.approvals()) await manager.decide(approval, "allow");

const { output } = await chat.resumeToCompletion();
console.log(output.status, ledgers.get("acme"));

await Promise.all([first.close(), second.close()]);
rmSync(folder, { recursive: true });
