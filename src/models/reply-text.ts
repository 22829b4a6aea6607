/**
 * A reply's text and thinking as they stream. A server without the right parsers for its model leaves the model's own
 * markup for thinking and for tool calls in the text, so that is taken out here.
 */
import { CALL_OPENERS, callsIn, holdsCall, type Offer, opensCall } from "./call-markup.js";
import { ModelError, type ModelRequest, type ReplySink, type ToolCall } from "./model.js";

const THINKING_TAGS = new Map([
  ["<think>", "</think>"],
  ["<thinking>", "</thinking>"],
  ["<thought>", "</thought>"],
  ["<seed:think>", "</seed:think>"],
  ["◁think▷", "◁/think▷"],
  ["[THINK]", "[/THINK]"],
]);
/** Ends thinking that has no opening tag, because the chat template put that in the prompt. */
const LONE_CLOSER = /^<\/think>[^\S\n]*(?:\n|$)/m;
/** How many characters it takes to tell a call from a sentence that starts with its opener. */
const CALL_START_CHARS = 100;

export class ReplyText {
  text = "";
  thinking = "";
  readonly #sink: ReplySink;
  readonly #offer: Offer;
  /** At the `start`, text is held back until it is clear whether it opens markup. */
  #state: "start" | "thinking" | "calls" | "answer" = "start";
  #held = "";
  /** The thinking block that the text opened, if any, and where in `thinking` it starts. */
  #block: { opener: string; closer: string; from: number } | undefined;

  constructor(sink: ReplySink, { tools, toolChoice, outputSchema }: ModelRequest) {
    this.#sink = sink;
    this.#offer = { tools: toolChoice === "none" ? [] : tools, outputSchema };
  }

  say(delta: string): void {
    if (this.#state === "answer") {
      this.#answer(delta);
      return;
    }
    this.#held += delta;
    if (this.#state === "thinking") this.#readThinking();
    else if (this.#state === "start" && delta.trim()) this.#readStart();
  }

  think(delta: string): void {
    if (delta === "") return;
    this.thinking += delta;
    this.#sink.thinking(delta);
  }

  /** Ends the text. Returns the reply's calls: those that the server parsed, or else those that the text spelt out. */
  finish(parsed: ToolCall[], cutOff: boolean): ToolCall[] {
    if (this.#state === "thinking" && parsed.length > 0) {
      // Some models go from thinking straight to a call.
      this.think(this.#held);
      this.#held = "";
    } else if (this.#state === "thinking" && this.#block) {
      // A block that never closed may hold the answer, so it is given back as it was written.
      this.#held = this.#block.opener + this.thinking.slice(this.#block.from) + this.#held;
      this.thinking = this.thinking.slice(0, this.#block.from);
    }
    const mayHoldCalls = parsed.length === 0 && !cutOff && this.#offer.tools.length > 0;
    const markup = this.#held.trim();
    if (mayHoldCalls && opensCall(markup)) {
      const calls = callsIn(markup, this.#offer.tools);
      if (calls) return calls;
      if (holdsCall(markup, this.#offer)) throw unparsedCall();
    }
    this.#answer(this.#held);
    if (!this.thinking) this.#takeOutUnopenedThinking();
    // Any other call may be only an example, so it must not run. But the model may have meant it, so the text is not
    // accepted as an answer either. If there is no text, the server may have taken the call for thinking.
    if (mayHoldCalls && holdsCall(this.text.trim() || this.thinking.trim(), this.#offer)) throw unparsedCall();
    return parsed;
  }

  /**
   * Moves thinking that had no opening tag out of the text. It was streamed as text, since only its closing tag shows
   * what it is.
   */
  #takeOutUnopenedThinking(): void {
    const closer = LONE_CLOSER.exec(this.text);
    if (!closer) return;
    const before = this.text.slice(0, closer.index);
    const isQuoted = before.includes("<think>") || before.split("```").length % 2 === 0;
    if (isQuoted) return;
    this.thinking = before.trim();
    this.text = this.text.slice(closer.index + closer[0].length).trimStart();
  }

  #readStart(): void {
    const start = this.#held.trimStart();
    const tags = this.#block ? [] : [...THINKING_TAGS.keys()];
    const openers = this.#offer.tools.length > 0 ? [...tags, ...CALL_OPENERS] : tags;
    const opener = openers.find((each) => start.startsWith(each));
    const closer = THINKING_TAGS.get(opener ?? "");
    if (opener && closer) {
      this.#block = { opener, closer, from: this.thinking.length };
      this.#state = "thinking";
      this.#held = start.slice(opener.length);
      this.#readThinking();
    } else if (opener && opensCall(start)) {
      if (start.length > CALL_START_CHARS) this.#state = "calls";
    } else if (!openers.some((each) => each.startsWith(start))) {
      this.#state = "answer";
      this.#answer(this.#block ? start : this.#held);
      this.#held = "";
    }
  }

  #readThinking(): void {
    const held = this.#held;
    const closer = this.#block?.closer as string;
    const end = held.indexOf(closer);
    if (end >= 0) {
      this.think(held.slice(0, end));
      this.#state = "start";
      this.#held = "";
      this.say(held.slice(end + closer.length).trimStart());
      return;
    }
    // The closing tag may come in pieces.
    const last = held.lastIndexOf(closer.charAt(0));
    const sure = last >= 0 && closer.startsWith(held.slice(last)) ? last : held.length;
    this.think(held.slice(0, sure));
    this.#held = held.slice(sure);
  }

  #answer(delta: string): void {
    if (delta === "") return;
    this.text += delta;
    this.#sink.text(delta);
  }
}

function unparsedCall(): ModelError {
  return new ModelError(
    "provider_error",
    "The model wrote a tool call as text, and the server's tool parser did not read it. Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser, or llama.cpp with --jinja and a chat template for tools.",
  );
}
