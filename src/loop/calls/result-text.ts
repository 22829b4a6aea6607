import type { TaskResultEntry } from "../../protocol/record.js";
import type { Tool } from "../../tools/tool.js";
import { failureText } from "./what-ran.js";

/** The whole text of a finished call, as its caller may see it. With `tool`, in the form that it gives to models. */
export function resultText(entry: TaskResultEntry, tool?: Pick<Tool, "formatResult">): string {
  const { output } = entry.payload.state;
  if (output.status === "completed") {
    try {
      const text = tool?.formatResult?.(output.value, output.annotations ?? {});
      if (typeof text === "string") return text;
    } catch {
      // The value may be a hook's, or an earlier version's. JSON shows any value, and a throw would end every later turn.
    }
    return typeof output.value === "string" ? output.value : JSON.stringify(output.value);
  }
  return failureText(entry);
}
