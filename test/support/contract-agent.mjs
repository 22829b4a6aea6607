import { Agent, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";

const guarded = tool({
  name: "guarded",
  description: "Asks first.",
  inputSchema: { type: "object" },
  permission: "ask",
  execute: () => "done",
});

function reply({ instructions, messages, outputSchema }) {
  const text = messages.at(-1).role === "user" ? messages.at(-1).content.at(-1).text : "";
  if (instructions.startsWith("Summarise"))
    return text.includes("Unsummarisable") ? { text: "So", finishReason: "length" } : "A summary.";
  if (text === "Ask") return call("guarded");
  if (text === "Fail") return { text: "Half", finishReason: "length" };
  return outputSchema || text.includes("incomplete") ? `{"saw":${messages.length}}` : `Saw ${messages.length}`;
}

/** It lives in a module so that a blocking session can run it. Each reply says how many messages the model saw. */
export default new Agent({ tools: [guarded], model: [scriptedModel(reply), scriptedModel(reply, { id: "other" })] });
