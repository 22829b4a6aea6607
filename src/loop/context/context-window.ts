import type { ModelError, ModelMessage, ModelRequest } from "../../models/model.js";
import { isNote, type NoteContents } from "../../protocol/notes.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { roughChars } from "../../session/session-size.js";
import { RecentReads } from "../../stores/recent-reads.js";
import { memoized } from "../../support/json.js";
import type { Setup } from "../setup.js";
import { estimateTokens, type ResultStyle, Transcript, tokensOf } from "./transcript.js";

export type Compaction = NonNullable<NoteContents["compaction"]>;

const THRESHOLD_SHARE = 0.8;
/** Sizes the summariser's pieces when nothing tells the window. */
const ASSUMED_THRESHOLD = 100_000;

/** The history, and the request that a model has encoded from it. Tokens are no measure: an image has few. */
const KEPT_BYTES_PER_CHAR = 3;

type Left = Pick<ContextWindow, "identity"> & {
  history: readonly HistoryEntry[];
  setup: Setup;
  transcript: Transcript;
};

/**
 * What closed windows have left, so that a session that is opened for each turn is not worded and encoded again each
 * time. It is by the session's id, and then by its first entry, so it lasts no longer than its store keeps that.
 */
const leftBehind = new RecentReads<WeakMap<HistoryEntry, Left>>();

/** What the model sees of a history, and how near that is to filling its window. */
export class ContextWindow {
  /** A model keeps what it has encoded by this object. */
  readonly identity: { readonly id: string };
  readonly style: ResultStyle & { readonly setup: Setup };
  /** The first entry as the store gave it. */
  readonly #first: HistoryEntry | undefined;
  #left: Left | undefined;
  readonly #history: readonly HistoryEntry[];
  #transcript: Transcript | undefined;
  #promptTokens = 0;
  /** Learned from the provider's refusals. */
  #size = Number.POSITIVE_INFINITY;
  /** After an attempt that failed or freed too little, the next waits until the context has grown to this. */
  #retryAt = 0;

  constructor(id: string, history: readonly HistoryEntry[], style: ContextWindow["style"]) {
    this.#history = history;
    this.style = style;
    this.#first = history[0];
    const left = this.#first && leftBehind.take(id)?.get(this.#first);
    this.#left = left && isSameHistory(left.history, history) ? left : undefined;
    this.identity = this.#left?.identity ?? { id };
  }

  close(): void {
    const [first, transcript] = [this.#first, this.#transcript];
    if (!first || !transcript) return;
    const { setup, maxChars, mayExpire } = this.style;
    const left = { identity: this.identity, history: this.#history.slice(), setup, transcript };
    leftBehind.keep(this.identity.id, new WeakMap([[first, left]]), roughChars(left.history) * KEPT_BYTES_PER_CHAR);
    // The transcript must not keep the closed conversation in memory.
    transcript.style = { maxChars, mayExpire, toolNamed: noTool };
    this.forget();
  }

  messages(): readonly ModelMessage[] {
    return this.#current().messages;
  }

  /** Whether the model is sent less than the whole of some result. */
  hasLeftOut(): boolean {
    return this.#current().hasLeftOut;
  }

  /** The provider's last count plus an estimate of what came after it. */
  tokens(): number {
    const { reportedTokens, estimatedTokens } = this.#current();
    return (reportedTokens || this.#promptTokens) + estimatedTokens;
  }

  threshold(setup: Setup): number {
    return this.#knownThreshold(setup) ?? ASSUMED_THRESHOLD;
  }

  isFull(setup: Setup, { instructions, tools }: Pick<ModelRequest, "instructions" | "tools">): boolean {
    const threshold = setup.compaction.automatic ? this.#knownThreshold(setup) : undefined;

    if (!this.#current().reportedTokens) this.#promptTokens = estimateTokens(instructions) + tokensOfTools(tools);
    return threshold !== undefined && this.tokens() > Math.max(threshold, this.#retryAt);
  }

  noteAttempt(setup: Setup): void {
    this.#retryAt = this.tokens() + this.threshold(setup) / 10;
  }

  noteOverflow({ contextWindow }: ModelError): void {
    this.#size = contextWindow ?? Math.min(this.#size, this.tokens());
  }

  /** Call after the history has changed other than by growing, or has been compacted. */
  forget(): void {
    this.#transcript = this.#left = undefined;
    this.#retryAt = 0;
  }

  /** Call when the model changes. */
  forgetSize(): void {
    this.#size = Number.POSITIVE_INFINITY;
  }

  #knownThreshold({ compaction, models }: Setup): number | undefined {
    const never = Number.POSITIVE_INFINITY;
    const chosen = compaction.threshold ?? (models[0]?.contextWindow ?? never) * THRESHOLD_SHARE;
    const threshold = Math.min(chosen, this.#size * THRESHOLD_SHARE);
    return threshold === never ? undefined : threshold;
  }

  #current(): Transcript {
    this.#transcript ??= this.#start();
    this.#transcript.update(this.#history);
    return this.#transcript;
  }

  #start(): Transcript {
    const left = this.#left;
    this.#left = undefined;
    if (left?.setup === this.style.setup) return Object.assign(left.transcript, { style: this.style });
    const at = this.#history.findLastIndex(isCompaction);
    const compaction = latestCompaction(this.#history);
    // Counts that the provider gave before the compaction describe a context that is gone.
    const transcript = new Transcript(this.style, compaction?.keep_from, at + 1);
    if (compaction) {
      const text = `The earlier part of this conversation was summarised. Carry on from it.\n\n${compaction.verbatim}\n\n## Summary\n${compaction.summary}`;
      transcript.push({ role: "user", content: [{ type: "text", text }] });
    }
    return transcript;
  }
}

function noTool(): undefined {}

/** A store gives the same objects again, but for those that it has had to read. */
function isSameHistory(a: readonly HistoryEntry[], b: readonly HistoryEntry[]): boolean {
  return (
    a.length === b.length && a.every((entry, at) => entry === b[at] || JSON.stringify(entry) === JSON.stringify(b[at]))
  );
}

function isCompaction(entry: HistoryEntry): boolean {
  return isNote(entry, "compaction") && entry.payload.content !== null;
}

export function latestCompaction(history: readonly HistoryEntry[]): Compaction | undefined {
  const entry = history.findLast(isCompaction);
  return (isNote(entry, "compaction") && entry.payload.content) || undefined;
}

/** An estimate of a whole request that errs on the high side. */
export function requestTokens({ instructions, tools, messages, outputSchema }: ModelRequest): number {
  const fixed = estimateTokens(instructions + JSON.stringify(outputSchema ?? "")) + tokensOfTools(tools);
  return messages.reduce((sum, message) => sum + tokensOf(message), fixed);
}

const tokensOfTools = memoized((tools: ModelRequest["tools"]) => estimateTokens(JSON.stringify(tools)));
