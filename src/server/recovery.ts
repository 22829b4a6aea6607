/** Picks up what a process that stopped has left in the store. */
import { failureOf } from "../protocol/errors.js";
import { statusOf } from "../protocol/history.js";
import type { Labels } from "./labels.js";
import type { Services } from "./route.js";

/** In a rolling restart, the old process lets go of its turns after this one has started. */
const EVERY_MS = 60_000;
/** Another process has the session, there is no room for it yet, or it has just been deleted. */
const PASSING = ["session_locked", "rate_limited", "not_found"];
/** A store's clock may not tell a write from one just before it. */
const CLOCK_STEP_MS = 2000;

/** Resumes turns that were cut short in the last `withinMs`, and deletes dead tasks, until `signal` aborts. */
export function keepRecovering(services: Services, withinMs: number, signal: AbortSignal): void {
  const { backend, access, sessions, onError } = services;
  /** By id, the `updated_at` of the recent sessions that needed nothing. They are read again only once it changes. */
  let sound = new Map<string, number>();

  async function isInterrupted(id: string): Promise<boolean> {
    const open = sessions.peek(id);
    return (
      statusOf(open?.feed.latestHistory() ?? (await backend.history(id)), open?.running ?? false) === "interrupted"
    );
  }

  async function recover(): Promise<void> {
    const stillSound = new Map<string, number>();
    const now = Date.now();
    for (const { id, metadata, updated_at } of await backend.list()) {
      const address = { id, labels: metadata as Labels };
      if (signal.aborted) return;
      if (!access.isOwn(address.labels)) continue;
      try {
        if (address.labels.task) {
          if (!sessions.peek(id)) await backend.delete(id);
        } else if (now - updated_at >= withinMs) continue;
        else if (sound.get(id) !== updated_at && (await isInterrupted(id)))
          await sessions.use(address, ({ backend }) => sessions.canAdmitTurn && backend.ask({ do: "resume" }));
        else if (now - updated_at > CLOCK_STEP_MS && !sessions.peek(id)?.running) stillSound.set(id, updated_at);
      } catch (error) {
        const { code } = failureOf(error);
        // Whoever opens it is told why it cannot be read.
        if (code === "store_damaged" || code === "store_too_new") stillSound.set(id, updated_at);
        else if (!PASSING.includes(code) && !signal.aborted) onError(error);
      }
    }
    sound = stillSound;
  }

  const look = (): void => {
    if (signal.aborted) return;
    recover()
      .catch(onError)
      .finally(() => setTimeout(look, EVERY_MS).unref());
  };
  look();
}
