/** The client of workers, and the backend that lets any number of HTTP servers stand in front of them. */

import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { failureOf, idTaken } from "../protocol/errors.js";
import { lastOpening, openCallbacks } from "../protocol/history.js";
import type { Prompt } from "../protocol/record.js";
import type { PlainRunSettings, RunOptions, SessionOptions } from "../protocol/session.js";
import { agentRun, type RemoteAnswer } from "../session/agent-run.js";
import type { Activity, Backend, SessionEvent } from "../session/backend.js";
import { SESSION_ID } from "../session/options.js";
import { RemoteSession } from "../session/remote-session.js";
import { TIMER_MS } from "../stores/postgres/database.js";
import type { Reader } from "../stores/postgres/follower.js";
import { VibeError } from "../support/errors.js";
import { checkOptions, type Rules } from "../support/options.js";
import { Dispatcher, Unopened } from "./dispatcher.js";
import { AGENT_NAME, settingsOf, TEMPORAL_RULES, type TemporalOptions } from "./options.js";
import { activityOf, WorkflowLink } from "./workflow-link.js";

/** The options of `temporalAgent`. */
export interface TemporalAgentOptions extends TemporalOptions {
  /** The agent's name on the workers. */
  name: string;
  /** How long a prompt, an answer or a cancellation waits for a worker to take it. Default: 2 minutes. */
  timeoutMs?: number | undefined;
}

const RULES: Rules<TemporalAgentOptions> = { ...TEMPORAL_RULES, name: AGENT_NAME, timeoutMs: TIMER_MS };

/** An agent that workers run. */
export class TemporalAgent implements AsyncDisposable {
  /** Give this to `serve` or `agentHandler` in place of an agent. */
  readonly backend: Backend;
  readonly #dispatcher: Dispatcher;
  readonly #run = agentRun({
    // The store holds the sessions of every agent, so the id has this one's name in it.
    idFor: (key) => `run-${hash("sha256", `${this.#dispatcher.agent} ${key}`)}`,
    open: (options) => this.session(options),
    read: (id) => this.#dispatcher.settings.table.read(id),
  });

  constructor(options: TemporalAgentOptions) {
    checkOptions("temporalAgent", options, RULES, { required: ["store", "name"] });
    const { name, timeoutMs = 120_000 } = options;
    this.#dispatcher = new Dispatcher(name, settingsOf(options), timeoutMs);
    this.backend = workflowBackend(this.#dispatcher);
  }

  /** Opens a new session, or reopens the one that `id` names. Any number of processes can have one open. */
  session(options: SessionOptions = {}): RemoteSession {
    return new RemoteSession(new WorkflowLink(this.#dispatcher, options), options);
  }

  /**
   * Runs one turn in a new session, or in the one that `id` names or that an `idempotencyKey` stands for.
   * Resolves only with a real answer; otherwise rejects with a `RunError`.
   */
  run(prompt: Prompt, options: RunOptions & SessionOptions & PlainRunSettings = {}): Promise<RemoteAnswer> {
    return this.#run(prompt, options);
  }

  /** Cancels and deletes a session. One that does not exist is no error. */
  delete(id: string): Promise<void> {
    return this.backend.delete(id);
  }

  /** Closes the connection to Temporal. Turns go on, and the store stays open. */
  close(): Promise<void> {
    return this.#dispatcher.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Reaches an agent that Temporal workers run. It connects on first use.
 *
 * Its `delete(id)` cancels and deletes a session, even one that workers can no longer open. After a bare
 * `store.delete`, a parked turn's workflow ends within a week.
 *
 * A worker checks session inputs at the first prompt. If it refuses them, the new session is deleted and its id is free
 * again, over HTTP too. A session with a `history` waits for a worker as it is created. The history enters the record
 * only as `beforeTurn` hooks leave it, and if they refuse it, nothing is kept.
 *
 * @example
 * ```ts
 * import { postgresStore } from "vibe-sdk/postgres";
 * import { temporalAgent } from "vibe-sdk/temporal";
 *
 * await using store = postgresStore();
 * await using support = temporalAgent({ name: "support", store });
 * const { text } = await support.run("Where is order A-17?");
 * ```
 */
export function temporalAgent(options: TemporalAgentOptions): TemporalAgent {
  return new TemporalAgent(options);
}

const UNLOCK_POLL_MS = 50;

function workflowBackend(dispatcher: Dispatcher): Backend {
  const { agent, outbox } = dispatcher;
  const { table, taskQueue } = dispatcher.settings;

  const find: Backend["find"] = async (id) => {
    const found = SESSION_ID.test(id) ? await table.find(id) : undefined;
    return (found?.agent ?? agent) === agent ? found?.header : undefined;
  };

  /** Resolves with false if the session cannot be opened, so that its turn stays as it is. */
  async function cancel(id: string): Promise<boolean> {
    try {
      await new WorkflowLink(dispatcher, { id }).ask({ do: "cancel" });
      return true;
    } catch (error) {
      if (error instanceof Unopened || failureOf(error).code === "store_damaged") return false;
      throw error;
    }
  }

  /** Deletes the session as soon as the worker that has just cancelled its turn unlocks it. */
  async function deleteOnceUnlocked(id: string): Promise<unknown> {
    for (const giveUpAt = Date.now() + table.database.leaseMs; ; await sleep(UNLOCK_POLL_MS)) {
      try {
        return await table.delete(id);
      } catch (error) {
        if (failureOf(error).code !== "session_locked" || Date.now() > giveUpAt) throw error;
      }
    }
  }

  return {
    async card() {
      const card = (await outbox.cards(taskQueue)).get(agent);
      if (card) return card;
      throw new VibeError("unavailable", `No worker has had an agent named ${JSON.stringify(agent)} yet. Start one.`);
    },
    find,
    history: async (id) => (await table.read(id))?.history ?? [],
    list: (mentioning) => table.list({ agent, mentioning }),
    listWaiting: () => table.list({ agent, waiting: true }),
    async delete(id) {
      if (!(await find(id))) return;
      const cancelled = await cancel(id);
      await deleteOnceUnlocked(id);
      if (!cancelled) await dispatcher.dismiss(id);
    },
    async open(opening, listener) {
      const link = new WorkflowLink(dispatcher, opening);
      if (opening.metadata) await link.create();
      const { metadata } = await link.header();
      // Another instance may have created it this instant, for another owner.
      if (opening.metadata && opening.metadata.owner !== metadata.owner) throw idTaken(link.id);
      const unsubscribe = await link.follower.subscribe(eventsFor(listener));
      return {
        ask: (command) => link.ask(command),
        watch: () => link.follower.watch(),
        fork: async (copy) => void (await link.fork(copy)),
        close: async () => unsubscribe(),
      };
    },
  };
}

/** Turns changes of the record into the events that a session in this process would have given. */
function eventsFor(listener: (event: SessionEvent) => void): Reader {
  let told: Activity = { running: false };
  let announced = new Set<string>();
  const tell = (activity: Activity): void => {
    if (!isDeepStrictEqual(activity, told)) listener({ type: "activity", payload: activity });
    told = activity;
  };
  return {
    hear({ history, patches }, work) {
      const activity = activityOf(work);
      if (!patches) {
        told = activity;
        announced = new Set(openCallbacks(history).map(({ id }) => id));
        return listener({ type: "snapshot", payload: { ...activity, history } });
      }
      if (patches.length > 0) {
        const task_id = lastOpening(history)?.annotations.turn.id ?? "";
        tell({ running: true });
        listener({ type: "history_update", payload: { task_id, patches } });
      }
      if (patches.some(({ op }) => op !== "append")) {
        const open = openCallbacks(history);
        for (const payload of open) if (!announced.has(payload.id)) listener({ type: "callback_call", payload });
        announced = new Set(open.map(({ id }) => id));
      }
      tell(activity);
    },
    fail: (error) => tell({ running: false, error: failureOf(error) }),
  };
}
