import type { ModelMessage, ToolCall, ToolMessage, UserMessage } from "../../models/model.js";
import {
  type HistoryEntry,
  type MessageEntry,
  type TaskResultEntry,
  type ThinkingBlock,
  textOf,
} from "../../protocol/record.js";
import { isObject } from "../../support/json.js";
import { cut, resultText } from "../calls/result-text.js";
import { newCallId, providerIdOf } from "../task-record.js";

/** A history as the model sees it. Each entry is read once, however many steps follow. */
export class Transcript {
  readonly messages: ModelMessage[] = [];
  /** The provider's latest count of the context, or 0, and an estimate of the messages since. */
  reportedTokens = 0;
  estimatedTokens = 0;
  readonly #maxResultChars: number;
  readonly #countsFrom: number;
  readonly #callIds = new Set<string>();
  #read: number;

  /** Starts at index `from`, and believes the provider's counts from index `countsFrom` on. */
  constructor(maxResultChars: number, from = 0, countsFrom = Number.POSITIVE_INFINITY) {
    this.#maxResultChars = maxResultChars;
    this.#read = from;
    this.#countsFrom = countsFrom;
  }

  push(message: ModelMessage): void {
    this.messages.push(message);
    this.estimatedTokens += tokensOf(message);
  }

  /** Catches up with `history`, up to index `end`. Call it between steps, when no entry is open. */
  update(history: readonly HistoryEntry[], end = history.length): readonly ModelMessage[] {
    if (this.#read >= end) return this.messages;
    let step = emptyStep();
    const closeStep = (): void => {
      const { text, thinking, model, toolCalls, results, contextTokens } = step;
      if (text.trim() || toolCalls.length > 0) this.push({ role: "assistant", text, thinking, toolCalls, model });
      if (contextTokens) [this.reportedTokens, this.estimatedTokens] = [contextTokens, 0];
      for (const result of results) this.push(result);
      step = emptyStep();
    };

    for (; this.#read < end; this.#read++) {
      const entry = history[this.#read] as HistoryEntry;
      if (entry.type === "task_call" && entry.payload.type === "child_task") {
        const { id: recordId, name, input } = entry.payload;
        const id = this.#uniqueId(recordId);
        step.toolCalls.push({ id, name, arguments: JSON.stringify(isObject(input) ? input : {}) });
        step.results.push(this.#toolMessage(id, history[this.#read + 1] as TaskResultEntry));
      } else if (entry.type === "message" && entry.payload.role === "user") {
        closeStep();
        const content = entry.payload.content as UserMessage["content"];
        if (content.length > 0) this.push({ role: "user", content });
      } else if (entry.type === "message" && entry.payload.role === "assistant") {
        if (step.spoken || step.toolCalls.length > 0) closeStep();
        absorb(step, entry);
        if (this.#read >= this.#countsFrom) step.contextTokens = entry.annotations?.usage?.context_tokens ?? 0;
      }
    }
    closeStep();
    return this.messages;
  }

  #uniqueId(recordId: string): string {
    const preferred = providerIdOf(recordId);
    const id = [preferred, recordId.slice(-32)].find((id) => id && !this.#callIds.has(id)) ?? newCallId("").slice(-32);
    this.#callIds.add(id);
    return id;
  }

  #toolMessage(callId: string, entry: TaskResultEntry): ToolMessage {
    const { name, state } = entry.payload;
    const text = cut(resultText(entry), this.#maxResultChars);
    const images = state.output.status === "completed" ? state.output.images : undefined;
    return { role: "tool", callId, name, text, images, isError: state.output.status !== "completed" };
  }
}

type Step = {
  spoken: boolean;
  contextTokens: number;
  text: string;
  thinking: ThinkingBlock | undefined;
  model: string | undefined;
  toolCalls: ToolCall[];
  results: ToolMessage[];
};

function emptyStep(): Step {
  return {
    spoken: false,
    contextTokens: 0,
    text: "",
    thinking: undefined,
    model: undefined,
    toolCalls: [],
    results: [],
  };
}

function absorb(step: Step, { payload, annotations }: MessageEntry): void {
  for (const block of payload.content) {
    if (block.type === "thinking")
      step.thinking = { ...block, thinking: (step.thinking?.thinking ?? "") + block.thinking };
  }
  step.spoken = payload.channel !== "thinking";
  step.text = textOf(payload.content);
  step.model = annotations?.usage?.model;
}

const TOKENS_PER_MESSAGE = 16;
const TOKENS_PER_IMAGE = 1500;

/** High for prose, about right for code and for scripts other than Latin. */
export function estimateTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / 3);
}

export function tokensOf(message: ModelMessage): number {
  let tokens = TOKENS_PER_MESSAGE;
  if (message.role === "tool")
    return tokens + estimateTokens(message.text) + (message.images?.length ?? 0) * TOKENS_PER_IMAGE;
  if (message.role === "user") {
    for (const block of message.content)
      tokens += block.type === "text" ? estimateTokens(block.text) : TOKENS_PER_IMAGE;
    return tokens;
  }
  for (const call of message.toolCalls) tokens += TOKENS_PER_MESSAGE + estimateTokens(call.arguments);
  return tokens + estimateTokens(message.text) + estimateTokens(message.thinking?.thinking ?? "");
}
