/** What a remote agent and a remote task share: the connection, and the tools that the client carries out. */

import type { RunOptions } from "../protocol/session.js";
import type { Card } from "../session/backend.js";
import { messageOf } from "../support/errors.js";
import { isObject, type Json } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { CONNECTION_RULES, type ConnectionOptions, type Fetch, Transport } from "./transport.js";

/** The options of `remoteAgent` and `remoteTask`. */
export interface RemoteAgentOptions extends ConnectionOptions {
  /** Functions that carry out the agent's `clientTool`s, by name. If a function throws, the model reads the error. */
  tools?: ClientTools | undefined;
}

const RULES: Rules<RemoteAgentOptions> = { ...CONNECTION_RULES, tools: is.OBJECT };

/** The base of `RemoteAgent` and `RemoteTask`: a server at a URL. */
export class Endpoint {
  /** @internal */
  protected readonly transport: Transport;
  /** @internal */
  protected readonly tools: ClientTools;

  constructor(options: RemoteAgentOptions, defaultFetch?: Fetch) {
    // `close` is ignored, so that the result of `serve` can be passed as the options.
    const { close: _, ...given } = Object(options);
    checkOptions("A client", isObject(options) ? given : options, RULES, { required: ["url"] });
    this.transport = new Transport({ ...options, fetch: options.fetch ?? defaultFetch });
    this.tools = options.tools ?? {};
  }

  definition(): Promise<Card> {
    return this.transport.json({ path: "/definition" });
  }
}

/** The `tools` option of a client: a function for each of the agent's `clientTool`s. */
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
