import type { Agent } from "node:http";
import { parseJson } from "../support/json.js";
import { type Cancel, type Post, postWithFetch, postWithNode, type Receiver } from "./http.js";
import { ModelError, type ModelReply, type ModelRequest, type ReplySink } from "./model.js";
import type { ChatModelOptions, ModelOptions } from "./options.js";
import { type Caller, networkError, type Refusal, refusalError } from "./provider-errors.js";
import { ReplyParser } from "./reply-parser.js";

/** Several times as long as the event stream of the longest reply that any model can write. */
const MAX_REPLY_CHARS = 256 * 2 ** 20;
const MAX_ERROR_CHARS = 2 ** 20;
/**
 * Gateways and home-made servers mislabel their replies, so how a body starts counts for more than its content type.
 */
const OPENS_WHOLE = /^\s*[{[<]/;
const OPENS_EVENTS = /^\s*(data|event)?:/;

interface Attempt extends Post {
  readonly options: ChatModelOptions;
  readonly caller: Caller;
  readonly proxy: Agent | undefined;
  readonly request: ModelRequest;
  readonly sink: ReplySink;
}

/** Sends one request and reads its reply. However it ends, it leaves no timer, listener or busy socket behind. */
export function exchange(attempt: Attempt): Promise<ModelReply> {
  attempt.request.signal.throwIfAborted();
  return new Promise((resolve, reject) => new Exchange(attempt, resolve, reject));
}

class Exchange implements Receiver {
  readonly #attempt: Attempt;
  readonly #resolve: (reply: ModelReply) => void;
  readonly #reject: (error: unknown) => void;
  /** Made when the reply starts, since many requests may be waiting at once. */
  #parser: ReplyParser | undefined;
  readonly #stallTimer: StallTimer;
  readonly #cancel: Cancel;
  #status = 0;
  #header: Refusal["header"] = () => undefined;
  /** The body so far, unless it is a stream of events. */
  #whole: string | undefined;
  /** Whether the status is 200, and only whitespace has arrived so far. */
  #isBlank = false;
  #room = MAX_REPLY_CHARS;
  #settled = false;

  constructor(attempt: Attempt, resolve: (reply: ModelReply) => void, reject: (error: unknown) => void) {
    const { options, caller, request, proxy } = attempt;
    this.#attempt = attempt;
    this.#resolve = resolve;
    this.#reject = reject;

    this.#cancel = options.fetch ? postWithFetch(attempt, this, options.fetch) : postWithNode(attempt, this, proxy);
    this.#stallTimer = new StallTimer(options, caller.host, (stalled) => {
      if (stalled || this.#parser?.done) this.#breakOff(stalled);
    });
    request.signal.addEventListener("abort", this.#onAbort);
  }

  head(status: number, header: Refusal["header"]): void {
    const { endpoint, request, sink, caller } = this.#attempt;
    endpoint.reached = true;
    this.#parser = new ReplyParser(request, sink, (body, opensStream) =>
      refusalError({ body, header, opensStream }, caller),
    );
    this.#status = status;
    this.#header = header;
    this.#isBlank = status === 200;
    if (status !== 200) this.#room = MAX_ERROR_CHARS;
    if (status !== 200 || /application\/json|html/i.test(header("content-type") ?? "")) this.#whole = "";
  }

  data(text: string): void {
    if (this.#settled) return;
    this.#stallTimer.heard();
    this.#room -= text.length;
    if (this.#isBlank && text.trim()) this.#detectFormat(text);
    try {
      if (this.#room < 0)
        this.#breakOff(new ModelError("provider_error", "The reply passed 256 MB. Set the model's maxTokens."));
      else if (this.#whole === undefined) this.#parser?.feed(text);
      else this.#whole += text;
    } catch (error) {
      this.#abandon(error);
    }
  }

  #detectFormat(text: string): void {
    this.#isBlank = false;
    this.#attempt.endpoint.isOllama ??= text.includes('"fp_ollama"');
    if (OPENS_WHOLE.test(text)) this.#whole = "";
    else if (OPENS_EVENTS.test(text)) this.#whole = undefined;
  }

  end(): void {
    if (!this.#settle()) return;
    const { caller, options, body } = this.#attempt;
    const parser = this.#parser as ReplyParser;
    try {
      if (this.#whole !== undefined) {
        if (this.#status !== 200 || !mayBeReply(this.#whole)) {
          throw refusalError({ status: this.#status, body: this.#whole, header: this.#header }, caller);
        }
        parser.readWhole(this.#whole);
      }
      this.#resolve(parser.finish(options.price, body.length));
    } catch (error) {
      this.#reject(error);
    }
  }

  fail(error: unknown): void {
    if (!this.#settled) this.#breakOff(networkError(error, this.#attempt.caller, this.#attempt.endpoint.reached));
  }

  readonly #onAbort = (): void => this.#abandon(this.#attempt.request.signal.reason);

  /** Stops reading. If a whole reply or an error status has already come, that is the outcome rather than `error`. */
  #breakOff(error: ModelError | undefined): void {
    if (this.#parser?.done || this.#status > 200) {
      this.end();
      this.#cancel();
    } else this.#abandon(error);
  }

  #abandon(error: unknown): void {
    if (!this.#settle()) return;
    this.#cancel();
    this.#reject(error);
  }

  /** Ends the exchange. Returns false if it had ended already. */
  #settle(): boolean {
    if (this.#settled) return false;
    this.#settled = true;
    this.#stallTimer.stop();
    this.#attempt.request.signal.removeEventListener("abort", this.#onAbort);
    return true;
  }
}

/** False for a web page or for unrelated JSON, which a wrong base URL leads to. True for a reply that was cut short. */
function mayBeReply(body: string): boolean {
  return body.trimStart().startsWith("{") && (/"(choices|error)"/.test(body) || parseJson(body) === undefined);
}

/**
 * Notices a silent server. It counts the ticks of one interval instead of reading the clock, so a token does not reset
 * a timer, and a busy process does not mistake its own delay for silence.
 */
export class StallTimer {
  readonly #timer: NodeJS.Timeout;
  #started = false;
  #silentTicks = 0;

  /** `onTick` gets an error once the silence has lasted too long. */
  constructor(options: ModelOptions, host: string, onTick: (stalled: ModelError | undefined) => void) {
    const { startTimeoutMs = 600_000, stallTimeoutMs = 300_000 } = options;
    const tickMs = Math.ceil(Math.min(1000, startTimeoutMs / 4, stallTimeoutMs / 4));
    this.#timer = setInterval(() => {
      const [limit, option] = this.#started ? [stallTimeoutMs, "stallTimeoutMs"] : [startTimeoutMs, "startTimeoutMs"];
      const message = `${host} sent nothing for ${limit / 1000} s. Try again, or raise the model's ${option}.`;
      onTick(
        this.#silentTicks++ * tickMs < limit ? undefined : new ModelError("stalled", message, { retryable: true }),
      );
    }, tickMs);
  }

  heard(): void {
    this.#started = true;
    this.#silentTicks = 0;
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
