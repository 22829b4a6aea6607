/** Runs a server's sessions in its own process, beside any other replicas on the same store. */

import type { Agent } from "../agent/agent.js";
import { BackgroundSession } from "../agent/background-session.js";
import { cardOf } from "../agent/card.js";
import { isUnfinished } from "../protocol/history.js";
import type { Backend, MakeContext } from "../session/backend.js";
import { headerIn } from "../stores/store.js";
import { Replicas } from "./replicas.js";
import { SharedSession, type Sharing } from "./shared-session.js";

type LocalOptions = Pick<Sharing, "resumes" | "onError"> & { makeContext: MakeContext | undefined };

export function localBackend(
  agent: Agent,
  { makeContext, ...options }: LocalOptions,
): Backend & { close(): Promise<void> } {
  const { store } = agent;
  const replicas = store.connect && new Replicas(store);
  const claim: Sharing["claim"] = (opening, listener) =>
    BackgroundSession.open(agent.session(opening), listener, makeContext);

  /** Tells the tools of a parked turn, such as a remote subagent, that no answer will come. */
  async function cancelStored(id: string): Promise<void> {
    if (!isUnfinished((await store.read(id))?.history ?? [])) return;
    const session = agent.session({ id });
    await session.cancel().finally(() => session.close());
  }

  return {
    card: () => cardOf(agent),
    find: (id) =>
      headerIn(store, id).catch(async (error) => {
        // A session with a damaged header is still in the list, and must be found so that it can be deleted.
        const listed = error?.code === "store_damaged" && (await store.list()).find((header) => header.id === id);
        if (listed) return listed;
        throw error;
      }),
    history: async (id) => (await store.read(id))?.history ?? [],
    historyEnd: async (id, turns) => store.readEnd?.(id, turns),
    async list() {
      const [stored, running] = await Promise.all([store.list(), replicas?.listRunning()]);
      return stored.map((summary) => (running?.has(summary.id) ? { ...summary, running: true } : summary));
    },
    listWaiting: () => store.list({ waiting: true }),
    async delete(id, { unlessOpen } = { unlessOpen: false }) {
      if (!unlessOpen) await replicas?.forget(id);
      // A session that cannot be opened is deleted all the same. If it is open elsewhere, the store refuses.
      await cancelStored(id).catch(() => {});
      await store.delete(id);
    },
    async open(opening, listener) {
      if (replicas) return SharedSession.open(opening, listener, { ...options, store, replicas, claim });
      const session = await claim(opening, listener);
      listener({ type: "snapshot", payload: { history: session.history, running: false } });
      return session;
    },
    close: async () => replicas?.close(),
  };
}
