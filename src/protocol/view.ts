/** A typed view of the record, for code that shows or translates it: items, and events that say what has happened. */
import type { ApprovalRequest, TaskEvent } from "./events.js";
import { addUsage, isCallApproval, isCallback, NO_USAGE, opensTurn, TOOL_ANSWER } from "./history.js";
import {
  type CallItem,
  callItem,
  type Item,
  messageItem,
  type Nested,
  type NoteItem,
  noteItem,
  type QuestionItem,
  questionItem,
  type ReplyItem,
  type ThinkingItem,
  type TurnItem,
  type UserItem,
} from "./items.js";
import { applyPatches, badPatch, type Patch } from "./patches.js";
import type { HistoryEntry, Usage } from "./record.js";

/**
 * What a `RecordView` reports as the record changes. Events come from every depth: `item.path` is empty for the agent's
 * own.
 */
export type ViewEvent =
  | { type: "turn_start" | "turn_end"; item: TurnItem }
  | { type: "user_message"; item: UserItem }
  /** After `message_discard`, the deltas that were given for the item are void. It gets no `message_end`. */
  | { type: "message_start" | "message_end" | "message_discard"; item: ReplyItem | ThinkingItem }
  | { type: "message_delta"; item: ReplyItem | ThinkingItem; delta: string }
  /** The reply's `drafts` have grown. */
  | { type: "call_draft"; item: ReplyItem }
  /** `call_start` says that the tool was called, and `call_update` that its state or its progress has changed. */
  | { type: "call_start" | "call_update" | "call_end"; item: CallItem }
  | { type: "question_start" | "question_end"; item: QuestionItem }
  /** Comes when the note is written, or for a compaction, when that is over. */
  | { type: "note"; item: NoteItem }
  /** The item is gone, with all that came after it. */
  | { type: "rewind"; item: Item };

/**
 * Follows a session's record. An event costs the same however long the session or the reply is.
 *
 * An item never changes: a new one takes its place when it, or anything nested in it, does. So a screen can skip
 * the items that it has drawn already. The lists of items do change in place.
 */
export class RecordView {
  readonly #events: ViewEvent[] = [];
  readonly #top = new Level("", [], this.#events);

  constructor(history: readonly HistoryEntry[] = []) {
    this.update(history);
  }

  /** The top level, in the record's order. */
  get items(): readonly Item[] {
    return this.#top.items;
  }

  /** The latest turn. */
  get turn(): TurnItem | undefined {
    return this.#top.turn;
  }

  /** The questions that await an answer, at any depth. */
  get questions(): QuestionItem[] {
    return this.#top.openQuestions();
  }

  /** What the whole session has used. */
  get usage(): Usage {
    return this.#top.usage;
  }

  /** Takes in the next event of `session.run` or `session.subscribe`, and returns what happened. */
  apply(event: TaskEvent): ViewEvent[] {
    if (event.type === "task_result") return this.update(event.payload.result.history);
    if (event.type === "history_update") {
      for (const patch of event.payload.patches) this.#top.patch(patch, patch.path);
    }
    return this.#events.splice(0);
  }

  /**
   * Catches up with a whole history, such as `session.watch` gives, and returns what happened since the last one.
   * Entries that are the same objects as before are skipped.
   */
  update(history: readonly HistoryEntry[]): ViewEvent[] {
    this.#top.update(history);
    return this.#events.splice(0);
  }
}

/** One model call, and the tool calls that it made. */
export interface Step {
  reply: ReplyItem;
  calls: CallItem[];
}

/** The steps of the last turn among `items`, which are a view's or a subagent call's. */
export function stepsOf(items: readonly Item[]): Step[] {
  const steps: Step[] = [];
  for (const item of items.slice(items.findLastIndex(({ type }) => type === "turn") + 1)) {
    if (item.type === "reply" && item.finishReason !== TOOL_ANSWER) steps.push({ reply: item, calls: [] });
    else if (item.type === "call") steps.at(-1)?.calls.push(item);
  }
  return steps;
}

/** Every question among `items`, open or settled, at any depth. */
export function questionsIn(items: readonly Item[]): QuestionItem[] {
  return items.flatMap((item) =>
    item.type === "call" ? questionsIn(item.items) : item.type === "question" ? item : [],
  );
}

/** Splits a patch's path into the index of an entry and the path inside that entry. */
const ENTRY_PATH = /^\/history\/(\d+|-)(.*)$/s;
const CALL_STATE = "/payload/state";
const DRAFTS = "/payload/drafts";

/** What a level keeps for each entry. */
interface Slot {
  /** The history inside a result entry is not kept up to date here. `nested` has the current one. */
  entry: HistoryEntry;
  /** The index of its item in `items`. A `task_call` entry has no item, and shares that of its result entry. */
  position: number;
  nested?: Level;
}

/** The view of one history: the session's, or the one inside a call. */
class Level implements Nested {
  readonly items: Item[] = [];
  turn: TurnItem | undefined;
  readonly #keyPrefix: string;
  readonly #path: readonly string[];
  readonly #events: ViewEvent[];
  readonly #slots: Slot[] = [];
  /** The indexes of the open questions, and of the calls that have one inside. */
  readonly #waiting = new Set<number>();
  /** The usage up to each item. When an item's usage changes, the totals from there on are dropped and summed again. */
  readonly #totals: Usage[] = [];
  /** A turn whose `turn_end` is still to come. */
  #ended: TurnItem | undefined;
  #approvalIndex: number | undefined;

  constructor(keyPrefix: string, path: readonly string[], events: ViewEvent[]) {
    this.#keyPrefix = keyPrefix;
    this.#path = path;
    this.#events = events;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  get approval(): ApprovalRequest | undefined {
    const item = this.#approvalIndex === undefined ? undefined : this.#itemAt(this.#approvalIndex);
    return item?.type === "question" ? item.approval : undefined;
  }

  get usage(): Usage {
    let total = this.#totals.at(-1) ?? NO_USAGE;
    for (const { usage } of this.items.slice(this.#totals.length)) {
      if (usage && usage !== NO_USAGE) total = addUsage(total, usage);
      this.#totals.push(total);
    }
    return total;
  }

  openQuestions(): QuestionItem[] {
    return [...this.#waiting]
      .sort((a, b) => a - b)
      .flatMap((index) => {
        const item = this.#itemAt(index);
        return item?.type === "question" ? item : (this.#slots[index]?.nested?.openQuestions() ?? []);
      });
  }

  update(history: readonly HistoryEntry[]): void {
    const firstGone = this.#slots.findIndex(({ entry }, index) => !continues(entry, history[index]));
    if (firstGone >= 0) this.#truncate(firstGone);
    history.forEach((entry, index) => {
      if (entry === this.#slots[index]?.entry) return;
      // A turn's outcome is kept on its first entry, but must be announced after its last.
      if (opensTurn(entry)) this.#announceEnding();
      this.#put(index, entry);
    });
    this.#announceEnding();
  }

  /** `path` is the rest of the patch's path, from this level down. */
  patch(patch: Patch, path: string): void {
    if (path === "/history") {
      if (patch.op === "remove" || !Array.isArray(patch.value)) throw badPatch(patch, "a history is a list");
      this.update(patch.value);
      return;
    }
    const [, at, inside = ""] = ENTRY_PATH.exec(path) ?? [];
    if (at === undefined) return;
    const { length } = this.#slots;
    const index = at === "-" ? length : Number(at);
    const slot = this.#slots[index];
    if (slot?.nested && inside.startsWith(`${CALL_STATE}/history`)) {
      slot.nested.patch(patch, inside.slice(CALL_STATE.length));
      // `update` skips an entry that it has seen. This one has changed since, so it must not look the same.
      slot.entry = { ...slot.entry };
      this.#refresh(index, slot);
    } else if (slot && inside) {
      const entry = applyPatches(slot.entry, [{ ...patch, path: inside }]);
      if (inside === CALL_STATE || inside === "/payload") this.#put(index, entry);
      else {
        slot.entry = entry;
        const appended = patch.op === "append" ? patch.value : undefined;
        this.#refresh(index, slot, inside.startsWith(DRAFTS) ? "" : appended);
      }
    } else if (patch.op === "remove" && index === length - 1) this.#truncate(index);
    else if (!inside && (patch.op === "add" ? index === length : patch.op === "replace" && slot)) {
      this.#put(index, (patch as { value: HistoryEntry }).value);
    } else throw badPatch(patch, "the view has no such entry. Give it every event, in order");
    this.#announceEnding();
  }

  /** Takes in a whole entry, with the history inside it. */
  #put(index: number, entry: HistoryEntry): void {
    const slot = this.#slots[index] ?? { entry, position: this.items.length };
    this.#slots[index] = slot;
    slot.entry = entry;
    if (entry.type === "task_call" && isCallApproval(entry)) this.#approvalIndex = index + 1;
    if (entry.type === "task_result" && !isCallback(this.#slots[index - 1]?.entry)) {
      if (!slot.nested) {
        slot.nested = new Level(`${this.#keyPrefix}${index}.`, [...this.#path, entry.payload.id], this.#events);
        // The call is announced before what happened inside it, and its end after that.
        slot.entry = { ...entry, generation_status: "generating" };
        this.#refresh(index, slot);
        slot.entry = entry;
      }
      slot.nested.update(entry.payload.state.history);
    }
    this.#refresh(index, slot);
  }

  /** Makes a slot's item afresh. `appended` is the text that it has gained, if that is known. */
  #refresh(index: number, slot: Slot, appended?: string): void {
    const item = this.#read(index, slot);
    if (!item) return;
    const before = this.items[slot.position];
    this.items[slot.position] = item;
    if (item.usage !== before?.usage) this.#totals.length = Math.min(this.#totals.length, slot.position);
    if (item.type === "question" ? !item.done : item.type === "call" && item.state === "waiting")
      this.#waiting.add(index);
    else this.#waiting.delete(index);
    if (item.type === "turn") {
      if (index >= (this.turn?.index ?? 0)) this.turn = item;
      if (item.outcome && !(before?.type === "turn" && before.outcome)) this.#ended = item;
    }
    this.#events.push(...eventsOf(before, item, appended));
  }

  #announceEnding(): void {
    if (this.#ended) this.#events.push({ type: "turn_end", item: this.#ended });
    this.#ended = undefined;
  }

  #read(index: number, { entry, nested }: Slot): Item | undefined {
    const place = { key: `${this.#keyPrefix}${index}`, index, path: this.#path };
    if (entry.type === "message") return messageItem(place, entry);
    if (entry.type === "state") return noteItem(place, entry);
    if (entry.type === "task_call") return undefined;
    const call = this.#slots[index - 1]?.entry;
    return isCallback(call) ? questionItem(place, call, entry) : nested && callItem(place, entry, nested);
  }

  #itemAt(index: number): Item | undefined {
    return this.items[this.#slots[index]?.position ?? -1];
  }

  #truncate(length: number): void {
    const [first] = this.#slots.splice(length);
    const gone = this.items.splice(first?.position ?? this.items.length);
    this.#totals.length = Math.min(this.#totals.length, this.items.length);
    for (const { index } of gone) this.#waiting.delete(index);
    if (this.turn && this.turn.index >= length) this.turn = this.items.findLast((item) => item.type === "turn");
    if (gone[0]) this.#events.push({ type: "rewind", item: gone[0] });
  }
}

/** Whether `next` can be a later state of `entry`. If not, the session was rewound, or lost its end in a crash. */
function continues(entry: HistoryEntry, next: HistoryEntry | undefined): boolean {
  if (entry === next) return true;
  if (!next || (entry.generation_status === "complete" && next.generation_status !== "complete")) return false;
  if (entry.type === "task_call" || entry.type === "task_result")
    return next.type === entry.type && next.payload.id === entry.payload.id;
  if (opensTurn(entry)) return opensTurn(next) && next.annotations.turn.id === entry.annotations.turn.id;
  if (next.type === "state") return entry.generation_status !== "complete" || entry.type === "state";
  if (next.type !== "message" || entry.type !== "message" || opensTurn(next)) return false;
  return next.payload.role === entry.payload.role && next.payload.channel === entry.payload.channel;
}

/** What happened when `item` took the place of `before`. */
function eventsOf(before: Item | undefined, item: Item, appended: string | undefined): ViewEvent[] {
  const events: ViewEvent[] = [];
  let streaming = before?.type === "reply" || before?.type === "thinking" ? before : undefined;
  const isStreamed = item.type === "reply" || item.type === "thinking";
  if (streaming && !(isStreamed && (appended !== undefined || item.text.startsWith(streaming.text)))) {
    events.push({ type: "message_discard", item: streaming });
    before = streaming = undefined;
  }
  const hasEnded = item.done && !before?.done;
  switch (item.type) {
    case "turn":
      if (!before) events.push({ type: "turn_start", item });
      break;
    case "user":
      if (!before) events.push({ type: "user_message", item });
      break;
    case "reply":
    case "thinking": {
      if (!before) events.push({ type: "message_start", item });
      const delta = appended ?? item.text.slice(streaming?.text.length);
      if (delta) events.push({ type: "message_delta", item, delta });
      if (item.type === "reply" && item.drafts && item.drafts !== (before as ReplyItem | undefined)?.drafts)
        events.push({ type: "call_draft", item });
      if (hasEnded) events.push({ type: "message_end", item });
      break;
    }
    case "call":
      if (before?.type !== "call") events.push({ type: "call_start", item });
      else if (hasEnded) events.push({ type: "call_end", item });
      else if (item.output.status === "running" && (item.state !== before.state || item.output !== before.output))
        events.push({ type: "call_update", item });
      break;
    case "question":
      if (!before) events.push({ type: "question_start", item });
      if (hasEnded) events.push({ type: "question_end", item });
      break;
    case "note":
      if (hasEnded) events.push({ type: "note", item });
  }
  return events;
}
