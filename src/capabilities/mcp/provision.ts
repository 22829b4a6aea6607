/** The servers of one session. */

import type { CapabilityContext, Offer, Provision } from "../../loop/capability.js";
import { NOTE_TYPES } from "../../protocol/notes.js";
import { Redactor, readSecrets } from "../../support/secrets.js";
import type { Tool } from "../../tools/tool.js";
import { type McpConfig, secretEnvVarsOf } from "./config.js";
import { unlessAborted } from "./deadline.js";
import { instructionsOf, isSameOffer, offerOf, reportOf, type ServerOffer, withValidNames } from "./offers.js";
import type { NamedServer } from "./server-tools.js";
import { acquire, mustLeave, release, type Session } from "./sharing.js";
import { type McpInitialization, type McpStatus, statusOf } from "./status.js";

export async function open(configs: ReadonlyMap<string, McpConfig>, context: CapabilityContext): Promise<Provision> {
  const servers = new Servers(configs, context, (report) => context.note(NOTE_TYPES.mcpServer, report));
  // If the session closes meanwhile, it goes on to close what it is given.
  await unlessAborted(servers.start(), context.signal).catch(() => {});
  return servers;
}

export async function inspect(configs: ReadonlyMap<string, McpConfig>): Promise<McpStatus[]> {
  const secrets = new Redactor(readSecrets([...configs.values()].flatMap(secretEnvVarsOf)));
  const statuses = new Map<string, McpStatus>();
  const servers = new Servers(configs, { sessionId: "", history: [], runContext: () => ({}) }, (report) => {
    statuses.set(report.mcp_name, statusOf(secrets.toJson(report) as McpInitialization));
  });
  await servers.start().finally(() => servers.close({ linger: false }));
  return [...statuses.values()];
}

class Servers implements Provision {
  instructions = "";
  readonly #all: NamedServer[];
  readonly #session: Session;
  readonly #report: (report: McpInitialization) => void;
  readonly #reported = new Map<string, string>();
  /** Where the history ended at the latest step, which is when reports are recorded. */
  #lastSeen: unknown;
  #started = false;
  #offers: ServerOffer[] = [];
  #tools: Tool[] = [];

  constructor(configs: ReadonlyMap<string, McpConfig>, session: Session, report: (report: McpInitialization) => void) {
    this.#session = session;
    this.#report = report;
    this.#all = Array.from(configs, ([name, config]) => this.#join(name, config));
  }

  #join(name: string, config: McpConfig): NamedServer {
    const server = acquire(config, this.#session);
    server.listeners.add(this.#onChange);
    return { name, config, server };
  }

  #leave({ config, server }: NamedServer, linger: boolean): Promise<void> {
    server.listeners.delete(this.#onChange);
    return release(config, server, linger);
  }

  get tools(): readonly Tool[] {
    for (const { server } of this.#all) if (server.stale) void server.refresh();
    // Stand-ins go once their calls have ended, and no event says when that is.
    if (this.#offers.some(({ standIns }) => standIns > 0)) this.#onChange();
    return this.#tools;
  }

  /** Makes each server a source of its own, so that a large one does not put the others behind tool search. */
  arrange(offer: Offer): Offer {
    this.#lastSeen = this.#session.history.at(-1)?.payload;
    const byServer = this.#offers.map(({ tools }) => tools);
    const sources = offer.sources?.flatMap((source) => (source === this.#tools ? byServer : [source]));
    return { ...offer, sources };
  }

  async start(): Promise<void> {
    await Promise.all(this.#all.map(({ server }) => server.refresh()));
    // Reports start here, so that the first ones are in the servers' order and not that of their replies.
    this.#started = true;
    this.#onChange();
  }

  async refresh(signal: AbortSignal): Promise<void> {
    for (const [index, named] of this.#all.entries()) {
      if (!mustLeave(named.config, named.server, this.#session)) continue;
      this.#all[index] = this.#join(named.name, named.config);
      await this.#leave(named, true);
    }
    const rewound = this.#lastSeen && !this.#session.history.findLast(({ payload }) => payload === this.#lastSeen);
    if (rewound) {
      this.#reported.clear();
      this.#onChange();
    }
    const refreshes = this.#all.map(({ server }) => {
      // One that hung last time is tried in the background, so that it does not hold up every turn.
      const hung = server.failure?.kind === "timeout";
      const refreshed = server.refresh();
      return hung ? undefined : refreshed;
    });
    await unlessAborted(Promise.all(refreshes), signal);
  }

  readonly #onChange = (): void => {
    if (!this.#started) return;
    const offers = this.#all.map((named) => offerOf(named, this.#session.history));
    if (!offers.every((offer, index) => isSameOffer(offer, this.#offers[index]))) {
      this.#offers = withValidNames(offers);
      this.#tools = this.#offers.flatMap(({ tools }) => tools);
      this.instructions = offers.flatMap(instructionsOf).join("\n\n");
    }
    for (const report of this.#offers.map(reportOf)) {
      const json = JSON.stringify(report);
      if (this.#reported.get(report.mcp_name) !== json) this.#report(report);
      this.#reported.set(report.mcp_name, json);
    }
  };

  async close({ linger } = { linger: true }): Promise<void> {
    await Promise.all(this.#all.map((named) => this.#leave(named, linger)));
  }
}
