import { sessionClosed } from "../protocol/errors.js";
import { isUnfinished } from "../protocol/history.js";
import { applyPatches, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import { checkFilter, isListed, type SessionHeader, type SessionStore, type StoredSession } from "./store.js";

/** How much a `memoryStore` keeps. */
export interface MemoryStoreOptions {
  /** Closed sessions to keep. Default: 1,000. */
  maxSessions?: number | undefined;
  /**
   * The size of all sessions together, at a byte a character. One owner may hold as much as is left free. Default: 1
   * GiB.
   */
  maxBytes?: number | undefined;
  /** Sessions with an unfinished turn that one owner may have. Default: 10,000. */
  maxUnfinished?: number | undefined;
}

/** The sessions of one `metadata.owner`, or of none. `forgettable` are closed, and oldest first. */
type Account = { owner: unknown; bytes: number; all: Set<Kept>; forgettable: Set<Kept> };

type Kept = {
  header: SessionHeader;
  account: Account;
  history: HistoryEntry[];
  /** The patches that have yet to be applied to `history`. */
  patches: Patch[];
  bytes: number;
  updatedAt: number;
  waiting: boolean;
};

/** How many ids of forgotten sessions are remembered: about 10 MB. */
const MOST_FORGOTTEN = 100_000;
/** A write this small may overdraw its owner's share a little, so that their turns can still be answered and ended. */
const SMALL_WRITE_BYTES = 16 * 1024;
const OVERDRAFT = 1 / 16;
const USE_A_STORE = 'a store such as fileStore("sessions")';

/**
 * Keeps sessions in this process. To stay within its limits it forgets the oldest closed sessions of whichever
 * `metadata.owner` has the most, so that one caller of a server cannot push out another's. It never forgets an
 * unfinished turn, and refuses an owner whose unfinished turns take too much room. Opening a forgotten session is
 * refused, since it would start again empty.
 *
 * By default it keeps 1,000 sessions that are finished and closed. One owner may have 10,000 unfinished sessions, and
 * as much of 1 GiB as stays free; an owner that is past either limit, and has no finished session to forget, gets
 * `session_full`. Opening one of the last 100,000 forgotten sessions gives `not_found`.
 */
export function memoryStore(options: MemoryStoreOptions = {}): SessionStore {
  checkOptions("memoryStore()", options, { maxSessions: is.AMOUNT, maxBytes: is.AMOUNT, maxUnfinished: is.AMOUNT });
  const shelf = new Shelf(options);
  const claimed = new Set<string>();
  const refuseIfClaimed = (id: string): void => {
    if (claimed.has(id)) throw new VibeError("session_locked", `Session ${id} is already open. Close it there first.`);
  };

  return {
    async open(header) {
      const { id } = header;
      refuseIfClaimed(id);
      const kept = shelf.take(header);
      claimed.add(id);
      let open = true;
      return {
        session: load(kept),
        append(patches, waiting = false) {
          if (!open) throw sessionClosed(id, "Open it again to write.");
          shelf.grow(kept, bytesOf(patches));
          for (const patch of patches) kept.patches.push(patch);
          // What a rewind drops must not live on in the patches.
          if (patches.at(-1)?.op === "remove") load(kept);
          kept.updatedAt = Date.now();
          kept.waiting = waiting;
        },
        async close() {
          if (!open) return;
          open = false;
          claimed.delete(id);
          shelf.putBack(kept);
        },
      };
    },
    async read(id) {
      const kept = shelf.sessions.get(id);
      return kept && load(kept);
    },
    async list(only = {}) {
      checkFilter(only);
      const wanted = [...shelf.sessions.values()].filter(
        (kept) => (!only.waiting || kept.waiting) && isListed(kept.header, only),
      );
      const summaries = wanted.map((kept) => ({ ...kept.header, updated_at: kept.updatedAt }));
      return summaries
        .reverse()
        .sort((a, b) => b.updated_at - a.updated_at)
        .slice(0, only.limit);
    },
    async delete(id) {
      refuseIfClaimed(id);
      return shelf.delete(id);
    },
  };
}

/** Holds the sessions to the limits. */
class Shelf {
  readonly sessions = new Map<string, Kept>();
  readonly #limits: Record<keyof MemoryStoreOptions, number>;
  readonly #accounts = new Map<unknown, Account>();
  readonly #forgotten = new Set<string>();
  /** The sessions whose `bytes` may be too high, since they still count what later patches have replaced. */
  readonly #overcounted = new Set<Kept>();
  #forgettableCount = 0;
  #bytes = 0;

  constructor({ maxSessions = 1000, maxBytes = 2 ** 30, maxUnfinished = 10_000 }: MemoryStoreOptions) {
    this.#limits = { maxSessions, maxBytes, maxUnfinished };
  }

  /** Finds or creates the session, which is not forgotten until it is put back. */
  take(header: SessionHeader): Kept {
    const { id } = header;
    if (this.#forgotten.has(id)) {
      const problem = `Session ${id} is gone: memory keeps the last ${this.#limits.maxSessions}, within maxBytes.`;
      throw new VibeError(
        "not_found",
        `${problem} Use ${USE_A_STORE}, raise maxSessions, or delete it to start again.`,
      );
    }
    const kept = this.sessions.get(id) ?? this.#create(header);
    this.sessions.delete(id);
    this.sessions.set(id, kept);
    this.#protect(kept);
    return kept;
  }

  putBack(kept: Kept): void {
    kept.account.forgettable.add(kept);
    if (++this.#forgettableCount > this.#limits.maxSessions)
      this.#forgetOldestOf(largest([...this.#accounts.values()], ({ forgettable }) => forgettable.size) as Account);
  }

  /** Throws if there is no room for `bytes` more. */
  grow(kept: Kept, bytes: number): void {
    this.#makeRoom(kept.account, bytes, bytes <= SMALL_WRITE_BYTES ? OVERDRAFT * this.#limits.maxBytes : 0);
    this.#resize(kept, kept.bytes + bytes);
    this.#overcounted.add(kept);
  }

  delete(id: string): boolean {
    this.#forgotten.delete(id);
    const kept = this.sessions.get(id);
    if (!kept) return false;
    const { account } = kept;
    this.#protect(kept);
    this.#resize(kept, 0);
    this.#overcounted.delete(kept);
    if (account.all.delete(kept) && account.all.size === 0) this.#accounts.delete(account.owner);
    return this.sessions.delete(id);
  }

  #create(header: SessionHeader): Kept {
    const owner = typeof header.metadata?.owner === "string" ? header.metadata.owner : undefined;
    const account = this.#accounts.get(owner) ?? { owner, bytes: 0, all: new Set(), forgettable: new Set() };
    const { maxUnfinished } = this.#limits;
    if (account.all.size >= maxUnfinished && [...account.all].filter(hasUnfinishedTurn).length >= maxUnfinished)
      throw full(
        `${maxUnfinished} of your sessions have unfinished turns. Answer, cancel or delete some`,
        "maxUnfinished",
      );
    const bytes = bytesOf(header);
    this.#makeRoom(account, bytes, 0);
    const kept = { header, account, history: [], patches: [], bytes: 0, updatedAt: header.created_at, waiting: false };
    this.#accounts.set(owner, account);
    account.all.add(kept);
    this.#resize(kept, bytes);
    return kept;
  }

  /** An owner may hold no more than stays free, so that there is always room for one that holds less. */
  #makeRoom(account: Account, bytes: number, overdraft: number): void {
    const fits = (): boolean => account.bytes + bytes <= this.#limits.maxBytes - this.#bytes - bytes + overdraft;
    if (fits()) return;
    for (const kept of this.#overcounted) this.#resize(kept, bytesOf(load(kept)));
    this.#overcounted.clear();
    // Nothing is forgotten for a write that could never fit.
    const isPossible = 2 * bytes <= this.#limits.maxBytes + overdraft;
    while (!fits()) {
      const candidates = [...this.#accounts.values()].filter(
        (each) => each.forgettable.size > 0 && each.bytes >= account.bytes,
      );
      const heaviest = isPossible && largest(candidates, (each) => each.bytes);
      if (!heaviest) throw full("Your sessions fill their share of memory. Delete some", "maxBytes");
      this.#forgetOldestOf(heaviest);
    }
  }

  /**
   * Forgets the account's oldest closed session. If that has an unfinished turn it stays, and is not tried again until
   * it has been used.
   */
  #forgetOldestOf({ forgettable }: Account): void {
    const kept = forgettable.values().next().value as Kept;
    this.#protect(kept);
    if (hasUnfinishedTurn(kept)) return;
    this.delete(kept.header.id);
    if (kept.history.length > 0) this.#forgotten.add(kept.header.id);
    if (this.#forgotten.size > MOST_FORGOTTEN) this.#forgotten.delete(this.#forgotten.values().next().value as string);
  }

  #protect(kept: Kept): void {
    if (kept.account.forgettable.delete(kept)) this.#forgettableCount--;
  }

  #resize(kept: Kept, bytes: number): void {
    this.#bytes += bytes - kept.bytes;
    kept.account.bytes += bytes - kept.bytes;
    kept.bytes = bytes;
  }
}

function historyOf(kept: Kept): HistoryEntry[] {
  if (kept.patches.length > 0) kept.history = applyPatches({ history: kept.history }, kept.patches.splice(0)).history;
  return kept.history;
}

function load(kept: Kept): StoredSession {
  return { ...kept.header, history: historyOf(kept).slice() };
}

function hasUnfinishedTurn(kept: Kept): boolean {
  return isUnfinished(historyOf(kept));
}

/** About what `value` takes in memory. */
function bytesOf(value: unknown): number {
  if (typeof value === "string") return 16 + value.length;
  if (typeof value !== "object" || value === null) return 8;
  let bytes = 32;
  if (Array.isArray(value)) for (const item of value) bytes += bytesOf(item);
  else for (const key in value) bytes += key.length + bytesOf(value[key as keyof object]);
  return bytes;
}

function largest<T>(items: readonly T[], sizeOf: (item: T) => number): T | undefined {
  return items.reduce<T | undefined>((most, item) => (most && sizeOf(most) >= sizeOf(item) ? most : item), undefined);
}

function full(problem: string, limit: keyof MemoryStoreOptions): VibeError {
  return new VibeError("session_full", `${problem}, or raise memoryStore's ${limit}, or use ${USE_A_STORE}.`);
}
