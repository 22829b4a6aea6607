/** The notes that this package writes into a record. A capability of your own may write others. */
import type { Json } from "../support/json.js";
import type { ContentBlock, HistoryEntry, StateEntry } from "./record.js";

/** What each kind of note holds. */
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
