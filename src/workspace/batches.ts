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
