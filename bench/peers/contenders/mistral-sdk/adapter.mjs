// The official client has no local tool loop, so this is one written by hand.
// Standalone functions rather than the Mistral class: the same request path, with less to import.
import { MistralCore } from "@mistralai/mistralai/core.js";
import { chatStream } from "@mistralai/mistralai/funcs/chatStream.js";
import { z } from "zod";
import { textIn, zodArgs } from "../../workloads.mjs";

export function setup({ baseURL, apiKey, model, system, tools: specs }) {
  const client = new MistralCore({ apiKey, serverURL: baseURL });
  const byName = new Map(specs.map((spec) => [spec.name, { ...spec, schema: zodArgs(z) }]));
  const tools = [...byName.values()].map(({ name, description, schema }) => ({
    type: "function",
    function: { name, description, parameters: z.toJSONSchema(schema) },
  }));
  return async (prompt, onDelta) => {
    const messages = [
      { role: "system", content: system },
      { role: "user", content: prompt },
    ];
    for (;;) {
      const toolCalls = [];
      let content = "";
      const response = await chatStream(client, { model, messages, tools });
      if (!response.ok) throw response.error;
      for await (const { data } of response.value) {
        const { delta } = data.choices[0];
        if (delta.toolCalls) toolCalls.push(...delta.toolCalls);
        const piece = textIn(delta.content);
        if (piece) {
          content += piece;
          onDelta(piece);
        }
      }
      if (!toolCalls.length) return content;
      messages.push({ role: "assistant", content, toolCalls });
      for (const {
        id,
        function: { name, arguments: json },
      } of toolCalls) {
        const { schema, execute } = byName.get(name);
        messages.push({ role: "tool", toolCallId: id, name, content: await execute(schema.parse(JSON.parse(json))) });
      }
    }
  };
}
