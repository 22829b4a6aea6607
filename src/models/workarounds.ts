import { fieldsOf, parseJson } from "../support/json.js";
import { EFFORT_LEVELS, nearestEffort } from "./catalog.js";
import { ModelError, type ModelMessage, type ModelReply, type ModelRequest, typicalTokens } from "./model.js";
import { attachmentsOf, type Shaping } from "./request-body.js";

/** Request fields whose right form depends on the model, and can be learnt from its refusal. */
export interface AdjustableFields {
  maxTokensField: "max_tokens" | "max_completion_tokens";
  effort: string | undefined;
  /** Whether to send `stream_options`, without which most OpenAI-compatible servers report no usage. */
  asksForUsage: boolean;
}

const THINKING_REFUSED =
  /reasoning input|ThinkChunk|signature|invalid message format|content\[\]\.type|reasoning_(content|details)|extra_content/i;
const THINKING_DEMANDED = /reasoning_content.{0,60}(must be passed|is missing)|missing.{0,20}reasoning_content/i;
const SIGNATURE_DEMANDED = /missing.{0,20}thought_signature/i;
const TOO_MANY_ATTACHMENTS = /number of images|too many (images|documents|files)|at most [1-9]\d* image/i;
const IMAGE_REFUSED = /image|multimodal|\bvision|GET request|\burl\b|fetch|download/i;
const DOCUMENT_REFUSED = /document|\bfile|pdf|\bocr\b|mime|media.?type|content.{0,12}(type|block|part)|message format/i;

/**
 * The changes that one conversation's requests need before its server accepts them, each learnt from a refusal.
 * Without this, one past message that the server dislikes would fail every later request.
 */
export class Workarounds implements Shaping {
  readonly forms: Shaping["forms"];
  thinkingOwner: string | undefined;
  demandsThinking = false;
  demandsSignatures = false;
  readonly withoutAttachments = new WeakSet<ModelMessage>();
  responseFormat = true;
  readonly adjustable: AdjustableFields | undefined;
  /** Each field is changed once at most, so that a server that refuses both forms gets no endless requests. */
  readonly #adjusted = new Set<keyof AdjustableFields>();
  /** How many messages the last accepted request had. */
  #accepted = 0;

  constructor(thinkingOwner: string, forms?: Shaping["forms"], adjustable?: AdjustableFields) {
    this.forms = forms;
    this.thinkingOwner = thinkingOwner;
    this.adjustable = adjustable;
  }

  /** Calls `send`, and again after each refusal that a change to the request could fix. */
  async sendUntilAccepted(
    request: ModelRequest,
    send: (isChanged: boolean) => Promise<ModelReply>,
  ): Promise<ModelReply> {
    for (let isChanged = false; ; isChanged = true) {
      try {
        const reply = await send(isChanged);
        this.#accepted = request.messages.length;
        return reply;
      } catch (error) {
        // Without a status the reply had begun, and asking again here would double its text.
        if (!(error instanceof ModelError) || error.status === undefined) throw error;
        if (!this.#workAround(error, request)) throw explained(error, request);
      }
    }
  }

  #workAround(refusal: ModelError, request: ModelRequest): boolean {
    const isFixed =
      refusal.code === "invalid_request" && (this.#adjustFields(refusal) || this.#adjustMessages(refusal, request));
    return isFixed || this.#dropAttachments(refusal, request.messages);
  }

  #adjustFields({ message }: ModelError): boolean {
    const { adjustable } = this;
    if (!adjustable) return false;
    if (adjustable.asksForUsage && /stream_options|include_usage/.test(message)) {
      adjustable.asksForUsage = false;
      return true;
    }
    if (
      !this.#adjusted.has("maxTokensField") &&
      /max_completion_tokens/.test(message) &&
      /unsupported|not (supported|permitted)|unrecogni|unknown/i.test(message)
    ) {
      adjustable.maxTokensField = adjustable.maxTokensField === "max_tokens" ? "max_completion_tokens" : "max_tokens";
      this.#adjusted.add("maxTokensField");
      return true;
    }
    if (this.#adjusted.has("effort") || !/reasoning_effort/.test(message)) return false;
    const listed = /supported values(.*)/i.exec(message)?.[1]?.match(/[a-z]+/g) ?? [];
    const taken = listed.filter((word) => EFFORT_LEVELS.has(word));
    if (taken.length === 0 && !/is not enabled/.test(message)) return false;
    const refused = adjustable.effort;
    adjustable.effort = nearestEffort(refused, taken);
    this.#adjusted.add("effort");
    return adjustable.effort !== refused;
  }

  #adjustMessages({ message }: ModelError, request: ModelRequest): boolean {
    if (!this.demandsThinking && THINKING_DEMANDED.test(message)) this.demandsThinking = true;
    else if (!this.demandsSignatures && SIGNATURE_DEMANDED.test(message)) this.demandsSignatures = true;
    else if (this.thinkingOwner !== undefined && THINKING_REFUSED.test(message) && request.messages.some(hasThinking))
      this.thinkingOwner = undefined;
    else if (
      this.responseFormat &&
      request.outputSchema &&
      /response.format|text\.format|output.format|schema|grammar/i.test(message)
    )
      this.responseFormat = false;
    else return false;
    return true;
  }

  /** Leaves out images and documents, but never those of the prompt being answered: that answer would be wrong. */
  #dropAttachments(refusal: ModelError, messages: readonly ModelMessage[]): boolean {
    const last = messages.at(-1);
    const prompt = last?.role === "user" && mayBeAbout(refusal, last) ? last : undefined;
    const droppable = (message: ModelMessage): boolean =>
      message !== prompt && mayBeAbout(refusal, message) && !this.withoutAttachments.has(message);
    const past = messages.filter(droppable);
    const untried = messages.slice(this.#accepted).filter(droppable);
    // Attachments that the server has accepted before are suspected only if nothing newer can be at fault.
    let dropped = untried.length > 0 || prompt ? untried : past;
    if (isTooMany(refusal)) dropped = past.slice(0, Math.ceil(past.length / 2));
    for (const message of dropped) this.withoutAttachments.add(message);
    return dropped.length > 0;
  }
}

function hasThinking(message: ModelMessage): boolean {
  return message.role === "assistant" && message.thinking !== undefined;
}

function isTooMany({ status, message }: ModelError): boolean {
  return status === 413 || TOO_MANY_ATTACHMENTS.test(message);
}

/** Whether the refusal may be about an image or a document in `message`. */
function mayBeAbout(refusal: ModelError, message: ModelMessage): boolean {
  // Mistral reads a document with a second model, and says "model not found" if the key may not use that one.
  if (refusal.code !== "invalid_request" && !(refusal.code === "invalid_model" && /\bocr\b/.test(refusal.message)))
    return false;
  return attachmentsOf(message).some(
    ({ type }) =>
      isTooMany(refusal) ||
      IMAGE_REFUSED.test(refusal.message) ||
      (type === "document" && DOCUMENT_REFUSED.test(refusal.message)),
  );
}

/** The error for a refusal that no workaround fixes. It names the cause, where the request shows one. */
function explained(refusal: ModelError, { messages }: ModelRequest): ModelError {
  const details = { status: refusal.status as number, cause: refusal };
  // A body that is too large, with no attachment left to drop, can only be fixed by compaction, like an overflow.
  if (refusal.status === 413) return new ModelError("context_overflow", refusal.message, details);
  const prompt = messages.at(-1);
  if (prompt?.role !== "user" || !mayBeAbout(refusal, prompt)) return refusal;
  const kinds = [...new Set(attachmentsOf(prompt).map(({ type }) => type))].join(" or ");
  return new ModelError("invalid_request", `${couldNotRead(kinds)} ${refusal.message}`, details);
}

function couldNotRead(kinds: string): string {
  const remedy = "Send its content as text, or use a model that can. The next turn goes on without it.";
  return `The model could not read the prompt's ${kinds}. ${remedy}`;
}

/** If an error message says that an attachment could not be read, its start, without the provider's own words. */
export function attachmentProblemIn(error: string): string | undefined {
  const kinds = ["image", "document", "image or document", "document or image"];
  return kinds.map(couldNotRead).find((problem) => error.startsWith(problem));
}

/** The window that Ollama runs `model` with, by the body of `GET /api/ps`. */
export function ollamaWindow(body: string, model: string): number | undefined {
  const { models } = fieldsOf(parseJson(body));
  const names = [model.toLowerCase(), `${model.toLowerCase()}:latest`];
  const running = [models]
    .flat()
    .map(fieldsOf)
    .find(({ name }) => names.includes(String(name).toLowerCase()));
  return Number(running?.context_length) || undefined;
}

/**
 * Ollama never refuses a request for its size. It drops messages, or the start of one, and answers from the rest. This
 * throws the refusal that any other server would have given, which makes the loop compact the history. `counted` is how
 * many of the request's tokens Ollama kept.
 */
export function refuseIfOllamaCut(model: string, contextWindow: number, body: Buffer, counted: number): void {
  const sent = typicalTokens(String(body).replace(/;base64,[^"]*/g, "").length);
  if (counted < contextWindow && sent <= contextWindow) return;
  const problem = `Ollama runs ${model} with a window of ${contextWindow} tokens, and dropped a part of this request.`;
  const remedy = "Start it with a larger OLLAMA_CONTEXT_LENGTH, such as 32768.";
  throw new ModelError("context_overflow", `${problem} ${remedy}`, { contextWindow });
}
