/** The record: plain JSON in the task protocol's wire shape, hence the snake_case. */

import type { Json, JsonObject } from "../support/json.js";

/** Facts for your program, kept on an entry of the record. The model never sees them. */
export type Annotations = { [key: string]: unknown };

/** Plain text in a message. */
export type TextBlock = { type: "text"; text: string };
/** The model's reasoning. `signature` is what its provider wants back in later requests. */
export type ThinkingBlock = { type: "thinking"; thinking: string; signature?: string };
/** An image in a message. `image_url` is an http(s) or `data:` URL. */
export type ImageBlock = { type: "image"; image_url: string };
/**
 * A PDF, a CSV or another file. `document_url` is an http(s) or `data:` URL.
 *
 * Text in a `data:` URL may be UTF-8, UTF-16 with a BOM, a named charset or Windows-1252. Anything else is sent as
 * Mistral's `document_url`, OpenAI's `file` or the AI SDK's file part.
 *
 * Links are never downloaded. The bytes of a `data:` URL decide what it is, whatever its label or its block's `type`.
 * SVG goes as text. Every provider takes PNG, JPEG, GIF and WebP, and only some take other images, such as HEIC.
 */
export type DocumentBlock = { type: "document"; document_url: string; document_name?: string };
/** One part of a prompt. */
export type PromptBlock = TextBlock | ImageBlock | DocumentBlock;
/** One part of a stored message. */
export type ContentBlock = PromptBlock | ThinkingBlock;
/** What the user says: a text, or a list of texts, images and documents. */
export type Prompt = string | readonly PromptBlock[];

/** Tokens used, and what they cost. */
export type Usage = {
  /** Includes `cache_read_tokens`. */
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  reasoning_tokens: number;
  total_tokens: number;
  /** Null when a model that took part has no known price. */
  cost_usd: number | null;
};

/** What one model call used, with the model that answered it. */
export type StepUsage = Usage & { context_tokens: number; provider: string; model: string };

/** Where a turn, a tool call or a callback stands. `status` says which fields it has. */
export type TaskOutput<Value = Json> =
  | { status: "running"; progress?: Json; usage?: Usage }
  | { status: "completed"; value: Value; annotations?: Annotations; images?: ImageBlock[]; usage?: Usage }
  /** `hidden` marks an error whose text the model is not shown. `refused_by` goes with a turn's code `refusal`. */
  | {
      status: "failed";
      error: string;
      code?: string;
      refused_by?: "guardrail" | "model";
      hidden?: true;
      annotations?: Annotations;
      usage?: Usage;
    }
  | { status: "canceled"; usage?: Usage };

/** A turn, a tool call or a callback. A turn's `history` is the whole session's. */
export type TaskState<Value = Json> = { id: string; input: Json; output: TaskOutput<Value>; history: HistoryEntry[] };

/** What a completed turn holds. `output` is there if the agent has an `outputSchema`. */
export type AnswerValue = { response: string; output?: Json };
/** A turn's outcome, with the whole history of its session. */
export type TurnState = TaskState<AnswerValue>;

/** A `generating` entry may still change. A `complete` one can only gain annotations. */
type GenerationStatus = "generating" | "complete";

/** What a run set for its turn alone. `unstored` names the options that a run in another process must give again. */
export type StoredSettings = {
  model?: string[];
  limits?: { [name: string]: number | null };
  output_schema?: JsonObject;
  unstored?: ("model" | "limits.budget")[];
};

export type MessageAnnotations = Annotations & {
  /** On the user message that opens a turn. */
  turn?: { id: string; started_at: number; idempotency_key?: string };
  /** On the same message, if the turn's run had settings of its own. */
  settings?: StoredSettings;
  /** On the same message, if the turn began with a `context`, and so cannot go on without one. */
  has_context?: true;
  /** On the same message, if it has an idempotency key and the `beforeTurn` hooks left it as it was sent. */
  as_sent?: true;
  /** On the same message: when a chat's last reader hung up, or null once one has come back. */
  unread_since?: number | null;
  /** On the same message, once the turn has ended. It then has `ended_at` too. */
  outcome?: TaskOutput;
  /** On the same message, once a turn with a time limit has parked or paused: how long it has run. */
  clock?: { worked_ms: number; running_since: number | null };
  /** On a user message that joined a running turn: who sent it. */
  source?: "steering" | "feedback";
  /** On feedback that voids the reply before it, such as one that does not fit the schema. */
  discards?: true;
  /** On a reply that did not keep to this tool choice. */
  ignored_choice?: "required" | "none" | { tool: string };
  /** On a typed answer with a small mistake, such as `"1"` for a number: the JSON that it was taken to mean. */
  repaired?: Json;
  /** On the reply that holds a tool's result, if its text is that result's JSON. */
  is_json?: true;
  /** On a reply or thinking, in a session with handoffs: the name of the agent that wrote it. */
  agent?: string;
  /** On the assistant message of each step, like the three below. */
  usage?: StepUsage;
  finish_reason?: string;
  started_at?: number;
  ended_at?: number;
};

/** A tool call that the model is still writing. `arguments` is the start of its JSON text. */
export type CallDraft = { name: string; arguments: string };

/** A message of the user, the model or the system in the record. */
export type MessageEntry = {
  type: "message";
  payload: {
    role: "system" | "user" | "assistant";
    content: ContentBlock[];
    channel: "message" | "thinking" | null;
    /** Only on a generating reply, and never stored. */
    drafts?: readonly CallDraft[];
  };
  generation_status: GenerationStatus;
  annotations?: MessageAnnotations;
};

/** A tool call or a callback in the record. Always directly followed by its `task_result` entry. */
export type TaskCallEntry = {
  type: "task_call";
  payload: { type: "child_task" | "callback"; id: string; name: string; input: Json };
  generation_status: GenerationStatus;
  annotations?: Annotations & {
    /** Why the call cannot run, such as arguments that are not JSON. The model reads it as the call's error. */
    defect?: string;
    /** The tools that a hook took out of the call's step. */
    withheld?: string[];
    /** On a callback that the turn cannot park on, because the tool that asked cannot run again. */
    live?: true;
    /** The tool's result is the turn's answer. */
    ends_turn?: true;
    /** On a handoff: the specialists that lead to the agent that takes over, ending with it. Empty for the first. */
    hands_to?: string[];
    /** On a callback: the key by which its tool finds it, when that tool runs again. */
    key?: string;
    /** On a callback: the JSON Schema that its answer must fit. */
    answer_schema?: JsonObject;
  };
};

/** The state of a tool call or a callback. It directly follows the call's `task_call` entry. */
export type TaskResultEntry = {
  type: "task_result";
  payload: { id: string; name: string; state: TaskState };
  generation_status: GenerationStatus;
  /** `started_at` without `ended_at` means that the tool's own code may be running. */
  annotations?: Annotations & {
    started_at?: number | null;
    ended_at?: number;
    /** On a callback: the id of whoever settled it, if they were named. */
    answered_by?: string;
    /** On an approval: its grant has been added to the agent's `savedGrants`. */
    grant_saved?: true;
    /** What the approver changed the call's arguments to. */
    edited_arguments?: JsonObject;
    /**
     * The arguments as a server's users see them, if a `redact` hook changes them. It follows an approver's edit. The
     * call's entry has such a copy too, of the model's arguments.
     */
    redacted_input?: Json;
    /** How many steps in a row, up to this one, repeated earlier calls and got the same results. */
    repeats?: number;
    /** The call came with a caller's history, which `beforeTurn` has screened. */
    imported?: true;
    /** The tool has an `onAbandon`. */
    abandonable?: true;
    /** Session grants that were given inside this call and have been taken back. */
    revoked?: string[];
  };
};

/** The user message that opens a turn. */
export type OpeningEntry = MessageEntry & { annotations: Required<Pick<MessageAnnotations, "turn">> };

/** A note for hosts, such as a retry or a compaction. `payload.type` names the kind; `isNote` narrows by it. */
export type StateEntry = {
  type: "state";
  payload: { type: string; content: Json };
  generation_status: GenerationStatus;
  /** `usage` is what the work behind the note cost. `delivered` marks steering that the model has been given. */
  annotations?: Annotations & { usage?: Usage; delivered?: true };
};

/**
 * One entry of a session's record: a message, a call, its result, or a note.
 * - A user's `message` that opens a turn has the annotations `turn`, `clock` for the time limit, and later `outcome`
 *   and `ended_at`. Any other has a `source`: `steering` or `feedback`.
 * - An assistant's `message` is on the `channel` `message` or `thinking`. Its annotations are `usage` with the `model`,
 *   `finish_reason`, `started_at` and `ended_at`.
 * - A `task_call` is a `child_task` or a `callback`. A callback has the annotations `answer_schema`, and `live` if the
 *   turn cannot park on it.
 * - A `task_result` comes right after its call, with the call's own `state`, and `started_at` and `ended_at`.
 * - A `state` is a note for hosts.
 * - An imported entry that has passed the `beforeTurn` hooks has the annotation `screened`.
 *
 * A generating reply's `payload.drafts` lists the calls that the model is writing, as `{ name, arguments }` with the
 * JSON text so far. They are shown and never stored, and an output guardrail holds them back.
 */
export type HistoryEntry = MessageEntry | TaskCallEntry | TaskResultEntry | StateEntry;

/** The state that a run's patches fold onto. */
export function createTaskState(input: Prompt | Json, id = ""): TaskState {
  return { id, input: input as Json, output: { status: "running" }, history: [] };
}

export function userEntry(content: ContentBlock[], annotations?: MessageAnnotations): MessageEntry {
  const payload = { role: "user", content, channel: null } as const;
  return { type: "message", payload, generation_status: "complete", ...(annotations && { annotations }) };
}

/** The thinking blocks of `content`, joined. */
export function thinkingOf(content: readonly ContentBlock[]): string {
  let text = "";
  for (const block of content) if (block.type === "thinking") text += block.thinking;
  return text;
}

/** The text blocks of `content`, joined. */
export function textOf(content: readonly ContentBlock[]): string {
  let text = "";
  for (const block of content) if (block.type === "text") text += block.text;
  return text;
}

/** What each kind of note that this package writes holds. A capability of your own may write other kinds. */
export interface NoteContents {
  /** A model call failed, and is tried again after `delay_ms`. */
  retry: { error: string; code: string; model: string; delay_ms: number };
  /** The turn had failed in this way, and is retried from here. */
  reopened: { error: string; code: string };
  /** Stands in the place of a reply that broke off or was taken back. */
  discarded: null;
  /** A message that waits to join the turn. */
  steering: ContentBlock[];
  /**
   * From here on the model sees `verbatim` and `summary`, and then the entries from index `keep_from` on.
   * Null while the summary is being written, and if that failed.
   */
  compaction: { summary: string; verbatim: string; keep_from: number } | null;
  /** Carries the usage of work that has no reply in this record, such as a remote agent's. */
  usage: null;
  /** Carries the usage of a web search. */
  webSearch: { model: string; searches: number };
  /** A subagent's resources could not be released. */
  cleanupFailed: { call_id: string; error: string };
  /** What a program needs in order to be replayed: the time, and which of its calls had ended. */
  programStep: { at: number; settled: number[] };
  /** An MCP server's status or tools have changed. */
  mcpServer: {
    mcp_name: string;
    mcp_type: "stdio" | "http" | "connector";
    mcp_server_key: string;
    detail:
      | { status: "ok"; tools: string[]; skipped?: string[] }
      | { status: "error"; error_type: string; error: string };
  };
  /** Only the note of a session's first opening has `empty`. */
  workspaceOpened: { storage_id: string | null; empty?: boolean };
  /** The session was reopened, and its workspace is not as it was left. */
  workspaceReset: {
    storage_id: string | null;
    files: "kept" | "moved" | "lost";
    processes: "none" | "lost";
    message: string;
  };
}

/** The kinds of note that the SDK writes. */
export type NoteKind = keyof NoteContents;

/** Each kind's `payload.type`. Stored sessions hold these strings, so they cannot change. */
export const NOTE_TYPES = {
  retry: "agent.retry",
  reopened: "agent.reopened",
  discarded: "agent.discarded",
  steering: "agent.steering",
  compaction: "agent.compaction",
  usage: "agent.usage",
  webSearch: "web_search.usage",
  cleanupFailed: "agent.cleanup_failed",
  programStep: "program.step",
  mcpServer: "mcp_initialization",
  workspaceOpened: "workspace_opened",
  workspaceReset: "workspace_reset",
} as const satisfies Record<NoteKind, string>;

/** A `state` entry that holds a note of one kind. */
export type NoteEntry<Kind extends NoteKind> = Omit<StateEntry, "payload"> & {
  payload: { type: (typeof NOTE_TYPES)[Kind]; content: NoteContents[Kind] };
};

/** Whether the entry is a note of this kind. It narrows the type of the note's content. */
export function isNote<Kind extends NoteKind>(entry: HistoryEntry | undefined, kind: Kind): entry is NoteEntry<Kind> {
  return entry?.type === "state" && entry.payload.type === NOTE_TYPES[kind];
}

type SummaryEntry = NoteEntry<"compaction"> & { payload: { content: object } };

/** Whether the entry is a compaction that has succeeded, and so holds a summary. */
export function isSummary(entry: HistoryEntry): entry is SummaryEntry {
  return isNote(entry, "compaction") && entry.payload.content !== null;
}

export function noteEntry<Kind extends NoteKind>(
  kind: Kind,
  content: NoteContents[Kind] & Json,
  annotations?: StateEntry["annotations"],
): StateEntry {
  return stateEntry(NOTE_TYPES[kind], content, annotations);
}

/** A note of any type, such as a capability's own. */
export function stateEntry(type: string, content: Json, annotations?: StateEntry["annotations"]): StateEntry {
  return {
    type: "state",
    payload: { type, content },
    generation_status: "complete",
    ...(annotations && { annotations }),
  };
}
