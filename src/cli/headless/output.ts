/** What `vibe -p` prints, in each of its formats. Nothing else writes to standard output. */
import {
  RecordView,
  type ReplyItem,
  type RunOptions,
  type Session,
  stepsOf,
  type TextBlock,
  type TurnState,
  textOf,
  type ViewEvent,
} from "../../index.js";
import { inert } from "../../support/text.js";
import { LiveHistory } from "../live-history.js";
import { writeOutput } from "../problems.js";
import { EntryReader, isFinishedReply } from "./entries.js";

/** The replies of the latest turn, one for each model call that ran to its end. */
export function repliesOfRun({ history }: TurnState): ReplyItem[] {
  return stepsOf(new RecordView(history).items)
    .map(({ reply }) => reply)
    .filter(isFinishedReply);
}

/** Prints this run's last reply. A typed answer is printed as validated, or not at all. */
export function printText(state: TurnState, typed: boolean): void {
  const value = state.output.status === "completed" ? state.output.value.output : undefined;
  const text = typed ? JSON.stringify(value) : repliesOfRun(state).findLast(({ text }) => text.trim())?.text;
  if (text) print(text);
}

/**
 * Prints the whole session. Wrappers take its last assistant message for the answer, so a run that was stopped before
 * it said anything prints only its own entries: an earlier turn's answer must not pass for this one's.
 */
export function printJson(sessionId: string, { id, history }: TurnState): void {
  const entries = new EntryReader(sessionId).read(new RecordView(history).items);
  const own = entries.filter(({ turnId }) => turnId === id);
  print(JSON.stringify(own.some(({ role }) => role === "assistant") ? entries : own, null, 2));
}

/** `--output streaming`: prints each entry of one run once it is complete. */
export class StreamPrinter {
  /** The options that the run must be given. */
  readonly runOptions: RunOptions;
  readonly #session: Session;
  readonly #withDeltas: boolean;
  readonly #reader: EntryReader;
  readonly #history = new LiveHistory();
  #turnId: string | undefined;
  /** Text that arrives together is printed as one delta, since a line costs far more than a token. */
  #unprinted = "";

  constructor(session: Session, withDeltas: boolean) {
    this.#session = session;
    this.#withDeltas = withDeltas;
    this.#reader = new EntryReader(session.id);
    this.runOptions = withDeltas
      ? { onText: (text) => this.#gather(text), onDiscard: (text) => this.#discard(text) }
      : {};
  }

  async start(): Promise<void> {
    // A subscription starts with the session's earlier history, which is not this run's output.
    await this.#history.follow(this.#session);
    this.#history.onChange = (events) => {
      for (const event of events) this.#onEvent(event);
    };
  }

  #onEvent({ type, item }: ViewEvent): void {
    if (type === "message_delta" || item.path.length > 0) return;
    if (type === "turn_start") this.#turnId = item.id;
    // A reply and its calls arrive as several events in a row, and are read together.
    queueMicrotask(() => this.#flush());
  }

  #gather(text: string): void {
    if (!this.#unprinted) {
      this.#flush();
      queueMicrotask(() => this.#flush());
    }
    this.#unprinted += text;
  }

  #discard(text: string): void {
    this.#flush();
    this.#printText("discard", text);
  }

  #flush(): void {
    this.#printText("delta", this.#unprinted);
    this.#unprinted = "";
    for (const entry of this.#reader.read(this.#history.items)) {
      if (entry.turnId !== this.#turnId) continue;
      const { outcome, content = [] } = entry as { outcome?: { cause?: string }; content?: TextBlock[] };
      if (this.#withDeltas && outcome?.cause === "retry") this.#printText("discard", textOf(content));
      print(JSON.stringify(entry));
    }
  }

  #printText(type: "delta" | "discard", text: string): void {
    if (text) print(JSON.stringify({ type, sessionId: this.#session.id, turnId: this.#turnId, text }));
  }
}

function print(line: string): void {
  writeOutput(`${process.stdout.isTTY ? inert(line) : line}\n`);
}
