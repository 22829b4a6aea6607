/**
 * A reply's text and thinking as they stream. A server without the right parsers for its model leaves the model's own
 * markup for thinking and for tool calls in the text, so that is taken out here.
 */
import { asText, isObject, parseModelJson } from "../support/json.js";
import { ModelError, type ModelRequest, type ReplySink, type ToolCall, type ToolDeclaration } from "./model.js";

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
const CALL_OPENERS = ["[TOOL_CALLS]", "<tool_call>", "<function=", "<|python_tag|>", "<｜tool▁calls▁begin｜>"];
/** An opener that is followed by a call, and not by prose about it. */
const CALL_START =
  /^(?:(?:\[TOOL_CALLS\]|<tool_call>|<\|python_tag\|>)\s*(?:$|[[{<]|[\w.-]+\s*(?:$|[[{<(]))|<function=|<｜tool)/;

export class ReplyText {
  text = "";
  thinking = "";
  readonly #sink: ReplySink;
  readonly #tools: readonly ToolDeclaration[];
  /** At the `start`, text is held back until it is clear whether it opens markup. */
  #state: "start" | "thinking" | "calls" | "answer" = "start";
  #held = "";
  /** The thinking block that the text opened, if any, and where in `thinking` it starts. */
  #block: { opener: string; closer: string; from: number } | undefined;

  constructor(sink: ReplySink, { tools, toolChoice }: Pick<ModelRequest, "tools" | "toolChoice">) {
    this.#sink = sink;
    this.#tools = toolChoice === "none" ? [] : tools;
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
    const mayHoldCalls = parsed.length === 0 && !cutOff && this.#tools.length > 0;
    const markup = this.#held.trim();
    if (mayHoldCalls && this.#state === "calls" && CALL_START.test(markup) && !endsInProse(markup)) {
      const calls = callsIn(markup, this.#tools);
      if (!calls) throw unparsedCall();
      return calls;
    }
    this.#answer(this.#held);
    if (!this.thinking) this.#takeOutUnopenedThinking();
    // A call that follows prose may be only a quotation, so it must not run. But the model may have meant it, so the
    // text is not accepted as an answer either.
    if (mayHoldCalls && endsInCall(this.text, this.#tools)) throw unparsedCall();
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
    const openers = this.#tools.length > 0 ? [...tags, ...CALL_OPENERS] : tags;
    const opener = openers.find((each) => start.startsWith(each));
    const closer = THINKING_TAGS.get(opener ?? "");
    if (opener && closer) {
      this.#block = { opener, closer, from: this.thinking.length };
      this.#state = "thinking";
      this.#held = start.slice(opener.length);
      this.#readThinking();
    } else if (opener) this.#state = "calls";
    else if (!openers.some((each) => each.startsWith(start))) {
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

function endsInProse(markup: string): boolean {
  return /<\/(tool_call|function)>/.test(markup) && !/[>}\]]$/.test(markup);
}

function endsInCall(text: string, tools: readonly ToolDeclaration[]): boolean {
  const start = Math.max(text.lastIndexOf("[TOOL_CALLS]"), text.lastIndexOf("<tool_call>"));
  // A server that hides special tokens leaves only `name{...}` of a Mistral model's call.
  if (start < 0 && !/^\s*[\w-]+(?:\[ARGS\])?\{/.test(text)) return false;
  const calls = callsIn(start < 0 ? `[TOOL_CALLS]${text.trim()}` : text.slice(start).trim(), tools);
  // An example has whitespace before it. Markup that has none was meant as a call, even if it names an unknown tool.
  const followsProseDirectly = /\S/.test(text.charAt(start - 1));
  return Boolean(calls?.some((call) => followsProseDirectly || tools.some(({ name }) => name === call.name)));
}

/** The calls in `markup`, if all of it reads as calls. */
function callsIn(markup: string, tools: readonly ToolDeclaration[]): ToolCall[] | undefined {
  const opener = CALL_OPENERS.find((each) => markup.startsWith(each)) as string;
  const calls = markup
    .split(opener)
    .slice(1)
    .flatMap((piece): unknown => {
      const body = (opener === "<function=" ? opener + piece : piece)
        .trim()
        .replace(/<\/tool_call>$/, "")
        .trim();
      return parseModelJson(body) ?? namedCall(body) ?? taggedCall(body, tools);
    })
    .map((call) => {
      if (!isObject(call) || typeof call.name !== "string") return undefined;
      const { name, id: _id, type: _type, arguments: given, parameters, ...strays } = call;
      const args = given ?? parameters ?? {};
      const input = typeof args === "string" ? parseModelJson(args) : args;
      if (!isObject(input) || Object.keys(strays).length > 0) return undefined;
      return { id: "", name, arguments: asText(args) };
    });
  return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
}

/** Mistral's `name[ARGS]{...}`, whose `[ARGS]` a server may have stripped, and Llama's `<function=name>{...}`. */
function namedCall(body: string): object | undefined {
  const match =
    /^([\w-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(\{.*)$/s.exec(body) ??
    /^<function=([\w-]+)>\s*(\{.*)<\/function>$/s.exec(body);
  return match ? { name: match[1], arguments: match[2] } : undefined;
}

/** Qwen's `<function=name><parameter=key>value</parameter></function>`. Only the schema tells "1" from 1. */
function taggedCall(body: string, tools: readonly ToolDeclaration[]): object | undefined {
  const [, name, inside = ""] = /^<function=([\w-]+)>(.*)<\/function>$/s.exec(body) ?? [];
  const fields = inside.split("</parameter>");
  if (!name || fields.pop()?.trim()) return undefined;
  const properties = tools.find((tool) => tool.name === name)?.parameters.properties;
  const entries: [string, unknown][] = [];
  for (const field of fields) {
    const [, key, value = ""] = /^\s*<parameter=([\w-]+)>\n?(.*?)\n?$/s.exec(field) ?? [];
    if (!key) return undefined;
    const schema = isObject(properties) ? properties[key] : undefined;
    const isText = isObject(schema) && [schema.type].flat().includes("string");
    entries.push([key, isText ? value : (parseModelJson(value) ?? value)]);
  }
  return { name, arguments: Object.fromEntries(entries) };
}
