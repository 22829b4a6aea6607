import { Callbacks, type Host } from "../loop/callbacks.js";
import { abandonCalls, Conversation } from "../loop/conversation.js";
import { type Opening, runTurn, stopSignal, type TurnEnd } from "../loop/run-turn.js";
import type { Setup } from "../loop/setup.js";
import { Journal, StoreFailure, TaskRecord } from "../loop/task-record.js";
import { Turn } from "../loop/turn.js";
import { endTurn } from "../loop/turn-entries.js";
import { turnError } from "../protocol/errors.js";
import type { TaskEvent } from "../protocol/events.js";
import { isUnfinished, lastTurnIndex, resultEvent, snapshot, turnState, updateEvent } from "../protocol/history.js";
import type { TurnState } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import type { SessionWriter } from "../stores/store.js";
import { VibeError } from "../support/errors.js";
import type { Claim } from "./claim.js";
import { warnOfFailures } from "./warnings.js";

export interface LocalRunOptions extends RunOptions {
  /** Once aborted, the turn stops before its next model call and can be resumed. Unlike `signal`, it cancels nothing. */
  pause?: AbortSignal | undefined;
}

export type Listener = (event: TaskEvent) => void;
export type RunResult = { state: TurnState; paused?: boolean; cause?: unknown };

/** A claimed session in memory: its record, and who is listening to it. */
export class LiveSession {
  readonly writer: SessionWriter;
  readonly record: TaskRecord;
  readonly conversation: Conversation;
  readonly callbacks: Callbacks;
  readonly #listeners = new Set<Listener>();
  #turnId: string;

  constructor({ writer, inputs, history: stored }: Claim, setup: Setup) {
    const { id } = writer.session;
    const history = snapshot(stored);
    this.writer = writer;
    this.record = new TaskRecord(history, new Journal(writer));
    this.conversation = new Conversation({ id, sessionId: id, inputs, setup, history });
    this.callbacks = new Callbacks(this.record, this.conversation.secrets);
    this.#turnId = turnState(history).id;
  }

  /** The listener first gets the history so far, as a patch. Returns a function that stops listening. */
  listen(listener: Listener, turnId = this.#turnId): () => void {
    const { history } = this.record;
    if (history.length > 0)
      listener(updateEvent(turnId, { op: "replace", path: "/history", value: snapshot(history) }));
    return this.onEvent(listener);
  }

  onEvent(listener: Listener): () => void {
    const { journal } = this.record;
    this.#listeners.add(listener);
    journal.listener ??= (patch) => this.#emit(updateEvent(this.#turnId, patch));
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size === 0) journal.listener = undefined;
    };
  }

  /** Runs a new turn, or without `opening` the unfinished one. `caughtUp` waits for a reader of events. */
  async run(
    opening: Opening | undefined,
    options: LocalRunOptions,
    signal: AbortSignal,
    caughtUp?: () => Promise<void>,
  ): Promise<RunResult> {
    const { conversation, record, callbacks } = this;
    const handlerErrors: unknown[] = [];
    const host: Host = {
      onApproval: options.onApproval,
      onCallback: options.onCallback,
      handlerFailed: (error) => handlerErrors.push(error),
      announce: (payload) => {
        this.#emit({ type: "callback_call", payload });
        return caughtUp?.();
      },
    };
    if (opening) this.#turnId = opening.id;
    const { onText, onDiscard, pause } = options;
    const turnOptions = { conversation, record, callbacks, host, signal, onText, onDiscard, pause };
    let end: TurnEnd;
    try {
      end = await runTurn(turnOptions, opening);
      // An answer can arrive while the parked turn is being saved, when nobody else would resume it.
      while (end.stop === "parked" && callbacks.canResume(end.parked)) end = await runTurn(turnOptions);
    } catch (error) {
      if (!(error instanceof StoreFailure)) throw error;
      throw turnError(error.code, error.message, turnState(record.history), conversation.id, error.cause);
    }
    const state = this.#announceResult();
    if (this.#listeners.size === 0)
      warnOfFailures(state.history.slice(lastTurnIndex(state.history)), conversation.setup);
    return { state, paused: end.stop === "paused", cause: end.stop === "ended" ? end.cause : handlerErrors[0] };
  }

  /** Ends a turn that is not running. The calls of a copy are still the original's, so their tools are not told. */
  async cancel({ isCopy = false } = {}): Promise<void> {
    if (!isUnfinished(this.record.history)) return;
    if (!isCopy) abandonCalls(this.record.history, this.conversation);
    endTurn(this.record, { status: "canceled" });
    await this.record.journal.commit();
    this.#announceResult();
  }

  #announceResult(): TurnState {
    const result = turnState(this.record.history);
    this.#emit(resultEvent(result));
    return result;
  }

  async compact(signal: AbortSignal): Promise<boolean> {
    const { conversation, record, callbacks } = this;
    if (isUnfinished(record.history)) {
      throw new VibeError("session_busy", "A turn is unfinished. Resume or cancel it before compacting.");
    }
    const { compact } = await import("../loop/context/compaction.js");
    const host = { announce: () => undefined, handlerFailed() {} };
    const stop = stopSignal(signal);
    const turn = new Turn({ conversation, record, callbacks, host }, stop.signal);
    const from = record.history.length;
    try {
      return await Promise.race([compact(turn, { keepTail: false }), stop.abandoned]);
    } finally {
      stop.release();
      turn.record.seal();
      record.cancelOpenEntries(from);
      await record.journal.commit();
    }
  }

  async truncate(length: number): Promise<void> {
    abandonCalls(this.record.history, this.conversation);
    this.record.truncate(length);
    this.conversation.window.forget();
    this.callbacks.grants.forget();
    this.#turnId = turnState(this.record.history).id;
    await this.record.journal.commit();
  }

  async close(): Promise<void> {
    try {
      await this.conversation.toolbox.close();
    } finally {
      this.record.seal();
      // Whatever is unsaved has already been reported by the call that wrote it. This is one more try.
      await this.record.journal.commit().catch(() => {});
      await this.writer.close();
    }
  }

  #emit(event: TaskEvent): void {
    for (const listener of this.#listeners) listener(event);
  }
}
