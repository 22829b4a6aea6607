// Triage hands the conversation to a specialist, who keeps it. Both remember each customer across sessions.
// Run it as: triage.ts CUSTOMER SESSION "MESSAGE"
import { createHash } from "node:crypto";
import { appendFile, mkdir, readFile } from "node:fs/promises";
import { Agent, type Capability, fileStore, Harness, sessionInput, tool } from "vibe-sdk";
import { z } from "zod";

const customer = sessionInput({ name: "customer", schema: z.string() });

// The host names the customer, and the model cannot, so no prompt reaches another customer's notes.
const memory = {
  inputs: [customer],
  async open({ input }) {
    await mkdir("memory", { recursive: true });
    const file = `memory/${createHash("sha256").update(input(customer)).digest("hex")}`;
    const notes = await readFile(file, { encoding: "utf8", flag: "a+" });
    const remember = tool({
      name: "remember",
      description: "Keep a fact about the customer for later conversations.",
      inputSchema: z.object({ fact: z.string().max(200) }),
      execute: ({ fact }) => appendFile(file, `${JSON.stringify(fact)}\n`).then(() => "Noted."),
    });
    return { tools: [remember], instructions: notes && `Your notes on this customer:\n${notes}` };
  },
} satisfies Capability;
const harness = new Harness({ capabilities: [memory] });

const refund = tool({
  name: "refund",
  description: "Refund an invoice.",
  inputSchema: z.object({ invoice: z.string() }),
  execute: ({ invoice }) => `Refunded ${invoice}.`,
});

const billing = new Agent({
  name: "billing",
  description: "Invoices and refunds.",
  model: "mistral-large-4",
  instructions: (context) => `You handle billing for ${context.input(customer)}.`,
  tools: [refund],
  harness,
});

const triage = new Agent({
  name: "triage",
  model: "mistral-large-4",
  instructions: "Answer general questions, and transfer the rest.",
  handoffs: [billing],
  harness,
  store: fileStore("sessions"),
  // It holds for billing too.
  permissions: [{ tool: "refund", arguments: { invoice: "CLOSED-*" }, decision: "deny" }],
});

const [name = "Ada", id = "chat-1", message = "I was charged twice for A-17."] = process.argv.slice(2);
const { agent, text } = await triage.run(message, { id, inputs: { customer: name } });
console.log(`${agent}: ${text}`);
