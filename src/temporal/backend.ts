/** Lets the HTTP server stand in front of workers. No instance owns a session, so any can serve it. */
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { failureOf, idTaken } from "../protocol/errors.js";
import { lastTurnIndex, openCallbacks } from "../protocol/history.js";
import type { MessageEntry } from "../protocol/record.js";
import { SESSION_ID } from "../protocol/session.js";
import type { Activity, Backend, SessionEvent } from "../session/backend.js";
import type { Reader } from "../stores/postgres/follower.js";
import { VibeError } from "../support/errors.js";
import { type Dispatcher, Unopened } from "./dispatcher.js";
import { activityOf, WorkflowLink } from "./workflow-link.js";

const UNLOCK_POLL_MS = 50;

export function workflowBackend(dispatcher: Dispatcher): Backend {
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

  /** The worker that has just cancelled the turn is about to unlock the session. */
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
    list: (owner) => table.list(agent, owner),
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
        const task_id = (history[lastTurnIndex(history)] as MessageEntry | undefined)?.annotations?.turn?.id ?? "";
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
