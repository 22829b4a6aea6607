import { textOf, type Usage } from "../protocol/record.js";
import type { Budget } from "./budget.js";
import {
  type Model,
  ModelError,
  type ModelMessage,
  type ModelReply,
  type ModelRequest,
  pricedUsage,
  type Quota,
  type ReplySink,
} from "./model.js";
import { type Patience, pacerOf, type RateRefusal } from "./pacer.js";

export interface Retry {
  readonly error: ModelError;
  /** The model that the next attempt goes to. */
  readonly model: Model;
  readonly delayMs: number;
}

/** A reply, and the model that gave it. */
export type Generated = { reply: ModelReply; model: Model };

export interface RetryingSink extends ReplySink {
  /** The attempt failed, and whatever it streamed is void. */
  retry(retry: Retry): void;
}

/** Long enough in all, at about two minutes, to outlast a per-minute rate limit. */
const DEFAULTS = { attempts: 9, initialDelayMs: 500, maxDelayMs: 60_000 };
/**
 * How many chance refusals, made while other requests are accepted, neither count as attempts nor lengthen the wait.
 * Further ones do count, since the request may be refused for its size.
 */
const MOST_EXCUSED = 5;
/** A model with a fallback behind it is not worth a long wait. */
const ATTEMPTS_BEFORE_FALLBACK = 2;
const MAX_WAIT_BEFORE_FALLBACK_MS = 5_000;
/** A provider that asks for a longer pause is out of quota, and the caller should hear so now. */
const MAX_RETRY_AFTER_MS = 120_000;
/** A history shorter than this, in characters of text, overflows no model's window. */
const SHORT_HISTORY_CHARS = 2_000;
const PROBE_CHARS = 500;

/** Who pays for the attempts at one request. */
export interface Payer {
  readonly budgets: readonly Budget[];
  /** An estimate that errs on the high side. */
  inputTokens(request: ModelRequest): number;
  /** Told of usage that gave no reply: a failed attempt's, or that of a request made to find a failure's cause. */
  wasted(usage: Usage): void;
}

/** Asks each model in turn, with backoff on temporary faults, until one replies. */
export async function generateWithRetries(
  models: readonly Model[],
  request: ModelRequest,
  sink: RetryingSink,
  payer: Payer,
): Promise<Generated> {
  for (let index = 0, attempt = 1, excused = 0; ; attempt++) {
    const model = models[index] as Model;
    const fallback = models[index + 1];
    const patience: Patience = {
      attempts: model.retry?.attempts ?? (fallback ? ATTEMPTS_BEFORE_FALLBACK : DEFAULTS.attempts),
      longestPauseMs: Math.max(
        fallback ? MAX_WAIT_BEFORE_FALLBACK_MS : MAX_RETRY_AFTER_MS,
        model.retry?.maxDelayMs ?? 0,
      ),
    };
    const sending: Attempt = { model, payer, patience, isRetry: attempt + excused > 1, gaveUp: false };
    try {
      return { reply: await send(sending, request, sink), model };
    } catch (error) {
      request.signal.throwIfAborted();
      if (!(error instanceof ModelError)) throw error;
      if (error.usage) payer.wasted(error.usage);
      const { retryAfterMs = 0 } = error;
      const delayMs = Math.max(retryAfterMs, backoff(model, attempt));
      const isPatient = !sending.gaveUp && attempt < patience.attempts && retryAfterMs <= patience.longestPauseMs;
      if (error.retryable && isPatient) {
        const mayExcuse = sending.wasUnlucky && !fallback && !model.retry?.attempts;
        if (mayExcuse && excused++ < MOST_EXCUSED) attempt--;
        sink.retry({ error, model, delayMs });
        await process.getBuiltinModule("node:timers/promises").setTimeout(delayMs, null, { signal: request.signal });
      } else if (fallback) {
        sink.retry({ error, model: fallback, delayMs: 0 });
        index++;
        attempt = 0;
      } else throw await diagnose(error, sending, request);
    }
  }
}

interface Attempt {
  readonly model: Model;
  readonly payer: Payer;
  readonly patience: Patience;
  readonly isRetry: boolean;
  /** Set if the attempt was never sent, because the wait for the rate limit was too long. */
  gaveUp: boolean;
  /** Set if the attempt was refused for the rate limit while the provider was accepting other requests. */
  wasUnlucky?: boolean;
}

/** Sends a request when each of the budgets from index `from` on can pay for it, and the rate limit has room. */
function send(attempt: Attempt, request: ModelRequest, sink: ReplySink, from = 0): Promise<ModelReply> {
  const { model, payer } = attempt;
  const budget = payer.budgets[from];
  if (!budget) {
    const quota = model.quota?.(request);
    return quota ? sendPaced(attempt, quota, request, sink) : model.generate(request, sink);
  }
  const { signal, maxTokens } = request;
  return budget.pay({ model, inputTokens: payer.inputTokens(request), maxTokens, signal, sink }, (maxTokens, sink) =>
    send(attempt, { ...request, maxTokens }, sink, from + 1),
  );
}

async function sendPaced(attempt: Attempt, quota: Quota, request: ModelRequest, sink: ReplySink): Promise<ModelReply> {
  const { model, patience, isRetry } = attempt;
  const pacer = pacerOf(quota);
  attempt.gaveUp = true;
  const ticket = await pacer.enter(patience, isRetry, request.signal);
  attempt.gaveUp = false;
  let refusal: RateRefusal | undefined;
  try {
    return await model.generate(request, sink);
  } catch (error) {
    if (error instanceof ModelError && error.code === "rate_limited" && error.retryable) {
      // A longer wait fails the runs that are waiting now, but a later one may find that the plan has changed.
      const wantedMs = (error.retryAfterMs ?? 0) > MAX_RETRY_AFTER_MS ? 0 : (error.retryAfterMs ?? 0);
      refusal = { error, pauseMs: (fruitlessRounds) => Math.max(wantedMs, backoff(model, fruitlessRounds)) };
    }
    throw error;
  } finally {
    pacer.leave(ticket, refusal);
    if (refusal) attempt.wasUnlucky = pacer.isAccepting;
  }
}

function backoff({ retry }: Model, attempt: number): number {
  const doubled = (retry?.initialDelayMs ?? DEFAULTS.initialDelayMs) * 2 ** (attempt - 1);
  return Math.round(Math.min(doubled, retry?.maxDelayMs ?? DEFAULTS.maxDelayMs) * (0.75 + Math.random() / 4));
}

/**
 * Recognises an overflow that the server reports in words we do not know, by sending the request again without its
 * history. If the server takes that, the history is at fault and compaction can cure it. If not, the fault is in the
 * options, the tools or the prompt, and compacting would lose detail for nothing.
 */
async function diagnose(error: ModelError, attempt: Attempt, request: ModelRequest): Promise<ModelError> {
  // Some servers refuse with status 500, or with an error that opens a stream of status 200.
  const isRefusal =
    error.code === "provider_error"
      ? error.status === 500 || error.status === 200
      : error.code === "invalid_request" && !error.retryable;
  if (!isRefusal) return error;
  // A refusal that wraps another, such as one that blames the prompt's image, has been explained already.
  if (error.cause instanceof ModelError) return error;
  const { messages, conversation } = request;
  const isShort = messages.reduce((sum, message) => sum + lengthOf(message), 0) < SHORT_HISTORY_CHARS;
  if (isShort && !messages.some((message, index) => hasFiles(message, index === messages.length - 1))) return error;

  const last = messages.at(-1);
  const prompt = last?.role === "user" ? last.content : [{ type: "text" as const, text: "Say OK." }];
  const content = prompt.map((block) =>
    block.type === "text" ? { ...block, text: block.text.slice(0, PROBE_CHARS) } : block,
  );
  // The first token proves that the request was taken, so the rest is not paid for.
  const answered = new AbortController();
  const stop = (): void => answered.abort();
  const probe: ModelRequest = {
    ...request,
    messages: [{ role: "user", content }],
    conversation: { id: conversation.id },
    signal: AbortSignal.any([request.signal, answered.signal]),
  };
  const reply = await send(attempt, probe, { text: stop, thinking: stop, toolCall: stop }).catch(() => undefined);
  if (reply) stop();
  const { model, payer } = attempt;
  if (answered.signal.aborted) {
    payer.wasted(reply?.usage ?? pricedUsage({ input: payer.inputTokens(probe), output: 1 }, model.price));
  }
  request.signal.throwIfAborted();
  if (!answered.signal.aborted) return error;
  const message = `${error.message} The server takes the same request without its history, which is probably too long.`;
  return new ModelError("context_overflow", message, { inferred: true, cause: error });
}

/** Whether the message has an attachment. Those of the prompt do not count, since the probe has them too. */
function hasFiles(message: ModelMessage, isLast: boolean): boolean {
  if (message.role === "user") return !isLast && message.content.some(({ type }) => type !== "text");
  return message.role === "tool" && Boolean(message.images?.length);
}

function lengthOf(message: ModelMessage): number {
  if (message.role === "user") return textOf(message.content).length;
  const calls = message.role === "assistant" ? message.toolCalls : [];
  return calls.reduce((sum, call) => sum + call.arguments.length, message.text.length);
}
