import { ModelError, type ModelMessage } from "../../models/model.js";
import { addUsage, NO_USAGE } from "../../protocol/history.js";
import { textOf, type Usage } from "../../protocol/record.js";
import { VibeError } from "../../support/errors.js";
import { cut } from "../calls/result-text.js";
import { runHooks } from "../hooks.js";
import type { Turn } from "../turn.js";
import { estimateTokens } from "./token-estimates.js";

const PROMPT = `Summarise this record of an agent's work so that the agent can carry on without it. Do not continue the work.
Keep: the user's goals and constraints; the plan, word for word, marking what is done; decisions and why; exact names, paths and figures; errors met; what comes next.
Fold in the earlier summary if there is one.`;

/** Shares of the threshold, in tokens. With the earlier summary beside it, a piece leaves room for the new one. */
const PIECE_SHARE = 0.75;
const SUMMARY_SHARE = 0.15;
const LONGEST_SUMMARY_TOKENS = 6000;
const MOST_HALVINGS = 5;
const SILENT = { text() {}, thinking() {}, retry() {} };

/** Summarises any amount of conversation, a piece at a time, so that each request fits the window. */
export class Summarizer {
  usage: Usage = NO_USAGE;
  readonly #turn: Turn;
  readonly #threshold: number;

  constructor(turn: Turn, threshold: number) {
    this.#turn = turn;
    this.#threshold = threshold;
  }

  async summarize(earlier: string | undefined, messages: readonly ModelMessage[]): Promise<string> {
    const { setup, context } = this.#turn;
    // Hooks see the messages in their usual shape, so that what they keep from the model stays out of the summary too.
    const hooked = await runHooks(setup.hooks, "beforeModel", { instructions: "", messages, tools: [] }, context);
    let rest = hooked.messages.map(render).join("\n\n");
    let summary = earlier ?? "";
    for (let halvings = 0; rest; ) {
      const room = this.#threshold / 2 ** halvings;
      const piece = head(rest, room * PIECE_SHARE);
      try {
        summary = await this.#fold(summary, piece, Math.min(room * SUMMARY_SHARE, LONGEST_SUMMARY_TOKENS));
        rest = rest.slice(piece.length);
      } catch (error) {
        if (!(error instanceof ModelError && error.code === "context_overflow") || ++halvings > MOST_HALVINGS)
          throw error;
      }
    }
    return summary;
  }

  async #fold(earlier: string, piece: string, maxTokens: number): Promise<string> {
    const { setup, signal, options } = this.#turn;
    this.#turn.checkSpending();
    const prompt = setup.compaction.prompt ?? PROMPT;
    const text = `${earlier && `<earlier_summary>\n${cut(earlier, maxTokens * 3)}\n</earlier_summary>\n\n`}<record>\n${piece}\n</record>`;
    const request = {
      instructions: `${prompt}\nUse at most ${Math.ceil(maxTokens / 3)} words.`,
      messages: [{ role: "user" as const, content: [{ type: "text" as const, text }] }],
      tools: [],
      conversation: { id: `${options.conversation.id}-summary` },
      signal,
    };
    const { reply } = await this.#turn.generate(request, SILENT);
    this.usage = addUsage(this.usage, reply.usage);
    this.#turn.charge(reply.usage);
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
  if (message.role === "user")
    return `User: ${textOf(message.content)}${message.content.some(({ type }) => type === "image") ? " [image]" : ""}`;
  const calls = message.toolCalls.map((call) => `\nCall ${call.name} ${call.arguments}`);
  return `Agent: ${message.text}${calls.join("")}`;
}

/** The longest start of `text` that is estimated at no more than `tokens`. */
function head(text: string, tokens: number): string {
  let length = Math.ceil(tokens * 3);
  while (length > 1 && estimateTokens(text.slice(0, length)) > tokens) length = Math.floor(length * 0.9);
  return text.slice(0, length);
}
