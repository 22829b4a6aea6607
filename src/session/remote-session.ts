import { runErrorOf, sessionBusy, sessionClosed } from "../protocol/errors.js";
import type { Callback, TaskEvent } from "../protocol/events.js";
import type { SessionStatus } from "../protocol/history.js";
import { openCallbacks, resultEvent, statusOf, turnState } from "../protocol/history.js";
import { createTaskState, type HistoryEntry, type Prompt, type TurnState } from "../protocol/record.js";
import { type AgentSession, RUN_RULES, type RunOptions } from "../protocol/session.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { checkOptions } from "../support/options.js";
import type { SessionLink } from "./backend.js";
import type { EventQueue } from "./event-stream.js";
import { eventStream, type Reader } from "./event-stream.js";
import { type RemoteResult, RemoteRun } from "./remote-run.js";

export type SessionSnapshot = { history: HistoryEntry[]; status: SessionStatus };

type Job = {
  key: string | undefined;
  cancel: AbortController;
  /** Gives the id of a new turn, once the other side has it. */
  sent?: Promise<string | undefined>;
  run?: RemoteRun;
  done?: Promise<RemoteResult>;
  /** As `done`, but rejects if an abort goes unconfirmed. */
  result?: Promise<RemoteResult>;
};

/** A conversation with an agent that runs elsewhere. */
export class RemoteSession implements AgentSession {
  readonly id: string;
  readonly #link: SessionLink;
  readonly #defaults: (options: RunOptions, session: RemoteSession) => RunOptions;
  readonly #closed = new AbortController();
  /** Callbacks that were settled from here, or are about to be. */
  readonly #answered = new Set<string>();
  #job: Job | undefined;
  /** Where the last run left off. */
  #textFrom: number | undefined;

  /** `defaults` completes the options of each run. */
  constructor(link: SessionLink, defaults = (options: RunOptions, _session: RemoteSession): RunOptions => options) {
    this.id = link.id;
    this.#defaults = defaults;
    this.#link = link;
  }

  run(prompt: Prompt, options: RunOptions = {}): AsyncIterable<TaskEvent> {
    return this.#stream(prompt ?? "", options);
  }

  runToCompletion(prompt: Prompt, options: RunOptions = {}): Promise<TurnState> {
    return this.#complete(prompt ?? "", options);
  }

  resume(options: RunOptions = {}): AsyncIterable<TaskEvent> {
    return this.#stream(undefined, options);
  }

  resumeToCompletion(options: RunOptions = {}): Promise<TurnState> {
    return this.#complete(undefined, options);
  }

  /** Starts a turn that nothing here waits on, and resolves with its id. Its callbacks stay open for anyone. */
  async send(prompt: Prompt, { idempotencyKey }: { idempotencyKey?: string | undefined } = {}): Promise<string> {
    return this.#open().send(prompt, idempotencyKey);
  }

  /** Sets an `interrupted` turn going again, without waiting on it. */
  async restart(): Promise<void> {
    return this.#open().resume();
  }

  /** Calls `listener` now and at each change, whoever made it, until `signal` aborts or the session is closed. */
  async watch(
    listener: (now: SessionSnapshot) => void,
    { signal }: { signal?: AbortSignal | undefined } = {},
  ): Promise<void> {
    return this.#open().follow(
      ({ history, activity }) => activity && listener({ history, status: statusOf(history, activity.running) }),
      AbortSignal.any(signal ? [signal, this.#closed.signal] : [this.#closed.signal]),
    );
  }

  async state(): Promise<TurnState> {
    return turnState(await this.#open().history());
  }

  async callbacks(): Promise<Callback[]> {
    return openCallbacks(await this.#open().history());
  }

  async answer(callbackId: string, value: unknown): Promise<boolean> {
    return this.#settle(callbackId, this.#open().answer(callbackId, (value ?? null) as Json));
  }

  async reject(callbackId: string, error: string): Promise<boolean> {
    return this.#settle(callbackId, this.#open().reject(callbackId, String(error)));
  }

  async steer(prompt: Prompt, options: { idempotencyKey?: string | undefined } = {}): Promise<boolean> {
    await this.#job?.sent?.catch(() => {});
    return this.#open().steer(prompt, options);
  }

  async cancel(): Promise<void> {
    const link = this.#open();
    const job = this.#job;
    job?.cancel.abort();
    const result = await job?.done?.catch(() => {});
    // A run that had just parked, or that failed, has left its turn unfinished.
    if (!result || result.state.output.status === "running") await link.cancel();
  }

  async fork(): Promise<RemoteSession> {
    return new RemoteSession(await this.#open().fork(), this.#defaults);
  }

  /** Cancels a run that is under way here. A parked turn, or one begun with `send`, is left as it is. */
  async close(): Promise<void> {
    this.#job?.cancel.abort();
    await this.#job?.result?.catch(() => {});
    this.#closed.abort();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #open(): SessionLink {
    if (!this.#closed.signal.aborted) return this.#link;
    throw sessionClosed(this.id, "Reopen it with session({ id }).");
  }

  async #settle(callbackId: string, settling: Promise<boolean>): Promise<boolean> {
    this.#answered.add(callbackId);
    try {
      return await settling;
    } catch (error) {
      this.#answered.delete(callbackId);
      this.#job?.run?.decide();
      throw error;
    }
  }

  async #execute(prompt: Prompt | undefined, options: RunOptions, reader?: Reader): Promise<RemoteResult> {
    checkOptions("A remote run", options, RUN_RULES);
    const key = options.idempotencyKey;
    while (key !== undefined && this.#job?.key === key) await this.#job.done?.catch(() => {});
    if (this.#job) throw sessionBusy();
    const job: Job = { key, cancel: reader?.left ?? new AbortController() };
    this.#job = job;
    const signal = options.signal ? AbortSignal.any([options.signal, job.cancel.signal]) : job.cancel.signal;
    job.done = this.#perform(job, prompt, { ...options, signal }, reader?.queue).finally(() => (this.#job = undefined));
    job.result = unlessUnconfirmed(job.done, signal, this.#link);
    return job.result;
  }

  async #perform(
    job: Job,
    prompt: Prompt | undefined,
    options: RunOptions & { signal: AbortSignal },
    queue?: EventQueue,
  ): Promise<RemoteResult> {
    const link = this.#open();
    const { signal } = options;
    const handlers = this.#defaults(options, this);
    if (prompt !== undefined && signal.aborted) {
      // Sent, the turn might act before the cancellation reached it.
      const state: TurnState = { ...createTaskState(prompt), output: { status: "canceled" } };
      queue?.push(resultEvent(state));
      return { state };
    }
    job.sent = prompt === undefined ? link.resume().then(() => undefined) : link.send(prompt, job.key);
    job.run = new RemoteRun(link, {
      ...handlers,
      turnId: await job.sent,
      signal,
      queue,
      textFrom: this.#textFrom ?? (prompt === undefined ? undefined : 0),
      answer: (id, value) => this.answer(id, value),
      isAnswered: (id) => this.#answered.has(id),
    });
    const result = await job.run.result();
    this.#textFrom = result.state.history.length;
    this.#answered.clear();
    return result;
  }

  async #complete(prompt: Prompt | undefined, options: RunOptions): Promise<TurnState> {
    const { state, cause } = await this.#execute(prompt, options);
    if (state.output.status === "running") throw runErrorOf(state, this.id, cause);
    return state;
  }

  #stream(prompt: Prompt | undefined, options: RunOptions): AsyncIterable<TaskEvent> {
    return eventStream(async (reader) => {
      const { state, cause } = await this.#execute(prompt, options, reader);
      if (cause) throw runErrorOf(state, this.id, cause);
    });
  }
}

/** `work` goes on meanwhile, so the cancellation still arrives if the other side comes back. */
function unlessUnconfirmed<T>(work: Promise<T>, signal: AbortSignal, { id, abortPatienceMs }: SessionLink): Promise<T> {
  if (abortPatienceMs === undefined) return work;
  return new Promise((resolve, reject) => {
    const problem = `The server has not confirmed the cancellation, so session ${id} may still be running.`;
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
