import { statusOf } from "../protocol/history.js";
import { type HistoryEntry, textOf } from "../protocol/record.js";
import type { Backend } from "../session/backend.js";
import type { SessionListing } from "../session/server-wire.js";
import { type Labels, publicIdOf } from "./labels.js";
import type { Sessions } from "./sessions.js";

type Summary = Pick<SessionListing, "title" | "status">;

const TITLE_LENGTH = 120;
const REMEMBERED_SUMMARIES = 10_000;

/** Lists sessions with their titles and statuses. A stored one is read again only once it has changed. */
export class Listings {
  readonly #backend: Backend;
  readonly #sessions: Sessions;
  readonly #summaries = new Map<string, { updatedAt: number; summary: Summary }>();

  constructor(backend: Backend, sessions: Sessions) {
    this.#backend = backend;
    this.#sessions = sessions;
  }

  async list(owner: string, offset: number, limit: number): Promise<SessionListing[]> {
    const stored = await this.#backend.list(owner);
    const owned = stored.filter(({ metadata }) => metadata.owner === owner && !metadata.task);
    const listings: SessionListing[] = [];
    for (const { id, created_at, updated_at, metadata, running } of owned.slice(offset, offset + limit)) {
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

  async #summary(id: string, updatedAt: number): Promise<Summary> {
    const open = this.#sessions.peek(id);
    if (open) return summarize(open.feed.latestHistory(), open.running);
    const remembered = this.#summaries.get(id);
    if (remembered?.updatedAt === updatedAt) return remembered.summary;
    const history = await this.#backend.history(id).catch(() => undefined);
    // One session that cannot be read must not hide the others. Opening it gives the cause.
    if (!history) return { title: "", status: "failed" };
    const summary = summarize(history, false);
    const [oldest] = this.#summaries.keys();
    if (oldest && this.#summaries.size >= REMEMBERED_SUMMARIES) this.#summaries.delete(oldest);
    this.#summaries.set(id, { updatedAt, summary });
    return summary;
  }
}

function summarize(history: readonly HistoryEntry[], running: boolean): Summary {
  const first = history.find((entry) => entry.type === "message");
  const title = textOf(first?.payload.content ?? [])
    .trimStart()
    .slice(0, TITLE_LENGTH)
    .replace(/\s+/g, " ");
  // A copy, since a slice would keep the whole prompt in memory. It also mends a character that was cut in two.
  return { title: Buffer.from(title).toString(), status: statusOf(history, running) };
}
