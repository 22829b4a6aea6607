import { documentText } from "../../models/documents.js";
import type { AssistantMessage, ModelMessage, ToolCall, ToolMessage, UserMessage } from "../../models/model.js";
import { callAt, isToolCall } from "../../protocol/history.js";
import {
  type HistoryEntry,
  type MessageEntry,
  type PromptBlock,
  type TaskResultEntry,
  type ThinkingBlock,
  textOf,
} from "../../protocol/record.js";
import { isObject, type JsonObject } from "../../support/json.js";
import type { Tool } from "../../tools/tool.js";
import { firstLineOf, remarksOn, resultText } from "../calls/result-text.js";
import { newCallId, providerIdOf } from "../task-record.js";
import { type Expirable, Expiry } from "./expiry.js";
import { oldArguments, oldResult, oldText, READ_OUTPUT, sameResult } from "./pointers.js";
import { shorten } from "./shorten.js";

/** What decides how results are shown to the model. */
export interface ResultStyle {
  readonly maxChars: number;
  readonly mayExpire: boolean;
  toolNamed(name: string): Tool | undefined;
}

/** Saving less is not worth a pointer. */
const FEWEST_SAVED_TOKENS = 30;
/** A result that repeats an earlier one is replaced by a pointer to it, unless it is shorter than this. */
const SHORTEST_REPEAT_CHARS = 1000;

/** A history as the model sees it. Each entry is read once, however many steps follow. */
export class Transcript {
  readonly messages: ModelMessage[] = [];
  /** The provider's latest count of the context, or 0, and an estimate of the messages since. */
  reportedTokens = 0;
  estimatedTokens = 0;
  /** Whether a message points to `read_output`. */
  hasLeftOut = false;
  style: ResultStyle;
  readonly #expiry = new Expiry();
  /** For each call whose result may expire, by its tool and arguments: the latest result that was sent in full. */
  readonly #latestResults = new Map<string, { text: string; part: Expirable }>();
  /** For each message, the estimated tokens of those before it. One more item at the end is the total. */
  readonly #tokensBefore = [0];
  readonly #countsFrom: number;
  readonly #callIds = new Set<string>();
  #read: number;

  /** Reads from index `from` on. The provider's token counts are trusted only from index `countsFrom` on. */
  constructor(style: ResultStyle, from = 0, countsFrom = Number.POSITIVE_INFINITY) {
    this.style = style;
    this.#read = from;
    this.#countsFrom = countsFrom;
  }

  push(message: ModelMessage): void {
    this.messages.push(message);
    this.estimatedTokens += this.#count(message);
  }

  /** Catches up with `history`, up to index `end`. Call it between steps. */
  update(history: readonly HistoryEntry[], end = history.length): readonly ModelMessage[] {
    if (this.#read >= end) return this.messages;
    let step = emptyStep();

    for (; this.#read < end; this.#read++) {
      const entry = history[this.#read];
      const entries = isToolCall(entry) && callAt(history, this.#read + 1);
      if (entries) {
        const { id: recordId, name, input } = entries.call.payload;
        const id = this.#uniqueId(recordId);
        step.toolCalls.push({ id, name, arguments: JSON.stringify(isObject(input) ? input : {}) });
        step.results.push({
          callId: id,
          args: isObject(input) ? input : {},
          index: entries.index,
          entry: entries.result,
        });
      } else if (entry?.type === "message" && entry.payload.role === "user") {
        this.#pushStep(step);
        step = emptyStep();
        const content = entry.payload.content as UserMessage["content"];
        if (content.length > 0) this.push({ role: "user", content });
      } else if (entry?.type === "message" && entry.payload.role === "assistant") {
        if (step.hasReply || step.toolCalls.length > 0) {
          this.#pushStep(step);
          step = emptyStep();
        }
        addToStep(step, entry, this.#read);
        if (this.#read >= this.#countsFrom) step.contextTokens = entry.annotations?.usage?.context_tokens ?? 0;
      }
    }
    this.#pushStep(step);
    return this.messages;
  }

  #uniqueId(recordId: string): string {
    let id = providerIdOf(recordId);
    if (!id || this.#callIds.has(id)) id = recordId.slice(-32);
    if (!id || this.#callIds.has(id)) id = newCallId("").slice(-32);
    this.#callIds.add(id);
    return id;
  }

  #pushStep(step: StepSoFar): void {
    const { text, thinking, model, toolCalls, results, contextTokens } = step;
    const isEmpty = toolCalls.length === 0 && !text.trim();
    if (!isEmpty) this.push({ role: "assistant", text, thinking, toolCalls, model });
    if (contextTokens) {
      this.reportedTokens = contextTokens;
      this.estimatedTokens = 0;
    }
    if (isEmpty) return;
    if (this.style.mayExpire) this.#letReplyExpire(step);
    for (const result of results) this.#pushResult(result);
    this.#expireOldParts();
  }

  /** Applies to the thinking and the long arguments of the message that was pushed last. */
  #letReplyExpire({ thinking, thinkingIndex, toolCalls, results }: StepSoFar): void {
    // A provider refuses signed thinking that has been changed.
    if (thinking && !thinking.signature && thinkingIndex !== undefined) {
      const short = { ...thinking, thinking: oldText(thinking.thinking, thinkingIndex) };
      const savedTokens = estimateTokens(thinking.thinking) - estimateTokens(short.thinking);
      this.#letExpire<AssistantMessage>(savedTokens, () => ({ thinking: short }));
    }
    for (let place = 0; place < results.length; place++) {
      const call = toolCalls[place] as ToolCall;
      if (!this.style.toolNamed(call.name)?.expires) continue;
      const { args, index } = results[place] as Result;
      const short = { ...call, arguments: JSON.stringify(oldArguments(args, index - 1)) };
      const savedTokens = estimateTokens(call.arguments) - estimateTokens(short.arguments);
      this.#letExpire<AssistantMessage>(savedTokens, (now) => ({
        toolCalls: now.toolCalls.with(place, short),
      }));
    }
  }

  #pushResult({ callId, args, index, entry }: Result): void {
    const { name, state } = entry.payload;
    const { maxChars, mayExpire, toolNamed } = this.style;
    const tool = toolNamed(name);
    const log = optionFor(tool?.foldNoise, args);
    const whole = resultText(entry, tool);
    const { text, isPartial } = shorten(whole, { id: index, firstLine: firstLineOf(entry), maxChars, log });
    const remarks = remarksOn(entry);
    const output = state.output.status === "completed" ? state.output : undefined;
    const message: ToolMessage = {
      role: "tool",
      callId,
      name,
      text: text + remarks,
      images: output?.images,
      isError: !output,
    };
    this.hasLeftOut ||= isPartial;
    if (!mayExpire || !output || !optionFor(tool?.expires, output.value)) {
      this.push(message);
      return;
    }

    const key = name + JSON.stringify(args);
    const earlier = this.#latestResults.get(key);
    const mayPointBack = text.length >= SHORTEST_REPEAT_CHARS && !output.images && name !== READ_OUTPUT;
    if (mayPointBack && earlier?.text === whole && this.#expiry.renew(earlier.part)) {
      this.hasLeftOut = true;
      this.push({ ...message, text: sameResult(index) + remarks });
      return;
    }
    if (earlier) this.#expiry.supersede(earlier.part);
    this.push(message);
    const short = { text: oldResult(index) + remarks, images: undefined };
    const savedTokens = tokensOf(message) - tokensOf({ ...message, ...short });
    const part = this.#letExpire<ToolMessage>(savedTokens, () => {
      if (this.#latestResults.get(key)?.part === part) this.#latestResults.delete(key);
      return short;
    });
    if (part) this.#latestResults.set(key, { text: whole, part });
    else this.#latestResults.delete(key);
  }

  /** Lets a part of the message that was pushed last expire, if that saves enough. `change` gives what replaces it. */
  #letExpire<Message extends ModelMessage>(
    savedTokens: number,
    change: (message: Message) => Partial<Message>,
  ): Expirable | undefined {
    if (savedTokens < FEWEST_SAVED_TOKENS) return undefined;
    const at = this.messages.length - 1;
    const replace = (): void => {
      const message = this.messages[at] as Message;
      // A new object, since a model knows by identity which messages it has encoded.
      this.messages[at] = { ...message, ...change(message) };
    };
    const part = { at, savedTokens, replace };
    this.#expiry.add(part);
    return part;
  }

  #expireOldParts(): void {
    const batch = this.#expiry.endStep((at) => (this.#tokensBefore.at(-1) ?? 0) - (this.#tokensBefore[at] ?? 0));
    const first = batch[0];
    if (!first) return;
    for (const { replace, savedTokens } of batch) {
      replace();
      // Estimates run high, and the context must not be thought smaller than it is.
      this.estimatedTokens -= this.reportedTokens ? Math.floor(savedTokens / 2) : savedTokens;
    }
    this.hasLeftOut = true;
    this.#tokensBefore.length = first.at + 1;
    for (const message of this.messages.slice(first.at)) this.#count(message);
  }

  #count(message: ModelMessage): number {
    const tokens = tokensOf(message);
    this.#tokensBefore.push((this.#tokensBefore.at(-1) ?? 0) + tokens);
    return tokens;
  }
}

/** Reads a tool's option. A function may throw on invalid arguments, which must not fail every later turn. */
function optionFor<Subject, Value>(
  option: boolean | ((subject: Subject) => Value) | undefined,
  subject: Subject,
): Value | boolean {
  try {
    return typeof option === "function" ? option(subject) : option === true;
  } catch {
    return false;
  }
}

/** `index` is that of `entry` in the history. */
type Result = { callId: string; args: JsonObject; index: number; entry: TaskResultEntry };

type StepSoFar = {
  hasReply: boolean;
  contextTokens: number;
  text: string;
  thinking: ThinkingBlock | undefined;
  /** The index of the entry that has the thinking, if one entry has all of it. */
  thinkingIndex?: number | undefined;
  model: string | undefined;
  toolCalls: ToolCall[];
  results: Result[];
};

function emptyStep(): StepSoFar {
  return {
    hasReply: false,
    contextTokens: 0,
    text: "",
    thinking: undefined,
    model: undefined,
    toolCalls: [],
    results: [],
  };
}

function addToStep(step: StepSoFar, { payload, annotations }: MessageEntry, index: number): void {
  for (const block of payload.content) {
    if (block.type !== "thinking") continue;
    step.thinkingIndex = !step.thinking || step.thinkingIndex === index ? index : undefined;
    step.thinking = { ...block, thinking: (step.thinking?.thinking ?? "") + block.thinking };
  }
  step.hasReply = payload.channel !== "thinking";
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
    for (const block of message.content) tokens += tokensOfBlock(block);
    return tokens;
  }
  for (const call of message.toolCalls) tokens += TOKENS_PER_MESSAGE + estimateTokens(call.arguments);
  return tokens + estimateTokens(message.text) + estimateTokens(message.thinking?.thinking ?? "");
}

function tokensOfBlock(block: PromptBlock): number {
  if (block.type === "image") return TOKENS_PER_IMAGE;
  const text = block.type === "text" ? block.text : documentText(block);
  if (text !== undefined) return estimateTokens(text);
  // A PDF's size says little of its text, and the provider's own count replaces this guess after one step.
  const size = block.type === "document" ? block.document_url.length : 0;
  return Math.min(TOKENS_PER_IMAGE + Math.ceil(size / 100), 20 * TOKENS_PER_IMAGE);
}
