import type { Item, ReplyItem, ThinkingItem } from "../../../index.js";
import { partsOf } from "../../interactive/attachments.js";
import { BROKE_OFF, type LiveHistory } from "../../live-history.js";
import { accent, count, dim } from "../style.js";
import { MarkdownStream } from "./markdown.js";
import { failure, itemRows, notice, queuedRows, thinkingRows } from "./rows.js";

/** How much of a reopened session is shown. */
const REPLAYED_ITEMS = 100;
/** No screen has room for more unfinished items. */
const OPEN_ITEMS = 60;
/** The open paragraph of thinking is laid out again in every frame, so it is started afresh past this length. */
const MOST_PARAGRAPH_CHARS = 4000;
const CUT_OFF = "The output limit cut the reply off. Ask for the rest, or raise the model's max_output_tokens.";

/** Follows a growing history, and gives each row once it is final. Positions count the history's items. */
export class Transcript {
  readonly #history: LiveHistory;
  /** The position of the first item whose rows are not all finished. */
  #next: number;
  /** How many earlier items are not shown. It is 0 once the user has been told. */
  #skipped: number;
  /** How much has been read of the item at `#next`, if that is a reply or thinking. */
  #length = 0;
  #reply: { stream: MarkdownStream; shown: boolean } | undefined;
  #paragraph = "";
  /** The position of the turn whose outcome has yet to be shown, or -1. */
  #turn: number;
  /** Where to start looking for queued steering. There is none before this position. */
  #steeringFrom = 0;

  constructor(history: LiveHistory) {
    const { items } = history;
    this.#history = history;
    this.#next = this.#skipped = Math.max(items.length - REPLAYED_ITEMS, 0);
    this.#turn = items.slice(0, this.#next).findLastIndex(({ type }) => type === "turn");
  }

  /**
   * `finished` rows are new, and will not change. `open` rows show the items that are still changing, and are replaced
   * at the next read.
   */
  read(width: number): { finished: string[]; open: string[] } {
    const { items } = this.#history;
    const finished = [this.#skipped > 0 ? ["", dim(`… ${count(this.#skipped, "earlier record")} not shown`)] : []];
    this.#skipped = 0;
    for (let item = items[this.#next]; item; item = items[++this.#next]) {
      if (item.type === "turn") {
        finished.push(this.#outcomeRows(width));
        this.#turn = this.#next;
      }
      const isOver = this.#isOver(item);
      if (item.type === "reply") finished.push(this.#stream(item, isOver, width));
      // Rows in the scrollback cannot be taken back, so a notice follows a reply that was discarded.
      else if (isOver) finished.push(this.#reply?.shown ? notice(BROKE_OFF, width) : itemRows(item, width));
      if (!isOver) break;
      this.#length = 0;
      this.#reply = undefined;
      this.#paragraph = "";
    }
    if (this.#next >= items.length) finished.push(this.#outcomeRows(width));
    return { finished: finished.flat(), open: [...this.#openRows(width), ...this.#steeringRows(width)] };
  }

  #isOver(item: Item): boolean {
    const { items, turn } = this.#history;
    // A crash can leave an item of an earlier turn open for good.
    if (item.done || item.index < (turn?.index ?? 0)) return true;
    // Thinking stays open in the record until its reply is whole, but has ended once the reply begins.
    return item.type === "thinking" && items.slice(this.#next).some(({ type }) => type === "reply");
  }

  #freshText(item: ReplyItem | ThinkingItem): string {
    const text = this.#history.textFrom(item, this.#length);
    this.#length += text.length;
    return text;
  }

  #stream(item: ReplyItem, isOver: boolean, width: number): string[] {
    this.#reply ??= { stream: new MarkdownStream(), shown: false };
    const { stream, shown } = this.#reply;
    const rows = [...stream.write(this.#freshText(item), width - 2), ...(isOver ? stream.end(width - 2) : [])];
    this.#reply.shown ||= rows.length > 0;
    return replyRows(rows, shown);
  }

  #openRows(width: number): string[] {
    if (this.#reply) return replyRows(this.#reply.stream.preview(width - 2), this.#reply.shown);
    const open = this.#history.items.slice(this.#next, this.#next + OPEN_ITEMS);
    if (open[0]?.type !== "thinking") return open.flatMap((item) => itemRows(item, width));
    const text = this.#paragraph + this.#freshText(open[0]);
    const paragraph = text.slice(text.trimEnd().lastIndexOf("\n") + 1);
    this.#paragraph = paragraph.slice(paragraph.length - (paragraph.length % MOST_PARAGRAPH_CHARS));
    return thinkingRows(this.#paragraph.trim(), width);
  }

  /** Steering that the model has yet to see. */
  #steeringRows(width: number): string[] {
    const { items } = this.#history;
    const from = this.#turn < 0 ? items.length : Math.max(this.#steeringFrom, this.#turn);
    const waiting = items
      .slice(from)
      .flatMap((item) => (item.type === "note" && item.kind === "steering" && item.queued ? item : []));
    this.#steeringFrom = waiting[0] ? items.indexOf(waiting[0], from) : items.length;
    return waiting.flatMap(({ content }) => queuedRows(partsOf(content).typed, width));
  }

  /** Says that the turn failed or was interrupted, once it has ended. It does so only once. */
  #outcomeRows(width: number): string[] {
    const turn = this.#history.items[this.#turn];
    const outcome = turn?.type === "turn" && turn.outcome;
    if (!outcome) return [];
    this.#turn = -1;
    if (outcome.status === "canceled") return notice("Interrupted.", width);
    if (outcome.status !== "failed") return [];
    return failure(outcome.code === "output_truncated" ? CUT_OFF : outcome.error, width);
  }
}

function replyRows(rows: string[], continues: boolean): string[] {
  return rows.flatMap((row, index) => (index === 0 && !continues ? ["", `${accent("●")} ${row}`] : row && `  ${row}`));
}
