import { LONGEST_TIMER_MS } from "../support/async.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { Incoming } from "./senders.js";

/** One request and its reply. It is given up when `signal` aborts, or when the server is silent for too long. */
export class Exchange {
  readonly #server: string;
  readonly #signal: AbortSignal | undefined;
  readonly #over = new AbortController();
  #reply: Incoming | undefined;
  #silence: VibeError | undefined;

  constructor(server: string, signal: AbortSignal | undefined) {
    this.#server = server;
    this.#signal = signal;
    signal?.addEventListener("abort", this.close);
  }

  /** Resolves once the reply's status and headers have come. */
  async start(send: (signal: AbortSignal) => Promise<Incoming>, withinMs: number): Promise<Incoming> {
    this.#signal?.throwIfAborted();
    this.#reply = await this.#within(withinMs, send(this.#over.signal));
    return this.#reply;
  }

  /** Gives `onText` each piece of the body. What that throws is passed on as it is. */
  async read(onText: (text: string) => void, silenceMs: number): Promise<void> {
    for (;;) {
      const text = await this.#within(silenceMs, (this.#reply as Incoming).read());
      if (text === undefined) return;
      onText(text);
    }
  }

  async text(silenceMs: number): Promise<string> {
    let whole = "";
    await this.read((text) => (whole += text), silenceMs);
    return whole;
  }

  readonly close = (): void => {
    this.#signal?.removeEventListener("abort", this.close);
    this.#over.abort("The request was given up.");
  };

  async #within<T>(ms: number, arriving: Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.#giveUp(ms), Math.min(ms, LONGEST_TIMER_MS));
    try {
      return await arriving;
    } catch (cause) {
      const reason = messageOf((cause as Error | undefined)?.cause ?? cause) || (cause as { code?: string }).code;
      const problem = `Cannot reach ${this.#server} (${reason}). Check that the server is running.`;
      throw this.#silence ?? new VibeError("network", problem, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  #giveUp(afterMs: number): void {
    const problem = `${this.#server} has sent nothing for ${Math.round(afterMs)} ms, and may yet act on the request`;
    this.#silence = new VibeError("stalled", `${problem}. Check the server, or raise timeoutMs.`);
    this.close();
  }
}
