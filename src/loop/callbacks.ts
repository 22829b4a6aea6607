import { APPROVAL, type ApprovalRequest, type Callback, mayAnswer, rolesFor } from "../protocol/events.js";
import { callsAtAnyDepth, isCallApproval, isCallback, openCallbacks, openResults } from "../protocol/history.js";
import type { TaskCallEntry, TaskOutput, TaskResultEntry } from "../protocol/record.js";
import type { Answerer, RunOptions } from "../protocol/session.js";
import { consult } from "../session/options.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { isObject, type Json } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { problemWith } from "../support/options.js";
import type { Redactor } from "../support/secrets.js";
import { type Schema, validate } from "../tools/schema.js";
import type { Parked } from "../tools/tool.js";
import { Grants } from "./permissions/grants.js";
import type { TaskRecord } from "./task-record.js";

/** The program that runs a turn, as callbacks see it. */
export interface Host extends Pick<RunOptions, "onApproval" | "onCallback"> {
  /** Tells listeners. Resolves when a reader of events has had its chance to answer. */
  announce(callback: Callback): Promise<void> | undefined;
  /** While tool calls must wait, as after a chat's last reader has hung up, gives a promise for the end of the wait. */
  hold?(): Promise<void> | undefined;
  /** A handler threw or gave a bad answer. The callback stays open. */
  handlerFailed(error: unknown): void;
}

/** Where a callback's result entry is: its index, in a history that may be nested. */
type Place = { record: TaskRecord; index: number };

/** A callback that this process has put to a host. */
type Offered = Place & {
  entry: TaskResultEntry;
  schema: Schema | undefined;
  host: Host;
  /** Aborts to tell the host's handler that its answer is no longer needed. Unset once the handler is done. */
  unneeded: AbortController | undefined;
};

/** The callbacks of one session, at every depth. */
export class Callbacks {
  readonly grants: Grants;
  readonly #root: TaskRecord;
  readonly #secrets: () => Redactor;
  readonly #editSchemaOf: (approval: Callback) => Promise<Schema | undefined>;
  readonly #offered = new Map<string, Offered>();
  readonly #listeners = new Set<() => void>();

  constructor(
    root: TaskRecord,
    secrets: () => Redactor,
    editSchemaOf: (approval: Callback) => Promise<Schema | undefined>,
  ) {
    this.#editSchemaOf = editSchemaOf;
    this.#root = root;
    this.#secrets = secrets;
    this.grants = new Grants(root);
  }

  /**
   * Whether a parked call or turn has had an answer, and so can go on. This is the only place that decides it. It reads
   * the record, so it also sees an answer that came while `Parked` was being thrown or the turn was being saved.
   */
  canResume({ callbackIds }: Parked): boolean {
    return callbackIds.some((id) => this.#offered.get(id)?.entry.generation_status !== "generating");
  }

  /** Returns a function that stops listening. */
  onSettled(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Puts a callback to the host, once in each run. Resolves when it is settled, or when the host has left it open. */
  async offer(
    { record, index }: Place,
    path: string[],
    schema: Schema | undefined,
    host: Host,
    signal: AbortSignal,
  ): Promise<void> {
    const { id, name, input } = record.call(index).payload;
    const earlier = this.#offered.get(id);
    if (earlier?.host === host && !earlier.unneeded) return;
    const unneeded = new AbortController();
    const offered: Offered = { record, index, entry: record.result(index), schema, host, unneeded };
    const callback = { id, name, input, path };
    this.#offered.set(id, offered);
    const stopListening = onAbort(signal, () => unneeded.abort());
    await new Promise((resolve) => {
      onAbort(unneeded.signal, () => resolve(undefined));
      Promise.all([host.announce(callback), this.#consult(callback, host, unneeded.signal)]).then(resolve);
    });
    offered.unneeded = undefined;
    stopListening();
  }

  /** Forgets the callbacks that were cancelled with their call or turn, and tells their handlers to stop. */
  withdrawCancelled(): void {
    for (const [id, { entry }] of this.#offered) if (entry.generation_status === "complete") this.#withdraw(id);
  }

  async answer(id: string, answer: unknown, by?: Answerer): Promise<boolean> {
    const place = this.#find(id);
    if (!place) return this.#alreadySettled(id);
    const call = place.record.call(place.index);
    const { payload, annotations } = call;
    checkAnswerer(call, by);
    const value = this.#secrets().toJson(answer);
    let schema = this.#offered.get(id)?.schema ?? annotations?.answer_schema;
    // After a reopen, edited arguments need the tool's schema, which is not in the record.
    if (!schema && isCallApproval(call) && isObject(value) && value.arguments)
      schema = await this.#editSchemaOf(openCallbacks(this.#root.history).find((each) => each.id === id) as Callback);
    const problem =
      (payload.name === APPROVAL && problemWithDecision(value, call)) ||
      (schema && (await validate(schema, value)).problem);
    if (problem)
      throw new VibeError("invalid_input", `The answer to ${payload.name} does not fit (${problem}). Answer it again.`);
    return this.#settle(id, { status: "completed", value }, by);
  }

  reject(id: string, error: string, by?: Answerer): Promise<boolean> {
    return this.#settle(id, { status: "failed", error: this.#secrets().hide(String(error)) }, by);
  }

  async #consult(callback: Callback, host: Host, signal: AbortSignal): Promise<void> {
    try {
      const value = await consult(callback, host, signal);
      if (value !== undefined && !signal.aborted) await this.answer(callback.id, value);
    } catch (error) {
      if (!signal.aborted) host.handlerFailed(error);
    }
  }

  async #settle(id: string, output: TaskOutput, by: Answerer | undefined): Promise<boolean> {
    const place = this.#find(id);
    if (!place) return this.#alreadySettled(id);
    const { record, index } = place;
    const { name, input } = record.call(index).payload;
    checkAnswerer(record.call(index), by);
    record.journal.size.checkUnlessSmall("The answer", output);
    if (by) record.annotate(index, { answered_by: by.id });
    record.settle(index, output);
    if (name === APPROVAL && output.status === "completed") this.grants.add(input, output.value);
    this.#withdraw(id);
    for (const listener of [...this.#listeners]) listener();
    await record.journal.commit();
    return true;
  }

  #withdraw(id: string): void {
    this.#offered.get(id)?.unneeded?.abort();
    this.#offered.delete(id);
  }

  /** Where the callback is, if it is open. */
  #find(id: string): Place | undefined {
    const offered = this.#offered.get(id);
    if (offered?.record.writable && offered.record.isOpen(offered.index)) return offered;
    return findOpen(this.#root, id);
  }

  async #alreadySettled(id: string): Promise<false> {
    if (!callsAtAnyDepth(this.#root.history).some(({ call }) => isCallback(call) && call.payload.id === id)) {
      throw new VibeError(
        "not_found",
        `No callback has the id ${JSON.stringify(id)}. session.callbacks() lists the open ones.`,
      );
    }
    // If the store refused the first answer when it was given, this is another try.
    await this.#root.journal.commit();
    return false;
  }
}

function checkAnswerer({ payload }: TaskCallEntry, by: Answerer | undefined): void {
  if (mayAnswer(payload, by?.roles)) return;
  const remedy = by ? `${by.id} is not one for this session` : "Say who answers, as { by: { id, roles } }";
  throw new VibeError(
    "forbidden",
    `Only an approver who is ${rolesFor(payload).join(" and ")} may answer this. ${remedy}.`,
  );
}

/** Marks an approval that a running tool asked for with `context.permit`. */
export const PERMIT_KEY = "agent.permit";

const DENIAL_RULES = { decision: is.oneOf("allow", "deny"), reason: is.STRING, scope: is.oneOf("once") };
const ALLOWANCE_RULES = {
  ...DENIAL_RULES,
  scope: is.oneOf("once", "session", "always"),
  similar: is.FLAG,
  allArguments: is.FLAG,
  arguments: is.OBJECT,
};

/** What is wrong with an answer to an approval. A field that would have no effect is refused, and never ignored. */
function problemWithDecision(answer: Json, { payload, annotations }: TaskCallEntry): string | undefined {
  const given = Object.entries(isObject(answer) ? answer : { decision: answer });
  const fields = Object.fromEntries(given.filter(([, value]) => value !== null));
  const [owner, rules] = fields.decision === "deny" ? ["A denial", DENIAL_RULES] : ["An approval", ALLOWANCE_RULES];
  const problem = problemWith(owner, fields, rules, { required: ["decision"] });
  if (problem) return problem.slice(0, -1);
  const { scope = "once", similar } = fields;
  const { patterns, savable, roles } = payload.input as ApprovalRequest;
  if (fields.arguments && annotations?.key === PERMIT_KEY) return "This request has no arguments that can be edited";
  if (fields.arguments && scope !== "once") return 'Edited arguments hold for one call, so they need the scope "once"';
  if (fields.allArguments && scope !== "session") return '`allArguments` needs the scope "session"';
  if (roles && scope !== "once") return 'An approval that names roles has the scope "once"';
  if (similar && !patterns) return "`similar` needs a request that has `patterns`";
  if (similar && scope === "once") return '`similar` needs the scope "session" or "always"';
  if (scope === "always" && !(similar && savable))
    return 'the scope "always" needs `similar`, and a request that is `savable`';
  return undefined;
}

function findOpen(record: TaskRecord, id: string): Place | undefined {
  for (const index of openResults(record.history)) {
    const call = record.call(index);
    const found = isCallback(call) && call.payload.id === id ? { record, index } : findOpen(record.nested(index), id);
    if (found) return found;
  }
  return undefined;
}

/** Whether the `earlier` question demanded every role that is `needed` now, so that its answer still counts. */
export function hadRolesFor(needed: ApprovalRequest, earlier: ApprovalRequest): boolean {
  return (needed.roles ?? []).every((role) => earlier.roles?.includes(role));
}
