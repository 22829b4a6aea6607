import { onAbort } from "../support/async.js";
import type { Requests, SessionHost } from "./session-host.js";
import type { Outcome, Target } from "./workflow-types.js";

type HeadStart = { outcome: Promise<Outcome>; leave: AbortController; cancel: AbortController };

/**
 * Begins work on a kept session while its activity is still on its way through Temporal, which is most of a turn's
 * overhead. A client asks for this only once it has woken the workflow, so an activity is sure to follow and take over.
 */
export class HeadStarts {
  readonly #host: SessionHost;
  readonly #maxTurns: number;
  readonly #begun = new Map<string, HeadStart>();

  constructor(host: SessionHost, maxTurns: number) {
    this.#host = host;
    this.#maxTurns = maxTurns;
  }

  begin(sessionId: string): void {
    const target = this.#host.keptTarget(sessionId);
    if (!target || this.#host.busyCount >= this.#maxTurns) return;
    const [leave, cancel] = [new AbortController(), new AbortController()];
    const outcome = this.#host
      .advance(target, { keeperTried: true, leave: leave.signal, cancel: cancel.signal })
      .finally(() => this.#begun.delete(sessionId));
    // After a failure, the activity finds the work undone and tries it again.
    outcome.catch(() => {});
    this.#begun.set(sessionId, { outcome, leave, cancel });
  }

  /** Does the work of an activity, by taking over a head start if there is one. */
  async advance(target: Target, requests: Requests): Promise<Outcome> {
    const begun = this.#begun.get(target.sessionId);
    if (!begun) return this.#host.advance(target, requests);
    for (const request of ["leave", "cancel"] as const) onAbort(requests[request], () => begun[request].abort());
    const outcome = await begun.outcome;
    // It may have looked for commands before the one that this activity was sent for.
    return outcome.status === "running" ? outcome : this.advance(target, requests);
  }

  async finished(): Promise<void> {
    await Promise.allSettled(Array.from(this.#begun.values(), ({ outcome }) => outcome));
  }
}
