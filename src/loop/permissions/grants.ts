import { APPROVAL, type ApprovalRequest, type Grant, readDecision } from "../../protocol/events.js";
import { isCallback } from "../../protocol/history.js";
import type { HistoryEntry } from "../../protocol/record.js";
import type { MaybePromise } from "../../support/async.js";
import { isObject, type Json } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import type { AssessedPart } from "../../tools/tool.js";
import type { TaskRecord } from "../task-record.js";

/** Keeps the patterns that an approver allows always. They hold for every session of the agent, whoever runs it. */
export interface SavedGrants {
  list(): MaybePromise<readonly string[]>;
  add(patterns: readonly string[]): MaybePromise<void>;
  /** Without it, `revokeGrant` cannot take one back. */
  remove?(pattern: string): MaybePromise<void>;
}

/** In characters. Nobody would read a longer list of patterns before agreeing to it. */
const LONGEST_OFFER = 120;

type Call = Pick<ApprovalRequest, "tool" | "arguments" | "sandbox">;
type Question = Pick<AssessedPart, "reason" | "pattern">;

/**
 * The approvals given for the whole session. They are read off the record, so they outlast the process.
 * Each has a name: a pattern, `every TOOL call`, or a tool with its arguments.
 */
export class Grants {
  readonly #record: TaskRecord;
  #names: Set<string> | undefined;

  constructor(record: TaskRecord) {
    this.#record = record;
  }

  async list(saved: SavedGrants | undefined): Promise<Grant[]> {
    const own = Array.from(this.#all(), (name): Grant => ({ name, scope: "session" }));
    return own.concat(((await saved?.list()) ?? []).map((name) => ({ name, scope: "always" })));
  }

  /**
   * Says whether grants already allow a call. If not, `open` has the `questions` that no grant answers. `patterns` has
   * the grants to offer the approver, if there are some that would answer every open question.
   */
  async review(
    call: Call,
    asked: readonly Question[],
    saved: SavedGrants | undefined,
  ): Promise<{ isGranted: boolean; open: Question[]; patterns: string[] | undefined }> {
    const questions = asked.map(({ reason, pattern }) => ({ reason, pattern: pattern && placed(pattern, call) }));
    const always = (questions.some(({ pattern }) => pattern) && (await saved?.list())) || [];
    const names = this.#all();
    const open = questions.filter(({ pattern }) => !pattern || !(names.has(pattern) || always.includes(pattern)));
    const isAnswered = questions.length > 0 && open.length === 0;
    const wanted = open.flatMap(({ pattern }) => pattern ?? []);
    const offer = wanted.length === open.length ? [...new Set(wanted)] : [];
    const patterns = offer.length > 0 && offer.join().length <= LONGEST_OFFER ? offer : undefined;
    return { isGranted: isAnswered || names.has(everyCall(call)) || names.has(keyOf(call)), open, patterns };
  }

  add(request: Json, answer: Json): void {
    for (const name of grantedBy(request, answer)) this.#names?.add(name);
  }

  /** Resolves with false if there is no such grant. */
  async revoke({ name, scope }: Grant, saved: SavedGrants | undefined): Promise<boolean> {
    if (scope === "session") return this.#revokeInRecord(name);
    if (!saved || !(await saved.list()).includes(name)) return false;
    if (!saved.remove) throw invalidConfig("This grant cannot be taken back until savedGrants has remove(pattern).");
    await saved.remove(name);
    return true;
  }

  /** The revocation is recorded on the calls that gave the grant, so that no rewind can bring the grant back. */
  async #revokeInRecord(name: string): Promise<boolean> {
    const wasGranted = this.#all().has(name);
    const { history } = this.#record;
    for (const [index, entry] of history.entries()) {
      const given = grantsIn(history, index).filter((each) => each === name);
      if (entry.type === "task_result" && given.length > 0)
        this.#record.annotate(index, { revoked: [...(entry.annotations?.revoked ?? []), ...given] });
    }
    this.forget();
    await this.#record.journal.commit();
    return wasGranted;
  }

  /** Call after the history has changed other than by growing. */
  forget(): void {
    this.#names = undefined;
  }

  #all(): Set<string> {
    const { history } = this.#record;
    this.#names ??= new Set(history.flatMap((_, index) => grantsIn(history, index)));
    return this.#names;
  }
}

/** The grants that were given at any depth of the entry at `index`, and have not been revoked. */
function grantsIn(history: readonly HistoryEntry[], index: number): string[] {
  const [call, entry] = [history[index - 1], history[index]];
  if (entry?.type !== "task_result") return [];
  const { input, output, history: nested } = entry.payload.state;
  // A model can name a call anything, so the name alone does not make it an approval.
  const isApproval = isCallback(call) && call.payload.name === APPROVAL;
  if (isApproval) return output.status === "completed" ? grantedBy(input, output.value) : [];
  const names = nested.flatMap((_, at) => grantsIn(nested, at));
  // Each mark takes back one grant: a subagent that is still at work may be given the same one again.
  for (const name of entry.annotations?.revoked ?? []) names.splice(names.indexOf(name), 1);
  return names;
}

/** The session grants that an answer gives. One with the scope `always` holds only while `SavedGrants` lists it. */
function grantedBy(request: Json, answer: Json): string[] {
  const grant = readDecision(answer);
  if (grant.decision !== "allow" || grant.scope !== "session") return [];
  const call = request as ApprovalRequest;
  if (grant.similar) return call.patterns ?? [];
  return [grant.allArguments ? everyCall(call) : keyOf(call)];
}

/** What is allowed in a subagent's own sandbox must not be allowed in another, which may be the host. */
function placed(name: string, { sandbox }: Call): string {
  return sandbox === undefined ? name : `${name} (in the sandbox of ${sandbox})`;
}

function everyCall(call: Call): string {
  return placed(`every ${call.tool} call`, call);
}

function keyOf(call: Call): string {
  const sorted = (_: string, value: unknown) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return placed(`${call.tool} ${JSON.stringify(call.arguments, sorted)}`, call);
}
