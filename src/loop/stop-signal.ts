import { LONGEST_TIMER_MS, onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";

/** How long a cancelled turn waits for tools and hooks to notice, before it leaves them behind. */
const GRACE_MS = 250;

interface StopSignal {
  readonly signal: AbortSignal;
  /** Rejects a grace period after `signal` aborts. */
  readonly abandoned: Promise<never>;
  release(): void;
}

/** Joins the caller's signal and the time limit, of which earlier runs have used `workedMs`. */
export function stopSignal(outer: AbortSignal | undefined, maxTimeMs?: number, workedMs = 0): StopSignal {
  const controller = new AbortController();
  process.getBuiltinModule("node:events").setMaxListeners(0, controller.signal);
  let timer: NodeJS.Timeout | undefined;
  let abandon: (reason: unknown) => void;
  const abandoned = new Promise<never>((_, reject) => {
    abandon = reject;
  });
  const stop = (reason: VibeError): void => {
    if (controller.signal.aborted) return;
    clearTimeout(timer);
    timer = setTimeout(() => abandon(reason), GRACE_MS);
    controller.abort(reason);
  };
  const cancel = (): void => stop(new VibeError("canceled", "The turn was cancelled.", { cause: outer?.reason }));
  const expire = (): void =>
    stop(new VibeError("time_limit", `The turn ran for ${maxTimeMs} ms. Raise limits.maxTimeMs.`));

  if (maxTimeMs !== undefined && maxTimeMs <= LONGEST_TIMER_MS && !outer?.aborted) {
    if (workedMs < maxTimeMs) timer = setTimeout(expire, maxTimeMs - workedMs);
    else expire();
  }
  const stopListening = onAbort(outer, cancel);
  const release = (): void => {
    clearTimeout(timer);
    stopListening();
  };
  return { signal: controller.signal, abandoned, release };
}
