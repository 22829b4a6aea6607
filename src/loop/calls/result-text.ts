/** What the model is told of a finished call. If anything may have run, it is told so, even when the call failed. */
import { approvalsIn, toolCallsIn } from "../../protocol/history.js";
import type { TaskResultEntry } from "../../protocol/record.js";
import { asText, fieldsOf } from "../../support/json.js";
import type { Tool } from "../../tools/tool.js";

/** The whole text of a finished call, as its caller may see it. With `tool`, its `formatResult` is applied. */
export function resultText(entry: TaskResultEntry, tool?: Pick<Tool, "formatResult">): string {
  const { output } = entry.payload.state;
  if (output.status === "completed") {
    try {
      const text = tool?.formatResult?.(output.value, output.annotations ?? {});
      if (typeof text === "string") return text;
    } catch {
      // The value may come from a hook or an older version of the tool. A throw would fail every later turn.
    }
    return asText(output.value);
  }
  return failureText(entry);
}

/** The number of a result's first line. In a page of a file, lines keep the numbers that they have in the file. */
export function firstLineOf({ payload }: TaskResultEntry): number {
  const { output } = payload.state;
  const { offset, lines_read } = fieldsOf(output.status === "completed" ? output.value : undefined);
  return lines_read && typeof offset === "number" ? offset + 1 : 1;
}

const MOST_CALLS_LISTED = 20;
const MAX_QUOTED_CHARS = 160;
/** How many steps in a row may repeat earlier ones before the model is told. */
const REPEATS_UNREMARKED = 2;

/** Why a call has no result, as its caller may see it. */
export function failureText(entry: TaskResultEntry): string {
  const { output } = entry.payload.state;
  if (output.status === "failed") {
    if (!output.hidden) return `Error: ${output.error}`;
    return output.code === "result_lost" ? "Error: The tool ran, but its result was lost." : "Error: The tool failed.";
  }
  return hasBegun(entry)
    ? "Error: The call was interrupted. Its outcome is unknown."
    : "Error: The call was interrupted before it ran.";
}

/** Text to put after a call's result, however that is cut or shortened. Usually empty. */
export function remarksOn(entry: TaskResultEntry): string {
  const { output, history } = entry.payload.state;
  if (
    output.status === "completed" &&
    history.length === 0 &&
    !entry.annotations?.repeats &&
    !entry.annotations?.imported
  )
    return "";
  const { edited_arguments, repeats = 0, imported, started_at } = entry.annotations ?? {};
  const inner = begunInside(entry);
  const code = output.status === "failed" ? output.code : undefined;
  const remarks: string[] = [];

  if (imported) remarks.push("This call and its result came with the caller's history. It did not run here.");
  if (edited_arguments) remarks.push(`The approver changed the arguments to ${JSON.stringify(edited_arguments)}.`);
  for (const { payload, annotations } of inner) {
    if (annotations?.edited_arguments)
      remarks.push(`The approver changed the arguments of ${payload.name} to ${quote(annotations.edited_arguments)}.`);
  }
  // Without this remark, a denial or a failure after a park would read as if the tool had never started.
  if (output.status === "failed" && hasBegun(entry) && (code === "tool_denied" || !started_at))
    remarks.push("The tool had already been started, so its work may be done.");
  if (output.status !== "completed" && inner.length > 0) {
    // What a hook kept from the model must not reach it through this list.
    const isWithheld = started_at && (code === "tool_denied" || code === "result_lost");
    remarks.push(`It had made these calls, whose effects stand: ${isWithheld ? tally(inner) : list(inner)}`);
  }
  if (repeats > REPEATS_UNREMARKED) {
    const advice = "Try something else, or say what blocks you. If you are waiting for a change, pause between checks.";
    remarks.push(`Your last ${repeats} steps repeated earlier calls and got the same results. ${advice}`);
  }
  return remarks.map((remark) => `\n\n${remark}`).join("");
}

/**
 * Whether the tool's own code has run. Parking clears `started_at`, so nested entries count too, except for approvals
 * (two entries each), which are asked before the tool starts.
 */
function hasBegun({ payload, annotations }: TaskResultEntry): boolean {
  const { history } = payload.state;
  return Boolean(annotations?.started_at) || history.length > 2 * approvalsIn(history).length;
}

/** The calls nested in `entry`, at any depth, that got as far as running. */
function begunInside(entry: TaskResultEntry): TaskResultEntry[] {
  return toolCallsIn(entry.payload.state.history).flatMap(({ result }) =>
    hasBegun(result) ? [result, ...begunInside(result)] : [],
  );
}

function list(calls: readonly TaskResultEntry[]): string {
  const lines = calls.slice(-MOST_CALLS_LISTED).map((entry) => {
    const { name, state } = entry.payload;
    const outcome = state.output.status === "completed" ? state.output.value : failureText(entry);
    return `\n- ${name} ${quote(entry.annotations?.edited_arguments ?? state.input)} → ${quote(outcome)}`;
  });
  return tally(calls) + lines.join("");
}

/** Such as `read ×2, write ×1`. */
function tally(calls: readonly TaskResultEntry[]): string {
  const counts = new Map<string, number>();
  for (const { payload } of calls) counts.set(payload.name, (counts.get(payload.name) ?? 0) + 1);
  return Array.from(counts, ([name, count]) => `${name} ×${count}`).join(", ");
}

function quote(value: unknown): string {
  const json = JSON.stringify(value);
  return json.length > MAX_QUOTED_CHARS ? `${json.slice(0, MAX_QUOTED_CHARS).toWellFormed()}…` : json;
}
