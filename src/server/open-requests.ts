/** Limits what each caller's unfinished requests hold: connections, and replies that have yet to be read. */

import { VibeError } from "../support/errors.js";
import { charsOf, eventResponse, jsonResponse, type Replacer, type TextSource } from "./event-stream.js";

/** Room for several streams and requests in each of the sessions that a caller may have open. */
const REQUESTS_PER_SESSION = 10;
const LEAST_REQUESTS = 1000;

/** `unreadChars` is the size of what is being sent, which stays in memory until it has been read. */
type OpenRequest = { unreadChars: number };

type Shares = { maxOpenSessionsPerCaller: number; maxCharsPerCaller: number };

/** Callers are named by their `id`, which is the `owner` of their sessions. */
export class OpenRequests {
  readonly #byCaller = new Map<string, Set<OpenRequest>>();
  readonly #maxRequests: number;
  readonly #maxChars: number;

  /** With no `shares`, as for the holder of a token, nothing is refused. */
  constructor(shares: Shares | undefined) {
    const { maxOpenSessionsPerCaller = Infinity, maxCharsPerCaller = Infinity } = shares ?? {};
    this.#maxRequests = Math.max(LEAST_REQUESTS, REQUESTS_PER_SESSION * maxOpenSessionsPerCaller);
    this.#maxChars = maxCharsPerCaller;
  }

  /** Counts a request while `work` runs. Throws if the caller has too many. */
  async during<T>(caller: string, work: () => Promise<T>): Promise<T> {
    if ((this.#byCaller.get(caller)?.size ?? 0) >= this.#maxRequests) {
      const problem = `You have ${this.#maxRequests} requests and streams open.`;
      throw new VibeError("rate_limited", `${problem} Close some, or raise limits.maxOpenSessionsPerCaller.`);
    }
    const release = this.#add(caller, { unreadChars: 0 });
    return work().finally(release);
  }

  /**
   * Throws if the caller has left too much unread. An unread reply stays in memory even after its session is deleted or
   * rewound.
   */
  checkUnread(caller: string): void {
    let chars = 0;
    for (const { unreadChars } of this.#byCaller.get(caller) ?? []) chars += unreadChars;
    if (chars <= this.#maxChars) return;
    const problem = `Your unread replies hold over ${this.#maxChars} characters.`;
    throw new VibeError("rate_limited", `${problem} Read or close them, or raise limits.maxCharsPerCaller.`);
  }

  json(caller: string, value: object, replacer: Replacer): Response {
    return jsonResponse(value, replacer, (source) => {
      this.checkUnread(caller);
      return this.#counted(caller, source, () => charsOf(value));
    });
  }

  /** `chars` gives the size of the history that `source` is about to read from. */
  events(caller: string, source: TextSource, chars: () => number, headers?: Record<string, string>): Response {
    return eventResponse(this.#counted(caller, source, chars), headers);
  }

  #counted(caller: string, source: TextSource, chars: () => number): TextSource {
    const request: OpenRequest = { unreadChars: 0 };
    function* whileUnread(pieces: Iterable<string>): Generator<string> {
      request.unreadChars = chars();
      yield* pieces;
      request.unreadChars = 0;
    }
    return {
      start: (wake) => {
        const stops = [this.#add(caller, request), source.start(wake)];
        return () => {
          for (const stop of stops) stop();
        };
      },
      read() {
        const pieces = source.read();
        return pieces && whileUnread(pieces);
      },
    };
  }

  #add(caller: string, request: OpenRequest): () => void {
    const open = this.#byCaller.get(caller) ?? new Set();
    this.#byCaller.set(caller, open.add(request));
    return () => {
      if (open.delete(request) && open.size === 0) this.#byCaller.delete(caller);
    };
  }
}
