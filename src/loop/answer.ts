/**
 * The checks that can send a reply back to the model. An answer must fit the output schema and pass the `afterTurn`
 * hooks. Every reply must keep to the step's tool choice, which some servers ignore.
 */

import type { ModelReply, ModelRequest, ToolChoice } from "../models/model.js";
import { isReply, opensTurn, TOOL_ANSWER } from "../protocol/history.js";
import {
  type HistoryEntry,
  isNote,
  type MessageAnnotations,
  type MessageEntry,
  type TaskOutput,
  textOf,
} from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { asText, type Json, parseJson } from "../support/json.js";
import { readTypedAnswer } from "../tools/typed-answer.js";
import { screenText } from "./guardrails.js";
import { runHooks } from "./hooks.js";
import { redact } from "./redaction.js";
import type { Turn } from "./turn.js";
import { addFeedback } from "./turn-entries.js";

/** How often a reply may be sent back for not fitting the output schema, or for ignoring the tool choice. */
const MAX_REPAIRS = 2;
const REPAIR_PREFIX = "Your answer does not fit the required JSON Schema: ";

/** Records the result of an `endsTurn` tool as a reply, so that it is screened, shown and checked like any other. */
export async function answerWith(turn: Turn, value: Json): Promise<void> {
  const isJson = typeof value !== "string";
  const text = await screenText(turn, redact(asText(value), turn.redactions, isJson), "tool");
  const agent = turn.conversation.speaker;
  turn.record.add({
    type: "message",
    payload: { role: "assistant", content: text ? [{ type: "text", text }] : [], channel: "message" },
    generation_status: "complete",
    annotations: { finish_reason: TOOL_ANSWER, ...(isJson && { is_json: true }), ...(agent && { agent }) },
  });
  const relay = turn.newRelay();
  if (text) relay?.write(text);
  relay?.end();
}

/** Returns the turn's output if the reply is accepted, or undefined if it is sent back. Throws if it is no answer. */
export async function conclude(turn: Turn, reply: MessageEntry): Promise<TaskOutput | undefined> {
  const { setup, record, context } = turn;
  const { annotations } = reply;
  const text = textOf(reply.payload.content);
  if (annotations?.ignored_choice) return sendBack(turn, reminderOf(annotations.ignored_choice));

  const attempt = currentAttempt(record.history);
  const fault = faultOf(reply, text);
  if (!attempt.includes(reply)) {
    // The reply is from before a retry. If a time limit interrupted it, it has no fault, but is not whole either.
    const isWhole = ["stop", "tool_calls", TOOL_ANSWER].includes(annotations?.finish_reason ?? "");
    if (fault || !isWhole) return sendBack(turn, "Your last reply was incomplete. Give the whole reply again.");
  } else if (fault) throw fault;

  const typed = setup.outputSchema && (await readTypedAnswer(setup.outputSchema, text));
  if (typed?.problem !== undefined) {
    if (attempt.filter(isRepair).length >= MAX_REPAIRS) {
      throw new VibeError(
        "invalid_output",
        `The answer does not fit outputSchema after ${MAX_REPAIRS} repairs: ${typed.problem}.`,
      );
    }
    return sendBack(turn, `${REPAIR_PREFIX}${typed.problem}. Answer again with only the JSON.`);
  }

  if (typed?.repaired !== undefined) {
    const repaired = turn.secrets.toJson(typed.repaired);
    record.annotate(record.history.lastIndexOf(reply), { repaired });
    turn.relay?.showRepaired(repaired);
  }

  const output = typed ? turn.secrets.toJson(typed.value) : toolResultIn(reply, text);
  const hooked =
    setup.hooks.length > 0 ? await runHooks(setup.hooks, "afterTurn", { text, output }, context) : undefined;
  if (hooked?.feedback) return sendBack(turn, hooked.feedback);
  return { status: "completed", value: output === undefined ? { response: text } : { response: text, output } };
}

function faultOf({ annotations }: MessageEntry, text: string): VibeError | undefined {
  switch (annotations?.finish_reason) {
    case TOOL_ANSWER:
      return undefined;
    case "length":
      return new VibeError(
        "output_truncated",
        "The reply was cut off at the output limit. Raise the model's maxTokens, or ask for less.",
      );
    case "refusal":
      return new VibeError("refusal", `The model refused to answer. ${text}`.trim());
    default:
      if (text.trim()) return undefined;
      return new VibeError("empty_reply", "The model's reply was empty. Ask again, or try another model.");
  }
}

/** The result of an `endsTurn` tool. It is read from the reply's text, which a guardrail may have rewritten. */
function toolResultIn({ annotations }: MessageEntry, text: string): Json | undefined {
  if (annotations?.finish_reason !== TOOL_ANSWER) return undefined;
  const value = annotations.is_json ? parseJson(text) : undefined;
  return value === undefined ? text : value;
}

/** Asks the model again, and tells the host that the reply which it has been given is void. */
function sendBack(turn: Turn, feedback: string): undefined {
  addFeedback(turn, feedback, { discards: true });
  turn.relay?.takeBack();
}

function isRepair(entry: HistoryEntry): boolean {
  return (
    entry.type === "message" &&
    entry.annotations?.source === "feedback" &&
    textOf(entry.payload.content).startsWith(REPAIR_PREFIX)
  );
}

type Forced = NonNullable<MessageAnnotations["ignored_choice"]>;

/**
 * The tool choice for the next step. The agent's own holds for its first step, or for all if it is "none". A choice
 * that the last reply ignored is made again, and this throws if the model keeps ignoring it.
 */
export function choiceForStep({ setup: { toolChoice }, steps, record, conversation }: Turn): ToolChoice | undefined {
  const { history } = record;
  const ignored = lastIgnored(history);
  const isNewAgent = (): boolean => history.findLast(isReply)?.annotations?.agent !== conversation.speaker;
  if (!ignored) return toolChoice && (steps === 0 || toolChoice === "none" || isNewAgent()) ? toolChoice : undefined;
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

/** Returns `choice` if the reply ignored it. A reply that was cut off or refused fails for that reason instead. */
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

function reminderOf(choice: Forced): string {
  if (choice === "none") return "Answer without calling a tool.";
  return `You must call ${choice === "required" ? "a tool" : choice.tool} first.`;
}

function lastIgnored(history: readonly HistoryEntry[]): Forced | undefined {
  const last = history.findLast((entry) => opensTurn(entry) || isReply(entry));
  return last?.type === "message" ? last.annotations?.ignored_choice : undefined;
}

/** The entries since the latest turn began, or was last retried. */
function currentAttempt(history: readonly HistoryEntry[]): HistoryEntry[] {
  return history.slice(history.findLastIndex((entry) => opensTurn(entry) || isNote(entry, "reopened")));
}
