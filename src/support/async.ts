/** Aborts, waits, and ways to run jobs in order or a few at a time. */

export type MaybePromise<T> = T | Promise<T>;

/** Calls `act` when `signal` aborts, or at once if it has already. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, act: () => void): () => void {
  if (signal?.aborted) act();
  else signal?.addEventListener("abort", act);
  return () => signal?.removeEventListener("abort", act);
}

/** The longest delay that a timer can hold. A longer one fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Lets a fixed number of jobs run at once; the rest wait in order. */
export class Semaphore {
  #free: number;
  readonly #waiting: (() => void)[] = [];

  constructor(count: number) {
    this.#free = count;
  }

  async run<T>(job: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await job();
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    }
  }
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let stopListening: (() => void) | undefined;
  await new Promise<void>((resolve) => {
    timer = setTimeout(resolve, ms);
    stopListening = onAbort(signal, () => resolve());
  });
  clearTimeout(timer);
  stopListening?.();
}

/** Gives a function that starts each job once the jobs given before it have ended. */
export function oneAtATime(): <T>(job: () => MaybePromise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (job) => {
    const result = last.then(job);
    last = result.catch(() => {});
    return result;
  };
}

/** Gives a function that queues jobs by key. Up to `width` jobs of one key run at once. The rest wait in order. */
export function queuesByKey(width: number): Queues {
  const queues = new Map<unknown, { slots: Semaphore; jobs: Set<Promise<unknown>> }>();
  const run = <T>(key: unknown, job: () => Promise<T>): Promise<T> => {
    const queue = queues.get(key) ?? { slots: new Semaphore(width), jobs: new Set() };
    queues.set(key, queue);
    const result: Promise<T> = queue.slots
      .run(() => Promise.resolve().then(job))
      .finally(() => {
        queue.jobs.delete(result);
        if (queue.jobs.size === 0) queues.delete(key);
      });
    queue.jobs.add(result);
    return result;
  };
  const finished = (): Promise<unknown> => Promise.allSettled([...queues.values()].flatMap(({ jobs }) => [...jobs]));
  return Object.assign(run, { finished });
}

interface Queues {
  <T>(key: unknown, job: () => Promise<T>): Promise<T>;
  /** Resolves when the jobs that have been given so far have ended. */
  finished(): Promise<unknown>;
}

/** Enough to keep the disk busy, and far below any limit on open files. */
const BATCH_SIZE = 32;

/** Maps several items at a time, in order. If one fails, it rejects once the rest of that batch has ended. */
export async function mapInBatches<Item, Result>(
  items: readonly Item[],
  map: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += BATCH_SIZE) {
    for (const outcome of await Promise.allSettled(items.slice(start, start + BATCH_SIZE).map((item) => map(item)))) {
      if (outcome.status === "rejected") throw outcome.reason;
      results.push(outcome.value);
    }
  }
  return results;
}
