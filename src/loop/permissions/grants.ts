import { APPROVAL, type ApprovalDecision, type ApprovalRequest } from "../../protocol/events.js";
import { isCallback } from "../../protocol/history.js";
import type { HistoryEntry } from "../../protocol/record.js";
import type { MaybePromise } from "../../support/async.js";
import { isObject, type Json } from "../../support/json.js";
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

type Question = Pick<AssessedPart, "reason" | "pattern">;

export function readDecision(answer: Json): Exclude<ApprovalDecision, string> {
  return (typeof answer === "string" ? { decision: answer } : answer) as Exclude<ApprovalDecision, string>;
}

/** Why an answer asks for a grant that its request did not offer. */
export function unofferedGrant(request: Json, answer: Json): string | undefined {
  const { patterns, savable, roles } = request as ApprovalRequest;
  const { scope, similar } = readDecision(answer) as { scope?: string; similar?: unknown };
  if (roles && (scope ?? "once") !== "once") return 'An approval that names roles has the scope "once"';
  if (similar && !patterns) return "`similar` needs a request that has `patterns`";
  if (similar && scope !== "session" && scope !== "always") return '`similar` needs the scope "session" or "always"';
  if (scope === "always" && !(similar && savable))
    return 'the scope "always" needs `similar`, and a request that is `savable`';
  return undefined;
}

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

  list(): string[] {
    return [...this.#all()];
  }

  /** Whether grants answer a call's `questions`. If not, those still `open`, and `patterns` that would answer them all. */
  async review(
    tool: string,
    args: Json,
    questions: readonly Question[],
    saved: SavedGrants | undefined,
  ): Promise<{ isGranted: boolean; open: Question[]; patterns: string[] | undefined }> {
    const kept = (questions.some(({ pattern }) => pattern) && (await saved?.list())) || [];
    const names = this.#all();
    const open = questions.filter(({ pattern }) => !pattern || !(names.has(pattern) || kept.includes(pattern)));
    const isAnswered = questions.length > 0 && open.length === 0;
    const wanted = open.flatMap(({ pattern }) => pattern ?? []);
    const offer = wanted.length === open.length ? [...new Set(wanted)] : [];
    const patterns = offer.length > 0 && offer.join().length <= LONGEST_OFFER ? offer : undefined;
    return { isGranted: isAnswered || names.has(everyCall(tool)) || names.has(keyOf(tool, args)), open, patterns };
  }

  add(request: Json, answer: Json): void {
    for (const name of grantedBy(request, answer)) this.#names?.add(name);
  }

  /** Marks the calls that gave the grant, so that rewinding to a turn after them does not bring it back. */
  revoke(name: string): boolean {
    const wasGranted = this.#all().has(name);
    const { history } = this.#record;
    for (const [index, entry] of history.entries()) {
      const given = grantsIn(history, index).filter((each) => each === name);
      if (given.length > 0) this.#record.annotate(index, { revoked: [...revokedAt(entry), ...given] });
    }
    this.forget();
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
  for (const name of revokedAt(entry)) names.splice(names.indexOf(name), 1);
  return names;
}

function revokedAt({ annotations }: HistoryEntry): string[] {
  return (annotations?.revoked as string[] | undefined) ?? [];
}

/** A grant with the scope `always` is not among these: it holds only for as long as `SavedGrants` lists it. */
function grantedBy(request: Json, answer: Json): string[] {
  const grant = readDecision(answer);
  if (grant.decision !== "allow" || grant.scope !== "session") return [];
  const { tool, arguments: args, patterns = [] } = request as ApprovalRequest;
  if (grant.similar) return patterns;
  return [grant.allArguments ? everyCall(tool) : keyOf(tool, args)];
}

function everyCall(tool: string): string {
  return `every ${tool} call`;
}

function keyOf(tool: string, args: Json): string {
  const sorted = (_: string, value: unknown) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return `${tool} ${JSON.stringify(args, sorted)}`;
}
