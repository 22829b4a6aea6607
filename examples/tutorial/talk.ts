import { createInterface } from "node:readline/promises";
import { agent } from "./agent.js";

await agent.run(process.argv[2] ?? "Hello", {
  id: "ticket-42",
  onText: (text) => process.stdout.write(text),
  async onApproval(request) {
    const terminal = createInterface(process.stdin, process.stdout);
    const answer = await terminal.question(`\nAllow ${request.tool} of ${request.arguments.id}? (y/n) `);
    terminal.close();
    return /^y(es)?$/i.test(answer.trim()) ? "allow" : "deny";
  },
});
console.log();
