import { setImmediate as giveWay } from "node:timers/promises";

/**
 * Blocking calls take far less CPU time than those of the thread pool. A long loop of them awaits the function that
 * this returns, which lets other work run every 10 ms.
 */
export function pacer(): () => Promise<unknown> | undefined {
  let last = performance.now();
  return () => (performance.now() - last < 10 ? undefined : giveWay().then(() => (last = performance.now())));
}
