import { textOf } from "../protocol/record.js";
import {
  type Model,
  ModelError,
  type ModelMessage,
  type ModelReply,
  type ModelRequest,
  type ReplySink,
} from "./model.js";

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
/** A model with a fallback behind it is not worth a long wait. */
const ATTEMPTS_BEFORE_FALLBACK = 2;
const MAX_WAIT_BEFORE_FALLBACK_MS = 5_000;
/** A provider that asks for a longer pause is out of quota, and the caller should hear so now. */
const MAX_RETRY_AFTER_MS = 120_000;
/** A history shorter than this, in characters of text, overflows no model's window. */
const SHORT_HISTORY_CHARS = 2_000;
const PROBE_CHARS = 500;

/** Asks each model in turn, with backoff on passing faults, until one replies. */
export async function generateWithRetries(
  models: readonly Model[],
  request: ModelRequest,
  sink: RetryingSink,
): Promise<Generated> {
  for (let index = 0, attempt = 1; ; attempt++) {
    const model = models[index] as Model;
    try {
      return { reply: await model.generate(request, sink), model };
    } catch (error) {
      request.signal.throwIfAborted();
      if (!(error instanceof ModelError)) throw error;
      const fallback = models[index + 1];
      const attempts = model.retry?.attempts ?? (fallback ? ATTEMPTS_BEFORE_FALLBACK : DEFAULTS.attempts);
      const delayMs = Math.max(error.retryAfterMs ?? 0, backoff(model, attempt));
      const patienceMs = Math.max(
        fallback ? MAX_WAIT_BEFORE_FALLBACK_MS : MAX_RETRY_AFTER_MS,
        model.retry?.maxDelayMs ?? 0,
      );
      if (error.retryable && attempt < attempts && (error.retryAfterMs ?? 0) <= patienceMs) {
        sink.retry({ error, model, delayMs });
        await process.getBuiltinModule("node:timers/promises").setTimeout(delayMs, null, { signal: request.signal });
      } else if (fallback) {
        sink.retry({ error, model: fallback, delayMs: 0 });
        index++;
        attempt = 0;
      } else throw await diagnose(error, model, request);
    }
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
async function diagnose(error: ModelError, model: Model, request: ModelRequest): Promise<ModelError> {
  if (error.code !== "invalid_request" && !(error.code === "provider_error" && error.status === 500)) return error;
  // A refusal that has been put in other words, such as one of the prompt's image, has a known cause.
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
  await model.generate(probe, { text: stop, thinking: stop, toolCall: stop }).then(stop, () => {});
  request.signal.throwIfAborted();
  if (!answered.signal.aborted) return error;
  const message = `${error.message} The server takes the same request without its history, which is probably too long.`;
  return new ModelError("context_overflow", message, { inferred: true, cause: error });
}

/** Those of the prompt do not count, since the probe has them too. */
function hasFiles(message: ModelMessage, isLast: boolean): boolean {
  if (message.role === "user") return !isLast && message.content.some(({ type }) => type !== "text");
  return message.role === "tool" && Boolean(message.images?.length);
}

function lengthOf(message: ModelMessage): number {
  if (message.role === "user") return textOf(message.content).length;
  const calls = message.role === "assistant" ? message.toolCalls : [];
  return calls.reduce((sum, call) => sum + call.arguments.length, message.text.length);
}
