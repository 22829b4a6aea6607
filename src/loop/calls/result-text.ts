import type { TaskResultEntry } from "../../protocol/record.js";
import type { Tool } from "../../tools/tool.js";

/** The whole text of a finished call, as its caller may see it. With `tool`, in the form that it gives to models. */
export function resultText({ payload, annotations }: TaskResultEntry, tool?: Pick<Tool, "formatResult">): string {
  const { output } = payload.state;
  if (output.status === "completed") {
    try {
      const text = tool?.formatResult?.(output.value, output.annotations ?? {});
      if (typeof text === "string") return text;
    } catch {
      // The value may be a hook's, or an earlier version's. JSON shows any value, and a throw would end every later turn.
    }
    return typeof output.value === "string" ? output.value : JSON.stringify(output.value);
  }
  if (output.status === "failed") {
    if (!output.hidden) return `Error: ${output.error}`;
    return output.code === "result_lost" ? "Error: The tool ran, but its result was lost." : "Error: The tool failed.";
  }
  return annotations?.started_at
    ? "Error: The call was interrupted. Its outcome is unknown."
    : "Error: The call was interrupted before it ran.";
}
