import type { ModelError, ModelMessage, ModelRequest } from "../../models/model.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { isSummary } from "../../protocol/record.js";
import { roughChars } from "../../session/session-size.js";
import { RecentReads } from "../../stores/recent-reads.js";
import { memoized } from "../../support/json.js";
import type { Setup } from "../setup.js";
import { estimateTokens, type ResultStyle, Transcript, tokensOf } from "./transcript.js";

const THRESHOLD_SHARE = 0.8;
/** The threshold that the summariser assumes when the size of the model's window is unknown. */
const ASSUMED_THRESHOLD = 100_000;

/** The memory that a closed window takes for each character of its history, with the model's encoded request. */
const KEPT_BYTES_PER_CHAR = 3;

type ClosedWindow = Pick<ContextWindow, "identity"> & {
  history: readonly HistoryEntry[];
  setup: Setup;
  transcript: Transcript;
};

/**
 * The messages of recently closed sessions, so that a session that is opened for each turn does not build and encode
 * them again. They are kept by session id, and weakly by the first entry, so they go when the store drops that entry.
 */
const closedWindows = new RecentReads<WeakMap<HistoryEntry, ClosedWindow>>();

/** What the model sees of a history, and how near that is to filling its window. */
export class ContextWindow {
  /** Given to a model as `request.conversation`. The model caches its encoded messages under this object. */
  readonly identity: { readonly id: string };
  readonly style: ResultStyle & { readonly setup: Setup };
  /** The first entry as the store gave it. */
  readonly #first: HistoryEntry | undefined;
  #previous: ClosedWindow | undefined;
  readonly #history: readonly HistoryEntry[];
  #transcript: Transcript | undefined;
  #promptTokens = 0;
  /** The size of the window, as learned from the provider's overflow errors. */
  #size = Number.POSITIVE_INFINITY;
  /** After a compaction that failed or freed too little, the next waits until the context has this many tokens. */
  #retryAt = 0;

  constructor(id: string, history: readonly HistoryEntry[], style: ContextWindow["style"]) {
    this.#history = history;
    this.style = style;
    this.#first = history[0];
    const previous = this.#first && closedWindows.take(id)?.get(this.#first);
    this.#previous = previous && isSameHistory(previous.history, history) ? previous : undefined;
    this.identity = this.#previous?.identity ?? { id };
  }

  close(): void {
    const [first, transcript] = [this.#first, this.#transcript];
    if (!first || !transcript) return;
    const { setup, maxChars, mayExpire } = this.style;
    const kept = new WeakMap([[first, { identity: this.identity, history: this.#history.slice(), setup, transcript }]]);
    closedWindows.keep(this.identity.id, kept, roughChars(this.#history) * KEPT_BYTES_PER_CHAR);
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
    this.#transcript = this.#previous = undefined;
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
    const previous = this.#previous;
    this.#previous = undefined;
    if (previous?.setup === this.style.setup) return Object.assign(previous.transcript, { style: this.style });
    const at = this.#history.findLastIndex(isSummary);
    const compaction = this.#history.findLast(isSummary)?.payload.content;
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

/** A store gives the same entry objects again, except for those that it has had to read anew. */
function isSameHistory(a: readonly HistoryEntry[], b: readonly HistoryEntry[]): boolean {
  return (
    a.length === b.length && a.every((entry, at) => entry === b[at] || JSON.stringify(entry) === JSON.stringify(b[at]))
  );
}

/** An estimate of a whole request that errs on the high side. */
export function requestTokens({ instructions, tools, messages, outputSchema }: ModelRequest): number {
  const fixed = estimateTokens(instructions + JSON.stringify(outputSchema ?? "")) + tokensOfTools(tools);
  return messages.reduce((sum, message) => sum + tokensOf(message), fixed);
}

const tokensOfTools = memoized((tools: ModelRequest["tools"]) => estimateTokens(JSON.stringify(tools)));
