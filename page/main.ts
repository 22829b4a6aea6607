/** The page that `vibe serve` shows. The address after `#` is the open session's id. */
import { type Card, type RemoteAgent, remoteAgent, VibeError } from "../src/client/index.js";
import { messageOf } from "../src/support/errors.js";
import { fill, h } from "./dom.js";
import { SessionList } from "./session-list.js";
import { SessionView } from "./session-view.js";

const REFRESH_MS = 3000;
const TOKEN_KEY = `vibe-token ${location.pathname}`;

/** Moves a token from the address, where it would be seen and bookmarked, to this tab's storage. */
function takeToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  sessionStorage.setItem(TOKEN_KEY, token);
  history.replaceState(null, "", location.pathname);
  return true;
}

function askForToken(problem: string): void {
  const input = h("input", { type: "password", required: true, ariaLabel: "Token", placeholder: "Token" });
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN_KEY, input.value.trim());
    location.reload();
  };
  const form = h("form.composer", { onsubmit }, input, h("button.primary", "Connect"));
  fill(document.body, h("div.welcome", h("h2", "Connect"), h("p.muted", problem), form));
}

function show(agent: RemoteAgent, card: Card): void {
  const list = new SessionList(agent);
  const offline = h("p.offline", { role: "status", hidden: true }, "Reconnecting to the server");
  let view: SessionView | undefined;

  const changed = (): void => {
    list.refresh().then(() => (offline.hidden = true), explainIfRefused);
  };
  const open = (): void => {
    void view?.session.close();
    view?.element.remove();
    view = new SessionView({ agent, card, changed }, location.hash.slice(1) || undefined);

    document.body.append(view.element);
    view.focus();
    changed();
  };

  document.title = card.name;
  const brand = h("header", h("span.logo"), h("strong", card.name), h("a.new", { href: "#" }, "New session"));
  fill(document.body, h("aside.side", { onclick: leaveList }, brand, list.element), offline);
  addEventListener("hashchange", open);
  document.addEventListener("visibilitychange", () => view?.watch());
  setInterval(() => {
    if (list.waiting) offline.hidden = false;
    else if (!document.hidden) changed();
  }, REFRESH_MS);
  open();
}

/** On a narrow screen, the list covers the session until one is chosen. */
function leaveList({ target }: Event): void {
  if ((target as Element).closest("a")) document.body.classList.remove("listing");
}

function explainIfRefused(error: unknown): void {
  if (error instanceof VibeError && error.code === "authentication")
    askForToken("Open the address that the server printed, or paste its token.");
}

takeToken();
addEventListener("hashchange", (event) => {
  if (!takeToken()) return;
  event.stopImmediatePropagation();
  location.reload();
});
try {
  const token = sessionStorage.getItem(TOKEN_KEY) ?? undefined;
  const agent = remoteAgent({ url: location.pathname, token, reconnectMs: Number.POSITIVE_INFINITY });
  show(agent, await agent.definition());
} catch (error) {
  askForToken(messageOf(error));
  explainIfRefused(error);
}
