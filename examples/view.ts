// Follows a run through RecordView: prints text as it streams and each call as it goes, and then lists the steps.
import { Agent, RecordView, stepsOf, summarizeCall, tool } from "vibe-sdk";
import { z } from "zod";

const weather = tool({
  name: "weather",
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: () => "18 °C",
});
await using session = new Agent({ model: "mistral-large-4", tools: [weather] }).session();

const view = new RecordView();
for await (const event of session.run("What is the weather in Paris?")) {
  for (const change of view.apply(event)) {
    if (change.type === "message_delta" && change.item.type === "reply") process.stdout.write(change.delta);
    if (change.type === "call_start" || change.type === "call_end") {
      const { verb, subject } = summarizeCall(change.item.name, change.item.input);
      console.log(`${verb} (${subject}): ${change.item.state}`);
    }
  }
}

const steps = stepsOf(view.items);
console.log(`\n${steps.length} steps, which called: ${steps.flatMap(({ calls }) => calls.map(({ name }) => name))}`);
