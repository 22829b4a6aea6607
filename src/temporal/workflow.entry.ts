/** Runs in Temporal's sandbox, and is replayed: a change to the order of its calls needs `patched()`. */
import {
  ActivityCancellationType,
  condition,
  continueAsNew,
  defineSignal,
  isCancellation,
  proxyActivities,
  setHandler,
  workflowInfo,
} from "@temporalio/workflow";
import { type Activities, type Keeper, type Outcome, queueOf, silenceMsOf, type Target } from "./workflow-types.js";

/** Far below Temporal's limit, so that any worker can replay it quickly. */
const MAX_HISTORY_EVENTS = 200;
/** A session may be deleted from the store directly, and its workflow must not then wait for ever. */
const RECHECK_PARKED = "7 days";

/** Lasts from a session's first command until no turn is unfinished. */
export async function vibeSession(target: Target, lastKeeper: Keeper = null): Promise<void> {
  let keeper = lastKeeper;
  let woken = false;
  setHandler(defineSignal<[Keeper]>("wake"), (latest) => {
    woken = true;
    keeper = latest;
  });

  for (;;) {
    woken = false;
    const outcome = await advance(target, keeper);
    // If the signal and the activity name different workers, either may be out of date. Then no worker is
    // preferred, and the one that gets the next activity looks it up in the database.
    keeper = woken && keeper !== outcome.keeper ? null : outcome.keeper;
    if (outcome.status === "parked") await condition(() => woken, RECHECK_PARKED);
    if (outcome.status === "idle" && !woken) return;
    if (workflowInfo().historyLength > MAX_HISTORY_EVENTS) await continueAsNew<typeof vibeSession>(target, keeper);
  }
}

/** Tries the worker that has the session's connections and sandbox, and then any worker, for as long as it takes. */
async function advance(target: Target, keeper: Keeper): Promise<Outcome> {
  const { leaseMs } = target;
  const options = {
    startToCloseTimeout: "365 days",
    heartbeatTimeout: silenceMsOf(leaseMs),
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  } as const;
  if (keeper) {
    const once = { taskQueue: keeper, scheduleToStartTimeout: leaseMs, retry: { maximumAttempts: 1 } };
    try {
      return await proxyActivities<Activities>({ ...options, ...once }).vibeAdvance(target, true);
    } catch (error) {
      if (isCancellation(error)) throw error;
    }
  }
  const retry = { initialInterval: 250, maximumInterval: Math.min(Math.max(Math.round(leaseMs / 16), 250), 5000) };
  const taskQueue = queueOf(workflowInfo().taskQueue, target.agent);
  return proxyActivities<Activities>({ ...options, taskQueue, retry }).vibeAdvance(target, keeper !== null);
}
