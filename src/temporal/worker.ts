/** Starts and stops a worker, and gives Temporal its one activity. */

import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Worker, WorkflowBundleWithSourceMap } from "@temporalio/worker";
import type { Agent } from "../agent/agent.js";
import { cardOf } from "../agent/card.js";
import { failureOf } from "../protocol/errors.js";
import type { RunContext } from "../protocol/session.js";
import type { ContextSource } from "../session/backend.js";
import { TIMER_MS } from "../stores/postgres/database.js";
import type { MaybePromise } from "../support/async.js";
import { isObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { headStartChannel } from "./commands.js";
import {
  AGENT_NAME,
  missingPackage,
  type Settings,
  scopedQueue,
  settingsOf,
  TEMPORAL_RULES,
  type TemporalOptions,
  unreachable,
} from "./options.js";
import { HeadStarts, SessionHost } from "./session-host.js";
import { ACTIVITY_POLLS, type Activities, queueOf, silenceMsOf } from "./workflow-types.js";

/**
 * The options of `startWorker`.
 *
 * These would limit 100,000 running sessions, roughly in this order:
 * 1. **The model's rate limits.** At ten seconds a step, that is 10,000 requests a second.
 * 2. **Notifications.** Each commit sends one. The streamed text of all a process's watched sessions goes out together,
 * about 25 times a second. PostgreSQL commits notifying transactions one at a time, under a lock for the whole server.
 * 3. **One primary.** Those steps need 30,000 commits a second, and 40,000 if their text is watched. Leases add 13,000
 * row updates a second at the default `leaseMs`.
 * 4. **Connections.** Each worker and each client process takes up to 11. At 1,000 turns a worker, that is 1,100.
 * 5. **Workers' memory.** A running or kept session has its whole history in memory, with its MCP servers and sandbox.
 * 6. **Temporal.** A running turn sends a heartbeat every sixteenth of `leaseMs`: 53,000 a second.
 * 7. **Listing.** Each list scans every session's row. For each page of a list, the HTTP server is sent all of the
 * caller's rows.
 *
 * Sessions share nothing, so the way past 2, 3, 4 and 7 is to split them by id or by tenant over several PostgreSQL
 * servers, each with workers of its own.
 */
export interface WorkerOptions extends TemporalOptions {
  /** By the names that clients use. Their own stores are not used. */
  agents: Readonly<Record<string, Agent>>;
  /** Makes the `context` of each run. No request reaches a worker, so it goes by the session's owner and inputs. */
  context?: ((source: Omit<ContextSource, "request">) => MaybePromise<RunContext>) | undefined;
  /**
   * How many turns of each agent the worker takes on at once. It takes on as many again in the sessions that it keeps.
   * Default: 100.
   */
  maxTurns?: number | undefined;
  /** How long an idle or parked session keeps its connections and sandbox here. Default: 30 minutes. */
  keepMs?: number | undefined;
  /** How many such sessions it keeps. Default: 500. The longest idle goes first. */
  maxKept?: number | undefined;
  /**
   * How long running steps have to finish when the worker stops. Default: 20 s. A step that outlasts it is treated as
   * in a crash. A subagent's whole task counts as part of one step. A task that Temporal sends just as a worker stops
   * is sent again, after four seconds or at most `leaseMs`.
   */
  graceMs?: number | undefined;
  /** Hears of failures that no client sees, such as one that is tried again. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

/** A worker that `startWorker` has started. */
export interface AgentWorker extends AsyncDisposable {
  /** Resolves once the worker has stopped, after `close` or a signal such as SIGTERM. Rejects if it broke down. */
  readonly stopped: Promise<void>;
  /** Hands running turns to other workers after their current steps. The store stays open. */
  close(): Promise<void>;
}

type Sdk = typeof import("@temporalio/worker");

const RULES: Rules<WorkerOptions> = {
  agents: is.rule(
    `its agents by name, as in { support: new Agent(...) }, each name ${AGENT_NAME.expected}`,
    (agents) => isObject(agents) && Object.keys(agents).length > 0 && Object.entries(agents).every(isNamedAgent),
  ),
  ...TEMPORAL_RULES,
  context: is.FUNCTION,
  maxTurns: is.COUNT,
  keepMs: TIMER_MS,
  maxKept: is.COUNT,
  graceMs: TIMER_MS,
  onError: is.FUNCTION,
};
/** These workflows are cheap to replay, so few are cached, and none waits long for the worker that has it. */
const WORKFLOW_CACHE = { maxCachedWorkflows: 500, stickyQueueScheduleToStartTimeout: 2000 };

/**
 * Starts a worker that runs these agents' sessions, and resolves once it is taking work.
 *
 * A session's workflow is `<taskQueue>/<store id>/<agent>/<session id>`. Its activity, in which subagents run too, goes
 * to the queue `<taskQueue>/<store id>/<agent>`, which only workers with that store and agent serve. A worker that
 * keeps the session does not wait for the activity: it begins as soon as Temporal has accepted the signal, and the
 * activity takes over when it arrives. Steps add nothing to the workflow's history. Each pause for a callback adds
 * about a dozen events, and past 200 the workflow continues as new.
 *
 * When something fails:
 * - A worker that dies is replaced after `leaseMs`. One that freezes or is cut off can take 10 s more, if Temporal
 *   sends it work meanwhile. When it wakes, its writes are refused, so it starts no further tool and aborts those that
 *   run.
 * - While PostgreSQL restarts, turns wait for up to `retryMs`. After a longer outage they continue as after a crash,
 *   and waiting clients reject with `store_failed`: resume them.
 * - While Temporal restarts, running turns go on, and can be steered and cancelled. New and parked turns wait, up to
 *   `timeoutMs`; a client that has yet to connect rejects with `unavailable` sooner. After an outage longer than a
 *   quarter of `leaseMs`, running turns may move.
 * - Cancelling the workflow in Temporal cancels a running turn. A parked one stays parked.
 * - Terminating it stops the turn after its step, which still shows as running. `session.restart()` or `cancel()` takes
 *   it up again.
 *
 * Limits are read from the record, so they hold across a move.
 *
 * @example
 * ```ts
 * import { Agent } from "vibe-sdk";
 * import { postgresStore } from "vibe-sdk/postgres";
 * import { startWorker } from "vibe-sdk/temporal";
 *
 * const support = new Agent({ model: "mistral-large-4" });
 * const worker = await startWorker({ agents: { support }, store: postgresStore() });
 * await worker.stopped;
 * ```
 */
export async function startWorker(options: WorkerOptions): Promise<AgentWorker> {
  checkOptions("startWorker", options, RULES, { required: ["agents", "store"] });
  const { agents, maxTurns = 100, keepMs = 1_800_000, maxKept = 500, graceMs = 20_000 } = options;
  const { onError = console.error, context } = options;
  // On a server, no context means that the turn waits for a request. A worker gets no requests, so it is turned into
  // null, which fails the turn.
  const makeContext = context && (async (source: ContextSource) => (await context(source)) ?? (null as never));
  const settings = settingsOf(options);
  const { database } = settings.table;
  const sdk = await import(/* webpackIgnore: true */ "@temporalio/worker").catch(missingPackage("@temporalio/worker"));

  const host = new SessionHost({ agents, table: settings.table, keepMs, maxKept, onError, makeContext });
  const cards = Object.entries(agents).map(async ([name, agent]) => [name, await cardOf(agent)] as const);
  await host.inbox.announce(settings.taskQueue, new Map(await Promise.all(cards)));
  const taskQueue = await scopedQueue(settings);
  const queues = [host.keeper, ...Object.keys(agents).map((name) => queueOf(taskQueue, name))];
  const headStarts = new HeadStarts(host, maxTurns);
  const activities = await activitiesOf(headStarts, { onError, onShutdown: () => stop() });
  const { connection, workers } = await connect(sdk, { ...settings, taskQueue }, queues, { activities, maxTurns });
  const listeners = await Promise.all([
    database.channels.listen(host.keeper, (sessionId) => host.wake(sessionId)),
    database.channels.listen(headStartChannel(host.keeper), (sessionId) => headStarts.begin(sessionId)),
  ]);

  let deadline: NodeJS.Timeout | undefined;
  const stop = (): void => {
    if (deadline) return;
    deadline = setTimeout(() => host.abandonAll(), graceMs);
    for (const worker of workers) if (worker.getState() === "RUNNING") worker.shutdown();
    host.leaveAll();
  };
  const run = async (): Promise<void> => {
    const ends = await Promise.allSettled(workers.map((worker) => worker.run().finally(stop)));
    await headStarts.finished();
    clearTimeout(deadline);
    host.abandonAll();
    await host.closed();
    for (const stopListening of listeners) stopListening();
    await connection.close();
    for (const end of ends) if (end.status === "rejected") throw end.reason;
  };
  const stopped = run();
  const close = (): Promise<void> => {
    stop();
    return stopped;
  };
  return { stopped, close, [Symbol.asyncDispose]: close };
}

function isNamedAgent([name, agent]: [string, unknown]): boolean {
  return AGENT_NAME.accepts(name) && typeof (agent as Agent | undefined)?.session === "function";
}

/** One Temporal worker runs the workflows, and one for each of `queues` runs activities. */
async function connect(
  sdk: Sdk,
  settings: Settings,
  queues: readonly string[],
  { activities, maxTurns }: { activities: object; maxTurns: number },
) {
  const refuse = (cause: unknown): never => {
    throw unreachable(settings, cause);
  };
  const connection = await sdk.NativeConnection.connect(settings.connection).catch(refuse);
  const common = { connection, namespace: settings.namespace };
  const turns = {
    activities,
    maxConcurrentActivityTaskExecutions: maxTurns,
    maxConcurrentActivityTaskPolls: ACTIVITY_POLLS,
    maxHeartbeatThrottleInterval: Math.ceil(silenceMsOf(settings.table.database.leaseMs) / 4),
  };
  const workers: Worker[] = [];
  try {
    const workflows = { workflowBundle: await bundle(sdk), ...WORKFLOW_CACHE };
    workers.push(await sdk.Worker.create({ ...common, ...workflows, taskQueue: settings.taskQueue }).catch(refuse));
    for (const taskQueue of queues)
      workers.push(await sdk.Worker.create({ ...common, ...turns, taskQueue }).catch(refuse));
    return { connection, workers };
  } catch (error) {
    await Promise.all(workers.map((worker) => worker.runUntil(Promise.resolve())));
    await connection.close();
    throw error;
  }
}

let bundled: Promise<WorkflowBundleWithSourceMap> | undefined;

function bundle({ bundleWorkflowCode, DefaultLogger }: Sdk): Promise<WorkflowBundleWithSourceMap> {
  // Found by the package's name, which also works from an app's own bundle.
  const root = dirname(createRequire(import.meta.url).resolve("vibe-sdk/package.json"));
  const workflowsPath = join(root, "dist", "workflow.entry.js");
  bundled ??= bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger("ERROR") });
  return bundled;
}

type Events = { onError(error: unknown): void; onShutdown(): void };

/** One activity runs all the steps of a turn: the record, not Temporal's history, is what a retry continues from. */
async function activitiesOf(work: HeadStarts, { onError, onShutdown }: Events): Promise<Activities> {
  const { ApplicationFailure, Context } = await import(/* webpackIgnore: true */ "@temporalio/activity").catch(
    missingPackage("@temporalio/activity"),
  );
  return {
    async vibeAdvance(target, keeperTried) {
      const context = Context.current();
      const [leave, cancel] = [new AbortController(), new AbortController()];
      context.cancelled.catch(() => {
        const { cancelRequested, workerShutdown } = context.cancellationDetails ?? {};
        (cancelRequested ? cancel : leave).abort();
        if (workerShutdown) onShutdown();
      });
      const heartbeat = setInterval(() => context.heartbeat(), silenceMsOf(target.leaseMs) / 8);
      try {
        return await work.advance(target, { keeperTried, leave: leave.signal, cancel: cancel.signal });
      } catch (error) {
        const { code } = failureOf(error);
        const expected = code === "session_locked" || code === "session_closed";
        if (!expected) onError(error);
        // A message could quote the session, so Temporal gets the code alone.
        throw ApplicationFailure.create({ type: code, message: code, category: "BENIGN" });
      } finally {
        clearInterval(heartbeat);
      }
    },
  };
}
