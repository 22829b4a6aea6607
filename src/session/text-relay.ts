import { isReply, opensTurn } from "../protocol/history.js";
import type { Patch } from "../protocol/patches.js";
import { type HistoryEntry, textOf } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import { type Json, parseJson } from "../support/json.js";

export type TextHandlers = Pick<RunOptions, "onText" | "onDiscard" | "onPartial">;

export function wantsText({ onText, onPartial }: TextHandlers): boolean {
  return onText !== undefined || onPartial !== undefined;
}

/**
 * Gives the text of one reply to `onText`, and the JSON in it to `onPartial`. When a model call is retried, text that
 * the new attempt repeats is not delivered again, and text that it changes is taken back through `onDiscard`.
 */
export class TextRelay {
  readonly #handlers: TextHandlers;
  readonly #partials: Partials | undefined;
  /** Shared by the relays of one run: the last text that `onText` got. */
  readonly #latest: { text: string };
  #delivered = "";
  /** How much of `#delivered` a new attempt has repeated so far. Undefined once the attempt has gone beyond it. */
  #repeated: number | undefined;

  /** `previous` is the relay of the run's step before this one. */
  constructor(handlers: TextHandlers, previous?: TextRelay) {
    this.#handlers = handlers;
    this.#latest = previous ? previous.#latest : { text: "" };
    this.#partials = handlers.onPartial && new Partials(handlers.onPartial);
  }

  write(delta: string): void {
    if (this.#repeated !== undefined) {
      const notYetRepeated = this.#delivered.slice(this.#repeated);
      if (notYetRepeated.startsWith(delta)) {
        this.#repeated += delta.length;
        return;
      }
      delta = delta.startsWith(notYetRepeated) ? delta.slice(notYetRepeated.length) : this.#discard() + delta;
      this.#repeated = undefined;
    }
    // Two replies must not run together, as in "Let me look.It has shipped."
    const runsOn = !this.#delivered && /^\S\S/.test(this.#latest.text.slice(-1) + delta.charAt(0));
    if (runsOn && !this.#handlers.onDiscard) this.#send("\n");
    this.#delivered += delta;
    this.#send(delta);
    this.#partials?.show(this.#delivered);
  }

  /** The next `write` starts the text again. */
  restart(): void {
    if (this.#delivered) this.#repeated = 0;
  }

  /** Call when the attempt has ended with a whole reply. */
  end(): void {
    if (this.#repeated !== undefined && this.#repeated < this.#delivered.length) {
      this.#delivered = this.#discard();
      if (this.#delivered) this.#send(this.#delivered);
    }
    this.#partials?.show(this.#delivered, true);
  }

  /** Call when a whole reply has been rejected, such as for not fitting the schema. */
  takeBack(): void {
    if (this.#delivered) this.#discard();
  }

  /** Call when a typed answer has been repaired, so that the last value that `onPartial` gets is the repaired one. */
  showRepaired(json: Json): void {
    this.#partials?.show(JSON.stringify(json), true);
  }

  #send(text: string): void {
    if (text) this.#latest.text = text;
    this.#handlers.onText?.(text);
  }

  /** Takes back what was delivered, and returns the part of it that the current attempt has repeated. */
  #discard(): string {
    const delivered = this.#delivered;
    this.#delivered = "";
    this.#partials?.restart();
    const { onDiscard } = this.#handlers;
    if (onDiscard) onDiscard(delivered);
    else this.#send("\n");
    return delivered.slice(0, this.#repeated);
  }
}

/** Gives `onText` the agent's own text, once, by watching a history that grows. */
export class TextFollower {
  readonly #newRelay: () => TextRelay;
  #relay: TextRelay;
  /** The relay of the last finished reply. It is kept because feedback to the model can still take that reply back. */
  #previous: TextRelay | undefined;
  /** The index after the last reply that was delivered whole. */
  #done: number;
  #index: number;
  /** How much of the entry at `#index` was delivered. */
  #length = 0;

  constructor(from: number, handlers: TextHandlers) {
    this.#newRelay = () => new TextRelay(handlers, this.#previous);
    this.#relay = this.#newRelay();
    this.#done = this.#index = from;
  }

  /** `patches` are the changes since the last call. Without them, the history was replaced and may be shorter. */
  read(history: readonly HistoryEntry[], patches: readonly Patch[] | undefined): void {
    if (!patches) this.#restartAt(Math.min(this.#done, history.length));
    else if (this.#extend(patches)) return;
    for (let entry = history[this.#index]; entry && !opensTurn(entry); entry = history[this.#index]) {
      if (!isReply(entry)) {
        if (entry.type === "message" && entry.annotations?.discards) this.#previous?.takeBack();
        this.#restartAt(this.#index + 1);
        continue;
      }
      const text = textOf(entry.payload.content);
      const complete = entry.generation_status === "complete";
      // A hook may have rewritten the finished reply, so it is read again. The relay passes on only what differs.
      if (complete) this.#restartAt(this.#index);
      if (text.length > this.#length) this.#relay.write(text.slice(this.#length));
      this.#length = text.length;
      if (!complete) return;
      this.#relay.end();
      this.#previous = this.#relay;
      this.#relay = this.#newRelay();
      this.#done = this.#index + 1;
      this.#restartAt(this.#done);
    }
    const last = history[this.#done - 1];
    const repaired = last?.type === "message" ? last.annotations?.repaired : undefined;
    if (repaired !== undefined) this.#previous?.showRepaired(repaired);
  }

  /** A fast path for patches that only lengthen the open reply. Slicing the reply's text would copy all of it. */
  #extend(patches: readonly Patch[]): boolean {
    const path = `/history/${this.#index}/payload/content/0/text`;
    if (this.#length === 0 || !patches.every((patch) => patch.op === "append" && patch.path === path)) return false;
    for (const { value } of patches as (Patch & { op: "append" })[]) {
      this.#length += value.length;
      if (value) this.#relay.write(value);
    }
    return true;
  }

  #restartAt(index: number): void {
    this.#relay.restart();
    this.#index = index;
    this.#length = 0;
  }
}

/** Past `ALWAYS_READ_CHARS`, a text is parsed again only when it has grown by `LEAST_GROWTH`, to keep time linear. */
const ALWAYS_READ_CHARS = 2048;
const LEAST_GROWTH = 1 / 32;

/** Gives `onPartial` each new value of one growing text. */
class Partials {
  readonly #onPartial: (partial: Json) => void;
  #readLength = 0;
  #shown = "";

  constructor(onPartial: (partial: Json) => void) {
    this.#onPartial = onPartial;
  }

  show(text: string, isWhole = false): void {
    if (!isWhole && text.length > ALWAYS_READ_CHARS && text.length < this.#readLength * (1 + LEAST_GROWTH)) return;
    this.#readLength = text.length;
    const json = closedJson(text);
    const value = json === this.#shown ? undefined : parseJson(json);
    this.#shown = json;
    if (value !== undefined) this.#onPartial(value);
  }

  restart(): void {
    this.#readLength = 0;
    this.#shown = "";
  }
}

/** Where an object or an array begins: at the start of the text, or of a code fence. */
const OPENING = /^(?:\s*|(?:.*?\n)?```(?:json)?\s*)(?=[{[])/is;
/** The first half of a surrogate pair, written as it is or as an escape. */
const UNFINISHED_CHARACTER = /(?:\\ud[89ab][\da-f]{2}|[\ud800-\udbff])$/i;

/** The JSON in `text`, with open strings and brackets closed. It drops a key with no value, or an unfinished number. */
function closedJson(text: string): string {
  const start = OPENING.exec(text)?.[0].length;
  if (start === undefined) return "";
  const closers: string[] = [];
  let end = start;
  let isKeyNext = false;
  const closedAt = (json: string): string => json + closers.toReversed().join("");
  for (let at = start; at < text.length; at++) {
    const char = text.charAt(at);
    if (char === "{" || char === "[") {
      closers.push(char === "{" ? "}" : "]");
      isKeyNext = char === "{";
      end = at + 1;
    } else if (char === "}" || char === "]") {
      closers.pop();
      end = at + 1;
      if (closers.length === 0) break;
    } else if (char === ",") {
      isKeyNext = closers.at(-1) === "}";
      end = at;
    } else if (char === ":") isKeyNext = false;
    else if (char === '"') {
      at = endOfString(text, at + 1);
      if (text.charAt(at) === '"') end = isKeyNext ? end : at + 1;
      else if (isKeyNext) break;
      else return closedAt(`${withWholeCharacters(text.slice(start, at))}"`);
    }
  }
  return closedAt(text.slice(start, end));
}

/** The index of the closing quote, or else the index after the last character or escape that is whole. */
function endOfString(text: string, from: number): number {
  let at = from;
  while (at < text.length && text.charAt(at) !== '"') {
    const length = text.charAt(at) !== "\\" ? 1 : text.charAt(at + 1) === "u" ? 6 : 2;
    if (at + length > text.length) break;
    at += length;
  }
  return at;
}

function withWholeCharacters(json: string): string {
  return json.slice(0, json.length - (UNFINISHED_CHARACTER.exec(json.slice(-6))?.[0].length ?? 0));
}
