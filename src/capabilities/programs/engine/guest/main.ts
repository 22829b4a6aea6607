/** The controls by which the interpreter drives a program. */
import type { Controls } from "../messages.js";
import { defineGlobals, hasPrinted, print } from "./globals.js";
import { controls, parse, send } from "./host.js";
import { defineLocaleMethods } from "./locale.js";
import { anyUnawaited, drain, onUnawaitedError, trackPromises } from "./promises.js";
import { show } from "./text.js";
import { calls, settle, timers } from "./waits.js";

const ENDED_EARLY = "[The code reached its end before calls that it did not await. Its output may lack their results.]";

let ended = false;

function fail(error: unknown): void {
  send({ type: "throw", text: show(error), stack: String((error as Error | undefined)?.stack) });
}

defineLocaleMethods();
trackPromises();
Object.assign(controls, {
  begin(json) {
    const { toolNames, seed } = parse(json);
    defineGlobals(toolNames, seed);
  },
  async watch(completion) {
    try {
      const value = await (await completion).value;
      if (typeof value === "function") throw new Error("The program ended with a function. Call it.");
      const isEarly = anyUnawaited() && calls.size > 0 && (hasPrinted || value !== undefined);
      await drain();
      if (isEarly) print(ENDED_EARLY);
      send({ type: "return", text: value === undefined ? undefined : show(value) });
    } catch (error) {
      fail(error);
    }
    ended = true;
  },
  idle() {
    // If the code has not ended and no call or timer is pending, it is stuck. Most likely an async function failed.
    if (!ended && calls.size + timers.size === 0) onUnawaitedError(fail);
  },
  reserve: (bytes) => void new ArrayBuffer(bytes),
  settle: (json) => settle(parse(json)),
} satisfies Controls);
