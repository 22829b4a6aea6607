import assert from "node:assert/strict";
import { call, scriptedModel } from "vibe-sdk/testing";
import { agent } from "./agent.js";

const model = scriptedModel([call("refund", { id: "A-17" }), "I cannot refund that."], {
  price: { input: 0, output: 0 },
});
const { toolCalls } = await agent.run("Refund A-17.", { model, onApproval: () => "deny" });
assert.equal(toolCalls[0]?.state, "denied");
