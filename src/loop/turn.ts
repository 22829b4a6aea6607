import type { Model, ModelRequest } from "../models/model.js";
import { type Generated, generateWithRetries, type RetryingSink } from "../models/retry.js";
import { addUsage, isReply, lastTurnIndex, NO_USAGE, opensTurn, usageOf } from "../protocol/history.js";
import type { HistoryEntry, Usage } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import { Semaphore } from "../support/async.js";
import type { Redactor } from "../support/secrets.js";
import type { SessionContext } from "../tools/context.js";
import type { Callbacks, Host } from "./callbacks.js";
import type { Offer } from "./capability.js";
import type { Conversation } from "./conversation.js";
import type { Hooks } from "./hooks.js";
import type { Preamble } from "./model-step.js";
import type { Setup } from "./setup.js";
import { checkSpending, checkSteps } from "./setup.js";
import type { TaskRecord } from "./task-record.js";
import type { Tracing } from "./tracing.js";

export interface TurnOptions extends Pick<RunOptions, "signal" | "onText" | "onDiscard"> {
  conversation: Conversation;
  record: TaskRecord;
  callbacks: Callbacks;
  host: Host;
  /** Stops before the next model call, leaving the turn to be resumed. */
  pause?: AbortSignal | undefined;
  /** For a subagent: the turn that called it, and the ids of the calls that it is nested in. */
  parent?: { turn: Turn; path: string[] } | undefined;
}

/** One run of a turn: what its steps and calls share. */
export class Turn {
  readonly options: TurnOptions;
  readonly setup: Setup;
  readonly record: TaskRecord;
  readonly signal: AbortSignal;
  readonly context: SessionContext;
  /** The turns from the root down to this one. */
  readonly lineage: readonly Turn[];
  /** Tool hooks are inherited, so that a subagent escapes no policy. */
  readonly toolHooks: readonly Hooks[];
  readonly secrets: Redactor;
  readonly slots: Semaphore;
  readonly tracing: Tracing | undefined;
  /** Once a fallback has answered, those before it are left out for the rest of the run. */
  models: readonly Model[];
  usage: Usage = NO_USAGE;
  steps = 0;
  /** Turns started beneath this one. */
  subagents = 0;
  /** What the latest request offered, and so what the open calls answer. */
  offer: Offer | undefined;
  preamble: Preamble | undefined;

  constructor(options: TurnOptions, signal: AbortSignal, tracing?: Tracing) {
    const { conversation, record, parent } = options;
    this.options = options;
    this.setup = conversation.setup;
    this.record = record.lend();
    this.signal = signal;
    this.models = this.setup.models;
    this.tracing = tracing;
    this.lineage = [...(parent?.turn.lineage ?? []), this];
    this.toolHooks = this.lineage
      .flatMap(({ setup }) => setup.hooks)
      .filter((hooks) => hooks.beforeTool || hooks.afterTool);
    this.secrets = conversation.secrets;
    conversation.readKeys();
    this.slots = new Semaphore(this.setup.limits.maxConcurrentTools);
    this.context = conversation.context(signal);
  }

  /** Counts what earlier runs of this turn have spent. */
  recall(): void {
    const { history } = this.record;
    const start = lastTurnIndex(history);
    this.usage = usageOf(history, start);
    this.steps = history.slice(start).filter(isReply).length;
    this.subagents = nestedTurns(history.slice(start));
  }

  generate(request: ModelRequest, sink: RetryingSink): Promise<Generated> {
    const run = () => generateWithRetries(this.models, request, sink);
    return this.tracing ? this.tracing.chat(this, request, run) : run();
  }

  charge(usage: Usage): void {
    for (const turn of this.lineage) turn.usage = addUsage(turn.usage, usage);
  }

  checkLimits(): void {
    for (const { setup } of this.lineage) checkSteps(setup.limits, this.steps);
    this.checkSpending();
  }

  checkSpending(): void {
    for (const { setup, usage } of this.lineage) checkSpending(setup.limits, usage);
  }

  /** Makes the offer for the next step, and records what capabilities have noted since the last. */
  async newOffer(): Promise<Offer> {
    const { toolbox } = this.options.conversation;
    this.offer = await toolbox.offer(this.setup.instructions, this.record.history);
    this.options.conversation.learnKeysOf(this.offer.callable);
    for (const [type, content] of toolbox.notes.splice(0)) this.record.note(type, this.secrets.toJson(content));
    return this.offer;
  }
}

function nestedTurns(history: readonly HistoryEntry[]): number {
  let count = 0;
  for (const entry of history) {
    if (entry.type !== "task_result") continue;
    const nested = entry.payload.state.history;
    count += nestedTurns(nested) + (nested.some(opensTurn) ? 1 : 0);
  }
  return count;
}
