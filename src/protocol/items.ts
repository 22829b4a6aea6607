/** The items of a `RecordView`, and how each is read off its entry. */
import type { Json, JsonObject } from "../support/json.js";
import { APPROVAL, type ApprovalRequest, readDecision } from "./events.js";
import {
  type CallDraft,
  type ContentBlock,
  type MessageEntry,
  NOTE_TYPES,
  type NoteContents,
  type NoteKind,
  type StateEntry,
  type StepUsage,
  type TaskCallEntry,
  type TaskOutput,
  type TaskResultEntry,
  textOf,
  thinkingOf,
  type Usage,
} from "./record.js";

/** Where an item stands in the record. */
export interface Place {
  /** Unique in the view, at any depth, and the same after a reload. */
  readonly key: string;
  /** The index of its entry in the history that holds it. For a call or a question, that is the result entry. */
  readonly index: number;
  /** Ids of the calls that it is nested in, outermost first. Empty at the top level. */
  readonly path: readonly string[];
}

interface ItemBase extends Place {
  /** False while it may still change. */
  readonly done: boolean;
  /** Milliseconds since the epoch, where the record has them. */
  readonly startedAt?: number | undefined;
  readonly endedAt?: number | undefined;
  readonly usage?: Usage | undefined;
}

interface MessageBase extends ItemBase {
  readonly text: string;
  readonly content: readonly ContentBlock[];
}

/** The user's message that opens a turn. The items up to the next one belong to that turn. */
export interface TurnItem extends MessageBase {
  readonly type: "turn";
  readonly id: string;
  readonly idempotencyKey: string | undefined;
  /** Undefined until the turn has ended. */
  readonly outcome: TaskOutput | undefined;
}

/** Any other message to the model: from the user during a turn, from a hook, or from an imported history. */
export interface UserItem extends MessageBase {
  readonly type: "user";
  readonly source: "steering" | "feedback" | "system" | undefined;
  /** True for feedback that voids the reply before it, such as an answer that does not fit the schema. */
  readonly discards: boolean;
}

/** What the model said in one step. Its text is empty if it only called tools. */
export interface ReplyItem extends MessageBase {
  readonly type: "reply";
  /** In a session with handoffs, the name of the agent that speaks. */
  readonly agent?: string | undefined;
  readonly usage?: StepUsage | undefined;
  readonly finishReason: string | undefined;
  /** The calls that the model is writing. When the reply is done, they follow it as items, in this order. */
  readonly drafts?: readonly CallDraft[] | undefined;
}

/** The model's reasoning before a reply. */
export interface ThinkingItem extends MessageBase {
  readonly type: "thinking";
  readonly agent?: string | undefined;
}

/** Where a call stands. `pending` has yet to start, and `waiting` has an open question inside it, at any depth. */
export type CallState = "pending" | "waiting" | "running" | "completed" | "failed" | "denied" | "canceled";

/** A call of a tool, a subagent or a program. Its `usage` and `startedAt` cover what is nested in it. */
export interface CallItem extends ItemBase {
  readonly type: "call";
  readonly id: string;
  readonly name: string;
  /**
   * Its arguments, as the model wrote them. Once it has asked for approval, they are those that the approver is shown,
   * after repairs and hooks, or those that the approver changed them to.
   */
  readonly input: Json;
  /** The arguments without what a guardrail has redacted, if one has. A server shows its callers these. */
  readonly redactedInput: Json | undefined;
  readonly state: CallState;
  readonly output: TaskOutput;
  /** Its questions, a subagent's turn, or a program's calls. */
  readonly items: readonly Item[];
}

/** A callback: an approval, a client tool's request or a sign-in. It is open until `done`. */
export interface QuestionItem extends ItemBase {
  readonly type: "question";
  /** For `session.answer`. */
  readonly id: string;
  readonly name: string;
  readonly input: Json;
  readonly output: TaskOutput;
  /** The JSON Schema that an answer must fit, if there is one. */
  readonly answerSchema: JsonObject | undefined;
  /** True if the tool that asked stays running for the answer, so that the turn cannot park on it. */
  readonly holdsTurn: boolean;
  /** The `input` of an approval. */
  readonly approval: ApprovalRequest | undefined;
  /** Set once an approval has been answered. */
  readonly decision: "allow" | "deny" | undefined;
  /** The id of whoever settled it, if they were named. */
  readonly answeredBy: string | undefined;
}

type NoteBody =
  | { [Kind in NoteKind]: { readonly kind: Kind; readonly content: NoteContents[Kind] } }[NoteKind]
  | { readonly kind: "other"; readonly content: Json };

/**
 * Something that happened beside the conversation, such as a retry or a compaction. `kind` narrows `content`. `name` is
 * the stored type, which tells the `other` notes apart.
 */
export type NoteItem = ItemBase &
  NoteBody & {
    readonly type: "note";
    readonly name: string;
    /** True for steering that the model has yet to be given. */
    readonly queued: boolean;
  };

/**
 * One thing to show of a conversation, as `RecordView` gives it. `type` says which.
 *
 * Every item has a `key` that is unique in the session, a `path` of the calls that it is nested in, and `done`. It has
 * `startedAt`, `endedAt` and `usage` where they are known.
 */
export type Item = TurnItem | UserItem | ReplyItem | ThinkingItem | CallItem | QuestionItem | NoteItem;

/** What a call's item takes from the history inside it. */
export interface Nested {
  readonly items: readonly Item[];
  readonly usage: Usage;
  readonly isWaiting: boolean;
  /** The latest request to let the call run. */
  readonly approval: ApprovalRequest | undefined;
}

const NOTE_KINDS = new Map<string, string>(Object.entries(NOTE_TYPES).map(([kind, type]) => [type, kind]));

export function messageItem({ key, index, path }: Place, entry: MessageEntry): Item {
  const { role, content, channel, drafts } = entry.payload;
  const { turn, outcome, source, discards = false, agent, usage } = entry.annotations ?? {};
  const { finish_reason, started_at, ended_at } = entry.annotations ?? {};
  const done = entry.generation_status === "complete";
  const text = channel === "thinking" ? thinkingOf(content) : textOf(content);
  const message = { key, index, path, done, text, content, usage, startedAt: started_at, endedAt: ended_at };
  if (turn)
    return {
      ...message,
      type: "turn",
      id: turn.id,
      idempotencyKey: turn.idempotency_key,
      startedAt: turn.started_at,
      outcome,
    };
  if (role !== "assistant") return { ...message, type: "user", source: role === "system" ? role : source, discards };
  // Replies and thinking are made anew for each delta, and `Object.assign` is many times faster than a spread.
  if (channel === "thinking") return Object.assign(message, { type: "thinking" as const }, agent && { agent });
  const reply = Object.assign(message, { type: "reply" as const, finishReason: finish_reason });
  return Object.assign(reply, agent && { agent }, drafts && { drafts });
}

export function callItem(
  place: Place,
  entry: TaskResultEntry,
  { items, usage, isWaiting, approval }: Nested,
): CallItem {
  const { id, name, state } = entry.payload;
  const { started_at, ended_at, edited_arguments, redacted_input } = entry.annotations ?? {};
  // An approval is never redacted, so it must not take the place of arguments that are.
  const asked = redacted_input === undefined ? approval : undefined;
  const done = entry.generation_status === "complete";
  // A call that waited for an answer was started again, so the work inside it can be older than its own start.
  const firstWork = items.find((item) => item.startedAt !== undefined)?.startedAt;
  const startedAt = firstWork && started_at ? Math.min(firstWork, started_at) : (started_at ?? firstWork);
  const openState = isWaiting ? "waiting" : startedAt === undefined ? "pending" : "running";
  return {
    ...place,
    type: "call",
    id,
    name,
    input: edited_arguments ?? asked?.arguments ?? state.input,
    redactedInput: redacted_input,
    output: state.output,
    state: done ? endStateOf(state.output) : openState,
    done,
    items,
    usage,
    startedAt,
    endedAt: ended_at,
  };
}

export function questionItem(place: Place, call: TaskCallEntry, entry: TaskResultEntry): QuestionItem {
  const { id, name, state } = entry.payload;
  const { input, output } = state;
  const approval = name === APPROVAL ? (input as ApprovalRequest) : undefined;
  let decision: QuestionItem["decision"];
  if (approval && output.status === "completed")
    decision = readDecision(output.value)?.decision === "allow" ? "allow" : "deny";
  return {
    ...place,
    type: "question",
    id,
    name,
    input,
    output,
    done: entry.generation_status === "complete",
    endedAt: entry.annotations?.ended_at,
    answerSchema: call.annotations?.answer_schema,
    holdsTurn: call.annotations?.live === true,
    approval,
    decision,
    answeredBy: entry.annotations?.answered_by,
  };
}

export function noteItem(place: Place, { payload, generation_status, annotations }: StateEntry): NoteItem {
  const body = { kind: NOTE_KINDS.get(payload.type) ?? "other", content: payload.content } as NoteBody;
  const done = generation_status === "complete";
  const queued = body.kind === "steering" && !annotations?.delivered;
  return { ...place, ...body, type: "note", name: payload.type, done, queued, usage: annotations?.usage };
}

function endStateOf(output: TaskOutput): CallState {
  if (output.status === "failed") return output.code === "tool_denied" ? "denied" : "failed";
  return output.status === "completed" ? "completed" : "canceled";
}
