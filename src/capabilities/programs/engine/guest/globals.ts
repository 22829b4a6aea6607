/** What a program has beyond JavaScript's own. */
import { send } from "./host.js";
import { show } from "./text.js";
import { callTool, clearTimer, setTimer } from "./waits.js";

const PRINTING = ["log", "info", "warn", "error", "debug", "dir", "table", "group"];
const SILENT = ["groupEnd", "time", "timeEnd"];

export let hasPrinted = false;

export function print(...values: unknown[]): void {
  hasPrinted = true;
  send({ type: "print", text: values.map(show).join(" ") });
}

export function defineGlobals(toolNames: readonly string[], seed: number): void {
  const globals = { tools: toolsOf(toolNames), console: newConsole(), setTimeout: setTimer, clearTimeout: clearTimer };
  Object.assign(globalThis, globals, moduleStandIns());
  Math.random = seededRandom(seed);
}

/** The `tools` global. Any name can be called on it, so that a wrong name gets the same error as in a direct call. */
function toolsOf(names: readonly string[]): object {
  return new Proxy(Object.fromEntries(names.map((name) => [name, true])), {
    get(_, name) {
      const isProbe = typeof name !== "string" || name === "then" || name === "toJSON";
      return isProbe ? undefined : (args: unknown) => callTool(name, args);
    },
  });
}

function newConsole(): object {
  return {
    ...Object.fromEntries(PRINTING.map((name) => [name, print])),
    ...Object.fromEntries(SILENT.map((name) => [name, () => {}])),
    assert(holds: unknown, ...values: unknown[]): void {
      if (!holds) print("Assertion failed:", ...values);
    },
  };
}

/** What `import` and `export` are compiled to. */
function moduleStandIns(): object {
  const main = { exports: {} };
  const refuse = (name: string): never => {
    throw new Error(`Cannot import ${name}: a program has no modules. The global tools is all there is.`);
  };
  return { module: main, exports: main.exports, require: Object.assign(refuse, { main }) };
}

/** A counter, scrambled by the last step of MurmurHash3. */
function seededRandom(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };
}
