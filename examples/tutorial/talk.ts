import { createInterface } from "node:readline/promises";
import { agent } from "./agent.js";

await agent.run(process.argv[2] ?? "Hello", {
  id: "ticket-42",
  onText: (text) => process.stdout.write(text),
  async onApproval(request) {
    const terminal = createInterface(process.stdin, process.stdout);
    const answer = await terminal.question(`Allow ${request.tool} of ${request.arguments.id}? (y/n) `);
    terminal.close();
    return answer === "y" ? "allow" : "deny";
  },
});
