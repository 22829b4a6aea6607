import { execFileSync } from "node:child_process";
import { Agent, tool } from "vibe-sdk";
import { expect, test } from "vitest";

const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };

/** A history with one finished call, whose result is "the stored result". */
async function historyWithCall() {
  const replies = [
    { text: "", toolCalls: [{ id: "c1", name: "look", arguments: "{}" }], finishReason: "tool_calls", usage },
    { text: "Done.", toolCalls: [], finishReason: "stop", usage },
  ];
  const model = { id: "m", provider: "p", generate: async () => replies.shift() };
  const look = tool({
    name: "look",
    description: "Looks.",
    inputSchema: { type: "object" },
    execute: () => "the stored result",
  });
  return (await new Agent({ model, tools: [look] }).run("Look.")).state.history;
}

// The code that shows results loads on first use, which a process that has run a tool would hide.
test.each(['runToCompletion("Again.")', "compact()"])(
  "%s shows the model an earlier result in a process that has called no tool",
  async (action) => {
    const program = `
      import { Agent } from "vibe-sdk";
      async function generate({ messages }) {
        console.log(JSON.stringify(messages));
        return { text: "Fine.", toolCalls: [], finishReason: "stop", usage: ${JSON.stringify(usage)} };
      }
      const agent = new Agent({ model: { id: "m", provider: "p", generate } });
      await agent.session({ history: ${JSON.stringify(await historyWithCall())} }).${action};`;
    const printed = execFileSync(process.execPath, ["--input-type=module", "-e", program], { encoding: "utf8" });
    expect(printed).toContain("the stored result");
  },
);
