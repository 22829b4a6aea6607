/** Which tools a step may or must call. Some servers ignore that, so every reply is checked against it. */

import type { ModelReply, ModelRequest, ToolChoice } from "../models/model.js";
import { isReply, opensTurn } from "../protocol/history.js";
import type { HistoryEntry, MessageAnnotations } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { isObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import type { Turn } from "./turn.js";
import { currentAttempt, MAX_REPAIRS } from "./turn-entries.js";

type Forced = NonNullable<MessageAnnotations["ignored_choice"]>;

export const TOOL_CHOICE: is.Rule = is.either(
  is.oneOf("auto", "required", "none"),
  is.rule(
    '{ tool: "its_name" }',
    (value) => isObject(value) && is.TEXT.accepts(value.tool) && Object.keys(value).length === 1,
  ),
);

/** The agent's choice, or the one that the last reply ignored. Throws if the model keeps ignoring it. */
export function choiceForStep({
  setup: { toolChoice },
  steps,
  record: { history },
  conversation,
}: Turn): ToolChoice | undefined {
  const ignored = lastIgnored(history);
  const hasTakenOver = (): boolean => history.findLast(isReply)?.annotations?.agent !== conversation.speaker;
  if (!ignored) return toolChoice && (steps === 0 || toolChoice === "none" || hasTakenOver()) ? toolChoice : undefined;
  const latest = currentAttempt(history)
    .filter(isReply)
    .slice(-MAX_REPAIRS - 1);
  if (latest.length <= MAX_REPAIRS || latest.some(({ annotations }) => !annotations?.ignored_choice)) return ignored;
  const problem = `The model ignored the toolChoice ${JSON.stringify(ignored)} ${latest.length} times.`;
  throw new VibeError("invalid_output", `${problem} Use a model and a server that support tool_choice.`);
}

/** llama.cpp ignores a named tool but obeys "required", so a second attempt offers that tool alone. */
export function withNamedToolAlone(request: ModelRequest, history: readonly HistoryEntry[]): ModelRequest {
  const { toolChoice, tools } = request;
  if (typeof toolChoice !== "object" || !lastIgnored(history)) return request;
  return { ...request, toolChoice: "required", tools: tools.filter(({ name }) => name === toolChoice.tool) };
}

/** `choice`, if the reply does not keep to it. A reply that was cut off or refused fails for that reason instead. */
export function ignoredChoice(
  choice: ToolChoice | undefined,
  { toolCalls, finishReason }: ModelReply,
): Forced | undefined {
  if (!choice || choice === "auto" || finishReason === "length" || finishReason === "refusal") return undefined;
  const isKept = choice === "none" ? toolCalls.length === 0 : toolCalls.some(({ name }) => !objectionTo(name, choice));
  return isKept ? undefined : choice;
}

/** Why `choice` does not let a call of this tool run, in words for the model. */
export function objectionTo(name: string, choice: ToolChoice | undefined): string | undefined {
  const isRuledOut = choice === "none" || (typeof choice === "object" && choice.tool !== name);
  return isRuledOut ? `The call did not run. ${reminderOf(choice)}` : undefined;
}

export function reminderOf(choice: Forced): string {
  if (choice === "none") return "Answer without calling a tool.";
  return `You must call ${choice === "required" ? "a tool" : choice.tool} first.`;
}

function lastIgnored(history: readonly HistoryEntry[]): Forced | undefined {
  const last = history.findLast((entry) => opensTurn(entry) || isReply(entry));
  return last?.type === "message" ? last.annotations?.ignored_choice : undefined;
}
