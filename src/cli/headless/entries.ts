/** The record as the original's `json` and `streaming` formats print it. */
import type { CallItem, Item, ReplyItem, ThinkingItem, TurnItem, Usage, UserItem } from "../../index.js";
import { effectDetail, effectState } from "./effects.js";

export type Entry = { id: string; turnId: string; type: string; [field: string]: unknown };

const SOURCES = { steering: "turn_steer", feedback: "harness", system: "harness" };
const COMMITTED = { type: "committed" };

/** Follows the items of one session as they grow. */
export class EntryReader {
  readonly #sessionId: string;
  #next = 0;
  #turnId = "";
  #inputEntryId: string | null = null;
  #time = 0;
  /** The usage that no printed entry has carried yet. */
  #uncounted: Usage[] = [];

  constructor(sessionId: string) {
    this.#sessionId = sessionId;
  }

  /** The entries for the items that are done since the last call, in the record's order. */
  read(items: readonly Item[]): Entry[] {
    const entries: Entry[] = [];
    for (let item = items[this.#next]; item?.done; item = items[++this.#next]) {
      if (item.usage) this.#uncounted.push(item.usage);
      if (item.type === "call") entries.push(...this.#call(item));
      else if (item.type === "reply") entries.push(...this.#reply(item, items[this.#next + 1]));
      else if (item.type === "thinking") entries.push(...this.#thoughts(item));
      else if (item.type === "turn" || item.type === "user") {
        if (!asksAgain(items[this.#next - 1], item)) entries.push(this.#user(item));
      } else if (item.type === "note" && item.kind === "compaction") {
        const fields = { kind: "compaction", message: "Context compacted", details: null };
        entries.push(this.#entry("checkpoint", "checkpoint", item, fields));
      }
    }
    return entries;
  }

  #user(item: TurnItem | UserItem): Entry {
    if (item.type === "turn") [this.#turnId, this.#inputEntryId, this.#uncounted] = [item.id, null, []];
    // A turn's `endedAt` is not its message's.
    const printed = this.#entry(
      "user",
      "message",
      { ...item, endedAt: undefined },
      {
        role: "user",
        content: item.content.map((block) =>
          block.type === "image" ? { type: "image", url: block.image_url } : block,
        ),
        source: item.type === "user" && item.source ? SOURCES[item.source] : "turn_start",
        userDisplayContent: null,
        outcome: null,
      },
    );
    if (item.type === "turn") this.#inputEntryId = printed.id;
    return printed;
  }

  #thoughts(item: ReplyItem | ThinkingItem): Entry[] {
    return item.content.flatMap((block) =>
      block.type === "thinking" && block.thinking
        ? this.#entry("reasoning", "reasoning", item, { text: block.thinking, summary: [], outcome: COMMITTED })
        : [],
    );
  }

  #reply(item: ReplyItem, next: Item | undefined): Entry[] {
    const thoughts = this.#thoughts(item);
    // A step with calls alone prints no message, so its usage joins that of the next one.
    if (!item.text && next?.type === "call") return thoughts;
    const usages = this.#uncounted.splice(0);
    const sum = (field: keyof Usage): number => usages.reduce((total, usage) => total + (usage[field] ?? 0), 0);
    const cause = isFinishedReply(item) ? asksAgain(item, next) && "retry" : "interrupt";
    const message = this.#entry("assistant", "message", item, {
      role: "assistant",
      content: [{ type: "text", text: item.text }],
      source: "harness",
      userDisplayContent: null,
      outcome: cause ? { type: "discarded", cause } : COMMITTED,
      model: item.usage?.model ?? null,
      usage: {
        inputTokens: sum("input_tokens"),
        outputTokens: sum("output_tokens"),
        cachedInputTokens: sum("cache_read_tokens"),
        totalTokens: sum("total_tokens"),
      },
      costUsd: usages.some(({ cost_usd }) => cost_usd === null) ? null : sum("cost_usd"),
    });
    return [...thoughts, message];
  }

  #call(call: CallItem): Entry[] {
    const [decision] = call.items.flatMap((item) => (item.type === "question" && item.decision) || []);
    const detail = effectDetail(call);
    const state = effectState(call, detail, decision !== undefined);
    const effect = this.#entry("effect", "effect", call, { title: detail.toolName, detail, state });
    if (!decision) return [effect];

    const callback = this.#entry("approval", "callback", call, {
      relatedEntryId: effect.id,
      title: `Approve ${detail.toolName}`,
      detail: { kind: "approval", effect: detail, relatedEntryId: effect.id },
      state: {
        status: "answered",
        output: { type: "approval", decision: { type: decision === "allow" ? "approve" : "deny" }, feedback: null },
      },
    });
    return [{ ...callback, callbackId: callback.id }, effect];
  }

  #entry(prefix: string, type: string, { index, startedAt, endedAt }: Item, fields: object): Entry {
    const createdAt = startedAt ?? this.#time;
    this.#time = endedAt ?? createdAt;
    return {
      id: `${prefix}-${this.#turnId}-${index}`,
      sessionId: this.#sessionId,
      turnId: this.#turnId,
      inputEntryId: this.#inputEntryId,
      createdAt,
      updatedAt: this.#time,
      generationStatus: "completed",
      relatedEntryId: null,
      type,
      ...fields,
    };
  }
}

/** Whether a model call came to its end. One that was interrupted has usage too, as an estimate. */
export function isFinishedReply({ usage, finishReason }: ReplyItem): boolean {
  return usage !== undefined && finishReason !== "interrupted";
}

/**
 * Whether `next` asks the model to repeat a reply that the output limit cut off. The original does not print that
 * message.
 */
function asksAgain(reply: Item | undefined, next: Item | undefined): boolean {
  return (
    reply?.type === "reply" && reply.finishReason === "length" && next?.type === "user" && next.source === "feedback"
  );
}
