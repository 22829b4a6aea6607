import { failureOf } from "../protocol/errors.js";
import type { HeadStarts } from "./head-starts.js";
import { missingPackage } from "./options.js";
import { type Activities, silenceMsOf } from "./workflow-types.js";

type Events = { onError(error: unknown): void; onShutdown(): void };

/** One activity runs all the steps of a turn: the record, not Temporal's history, is what a retry continues from. */
export async function activitiesOf(work: HeadStarts, { onError, onShutdown }: Events): Promise<Activities> {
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
