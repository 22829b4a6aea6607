import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } from "@openai/agents";
import { z } from "zod";
import { zodArgs } from "../../workloads.mjs";

setTracingDisabled(true);

/** Its chat-completions client takes `content` for a string, so it gets replies without thinking frames. */
export const readsThinking = false;

export function setup({ baseURL, apiKey, model, system, tools, maxSteps }) {
  const modelProvider = new OpenAIProvider({ baseURL: `${baseURL}/v1`, apiKey, useResponses: false });
  const runner = new Runner({ modelProvider, tracingDisabled: true });
  const agent = new Agent({
    name: "bench",
    model,
    instructions: system,
    tools: tools.map((t) => tool({ ...t, parameters: zodArgs(z) })),
  });
  return async (prompt, onDelta) => {
    const result = await runner.run(agent, prompt, { stream: true, maxTurns: maxSteps });
    for await (const event of result) {
      if (event.type === "raw_model_stream_event" && event.data.type === "output_text_delta") onDelta(event.data.delta);
    }
    await result.completed;
    return result.finalOutput;
  };
}
