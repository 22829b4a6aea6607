/** Counted in stored text. The histories that are made from it take less memory. */
const MOST_BYTES = 32 * 2 ** 20;
const MOST_SESSIONS = 1000;

/**
 * What a store last read of the sessions that it has reopened. A conversation that is opened for each turn is then
 * read only from where the last opening left off. The store must first check that what it read is still there.
 */
export class RecentReads<Read> {
  /** Oldest first. */
  readonly #reads = new Map<string, { read: Read; bytes: number }>();
  #bytes = 0;

  /** Returns what was read of the session, and forgets it. */
  take(id: string): Read | undefined {
    const kept = this.#reads.get(id);
    this.#reads.delete(id);
    this.#bytes -= kept?.bytes ?? 0;
    return kept?.read;
  }

  keep(id: string, read: Read, bytes: number): void {
    this.take(id);
    if (bytes > MOST_BYTES) return;
    this.#reads.set(id, { read, bytes });
    this.#bytes += bytes;
    for (const oldest of this.#reads.keys()) {
      if (this.#bytes <= MOST_BYTES && this.#reads.size <= MOST_SESSIONS) break;
      this.take(oldest);
    }
  }
}
