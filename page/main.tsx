/** The page that `vibe serve` shows. The address after `#` is the open session's id. */
import { render } from "preact";
import { type Card, type RemoteAgent, remoteAgent, VibeError } from "../src/client/index.js";
import { messageOf } from "../src/support/errors.js";
import { Conversation, type Host } from "./conversation.js";
import { keepFocus, paced } from "./hooks.js";
import { Listings, SessionList } from "./session-list.js";
import { SessionPane } from "./session-pane.js";

const REFRESH_MS = 3000;
const TOKEN_KEY = `vibe-token ${location.pathname}`;

/** Holds the page's state, and draws all of it whenever any of it changes. */
class App implements Host {
  readonly agent: RemoteAgent;
  readonly drawSoon = paced(() => this.draw());
  readonly #card: Card;
  readonly #listings: Listings;
  /** By id, the open conversation and any with something left to send. The new session's key is the empty string. */
  readonly #conversations = new Map<string, Conversation>();
  #current: Conversation;
  #isOffline = false;
  #isRefused = false;
  /** On a narrow screen, the list covers the session. */
  #isListing = false;

  constructor(agent: RemoteAgent, card: Card) {
    this.agent = agent;
    this.#card = card;
    this.#listings = new Listings(agent);
    this.#current = this.conversation(location.hash.slice(1));
  }

  start(): void {
    addEventListener("hashchange", () => this.#open());
    document.addEventListener("visibilitychange", () => this.#watch());
    // The list is refreshed in a hidden tab too, so that the tab's title can say when an approval waits.
    setInterval(() => {
      this.#isOffline = this.#listings.isWaiting;
      if (this.#isOffline) this.draw();
      else this.changed();
    }, REFRESH_MS);
    keepFocus();
    this.#open();
  }

  conversation(id: string): Conversation {
    const conversation = this.#conversations.get(id) ?? new Conversation(this, id || undefined);
    this.#conversations.set(id, conversation);
    return conversation;
  }

  readonly changed = (): void => {
    this.#listings
      .refresh()
      .then(
        () => (this.#isOffline = false),
        (error: unknown) => (this.#isRefused = isRefusal(error)),
      )
      .then(() => this.draw());
  };

  created(conversation: Conversation): void {
    this.#conversations.delete("");
    this.#conversations.set(conversation.id, conversation);
    this.changed();
    if (conversation !== this.#current) return;
    history.replaceState(null, "", `#${conversation.id}`);
    this.#watch();
  }

  draw(): void {
    const current = this.#current;
    const { rows } = this.#listings;
    // The open session's own status is fresher than its row in the list, unless the tab is hidden and not following it.
    const isFollowed = (id: string): boolean => id === current.id && !document.hidden;
    const needsUser =
      (isFollowed(current.id) && current.status === "waiting") ||
      rows.some(({ id, status }) => status === "waiting" && !isFollowed(id));
    document.title = `${needsUser ? "● Needs you · " : ""}${this.#card.name}`;
    render(this.#isRefused ? <TokenForm /> : this.#layout(), document.body);
  }

  #layout() {
    const current = this.#current;
    const showList = (isListing: boolean): void => {
      this.#isListing = isListing;
      this.draw();
      document.querySelector<HTMLElement>(isListing ? ".side .narrow" : ".top .narrow")?.focus();
    };
    return (
      <div class={this.#isListing ? "app listing" : "app"}>
        <SessionList
          name={this.#card.name}
          listings={this.#listings}
          currentId={current.id}
          onChange={this.changed}
          onClose={() => showList(false)}
        />
        <SessionPane
          key={current.id}
          card={this.#card}
          host={this}
          conversation={current}
          listing={this.#listings.rows.find(({ id }) => id === current.id)}
          onList={() => showList(true)}
        />
        {this.#isOffline && (
          <p class="offline" role="status">
            Reconnecting to the server
          </p>
        )}
      </div>
    );
  }

  #open(): void {
    this.#current.unwatch();
    this.#current = this.conversation(location.hash.slice(1));
    for (const [id, conversation] of this.#conversations) {
      if (conversation !== this.#current && !conversation.hasUnsent) this.#conversations.delete(id);
    }
    this.#isListing = false;
    this.#watch();
    this.draw();
    this.changed();
  }

  /** Follows the session only while the tab shows, since a browser allows six connections to a server. */
  #watch(): void {
    if (document.hidden) this.#current.unwatch();
    else void this.#current.watch();
  }
}

function TokenForm({ problem }: { problem?: string | undefined }) {
  const connect = (event: SubmitEvent): void => {
    event.preventDefault();
    const pasted = String(new FormData(event.target as HTMLFormElement).get("token")).trim();
    // People also paste the whole address, or the header's value.
    const token = fieldsIn(pasted.split(/#(?=token=)/)[1] ?? "").token ?? pasted.replace(/^Bearer\s+/i, "");
    history.replaceState(null, "", `#${new URLSearchParams({ token, session: location.hash.slice(1) })}`);
    location.reload();
  };
  return (
    <div class="welcome">
      <h2>Connect</h2>
      <p class="muted">
        Open the address that the server printed, or paste its token. If its site has a sign-in, use that and reload.
      </p>
      {problem && (
        <p class="error" role="alert">
          {problem}
        </p>
      )}
      <form class="composer" onSubmit={connect}>
        <input name="token" type="password" required aria-label="Token" placeholder="Token" />
        <button type="submit" class="primary">
          Connect
        </button>
      </form>
    </div>
  );
}

/** The fields of a URL's fragment. A plus sign is not read as a space, since a token in base64 can have one. */
function fieldsIn(fragment: string): Record<string, string | undefined> {
  return Object.fromEntries(new URLSearchParams(fragment.replaceAll("+", "%2B")));
}

/** Takes a token out of the address, where it would be seen and bookmarked. A `session` beside it stays. */
function takeToken(): string | undefined {
  const { token, session } = fieldsIn(location.hash.slice(1));
  if (token) history.replaceState(null, "", session ? `#${session}` : location.pathname);
  return token || undefined;
}

function isRefusal(error: unknown): boolean {
  return error instanceof VibeError && error.code === "authentication";
}

/**
 * Starts the page with the first of the tokens that the server accepts. Only an accepted token is stored, so a wrong
 * link cannot lock other tabs out. Only tabs of this host and port share the storage.
 */
async function start(tokens: (string | undefined)[]): Promise<void> {
  const [token, ...others] = tokens;
  try {
    const agent = remoteAgent({ url: location.pathname, token, reconnectMs: Number.POSITIVE_INFINITY });
    const card = await agent.definition();
    if (token) localStorage.setItem(TOKEN_KEY, token);
    new App(agent, card).start();
  } catch (error) {
    if (others.length > 0) return start(others);
    const refusal = offered && "The server did not accept that token. It may have a new one since a restart.";
    render(<TokenForm problem={isRefusal(error) ? refusal : messageOf(error)} />, document.body);
  }
}

addEventListener("hashchange", (event) => {
  if (!new URLSearchParams(location.hash.slice(1)).get("token")) return;
  event.stopImmediatePropagation();
  location.reload();
});
// Another tab has been given the token of a restarted server.
addEventListener("storage", ({ key, newValue }) => key === TOKEN_KEY && newValue && location.reload());
const [offered, stored] = [takeToken(), localStorage.getItem(TOKEN_KEY) ?? undefined];
await start(offered ? [offered, stored] : [stored]);
