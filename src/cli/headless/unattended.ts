/** What a run does in place of the person who is not there. */

import {
  type HistoryEntry,
  type Hooks,
  type NoteItem,
  noteText,
  RecordView,
  type RunOptions,
  type Session,
  summarizeCall,
} from "../../index.js";
import { inCommandTerms, type Warning } from "../problems.js";

const QUOTED_CHARS = 100;
const MOST_RETRIES = 3;
const FEEDBACK = "The output limit cut your reply off, so it was discarded. Give all of it again, more briefly.";

/** Turns down approvals, and a server's questions and sign-ins, which would otherwise park the turn. */
export function unattended(session: Session, warn: (warning: Warning) => void): RunOptions {
  return {
    onApproval({ tool, arguments: args, reason }) {
      const subject = summarizeCall(tool, args).subject.slice(0, QUOTED_CHARS).replace(/\s+/g, " ");
      const remedy = "Allow it with a rule, --sandbox or --auto-approve.";
      warn({ message: `Denied, since it needs approval: ${tool} ${JSON.stringify(subject)}. ${remedy}` });
      return {
        decision: "deny",
        reason: `It needs approval${reason ? ` (${reason})` : ""}, and nobody is here to give it.`,
      };
    },
    async onCallback({ id }) {
      await session.reject(id, "Nobody is here to answer. Run vibe without -p for that.");
      return undefined;
    },
  };
}

/**
 * Asks the model again when the output limit cuts off its answer, since no user is there to do so. Make a new one for
 * each run.
 */
export function retryCutOff(): Hooks {
  let retries = 0;
  return {
    streamUnchecked: true,
    afterModel: ({ finishReason, toolCalls }) =>
      finishReason === "length" && toolCalls.length === 0 && retries++ < MOST_RETRIES
        ? { feedback: FEEDBACK }
        : undefined,
  };
}

/**
 * Warns of each note that is written from now on, such as a retry or an MCP server that is unavailable. It reads the
 * patches, since keeping a view of every call would slow a long run for nothing.
 */
export async function warnOfNotes(session: Session, warn: (warning: Warning) => void): Promise<void> {
  await session.subscribe((event) => {
    for (const patch of event.type === "history_update" ? event.payload.patches : []) {
      if (patch.op !== "add" || !/\/history\/(\d+|-)$/.test(patch.path)) continue;
      const entry = patch.value as HistoryEntry;
      const [note] = entry.type === "state" ? new RecordView([entry]).items : [];
      const message = note?.type === "note" && note.done && warningOf(note);
      if (message) warn({ message: inCommandTerms(message) });
    }
  });
}

function warningOf(note: NoteItem): string | undefined {
  if (note.kind === "compaction") return undefined;
  const server = note.kind === "mcpServer" ? note.content : undefined;
  if (server?.detail.status !== "error" || server.detail.error_type !== "sign_in") return noteText(note);
  return `The MCP server "${server.mcp_name}" is unavailable: sign in by running vibe without -p.`;
}
