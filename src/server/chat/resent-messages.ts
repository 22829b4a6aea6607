/** Chat clients send their whole conversation with each request, files included, though the record has all but its end. */

import { fieldsOf, parseJson } from "../../support/json.js";

/** A message is an object in a list in the body. */
const MESSAGE_DEPTH = 3;
/** A smaller message is not worth parsing twice. */
const LARGE_CHARS = 1024;

/**
 * Takes a JSON body in pieces, and keeps only the id and role of each user's message that another message follows.
 * What is not valid JSON is kept, for the parser to refuse.
 */
export class ResentMessages {
  /** The characters that are held. */
  size = 0;
  #kept = "";
  /** The latest message, and what has come since. */
  #held = "";
  /** Where that message ends in `#held`, once it has, and while its list goes on. */
  #heldEnd = 0;
  #depth = 0;
  #isInList = false;
  #isInString = false;
  #isEscaped = false;

  add(piece: string): void {
    const marks = /["\\{}[\]]/g;
    let from = 0;
    marks.lastIndex = this.#isEscaped ? 1 : 0;
    if (piece) this.#isEscaped = false;
    for (let found = marks.exec(piece); found; found = marks.exec(piece)) {
      const { 0: mark, index } = found;
      if (mark === "\\") this.#isEscaped = ++marks.lastIndex > piece.length;
      else if (mark === '"') this.#isInString = !this.#isInString;
      else if (this.#isInString) continue;
      else if (mark === "{" || mark === "[") {
        if (++this.#depth === MESSAGE_DEPTH - 1) this.#isInList = mark === "[";
        if (this.#depth !== MESSAGE_DEPTH || !this.#isInList) continue;
        this.#passOn(this.#held + piece.slice(from, index));
        from = index;
      } else if (this.#depth-- <= MESSAGE_DEPTH) {
        const endsMessage = this.#depth === MESSAGE_DEPTH - 1 && this.#isInList;
        this.#heldEnd = endsMessage ? this.#held.length + index + 1 - from : 0;
      }
    }
    this.#held += piece.slice(from);
    this.size = this.#kept.length + this.#held.length;
  }

  text(): string {
    return this.#kept + this.#held;
  }

  #passOn(held: string): void {
    const end = this.#heldEnd;
    const { id, role } = fieldsOf(end > LARGE_CHARS ? parseJson(held.slice(0, end)) : undefined);
    this.#kept += role === "user" ? JSON.stringify({ id, role, parts: [] }) + held.slice(end) : held;
    this.#held = "";
    this.#heldEnd = 0;
  }
}
