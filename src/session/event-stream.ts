import type { TaskEvent } from "../protocol/events.js";
import { mergePatch } from "../protocol/patches.js";

/** Whoever iterates over a run's events. `stopped` aborts if they leave the loop early. */
export type Reader = { queue: EventQueue; stopped: AbortController };

const UNREAD =
  "vibe-sdk: a run starts when its events are read with `for await`. To wait for it, use runToCompletion().";
const UNREAD_MS = 1000;

/**
 * Streams the events of `run`, which starts when the first event is asked for. If `run` rejects, the error is thrown
 * after its events. `task_result` is held until the run is over, so that the reader can start another run at once.
 */
export function eventStream(run: (reader: Reader) => Promise<void>): AsyncIterableIterator<TaskEvent> {
  const reader = { queue: new EventQueue(), stopped: new AbortController() };
  const { queue, stopped } = reader;

  async function* read(): AsyncGenerator<TaskEvent, void> {
    const done = run(reader).then(
      () => queue.end(),
      (error: unknown) => queue.end({ error }),
    );
    try {
      for await (const event of queue) {
        if (event.type === "task_result") await done;
        yield event;
      }
    } finally {
      queue.end();
      await done;
    }
  }

  const events = read();
  let started = false;
  let reminder: ReturnType<typeof setTimeout> | undefined;
  const start = (): void => {
    started = true;
    clearTimeout(reminder);
  };
  const stream = {
    // `await session.run(prompt)` compiles, but starts nothing. That gets a warning and not an error, because an async
    // function that returns the stream reads `then` too.
    // biome-ignore lint/suspicious/noThenProperty: it is never a function, and only notices the `await`
    get then() {
      if (!started) reminder ??= setTimeout(() => console.warn(UNREAD), UNREAD_MS);
      return undefined;
    },
    next() {
      if (!started) start();
      return events.next();
    },
    // A generator's own `return` would wait for the next event, which a slow tool can delay. So abort the run first.
    return() {
      start();
      stopped.abort();
      return events.return();
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
  return stream;
}

/**
 * Holds events for one reader. While the reader is behind, patches merge into one event, text deltas into one
 * append, and progress updates into the latest, so that the queue never outgrows the record.
 */
export class EventQueue {
  #events: TaskEvent[] = [];
  #wakeReader: (() => void) | undefined;
  #onCaughtUp: (() => void)[] = [];
  #ending: { error?: unknown } | undefined;

  push(event: TaskEvent): void {
    if (this.#ending) return;
    if (event.type === "history_update") {
      const { task_id, patches } = event.payload;
      let last = this.#events.at(-1);
      if (last?.type !== "history_update" || last.payload.task_id !== task_id) {
        last = { type: "history_update", payload: { task_id, patches: [] } };
        this.#events.push(last);
      }
      for (const patch of patches) mergePatch(last.payload.patches, patch);
    } else this.#events.push(event);
    this.#wake();
  }

  /** The reader gets what is queued, and then the error if there is one. */
  end(ending: { error?: unknown } = {}): void {
    this.#ending ??= ending;
    this.#wake();
    this.#reportCaughtUp();
  }

  /** Resolves when the reader has dealt with every event so far and asks for more. */
  caughtUp(): Promise<void> {
    return this.#ending ? Promise.resolve() : new Promise((resolve) => this.#onCaughtUp.push(resolve));
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<TaskEvent, void> {
    for (;;) {
      const event = this.#events.shift();
      if (event) yield event;
      else if (this.#ending) {
        if ("error" in this.#ending) throw this.#ending.error;
        return;
      } else {
        this.#reportCaughtUp();
        await new Promise<void>((resolve) => {
          this.#wakeReader = resolve;
        });
      }
    }
  }

  #wake(): void {
    this.#wakeReader?.();
    this.#wakeReader = undefined;
  }

  #reportCaughtUp(): void {
    if (this.#onCaughtUp.length > 0) for (const resolve of this.#onCaughtUp.splice(0)) resolve();
  }
}
