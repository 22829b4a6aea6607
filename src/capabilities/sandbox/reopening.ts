/** What a reopened session has lost, worked out from the notes in its record. */

import { callsAtAnyDepth } from "../../protocol/history.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { isNote, type NoteContents, type NoteEntry } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import type { Tool } from "../../tools/tool.js";
import type { OpenWorkspace } from "./sandbox.js";

type Losses = Pick<NoteContents["workspaceReset"], "files" | "processes">;
type Note = NoteContents["workspaceOpened"] & Partial<Losses>;

interface Past {
  /** The note about the latest workspace in the record. The other fields say what happened after it. */
  readonly note: Note;
  readonly startedCalls: boolean;
  readonly startedProcesses: boolean;
}

export function isWorkspaceNote(
  entry: HistoryEntry | undefined,
): entry is NoteEntry<"workspaceOpened" | "workspaceReset"> {
  return isNote(entry, "workspaceOpened") || isNote(entry, "workspaceReset");
}

export function pastOf(history: readonly HistoryEntry[]): Past | undefined {
  const index = history.findLastIndex(isWorkspaceNote);
  const entry = history[index];
  if (!isWorkspaceNote(entry)) return undefined;
  // `started_at` is null for a call that started and then parked.
  const started = callsAtAnyDepth(history.slice(index)).filter(
    ({ result }) => result.annotations?.started_at !== undefined,
  );
  const startedProcesses = started.some(
    ({ call, result }) => call.payload.name === "process_start" && result.annotations?.started_at,
  );
  return { note: entry.payload.content, startedCalls: started.length > 0, startedProcesses };
}

export async function lossesSince({ note, startedProcesses }: Past, workspace: OpenWorkspace): Promise<Losses> {
  const { storageId } = workspace;
  const processes = startedProcesses ? "lost" : "none";
  if (storageId === undefined || (await isEmpty(workspace))) return { files: "lost", processes };
  return { files: storageId === note.storage_id ? "kept" : "moved", processes };
}

/** Whether the workspace is in the same place, was empty then and is empty now, and no call has run in it. */
export async function hadNothingToLose({ note, startedCalls }: Past, workspace: OpenWorkspace): Promise<boolean> {
  const isSamePlace = note.storage_id === (workspace.storageId ?? null);
  return note.empty === true && !startedCalls && isSamePlace && (await isEmpty(workspace));
}

export async function isEmpty({ files, root }: OpenWorkspace): Promise<boolean> {
  return (await files.list(root)).length === 0;
}

const WARNINGS = {
  kept: "",
  moved: " The workspace is in a different place, and may lack changes made before then: check.",
  lost: " The workspace was reset, and any files written before then are gone: check, and redo what is missing.",
};

/** What was lost, in words for the model and the host. Empty if nothing was. */
export function describeLosses({ files = "kept", processes }: Partial<Losses>): string {
  const warning = WARNINGS[files] + (processes === "lost" ? " Background processes from before then have ended." : "");
  return warning && `This session was reopened.${warning}`;
}

/**
 * Makes the calls that are still open fail. They were made, and perhaps approved, for files that have since been lost
 * or moved, so the model must look again.
 */
export function refusingOpenCalls(
  tools: readonly Tool[],
  history: readonly HistoryEntry[],
  warning: string,
): readonly Tool[] {
  const open = callsAtAnyDepth(history).filter(({ result }) => result.generation_status === "generating");
  const stale = new Set(open.map(({ call }) => call.payload.id));
  if (stale.size === 0) return tools;
  return tools.map((tool) => ({
    ...tool,
    execute(args, context) {
      if (stale.has(context.callId)) throw new ToolError(`The call did not run. ${warning}`);
      return tool.execute(args, context);
    },
  }));
}
