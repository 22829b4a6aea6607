import { RecordView, type ReplyItem, type Session, type ThinkingItem, type ViewEvent } from "../../index.js";
import { withJoinedDeltas } from "../joined-deltas.js";

export const BROKE_OFF = "The reply above broke off, and was discarded.";

/** The view of a chat's record. It outlasts the session object, which is opened anew when the profile changes. */
export class LiveHistory extends RecordView {
  onChange: (events: ViewEvent[]) => void = () => {};
  /**
   * For each message that is streaming, the text that has come since `textFrom` last read it, up to the offset `from`.
   */
  readonly #unread = new Map<string, { from: number; text: string }>();

  /** Opens the session, and rejects if that fails. */
  async follow(session: Session): Promise<void> {
    await session.subscribe(withJoinedDeltas((event) => this.#hear(this.apply(event))));
  }

  /** The size of what the model saw last: 0 before the first reply, and just after a compaction. */
  get contextTokens(): number {
    const last = this.items.findLast((item) =>
      item.type === "note" ? item.kind === "compaction" && item.content : item.type === "reply" && item.usage,
    );
    return (last?.type === "reply" && last.usage?.context_tokens) || 0;
  }

  /** A message's text from `offset` on. Slicing a text that grows would copy all of it in every frame. */
  textFrom({ key, text, done }: ReplyItem | ThinkingItem, offset: number): string {
    const unread = this.#unread.get(key);
    if (!done) this.#unread.set(key, { from: text.length, text: "" });
    return unread?.from === offset ? unread.text : text.slice(offset);
  }

  #hear(events: ViewEvent[]): void {
    for (const event of events) {
      const unread = this.#unread.get(event.item.key);
      if (unread && event.type === "message_delta") unread.text += event.delta;
      else this.#unread.delete(event.item.key);
    }
    this.onChange(events);
  }
}
