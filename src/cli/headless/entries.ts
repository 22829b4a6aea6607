/** The record as the original's `json` and `streaming` formats print it. */
import type { CallItem, Item, ReplyItem, ThinkingItem, TurnItem, Usage, UserItem } from "../../index.js";
import { effectDetail, effectState } from "./effects.js";

/**
 * `--output json` prints one array of the whole session's entries, at the end. If the run stopped before any reply, it
 * prints only that run's, so that no wrapper takes an earlier answer for this one's. `--output streaming` prints a line
 * for each entry of this run, once it is complete.
 *
 * Every entry has `id`, `sessionId`, `turnId`, `inputEntryId`, `createdAt`, `updatedAt` and a `type`:
 *
 * | `type` | Is | Main fields |
 * |---|---|---|
 * | `message` | A prompt or a reply | `role`, `content`, `outcome` |
 * | `reasoning` | The model's thinking | `text` |
 * | `effect` | A tool call | `detail.toolName`, `detail.input`, `state.status`, `state.output`, `state.error` |
 * | `callback` | An approval that was asked for | `state.output.decision` |
 * | `checkpoint` | A compaction | `kind` |
 *
 * A reply's `outcome.type` is `discarded` if it was interrupted, or cut off and asked for again. A reply also has
 * `model`, `costUsd` and `usage`: `{ inputTokens, outputTokens, cachedInputTokens, totalTokens }`. They cover every
 * model call since the turn's previous message, so a finished turn's messages add up to its total.
 *
 * `--stream-deltas` adds lines of `{ "type": "delta", "sessionId", "turnId", "text" }`, each with the text that has
 * arrived since the last. If a retry then answers differently, a line of type `discard` gives the text to take back.
 *
 * Unlike in Mistral's own `vibe`, hooks print no `notice` entries, and an edit's entry has no line numbers or previous
 * content.
 *
 * @reference JSON output
 */
export type Entry = { id: string; turnId: string; type: string; [field: string]: unknown };

const SOURCES = { steering: "turn_steer", feedback: "harness", system: "harness" };
const COMMITTED = { type: "committed" };

/** Follows the items of one session as they grow. */
export class EntryReader {
  readonly #sessionId: string;
  /** The position of the first item that has not been read. */
  #next = 0;
  #turnId = "";
  #inputEntryId: string | null = null;
  /** When the last entry ended, for an item that has no time of its own. */
  #time = 0;
  /** The usage of model calls that no printed message has included yet. */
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
    if (item.type === "turn") {
      this.#turnId = item.id;
      this.#inputEntryId = null;
      this.#uncounted = [];
    }
    // A turn's `endedAt` is when the whole turn ended, not its first message.
    const message = { ...item, endedAt: undefined };
    const printed = this.#entry("user", "message", message, {
      role: "user",
      content: item.content.map((block) => (block.type === "image" ? { type: "image", url: block.image_url } : block)),
      source: item.type === "user" && item.source ? SOURCES[item.source] : "turn_start",
      userDisplayContent: null,
      outcome: null,
    });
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
    // A reply that has only calls prints no message, so its usage is added to the next message's.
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

/** Whether the model call ran to its end. Usage alone does not show that: an interrupted call has an estimate. */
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
