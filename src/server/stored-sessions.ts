/** What the server does with the whole store: listing it, and resuming what a stopped process left in it. */

import { failureOf } from "../protocol/errors.js";
import type { ApprovalRequest } from "../protocol/events.js";
import { statusOf } from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import { RecordView } from "../protocol/view.js";
import { type Backend, ownerIn } from "../session/backend.js";
import type { SessionListing, WaitingApproval } from "../session/server-wire.js";
import { BoundedMap } from "../support/bounded-map.js";
import { type Labels, publicIdOf } from "./access.js";
import { charsOf } from "./event-stream.js";
import type { Services } from "./route.js";
import type { Sessions } from "./sessions.js";

type Summary = Pick<SessionListing, "title" | "status">;
type Stored = Awaited<ReturnType<Backend["list"]>>;
type Asked = { id: string; request: ApprovalRequest };
/** When a stored session was read, and when it had last been written by then. */
type Read = { updatedAt: number; readAt: number };

const TITLE_LENGTH = 120;
const REMEMBERED_SUMMARIES = 10_000;
/** Approvals larger than this are not cached, and are read again for each listing. */
const REMEMBERED_CHARS = 8192;
/** Two writes that are this close together may get the same time from a store. */
const CLOCK_STEP_MS = 2000;
/** How long one list of the store serves the pages that follow each other. */
const PAGING_MS = 5000;

/** Lists sessions with their titles and statuses. A stored one is read again only once it has changed. */
export class Listings {
  readonly #backend: Backend;
  readonly #sessions: Sessions;
  readonly #summaries = new BoundedMap<Read & { summary: Summary }>(REMEMBERED_SUMMARIES);
  readonly #waiting = new BoundedMap<Read & { asked: Asked[] }>(REMEMBERED_SUMMARIES);
  /** By owner, the list that is being paged through, and the offset of its next page. */
  readonly #paging = new Map<string, { owned: Stored; next: number }>();

  constructor(backend: Backend, sessions: Sessions) {
    this.#backend = backend;
    this.#sessions = sessions;
  }

  async list(owner: string, offset: number, limit: number): Promise<SessionListing[]> {
    const listings: SessionListing[] = [];
    for (const { id, created_at, updated_at, metadata, running } of await this.#page(owner, offset, limit)) {
      const { title, status } = await this.#summary(id, updated_at);
      const summary: Summary = { title, status: running && status !== "waiting" ? "running" : status };
      const labels = metadata as Labels;
      const origin = labels.forked_from === undefined ? {} : { forked_from: labels.forked_from };
      listings.push({
        id: publicIdOf({ id, labels }),
        created_at,
        updated_at,
        metadata: labels.given,
        ...summary,
        ...origin,
      });
    }
    return listings;
  }

  async #page(owner: string, offset: number, limit: number): Promise<Stored> {
    let paging = this.#paging.get(owner);
    if (offset === 0 || paging?.next !== offset) {
      const stored = await this.#backend.list(owner);
      if (!this.#paging.has(owner)) setTimeout(() => this.#paging.delete(owner), PAGING_MS).unref();
      paging = { owned: stored.filter(({ metadata }) => metadata.owner === owner && !metadata.task), next: offset };
      this.#paging.set(owner, paging);
    }
    paging.next += limit;
    return paging.owned.slice(offset, paging.next);
  }

  /** The approvals that name roles, oldest first, in the sessions whose labels pass `isWanted`. */
  async *waiting(isWanted: (labels: Labels) => boolean): AsyncGenerator<WaitingApproval> {
    const stored = await (this.#backend.listWaiting?.() ?? this.#backend.list());
    for (const { id: session, metadata, updated_at } of stored.reverse()) {
      if (!isWanted(metadata as Labels)) continue;
      const known = this.#waiting.get(session);
      const isKnown = known && isCurrent(known, updated_at);
      const { user } = ownerIn(metadata);
      for (const { id, request } of isKnown ? known.asked : await this.#readWaiting(session, updated_at))
        yield { id, session, ...(user && { user }), updated_at, request };
    }
  }

  async #readWaiting(id: string, updatedAt: number): Promise<Asked[]> {
    const readAt = Date.now();
    const history = await this.#backend.history(id).catch((error: unknown) => {
      // One session that cannot be read must not hide the others.
      if (isUnreadable(error)) return [];
      throw error;
    });
    const asked = new RecordView(history).questions.flatMap(({ id, approval }) =>
      approval?.roles?.length ? { id, request: approval } : [],
    );
    if (charsOf(asked, REMEMBERED_CHARS) <= REMEMBERED_CHARS) this.#waiting.set(id, { updatedAt, readAt, asked });
    return asked;
  }

  async #summary(id: string, updatedAt: number): Promise<Summary> {
    const open = this.#sessions.peek(id);
    if (open) return summarize(open.feed.latestHistory(), open.running, open.feed.view);
    const remembered = this.#summaries.get(id);
    if (remembered && isCurrent(remembered, updatedAt)) return remembered.summary;
    const readAt = Date.now();
    const history = await this.#backend.history(id).catch(() => undefined);
    // One session that cannot be read must not hide the others. Opening it gives the cause.
    if (!history) return { title: "", status: "failed" };
    const summary = summarize(history, false);
    this.#summaries.set(id, { updatedAt, readAt, summary });
    return summary;
  }
}

/** A read counts only if it was made well after the last write, since a write soon after that can get the same time. */
function isCurrent(read: Read, updatedAt: number): boolean {
  return read.updatedAt === updatedAt && read.readAt - updatedAt > CLOCK_STEP_MS;
}

function isUnreadable(error: unknown): boolean {
  return ["store_damaged", "store_too_new"].includes(failureOf(error).code);
}

function summarize(history: readonly HistoryEntry[], running: boolean, view = new RecordView(history)): Summary {
  const first = view.items.find((item) => "text" in item);
  const title = (first?.text ?? "").trimStart().slice(0, TITLE_LENGTH).replace(/\s+/g, " ");
  // A copy, since a slice would keep the whole prompt in memory. It also mends a character that was cut in two.
  return { title: Buffer.from(title).toString(), status: statusOf(history, running) };
}

/**
 * How often to look again. In a rolling restart, the old process lets go of its turns only after this one has started.
 */
const RECOVERY_INTERVAL_MS = 60_000;
/** Another process has the session, there is no room for it yet, or it has just been deleted. */
const TEMPORARY = ["session_locked", "rate_limited", "not_found"];

/**
 * Until `signal` aborts, resumes turns that were cut short in the last `withinMs`, and deletes the sessions that `POST
 * /run` left behind.
 */
export function keepRecovering(services: Services, withinMs: number, signal: AbortSignal): void {
  const { backend, access, sessions, onError } = services;
  /** By id, the `updated_at` of the recent sessions that needed nothing. They are read again only once it changes. */
  let sound = new Map<string, number>();

  let isFirstLook = true;

  async function isInterrupted(id: string): Promise<boolean> {
    const open = sessions.peek(id);
    const history =
      open?.feed.latestHistory() ?? (await backend.historyEnd?.(id, 1))?.history ?? (await backend.history(id));
    return statusOf(history, open?.running ?? false) === "interrupted";
  }

  async function recover(): Promise<void> {
    const stillSound = new Map<string, number>();
    const now = Date.now();
    const stored = await backend.list();
    const warning = isFirstLook && access.renamingWarning(stored.map(({ metadata }) => metadata));
    if (warning) process.emitWarning(warning, "VibeWarning");
    isFirstLook = false;
    for (const { id, metadata, updated_at, running } of stored) {
      const address = { id, labels: metadata as Labels };
      if (signal.aborted) return;
      if (running || !access.isOwn(address.labels)) continue;
      try {
        if (address.labels.task) {
          if (!sessions.peek(id)) await backend.delete(id, { unlessOpen: true });
          continue;
        }
        const ageMs = now - updated_at;
        if (ageMs >= withinMs) continue;
        if (sound.get(id) !== updated_at && (await isInterrupted(id)))
          await sessions.use(address, ({ backend }) => sessions.canAdmitTurn && backend.ask({ do: "resume" }));
        else if (ageMs > CLOCK_STEP_MS && !sessions.peek(id)?.running) stillSound.set(id, updated_at);
      } catch (error) {
        const { code } = failureOf(error);
        // Whoever opens it is told why it cannot be read.
        if (isUnreadable(error)) stillSound.set(id, updated_at);
        else if (!TEMPORARY.includes(code) && !signal.aborted) onError(error);
      }
    }
    sound = stillSound;
  }

  const look = (): void => {
    if (signal.aborted) return;
    recover()
      .catch(onError)
      .finally(() => setTimeout(look, RECOVERY_INTERVAL_MS).unref());
  };
  look();
}
