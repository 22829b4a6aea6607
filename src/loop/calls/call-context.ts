import { APPROVAL, type ApprovalRequest, readDecision } from "../../protocol/events.js";
import { type CallEntries, callbacksIn, NO_USAGE, requestOf, usageOf } from "../../protocol/history.js";
import type { Annotations, HistoryEntry, TaskCallEntry, TaskOutput, Usage } from "../../protocol/record.js";
import { NOTE_TYPES, stateEntry } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { LONGEST_TIMER_MS, type MaybePromise, onAbort, type Semaphore } from "../../support/async.js";
import { messageOf } from "../../support/errors.js";
import { type Json, type JsonObject, sameJson } from "../../support/json.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import { SCHEMA, type Schema, toJsonSchema } from "../../tools/schema.js";
import {
  type Assessment,
  type NestedWork,
  Parked,
  type PermissionRequest,
  type Question,
  type Tool,
  type ToolContext,
} from "../../tools/tool.js";
import { hadRolesFor, PERMIT_KEY } from "../callbacks.js";
import { TurnContext } from "../conversation.js";
import { screenReason } from "../guardrails.js";
import { decide } from "../permissions/permissions.js";
import { newId, type TaskRecord } from "../task-record.js";
import type { Turn } from "../turn.js";

/** The annotations of a result entry that the loop itself writes and reads. */
const RESERVED_ANNOTATIONS = [
  "started_at",
  "ended_at",
  "edited_arguments",
  "redacted_input",
  "repeats",
  "imported",
  "abandonable",
  "revoked",
];

const QUESTION_RULES: Rules<Question> = {
  name: is.TEXT,
  input: is.ANYTHING,
  key: is.STRING,
  answerSchema: SCHEMA,
  replay: is.FLAG,
};

export class Denial extends ToolError {
  constructor(reason: string | undefined) {
    super(reason ? `Permission denied: ${reason}` : "Permission denied.");
  }
}

/** Where calls are made: in a step, or inside another call. */
export interface CallPlace {
  readonly turn: Turn;
  readonly record: TaskRecord;
  /** Ids of the calls that `record` is nested in. */
  readonly path: string[];
  readonly signal: AbortSignal;
  readonly tools: readonly Tool[];
  readonly slots: Semaphore;
  /** Makes `context.nested`. It is passed in, since importing it would make a cycle with the pipeline and the loop. */
  readonly nest: (context: CallContext) => NestedWork;
}

/** The `ToolContext` of one attempt at a call. Its other members are for the pipeline alone. */
export class CallContext extends TurnContext implements ToolContext {
  readonly turn: Turn;
  readonly place: CallPlace;
  /** The index of the call's result entry in `place.record`. */
  readonly index: number;
  readonly callId: string;
  approved: ToolContext["approved"];
  /** What the tool has said of the arguments that run, if it was asked. */
  assessment: Assessment | undefined;
  /** Whether the tool's own code has been started. */
  entered = false;
  readonly tool: Tool;
  #nested: NestedWork | undefined;
  #record: TaskRecord | undefined;
  /** The indexes of the callbacks that this attempt has waited for. Asking the same question again opens a new one. */
  #awaited: Set<number> | undefined;

  constructor(place: CallPlace, index: number, tool: Tool) {
    const { turn } = place;
    super(turn.conversation, place.signal, turn.context.context, turn.secrets);
    this.turn = turn;
    this.place = place;
    this.index = index;
    this.callId = place.record.result(index).payload.id;
    this.tool = tool;
  }

  get nested(): NestedWork {
    this.#nested ??= this.place.nest(this);
    return this.#nested;
  }

  get nestedHistory(): readonly HistoryEntry[] {
    return this.place.record.result(this.index).payload.state.history;
  }

  /** For writing `nestedHistory`. */
  get record(): TaskRecord {
    this.#record ??= this.place.record.nested(this.index);
    return this.#record;
  }

  /** The path of whatever is nested in this call. */
  get path(): string[] {
    return [...this.place.path, this.callId];
  }

  // Arrow functions, so that a tool can destructure its context.
  readonly progress = (update: unknown): void => this.place.record.progress(this.index, this.secrets.toJson(update));

  readonly spent = (total: Usage): void => chargeUpTo(total, this);

  readonly ask = async (question: Question): Promise<Json> => {
    checkOptions("context.ask()", question, QUESTION_RULES, { required: ["name"] });
    const { name, key, replay = this.tool.idempotent } = question;
    const input = this.secrets.toJson(question.input);
    const isSameQuestion = (call: TaskCallEntry): boolean =>
      key ? call.annotations?.key === key : sameJson(call.payload.input, input);
    // The schema goes into the record so that hosts can see it, and any process can check an answer.
    const answer_schema =
      question.answerSchema && (await toJsonSchema(question.answerSchema, "input", name).catch(() => undefined));
    const annotations = {
      ...(key && { key }),
      ...(!replay && { live: true as const }),
      ...(answer_schema && { answer_schema }),
    };
    const index = this.#find(name, isSameQuestion) ?? this.openCallback(name, input, annotations);
    const output = await this.awaitAnswer(index, question.answerSchema, replay === true);
    if (output.status === "completed") return output.value;
    throw new ToolError(output.status === "failed" ? output.error : `Nobody answered ${name}.`);
  };

  readonly permit = async (action: PermissionRequest, { replay = this.tool.idempotent } = {}): Promise<void> => {
    const { mustAsk, request } = await this.judge(action);
    const input = this.secrets.toJson(request) as ApprovalRequest;
    const isSame = ({ payload, annotations }: TaskCallEntry): boolean => {
      const asked = payload.input as ApprovalRequest;
      if (annotations?.key !== PERMIT_KEY || !hadRolesFor(input, asked)) return false;
      return asked.tool === input.tool && sameJson(asked.arguments, input.arguments);
    };
    // An earlier answer stands, even if there is no longer a need to ask. An open question is then withdrawn.
    const earlier = this.#find(APPROVAL, isSame);
    if (!mustAsk && (earlier === undefined || this.record.isOpen(earlier))) {
      if (earlier !== undefined) this.withdraw(earlier);
      return;
    }
    const index =
      earlier ?? this.openCallback(APPROVAL, input as Json, { key: PERMIT_KEY, ...(!replay && { live: true }) });
    const output = await this.awaitAnswer(index, undefined, replay === true);
    if (output.status !== "completed") {
      if (mustAsk || output.status === "failed")
        throw new Denial(output.status === "failed" ? output.error : undefined);
      return;
    }
    const answer = readDecision(output.value);
    if (answer.decision === "deny") throw new Denial(await screenReason(this.turn, answer.reason));
    await this.saveGrant(index);
  };

  /** Throws if the permissions deny `call`. Otherwise says whether a person must be asked, and what to show them. */
  async judge(call: PermissionRequest): Promise<{ mustAsk: boolean; request: ApprovalRequest }> {
    const { lineage, conversation, callbacks } = this.turn;
    const { tool, arguments: args, assessment } = call;
    const { decision, reason, questions, roles } = await decide(conversation.policies, call, this);
    if (decision === "deny") throw new Denial(reason);
    if (decision === "allow") return { mustAsk: false, request: { tool, arguments: args as JsonObject } };

    const { preview, revision } = assessment;
    const shown = { tool, arguments: args, reason: reason ?? assessment.reason, preview, revision } as ApprovalRequest;
    // A grant comes from the session's own user, so it cannot replace an approver with a role.
    if (roles) return { mustAsk: true, request: { ...shown, roles } };

    const depth = lineage.findIndex(({ context }) => context.workspace === this.workspace);
    const names = lineage.slice(1, depth + 1).map(({ setup }) => setup.name ?? "a subagent");
    if (depth > 0) shown.sandbox = `${names.join("/")} at ${this.workspace?.root}`;
    const saved = lineage[0]?.setup.savedGrants;
    const { isGranted, open, patterns } = await callbacks.grants.review(shown, questions, saved);
    const offer = patterns && { patterns, savable: saved && true };
    return {
      mustAsk: !isGranted,
      request: { ...shown, reason: open[0]?.reason ?? shown.reason, ...offer } as ApprovalRequest,
    };
  }

  /**
   * Stores the grant of the answered approval at `index`, if its scope is `always`. That is done once, since the grant
   * may be revoked before the call is tried again. A grant for the session is read off the record instead.
   */
  async saveGrant(index: number): Promise<void> {
    const approval = this.record.result(index);
    const { output } = approval.payload.state;
    const answer = output.status === "completed" ? readDecision(output.value) : undefined;
    if (answer?.decision !== "allow" || answer.scope !== "always" || approval.annotations?.grant_saved) return;
    await this.turn.lineage[0]?.setup.savedGrants?.add(requestOf(approval).patterns ?? []);
    this.record.annotate(index, { grant_saved: true });
  }

  /** Cancels a question that no longer matters. Left open, it could take a denial while the call is running. */
  withdraw(index: number): void {
    this.record.settle(index, { status: "canceled" });
    this.turn.callbacks.withdrawCancelled();
  }

  readonly annotate = (annotations: Annotations): void => {
    const reserved = RESERVED_ANNOTATIONS.find((name) => name in annotations);
    if (reserved) throw invalidConfig(`The annotation "${reserved}" is reserved. Use another name.`);
    this.place.record.annotate(this.index, this.secrets.toJson(annotations) as Annotations);
  };

  /** Adds a note inside the call. `usage` is for work that has no reply in this record, such as a web search. */
  note(type: string, content: Json, usage?: Usage): void {
    this.record.add(stateEntry(type, this.secrets.toJson(content), usage && { usage }));
    if (usage) this.turn.charge(usage);
  }

  /** Runs the tool's own code, giving up on it after `timeoutMs`. */
  withTimeout<T>(timeoutMs: number | undefined, run: () => MaybePromise<T>): MaybePromise<T> {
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

  /** A call that parked is run again from its start. This finds the callback that it opened the time before. */
  #find(name: string, isSameQuestion: (call: TaskCallEntry) => boolean): number | undefined {
    const isMatch = ({ call, index }: CallEntries): boolean =>
      call.payload.name === name && !this.#awaited?.has(index) && isSameQuestion(call);
    return callbacksIn(this.nestedHistory).find(isMatch)?.index;
  }

  openCallback(name: string, input: Json, annotations?: TaskCallEntry["annotations"]): number {
    return this.record.addCall({ type: "callback", id: newId(), name, input }, annotations);
  }

  /** Puts the callback to the host. If it is left open, throws `Parked`, or cancels it if the call cannot park. */
  async awaitAnswer(index: number, answerSchema: Schema | undefined, canPark: boolean): Promise<TaskOutput> {
    const { record, signal } = this;
    const { callbacks, host } = this.turn;

    this.#awaited ??= new Set();
    this.#awaited.add(index);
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

/** Charges the part of a tool's running total that is not counted yet. Past a limit, it throws to stop the call. */
function chargeUpTo(spent: Usage, context: CallContext): void {
  const { turn, record } = context;
  const counted = usageOf(record.history);
  const usage: Usage = { ...NO_USAGE };
  // Another server's figures may be missing.
  for (const name of Object.keys(usage) as (keyof Usage)[])
    usage[name] = Math.max((spent[name] ?? 0) - (counted[name] ?? 0), 0) || 0;
  if (usage.total_tokens === 0 && usage.cost_usd === 0) return;

  // An unknown cost would make the total unknown, and so lift the limit.
  if (spent.cost_usd === null && !turn.limitsCost) usage.cost_usd = null;
  context.note(NOTE_TYPES.usage, null, usage);

  if (spent.cost_usd === null && turn.limitsCost)
    throw new ToolError("The call was stopped: limits.maxCostUsd needs the price of its model, which is unknown.");
  try {
    turn.checkSpending();
  } catch (error) {
    throw new ToolError(`The call was stopped. ${messageOf(error)}`);
  }
}
