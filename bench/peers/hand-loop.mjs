// The tool loop both floors share. post(body, onText) sends a request and feeds back the decoded response.
import { JSON_ARGS, textIn } from "./workloads.mjs";

export function handLoop({ model, system, tools }, post) {
  const byName = new Map(tools.map((tool) => [tool.name, tool]));
  const declared = tools.map(({ name, description }) => ({
    type: "function",
    function: { name, description, parameters: JSON_ARGS },
  }));

  return async (prompt, onDelta) => {
    const messages = [
      { role: "system", content: system },
      { role: "user", content: prompt },
    ];
    for (;;) {
      const calls = [];
      let content = "";
      let rest = "";
      await post(JSON.stringify({ model, stream: true, tools: declared, messages }), (text) => {
        rest += text;
        let start = 0;
        for (let end = rest.indexOf("\n\n"); end >= 0; start = end + 2, end = rest.indexOf("\n\n", start)) {
          const data = rest.slice(start + "data: ".length, end);
          if (data === "[DONE]") continue;
          const { delta } = JSON.parse(data).choices[0];
          if (delta.tool_calls) calls.push(...delta.tool_calls);
          const piece = textIn(delta.content);
          if (piece) {
            content += piece;
            onDelta(piece);
          }
        }
        rest = rest.slice(start);
      });
      if (!calls.length) return content;
      messages.push({ role: "assistant", content, tool_calls: calls });
      for (const {
        id,
        function: { name, arguments: json },
      } of calls) {
        messages.push({
          role: "tool",
          tool_call_id: id,
          name,
          content: await byName.get(name).execute(JSON.parse(json)),
        });
      }
    }
  };
}
