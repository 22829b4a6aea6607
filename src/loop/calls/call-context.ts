import { APPROVAL, type ApprovalDecision, type ApprovalRequest } from "../../protocol/events.js";
import { NO_USAGE, usageOf } from "../../protocol/history.js";
import type { HistoryEntry, StateEntry, TaskCallEntry, TaskOutput, Usage } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { LONGEST_TIMER_MS, type MaybePromise, onAbort, type Semaphore } from "../../support/async.js";
import { messageOf } from "../../support/errors.js";
import type { Json } from "../../support/json.js";
import { Parked, type Question, type ToolContext } from "../../tools/context.js";
import { toJsonSchema } from "../../tools/schemas/schema.js";
import type { Tool } from "../../tools/tool.js";
import type { Workspace } from "../../workspace/workspace.js";
import { readDecision } from "../permissions/grants.js";
import { newId, stateEntry, type TaskRecord } from "../task-record.js";
import type { Turn } from "../turn.js";

/** Where calls are made: in a step, or inside another call. */
export interface CallPlace {
  readonly turn: Turn;
  readonly record: TaskRecord;
  /** Ids of the calls that `record` is nested in. */
  readonly path: string[];
  readonly signal: AbortSignal;
  readonly tools: readonly Tool[];
  readonly slots: Semaphore;
}

/** The `ToolContext` of one attempt at a call. Capabilities that nest work in a call use the rest of it. */
export class CallContext implements ToolContext {
  readonly place: CallPlace;
  /** Of the call's result entry. */
  readonly index: number;
  readonly callId: string;
  signal: AbortSignal;
  approved: ApprovalRequest | undefined;
  /** Whether the tool's own code has been started. */
  entered = false;
  readonly #tool: Tool;
  #record: TaskRecord | undefined;
  #collected: Set<number> | undefined;

  constructor(place: CallPlace, index: number, tool: Tool) {
    this.place = place;
    this.index = index;
    this.callId = place.record.result(index).payload.id;
    this.signal = place.signal;
    this.#tool = tool;
  }

  get turn(): Turn {
    return this.place.turn;
  }

  /** The history nested in this call. */
  get record(): TaskRecord {
    this.#record ??= this.place.record.nested(this.index);
    return this.#record;
  }

  /** The path of whatever is nested in this call. */
  get path(): string[] {
    return [...this.place.path, this.callId];
  }

  get sessionId(): string {
    return this.turn.context.sessionId;
  }

  get history(): readonly HistoryEntry[] {
    return this.turn.context.history;
  }

  get workspace(): Workspace | undefined {
    return this.turn.context.workspace;
  }

  get secrets(): ToolContext["secrets"] {
    return this.turn.secrets;
  }

  get input(): ToolContext["input"] {
    return this.turn.context.input;
  }

  // Arrow functions, so that a tool can destructure its context.
  readonly progress = (update: unknown): void =>
    this.place.record.progress(this.index, this.turn.secrets.toJson(update));

  readonly spent = (total: Usage): void => chargeUpTo(total, this);

  readonly ask = async (question: Question): Promise<Json> => {
    const { name, key, replay = this.#tool.idempotent } = question;
    const input = this.turn.secrets.toJson(question.input);
    const same = (call: TaskCallEntry): boolean =>
      key ? call.annotations?.key === key : sameJson(call.payload.input, input);
    // The schema goes into the record so that hosts can see it, and any process can check an answer.
    const answer_schema =
      question.answerSchema && (await toJsonSchema(question.answerSchema, "input", name).catch(() => undefined));
    const annotations = {
      ...(key && { key }),
      ...(!replay && { live: true as const }),
      ...(answer_schema && { answer_schema }),
    };
    const index = this.#find(name, same) ?? this.#open(name, input, annotations);
    const output = await this.#collect(index, question, replay === true);
    if (output.status === "completed") return output.value;
    throw new ToolError(output.status === "failed" ? output.error : `Nobody answered ${name}.`);
  };

  /** The arguments that an earlier attempt showed to the approver. */
  get argumentsShown(): Json | undefined {
    const index = this.#find(APPROVAL, () => true);
    return index === undefined ? undefined : (this.record.call(index).payload.input as ApprovalRequest).arguments;
  }

  /** An approval on record for the same arguments stands, even over a grant that came later. */
  async seekApproval(request: ApprovalRequest, granted: boolean): Promise<Exclude<ApprovalDecision, string>> {
    const input = this.turn.secrets.toJson(request);
    const argumentsOf = (json: Json): Json => (json as ApprovalRequest).arguments;
    const earlier = this.#find(APPROVAL, (call) => sameJson(argumentsOf(call.payload.input), argumentsOf(input)));
    if (granted && (earlier === undefined || this.record.isOpen(earlier))) return { decision: "allow" };
    const index = earlier ?? this.#open(APPROVAL, input);
    const output = await this.#collect(index, {}, true);
    this.approved = this.record.call(index).payload.input as ApprovalRequest;
    if (output.status === "completed") return readDecision(output.value);
    return output.status === "failed" ? { decision: "deny", reason: output.error } : { decision: "deny" };
  }

  /** Runs the tool's own code, giving up on it after `timeoutMs`. */
  within<T>(timeoutMs: number | undefined, run: () => MaybePromise<T>): MaybePromise<T> {
    this.entered = true;
    if (timeoutMs === undefined || timeoutMs > LONGEST_TIMER_MS) return run();
    const outer = this.signal;
    const controller = new AbortController();
    this.signal = controller.signal;
    let timer: NodeJS.Timeout | undefined;
    const stopListening = onAbort(outer, () => {
      clearTimeout(timer);
      controller.abort(outer.reason);
    });
    return new Promise<T>((resolve, reject) => {
      timer = setTimeout(() => {
        const error = new ToolError(`The call timed out after ${timeoutMs} ms. Its outcome is unknown.`);
        reject(error);
        controller.abort(error);
      }, timeoutMs);
      Promise.resolve(run()).then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      stopListening();
    });
  }

  /** The first callback of an earlier attempt that matches and that this attempt has not collected. */
  #find(name: string, same: (call: TaskCallEntry) => boolean): number | undefined {
    const at = this.record.history.findIndex(
      (entry, at) =>
        entry.type === "task_call" &&
        entry.payload.type === "callback" &&
        entry.payload.name === name &&
        !this.#collected?.has(at + 1) &&
        same(entry),
    );
    return at < 0 ? undefined : at + 1;
  }

  #open(name: string, input: Json, annotations?: TaskCallEntry["annotations"]): number {
    return this.record.addCall({ type: "callback", id: newId(), name, input }, annotations);
  }

  async #collect(
    index: number,
    { answerSchema }: Pick<Question, "answerSchema">,
    canPark: boolean,
  ): Promise<TaskOutput> {
    const { record, signal } = this;
    const { callbacks, host } = this.turn.options;

    this.#collected ??= new Set();
    this.#collected.add(index);
    await record.journal.commit();
    signal.throwIfAborted();
    if (record.isOpen(index)) await callbacks.offer({ record, index }, this.path, answerSchema, host, signal);
    signal.throwIfAborted();
    if (record.isOpen(index)) {
      if (canPark) throw new Parked([record.call(index).payload.id]);
      record.settle(index, { status: "canceled" });
    }
    return record.result(index).payload.state.output;
  }
}

function sameJson(a: Json, b: Json): boolean {
  return process.getBuiltinModule("node:util").isDeepStrictEqual(a, b);
}

/** Counts what a call used outside this process. `entry` carries it in the call's history, where a subagent's is too. */
export function charge(usage: Usage, entry: StateEntry, { turn, record }: CallContext): void {
  record.add({ ...entry, annotations: { usage } });
  turn.charge(usage);
}

/** Charges the part of a running total that is not counted yet, and stops the call at a limit. */
export function chargeUpTo(spent: Usage, context: CallContext): void {
  const { turn, record } = context;
  const counted = usageOf(record.history);
  const usage: Usage = { ...NO_USAGE };
  // Another server's figures may be missing.
  for (const name of Object.keys(usage) as (keyof Usage)[])
    usage[name] = Math.max((spent[name] ?? 0) - (counted[name] ?? 0), 0) || 0;
  if (usage.total_tokens === 0 && usage.cost_usd === 0) return;

  // An unknown cost would make the total unknown, and so lift the limit.
  const isCostLimited = turn.lineage.some(({ setup }) => setup.limits.maxCostUsd !== undefined);
  if (spent.cost_usd === null && !isCostLimited) usage.cost_usd = null;
  charge(usage, stateEntry("agent.usage", null), context);

  if (spent.cost_usd === null && isCostLimited)
    throw new ToolError("The call was stopped: limits.maxCostUsd needs the price of its model, which is unknown.");
  try {
    turn.checkSpending();
  } catch (error) {
    throw new ToolError(`The call was stopped. ${messageOf(error)}`);
  }
}
