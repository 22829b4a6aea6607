import type { Host } from "../loop/callbacks.js";
import { abandonCalls } from "../loop/conversation.js";
import { screenPrompt } from "../loop/guardrails.js";
import { stopSignal } from "../loop/limits.js";
import { runCompaction, runTurn } from "../loop/run-turn.js";
import { newId, StoreFailure } from "../loop/task-record.js";
import type { Opening, TurnEnd } from "../loop/turn.js";
import { endTurn, queueSteering, reopenTurn, wasSteeredWith } from "../loop/turn-entries.js";
import { turnError, turnUnfinished } from "../protocol/errors.js";
import type { Grant, TaskEvent } from "../protocol/events.js";
import {
  findTurn,
  hasTurnFailed,
  isUnfinished,
  lastOpening,
  lastTurnIndex,
  openingAt,
  promptOf,
  snapshot,
  turnState,
} from "../protocol/history.js";
import { promptBlocks } from "../protocol/prompt.js";
import type {
  AnswerValue,
  ContentBlock,
  HistoryEntry,
  OpeningEntry,
  Prompt,
  StoredSettings,
} from "../protocol/record.js";
import type {
  AnswerOptions,
  CompactOptions,
  ForkOptions,
  RunContext,
  RunOptions,
  SessionOptions,
} from "../protocol/session.js";
import { BaseSession, historyBefore, indexOfTurn, type Run, type RunResult, replay } from "../session/base-session.js";
import {
  answererOf,
  checkedGrant,
  checkSessionOptions,
  RUN_CONTEXT,
  RUN_RULES,
  settingsIn,
} from "../session/options.js";
import { TextFollower, wantsText } from "../session/text-relay.js";
import type { SessionHeader } from "../stores/store.js";
import { VibeError } from "../support/errors.js";
import { isJson, sameJson } from "../support/json.js";
import { checkOptions, invalidConfig } from "../support/options.js";
import {
  type Assembled,
  applySettings,
  type RunSettings,
  reassemble,
  SETTING_RULES,
  type SessionSettings,
} from "./assemble.js";
import { type Claim, type Claimable, claim } from "./claim.js";
import { importHistory } from "./imported-history.js";

export interface ContextOption {
  /**
   * For tools, hooks, permissions and instructions. It holds for the whole turn, unless a later run gives another. It is
   * never stored, so after the session has been reopened, the turn goes on only if it is given again.
   */
  context?: RunContext | undefined;
}

/** The options of one run of a session in this process. */
export interface LocalRunOptions extends RunOptions, RunSettings, ContextOption {
  /** Once aborted, the turn stops before its next model call and can be resumed. Unlike `signal`, it cancels nothing. */
  pause?: AbortSignal | undefined;
}

const LOCAL = { runRules: { ...RUN_RULES, ...SETTING_RULES, pause: RUN_RULES.signal, context: RUN_CONTEXT } };
const STEER_RULES = { idempotencyKey: RUN_RULES.idempotencyKey, context: RUN_CONTEXT };

/**
 * A conversation with an agent in this process. It claims its place in the store on first use, and holds that and its
 * capabilities until `close`. `Value` is what a completed turn holds.
 *
 * @example
 * ```ts
 * import { Agent } from "vibe-sdk";
 *
 * await using session = new Agent({ model: "mistral-large-4" }).session();
 * await session.runToCompletion("My name is Ada.");
 * await session.runToCompletion("What is my name?", { onText: (text) => process.stdout.write(text) });
 * ```
 */
export class Session<Value extends AnswerValue = AnswerValue> extends BaseSession<Value, LocalRunOptions> {
  /** @internal Makes each run's context, on a server or a worker. If it gives nothing, the turn stays paused. */
  makeContext: ((header: SessionHeader) => Promise<RunContext | undefined>) | undefined;
  /** @internal While it is set, no tool call starts. */
  hold: Promise<void> | undefined;
  readonly #store: Claimable;
  readonly #options: SessionOptions;
  /** The history that a new session starts with: an imported one, or a fork's. */
  readonly #seed: readonly HistoryEntry[] | undefined;
  #agent: Assembled;
  #claiming: Promise<Claim> | undefined;
  #claimed: Claim | undefined;
  /** The settings of the latest turn that had any. They are kept here because the record cannot hold a model object. */
  #applied: { turnId: string; settings: RunSettings } | undefined;
  #latestContext: { turnId: string; context: RunContext | undefined } | undefined;

  /** @internal */
  constructor(agent: Assembled, store: Claimable, options: SessionOptions, seed?: readonly HistoryEntry[]) {
    checkSessionOptions(options);
    super(options.id ?? newId(), LOCAL);
    this.#agent = agent;
    this.#store = store;
    this.#options = options;
    this.#seed = seed ?? (options.history?.length ? importHistory(options.history) : undefined);
  }

  /** The history so far. A reopened session's is empty until its first use: `await session.state()` loads it. */
  get history(): HistoryEntry[] {
    return snapshot(this.#claimed?.record.history ?? this.#seed ?? []);
  }

  /** Resolves once all that the session has recorded is durable. */
  async saved(): Promise<void> {
    await (await this.#claim()).record.journal.commit();
  }

  /**
   * Gives `listener` the history so far and then every event, of every turn, as it happens. It must not throw.
   * Resolves with a function that stops listening.
   */
  async subscribe(listener: (event: TaskEvent) => void): Promise<() => void> {
    return (await this.#claim()).listeners.follow(listener);
  }

  /** Replaces these of the agent's options from the next run on. What is open stays open. The change is not stored. */
  configure(changes: SessionSettings): void {
    this.#agent = reassemble(this.#agent, changes);
  }

  async answer(callbackId: string, value: unknown, options: AnswerOptions = {}): Promise<boolean> {
    const by = answererOf("answer()", options);
    return (await this.#claim()).callbacks.answer(callbackId, value, by);
  }

  async reject(callbackId: string, error: string, options: AnswerOptions = {}): Promise<boolean> {
    const by = answererOf("reject()", options);
    return (await this.#claim()).callbacks.reject(callbackId, error, by);
  }

  override compact(options: CompactOptions & ContextOption = {}): Promise<boolean> {
    return super.compact(options);
  }

  /** What approvers have allowed for the rest of this session, and what the agent's `savedGrants` list. */
  async grants(): Promise<Grant[]> {
    return (await this.#claim()).callbacks.grants.list(this.#agent.setup.savedGrants);
  }

  /** Takes back one of `grants()`, so that such calls ask again. Resolves with false if there is no such grant. */
  async revokeGrant(grant: Grant): Promise<boolean> {
    const checked = checkedGrant(grant);
    return (await this.#claim()).callbacks.grants.revoke(checked, this.#agent.setup.savedGrants);
  }

  /** Hooks that screen the prompt get `context`, or else the turn's. */
  async steer(prompt: Prompt, options: Pick<LocalRunOptions, "idempotencyKey" | "context"> = {}): Promise<boolean> {
    checkOptions("steer()", options, STEER_RULES);
    const { idempotencyKey } = options;
    const given = promptBlocks(prompt);
    const claimed = await this.#claim();
    const { record, conversation } = claimed;
    // A run that has just been asked for may not have put its turn in the record yet.
    while (this.running && !isUnfinished(record.history)) await this.#nextChange(claimed);
    const isRepeat = (): boolean => idempotencyKey !== undefined && wasSteeredWith(record.history, idempotencyKey);
    const isWanted = (): boolean => isUnfinished(record.history) && !isRepeat();
    const { hooks } = conversation.setup;
    let content = given;
    if (isWanted() && hooks.some(({ beforeTurn }) => beforeTurn)) {
      const brought = options.context ?? (await this.makeContext?.(claimed.writer.session));
      const context = brought ?? this.#contextOf(lastOpening(record.history));
      content = await screenPrompt(given, hooks, conversation.context(new AbortController().signal, context));
    }
    if (isWanted()) {
      // The message is recorded twice: when it is queued, and when it is delivered.
      record.journal.size.check("The prompt", [content, content]);
      queueSteering(record, content, idempotencyKey);
    } else if (!isRepeat()) return false;
    await record.journal.commit();
    return true;
  }

  /**
   * @internal Gets the latest turn ready to go on: restores its settings, with `given` on top. With `isRetry`, a turn
   * that has failed becomes unfinished again.
   */
  async prepare(given: RunSettings | undefined, isRetry: boolean): Promise<void> {
    const claimed = this.#claimed ?? (await this.#claim());
    const { record } = claimed;
    const { turn, settings: stored } = lastOpening(record.history)?.annotations ?? {};
    const settings = turn && (given ?? stored) && (await this.#applySettings(claimed, turn.id, given, stored));
    if (isRetry) reopenTurn(record);
    if (settings && given) record.annotate(lastTurnIndex(record.history), { settings });
    if (isRetry || given) await record.journal.commit();
  }

  /** @internal The id of the turn that was sent with `key`. Throws if that was another prompt. */
  turnSentWith(prompt: Prompt, key: string): string | undefined {
    const claimed = this.#claimed as Claim;
    return openingAt(claimed.record.history, findEarlierSend(claimed, promptBlocks(prompt), key))?.annotations.turn.id;
  }

  /** @internal Records, for every server to see, when a chat's last reader hung up, or null if a reader is back. */
  markUnread(since: number | null): Promise<void> {
    const { record } = this.#claimed as Claim;
    record.annotate(lastTurnIndex(record.history), { unread_since: since });
    return record.journal.commit();
  }

  /** Makes the conversation use a turn's settings. Returns the part of them that can be stored in the record. */
  async #applySettings(
    { conversation }: Claim,
    turnId: string,
    given?: RunSettings,
    stored?: StoredSettings,
  ): Promise<StoredSettings> {
    const remembered = this.#applied?.turnId === turnId ? this.#applied.settings : undefined;
    const applied = await applySettings(this.#agent.setup, given, stored, remembered);
    this.#applied = { turnId, settings: applied.settings };
    conversation.reconfigure(applied.setup);
    return applied.stored;
  }

  /** @internal */
  protected async runTurn(run: Run<LocalRunOptions>): Promise<RunResult> {
    const { prompt, options, queue } = run;
    const content = prompt === undefined ? undefined : promptBlocks(prompt);
    const claimed = await this.#claimToWork(options.context);
    const { history, journal } = claimed.record;
    const { idempotencyKey } = options;
    // The turn that this run continues, or -1 if it starts a new turn.
    const start = content ? findEarlierSend(claimed, content, idempotencyKey) : lastTurnIndex(history);
    if (!content && start < 0)
      throw new VibeError("not_found", "This session has no turn to resume. Start one with run().");
    const isLatest = start >= 0 && start === lastTurnIndex(history);
    // Sending a failed turn's prompt again, under the same key, is a retry too.
    const isRetry = (run.isRetry || content !== undefined) && isLatest && hasTurnFailed(history);
    if (history[start]?.annotations?.outcome && !isRetry) {
      // The turn has ended already. If the store refused that write at the time, this is another try.
      await journal.commit();
      if (content && wantsText(options)) new TextFollower(start + 1, options).read(history, undefined);
      return replay(turnState(history, start), queue);
    }

    const brought = this.makeContext ? await this.#awaitContext(claimed, run.signal) : options.context;
    if (!brought && this.makeContext) return { state: turnState(history), paused: true };
    const begun = openingAt(history, start);
    const context = brought ?? this.#contextOf(begun);
    const turnId = begun?.annotations.turn.id ?? newId();
    this.#latestContext = { turnId, context };
    claimed.conversation.useContext(context);

    const given = settingsIn(options);
    const opening: Opening | undefined = content && start < 0 ? { id: turnId, content, idempotencyKey } : undefined;
    if (opening) {
      opening.hasContext = context && (!isJson(context) || Object.keys(context).length > 0);
      journal.size.check("The prompt", content);
      if (given) opening.settings = await this.#applySettings(claimed, opening.id, given);
      claimed.listeners.turnId = opening.id;
    } else await this.prepare(given, isRetry);
    const stopFollowing = queue && claimed.listeners.follow((event) => queue.push(event));
    try {
      return await this.#drive(claimed, opening, run);
    } finally {
      stopFollowing?.();
    }
  }

  /** @internal */
  protected async cancelTurn(): Promise<void> {
    const claimed = await this.#claim();
    if (this.running || !isUnfinished(claimed.record.history)) return;
    abandonCalls(claimed.record.history, claimed.conversation);
    await endAsCanceled(claimed);
  }

  /** @internal */
  protected async dropTurns(fromTurnId: string): Promise<Prompt> {
    const { record, conversation, callbacks, listeners } = await this.#claim();
    const index = indexOfTurn(record.history, fromTurnId);
    const prompt = promptOf(openingAt(record.history, index)?.payload.content ?? []);
    abandonCalls(record.history, conversation);
    record.truncate(index);
    conversation.window.forget();
    callbacks.grants.forget();
    listeners.turnId = turnState(record.history).id;
    await record.journal.commit();
    return prompt;
  }

  /** @internal */
  protected async summarize(
    signal: AbortSignal,
    { instructions, context }: CompactOptions & ContextOption,
  ): Promise<boolean> {
    const { conversation, record, callbacks, writer } = await this.#claimToWork(context);
    if (isUnfinished(record.history)) throw turnUnfinished();
    conversation.useContext(context ?? (await this.makeContext?.(writer.session)) ?? conversation.runContext);
    const host = { announce: () => undefined, handlerFailed() {} };
    return runCompaction({ conversation, record, callbacks, host, signal }, instructions);
  }

  /** @internal */
  protected async copy({ id, before, metadata }: ForkOptions): Promise<Session<Value>> {
    const { record, writer } = await this.#claim();
    const options = { id, inputs: writer.session.inputs, metadata: metadata ?? writer.session.metadata };
    const copy = new Session<Value>(this.#agent, this.#store, options, historyBefore(snapshot(record.history), before));
    const claimed = await copy.#claim();
    // The open calls are still the original's, so their tools are not told that they were cancelled.
    if (isUnfinished(claimed.record.history)) await endAsCanceled(claimed);
    return copy;
  }

  /** @internal */
  protected async readHistory(): Promise<HistoryEntry[]> {
    return (await this.#claim()).record.history;
  }

  /** @internal */
  protected async release(): Promise<void> {
    const claimed = this.#claimed ?? (await this.#claiming?.catch(() => undefined));
    if (!claimed) return;
    try {
      await claimed.conversation.close();
    } finally {
      claimed.record.seal();
      // Whatever is unsaved has already been reported by the call that wrote it. This is one more try.
      await claimed.record.journal.commit().catch(() => {});
      await claimed.writer.close();
    }
  }

  /** Runs a new turn, or without `opening` the unfinished one, until it ends, parks or pauses. */
  async #drive(claimed: Claim, opening: Opening | undefined, run: Run<LocalRunOptions>): Promise<RunResult> {
    const { conversation, record, callbacks, listeners } = claimed;
    const { options, signal, queue } = run;
    const { onApproval, onCallback, pause } = options;
    const handlerErrors: unknown[] = [];
    const host: Host = {
      onApproval,
      onCallback,
      hold: () => this.hold,
      handlerFailed: (error) => handlerErrors.push(error),
      announce: (payload) => {
        listeners.emit({ type: "callback_call", payload });
        return queue?.caughtUp();
      },
    };
    const turnOptions = { conversation, record, callbacks, host, signal, pause, textHandlers: options };
    let end: TurnEnd;
    try {
      end = await runTurn(turnOptions, opening);
      while (end.stop === "parked" && callbacks.canResume(end.parked)) end = await runTurn(turnOptions);
    } catch (error) {
      if (!(error instanceof StoreFailure)) throw error;
      throw turnError(error.code, error.message, turnState(record.history), this.id, error.cause);
    }
    const state = listeners.announceResult();
    listeners.warnIfUnheard(this.#agent.setup);
    return { state, paused: end.stop === "paused", cause: end.stop === "ended" ? end.cause : handlerErrors[0] };
  }

  /** The context that this object last ran the turn with. Throws if the turn began with one that is not known here. */
  #contextOf(opening: OpeningEntry | undefined): RunContext | undefined {
    const { turn, has_context } = opening?.annotations ?? {};
    const context = this.#latestContext?.turnId === turn?.id ? this.#latestContext?.context : undefined;
    if (context || !has_context) return context;
    throw invalidConfig("This turn began with a context, which is never stored. Give it again to go on.");
  }

  /** Calls `makeContext`. As with a hook, the run stops waiting for it shortly after a cancellation. */
  async #awaitContext({ writer }: Claim, signal: AbortSignal): Promise<RunContext | undefined> {
    const stop = stopSignal(signal);
    return Promise.race([this.makeContext?.(writer.session), stop.abandoned]).finally(stop.release);
  }

  /** Claims the session in its store, once. Hooks that screen an imported history are given `context`. */
  #claim(context?: RunContext): Promise<Claim> {
    this.assertOpen();
    const { inputs, metadata, history } = this.#options;
    this.#claiming ??= claim(this.#store, {
      id: this.id,
      inputs,
      metadata,
      setup: this.#agent.setup,
      seed: this.#seed,
      screeningContext: history && (this.makeContext ?? (() => context)),
    }).then(
      (claimed) => (this.#claimed = claimed),
      (error: unknown) => {
        this.#claiming = undefined;
        throw error;
      },
    );
    return this.#claiming;
  }

  /** Also applies what `configure` has changed. Doing so only between runs keeps a turn's tools and rules in step. */
  async #claimToWork(context: RunContext | undefined): Promise<Claim> {
    const claimed = await this.#claim(context);
    claimed.conversation.reconfigure(this.#agent.setup);
    return claimed;
  }

  /** Resolves at the next event, or when the work that is under way ends. */
  async #nextChange({ listeners }: Claim): Promise<void> {
    let stopListening: (() => void) | undefined;
    await Promise.race([new Promise((resolve) => (stopListening = listeners.add(resolve))), this.whenIdle()]);
    stopListening?.();
  }
}

async function endAsCanceled({ record, listeners }: Claim): Promise<void> {
  endTurn(record, { status: "canceled" });
  await record.journal.commit();
  listeners.announceResult();
}

/** The index of the turn that was sent with this idempotency key, or -1. */
function findEarlierSend({ record, conversation }: Claim, content: ContentBlock[], key: string | undefined): number {
  if (key === undefined) return -1;
  const index = findTurn(record.history, "idempotency_key", key);
  const opening = openingAt(record.history, index);
  const earlier = opening?.payload.content;
  // If the turn failed before hooks had passed its prompt, the prompt was not recorded, and is sent afresh.
  if (earlier?.length === 0 && index === lastTurnIndex(record.history) && hasTurnFailed(record.history)) return -1;
  const mayBeRewritten = !opening?.annotations.as_sent && conversation.setup.hooks.some((hooks) => hooks.beforeTurn);
  if (earlier && !mayBeRewritten && !sameJson(earlier, content)) {
    const problem = `The idempotencyKey ${JSON.stringify(key)} was used for another prompt. Use a new key.`;
    throw new VibeError("invalid_input", problem);
  }
  return index;
}
