import { type TextBlock, textOf } from "../protocol/record.js";
import { isObject, parseJson } from "../support/json.js";
import { inert } from "../support/text.js";
import type { ReplyMetadata, VibeCliOptions, VibeCliReply } from "./options.js";

type Line = Partial<Pick<ReplyMetadata, "sessionId" | "model" | "usage" | "costUsd">> & {
  type?: string;
  role?: string;
  text?: string;
  content?: TextBlock[];
  outcome?: { type: string } | null;
};

/** Gathers the reply from the lines of `--output streaming`. */
export class RunReader {
  sessionId: string | undefined;
  readonly #options: VibeCliOptions;
  readonly #messages: Line[] = [];
  #answer: Line | undefined;
  #toolCalls = 0;
  #streamed = false;
  /** What goes before the next streamed text: a blank line, once a message has ended. */
  #separator = "";

  constructor(options: VibeCliOptions) {
    this.#options = options;
  }

  read(text: string): void {
    const parsed = parseJson(text);
    // A launcher may print a banner first.
    if (!isObject(parsed)) return;
    const line: Line = parsed;
    this.sessionId ??= line.sessionId;
    if (line.type === "delta") {
      this.#streamed = true;
      this.#deliver(line.text ?? "");
    } else if (line.type === "discard") this.#options.onDiscard?.(line.text ?? "");
    else if (line.type === "effect") {
      this.#toolCalls++;
      // Text that came before a tool call was not the final answer.
      this.#answer = undefined;
    } else if (line.type === "message" && line.role === "assistant") {
      // A discarded reply is paid for too.
      this.#messages.push(line);
      if (line.outcome?.type === "discarded") return;
      this.#answer = line;
      if (!this.#streamed) this.#deliver(textOf(line.content ?? []));
      this.#separator = "\n\n";
    }
  }

  reply(): VibeCliReply | undefined {
    const content = textOf(this.#answer?.content ?? []);
    if (!content.trim() || !this.sessionId) return undefined;
    const sum = (figure: (message: Line) => number | undefined | null): number =>
      this.#messages.reduce((total, message) => total + (figure(message) ?? 0), 0);
    const usage = {
      inputTokens: sum(({ usage }) => usage?.inputTokens),
      outputTokens: sum(({ usage }) => usage?.outputTokens),
      cachedInputTokens: sum(({ usage }) => usage?.cachedInputTokens),
      totalTokens: sum(({ usage }) => usage?.totalTokens),
    };
    const metadata = {
      sessionId: this.sessionId,
      model: this.#answer?.model ?? this.#options.model ?? null,
      usage: this.#answer?.usage ? usage : null,
      costUsd: this.#messages.every(({ costUsd }) => typeof costUsd === "number")
        ? sum(({ costUsd }) => costUsd)
        : null,
      toolCalls: this.#toolCalls,
      streamed: this.#streamed,
    };
    return { role: "assistant", content, metadata };
  }

  #deliver(text: string): void {
    const { stream } = this.#options;
    if (typeof stream === "function") stream(this.#separator + text);
    else if (stream) process.stdout.write(this.#separator + inert(text));
    this.#separator = "";
  }
}
