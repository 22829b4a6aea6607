import type { Model, ModelReply, ToolCall } from "../models/model.js";
import { pricedUsage, typicalTokens } from "../models/model.js";
import type { Retry, RetryingSink } from "../models/retry.js";
import type { ContentBlock, MessageEntry, StepUsage, Usage } from "../protocol/record.js";
import { TextRelay } from "../session/text-relay.js";
import { isObject, isShallow, type Json, parseJson } from "../support/json.js";
import { isGuarded } from "./guardrails.js";
import { newCallId, stateEntry, type TaskRecord } from "./task-record.js";
import type { Turn } from "./turn.js";

/** Deeper arguments would overflow the stack of whatever reads the record. */
const MAX_ARGUMENT_DEPTH = 200;

/** Writes one step's reply into the record as it streams. */
export class ReplyWriter implements RetryingSink {
  readonly #record: TaskRecord;
  readonly #relay: TextRelay | undefined;
  readonly #held: boolean;
  readonly #secrets: Turn["secrets"];
  readonly #withheld: readonly string[];
  readonly #startedAt = Date.now();
  #streamed = 0;
  #textAt: number | undefined;
  #thinkingAt: number | undefined;

  constructor(turn: Turn, withheld: readonly string[]) {
    const { record, options, secrets } = turn;
    this.#secrets = secrets;
    this.#withheld = withheld;
    this.#record = record;
    this.#relay = options.onText && new TextRelay(options.onText, options.onDiscard);
    this.#held = isGuarded(turn);
  }

  text(delta: string): void {
    if (this.#held) return;
    this.#textAt ??= this.#record.add(assistantEntry("message", [{ type: "text", text: "" }]));
    this.#record.stream(this.#textAt, delta);
    this.#streamed += delta.length;
    this.#relay?.write(delta);
  }

  thinking(delta: string): void {
    // Thinking that starts after the text is left for `finish`, since its entry must come first.
    if (this.#held || (this.#thinkingAt === undefined && this.#textAt !== undefined)) return;
    this.#thinkingAt ??= this.#record.add(assistantEntry("thinking", [{ type: "thinking", thinking: "" }]));
    this.#record.stream(this.#thinkingAt, delta);
    this.#streamed += delta.length;
  }

  retry({ error, model, delayMs }: Retry): void {
    this.discard();
    this.#record.note("agent.retry", {
      error: this.#secrets.hide(error.message),
      code: error.code,
      model: model.id,
      delay_ms: delayMs,
    });
  }

  /** Voids what has streamed. Its entries keep their places, so that no index moves. */
  discard(): void {
    for (const index of [this.#thinkingAt, this.#textAt])
      if (index !== undefined) this.#record.replace(index, DISCARDED);
    this.#thinkingAt = this.#textAt = undefined;
    this.#relay?.restart();
  }

  /** The provider reports nothing for a reply that was cancelled on its way, but has done the work: this estimates it. */
  interrupt(input: number, model: Model): void {
    const index = this.#textAt ?? this.#thinkingAt;
    if (index === undefined) return;
    const usage = stepUsage(pricedUsage({ input, output: typicalTokens(this.#streamed) }, model.price), model);
    this.#record.annotate(index, {
      usage,
      finish_reason: "interrupted",
      started_at: this.#startedAt,
      ended_at: Date.now(),
    });
  }

  /** Records the whole reply and its calls, with no pause between them for a commit to fall into. */
  finish(reply: ModelReply, usage: StepUsage, rewritten: boolean): void {
    const { text, thinking, toolCalls, finishReason } = reply;
    const content: ContentBlock[] = text ? [{ type: "text", text }] : [];
    if (thinking && this.#thinkingAt === undefined && this.#textAt !== undefined) content.push(thinking);
    else if (thinking) this.#put(this.#thinkingAt, assistantEntry("thinking", [thinking], "complete"));
    else if (this.#thinkingAt !== undefined) this.#record.replace(this.#thinkingAt, DISCARDED);
    const annotations = { usage, finish_reason: finishReason, started_at: this.#startedAt, ended_at: Date.now() };
    this.#put(this.#textAt, {
      type: "message",
      payload: { role: "assistant", content, channel: "message" },
      generation_status: "complete",
      annotations,
    });
    for (const call of toolCalls) this.#addCall(call, finishReason === "length" && call === toolCalls.at(-1));

    if (rewritten) this.#relay?.restart();
    if (text && (rewritten || this.#held)) this.#relay?.write(text);
    this.#relay?.end();
  }

  #put(index: number | undefined, entry: MessageEntry): void {
    if (index === undefined) this.#record.add(entry);
    else this.#record.replace(index, entry);
  }

  #addCall({ id, name, arguments: raw }: ToolCall, cutOff: boolean): void {
    const input = cutOff ? undefined : parseArguments(raw);
    const payload = { type: "child_task" as const, id: newCallId(id), name, input: input ?? { raw_arguments: raw } };
    let defect: string | undefined;
    if (cutOff) defect = "The output limit cut this call off, so it did not run. Try again with less in one call.";
    else if (!input) defect = "The arguments are not a valid JSON object, so the call did not run.";
    else if (this.#withheld.includes(name)) defect = "This tool is not available now, so the call did not run.";
    const inherited = this.#withheld.length > 0 ? { withheld: [...this.#withheld] } : undefined;
    this.#record.addCall(payload, defect ? { defect } : inherited);
  }
}

export const DISCARDED = stateEntry("agent.discarded", null);

export function stepUsage(usage: Usage, model: Model): StepUsage {
  const extra = { context_tokens: usage.input_tokens + usage.output_tokens, provider: model.provider, model: model.id };
  return Object.assign({}, usage, extra);
}

function assistantEntry(
  channel: "message" | "thinking",
  content: ContentBlock[],
  status: MessageEntry["generation_status"] = "generating",
): MessageEntry {
  return { type: "message", payload: { role: "assistant", content, channel }, generation_status: status };
}

function parseArguments(raw: string): Json | undefined {
  const value = raw.trim() ? parseJson(raw) : {};
  const isFit = isObject(value) && (raw.length < 2 * MAX_ARGUMENT_DEPTH || isShallow(value, MAX_ARGUMENT_DEPTH));
  return isFit ? value : undefined;
}
