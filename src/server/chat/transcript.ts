/** A session as a chat shows it: exchanges of a prompt and a flat list of parts, and the changes to such a list. */

import type {
  CallItem,
  Item,
  QuestionItem,
  ReplyItem,
  ThinkingItem,
  TurnItem,
  UserItem,
} from "../../protocol/items.js";
import type { TaskOutput } from "../../protocol/record.js";
import { questionsIn, type RecordView } from "../../protocol/view.js";
import { type Json, sameJson } from "../../support/json.js";
import { concealedOutput } from "../failures.js";

/** Ids follow from places in the record, so they are the same in every process, and for a call and its draft. */
interface PartBase {
  id: string;
  /** The same for all the parts of one model call. */
  step: string;
}

interface TextPart extends PartBase {
  type: "text" | "thinking";
  text: string;
  done: boolean;
}

/** A call of the agent's own, or a question from inside one, such as a subagent's approval. */
export interface CallPart extends PartBase {
  type: "call";
  /** The id of the text part of the reply that made the call. There is no such part if the reply had no text. */
  replyId: string;
  name: string;
  /** The arguments' text so far, while the model is writing them. */
  draft?: string | undefined;
  input?: Json | undefined;
  /** What the call waits for. */
  question?: QuestionItem | undefined;
  /** Its approval, once that is answered. */
  decided?: QuestionItem | undefined;
  end?: { value: Json } | { error: string } | undefined;
}

export type AskingPart = CallPart & { question: QuestionItem };

export type Part = TextPart | CallPart;

export interface Exchange {
  /** The id of the user's message. It is the client's own, if the client gave one. */
  id: string;
  /** A turn, or else a message of an imported history. */
  opening: TurnItem | UserItem;
  parts: Part[];
  outcome: TaskOutput | undefined;
}

/** Where the next part belongs: the latest model call, and the id of that call's text part. */
type Place = Pick<CallPart, "step" | "replyId">;
const NO_PLACE: Place = { step: "", replyId: "" };

/** The parts that were made from an item. They still hold while the item and the place `before` it are the same. */
type Made = { item: Item; before: Place; place: Place; parts: Part[] };

/** The exchanges of a session. A part is rebuilt only when its item changes, so a long turn is cheap to follow. */
export class Transcript {
  readonly #feed: { readonly view: RecordView };
  readonly #conceals: boolean;
  /** By the item's position in the view. */
  readonly #made: Made[] = [];

  /** `conceals` leaves out the text of the failures that a caller may not read. */
  constructor(feed: { readonly view: RecordView }, conceals: boolean) {
    this.#feed = feed;
    this.#conceals = conceals;
  }

  get view(): RecordView {
    return this.#feed.view;
  }

  exchanges(): Exchange[] {
    const { items } = this.view;
    const firstTurn = items.findIndex(({ type }) => type === "turn");
    return items.flatMap((item, at) =>
      item.type === "turn" || (item.type === "user" && (firstTurn < 0 || at < firstTurn)) ? this.#exchangeAt(at) : [],
    );
  }

  /** The turn of this id, unless it has been rewound. */
  turn(id: string | undefined): Exchange | undefined {
    const at = this.view.items.findLastIndex((item) => item.type === "turn" && item.id === id);
    return at < 0 ? undefined : this.#exchangeAt(at);
  }

  /** The turn that a client's message opened. */
  turnOf(messageId: string): TurnItem | undefined {
    return this.view.items.findLast(
      (item): item is TurnItem => item.type === "turn" && messageIdOf(item) === messageId,
    );
  }

  #exchangeAt(start: number): Exchange {
    const { items } = this.view;
    const opening = items[start] as TurnItem | UserItem;
    const parts: Part[] = [];
    let place = NO_PLACE;
    let calls = 0;
    for (let at = start + 1, item = items[at]; item && item.type !== "turn"; item = items[++at]) {
      if (item.type === "user") {
        if (opening.type === "user") break;
        if (item.discards && parts.at(-1)?.id === place.replyId) parts.pop();
      } else if (item.type === "thinking" || item.type === "reply" || item.type === "call") {
        let made = this.#made[at];
        if (made?.item !== item || made.before !== place) {
          const id = `${opening.type === "turn" ? opening.id : "imported"}-${item.key}`;
          const own =
            item.type === "call"
              ? { place, parts: this.#partsOf(item, `${place.replyId || id}-${calls}`, place) }
              : spokenParts(item, { step: items[at - 1]?.type === "thinking" ? place.step : id, replyId: id });
          made = this.#made[at] = { item, before: place, ...own };
        }
        for (const part of made.parts) parts.push(part);
        place = made.place;
        calls = item.type === "call" ? calls + 1 : 0;
      }
    }
    const outcome = opening.type === "turn" ? opening.outcome : undefined;
    return { id: messageIdOf(opening), opening, parts, outcome: outcome && this.#shown(outcome) };
  }

  /**
   * A call's parts. Its own approval, or its request to a client, goes in its own part. Any other question gets a new
   * part.
   */
  #partsOf(call: CallItem, id: string, place: Place): CallPart[] {
    const redacted = this.#conceals ? call.redactedInput : undefined;
    const own: CallPart = { type: "call", id, ...place, name: call.name, input: redacted ?? call.input };
    const parts = [own];
    own.end = call.done ? this.#endOf(call.output) : undefined;
    for (const question of questionsIn(call.items)) {
      const { approval, done, output, decision } = question;
      const name = approval?.tool ?? question.name;
      const input = approval?.arguments ?? question.input;
      let part = own;
      if (question.path.length > 1 || name !== call.name || own.question) {
        const end = decision === "deny" ? { error: "Denied." } : done ? this.#endOf(output) : undefined;
        part = { type: "call", id: `${id}-${question.key}`, ...place, name, input, end };
        parts.push(part);
      }
      if (!done) Object.assign(part, { question, input });
      else if (decision) part.decided = question;
    }
    return parts;
  }

  #endOf(output: TaskOutput): CallPart["end"] {
    const shown = this.#shown(output);
    if (shown.status === "completed") return { value: shown.value };
    return { error: shown.status === "failed" ? shown.error : "Canceled." };
  }

  #shown(output: TaskOutput): TaskOutput {
    return this.#conceals ? concealedOutput(output) : output;
  }
}

function spokenParts(item: ReplyItem | ThinkingItem, place: Place): Pick<Made, "place" | "parts"> {
  const { text, done } = item;
  const { step, replyId: id } = place;
  const parts: Part[] = text ? [{ type: item.type === "reply" ? "text" : "thinking", id, step, text, done }] : [];
  const drafts = item.type === "reply" ? (item.drafts ?? []) : [];
  for (const [index, { name, arguments: draft }] of drafts.entries())
    if (name) parts.push({ type: "call", id: `${id}-${index}`, ...place, name, draft });
  return { place, parts };
}

function messageIdOf(opening: TurnItem | UserItem): string {
  return opening.type === "user" ? `imported-${opening.key}` : (opening.idempotencyKey ?? opening.id);
}

export type Change =
  | { type: "text_start" | "text_end"; part: TextPart }
  | { type: "text_delta"; part: TextPart; delta: string }
  | { type: "draft_start" | "call_end"; part: CallPart }
  /** `hasNewInput` if a repair or a hook has changed the arguments since they were sent. */
  | { type: "question"; part: AskingPart; hasNewInput: boolean }
  | { type: "draft_delta"; part: CallPart; delta: string }
  /** The arguments are whole. `drafted` is what was sent of them in this stream. */
  | { type: "call"; part: CallPart; drafted: string | undefined }
  /** The part is gone, as after a retry. `isOpen` if this stream has started it, and not ended it. */
  | { type: "discard"; part: Part; isOpen: boolean }
  /** All of the latest step is gone, for a client that can drop one. What is left of it is sent again. */
  | { type: "reset_step"; part: Part };

/** Remembers which parts a client has been sent, and gives the changes that bring it up to date. */
export class SentParts {
  readonly #shown: Map<string, Part>;
  readonly #open = new Set<string>();
  readonly #canResetStep: boolean;
  #latest: readonly Part[];
  #lastStep: string | undefined;

  /** `shown` are the parts as the client had them before this stream. */
  constructor(shown: readonly Part[], { canResetStep = false } = {}) {
    this.#shown = new Map(shown.map((part) => [part.id, part]));
    this.#latest = shown;
    this.#canResetStep = canResetStep;
    this.#lastStep = shown.at(-1)?.step;
  }

  get parts(): Part[] {
    return [...this.#shown.values()];
  }

  /** The changes since the last call. With `isLast`, they also close every part that is still open. */
  *changes(parts: readonly Part[], isLast: boolean): Generator<Change> {
    const earlier = this.#latest;
    this.#latest = parts;
    // A part needs a look if it is new or has changed. So does the one that was last, which may have been left open.
    const mayDiffer = (_: Part, at: number): boolean => isLast || at >= earlier.length - 1 || parts[at] !== earlier[at];
    let changed = parts.filter(mayDiffer);
    const byId = new Map(changed.map((part) => [part.id, part]));
    const gone = earlier.filter(mayDiffer).filter((part) => !follows(byId.get(part.id), part));
    const reset = this.#canResetStep ? gone.find(({ step }) => step === this.#lastStep) : undefined;
    for (const part of gone) if (part.step !== reset?.step) yield this.#discard(part);
    if (reset) {
      for (const part of earlier) if (part.step === reset.step) this.#discard(part);
      changed = parts.filter((part, at) => part.step === reset.step || mayDiffer(part, at));
      yield { type: "reset_step", part: reset };
    }
    for (const part of changed) {
      const before = this.#shown.get(part.id);
      if (!before) this.#lastStep = part.step;
      this.#shown.set(part.id, part);
      if (part.type === "call") yield* this.#callChanges(part, before as CallPart | undefined);
      else {
        const delta = part.text.slice((before as TextPart | undefined)?.text.length);
        if (delta && this.#opens(part)) yield { type: "text_start", part };
        if (delta) yield { type: "text_delta", part, delta };
        // The latest text stays open, since it can be taken back even when it is whole.
        const isSettled = isLast || (part.done && part !== parts.at(-1));
        if (isSettled && this.#open.delete(part.id)) yield { type: "text_end", part };
      }
    }
    if (isLast) for (const id of this.#open) yield this.#discard(this.#shown.get(id) as Part);
  }

  *#callChanges(part: CallPart, before: CallPart | undefined): Generator<Change> {
    if (part.draft !== undefined) {
      if (this.#opens(part)) yield { type: "draft_start", part };
      const delta = part.draft.slice(before?.draft?.length);
      if (delta) yield { type: "draft_delta", part, delta };
      return;
    }
    const isNew = !before || this.#open.delete(part.id);
    if (isNew) yield { type: "call", part, drafted: before?.draft };
    if (isAsking(part) && part.question.id !== before?.question?.id)
      yield { type: "question", part, hasNewInput: !isNew && !sameJson(part.input, before.input) };
    if (part.end && !before?.end) yield { type: "call_end", part };
  }

  /** Marks the part as open. Returns false if it was open already. */
  #opens({ id }: Part): boolean {
    if (this.#open.has(id)) return false;
    this.#open.add(id);
    return true;
  }

  #discard(part: Part): Change {
    this.#shown.delete(part.id);
    return { type: "discard", part, isOpen: this.#open.delete(part.id) };
  }
}

export function isAsking(part: Part): part is AskingPart {
  return part.type === "call" && part.question !== undefined;
}

/** Whether `part` is a later state of `before`. */
function follows(part: Part | undefined, before: Part): boolean {
  if (part?.type === "call" && before.type === "call")
    return part.draft === undefined || (before.draft !== undefined && part.draft.startsWith(before.draft));
  return part?.type === before.type && (part as TextPart).text.startsWith((before as TextPart).text);
}
