import { Agent, mistral, tool } from "vibe-sdk";
import { JSON_ARGS } from "../../workloads.mjs";

export function agentOptions({ baseURL, apiKey, model, system, tools, maxSteps }, inputSchema = JSON_ARGS) {
  process.env.MISTRAL_API_KEY = apiKey;
  return {
    model: mistral({ model, baseUrl: `${baseURL}/v1` }),
    instructions: system,
    tools: tools.map((spec) => tool({ ...spec, inputSchema })),
    limits: { maxSteps },
  };
}

export function runner(options) {
  const agent = new Agent(options);
  return async (prompt, onText) => (await agent.run(prompt, { onText })).text;
}
