import { memoized } from "../support/json.js";
import type { ModelMessage, ModelRequest, ToolDeclaration } from "./model.js";
import { nextRound, type Shaping, shapeRound, startsRound, wellFormed } from "./wire-messages.js";

/** Room for a few steps, so that a short conversation's bytes are never copied. */
const FIRST_BYTES = 16_384;

/**
 * One conversation's request, up to the end of its last message. A step encodes only what is new.
 * Bytes that were handed out never change, since a socket may still be sending them.
 */
export class RequestBody {
  readonly #opening: string;
  readonly #shaping: Shaping;
  #instructions: string | undefined;
  #tools: string | undefined;
  #bytes = Buffer.alloc(0);
  #length = 0;
  readonly #messages: ModelMessage[] = [];
  /** Where each round ends, in messages and in bytes. */
  readonly #rounds: { end: number; length: number }[] = [];

  /** `opening` is a JSON object without its closing brace. */
  constructor(opening: string, shaping: Shaping) {
    this.#opening = wellFormed(opening);
    this.#shaping = shaping;
  }

  encode({ instructions, tools, messages }: ModelRequest): Buffer {
    this.#rewind(instructions, toolsField(tools), messages);
    let start = this.#messages.length;
    if (this.#rounds.length === 0) {
      const system = instructions ? `${JSON.stringify({ role: "system", content: instructions })},` : "";
      for (const part of [this.#opening, this.#tools ?? "", `,"messages":[${wellFormed(system)}`]) this.#write(part);
      start = this.#addRound(messages, 0, 0);
    }
    while (start < messages.length) {
      this.#write(",");
      start = this.#addRound(messages, start, start + 1);
    }
    return this.#bytes.subarray(0, this.#length);
  }

  /** Drops the rounds that the new request does not share. */
  #rewind(instructions: string, tools: string, messages: readonly ModelMessage[]): void {
    let shared = instructions === this.#instructions && tools === this.#tools ? 0 : -1;
    while (shared >= 0 && shared < this.#messages.length && messages[shared] === this.#messages[shared]) shared++;
    this.#instructions = instructions;
    this.#tools = tools;

    const kept = this.#rounds.findLastIndex(
      ({ end }) => end <= shared && (end === messages.length || startsRound(messages[end])),
    );
    if (kept === this.#rounds.length - 1) return;
    const { end = 0, length = 0 } = this.#rounds[kept] ?? {};
    this.#rounds.length = kept + 1;
    this.#messages.length = end;
    this.#length = length;
    // This leaves no spare room, so the next write copies to a new buffer and does not overwrite bytes that were handed
    // out.
    this.#bytes = this.#bytes.subarray(0, length);
  }

  #addRound(messages: readonly ModelMessage[], start: number, from: number): number {
    const end = nextRound(messages, from);
    this.#write(wellFormed(JSON.stringify(shapeRound(messages, start, end, this.#shaping)).slice(1, -1)));
    for (let index = start; index < end; index++) this.#messages.push(messages[index] as ModelMessage);
    this.#rounds.push({ end, length: this.#length });
    return end;
  }

  #write(text: string): void {
    const needed = this.#length + Buffer.byteLength(text);
    if (needed > this.#bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(needed + this.#length, FIRST_BYTES));
      this.#bytes.copy(grown, 0, 0, this.#length);
      this.#bytes = grown;
    }
    this.#length += this.#bytes.write(text, this.#length);
  }
}

const toolsField = memoized((tools: readonly ToolDeclaration[]): string => {
  const functions = tools.map(({ name, description, parameters }) => ({
    type: "function",
    function: { name, description, parameters },
  }));
  return tools.length === 0 ? "" : wellFormed(`,"tools":${JSON.stringify(functions)}`);
});
