/** Replaces the older part of what the model sees with a summary. The record keeps everything. */

import { documentText } from "../../models/documents.js";
import { ModelError, type ModelMessage } from "../../models/model.js";
import type { ModelChoice } from "../../models/providers.js";
import { addUsage, lastTurnIndex, NO_USAGE } from "../../protocol/history.js";
import {
  type Annotations,
  type HistoryEntry,
  isSummary,
  type MessageEntry,
  type NoteContents,
  noteEntry,
  type PromptBlock,
  textOf,
  type Usage,
} from "../../protocol/record.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { asText, fieldsOf, type Json } from "../../support/json.js";
import { cut } from "../../support/text.js";
import { resultText } from "../calls/result-text.js";
import { screenPrompt, screenText } from "../guardrails.js";
import { runHooks } from "../hooks.js";
import type { Turn } from "../turn.js";
import { estimateTokens, type ResultStyle, Transcript } from "./transcript.js";

/** Shares of the threshold, in tokens: the latest steps kept as they are, and the text carried forward word for word. */
const TAIL_SHARE = 0.25;
const VERBATIM_SHARE = 0.15;

/** Resolves with false if there was nothing to summarise. If it throws, the model still sees all that it saw. */
export async function compact(
  turn: Turn,
  { keepTail, instructions }: { keepTail: boolean; instructions?: string | undefined },
): Promise<boolean> {
  const { record, setup, conversation } = turn;
  const { history } = record;
  const { window } = conversation;
  const threshold = window.threshold(setup);
  const previous = history.findLast(isSummary)?.payload.content;
  const from = previous?.keep_from ?? 0;
  const keepFrom = startOfTail(history, from, keepTail ? threshold * TAIL_SHARE : 0, window.style);
  const older = new Transcript(window.style, from).update(history, keepFrom);
  if (older.length === 0) return false;

  const userInstructions = await screened(turn, instructions);
  const details = { threshold: Math.round(threshold), old_context_tokens: window.tokens() };
  const entry = (content: NoteContents["compaction"], compaction: object) =>
    noteEntry("compaction", content, { compaction: { ...details, ...compaction }, usage: summarizer.usage });
  const summarizer = new Summarizer(turn, threshold, userInstructions);
  const index = record.add({ ...entry(null, { status: "running" }), generation_status: "generating" });
  try {
    const summary = await screenText(turn, await summarizer.summarize(previous?.summary, older), "summary");
    const carried = (forUsers: boolean) => carriedForward(turn, keepFrom, threshold * VERBATIM_SHARE * 3, forUsers);
    const content = { summary, verbatim: carried(false), keep_from: keepFrom };
    const note = entry(content, { status: "completed", summary_length: summary.length });
    const verbatim = carried(true);
    // As with the call that it came from, a server's users see a pinned result redacted.
    const redacted_output = { payload: { ...note.payload, content: { ...content, verbatim } } };
    if (verbatim !== content.verbatim) note.annotations = { ...note.annotations, redacted_output };
    record.replace(index, note);
  } catch (error) {
    record.replace(index, entry(null, { status: "failed", error: turn.secrets.hide(messageOf(error)) }));
    throw error;
  } finally {
    // After a failure too: between turns the capabilities may be closed, so cached results may lack their formatting.
    window.forget();
  }
  return true;
}

/** A caller's instructions for a summary are a user's words, so they pass the same guardrails as a prompt. */
async function screened({ setup, context }: Turn, instructions = ""): Promise<string> {
  if (!instructions.trim()) return "";
  return textOf(await screenPrompt([{ type: "text", text: instructions }], setup.hooks, context));
}

/** Where the kept part starts: the earliest step from which the rest fits `budget`. An unanswered prompt is kept. */
function startOfTail(history: readonly HistoryEntry[], from: number, budget: number, style: ResultStyle): number {
  const turnStart = lastTurnIndex(history);
  let unanswered = turnStart >= 0 && history[turnStart]?.annotations?.outcome === undefined;
  let start = history.length;
  for (let index = start - 1; index >= from; index--) {
    const entry = history[index];
    const before = history[index - 1];
    if (entry?.type !== "message" || (before?.type === "message" && before.payload.channel === "thinking")) continue;
    unanswered &&= entry.payload.role === "user" && index >= turnStart;
    const part = new Transcript(style, index);
    part.update(history, start);
    budget -= part.estimatedTokens;
    if (budget < 0 && !unanswered) break;
    start = index;
  }
  return start;
}

/** The user's requests and the pinned results, word for word, since repeated summaries would lose their details. */
function carriedForward({ record, conversation }: Turn, end: number, maxChars: number, forUsers: boolean): string {
  const older = record.history.slice(0, end);
  const fromUser = (entry: HistoryEntry): entry is MessageEntry =>
    entry.type === "message" &&
    entry.payload.role === "user" &&
    entry.annotations?.source !== "feedback" &&
    entry.payload.content.length > 0;
  const [first = "", ...later] = older.filter(fromUser).map(({ payload }) => textOf(payload.content));
  // The goal may have come in any turn, so as many as fit are kept, from the newest back.
  const recent: string[] = [];
  let room = maxChars / 3;
  for (const text of later.reverse()) {
    room -= text.length;
    if (room < 0 && recent.length > 0) break;
    recent.unshift(text);
  }
  const sections: [title: string, text: string][] = [
    ["The user's first request", first],
    ["The user's latest requests", recent.join("\n\n")],
  ];
  for (const { name, pinned } of conversation.toolbox.tools) {
    if (!pinned) continue;
    const result = older.findLast(
      (entry) =>
        entry.type === "task_result" &&
        entry.payload.name === name &&
        entry.payload.state.output.status === "completed",
    );
    if (result?.type !== "task_result") continue;
    const { annotations } = result.payload.state.output as { annotations?: Annotations };
    const redacted = forUsers ? fieldsOf(annotations?.redacted_output as Json).value : undefined;
    const text = redacted === undefined ? resultText(result) : asText(redacted);
    sections.push([`The latest result of ${name}`, text]);
  }
  const filled = sections.filter(([, text]) => text);
  return filled.map(([title, text]) => `## ${title}\n${cut(text, maxChars / filled.length)}`).join("\n\n");
}

const PROMPT = `Summarise this record of an agent's work so that the agent can carry on without it. Do not continue the work.
Keep: the user's goals and constraints; the plan, word for word, marking what is done; decisions and why; exact names, paths and figures; errors met; what comes next.
Fold in the earlier summary if there is one.`;

/** Shares of the threshold, in tokens. A piece and the earlier summary must leave room for the new summary. */
const PIECE_SHARE = 0.75;
const SUMMARY_SHARE = 0.15;
const LONGEST_SUMMARY_TOKENS = 6000;
const MOST_HALVINGS = 5;
const SILENT = { text() {}, thinking() {}, retry() {} };

/** Summarises any amount of conversation, a piece at a time, so that each request fits the window. */
class Summarizer {
  usage: Usage = NO_USAGE;
  readonly #turn: Turn;
  readonly #threshold: number;
  /** The model that a hook chose for these messages. */
  #model: ModelChoice | undefined;
  readonly #userInstructions: string;

  constructor(turn: Turn, threshold: number, userInstructions: string) {
    this.#userInstructions = userInstructions && `\n\nThe user asks this of the summary:\n${userInstructions}`;
    this.#turn = turn;
    this.#threshold = threshold;
  }

  async summarize(earlier: string | undefined, messages: readonly ModelMessage[]): Promise<string> {
    const { setup, context } = this.#turn;
    // Hooks see the messages in their usual shape, so that what they keep from the model stays out of the summary too.
    const request = { instructions: "", messages, tools: [], toolChoice: "auto" as const, step: this.#turn.steps + 1 };
    const hooked = await runHooks(setup.hooks, "beforeModel", request, context);
    this.#model = hooked.model;
    let rest = hooked.messages.map(render).join("\n\n");
    let summary = earlier ?? "";
    for (let halvings = 0; rest; ) {
      const room = this.#threshold / 2 ** halvings;
      const piece = head(rest, room * PIECE_SHARE);
      try {
        summary = await this.#extendSummary(summary, piece, Math.min(room * SUMMARY_SHARE, LONGEST_SUMMARY_TOKENS));
        rest = rest.slice(piece.length);
      } catch (error) {
        if (!(error instanceof ModelError && error.code === "context_overflow") || ++halvings > MOST_HALVINGS)
          throw error;
      }
    }
    return summary;
  }

  async #extendSummary(earlier: string, piece: string, maxTokens: number): Promise<string> {
    const { setup, signal, conversation } = this.#turn;
    this.#turn.checkSpending();
    const prompt = setup.compaction.prompt ?? PROMPT;
    const text = `${earlier && `<earlier_summary>\n${cut(earlier, maxTokens * 3)}\n</earlier_summary>\n\n`}<record>\n${piece}\n</record>${this.#userInstructions}`;
    const request = {
      instructions: `${prompt}\nUse at most ${Math.ceil(maxTokens / 3)} words.`,
      messages: [{ role: "user" as const, content: [{ type: "text" as const, text }] }],
      tools: [],
      conversation: { id: `${conversation.window.identity.id}-summary` },
      signal,
    };
    const { reply } = await this.#turn.generate(request, SILENT, this.#model);
    this.usage = addUsage(this.usage, reply.usage);
    if (reply.finishReason === "length") {
      throw new VibeError(
        "output_truncated",
        "The summary was cut off. Nothing was lost; raise the model's maxTokens.",
      );
    }
    if (reply.text.trim() && reply.finishReason !== "refusal") return cut(reply.text.trim(), maxTokens * 3);
    throw new VibeError("empty_reply", "The model gave no summary. Nothing was lost; compact again.");
  }
}

function render(message: ModelMessage): string {
  if (message.role === "tool") return `Result of ${message.name}: ${message.text}`;
  if (message.role === "user") return `User: ${message.content.map(renderBlock).join("\n")}`;
  const calls = message.toolCalls.map((call) => `\nCall ${call.name} ${call.arguments}`);
  return `Agent: ${message.text}${calls.join("")}`;
}

function renderBlock(block: PromptBlock): string {
  if (block.type === "document") return documentText(block) ?? `[document ${block.document_name ?? "without a name"}]`;
  return block.type === "text" ? block.text : "[image]";
}

/** The longest start of `text` that is estimated at no more than `tokens`. */
function head(text: string, tokens: number): string {
  let length = Math.ceil(tokens * 3);
  while (length > 1 && estimateTokens(text.slice(0, length)) > tokens) length = Math.floor(length * 0.9);
  return text.slice(0, length);
}
