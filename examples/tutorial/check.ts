import assert from "node:assert/strict";
import { Agent, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { agent } from "./agent.js";

const model = scriptedModel([call("refund", { id: "A-17" }), "I cannot refund that."], {
  price: { input: 0, output: 0 },
});
const tested = new Agent({ ...agent.options, model, store: memoryStore() });
const { toolCalls } = await tested.run("Refund A-17.", { onApproval: () => "deny" });
assert.equal(toolCalls[0]?.state, "denied");
