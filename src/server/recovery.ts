/** Picks up what a process that stopped has left in the store. */
import { failureOf } from "../protocol/errors.js";
import type { Labels } from "./labels.js";
import type { Services } from "./route.js";

/** In a rolling restart, the old process lets go of its turns after this one has started. */
const EVERY_MS = 60_000;
/** Another process has the session, there is no room for it yet, or it has just been deleted. */
const PASSING = ["session_locked", "rate_limited", "not_found"];

/** Resumes turns that were cut short in the last `withinMs`, and deletes dead tasks, until `signal` aborts. */
export function keepRecovering(services: Services, withinMs: number, signal: AbortSignal): void {
  const again = (): unknown => setTimeout(keepRecovering, EVERY_MS, services, withinMs, signal).unref();
  if (!signal.aborted) recover(services, withinMs, signal).catch(services.onError).finally(again);
}

async function recover(services: Services, withinMs: number, signal: AbortSignal): Promise<void> {
  const { backend, access, sessions, listings, onError } = services;
  for (const { id, metadata, updated_at } of await backend.list()) {
    const address = { id, labels: metadata as Labels };
    if (!access.isOwn(address.labels)) continue;
    try {
      const isRecent = Date.now() - updated_at < withinMs;
      if (address.labels.task) {
        if (!sessions.peek(id)) await backend.delete(id);
      } else if (isRecent && (await listings.summary(id, updated_at)).status === "interrupted") {
        await sessions.use(address, (session) => sessions.canAdmitTurn && session.backend.ask({ do: "resume" }));
      }
    } catch (error) {
      if (!PASSING.includes(failureOf(error).code) && !signal.aborted) onError(error);
    }
    if (signal.aborted) return;
  }
}
