import {
  type Patch,
  RecordView,
  type ReplyItem,
  type Session,
  type TaskEvent,
  type ThinkingItem,
  type ViewEvent,
} from "../index.js";

export const BROKE_OFF = "The reply above broke off, and was discarded.";

/** The view of a session's record, kept up to date. It outlasts a `Session`, which a change of profile can replace. */
export class LiveHistory extends RecordView {
  onChange: (events: ViewEvent[]) => void = () => {};
  /**
   * For each message that is streaming, the text that has arrived since `textFrom` last read it. `from` is the offset
   * at which that text starts.
   */
  readonly #unread = new Map<string, { from: number; text: string }>();
  /** A delta that has yet to be applied. Further deltas to the same message are added to `append`. */
  #held: { event: TaskEvent; append: Extract<Patch, { op: "append" }> } | undefined;

  /** Opens the session, and rejects if that fails. */
  async follow(session: Session): Promise<void> {
    await session.subscribe((event) => this.#receive(event));
  }

  /** The size of what the model saw last: 0 before the first reply, and just after a compaction. */
  get contextTokens(): number {
    const last = this.items.findLast((item) =>
      item.type === "note" ? item.kind === "compaction" && item.content : item.type === "reply" && item.usage,
    );
    return (last?.type === "reply" && last.usage?.context_tokens) || 0;
  }

  /** A message's text from `offset` on. It avoids slicing the growing text, which would copy it all in each frame. */
  textFrom({ key, text, done }: ReplyItem | ThinkingItem, offset: number): string {
    const unread = this.#unread.get(key);
    if (!done) this.#unread.set(key, { from: text.length, text: "" });
    return unread?.from === offset ? unread.text : text.slice(offset);
  }

  /**
   * Deltas that arrive together are merged, since applying an event costs far more than a token does. A delta is held
   * only until the running code yields, or until any other event arrives, so the order is kept.
   */
  #receive(event: TaskEvent): void {
    const [patch, another] = event.type === "history_update" ? event.payload.patches : [];
    if (event.type !== "history_update" || patch?.op !== "append" || another) {
      this.#applyHeld();
      this.#applyNow(event);
    } else if (patch.path === this.#held?.append.path) this.#held.append.value += patch.value;
    else {
      this.#applyHeld();
      const append = { ...patch };
      this.#held = { event: { ...event, payload: { ...event.payload, patches: [append] } }, append };
      queueMicrotask(() => this.#applyHeld());
    }
  }

  #applyHeld(): void {
    const event = this.#held?.event;
    this.#held = undefined;
    if (event) this.#applyNow(event);
  }

  #applyNow(taskEvent: TaskEvent): void {
    const events = this.apply(taskEvent);
    for (const event of events) {
      const unread = this.#unread.get(event.item.key);
      if (unread && event.type === "message_delta") unread.text += event.delta;
      else this.#unread.delete(event.item.key);
    }
    this.onChange(events);
  }
}
