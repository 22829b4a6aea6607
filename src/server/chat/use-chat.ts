/** The AI SDK's `useChat`: its requests, its messages and its UI message stream. */

import type { QuestionItem } from "../../protocol/items.js";
import type { PromptBlock } from "../../protocol/record.js";
import { VibeError } from "../../support/errors.js";
import { fieldsOf, type JsonObject } from "../../support/json.js";
import { wantedBy } from "../latest-turns.js";
import type { RouteRequest } from "../route.js";
import { type Answer, Chat, type Encoder, type Ending, fileBlock, fileOf, promptFrom } from "./chat.js";
import { type CallPart, type Change, type Exchange, type Part, SentParts } from "./transcript.js";

/**
 * A client older than `ai` 7.0.70 fails on a `reset-step`, and says so with this header. No request tells its version.
 */
const OLD_CLIENT_HEADER = "x-mark-discarded";

type Message = { id: string; role: string; parts: JsonObject[] };
export type ChatBody = { id: string; messages: Message[]; trigger?: string; messageId?: string; inputs?: JsonObject };

/** The last message says what to do: it is the user's new one, or the assistant's, with the answers that it holds. */
export async function submit(request: RouteRequest<ChatBody>): Promise<Response> {
  const { id, messages, trigger, messageId, inputs } = request.body;
  const last = messages.at(-1);
  if (last?.role !== "user" && last?.role !== "assistant")
    throw new VibeError("invalid_input", "The last of the messages must be the user's or the assistant's.");
  const prompt = last.role === "user" ? promptFrom(last.parts.map(blockOf)) : undefined;
  if (prompt) await Chat.refuseIfLost(request, id, messages);
  const response = await Chat.use(request, id, prompt && { inputs }, async (chat) => {
    if (!prompt) return continueTurn(chat, last);
    await chat.once(async () => {
      const turn = chat.transcript.turnOf(last.id);
      if (turn?.outcome && !trigger && !messageId) {
        const remedy =
          "To edit it or regenerate its answer, have prepareSendMessagesRequest pass on trigger and messageId";
        throw new VibeError("invalid_input", `The message "${last.id}" has been sent already. ${remedy}.`);
      }
      const unheard = chat.unheard(messages, ({ parts }) => parts.map(blockOf));
      if (turn && trigger === "regenerate-message") await chat.regenerate(turn, last.id);
      else if (turn && messageId === last.id) await chat.replace(turn, last.id, prompt, unheard);
      else await chat.say(last.id, prompt, unheard);
    });
    return chat.stream(new MessageStream(chat, []));
  });
  if (response) return response;
  throw new VibeError("not_found", `There is no chat "${id}". Start it with a message of the user's.`);
}

/** Passes on the answers in the assistant's `message`, and streams the rest of its turn. */
async function continueTurn(chat: Chat, message: Message): Promise<Response> {
  const { latest } = chat;
  if (!latest || replyIdOf(latest) !== message.id)
    throw new VibeError("invalid_input", "That is not this chat's latest answer. Load its messages again.");
  const calls = callsIn(message);
  await chat.answer(({ id, question }) => answerIn(calls.get(id) ?? {}, question));
  return chat.stream(new MessageStream(chat, partsKnownFrom(message, latest)));
}

function callsIn({ parts }: Message): Map<unknown, JsonObject> {
  return new Map(parts.map((part) => [part.toolCallId, part]));
}

/** The exchange's parts as far as the client's `message` has them. The client appends, so it must be sent only the rest. */
function partsKnownFrom(message: Message, exchange: Exchange): Part[] {
  const calls = callsIn(message);
  const lengths = new Map<unknown, number>();
  for (const { providerMetadata, text } of message.parts) {
    const { id, discarded } = fieldsOf(fieldsOf(providerMetadata).vibe);
    if (id && !discarded) lengths.set(id, (lengths.get(id) ?? 0) + String(text).length);
  }
  return exchange.parts.flatMap((part): Part | [] => {
    if (part.type !== "call")
      return lengths.has(part.id) ? { ...part, text: part.text.slice(0, lengths.get(part.id)) } : [];
    const { state = "input-streaming", providerExecuted, approval } = calls.get(part.id) ?? {};
    if (state === "input-streaming") return [];
    const { question, end } = part;
    const wasAsked = question?.approval ? fieldsOf(approval).id === question.id : providerExecuted === false;
    const hasEnd = String(state).startsWith("output-") && providerExecuted === true;
    return { ...part, question: wasAsked ? question : undefined, end: hasEnd ? end : undefined };
  });
}

function answerIn(
  { state, approval, output = null, errorText }: JsonObject,
  question: QuestionItem,
): Answer | undefined {
  if (!question.approval) {
    if (state === "output-error") return { error: String(errorText) };
    return state === "output-available" ? { value: output } : undefined;
  }
  const { id, approved, reason } = fieldsOf(approval);
  if (state !== "approval-responded" || id !== question.id) return undefined;
  if (typeof approved !== "boolean")
    throw new VibeError("invalid_input", "The response to an approval needs approved: true or approved: false.");
  return { value: approved ? "allow" : { decision: "deny", ...(typeof reason === "string" && { reason }) } };
}

function blockOf({ type, text, url, mediaType, filename }: JsonObject): PromptBlock {
  if (type === "text" && typeof text === "string") return { type, text };
  if (type === "file") return fileBlock(url, mediaType, filename);
  throw new VibeError("invalid_input", `A user's message takes text and file parts, and not this "${type}" part.`);
}

/**
 * A page first reads the messages and then resumes. A turn that ended this recently is still streamed, since it may
 * have ended between the two requests.
 */
const JUST_ENDED_MS = 5000;

export async function resume(request: RouteRequest<unknown>): Promise<Response> {
  const response = await Chat.use(request, request.params.id, undefined, (chat) => {
    const { turn } = chat.transcript.view;
    const isOver = !turn || (turn.outcome && Date.now() - (turn.endedAt ?? 0) > JUST_ENDED_MS);
    return isOver ? undefined : chat.stream(new MessageStream(chat, []));
  });
  return response ?? new Response(null, { status: 204 });
}

export async function readMessages(request: RouteRequest<unknown>): Promise<object[]> {
  const { turns = Number.POSITIVE_INFINITY, before } = wantedBy(request.request);
  const read = (chat: Chat): object[] => {
    const exchanges = chat.transcript.exchanges();
    const end = before === undefined ? exchanges.length : exchanges.findIndex(({ id }) => id === before);
    if (end < 0) throw new VibeError("not_found", `This chat has no user's message "${before}". Load it again.`);
    return exchanges.slice(Math.max(end - turns, 0), end).flatMap((each) => messagesOf(each, chat));
  };
  return (await Chat.use(request, request.params.id, undefined, read)) ?? [];
}

function replyIdOf({ opening, id }: Exchange): string {
  return `${opening.type === "turn" ? opening.id : id}-answer`;
}

function messagesOf(exchange: Exchange, chat: Chat): object[] {
  const { id, opening, outcome } = exchange;
  const prompt = (opening.content as PromptBlock[]).map((block) =>
    block.type === "text" ? block : { type: "file", ...fileOf(block) },
  );
  // Calls that the model is still writing are left out. A client that had one would add a resumed stream to its
  // message, instead of replacing the message.
  const whole = exchange.parts.filter((part) => part.type !== "call" || part.draft === undefined);
  const parts = whole.flatMap((part, at) => [
    ...(part.step === whole[at - 1]?.step ? [] : [{ type: "step-start" }]),
    part.type === "call"
      ? toolPartOf(part, chat)
      : {
          type: TEXT_TYPES[part.type],
          text: part.text,
          state: part.done ? "done" : "streaming",
          providerMetadata: { vibe: { id: part.id } },
        },
  ]);
  const metadata = outcome?.status === "failed" ? { error: outcome.error, code: outcome.code } : undefined;
  const answer = parts.length > 0 || metadata ? [{ id: replyIdOf(exchange), role: "assistant", parts, metadata }] : [];
  return [{ id, role: "user", parts: prompt }, ...answer];
}

const TEXT_TYPES = { text: "text", thinking: "reasoning" } as const;

function toolPartOf({ id, name, input, question, decided, end }: CallPart, chat: Chat): object {
  const base = { type: `tool-${name}`, toolCallId: id, input, providerExecuted: true };
  const approval = decided && { id: decided.id, approved: decided.decision === "allow" };
  if (end && "value" in end) return { ...base, state: "output-available", output: end.value, approval };
  if (end && approval?.approved === false) return { ...base, state: "output-denied", approval };
  if (end) return { ...base, state: "output-error", errorText: end.error, approval };
  if (question?.approval && chat.mayAnswer(question))
    return { ...base, state: "approval-requested", approval: { id: question.id, descriptor: question.approval } };
  return { ...base, state: "input-available", ...(question && askedOf(question)) };
}

/** The fields of a call that waits for a client's result, or for an approval that is not this caller's to give. */
function askedOf({ approval }: QuestionItem): object {
  return approval ? { toolMetadata: { awaitsApproval: true } } : { providerExecuted: false };
}

/**
 * Encodes a turn as a UI message stream. Calls are marked `providerExecuted`, so that the client neither runs them nor
 * sends their results back.
 */
class MessageStream implements Encoder {
  readonly headers = { "x-vercel-ai-ui-message-stream": "v1" };
  readonly sentParts: SentParts;
  readonly #chat: Chat;
  readonly #started: Set<string>;
  #isInStep = false;

  constructor(chat: Chat, shown: readonly Part[]) {
    this.#chat = chat;
    this.sentParts = new SentParts(shown, { canResetStep: !chat.headers.has(OLD_CLIENT_HEADER) });
    this.#started = new Set(shown.map(({ step }) => step));
  }

  start(): object[] {
    return [{ type: "start", messageId: replyIdOf(this.#chat.latest as Exchange) }];
  }

  *change(change: Change): Generator<object> {
    const { step } = change.part;
    if (!this.#started.has(step)) {
      if (this.#isInStep) yield { type: "finish-step" };
      yield { type: "start-step" };
      this.#started.add(step);
    }
    this.#isInStep = true;
    const chunk = this.#chunkOf(change);
    if (chunk) yield chunk;
    if (change.type !== "question") return;
    const { question } = change.part;
    const { id: approvalId, approval: approvalDescriptor } = question;
    if (approvalDescriptor && this.#chat.mayAnswer(question))
      yield { type: "tool-approval-request", toolCallId: change.part.id, approvalId, approvalDescriptor };
  }

  *end(ending: Ending): Generator<object | string> {
    if (this.#isInStep) yield { type: "finish-step" };
    if (ending.status === "failed") yield { type: "error", errorText: ending.error };
    else if (ending.status === "canceled") yield { type: "abort" };
    else yield { type: "finish", finishReason: ending.status === "waiting" ? "tool-calls" : "stop" };
    yield "[DONE]";
  }

  #chunkOf(change: Change): object | undefined {
    const { id } = change.part;
    const call = { toolCallId: id, providerExecuted: true };
    switch (change.type) {
      case "text_start":
        return { type: `${TEXT_TYPES[change.part.type]}-start`, id, providerMetadata: { vibe: { id } } };
      case "text_delta":
        return { type: `${TEXT_TYPES[change.part.type]}-delta`, id, delta: change.delta };
      case "text_end":
        return { type: `${TEXT_TYPES[change.part.type]}-end`, id };
      case "draft_start":
        return { type: "tool-input-start", ...call, toolName: change.part.name };
      case "draft_delta":
        return { type: "tool-input-delta", toolCallId: id, inputTextDelta: change.delta };
      case "call":
        return { type: "tool-input-available", ...call, toolName: change.part.name, input: change.part.input };
      case "question": {
        // The input is sent again, since a repair or a hook may have changed it from what the model wrote.
        const { name: toolName, input, question } = change.part;
        const isTheirsToApprove = question.approval && this.#chat.mayAnswer(question);
        return { type: "tool-input-available", ...call, toolName, input, ...(!isTheirsToApprove && askedOf(question)) };
      }
      case "call_end": {
        const { end, decided } = change.part;
        if (end && "value" in end) return { type: "tool-output-available", ...call, output: end.value };
        if (decided?.decision === "deny") return { type: "tool-output-denied", toolCallId: id };
        return { type: "tool-output-error", ...call, errorText: end?.error };
      }
      case "reset_step":
        return { type: "reset-step" };
      case "discard": {
        // The client cannot remove this part, so it is marked.
        const { part, isOpen } = change;
        const providerMetadata = { vibe: { id, discarded: true } };
        if (part.type !== "call")
          return isOpen ? { type: `${TEXT_TYPES[part.type]}-end`, id, providerMetadata } : undefined;
        return { type: "tool-output-error", ...call, errorText: "This call was dropped.", providerMetadata };
      }
    }
  }
}
