/** One run of a turn that executes elsewhere, made to behave as a local one does. */

import { type Callback, mayAnswer } from "../protocol/events.js";
import {
  findTurn,
  isLive,
  lastTurnIndex,
  openCallbacks,
  openingAt,
  replacementEvent,
  resultEvent,
  turnState,
} from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import type { SessionLink, SessionUpdate } from "./backend.js";
import type { RunResult } from "./base-session.js";
import type { EventQueue } from "./event-stream.js";
import { consult } from "./options.js";
import { TextFollower, wantsText } from "./text-relay.js";

interface RunToFollow extends RunOptions {
  /** Absent for the latest turn. */
  turnId: string | undefined;
  signal: AbortSignal;
  queue: EventQueue | undefined;
  /** The index in `history` up to which an earlier run has given text to `onText`, if there was such a run. */
  readUpTo(history: readonly HistoryEntry[]): number | undefined;
  answer(callbackId: string, value: Json): Promise<unknown>;
  /** Whether this session object has settled the callback, or is about to. */
  isAnswered(callbackId: string): boolean;
}

/** A callback that the handlers have been asked about. `unneeded` aborts when their answer is no longer wanted. */
type Offered = { unneeded: AbortController; handlersAreDone: boolean };

export class RemoteRun {
  readonly #link: SessionLink;
  readonly #options: RunToFollow;
  readonly #over = new AbortController();
  readonly #offers = new Map<string, Offered>();
  readonly #handlerErrors: unknown[] = [];
  #turnId: string | undefined;
  /** The index of the message that opens the turn in the latest history, or -1. */
  #start = -1;
  #latest: SessionUpdate = { history: [] };
  #text: TextFollower | undefined;
  /** The index at which `onText` starts, unless `readUpTo` gives one. It skips what was whole before a resume. */
  #textFrom: number | undefined;
  #resuming = false;
  #canceling: Promise<unknown> | undefined;
  #end: RunResult | { error: unknown } | undefined;

  constructor(link: SessionLink, options: RunToFollow) {
    this.#link = link;
    this.#options = options;
    this.#turnId = options.turnId;
    if (options.turnId !== undefined) this.#textFrom = 0;
  }

  /** Resolves when the turn has ended, or has parked on callbacks that no handler answers. */
  async result(): Promise<RunResult> {
    const stopWatching = onAbort(this.#options.signal, () => this.#cancel());
    const how = { oneTurn: true, wantsStream: this.#options.queue !== undefined || wantsText(this.#options) };
    await this.#link.follow((latest) => this.#onUpdate(latest), this.#over.signal, how).catch(this.#fail);
    stopWatching();
    // A cancellation that is still on its way could otherwise hit the next turn.
    await this.#canceling;
    const end = this.#end as RunResult | { error: unknown };
    if ("error" in end) throw end.error;
    return end;
  }

  #onUpdate(latest: SessionUpdate): void {
    const { queue, readUpTo } = this.#options;
    const { history, patches, activity } = latest;
    const hadHistory = this.#latest.history.length > 0;
    this.#latest = latest;
    if (activity) this.#turnId ??= turnState(history).id;
    const task_id = this.#turnId ?? turnState(history).id;
    if (patches?.length) queue?.push({ type: "history_update", payload: { task_id, patches } });
    if (!patches && (hadHistory || history.length > 0)) queue?.push(replacementEvent(task_id, history));

    const start = this.#findTurnIn(history);
    this.#textFrom ??= history.findLastIndex(isWholeMessage) + 1;
    if (wantsText(this.#options) && start >= 0)
      this.#text ??= new TextFollower(Math.max(start + 1, readUpTo(history) ?? this.#textFrom), this.#options);
    try {
      this.#text?.read(history, patches);
    } catch (error) {
      // As in process, a failing `onText` must not leave the turn running unseen.
      this.#cancel();
      throw error;
    }
    this.advance();
  }

  #cancel(): void {
    if (!this.#end) this.#canceling ??= this.#link.ask({ do: "cancel" }).catch(this.#fail);
  }

  #findTurnIn(history: readonly HistoryEntry[]): number {
    const id = this.#turnId;
    const opening = openingAt(history, this.#start);
    if (id !== undefined && opening?.annotations.turn.id !== id) this.#start = findTurn(history, "id", id);
    return this.#start;
  }

  /** Ends the run, offers callbacks or resumes the turn, as its state requires. Call it when `isAnswered` changes. */
  advance(): void {
    const { history, activity } = this.#latest;
    if (!activity || this.#end) return;
    const start = this.#start;
    if (start < 0) this.#fail(new VibeError("not_found", "This session has no such turn. Start one with run()."));
    else if (history[start]?.annotations?.outcome) {
      // The turn has ended. The run ends once the session is free for another turn, or has begun one.
      if (!activity.running || start < lastTurnIndex(history)) this.#finish(start);
    } else if (activity.error) this.#fail(new VibeError(activity.error.code, activity.error.message));
    else {
      const open = this.#offerCallbacks();
      if (activity.running || this.#options.signal.aborted) return;
      const isLeftOpen = ({ id }: Callback): boolean =>
        !this.#options.isAnswered(id) && this.#offers.get(id)?.handlersAreDone === true;
      if (open.length === 0) this.#resume();
      else if (open.every(isLeftOpen)) this.#finish(start);
    }
  }

  #offerCallbacks(): Callback[] {
    const open = openCallbacks(this.#latest.history);
    const ids = new Set(open.map(({ id }) => id));
    for (const [id, { unneeded }] of this.#offers) {
      if (ids.has(id)) continue;
      this.#offers.delete(id);
      unneeded.abort();
    }
    for (const callback of open) if (!this.#offers.has(callback.id)) this.#offer(callback).catch(this.#fail);
    return open;
  }

  async #offer(callback: Callback): Promise<void> {
    const { queue, isAnswered } = this.#options;
    const offer = { unneeded: new AbortController(), handlersAreDone: false };
    this.#offers.set(callback.id, offer);
    queue?.push({ type: "callback_call", payload: callback });
    await Promise.all([queue?.caughtUp(), this.#answer(callback, offer.unneeded.signal)]);
    offer.handlersAreDone = true;
    // The turn cannot park on a live callback, so one that this user may answer and has not is rejected.
    const isLeftOpen = !offer.unneeded.signal.aborted && !isAnswered(callback.id);
    if (isLeftOpen && mayAnswer(callback) && isLive(this.#latest.history, callback))
      await this.#link.ask({ do: "reject", callbackId: callback.id, error: `Nobody answered ${callback.name}.` });
    this.advance();
  }

  async #answer(callback: Callback, unneeded: AbortSignal): Promise<void> {
    try {
      const value = await consult(callback, this.#options, unneeded);
      if (value !== undefined && !unneeded.aborted) await this.#options.answer(callback.id, value);
    } catch (error) {
      if (!unneeded.aborted) this.#handlerErrors.push(error);
    }
  }

  /** Restarts a turn that has stopped with no open callback, because its process was shut down or died. */
  #resume(): void {
    if (this.#resuming) return;
    this.#resuming = true;
    this.#link.ask({ do: "resume" }).then(() => (this.#resuming = false), this.#fail);
  }

  #finish(start: number): void {
    const { queue } = this.#options;
    const { history } = this.#latest;
    const state = turnState(history, start);
    if (state.history.length < history.length) queue?.push(replacementEvent(state.id, state.history));
    queue?.push(resultEvent(state));
    this.#stop({ state, cause: state.output.status === "running" ? this.#handlerErrors[0] : undefined });
  }

  readonly #fail = (error: unknown): void => this.#stop({ error });

  #stop(end: RunResult | { error: unknown }): void {
    this.#end ??= end;
    this.#over.abort();
    for (const { unneeded } of this.#offers.values()) unneeded.abort();
  }
}

function isWholeMessage({ type, generation_status }: HistoryEntry): boolean {
  return type === "message" && generation_status === "complete";
}
