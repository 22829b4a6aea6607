/** One session: its transcript, what it waits for, the message box and the timeline. */
import {
  type Card,
  lastTurnIndex,
  type MessageEntry,
  openCallbacks,
  type RemoteAgent,
  type RemoteSession,
  type SessionSnapshot,
  textOf,
} from "../src/client/index.js";
import { messageOf } from "../src/support/errors.js";
import { Asks } from "./asks.js";
import { button, fill, h } from "./dom.js";
import { STATUS_LABELS } from "./format.js";
import { paced } from "./pace.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

/** `changed` is called when the session list may be out of date. */
export type Surroundings = { agent: RemoteAgent; card: Card; changed(): void };

const TIMELINE_EVERY_MS = 500;
const NEAR_BOTTOM_PX = 60;

export class SessionView {
  readonly element: HTMLElement;
  readonly session: RemoteSession;
  readonly #around: Surroundings;
  readonly #transcript = new Transcript();
  readonly #timeline = new Timeline();
  readonly #asks: Asks;
  readonly #title = h("h1", "New session");
  readonly #status = h("span.status", { role: "status" });
  readonly #ending = h("div.ending");
  readonly #problem = h("p.error", { role: "alert" });
  readonly #input = h("textarea", { rows: 1, ariaLabel: "Message" });
  readonly #stop = button("Stop", () => this.#attempt(() => this.session.cancel()));
  readonly #scroller: HTMLElement;
  #now: SessionSnapshot = { history: [], status: "new" };
  #exists: boolean;
  #watching: AbortController | undefined;
  #following = true;
  readonly #renderSoon = paced(() => this.#render(), 0);
  readonly #renderTimelineSoon = paced(() => this.#timeline.update(this.#now.history), TIMELINE_EVERY_MS);

  /** Without an `id`, the session is created by its first message. */
  constructor(around: Surroundings, id: string | undefined) {
    const { agent, card } = around;
    this.#around = around;
    this.session = agent.session({ id });
    this.#exists = id !== undefined;
    this.#asks = new Asks(this.session);
    const welcome = h("div.welcome", h("h2", card.name), h("p.muted", card.description || "What should it work on?"));
    const column = h("div.column", !id && welcome, this.#transcript.element, this.#ending);
    this.#scroller = h("div.scroller", { onscroll: () => this.#noteScroll() }, column);
    new ResizeObserver(() => this.#keepAtBottom()).observe(this.#scroller);
    const dock = h("div.dock", this.#asks.element, this.#problem, this.#composer());
    this.element = h("main", this.#header(), h("div.conversation", this.#scroller, dock), this.#timeline.element);
    this.#render();
    this.watch();
  }

  focus(): void {
    this.#input.focus();
  }

  #header(): HTMLElement {
    const fork = async (): Promise<void> => {
      location.hash = (await this.session.fork()).id;
    };
    const remove = async (): Promise<void> => {
      if (!confirm("Delete this session for good?")) return;
      await this.#around.agent.delete(this.session.id);
      location.replace("#");
    };
    return h(
      "header.top",
      button("Sessions", () => document.body.classList.toggle("listing"), "plain.narrow"),
      this.#title,
      this.#status,
      button("Timeline", () => document.body.classList.toggle("timeline-toggled"), "quiet.started"),
      button("Fork", () => this.#attempt(fork), "quiet.started"),
      button("Delete", () => this.#attempt(remove), "quiet.started"),
    );
  }

  #composer(): HTMLElement {
    const send = (): Promise<void> => this.#attempt(() => this.#send());
    this.#input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      void send();
    };
    return h("div.composer", this.#input, this.#stop, button("Send", send, "primary"));
  }

  get #busy(): boolean {
    return this.#now.status === "running" || this.#now.status === "waiting";
  }

  async #send(): Promise<void> {
    const { session } = this;
    const text = this.#input.value;
    if (!text.trim()) return;
    this.#input.value = "";
    this.#following = true;
    try {
      if (!this.#busy || !(await session.steer(text))) await session.send(text);
    } catch (error) {
      this.#input.value = text + this.#input.value;
      throw error;
    }
    if (this.#exists || !this.element.isConnected) return;
    this.#exists = true;
    history.replaceState(null, "", `#${session.id}`);
    this.element.querySelector(".welcome")?.remove();
    this.watch();
  }

  /** Follows the session only while the tab shows, since a browser allows six connections to a server. */
  watch(): void {
    this.#watching?.abort();
    if (!this.#exists || document.hidden) return;
    this.#watching = new AbortController();
    const { signal } = this.#watching;
    const hear = (now: SessionSnapshot): void => {
      if (now.status !== this.#now.status) this.#around.changed();
      this.#now = now;
      this.#renderSoon();
    };
    void this.#attempt(() => this.session.watch(hear, { signal }));
  }

  #render(): void {
    const { history, status } = this.#now;
    const first = history.find((entry) => entry.type === "message");
    this.#title.textContent = first ? textOf(first.payload.content).slice(0, 200) : "New session";
    this.#transcript.update(history, this.#following);
    this.#asks.update(openCallbacks(history));
    this.#input.placeholder = this.#busy ? "Add to this turn" : "Message the agent";
    this.#stop.hidden = !this.#busy;
    if (this.element.dataset.status !== status) this.#renderStatus();
    this.#keepAtBottom();
    this.#renderTimelineSoon();
  }

  #renderStatus(): void {
    const { history, status } = this.#now;
    const outcome = (history[lastTurnIndex(history)] as MessageEntry | undefined)?.annotations?.outcome;
    const resume = button("Resume", () => this.#attempt(() => this.session.restart()));
    this.element.dataset.status = status;
    fill(this.#status, h("span.dot"), STATUS_LABELS[status]);
    fill(
      this.#ending,
      outcome?.status === "failed" && h("p.error", outcome.error),
      status === "interrupted" && h("p.muted", "This turn was cut short. ", resume),
    );
  }

  #keepAtBottom(): void {
    if (this.#following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  #noteScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    this.#following = scrollHeight - scrollTop - clientHeight < NEAR_BOTTOM_PX;
  }

  async #attempt(action: () => Promise<unknown>): Promise<void> {
    this.#problem.textContent = "";
    await action().catch((error: unknown) => (this.#problem.textContent = messageOf(error)));
  }
}
