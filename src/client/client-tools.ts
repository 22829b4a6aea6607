import type { RunOptions } from "../protocol/session.js";
import { messageOf } from "../support/errors.js";
import type { Json } from "../support/json.js";

/** Carries out the agent's client tools, by name. What one throws, the model reads. */
export type ClientTools = Readonly<
  Record<string, { run(input: never, context: { signal: AbortSignal }): unknown }["run"]>
>;

/** `options`, with `tools` answering the callbacks that they name. */
export function withTools(
  tools: ClientTools,
  options: RunOptions,
  reject: (callbackId: string, error: string) => Promise<unknown>,
): RunOptions {
  const onCallback: RunOptions["onCallback"] = async (callback, signal) => {
    const { id, name, input } = callback;
    if (!Object.hasOwn(tools, name)) return options.onCallback?.(callback, signal);
    try {
      return ((await tools[name]?.(input as never, { signal })) ?? null) as Json;
    } catch (error) {
      if (!signal.aborted) await reject(id, messageOf(error));
      return undefined;
    }
  };
  return { ...options, onCallback };
}
