/**
 * What a chat client can do to a session, whichever protocol it speaks. Each change goes through the route that any
 * other client would use, and so meets the same checks and limits.
 */

import { failureOf } from "../../protocol/errors.js";
import { mayAnswer } from "../../protocol/events.js";
import { statusOf } from "../../protocol/history.js";
import type { QuestionItem, TurnItem } from "../../protocol/items.js";
import type { PromptBlock } from "../../protocol/record.js";
import { checkSessionId } from "../../session/options.js";
import { LONGEST_TIMER_MS, onAbort } from "../../support/async.js";
import { VibeError } from "../../support/errors.js";
import { fieldsOf, type Json, type JsonObject } from "../../support/json.js";
import { hashedId } from "../access.js";
import { jsonPieces } from "../event-stream.js";
import { checkMessageSize } from "../request-body.js";
import type { RouteRequest } from "../route.js";
import type { ServedSession } from "../served-session.js";
import { callRoute, followAsReader, refuseToDropDecisions } from "../session-routes.js";
import { type AskingPart, type Change, type Exchange, isAsking, type SentParts, Transcript } from "./transcript.js";

/** A message as either protocol sends it. */
type Sent = { id: string; role: string };

export type Answer = { value: Json } | { error: string };

export type Ending =
  /** `output` is the typed answer, if the agent gives one. */
  | { status: "completed"; output?: Json | undefined }
  | { status: "canceled" }
  | { status: "waiting"; asking: AskingPart[] }
  | { status: "failed"; error: string; code: string | undefined };

/** Turns the changes of a turn into one protocol's events. An object is sent as JSON, and a string as it is. */
export interface Encoder {
  readonly sentParts: SentParts;
  readonly headers?: Record<string, string>;
  start(): Iterable<object>;
  change(change: Change): Iterable<object>;
  end(ending: Ending): Iterable<object | string>;
}

export class Chat {
  readonly #request: RouteRequest<unknown>;
  readonly #session: ServedSession;
  readonly #transcript: Transcript;

  /**
   * Runs `work` on the caller's session `id`, which is created first if `creation` is given. Resolves with undefined if
   * there is no such session.
   */
  static async use<T>(
    given: RouteRequest<unknown>,
    id: string,
    creation: { inputs: JsonObject | undefined } | undefined,
    work: (chat: Chat) => Promise<T> | T,
  ): Promise<T | undefined> {
    checkSessionId(id);
    given.requests.checkUnread(given.caller.id);
    const request = { ...given, params: { id, callback_id: "" } };
    if (creation) await callRoute("createSession", { ...request, key: undefined, body: { id, ...creation } });
    let exists = Boolean(creation);
    try {
      return await request.sessions.use(request.access.addressOf(request.caller, id), (session) => {
        exists = true;
        return work(new Chat(request, session));
      });
    } catch (error) {
      if (exists || failureOf(error).code !== "not_found") throw error;
      return undefined;
    }
  }

  /**
   * Refuses to start afresh a chat whose client shows earlier replies, which the model would know nothing of. A greeting
   * before the user's first message is no reply.
   */
  static async refuseIfLost(request: RouteRequest<unknown>, id: string, messages: readonly Sent[]): Promise<void> {
    const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
    const hasReply = messages.some(({ role }, at) => role === "user" && at < lastReply);
    if (hasReply && !(await Chat.use(request, id, undefined, () => true)))
      throw new VibeError("not_found", `The server does not have the earlier messages of "${id}". Start a new chat.`);
  }

  private constructor(request: RouteRequest<unknown>, session: ServedSession) {
    this.#request = request;
    this.#session = session;
    this.#transcript = new Transcript(session.feed, request.replacer !== undefined);
  }

  /** The transcript, with every event so far applied. */
  get transcript(): Transcript {
    this.#session.feed.flush();
    return this.#transcript;
  }

  get headers(): Headers {
    return this.#request.request.headers;
  }

  get latest(): Exchange | undefined {
    const { transcript } = this;
    return transcript.turn(transcript.view.turn?.id);
  }

  /** Makes the request's change to the chat, unless the same request has made it under the same `Idempotency-Key`. */
  async once(change: () => Promise<unknown>): Promise<void> {
    const { key, body } = this.#request;
    if (!key) return void (await change());
    const turnId = await this.#session.once(`chat ${hashedId([key, JSON.stringify(body)])}`, () =>
      change().then(() => this.transcript.view.turn?.id),
    );
    this.#session.refuseIfOvertaken(turnId);
  }

  /**
   * The user's messages just before the last one that never arrived, as when the network failed. The client still shows
   * them, so they go with the last. One that cannot be read is left out: it was refused at the time.
   */
  unheard<Message extends Sent>(
    messages: readonly Message[],
    blocksOf: (message: Message) => PromptBlock[],
  ): PromptBlock[] {
    const earlier = messages.filter(({ role }) => role !== "system" && role !== "developer").slice(0, -1);
    if (earlier.at(-1)?.role !== "user") return [];
    const known = new Set(this.transcript.exchanges().map(({ id }) => id));
    const start = earlier.findLastIndex(({ id, role }) => role !== "user" || known.has(id)) + 1;
    return earlier.slice(start).flatMap((message) => {
      try {
        return promptFrom(blocksOf(message));
      } catch {
        return [];
      }
    });
  }

  /**
   * Starts a turn, or joins the one that this message has already started. A new message cancels an unfinished turn.
   * The session refuses an id that it knows with other content.
   */
  async say(messageId: string, prompt: readonly PromptBlock[], unheard: readonly PromptBlock[]): Promise<void> {
    checkMessageSize(prompt, this.#request.limits);
    const { view } = this.transcript;
    const earlier = this.transcript.turnOf(messageId);
    if (earlier && earlier !== view.turn)
      throw new VibeError(
        "invalid_input",
        `The message "${messageId}" has been sent already. Give a new one a new id.`,
      );
    if (!earlier && view.questions.some((question) => !this.mayAnswer(question)))
      throw new VibeError("session_busy", "This chat waits for somebody else's approval. Wait for it, or cancel it.");
    if (!earlier) await this.#makeWay();
    await this.#send(messageId, prompt, unheard);
  }

  /** Drops `turn` and all after it, and answers `prompt` in its place. */
  async replace(
    turn: TurnItem,
    messageId: string,
    prompt: readonly PromptBlock[],
    unheard: readonly PromptBlock[] = [],
  ): Promise<void> {
    checkMessageSize(prompt, this.#request.limits);
    refuseToDropDecisions(this.#session, turn.id, this.#request);
    await this.#makeWay();
    await this.#callRoute("rewind", { turn_id: turn.id });
    await this.#send(messageId, prompt, unheard);
  }

  /** An earlier message that is refused again, such as a bad file, must not hold up every later one. */
  async #send(messageId: string, prompt: readonly PromptBlock[], unheard: readonly PromptBlock[]): Promise<void> {
    try {
      const whole = [...unheard, ...prompt];
      if (unheard.length > 0) checkMessageSize(whole, this.#request.limits);
      await this.#callRoute("send", { prompt: whole }, messageId);
    } catch (error) {
      if (unheard.length === 0 || failureOf(error).code !== "invalid_input") throw error;
      await this.#send(messageId, prompt, []);
    }
  }

  /**
   * Answers the turn's recorded prompt again. A turn that has just failed is continued instead, so that no tool runs
   * twice.
   */
  regenerate(turn: TurnItem, messageId: string): Promise<unknown> {
    if (turn === this.transcript.view.turn && turn.outcome?.status === "failed") return this.#callRoute("retry");
    return this.replace(turn, messageId, turn.content as PromptBlock[]);
  }

  /**
   * Settles each open question for which `answerTo` finds an answer. It starts from the record's questions, so nothing
   * else that a client sends has any effect.
   */
  async answer(answerTo: (part: AskingPart) => Answer | undefined): Promise<void> {
    for (const part of this.latest?.parts.filter(isAsking) ?? []) {
      const body = answerTo(part);
      if (!body) continue;
      checkMessageSize(body, this.#request.limits);
      const params = { ...this.#request.params, callback_id: part.question.id };
      await callRoute("answer", { ...this.#request, params, body });
    }
  }

  mayAnswer(question: QuestionItem): boolean {
    return mayAnswer(question, this.#request.caller.roles);
  }

  /** Streams the latest turn until it ends or waits for this caller. A turn that a restart cut short is resumed. */
  async stream(encoder: Encoder): Promise<Response> {
    const session = this.#session;
    if (statusOf(session.feed.latestHistory(), session.running) === "interrupted") await this.#callRoute("resume");
    const turnId = this.transcript.view.turn?.id;
    let unsent = [...encoder.start()];
    let isOver = false;
    const read = (): IterableIterator<string> | undefined => {
      if (isOver) return undefined;
      const exchange = this.#transcript.turn(turnId);
      const ending = this.#endingOf(exchange);
      const events: (object | string)[] = unsent;
      unsent = [];
      for (const change of encoder.sentParts.changes(exchange?.parts ?? [], ending !== undefined))
        events.push(...encoder.change(change));
      if (ending) events.push(...encoder.end(ending));
      isOver = ending !== undefined;
      return framesOf(events);
    };
    // If the client hangs up before the stream is read, its host may never read it, or cancel it.
    const stopListening = onAbort(this.#request.request.signal, () => this.#leave(turnId));
    const start = (wake: () => void): (() => void) => {
      stopListening();
      session.feed.flush();
      const release = followAsReader(session, wake, this.#request.onError);
      return () => {
        release();
        if (!isOver) this.#leave(turnId);
      };
    };
    const { requests, caller } = this.#request;
    return requests.events(caller.id, { start, read }, () => session.feed.historyChars, encoder.headers);
  }

  /** How the stream ends, or undefined if it must stay open. */
  #endingOf(exchange: Exchange | undefined): Ending | undefined {
    const { feed, closed } = this.#session;
    const { running, error } = feed.activity;
    const { turn } = this.#transcript.view;
    if (!exchange) return { status: turn ? "canceled" : "completed" };
    const { outcome, opening } = exchange;
    // The end is sent only once it is stored and the session can take another message.
    if (outcome && outcome.status !== "running" && (!running || closed || opening !== turn)) {
      if (outcome.status === "canceled") return outcome;
      if (outcome.status === "completed") return { status: "completed", output: fieldsOf(outcome.value).output };
      return { status: "failed", error: outcome.error, code: outcome.code };
    }
    const waiting = exchange.parts.filter(isAsking);
    const own = waiting.filter(({ question }) => this.mayAnswer(question));
    if (own.length > 0 && (!running || own.some(({ question }) => question.holdsTurn)))
      return { status: "waiting", asking: own };
    if (!closed && (running || (waiting.length > 0 && !error))) return undefined;
    const code = error?.code ?? "unavailable";
    const cause = error && !this.#request.replacer ? error.message : `The server stopped working on this (${code}).`;
    return { status: "failed", error: `${cause} Reconnect to go on.`, code };
  }

  /**
   * A chat client stops a reply by hanging up, but a reload hangs up too. So the turn is cancelled only if no reader
   * comes back within `chatRejoinMs`.
   */
  #leave(turnId: string | undefined): void {
    const { running, feed, backend } = this.#session;
    const { limits, sessions, onError } = this.#request;
    if (!turnId || !running || feed.readers.size > 0 || sessions.draining) return;
    if (limits.chatRejoinMs <= LONGEST_TIMER_MS)
      backend.ask({ do: "leave", turnId, cancelAfterMs: limits.chatRejoinMs }).catch(onError);
  }

  /** Cancels the unfinished turn to make way for a new one. If the new one would be refused, it throws first. */
  async #makeWay(): Promise<void> {
    const { access, caller, sessions } = this.#request;
    access.checkInputs(caller, this.#session.inputs);
    if (!this.#session.running) sessions.admitTurn();
    const { turn } = this.transcript.view;
    if (turn && (!turn.outcome || this.#session.running)) await this.#callRoute("cancel");
  }

  #callRoute(name: string, body?: object, key?: string): Promise<object> {
    return callRoute(name, { ...this.#request, body, key });
  }
}

export function* framesOf(events: readonly (object | string)[]): Generator<string> {
  for (const event of events) {
    yield "data: ";
    yield* typeof event === "string" ? [event] : jsonPieces(event, undefined);
    yield "\n\n";
  }
}

/**
 * An attached file as a block of the prompt. For a `data:` URL, the session later checks the kind against the bytes.
 */
export function fileBlock(url: unknown, mediaType: unknown, name: unknown): PromptBlock {
  if (typeof url !== "string" || !/^(data|https?):/i.test(url))
    throw new VibeError("invalid_input", "An attached file needs a data: or http(s) URL.");
  if (/^image\//i.test(String(mediaType))) return { type: "image", image_url: url };
  return { type: "document", document_url: url, ...(typeof name === "string" && name && { document_name: name }) };
}

/** The reverse of `fileBlock`. */
export function fileOf(block: Exclude<PromptBlock, { type: "text" }>): {
  url: string;
  mediaType: string;
  filename: string | undefined;
} {
  const isImage = block.type === "image";
  const url = isImage ? block.image_url : block.document_url;
  const mediaType = /^data:([^;,]+)/i.exec(url)?.[1] ?? (isImage ? "image/*" : "application/octet-stream");
  return { url, mediaType, filename: isImage ? undefined : block.document_name };
}

/** The blocks that are not blank. An empty message is refused here, before an unfinished turn is cancelled for it. */
export function promptFrom(blocks: readonly PromptBlock[]): PromptBlock[] {
  const prompt = blocks.filter((block) => block.type !== "text" || block.text.trim());
  if (prompt.length > 0) return prompt;
  throw new VibeError("invalid_input", "The message is empty. Send text or a file.");
}
