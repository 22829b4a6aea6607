import { screenPrompt } from "../loop/run-turn.js";
import { newId } from "../loop/task-record.js";
import { promptBlocks, queueSteering, wasSteeredWith } from "../loop/turn-entries.js";
import { runErrorOf, sessionClosed } from "../protocol/errors.js";
import type { Callback, TaskEvent } from "../protocol/events.js";
import { isUnfinished, opensTurn, promptOf, snapshot, turnState } from "../protocol/history.js";
import type { AnswerValue, HistoryEntry, MessageEntry, Prompt, TaskState } from "../protocol/record.js";
import type { AgentSession } from "../protocol/session.js";
import { eventStream } from "../session/event-stream.js";
import { VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import type { SessionSettings } from "./agent-options.js";
import { type Assembled, reassemble } from "./assemble.js";
import { type Claimable, checkSessionOptions, claim, type SessionOptions } from "./claim.js";
import { importHistory } from "./import-history.js";
import { type Listener, LiveSession, type LocalRunOptions, type RunResult } from "./live-session.js";
import { Runner } from "./runner.js";

export interface ForkOptions extends Pick<SessionOptions, "id" | "metadata"> {
  /** The id of a turn that the copy stops short of. */
  before?: string | undefined;
}

/**
 * A conversation with a local agent. It claims its place in the store on first use, and holds it until `close`.
 * `Value` is what a completed turn holds.
 */
export class Session<Value extends AnswerValue = AnswerValue> implements AgentSession {
  readonly id: string;
  readonly #store: Claimable;
  readonly #options: SessionOptions;
  readonly #runner = new Runner(async () => {
    const live = await this.#open();
    // Only between runs, so that no turn has new tools under its old permissions.
    live.conversation.reconfigure(this.#agent.setup);
    return live;
  });
  #agent: Assembled;
  readonly #seed: readonly HistoryEntry[] | undefined;
  #opening: Promise<LiveSession> | undefined;
  #live: LiveSession | undefined;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(agent: Assembled, store: Claimable, options: SessionOptions, seed?: readonly HistoryEntry[]) {
    checkSessionOptions(options);
    this.id = options.id ?? newId();
    this.#agent = agent;
    this.#store = store;
    this.#options = options;
    this.#seed =
      seed ?? (options.history?.length === 0 ? undefined : options.history && importHistory(options.history));
  }

  /** The history so far. A reopened session's is empty until its first use: `await session.state()` loads it. */
  get history(): HistoryEntry[] {
    return snapshot(this.#live?.record.history ?? this.#seed ?? []);
  }

  /** Whether a run is under way. A parked turn is not. */
  get running(): boolean {
    return this.#runner.busy;
  }

  run(prompt: Prompt, options: LocalRunOptions = {}): AsyncIterable<TaskEvent> {
    return this.#stream(prompt ?? "", options);
  }

  runToCompletion(prompt: Prompt, options: LocalRunOptions = {}): Promise<TaskState<Value>> {
    return this.#complete(prompt ?? "", options);
  }

  resume(options: LocalRunOptions = {}): AsyncIterable<TaskEvent> {
    return this.#stream(undefined, options);
  }

  resumeToCompletion(options: LocalRunOptions = {}): Promise<TaskState<Value>> {
    return this.#complete(undefined, options);
  }

  /** @internal */
  execute(prompt: Prompt | undefined, options: LocalRunOptions): Promise<RunResult> {
    return this.#runner.run(prompt, options);
  }

  /** Resolves once all that the session has recorded is durable. */
  async saved(): Promise<void> {
    await (await this.#open()).record.journal.commit();
  }

  async state(): Promise<TaskState<Value>> {
    return turnState((await this.#open()).record.history) as TaskState<Value>;
  }

  /**
   * Gives `listener` the history so far and then every event, of every turn, as it happens. It must not throw.
   * Resolves with a function that stops listening.
   */
  async subscribe(listener: Listener): Promise<() => void> {
    return (await this.#open()).listen(listener);
  }

  async callbacks(): Promise<Callback[]> {
    return (await this.#open()).callbacks.open();
  }

  async answer(callbackId: string, value: unknown): Promise<boolean> {
    return (await this.#open()).callbacks.answer(callbackId, value);
  }

  async reject(callbackId: string, error: string): Promise<boolean> {
    return (await this.#open()).callbacks.reject(callbackId, error);
  }

  /** The names of what approvers have allowed for the rest of this session. */
  async grants(): Promise<string[]> {
    return (await this.#open()).callbacks.grants.list();
  }

  /** Takes back one of `grants()`, so that such calls ask again. Resolves with false if there is none of that name. */
  async revokeGrant(name: string): Promise<boolean> {
    const { callbacks, record } = await this.#open();
    const wasGranted = callbacks.grants.revoke(name);
    await record.journal.commit();
    return wasGranted;
  }

  async steer(prompt: Prompt, { idempotencyKey }: { idempotencyKey?: string | undefined } = {}): Promise<boolean> {
    const given = promptBlocks(prompt);
    const live = await this.#open();
    const { record, conversation } = live;
    if (!isUnfinished(record.history)) await this.#runner.opened(live);
    const isRepeat = (): boolean => idempotencyKey !== undefined && wasSteeredWith(record.history, idempotencyKey);
    const isWanted = (): boolean => isUnfinished(record.history) && !isRepeat();
    const { hooks } = this.#agent.setup;
    const content =
      isWanted() && hooks.length > 0
        ? await screenPrompt(given, hooks, conversation.context(new AbortController().signal))
        : given;
    if (isWanted()) queueSteering(record, content, idempotencyKey);
    else if (!isRepeat()) return false;
    await record.journal.commit();
    return true;
  }

  async cancel(): Promise<void> {
    await this.#runner.stop();
    const live = await this.#open();
    if (!this.running) await live.cancel();
  }

  /** Replaces these of the agent's options from the next run on. What is open stays open. The change is not stored. */
  configure(changes: SessionSettings): void {
    this.#agent = reassemble(this.#agent, changes);
  }

  /** An unfinished turn is cancelled in the copy. */
  async fork(options: ForkOptions = {}): Promise<Session<Value>> {
    checkOptions("fork()", options, { id: is.ANYTHING, before: is.TEXT, metadata: is.OBJECT });
    const { record, writer } = await this.#open();
    const history = snapshot(record.history).slice(
      0,
      options.before === undefined ? undefined : indexOfTurn(record.history, options.before),
    );
    const { inputs, metadata } = writer.session;
    const copy = new Session<Value>(
      this.#agent,
      this.#store,
      { id: options.id, inputs, metadata: options.metadata ?? metadata },
      history,
    );
    await (await copy.#open()).cancel({ isCopy: true });
    return copy;
  }

  /** Summarises the conversation for the model, between turns. Resolves with false if there was nothing to summarise. */
  compact({ signal }: { signal?: AbortSignal | undefined } = {}): Promise<boolean> {
    return this.#runner.exclusively((live, stop) => live.compact(stop), [signal]);
  }

  /** Drops the turn of this id and all after it, and resolves with its prompt. Files stay as the tools left them. */
  rewind(turnId: string): Promise<Prompt> {
    return this.#runner.exclusively(async (live) => {
      const { history } = live.record;
      const index = indexOfTurn(history, turnId);
      const prompt = promptOf((history[index] as MessageEntry).payload.content);
      await live.truncate(index);
      return prompt;
    });
  }

  /** Cancels a run that is under way, and releases the store and every capability. A parked turn stays parked. */
  close(): Promise<void> {
    this.#closing ??= this.#release();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #release(): Promise<void> {
    await this.#runner.stop();
    const live = await this.#opening?.catch(() => undefined);
    await live?.close();
  }

  #open(): Promise<LiveSession> {
    if (this.#closing) return Promise.reject(sessionClosed(this.id, "Reopen it with agent.session({ id })."));
    this.#opening ??= claim(this.#store, this.id, this.#options, this.#agent.setup.inputs, this.#seed).then(
      (claimed) => {
        this.#live = new LiveSession(claimed, this.#agent.setup);
        return this.#live;
      },
      (error: unknown) => {
        this.#opening = undefined;
        throw error;
      },
    );
    return this.#opening;
  }

  async #complete(prompt: Prompt | undefined, options: LocalRunOptions): Promise<TaskState<Value>> {
    const { state, paused, cause } = await this.#runner.run(prompt, options);
    if (state.output.status === "running" && !paused) throw runErrorOf(state, this.id, cause);
    return state as TaskState<Value>;
  }

  #stream(prompt: Prompt | undefined, options: LocalRunOptions): AsyncIterable<TaskEvent> {
    return eventStream(async (reader) => {
      const { state, paused, cause } = await this.#runner.run(prompt, options, reader);
      if (state.output.status === "running" && !paused && cause) throw runErrorOf(state, this.id, cause);
    });
  }
}

function indexOfTurn(history: readonly HistoryEntry[], turnId: string): number {
  const index = history.findIndex((entry) => opensTurn(entry) && entry.annotations?.turn?.id === turnId);
  if (index < 0)
    throw new VibeError(
      "not_found",
      `This session has no turn ${JSON.stringify(turnId)}. A turn's id is its state's id.`,
    );
  return index;
}
