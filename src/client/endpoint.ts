import type { Card } from "../session/backend.js";
import { isObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { ClientTools } from "./client-tools.js";
import type { Fetch } from "./senders.js";
import { CONNECTION_RULES, type ConnectionOptions, Transport } from "./transport.js";

export interface RemoteAgentOptions extends ConnectionOptions {
  tools?: ClientTools | undefined;
}

const RULES: Rules<RemoteAgentOptions> = { ...CONNECTION_RULES, tools: is.OBJECT };

/** Something at a URL that describes itself, and may call back. */
export class Endpoint {
  /** @internal */
  protected readonly transport: Transport;
  /** @internal */
  protected readonly tools: ClientTools;

  constructor(options: RemoteAgentOptions, defaultFetch?: Fetch) {
    // What `serve` returns can be passed as it is.
    const { close: _, ...given } = Object(options);
    checkOptions("A client", isObject(options) ? given : options, RULES, { required: ["url"] });
    this.transport = new Transport({ ...options, fetch: options.fetch ?? defaultFetch });
    this.tools = options.tools ?? {};
  }

  definition(): Promise<Card> {
    return this.transport.json({ path: "/definition" });
  }
}
