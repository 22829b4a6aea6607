/** What `/rewind` and `/diff` say, in the terminal and in an editor. */
import type { ChangedFile, RestoreResult } from "../../index.js";
import { spelledOut } from "../../support/text.js";
import type { Chat } from "./chat.js";

const MOST_NAMED = 200;

/** What the session has changed, or a sentence that says why there is nothing to show. */
export async function changesOf({ session, checkpoints }: Chat): Promise<ChangedFile[] | string> {
  if (!checkpoints) return "Changes are not recorded while session_logging is off.";
  const changes = session ? await checkpoints.changes(session) : [];
  return changes.length > 0 ? changes : "This session has changed no files.";
}

export function describeChange({ path, kind, conflict, during, problem }: ChangedFile): string {
  if (problem) return `${path} (${kind}; cannot be restored: ${problem})`;
  if (during) return `${path} (${kind} while \`${during.replace(/\s+/g, " ")}\` ran)`;
  return `${path} (${kind}${conflict ? "; not by the agent alone" : ""})`;
}

/** `outcome` is undefined if only the conversation was rewound. */
export function describeRewind(outcome: RestoreResult | undefined): { summary: string; warnings: string[] } {
  const { restored = [], conflicts = [], failed = [] } = outcome ?? {};
  const count = `${restored.length} ${restored.length === 1 ? "file" : "files"}`;
  const files = outcome ? `Restored ${count}.` : "Files stay as they are.";
  const failures = failed.map(({ path, problem }) => `${path}: ${problem}`);
  return {
    summary: `Rewound: the agent has forgotten that message and all after it. ${files}`,
    warnings: [
      ...(conflicts.length > 0 ? [`Left as they are:\n${listed(conflicts)}`] : []),
      ...(failures.length > 0 ? [`Not restored:\n${listed(failures)}`] : []),
    ],
  };
}

/** One on each line, with a count in place of those past the first 200. */
export function listed(lines: readonly string[]): string {
  const more = lines.length > MOST_NAMED ? [`and ${lines.length - MOST_NAMED} more`] : [];
  return [...lines.slice(0, MOST_NAMED).map((line) => spelledOut(line)), ...more].join("\n");
}
