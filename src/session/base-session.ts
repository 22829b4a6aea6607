/** What every kind of session does in the same way, whether its turns run here, on a server or on a worker. */

import { runErrorOf, sessionBusy, sessionClosed } from "../protocol/errors.js";
import type { Callback, TaskEvent } from "../protocol/events.js";
import {
  findTurn,
  openCallbacks,
  replacementEvent,
  resultEvent,
  turnState,
  withoutDrafts,
} from "../protocol/history.js";
import {
  type AnswerValue,
  createTaskState,
  type HistoryEntry,
  type Prompt,
  type TaskState,
  type TurnState,
} from "../protocol/record.js";
import type { AgentSession, AnswerOptions, CompactOptions, ForkOptions, RunOptions } from "../protocol/session.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import type { Rule } from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { type EventQueue, eventStream, type Reader } from "./event-stream.js";
import { COMPACT_INSTRUCTIONS, FORK_RULES } from "./options.js";

/** One run, with its options checked, that has the session to itself. */
export interface Run<Options> {
  /** Absent when the run continues the latest turn. */
  prompt: Prompt | undefined;
  /** Whether it continues the latest turn even if that has failed. */
  isRetry: boolean;
  options: Options;
  /** Aborts with the caller's signal, on `cancel` or `close`, and when the reader of events leaves. */
  signal: AbortSignal;
  /** Where its events go, if anyone reads them. */
  queue: EventQueue | undefined;
}

/** `cause` is the error that ended the turn. For a parked turn, it is what a callback's handler threw, if one did. */
export type RunResult = { state: TurnState; paused?: boolean; cause?: unknown };

/** What a run starts from: a new prompt, `RETRY` for a failed turn, or nothing to resume the latest one. */
const RETRY: unique symbol = Symbol("retry");
type Start = Prompt | typeof RETRY | undefined;

interface SessionKind<Options> {
  runRules: Rules<Options>;
  /** How long work that was aborted waits to hear that it has stopped. Default: until it does. */
  abortPatienceMs?: number | undefined;
}

/** The one run, rewind or compaction that is under way. */
interface Job {
  key: string | undefined;
  cancel: AbortController;
  done: Promise<unknown>;
  /** What the caller awaits. It follows `done`, but rejects if an abort goes unconfirmed for `abortPatienceMs`. */
  result: Promise<unknown>;
}

/**
 * The run methods, and the rule that one thing at a time changes a session. `Session` and `RemoteSession` supply the
 * abstract methods. `Value` is what a completed turn holds.
 */
export abstract class BaseSession<Value extends AnswerValue = AnswerValue, Options extends RunOptions = RunOptions>
  implements AgentSession
{
  readonly id: string;
  readonly #kind: SessionKind<Options>;
  #job: Job | undefined;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(id: string, kind: SessionKind<Options>) {
    this.id = id;
    this.#kind = kind;
  }

  abstract answer(callbackId: string, value: unknown, options?: AnswerOptions): Promise<boolean>;
  abstract reject(callbackId: string, error: string, options?: AnswerOptions): Promise<boolean>;
  abstract steer(prompt: Prompt, options?: { idempotencyKey?: string | undefined }): Promise<boolean>;
  /** @internal Resolves when the turn has ended, parked or paused. */
  protected abstract runTurn(run: Run<Options>): Promise<RunResult>;
  /** @internal Ends the unfinished turn, if there is one. No run of this object is under way. */
  protected abstract cancelTurn(): Promise<void>;
  /** @internal */
  protected abstract dropTurns(fromTurnId: string): Promise<Prompt>;
  /** @internal */
  protected abstract summarize(signal: AbortSignal, options: CompactOptions): Promise<boolean>;
  /** @internal */
  protected abstract copy(options: ForkOptions): Promise<BaseSession<Value, Options>>;
  /** @internal */
  protected abstract readHistory(): Promise<readonly HistoryEntry[]>;
  /** @internal Called once, when nothing is under way any more. */
  protected abstract release(): Promise<void>;

  /** Whether a run of this object is under way. A parked turn is not. */
  get running(): boolean {
    return this.#job !== undefined;
  }

  run(prompt: Prompt, options?: Options): AsyncIterable<TaskEvent> {
    return this.#stream(prompt ?? "", options);
  }

  runToCompletion(prompt: Prompt, options?: Options): Promise<TaskState<Value>> {
    return this.#complete(prompt ?? "", options);
  }

  resume(options?: Options): AsyncIterable<TaskEvent> {
    return this.#stream(undefined, options);
  }

  resumeToCompletion(options?: Options): Promise<TaskState<Value>> {
    return this.#complete(undefined, options);
  }

  retry(options?: Options): Promise<TaskState<Value>> {
    return this.#complete(RETRY, options);
  }

  /** @internal Every run goes through here. Without a prompt, it resumes. */
  async execute(start: Start, options = {} as Options, reader?: Reader): Promise<RunResult> {
    const isRetry = start === RETRY;
    const prompt = isRetry ? undefined : start;
    checkOptions("A run", options, this.#kind.runRules, RUN_HINTS);
    const key = options.idempotencyKey;
    // A repeated send waits for the first send to end, and then finds its turn in the record.
    while (key !== undefined && this.#job?.key === key) await this.whenIdle();
    const queue = reader?.queue;
    const work = (signal: AbortSignal): Promise<RunResult> =>
      prompt !== undefined && signal.aborted
        ? this.#neverSent(prompt, queue)
        : this.runTurn({ prompt, isRetry, options, signal, queue });
    return this.#exclusively(work, [options.signal, reader?.stopped.signal], key);
  }

  async state(): Promise<TaskState<Value>> {
    return turnState(await this.readHistory()) as TaskState<Value>;
  }

  async callbacks(): Promise<Callback[]> {
    return openCallbacks(await this.readHistory());
  }

  async cancel(): Promise<void> {
    this.assertOpen();
    this.#job?.cancel.abort();
    const result = (await this.#job?.done.catch(() => {})) as Partial<RunResult> | undefined;
    // A run that had just parked, or that failed, has left its turn unfinished.
    const isOver = result?.state !== undefined && result.state.output.status !== "running";
    if (!isOver && !this.#job) await this.cancelTurn();
  }

  async fork(options: ForkOptions = {}): Promise<this> {
    checkOptions("fork()", options, FORK_RULES);
    return this.copy(options) as Promise<this>;
  }

  async rewind(turnId: string): Promise<Prompt> {
    if (typeof turnId !== "string") throw noSuchTurn(turnId);
    return this.#exclusively(() => this.dropTurns(turnId), []);
  }

  async compact(options: CompactOptions = {}): Promise<boolean> {
    const { signal, context } = this.#kind.runRules as Rules<RunOptions> & { context?: Rule };
    checkOptions("compact()", options, { signal, instructions: COMPACT_INSTRUCTIONS, ...(context && { context }) });
    options.signal?.throwIfAborted();
    return this.#exclusively((signal) => this.summarize(signal, options), [options.signal]);
  }

  close(): Promise<void> {
    this.#closing ??= this.#stopAndRelease();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected assertOpen(): void {
    if (this.#closing) throw sessionClosed(this.id, "Reopen it with session({ id }).");
  }

  /** @internal Resolves when the work that is under way has ended, however it does. */
  protected async whenIdle(): Promise<void> {
    await this.#job?.done.catch(() => {});
  }

  /** Lets one thing at a time change the session. `work` gets a signal that aborts with any of `signals`. */
  #exclusively<T>(
    work: (signal: AbortSignal) => Promise<T>,
    signals: (AbortSignal | undefined)[],
    key?: string,
  ): Promise<T> {
    this.assertOpen();
    if (this.#job) throw sessionBusy();
    const cancel = new AbortController();
    const listening = signals.map((signal) => onAbort(signal, () => cancel.abort(signal?.reason)));
    const done = work(cancel.signal).finally(() => {
      this.#job = undefined;
      for (const stopListening of listening) stopListening();
    });
    const result = this.#withAbortTimeout(done, cancel.signal);
    this.#job = { key, cancel, done, result };
    return result;
  }

  /** Rejects if `work` has not ended `abortPatienceMs` after an abort. The cancellation is still retried. */
  #withAbortTimeout<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
    const { abortPatienceMs } = this.#kind;
    if (abortPatienceMs === undefined) return work;
    return new Promise((resolve, reject) => {
      const problem = `The server has not confirmed the cancellation, so session ${this.id} may still be running.`;
      let timer: ReturnType<typeof setTimeout> | undefined;
      const stopWatching = onAbort(signal, () => {
        timer = setTimeout(() => reject(new VibeError("canceled", problem)), abortPatienceMs);
      });
      work.then(resolve, reject).finally(() => {
        clearTimeout(timer);
        stopWatching();
      });
    });
  }

  /** The result for a prompt whose signal was already aborted. It is not sent, so that nothing can run. */
  async #neverSent(prompt: Prompt, queue: EventQueue | undefined): Promise<RunResult> {
    const { history } = await this.state();
    return replay({ ...createTaskState(prompt), output: { status: "canceled" }, history }, queue);
  }

  async #complete(start: Start, options: Options | undefined): Promise<TaskState<Value>> {
    const { state, paused, cause } = await this.execute(start, options);
    if (state.output.status === "running" && !paused) throw runErrorOf(state, this.id, cause);
    return state as TaskState<Value>;
  }

  #stream(prompt: Prompt | undefined, options: Options | undefined): AsyncIterable<TaskEvent> {
    return eventStream(async (reader) => {
      const { state, paused, cause } = await this.execute(prompt, options, reader);
      if (state.output.status === "running" && !paused && cause) throw runErrorOf(state, this.id, cause);
    });
  }

  async #stopAndRelease(): Promise<void> {
    this.#job?.cancel.abort();
    await this.#job?.result.catch(() => {});
    await this.release();
  }
}

const RUN_HINTS = {
  elsewhere: {
    sessionId: "id, in agent.run or agent.session",
    context: "the context option of the server or the worker",
  },
};

/** The result of a run that has nothing to do. A reader of its events still gets the history and the result. */
export function replay(state: TurnState, queue: EventQueue | undefined): RunResult {
  queue?.push(replacementEvent(state.id, state.history));
  queue?.push(resultEvent(state));
  return { state };
}

/** The index of the message that opens the turn of this id. */
export function indexOfTurn(history: readonly HistoryEntry[], turnId: string): number {
  const index = findTurn(history, "id", turnId);
  if (index < 0) throw noSuchTurn(turnId);
  return index;
}

/** What a fork starts with. */
export function historyBefore(history: readonly HistoryEntry[], turnId: string | undefined): HistoryEntry[] {
  return history.slice(0, turnId === undefined ? undefined : indexOfTurn(history, turnId)).map(withoutDrafts);
}

function noSuchTurn(id: unknown): VibeError {
  return new VibeError("not_found", `This session has no turn ${JSON.stringify(id)}. A turn's id is its state's id.`);
}
