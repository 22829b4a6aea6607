/** AG-UI: its runs, its messages and its events. */

import { isDeepStrictEqual } from "node:util";
import { type ContentBlock, type PromptBlock, textOf } from "../../protocol/record.js";
import { VibeError } from "../../support/errors.js";
import { asText, fieldsOf, isObject, type Json, type JsonObject, parseJson } from "../../support/json.js";
import { BOOLEAN, exactly, OBJECT, STRING } from "../../support/json-schema.js";
import { eventResponse, sourceOf } from "../event-stream.js";
import type { RouteRequest } from "../route.js";
import { type Answer, Chat, type Encoder, type Ending, fileBlock, fileOf, framesOf, promptFrom } from "./chat.js";
import { type AskingPart, type CallPart, type Change, type Exchange, type Part, SentParts } from "./transcript.js";

type Message = {
  id: string;
  role: string;
  content?: Json | undefined;
  toolCalls?: JsonObject[];
  toolCallId?: string;
  error?: string | undefined;
};
type Resumption = { interruptId: string; status: "resolved" | "cancelled"; payload?: Json };
export type RunInput = {
  threadId: string;
  runId: string;
  messages: Message[];
  tools?: { name: string }[];
  context?: { description: string; value: Json }[];
  forwardedProps?: Json;
  resume?: Resumption[];
};

/**
 * If the run's last message is the user's, it is answered. Otherwise the run's answers, if any, are passed on, and the
 * latest turn is followed.
 */
export async function run(request: RouteRequest<RunInput>): Promise<Response> {
  const { threadId, runId, messages, forwardedProps, context = [] } = request.body;
  await refuseUnknownTools(request);
  // System and developer messages are ignored, since only the server gives instructions.
  const last = messages.findLast(({ role }) => role !== "system" && role !== "developer");
  const prompt = last?.role === "user" ? promptFrom(blocksOf(last.content)) : undefined;
  const { inputs } = fieldsOf(forwardedProps);
  if (inputs !== undefined && !isObject(inputs))
    throw new VibeError("invalid_input", "forwardedProps.inputs must be an object of session inputs.");
  if (prompt) await Chat.refuseIfLost(request, threadId, messages);
  const response = await Chat.use(request, threadId, prompt && { inputs }, async (chat) => {
    await chat.once(async () => {
      const turn = last && chat.transcript.turnOf(last.id);
      const withContext = [...(prompt ?? []), ...contextBlocks(context)];
      const unheard = prompt ? chat.unheard(messages, ({ content }) => blocksOf(content)) : [];
      const isRecorded = (blocks: PromptBlock[]): boolean =>
        isDeepStrictEqual(withoutContext(turn?.content ?? []), blocks);
      if (!last || !prompt) await chat.answer((part) => answerIn(request.body, part));
      else if (!turn) await chat.say(last.id, withContext, unheard);
      else if (![prompt, [...unheard, ...prompt]].some(isRecorded))
        await chat.replace(turn, last.id, withContext, unheard);
      // The same message asks for a new answer, unless its turn is unfinished: then the client has only reconnected.
      else if (turn.outcome) await chat.regenerate(turn, last.id);
    });
    return chat.stream(new RunEvents(chat, request.body));
  });
  if (response) return response;
  // There is no such session, and no message to start one with.
  const events = ["RUN_STARTED", "RUN_FINISHED"].map((type) => ({ type, threadId, runId }));
  return eventResponse(sourceOf(framesOf(events)));
}

const CONTEXT_START = "\n\nContext from the user's app:\n";

/**
 * A run's context comes from a browser, so it is added to the user's message, where guardrails see it, and not to the
 * instructions.
 */
function contextBlocks(context: NonNullable<RunInput["context"]>): PromptBlock[] {
  const lines = context.map(({ description, value }) => `- ${description}: ${asText(value)}`);
  return lines.length > 0 ? [{ type: "text", text: CONTEXT_START + lines.join("\n") }] : [];
}

/** The message as the user wrote it. */
function withoutContext(content: readonly ContentBlock[]): ContentBlock[] {
  return content.filter((block, at) => at === 0 || block.type !== "text" || !block.text.startsWith(CONTEXT_START));
}

/** Only the server decides which tools the model gets, so a run may name only the agent's own client tools. */
async function refuseUnknownTools({ body: { tools = [] }, backend }: RouteRequest<RunInput>): Promise<void> {
  const declared = tools.length > 0 ? (await backend.card()).callbacks.map(({ card }) => card.name) : [];
  const unknown = tools.find(({ name }) => !declared.includes(name));
  if (unknown)
    throw new VibeError("invalid_input", `The agent has no client tool "${unknown.name}". Declare it with clientTool.`);
}

function answerIn({ messages, resume }: RunInput, { id, question }: AskingPart): Answer | undefined {
  const { status, payload = null } = resume?.find(({ interruptId }) => interruptId === question.id) ?? {};
  if (question.approval) {
    const { approved, reason, editedArgs, ...others } = fieldsOf(payload);
    if (status === undefined) return undefined;
    if (status === "cancelled" || approved === false) return { value: { decision: "deny", ...(reason && { reason }) } };
    // Other fields are refused: a misspelt `editedArgs` would be lost, and the call would run as the model wrote it.
    if (approved === true && Object.keys(others).length === 0)
      return { value: { decision: "allow", ...(editedArgs && { arguments: editedArgs }) } };
    const shapes = "{ approved: true, editedArgs? } or { approved: false, reason? }";
    throw new VibeError("invalid_input", `The payload for an approval is ${shapes}, with no other fields.`);
  }
  const result = messages.findLast(({ role, toolCallId }) => role === "tool" && toolCallId === id);
  if (!result) return undefined;
  if (result.error) return { error: String(result.error) };
  const { content = null } = result;
  if (typeof content !== "string" || question.answerSchema?.type === "string") return { value: content };
  return { value: parseJson(content) ?? content };
}

function blocksOf(content: Json | undefined): PromptBlock[] {
  return (Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }]).map((part) => {
    const { type, text, source, metadata } = fieldsOf(part);
    if (type === "text" && typeof text === "string") return { type, text };
    if (type !== "image" && type !== "document")
      throw new VibeError("invalid_input", `A message takes text, images and documents, and not this "${type}" part.`);
    const { type: kind, value, mimeType } = fieldsOf(source);
    // A browser's FileReader gives a whole URL, and base64 has no colon.
    const url = kind === "data" && !String(value).startsWith("data:") ? `data:${mimeType};base64,${value}` : value;
    return fileBlock(url, type === "image" ? "image/*" : mimeType, fieldsOf(metadata).filename);
  });
}

function promptMessageOf({ id, opening }: Exchange): Message {
  const content = withoutContext(opening.content);
  if (content.length === 1 && content[0]?.type === "text") return { id, role: "user", content: textOf(content) };
  const parts = (content as PromptBlock[]).map((block): Json => {
    if (block.type === "text") return block;
    const { url, mediaType: mimeType, filename } = fileOf(block);
    const start = `data:${mimeType};base64,`;
    const source: Json = url.startsWith(start)
      ? { type: "data", value: url.slice(start.length), mimeType }
      : { type: "url", value: url };
    return { type: block.type, source, ...(filename && { metadata: { filename } }) };
  });
  return { id, role: "user", content: parts };
}

function messagesOf(parts: readonly Part[]): Message[] {
  const messages = new Map<string, Message>();
  for (const part of parts) {
    const { id } = part;
    if (part.type !== "call") {
      messages.set(id, { id, role: part.type === "text" ? "assistant" : "reasoning", content: part.text });
      continue;
    }
    const reply = messages.get(part.replyId) ?? { id: part.replyId, role: "assistant" };
    const called = { name: part.name, arguments: part.draft ?? JSON.stringify(part.input) };
    reply.toolCalls ??= [];
    reply.toolCalls.push({ id, type: "function", function: called });
    messages.set(reply.id, reply);
    if (part.end) messages.set(resultIdOf(part), { id: resultIdOf(part), role: "tool", ...resultOf(part) });
  }
  return [...messages.values()];
}

function resultIdOf({ id }: CallPart): string {
  return `${id}-result`;
}

function resultOf({
  id: toolCallId,
  end = { value: null },
}: CallPart): Pick<Message, "toolCallId" | "content" | "error"> {
  if ("error" in end) return { toolCallId, content: end.error, error: end.error };
  return { toolCallId, content: asText(end.value) };
}

const APPROVAL_PAYLOAD = exactly({ approved: BOOLEAN }, { reason: STRING, editedArgs: OBJECT });

/** A run starts with a snapshot, which corrects the client's messages, and then streams whatever they lack. */
class RunEvents implements Encoder {
  readonly sentParts: SentParts;
  readonly #run: { threadId: string; runId: string };
  readonly #clientMessages: readonly Message[];
  /** The record's messages, up to and including the latest turn's prompt. */
  readonly #earlier: Message[];

  constructor(chat: Chat, { threadId, runId, messages }: RunInput) {
    this.#run = { threadId, runId };
    this.#clientMessages = messages;
    const exchanges = chat.transcript.exchanges();
    const latest = exchanges.find(({ opening }) => opening === chat.transcript.view.turn);
    this.#earlier = exchanges.flatMap((each) => [
      promptMessageOf(each),
      ...messagesOf(each === latest ? [] : each.parts),
    ]);
    const known = new Set(messages.flatMap(({ id, toolCalls = [] }) => [id, ...toolCalls.map((call) => call.id)]));
    const shown = (latest?.parts ?? []).flatMap((part): Part | [] => {
      if (!known.has(part.id) || (part.type === "call" ? part.draft !== undefined : !part.done)) return [];
      return part.type === "call" && !known.has(resultIdOf(part)) ? { ...part, end: undefined } : part;
    });
    this.sentParts = new SentParts(shown);
  }

  *start(): Generator<object> {
    yield { type: "RUN_STARTED", ...this.#run };
    const snapshot = this.#snapshot();
    // On a snapshot, a client leaves the messages that it has where they are and adds the others at the end. If it
    // lacks one in the middle, an empty snapshot must clear it first. The empty snapshot needs a dummy reasoning
    // message, or the client would keep the ones that it has. Tool results need no care, since the client sorts those
    // itself.
    const ids = snapshot.messages.flatMap(({ id, role }) => (role === "tool" ? [] : id));
    const kept = new Set(ids);
    if (this.#clientMessages.filter(({ id }) => kept.has(id)).some(({ id }, at) => id !== ids[at])) {
      const hasReasoning = snapshot.messages.some(({ role }) => role === "reasoning");
      yield { ...snapshot, messages: hasReasoning ? [{ id: "none", role: "reasoning", content: "" }] : [] };
    }
    yield snapshot;
  }

  *change(change: Change): Generator<object> {
    const { part } = change;
    const messageId = part.id;
    const toolCallId = part.id;
    const kind = part.type === "thinking" ? "REASONING" : "TEXT";
    switch (change.type) {
      case "text_start":
        if (kind === "REASONING") yield { type: "REASONING_START", messageId };
        return yield { type: `${kind}_MESSAGE_START`, messageId, role: kind === "TEXT" ? "assistant" : "reasoning" };
      case "text_delta":
        return yield { type: `${kind}_MESSAGE_CONTENT`, messageId, delta: change.delta };
      case "text_end":
        return yield* endOf(part);
      case "draft_start":
        return yield startOf(change.part);
      case "draft_delta":
        return yield { type: "TOOL_CALL_ARGS", toolCallId, delta: change.delta };
      case "call": {
        const whole = JSON.stringify(change.part.input);
        const drafted = change.drafted === undefined ? undefined : withoutSpaces(change.drafted);
        const continuesDraft = drafted !== undefined && whole.startsWith(drafted);
        // A call that starts again has its arguments replaced.
        if (drafted !== undefined && !continuesDraft) yield* endOf(part);
        if (!continuesDraft) yield startOf(change.part);
        const delta = whole.slice(continuesDraft ? drafted.length : 0);
        if (delta) yield { type: "TOOL_CALL_ARGS", toolCallId, delta };
        return yield* endOf(part);
      }
      case "question":
        // A snapshot corrects the arguments. To send the call again could make a client run it twice.
        if (change.hasNewInput) yield this.#snapshot();
        return;
      case "call_end": {
        const { content } = resultOf(change.part);
        return yield {
          type: "TOOL_CALL_RESULT",
          messageId: resultIdOf(change.part),
          toolCallId,
          role: "tool",
          content,
        };
      }
      case "discard":
        if (change.isOpen) yield* endOf(part);
        return yield this.#snapshot();
    }
  }

  *end(ending: Ending): Generator<object> {
    if (ending.status === "failed") return yield { type: "RUN_ERROR", message: ending.error, code: ending.code };
    const finished = { type: "RUN_FINISHED", ...this.#run };
    if (ending.status === "canceled") return yield { ...finished, outcome: { type: "cancelled" } };
    if (ending.status !== "waiting") return yield { ...finished, result: ending.output ?? undefined };
    const interrupts = ending.asking.flatMap(({ id: toolCallId, question }) => {
      if (!question.approval) return [];
      const { id, approval } = question;
      const responseSchema = APPROVAL_PAYLOAD;
      return { id, reason: "tool_call", toolCallId, message: approval.reason, responseSchema, metadata: approval };
    });
    const pendingToolCallIds = ending.asking.map(({ id }) => id);
    const outcome = interrupts.length > 0 ? { type: "interrupt", interrupts } : { type: "success", pendingToolCallIds };
    yield { ...finished, outcome };
  }

  #snapshot(): { type: string; messages: Message[] } {
    return { type: "MESSAGES_SNAPSHOT", messages: [...this.#earlier, ...messagesOf(this.sentParts.parts)] };
  }
}

function startOf({ id, name, replyId }: CallPart): object {
  return { type: "TOOL_CALL_START", toolCallId: id, toolCallName: name, parentMessageId: replyId };
}

function endOf({ type, id }: Part): object[] {
  if (type === "call") return [{ type: "TOOL_CALL_END", toolCallId: id }];
  const types = type === "text" ? ["TEXT_MESSAGE_END"] : ["REASONING_MESSAGE_END", "REASONING_END"];
  return types.map((type) => ({ type, messageId: id }));
}

/** The start of a JSON text, without the spaces between its tokens. */
function withoutSpaces(json: string): string {
  return json.replace(/("[^"\\]*(?:\\.[^"\\]*)*"?)|\s+/gs, "$1");
}
