/** Tells whether anyone but the agent changed a file while a call waited. A revision is a hash of the file. */
import { createHash } from "node:crypto";
import type { HistoryEntry } from "../../../../protocol/record.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { latestResults } from "../../call-results.js";

/** One write, as the revisions before and after it. Its result carries it as the annotation `revisions`. */
export type Transition = [before: string, after: string];

const MOST_REMEMBERED = 1000;
/** The latest writes in each workspace, including subagents' and those whose results are not yet in the record. */
const recent = new WeakMap<Workspace, Transition[]>();

/** The hash includes the real path, so that a link that now leads elsewhere counts as a change. */
export function revisionOf(real: string, bytes: Buffer | undefined): string {
  const hash = createHash("sha256").update(real);
  if (bytes) hash.update("\0").update(bytes);
  return hash.digest("base64url").slice(0, 22);
}

export function remember(workspace: Workspace, transition: Transition): void {
  recent.set(workspace, [...(recent.get(workspace) ?? []).slice(1 - MOST_REMEMBERED), transition]);
}

/** Whether the agent's own writes lead from one revision to the other, so that nobody else changed the file. */
export function isOwnChange(workspace: Workspace, history: readonly HistoryEntry[], [from, to]: Transition): boolean {
  const transitions = [...(recent.get(workspace) ?? [])];
  for (const { state } of latestResults(history)) {
    const recorded = state.output.status === "completed" && state.output.annotations?.revisions;
    if (Array.isArray(recorded)) transitions.push(recorded as Transition);
  }
  const reached = new Set([from]);
  for (const revision of reached) {
    for (const [before, after] of transitions) if (before === revision) reached.add(after);
  }
  return reached.has(to);
}
