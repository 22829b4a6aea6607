/** One step: asks the model, and writes its reply and its calls into the record. */

import {
  forcedChoice,
  type Model,
  ModelError,
  type ModelReply,
  type ModelRequest,
  pricedUsage,
  type ToolCall,
  type ToolCallDelta,
  type ToolChoice,
  typicalTokens,
} from "../models/model.js";
import { type ModelChoice, modelsOf } from "../models/providers.js";
import type { Generated, Retry, RetryingSink } from "../models/retry.js";
import type { ContentBlock, MessageEntry, StepUsage, TaskCallEntry, Usage } from "../protocol/record.js";
import { noteEntry } from "../protocol/record.js";
import type { TextRelay } from "../session/text-relay.js";
import { declare } from "../tools/define.js";
import { parseArguments, repairToolName } from "../tools/repair.js";
import type { Tool } from "../tools/tool.js";
import { outputFormat } from "../tools/typed-answer.js";
import { choiceForStep, ignoredChoice, objectionTo, withNamedToolAlone } from "./answer.js";
import { isGuarded, screenReply } from "./guardrails.js";
import { runHooks } from "./hooks.js";
import { surplusCalls } from "./limits.js";
import { refuseRuleTypos } from "./permissions/rules.js";
import { redactJson } from "./redaction.js";
import { newCallId, type TaskRecord } from "./task-record.js";
import type { Preamble, Turn } from "./turn.js";
import { addFeedback } from "./turn-entries.js";

/**
 * Asks the model, and records its reply and calls.
 * Compacts first if the window is nearly full, and again, keeping less, each time the provider says that it overflowed.
 */
export async function askModel(turn: Turn): Promise<void> {
  const { setup, signal, record, conversation } = turn;
  if (conversation.window.hasLeftOut() && conversation.toolbox.addReadOutput()) turn.preamble = undefined;
  if (!turn.preamble || setup.capabilities.length > 0) turn.preamble = await makePreamble(turn);
  const { instructions, tools, outputSchema } = turn.preamble;
  if (conversation.window.isFull(setup, turn.preamble)) await tryToCompact(turn, true);

  for (let overflows = 0; ; overflows++) {
    let request: StepRequest = {
      instructions,
      tools,
      messages: conversation.window.messages(),
      toolChoice: choiceForStep(turn),
      outputSchema,
      conversation: conversation.window.identity,
      signal,
    };
    if (setup.hooks.length > 0) request = await screenRequest(turn, request);
    const { model: chosen } = request;
    const toolChoice = forcedChoice(request);
    await record.journal.commit();
    signal.throwIfAborted();

    const writer = new ReplyWriter(turn, withheld(tools, request.tools), toolChoice);
    let generated: Generated;
    try {
      generated = await turn.generate(withNamedToolAlone(request, record.history), writer, chosen);
    } catch (error) {
      if (signal.aborted)
        writer.interrupt(conversation.window.tokens(), modelsOf(chosen ?? turn.models, setup.models)[0] as Model);
      else writer.discard();
      if (await compactAfterOverflow(turn, error, overflows)) continue;
      throw error;
    }
    turn.steps++;
    const reply = withToolNamesRepaired(generated.reply, turn.offer?.callable ?? []);
    const usage = stepUsage(reply.usage, generated.model);
    if (setup.hooks.length > 0 || isGuarded(turn)) await finishScreened(turn, reply, usage, writer);
    else writer.finish(reply, usage, false);
    return;
  }
}

async function makePreamble(turn: Turn): Promise<Preamble> {
  const { instructions, shown, callable } = await turn.newOffer();
  const tools = await declare(shown);
  if (turn.setup.permissions.length > 0 && tools !== turn.preamble?.tools) {
    refuseRuleTypos(turn.setup, [...tools, ...(await declare(callable.filter((tool) => tool.deferred)))]);
  }
  if (!turn.setup.outputSchema) return { instructions, tools };
  const format = await outputFormat(turn.setup.outputSchema);
  return { instructions: `${instructions}\n\n${format.instructions}`.trimStart(), tools, outputSchema: format.schema };
}

/** `model` is there if a hook chose one. */
type StepRequest = ModelRequest & { model?: ModelChoice };

async function screenRequest({ setup, context, steps }: Turn, request: ModelRequest): Promise<StepRequest> {
  const { instructions, tools, messages, toolChoice = "auto" } = request;
  const subject = { instructions, tools, messages: messages.slice(), toolChoice, step: steps + 1 };
  const { step: _, ...changed } = await runHooks(setup.hooks, "beforeModel", subject, context);
  return { ...request, ...changed };
}

/** Repairs misspelt tool names before the reply is screened or recorded, so that hooks, rules and hosts agree. */
function withToolNamesRepaired(reply: ModelReply, tools: readonly Tool[]): ModelReply {
  if (reply.toolCalls.every((call) => tools.some(({ name }) => name === call.name))) return reply;
  return { ...reply, toolCalls: reply.toolCalls.map((call) => ({ ...call, name: repairToolName(call.name, tools) })) };
}

async function finishScreened(turn: Turn, reply: ModelReply, usage: StepUsage, writer: ReplyWriter): Promise<void> {
  const checked = await screenReply(turn, reply).catch((error: unknown) => {
    const refused: ModelReply = { text: "", toolCalls: [], finishReason: "refusal", usage: reply.usage };
    writer.finish(refused, usage, true);
    throw error;
  });
  const { feedback } = checked;
  const isRewritten = checked.text !== reply.text;
  if (!feedback) return writer.finish(checked, usage, isRewritten);
  // Feedback rejects the reply. A reply that was held back from the host stays hidden, unless the hook rewrote it.
  const isWithheld = !isRewritten && isGuarded(turn);
  const kept = isWithheld ? { ...checked, text: "", thinking: undefined } : checked;
  writer.finish({ ...kept, toolCalls: [] }, usage, isRewritten);
  addFeedback(turn, feedback);
}

/** The names of the tools that a hook took out of the request. */
function withheld(offered: ModelRequest["tools"], sent: ModelRequest["tools"]): string[] {
  if (offered === sent) return [];
  return offered.map(({ name }) => name).filter((name) => !sent.some((tool) => tool.name === name));
}

/** If `error` says that the window overflowed, compacts. Returns whether the request is worth sending again. */
async function compactAfterOverflow(turn: Turn, error: unknown, earlierOverflows: number): Promise<boolean> {
  const overflowed = error instanceof ModelError && error.code === "context_overflow";
  if (!overflowed || !turn.setup.compaction.automatic || earlierOverflows > 1) return false;
  const { window } = turn.conversation;
  window.noteOverflow(error);
  const compacted = (earlierOverflows === 0 && (await tryToCompact(turn, true))) || (await tryToCompact(turn, false));
  // An inferred overflow is a guess: the server may have objected to something else, so the size is not kept.
  if (error.inferred) window.forgetSize();
  return compacted;
}

/** A compaction that fails is noted in the record and hides nothing from the model, so the turn goes on. */
async function tryToCompact(turn: Turn, keepTail: boolean): Promise<boolean> {
  const { compact } = await import("./context/compaction.js");
  const compacted = await compact(turn, { keepTail }).catch(() => false);
  turn.signal.throwIfAborted();
  turn.checkSpending();
  turn.conversation.window.noteAttempt(turn.setup);
  return compacted;
}

const CUT_OFF = {
  input: undefined,
  problem: "The output limit cut this call off, so it did not run. Try again with less in one call.",
};
/** Each new draft makes a patch that repeats the earlier drafts, so calls past this many are shown only once whole. */
const MAX_DRAFTS = 32;

/** Writes one step's reply into the record as it streams. */
class ReplyWriter implements RetryingSink {
  readonly #turn: Turn;
  readonly #record: TaskRecord;
  readonly #relay: TextRelay | undefined;
  /** Whether nothing may stream, because a hook must pass the whole reply first. */
  readonly #isHeldBack: boolean;
  /** The names of the tools that a hook took out of this step's request. */
  readonly #withheld: readonly string[];
  readonly #choice: ToolChoice | undefined;
  readonly #startedAt = Date.now();
  /** How many characters of text, thinking and arguments have streamed. */
  #streamed = 0;
  /** How many characters of this attempt's text have gone to the relay. */
  #relayed = 0;
  #hasHandoff = false;
  #textAt: number | undefined;
  #thinkingAt: number | undefined;

  constructor(turn: Turn, withheld: readonly string[], choice: ToolChoice | undefined) {
    this.#turn = turn;
    this.#withheld = withheld;
    this.#choice = choice;
    this.#record = turn.record;
    this.#relay = turn.newRelay();
    this.#isHeldBack = isGuarded(turn);
  }

  text(delta: string): void {
    if (this.#isHeldBack) return;
    this.#record.stream(this.#openText(), delta);
    this.#streamed += delta.length;
    this.#relayed += delta.length;
    this.#relay?.write(delta);
  }

  thinking(delta: string): void {
    // Thinking that starts after the text is left for `finish`, since its entry must come first.
    if (this.#isHeldBack || (this.#thinkingAt === undefined && this.#textAt !== undefined)) return;
    this.#thinkingAt ??= this.#record.add(this.#entry("thinking", [{ type: "thinking", thinking: "" }]));
    this.#record.stream(this.#thinkingAt, delta);
    this.#streamed += delta.length;
  }

  toolCall({ index, name, arguments: delta }: ToolCallDelta): void {
    if (this.#isHeldBack || index >= MAX_DRAFTS || !this.#record.journal.watched) return;
    this.#record.draft(this.#openText(), index, name, delta);
    this.#streamed += delta.length;
  }

  retry({ error, model, delayMs }: Retry): void {
    this.discard();
    const content = {
      error: this.#turn.secrets.hide(error.message),
      code: error.code,
      model: model.id,
      delay_ms: delayMs,
    };
    this.#record.add(noteEntry("retry", content));
  }

  /** Voids what has streamed. Its entries become `discarded` notes, so that no index moves. */
  discard(): void {
    for (const index of [this.#thinkingAt, this.#textAt])
      if (index !== undefined) this.#record.replace(index, noteEntry("discarded", null));
    this.#thinkingAt = this.#textAt = undefined;
    this.#relayed = 0;
    this.#relay?.restart();
  }

  /** Estimates the usage of a reply that was cancelled on its way. The provider reports none, but has done the work. */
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

  /** Records the whole reply and its calls. It is synchronous, so that no commit stores the one without the others. */
  finish(reply: ModelReply, usage: StepUsage, rewritten: boolean): void {
    const { text, thinking, toolCalls, finishReason } = reply;
    const content: ContentBlock[] = text ? [{ type: "text", text }] : [];
    if (thinking && this.#thinkingAt === undefined && this.#textAt !== undefined) content.push(thinking);
    else if (thinking) this.#put(this.#thinkingAt, this.#entry("thinking", [thinking], "complete"));
    else if (this.#thinkingAt !== undefined) this.#record.replace(this.#thinkingAt, noteEntry("discarded", null));
    const entry = this.#entry("message", content, "complete");
    const annotations = { usage, finish_reason: finishReason, started_at: this.#startedAt, ended_at: Date.now() };
    const ignored = ignoredChoice(this.#choice, reply);
    entry.annotations = entry.annotations ? Object.assign(annotations, entry.annotations) : annotations;
    if (ignored) entry.annotations.ignored_choice = ignored;
    this.#put(this.#textAt, entry);
    const surplus = surplusCalls(toolCalls, this.#turn.setup.limits);
    for (const call of toolCalls)
      this.#addCall(call, finishReason === "length" && call === toolCalls.at(-1), surplus.has(call));

    // The text is shorter than what streamed if part of it has turned out to be thinking.
    const differs = rewritten || text.length < this.#relayed;
    if (differs) this.#relay?.restart();
    // A reply that was held back has not streamed, and a model need not stream all of its own.
    const rest = differs ? text : text.slice(this.#relayed);
    if (rest) this.#relay?.write(rest);
    this.#relay?.end();
  }

  /** The index of the reply's entry, which is added when its first text or call arrives. */
  #openText(): number {
    this.#textAt ??= this.#record.add(this.#entry("message", [{ type: "text", text: "" }]));
    return this.#textAt;
  }

  #entry(
    channel: "message" | "thinking",
    content: ContentBlock[],
    status: MessageEntry["generation_status"] = "generating",
  ): MessageEntry {
    const entry: MessageEntry = {
      type: "message",
      payload: { role: "assistant", content, channel },
      generation_status: status,
    };
    const agent = this.#turn.conversation.speaker;
    if (agent) entry.annotations = { agent };
    return entry;
  }

  #put(index: number | undefined, entry: MessageEntry): void {
    if (index === undefined) this.#record.add(entry);
    else this.#record.replace(index, entry);
  }

  #addCall({ id, name, arguments: raw }: ToolCall, cutOff: boolean, isSurplus: boolean): void {
    const { input, problem } = cutOff ? CUT_OFF : parseArguments(raw);
    const payload = { type: "child_task" as const, id: newCallId(id), name, input: input ?? { raw_arguments: raw } };
    const tool = this.#turn.offer?.callable.find((each) => each.name === name);
    const route = tool && this.#turn.conversation.routeAfter(tool);
    let defect: string | undefined;
    if (problem) defect = problem;
    else if (isSurplus) defect = "This reply has made the same call too often, so this one did not run.";
    else if (this.#withheld.includes(name)) defect = "This tool is not available now, so the call did not run.";
    else if (route && this.#hasHandoff) defect = "Only one transfer can be made at a time, so this one was not.";
    else defect = objectionTo(name, this.#choice);
    let annotations: TaskCallEntry["annotations"];
    if (this.#withheld.length > 0) annotations = { withheld: [...this.#withheld] };
    if (tool?.endsTurn) annotations = { ...annotations, ends_turn: true };
    if (route) annotations = { ...annotations, hands_to: route };
    if (route && !defect) this.#hasHandoff = true;
    this.#record.addCall(payload, defect ? { defect } : annotations, redactJson(payload.input, this.#turn.redactions));
  }
}

function stepUsage(usage: Usage, model: Model): StepUsage {
  const extra = { context_tokens: usage.input_tokens + usage.output_tokens, provider: model.provider, model: model.id };
  return Object.assign({}, usage, extra);
}
