/** Runs sessions in this process. */
import type { Agent } from "../agent/agent.js";
import { BackgroundSession } from "../agent/background-session.js";
import { cardOf } from "../agent/card.js";
import { isUnfinished } from "../protocol/history.js";
import type { Backend } from "../session/backend.js";

export function localBackend(agent: Agent): Backend {
  const { store } = agent;

  /** Tells the tools of a parked turn, such as a remote subagent, that no answer will come. */
  async function cancelStored(id: string): Promise<void> {
    if (!isUnfinished((await store.read(id))?.history ?? [])) return;
    const session = agent.session({ id });
    await session.cancel().finally(() => session.close());
  }

  return {
    card: () => cardOf(agent),
    find: (id) =>
      store.read(id).catch(async (error) => {
        const listed = error?.code === "store_damaged" && (await store.list()).find((header) => header.id === id);
        if (listed) return listed;
        throw error;
      }),
    history: async (id) => (await store.read(id))?.history ?? [],
    list: () => store.list(),
    async delete(id) {
      // One that cannot be opened is deleted all the same. If it is open elsewhere, the store refuses.
      await cancelStored(id).catch(() => {});
      await store.delete(id);
    },
    async open(opening, listener) {
      const session = await BackgroundSession.open(agent.session(opening), listener);
      listener({ type: "snapshot", payload: { history: session.history, running: false } });
      return session;
    },
  };
}
