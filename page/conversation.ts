/** One session as the page knows it: its record, the draft, and the messages that are on their way. No DOM here. */

import { randomId } from "../src/client/ids.js";
import {
  type ContentBlock,
  type Item,
  type JsonObject,
  type PromptBlock,
  RecordView,
  type RemoteAgent,
  type RemoteSession,
  type SessionSnapshot,
  type SessionStatus,
  type TurnItem,
  textOf,
  type Usage,
  VibeError,
} from "../src/client/index.js";
import { addUsage, NO_USAGE } from "../src/protocol/history.js";
import { SESSION_ID } from "../src/session/options.js";
import { sleep } from "../src/support/async.js";
import { messageOf } from "../src/support/errors.js";

export type Attachment = Exclude<PromptBlock, { type: "text" }>;

/** A message that the server has not yet confirmed. */
export interface Pending {
  /** The message's idempotency key, which makes it safe to send again, even after a reload. */
  key: string;
  content: PromptBlock[];
  /**
   * Set once the message has been sent as a new turn. If the reply was lost, it must not be sent again as steering,
   * which could add it to the very turn that it started.
   */
  asTurn?: boolean;
  /** The id of the turn that the message replaces. It is cleared once that turn has been rewound. */
  replaces?: string | undefined;
}

/** What this tab's storage keeps of a conversation. */
type Unsent = { id: string; inputs: JsonObject | undefined; draft: string; pending: Pending[] };

export interface Host {
  readonly agent: RemoteAgent;
  conversation(id: string): Conversation;
  /** Draws at once, for what the user has just done. */
  draw(): void;
  drawSoon(): void;
  /** The session list may be out of date. */
  changed(): void;
  /** The first message has created the session. */
  created(conversation: Conversation): void;
}

const BUSY_PAUSE_MS = 300;
/** How many turns are read at first, and by each `readEarlier`. */
const TURNS_AT_ONCE = 20;

export class Conversation {
  readonly id: string;
  /** The latest turns. */
  readonly view = new RecordView();
  /** The items before the view's, as far back as they have been read. */
  #earlier: readonly Item[] = [];
  #earlierUsage = NO_USAGE;
  /** Whether the server has turns before all of `items`. */
  hasEarlier = false;
  /** Whether the session does not exist yet. Its first message creates it. */
  isNew: boolean;
  isMissing = false;
  /** Undefined until the server has said. */
  status: SessionStatus | undefined;
  /** When the record last changed. */
  changedAt = Date.now();
  draft: string;
  attachments: Attachment[] = [];
  readonly pending: Pending[];
  problem = "";
  readonly #host: Host;
  #inputs: JsonObject | undefined;
  #session: RemoteSession | undefined;
  #watching: AbortController | undefined;
  #isDelivering = false;

  /** Without an `id`, this is the session that has yet to be created. */
  constructor(host: Host, id: string | undefined) {
    const unsent: Partial<Unsent> = JSON.parse(sessionStorage.getItem(storageKey(id)) ?? "{}");
    this.#host = host;
    this.id = id ?? unsent.id ?? randomId();
    this.isNew = id === undefined;
    this.status = this.isNew ? "new" : undefined;
    this.draft = unsent.draft ?? "";
    this.pending = unsent.pending ?? [];
    this.#inputs = unsent.inputs;
    if (this.isNew) queueMicrotask(() => this.#deliver());
  }

  get session(): RemoteSession {
    this.#session ??= this.#host.agent.session({ id: this.id, inputs: this.#inputs, turns: TURNS_AT_ONCE });
    return this.#session;
  }

  get items(): readonly Item[] {
    return this.#earlier.length > 0 ? [...this.#earlier, ...this.view.items] : this.view.items;
  }

  /** The total usage of `items`. */
  get usage(): Usage {
    return addUsage(this.#earlierUsage, this.view.usage);
  }

  /** Puts earlier turns at the start of `items`, and resolves with the number of items added. */
  async readEarlier(): Promise<number> {
    const before = firstTurnIn(this.items);
    const page = await this.#host.agent.history(this.id, { turns: TURNS_AT_ONCE, before });
    if (before !== firstTurnIn(this.items)) return 0;
    const view = new RecordView(page.history);
    this.#earlierUsage = addUsage(view.usage, this.#earlierUsage);
    // Each view numbers its items from its own start.
    const items = view.items.map((item) => ({ ...item, key: `${before} ${item.key}` }));
    this.#earlier = [...items, ...this.#earlier];
    this.hasEarlier = page.hasEarlier;
    return items.length;
  }

  get isBusy(): boolean {
    return this.status === "running" || this.status === "waiting";
  }

  /** Whether dropping this object would lose an attachment or stop a delivery. */
  get hasUnsent(): boolean {
    return this.pending.length > 0 || this.attachments.length > 0;
  }

  /** Follows the session until `unwatch`. It does not create a session that is missing. */
  async watch(): Promise<void> {
    this.unwatch();
    if (this.isNew) return;
    this.#watching = new AbortController();
    const { signal } = this.#watching;
    try {
      if (await this.#exists()) await this.session.watch((now) => this.#hear(now), { signal });
      else this.#goMissing();
    } catch (error) {
      if (error instanceof VibeError && error.code === "not_found") this.#goMissing();
      else this.#fail(error);
    }
    this.#host.drawSoon();
  }

  unwatch(): void {
    this.#watching?.abort();
  }

  /** Sets the draft, and keeps it for a reload. */
  setDraft(draft: string): void {
    this.draft = draft;
    this.#save();
  }

  /** Sends the draft. `inputs` are for a new session. */
  send(inputs?: JsonObject): void {
    const content = contentOf(this.draft, this.attachments);
    if (content.length === 0) return;
    if (this.isNew && this.pending.length === 0) {
      // The handle is made again, with these inputs.
      this.#inputs = inputs;
      this.#session = undefined;
    }
    this.draft = "";
    this.attachments = [];
    this.enqueue(content);
  }

  enqueue(content: PromptBlock[], replaces?: string): void {
    this.pending.push({ key: randomId(), content, replaces, asTurn: replaces !== undefined });
    this.problem = "";
    this.#save();
    this.#host.draw();
    void this.#deliver();
  }

  /** Runs a turn again with `text`. An earlier turn is redone in a fork, so that the later ones are not lost. */
  redo(turn: TurnItem, text = turn.text): Promise<void> {
    const content = contentOf(text, attachmentsOf(turn.content));
    return this.attempt(async () => {
      if (turn.id === this.view.turn?.id) return this.enqueue(content, turn.id);
      const { id } = await this.session.fork({ before: turn.id });
      this.#host.conversation(id).enqueue(content);
      location.hash = id;
    });
  }

  /** Runs `action` and draws the page. If it fails, the page shows why. */
  async attempt(action: () => Promise<unknown>): Promise<void> {
    this.problem = "";
    await action().catch((error: unknown) => this.#fail(error));
    this.#host.draw();
  }

  async #exists(): Promise<boolean> {
    return SESSION_ID.test(this.id) && this.session.exists();
  }

  #hear({ history, status, hasEarlier }: SessionSnapshot): void {
    const firstTurn = firstTurnIn(this.view.items);
    const isFirst = this.status === undefined;
    if (this.view.update(history).length > 0) {
      const last = this.view.items.at(-1);
      this.changedAt = (isFirst && (last?.endedAt ?? last?.startedAt)) || Date.now();
    }
    if (firstTurn !== firstTurnIn(this.view.items)) {
      // The view starts at another turn now, so the earlier items no longer lead up to it.
      this.#earlier = [];
      this.#earlierUsage = NO_USAGE;
      this.hasEarlier = hasEarlier === true;
    }
    if (status !== this.status) this.#host.changed();
    this.status = status;
    if (isFirst) void this.#deliver();
    this.#host.drawSoon();
  }

  /** Sends the pending messages in order. While the server is away, the client keeps trying. */
  async #deliver(): Promise<void> {
    if (this.#isDelivering || this.status === undefined) return;
    this.#isDelivering = true;
    try {
      for (let message = this.pending[0]; message; message = this.pending[0]) {
        await this.#deliverOne(message);
        this.pending.shift();
        if (this.isNew) this.#noteCreation();
        this.#save();
        this.#host.drawSoon();
      }
    } catch (error) {
      this.#takeBack();
      this.#fail(error);
      this.#host.draw();
    }
    this.#isDelivering = false;
  }

  /** Steers the turn that is under way, or else starts one. Only the server knows which applies, so this tries both. */
  async #deliverOne(message: Pending): Promise<void> {
    const options = { idempotencyKey: message.key };
    if (message.replaces) {
      await this.session.rewind(message.replaces);
      message.replaces = undefined;
    }
    for (;;) {
      const maySteer = !message.asTurn && !this.isNew && this.status !== "interrupted";
      if (maySteer && (await this.session.steer(message.content, options))) return;
      message.asTurn = true;
      this.#save();
      try {
        await this.session.send(message.content, options);
        return;
      } catch (error) {
        if (!(error instanceof VibeError && error.code === "session_busy")) throw error;
      }
      message.asTurn = false;
      await sleep(BUSY_PAUSE_MS);
    }
  }

  #noteCreation(): void {
    sessionStorage.removeItem(storageKey(undefined));
    this.isNew = false;
    this.#host.created(this);
  }

  /** Puts the messages that the server has refused back into the draft. */
  #takeBack(): void {
    const refused = this.pending.splice(0).map(({ content }) => content);
    this.attachments = [...refused.flatMap(attachmentsOf), ...this.attachments];
    this.setDraft([...refused.map(textOf), this.draft].filter(Boolean).join("\n\n"));
  }

  #goMissing(): void {
    this.isMissing = true;
    this.#takeBack();
  }

  #fail(error: unknown): void {
    this.problem = messageOf(error);
  }

  #save(): void {
    const key = storageKey(this.isNew ? undefined : this.id);
    const unsent: Unsent = { id: this.id, inputs: this.#inputs, draft: this.draft, pending: this.pending };
    sessionStorage.removeItem(key);
    try {
      if (this.draft || this.pending.length > 0) sessionStorage.setItem(key, JSON.stringify(unsent));
    } catch {
      // A large attachment does not fit. The message is still sent, unless the page is reloaded first.
    }
  }
}

export function attachmentsOf(content: readonly ContentBlock[]): Attachment[] {
  return content.filter((block) => block.type !== "text" && block.type !== "thinking");
}

function firstTurnIn(items: readonly Item[]): string | undefined {
  return items.find((item) => item.type === "turn")?.id;
}

function contentOf(text: string, attachments: Attachment[]): PromptBlock[] {
  return text.trim() ? [{ type: "text", text }, ...attachments] : attachments;
}

function storageKey(id = ""): string {
  return `vibe-unsent ${location.pathname} ${id}`;
}
