import type { Grant } from "../protocol/events.js";
import { findTurn, type SessionStatus, statusOf } from "../protocol/history.js";
import type { AnswerValue, HistoryEntry, Prompt, TurnState } from "../protocol/record.js";
import { isSummary } from "../protocol/record.js";
import type {
  AnswerOptions,
  CompactOptions,
  ForkOptions,
  PlainRunSettings,
  RunOptions,
  SessionOptions,
} from "../protocol/session.js";
import { onAbort, sleep } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { checkOptions } from "../support/options.js";
import type { Command, Results, SessionLink, SessionUpdate } from "./backend.js";
import { BaseSession, type Run, type RunResult } from "./base-session.js";
import { answererOf, checkedGrant, PLAIN_SETTING_RULES, RUN_RULES, settingsIn } from "./options.js";
import { RemoteRun } from "./remote-run.js";

/** A remote session at one moment. */
export type SessionSnapshot = {
  history: HistoryEntry[];
  status: SessionStatus;
  /** Set if the session was opened with `turns`, and has turns before `history`. */
  hasEarlier?: true;
};
/** An HTTP server takes no settings from its callers, so only a workflow's session can have them. */
export type RemoteRunOptions = RunOptions & PlainRunSettings;
const RULES = { ...RUN_RULES, ...PLAIN_SETTING_RULES };

type Defaults = (options: RunOptions, session: RemoteSession) => RunOptions;

/** How often a watcher looks for a session that nobody has created yet. */
const LOOK_AGAIN_MS = 1000;

/**
 * A conversation with an agent that runs elsewhere. One that is opened by its `id` alone is created by its first
 * prompt, never by looking at it: until then it reads as empty.
 *
 * A session with no `id`, or with `inputs`, `metadata` or a `history`, is created on first use.
 *
 * After `answer`, a parked turn goes on by itself, and `resume` joins it. There is no `history`, `subscribe`, `saved`
 * or `configure`: read the history with `state` or `watch`.
 */
export class RemoteSession extends BaseSession<AnswerValue, RemoteRunOptions> {
  readonly #link: SessionLink;
  readonly #createsOnFirstUse: boolean;
  readonly #defaults: Defaults;
  readonly #closed = new AbortController();
  /** Aborted as a flag, once the session is known to exist. If it goes missing later, it is not created again. */
  readonly #found = new AbortController();
  /** Callbacks that were settled from here, or are about to be. */
  readonly #answered = new Set<string>();
  #creating: Promise<void> | undefined;
  #sending: Promise<unknown> | undefined;
  #run: RemoteRun | undefined;
  /** Where the last run left off, so that the next gives `onText` only what is new. */
  #lastResult: TurnState | undefined;

  /** @internal `defaults` adds to the options of each run, such as the handlers of client tools. */
  constructor(link: SessionLink, { id, inputs, metadata, history }: SessionOptions, defaults?: Defaults) {
    super(link.id, { runRules: RULES, abortPatienceMs: link.abortPatienceMs });
    this.#link = link;
    this.#createsOnFirstUse = id === undefined || (inputs ?? metadata ?? history) !== undefined;
    this.#defaults = defaults ?? ((options) => options);
  }

  /** Whether the session is stored. This never creates it. */
  async exists(): Promise<boolean> {
    this.assertOpen();
    return this.#isStored();
  }

  /** Starts a turn that nothing here waits on, and resolves with its id. Its callbacks stay open for anyone. */
  async send(prompt: Prompt, options: Pick<RunOptions, "idempotencyKey"> & PlainRunSettings = {}): Promise<string> {
    checkOptions("send()", options, { idempotencyKey: RULES.idempotencyKey, ...PLAIN_SETTING_RULES });
    return this.#ask({ do: "send", prompt, key: options.idempotencyKey, settings: settingsIn(options) });
  }

  /** Sets an `interrupted` turn going again, without waiting on it. */
  async restart(): Promise<void> {
    await this.#orIfNew(undefined, this.#ask({ do: "resume" }));
  }

  /** Calls `listener` now and at each change, whoever made it, until `signal` aborts or the session is closed. */
  async watch(
    listener: (now: SessionSnapshot) => void,
    { signal }: { signal?: AbortSignal | undefined } = {},
  ): Promise<void> {
    const stop = AbortSignal.any(signal ? [signal, this.#closed.signal] : [this.#closed.signal]);
    await this.#open();
    if (!this.#found.signal.aborted && !(await this.#isStored())) {
      if (!stop.aborted) listener({ history: [], status: "new" });
      const wake = AbortSignal.any([stop, this.#found.signal]);
      do await sleep(LOOK_AGAIN_MS, wake);
      while (!wake.aborted && !(await this.#isStored()));
    }
    if (stop.aborted) return;
    await this.#link.follow(
      ({ history, activity, hasEarlier }) =>
        activity &&
        listener({ history, status: statusOf(history, activity.running), ...(hasEarlier && { hasEarlier }) }),
      stop,
    );
  }

  async answer(callbackId: string, value: unknown, options: AnswerOptions = {}): Promise<boolean> {
    return this.#settle({
      do: "answer",
      callbackId,
      value: (value ?? null) as Json,
      by: answererOf("answer()", options),
    });
  }

  async reject(callbackId: string, error: string, options: AnswerOptions = {}): Promise<boolean> {
    return this.#settle({ do: "reject", callbackId, error: String(error), by: answererOf("reject()", options) });
  }

  async steer(prompt: Prompt, options: { idempotencyKey?: string | undefined } = {}): Promise<boolean> {
    checkOptions("steer()", options, { idempotencyKey: RULES.idempotencyKey });
    await this.#sending?.catch(() => {});
    return this.#orIfNew(false, this.#ask({ do: "steer", prompt, key: options.idempotencyKey }));
  }

  /** What approvers have allowed for the rest of this session, and for every session of the agent. */
  grants(): Promise<Grant[]> {
    return this.#orIfNew([], this.#ask({ do: "listGrants" }));
  }

  /** Takes back one of `grants()`, so that such calls ask again. Resolves with false if there is no such grant. */
  async revokeGrant(grant: Grant): Promise<boolean> {
    return this.#orIfNew(false, this.#ask({ do: "revokeGrant", grant: checkedGrant(grant) }));
  }

  /** @internal */
  protected async runTurn({ prompt, isRetry, options, signal, queue }: Run<RemoteRunOptions>): Promise<RunResult> {
    const settings = settingsIn(options);
    const sending =
      prompt === undefined
        ? this.#ask({ do: isRetry ? "retry" : "resume", settings }).then(() => undefined)
        : this.#ask({ do: "send", prompt, key: options.idempotencyKey, settings });
    this.#sending = sending;
    const last = this.#lastResult;
    this.#run = new RemoteRun(this.#link, {
      ...this.#defaults(options, this),
      turnId: await sending,
      signal,
      queue,
      // A rewind may have dropped the turn that was read last.
      readUpTo: (history) => (last && findTurn(history, "id", last.id) >= 0 ? last.history.length : undefined),
      answer: (id, value) => this.answer(id, value),
      isAnswered: (id) => this.#answered.has(id),
    });
    const result = await this.#run.result();
    this.#lastResult = result.state;
    this.#answered.clear();
    return result;
  }

  /** @internal */
  protected async cancelTurn(): Promise<void> {
    await this.#orIfNew(undefined, this.#ask({ do: "cancel" }));
  }

  /** @internal */
  protected dropTurns(turnId: string): Promise<Prompt> {
    return this.#ask({ do: "rewind", turnId });
  }

  /** @internal A summary can take minutes, so it is started and then followed, as a turn is. */
  protected async summarize(signal: AbortSignal, { instructions }: CompactOptions): Promise<boolean> {
    const from = await this.#orIfNew(undefined, this.#ask({ do: "compact", instructions }));
    if (from === undefined) return false;
    const over = new AbortController();
    let latest: SessionUpdate = { history: [] };
    let canceling: Promise<unknown> | undefined;
    const stopWatching = onAbort(signal, () => (canceling = this.#link.ask({ do: "cancel" }).catch(() => {})));
    const onUpdate = (update: SessionUpdate): void => {
      latest = update;
      if (update.activity?.running === false) over.abort();
    };
    await this.#link.follow(onUpdate, over.signal, { oneTurn: true }).finally(stopWatching);
    await canceling;
    const error = latest.activity?.error;
    if (error) throw new VibeError(error.code, error.message);
    return latest.history.slice(from).some(isSummary);
  }

  /** @internal */
  protected async copy(options: ForkOptions): Promise<RemoteSession> {
    await this.#open();
    const link = await this.#link.fork(options);
    const copy = new RemoteSession(link, { id: link.id }, this.#defaults);
    copy.#found.abort();
    return copy;
  }

  /** @internal */
  protected async readHistory(): Promise<HistoryEntry[]> {
    await this.#open();
    return this.#orIfNew([], this.#link.history());
  }

  /** @internal A parked turn, or one begun with `send`, is left as it is. */
  protected async release(): Promise<void> {
    this.#closed.abort();
  }

  async #open(create = this.#createsOnFirstUse): Promise<void> {
    this.assertOpen();
    if (create && !this.#found.signal.aborted) {
      this.#creating ??= this.#link
        .create()
        .then(() => this.#found.abort())
        .finally(() => (this.#creating = undefined));
    }
    await this.#creating;
  }

  async #isStored(): Promise<boolean> {
    await this.#creating;
    const found = await this.#link.history().then(() => true, ifMissing(false));
    if (found) this.#found.abort();
    return found;
  }

  async #ask<C extends Command>(command: C): Promise<Results[C["do"]]> {
    await this.#open(this.#createsOnFirstUse || command.do === "send");
    return this.#link.ask(command);
  }

  /** A session that nobody has created yet reads as empty: for such a session, `not_found` becomes `empty`. */
  async #orIfNew<T, Empty>(empty: Empty, request: Promise<T>): Promise<T | Empty> {
    if (this.#createsOnFirstUse || this.#found.signal.aborted) return request;
    return request.then((result) => {
      this.#found.abort();
      return result;
    }, ifMissing(empty));
  }

  async #settle(command: Command & { do: "answer" | "reject" }): Promise<boolean> {
    this.#answered.add(command.callbackId);
    try {
      return await this.#ask(command);
    } catch (error) {
      this.#answered.delete(command.callbackId);
      this.#run?.advance();
      throw error;
    }
  }
}

function ifMissing<T>(value: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof VibeError && error.code === "not_found") return value;
    throw error;
  };
}
