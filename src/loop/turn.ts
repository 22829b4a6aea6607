import type { Budget } from "../models/budget.js";
import type { Model, ModelRequest } from "../models/model.js";
import { type ModelChoice, modelsOf } from "../models/providers.js";
import { type Generated, generateWithRetries, type Payer, type RetryingSink } from "../models/retry.js";
import { addUsage, callsAtAnyDepth, isStep, lastTurnIndex, NO_USAGE, opensTurn, usageOf } from "../protocol/history.js";
import type { ContentBlock, StoredSettings, TaskOutput, Usage } from "../protocol/record.js";
import { noteEntry, stateEntry } from "../protocol/record.js";
import { type TextHandlers, TextRelay, wantsText } from "../session/text-relay.js";
import { Semaphore } from "../support/async.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { Redactor } from "../support/secrets.js";
import type { Parked, SessionContext } from "../tools/tool.js";
import type { Callbacks, Host } from "./callbacks.js";
import type { Offer } from "./capability.js";
import { requestTokens } from "./context/context-window.js";
import type { Conversation, TurnContext } from "./conversation.js";
import type { Hooks, Redaction } from "./hooks.js";
import { checkPriced, checkProgress, checkSpending, checkSteps, limitsCost } from "./limits.js";
import { generateRedacted } from "./redaction.js";
import type { Instructions, Setup } from "./setup.js";
import type { TaskRecord } from "./task-record.js";

export interface TurnOptions {
  /** Cancels the turn. */
  signal: AbortSignal;
  conversation: Conversation;
  record: TaskRecord;
  callbacks: Callbacks;
  host: Host;
  textHandlers?: TextHandlers | undefined;
  /** Stops before the next model call, leaving the turn to be resumed. */
  pause?: AbortSignal | undefined;
  /** For a turn that is nested in a call: the turn of that call, and the ids of the calls that it is nested in. */
  parent?: { turn: Turn; path: string[] } | undefined;
}

/** The prompt that starts a new turn, and what is recorded beside it. */
export type Opening = {
  id: string;
  content: ContentBlock[];
  idempotencyKey?: string | undefined;
  settings?: StoredSettings | undefined;
  hasContext?: boolean | undefined;
};

export type TurnEnd =
  { stop: "ended"; output: TaskOutput; cause?: unknown } | { stop: "parked"; parked: Parked } | { stop: "paused" };

/** The type of `runTurn`. It is passed down to calls, which may nest turns, since importing it would make a cycle. */
export type RunTurn = (options: TurnOptions, opening?: Opening) => Promise<TurnEnd>;

/** The part of a request that stays the same from step to step, unless a capability changes it. */
export type Preamble = Pick<ModelRequest, "instructions" | "tools" | "outputSchema">;

/** Wraps each turn, model call and tool call in a span. */
export interface Tracing {
  turn(turn: Turn, run: () => Promise<TurnEnd>): Promise<TurnEnd>;
  chat(turn: Turn, request: ModelRequest, run: () => Promise<Generated>, model: Model | undefined): Promise<Generated>;
  call(
    place: { turn: Turn; record: TaskRecord; path: string[] },
    index: number,
    run: () => Promise<void>,
  ): Promise<void>;
}

/** One run of a turn: what its steps and calls share. */
export class Turn {
  readonly conversation: Conversation;
  readonly callbacks: Callbacks;
  readonly host: Host;
  readonly pause: AbortSignal | undefined;
  /** Ids of the calls that this turn is nested in. */
  readonly path: string[];
  /** The setup of the agent that has the conversation. A handoff replaces it. */
  setup!: Setup;
  readonly record: TaskRecord;
  readonly signal: AbortSignal;
  readonly context: TurnContext;
  /** The turns from the root down to this one. There are several when this is a subagent's turn. */
  readonly lineage: readonly Turn[];
  /** The tool hooks of every turn in the lineage, so that a nested turn escapes no policy. */
  toolHooks: readonly Hooks[] = [];
  /** The `redact` hooks of every turn in the lineage, nearest first. */
  redactions: readonly Redaction[] = [];
  readonly secrets: Redactor;
  /** Limits how many calls run at once. */
  slots!: Semaphore;
  readonly tracing: Tracing | undefined;
  /** The models to try, in order. Once a fallback has answered, those before it are dropped for the rest of the run. */
  models: readonly Model[] = [];
  usage: Usage = NO_USAGE;
  steps = 0;
  /** How many turns have been nested in this one, at any depth. */
  nestedTurns = 0;
  /** The tools of the latest request. Open calls are looked up among them. */
  offer: Offer | undefined;
  preamble: Preamble | undefined;
  /** The relay that gave the latest reply's text to `onText`. It can take that text back. */
  relay: TextRelay | undefined;
  /** Whether cost is limited, here or by a calling or earlier agent. Every model then needs a price. */
  limitsCost = false;
  readonly #textHandlers: TextHandlers | undefined;
  /** The budgets of this agent, of those that it is nested in, and of those that handed it the conversation. */
  #budgets: readonly Budget[] = [];
  #instructions: string | undefined;
  /** The models that hooks have named by id, kept so that each is made once. */
  readonly #chosen = new Set<Model>();

  constructor(options: TurnOptions, signal: AbortSignal, tracing?: Tracing) {
    const { conversation, record, parent } = options;
    this.conversation = conversation;
    this.callbacks = options.callbacks;
    this.host = options.host;
    this.pause = options.pause;
    this.#textHandlers = options.textHandlers;
    this.path = parent?.path ?? [];
    this.record = record.newHandle();
    this.signal = signal;
    this.tracing = tracing;
    this.lineage = [...(parent?.turn.lineage ?? []), this];
    this.followHandoffs();
    this.context = conversation.context(signal);
    this.secrets = this.context.secrets;
  }

  /** Takes up the setup of the agent that has the conversation. Returns whether the agent has changed. */
  followHandoffs(): boolean {
    const { conversation } = this;
    conversation.followHandoffs();
    if (this.setup === conversation.setup) return false;
    this.setup = conversation.setup;
    this.models = this.setup.models;
    this.#inheritPolicies();
    this.slots = new Semaphore(this.setup.limits.maxConcurrentTools);
    this.offer = this.preamble = this.#instructions = undefined;
    return true;
  }

  #inheritPolicies(): void {
    const toolHooks: Hooks[] = [];
    const redacting: Hooks[] = [];
    const budgets: Budget[] = [];
    this.limitsCost = false;
    for (const { setup, conversation } of this.lineage) {
      toolHooks.push(...setup.hooks.filter((hooks) => hooks.beforeTool || hooks.afterTool));
      redacting.unshift(...setup.hooks.filter((hooks) => hooks.redact));
      for (const each of conversation.setups) {
        this.limitsCost ||= limitsCost(each.limits, each.budgets);
        budgets.push(...each.budgets);
      }
    }
    this.toolHooks = toolHooks;
    this.redactions = redacting.length > 0 ? [...new Set(redacting)].flatMap(({ redact }) => redact ?? []) : [];
    this.#budgets = [...new Set(budgets)].sort((a, b) => a.order - b.order);
  }

  /** Call as each reply starts. Returns undefined if the run has no handler for text. */
  newRelay(): TextRelay | undefined {
    const handlers = this.#textHandlers;
    if (handlers && wantsText(handlers)) this.relay = new TextRelay(handlers, this.relay);
    return this.relay;
  }

  /** Counts what earlier runs of this turn have spent. */
  countEarlierRuns(): void {
    const { history } = this.record;
    const start = lastTurnIndex(history);
    this.usage = usageOf(history, start);
    this.steps = history.slice(start).filter(isStep).length;
    const calls = callsAtAnyDepth(history.slice(start));
    this.nestedTurns = calls.filter(({ result }) => result.payload.state.history.some(opensTurn)).length;
  }

  /** Asks the turn's models, or those that a hook chose, and counts what that used. */
  async generate(request: ModelRequest, sink: RetryingSink, choice?: ModelChoice): Promise<Generated> {
    const models = choice === undefined ? this.models : this.#checkChosen(choice);
    const payer: Payer = {
      budgets: this.#budgets,
      inputTokens: requestTokens,
      wasted: (usage) => {
        this.record.add(noteEntry("usage", null, { usage }));
        this.#count(usage);
      },
    };
    const { keys } = this.context.context;
    const keyed = keys ? { ...request, keys: () => keys } : request;
    const ask = (into: RetryingSink) => generateWithRetries(models, keyed, into, payer);
    const run = () => generateRedacted(ask, sink, this.redactions, !!request.outputSchema);
    const generated = await (this.tracing ? this.tracing.chat(this, request, run, models[0]) : run());
    this.#count(generated.reply.usage);
    if (choice === undefined && generated.model !== models[0])
      this.models = models.slice(models.indexOf(generated.model));
    return generated;
  }

  /** A model that the agent's options do not name must meet the same limits, and have its key hidden too. */
  #checkChosen(choice: ModelChoice): readonly Model[] {
    const models = modelsOf(choice, [...this.setup.models, ...this.#chosen]);
    if (this.limitsCost) checkPriced(models);
    for (const [at, named] of [choice].flat().entries())
      if (typeof named === "string") this.#chosen.add(models[at] as Model);
    this.conversation.hideKeysOf(models);
    return models;
  }

  /** Counts usage that did not come through `generate`, such as a web search's. */
  charge(usage: Usage): void {
    for (const budget of this.#budgets) budget.charge(usage);
    this.#count(usage);
  }

  #count(usage: Usage): void {
    for (const turn of this.lineage) turn.usage = addUsage(turn.usage, usage);
  }

  /** Throws unless the turn may take another step. */
  checkLimits(): void {
    checkProgress(this.record, this.setup.limits);
    for (const { setup } of this.lineage) checkSteps(setup.limits, this.steps);
    // After a handoff, nothing else has checked these models against a cost limit that the run set.
    if (this.limitsCost) checkPriced(this.models);
    this.checkSpending();
  }

  checkSpending(): void {
    for (const { setup, usage } of this.lineage) checkSpending(setup.limits, usage);
    for (const budget of this.#budgets) budget.check();
  }

  /** Gathers the tools and instructions for the next step, and records the notes that capabilities have left. */
  async newOffer(): Promise<Offer> {
    const { toolbox, notes } = this.conversation;
    const { instructions } = this.setup;
    this.#instructions ??=
      typeof instructions === "string" ? instructions : await instructionsFrom(instructions, this.context);
    this.offer = await toolbox.offer(this.#instructions, this.record.history);
    this.conversation.hideKeysOf(this.offer.callable);
    for (const [type, content] of notes.splice(0)) this.record.add(stateEntry(type, this.secrets.toJson(content)));
    return this.offer;
  }
}

async function instructionsFrom(instructions: Exclude<Instructions, string>, context: SessionContext): Promise<string> {
  let text: unknown;
  try {
    text = await instructions(context);
  } catch (cause) {
    if (cause instanceof VibeError) throw cause;
    throw new VibeError("hook_failed", `The instructions function threw: ${messageOf(cause)}`, { cause });
  }
  if (typeof text === "string") return text;
  throw new VibeError("hook_failed", `The instructions function must return a string, but gave ${typeof text}.`);
}
