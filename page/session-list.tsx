/** The list of sessions, and its search. */
import { useState } from "preact/hooks";
import type { RemoteAgent, SessionListing } from "../src/client/index.js";
import { ago, STATUS_LABELS, titleOf } from "./format.js";

const ROWS_AT_ONCE = 50;
/** The most that the server gives at once. */
const LARGEST_REQUEST = 500;

/** The latest sessions, as the server last gave them. */
export class Listings {
  rows: SessionListing[] = [];
  /** How many rows to keep fresh. */
  wanted = ROWS_AT_ONCE + 1;
  readonly #agent: RemoteAgent;
  #stale = false;
  #refreshing: Promise<void> | undefined;

  constructor(agent: RemoteAgent) {
    this.#agent = agent;
  }

  /** Whether the server has yet to answer. */
  get isWaiting(): boolean {
    return this.#refreshing !== undefined;
  }

  /** Fetches the rows again. Calls made while a request is under way share one further request. */
  refresh(): Promise<void> {
    this.#stale = true;
    this.#refreshing ??= this.#catchUp().finally(() => (this.#refreshing = undefined));
    return this.#refreshing;
  }

  async fetch(count: number): Promise<SessionListing[]> {
    const rows: SessionListing[] = [];
    for (let offset = 0; offset < count && offset === rows.length; offset += LARGEST_REQUEST)
      rows.push(...(await this.#agent.sessions({ offset, limit: Math.min(count - offset, LARGEST_REQUEST) })));
    return rows;
  }

  async #catchUp(): Promise<void> {
    while (this.#stale) {
      this.#stale = false;
      this.rows = await this.fetch(this.wanted);
    }
  }
}

interface Props {
  name: string;
  listings: Listings;
  currentId: string;
  onChange(): void;
  onClose(): void;
}

export function SessionList({ name, listings, currentId, onChange, onClose }: Props) {
  const [query, setQuery] = useState("");
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  /** Every session, fetched once when a search begins. */
  const [all, setAll] = useState<SessionListing[] | undefined>();

  const search = (text: string): void => {
    if (!query) listings.fetch(Number.POSITIVE_INFINITY).then(setAll, onChange);
    if (!text) setAll(undefined);
    setQuery(text);
  };
  const showMore = (): void => {
    listings.wanted = 2 * shown + 1;
    setShown(2 * shown);
    onChange();
  };
  const words = folded(query).split(/\s+/).filter(Boolean);
  // The first rows are kept fresh, so only the older ones come from `all`.
  const oldest = listings.rows.length < listings.wanted ? 0 : (listings.rows.at(-1)?.updated_at ?? 0);
  const older = (words.length > 0 && all?.filter(({ updated_at }) => updated_at <= oldest)) || [];
  const rows = [...new Map([...listings.rows, ...older].map((row) => [row.id, row])).values()].filter((row) =>
    words.every((word) => folded(titleOf(row)).includes(word)),
  );

  return (
    <aside class="side">
      <header>
        <span class="logo" />
        <strong>{name}</strong>
        <button type="button" class="narrow" onClick={onClose}>
          Close
        </button>
      </header>
      {/* biome-ignore lint/a11y/useValidAnchor: the empty fragment is the new session's address */}
      <a class="new" href="#" onClick={onClose}>
        New session
      </a>
      <input
        type="search"
        aria-label="Search sessions"
        placeholder="Search"
        value={query}
        onInput={(event) => search(event.currentTarget.value)}
      />
      <nav class="sessions" aria-label="Sessions">
        {rows.slice(0, shown).map((row) => (
          <a
            key={row.id}
            href={`#${row.id}`}
            data-status={row.status}
            aria-current={row.id === currentId ? "page" : undefined}
            onClick={onClose}
          >
            <span>{titleOf(row)}</span>
            <small>
              <span class="dot" />
              {STATUS_LABELS[row.status]} · {ago(row.updated_at)}
            </small>
          </a>
        ))}
        {rows.length > shown && (
          <button type="button" onClick={showMore}>
            Show more
          </button>
        )}
        {rows.length === 0 && words.length > 0 && <p class="muted">{all ? "No session matches." : "Searching…"}</p>}
      </nav>
    </aside>
  );
}

/** In lower case and without accents. */
function folded(text: string): string {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}
