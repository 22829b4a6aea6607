import { Agent, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";

const guarded = tool({
  name: "guarded",
  description: "Asks first.",
  inputSchema: { type: "object" },
  permission: "ask",
  execute: () => "done",
});

/** It lives in a module so that a blocking session can run it. Each reply says how many messages the model saw. */
export default new Agent({
  tools: [guarded],
  model: scriptedModel(({ instructions, messages }) => {
    const text = messages.at(-1).role === "user" ? messages.at(-1).content.at(-1).text : "";
    if (instructions.startsWith("Summarise"))
      return text.includes("Unsummarisable") ? { text: "So", finishReason: "length" } : "A summary.";
    return text === "Ask" ? call("guarded") : `Saw ${messages.length}`;
  }),
});
