/** Everything that passes through Temporal, and so ends up in its history. It is only names, and never content. */
import type { WorkStatus } from "../stores/postgres/log.js";

/** Only workers that have the agent take its activities, so workers with different agents can share a task queue. */
export function queueOf(taskQueue: string, agent: string): string {
  return `${taskQueue}/${agent}`;
}

/**
 * How long an activity may go without a heartbeat before Temporal tries it again.
 *
 * A frozen worker still has its polls open, and each poll can take one more attempt and never answer it. So a lease is
 * divided into time-outs: one for the attempt that the worker was running, one for each poll, and one for the workflow
 * tasks that it takes in the same way. Below two seconds, a busy worker would be taken for a frozen one.
 */
export function silenceMsOf(leaseMs: number): number {
  return Math.max(Math.ceil(leaseMs / (ACTIVITY_POLLS + 2)), Math.min(leaseMs, 2000));
}

/** How many polls one worker has open on one task queue. */
export const ACTIVITY_POLLS = 2;

export type Target = { agent: string; sessionId: string; leaseMs: number };

/** The private task queue of the worker that has the session in memory. */
export type Keeper = string | null;

/** `running` means that another worker must carry on. */
export type Outcome = { status: WorkStatus; keeper: Keeper };

export type Activities = {
  /**
   * Carries out the session's commands and runs its turn, until there is nothing to do. Safe to repeat.
   * Until `keeperTried`, a session that another worker keeps is left for that one.
   */
  vibeAdvance(target: Target, keeperTried: boolean): Promise<Outcome>;
};
