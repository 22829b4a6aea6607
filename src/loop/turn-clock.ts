/** How long a turn has run, kept on its opening message so that the time limit holds across parks and processes. */
import { lastTurnIndex } from "../protocol/history.js";
import type { HistoryEntry, MessageEntry } from "../protocol/record.js";
import type { TaskRecord } from "./task-record.js";

/** Notes that the unfinished turn runs again, and returns the milliseconds that it has run before. */
export function startClock(record: TaskRecord): number {
  const start = lastTurnIndex(record.history);
  // A run that died never stopped the clock. It ran at least until its latest entry.
  const lastSeenAt = record.history.slice(start).reduce((latest, entry) => Math.max(latest, timeOf(entry)), 0);
  const worked_ms = workedUntil(record.history[start] as MessageEntry, lastSeenAt);
  record.annotate(start, { clock: { worked_ms, running_since: Date.now() } });
  return worked_ms;
}

export function stopClock(record: TaskRecord): void {
  const start = lastTurnIndex(record.history);
  const worked_ms = workedUntil(record.history[start] as MessageEntry, Date.now());
  record.annotate(start, { clock: { worked_ms, running_since: null } });
}

function workedUntil({ annotations }: MessageEntry, time: number): number {
  const { worked_ms, running_since } = annotations?.clock ?? {
    worked_ms: 0,
    running_since: annotations?.turn?.started_at,
  };
  return worked_ms + (running_since ? Math.max(0, time - running_since) : 0);
}

function timeOf({ annotations }: HistoryEntry): number {
  return Number(annotations?.ended_at ?? annotations?.started_at ?? 0);
}
