/** The servers of one session. */

import type { CapabilityContext, Offer, Provision } from "../../loop/capability.js";
import { NOTE_TYPES } from "../../protocol/record.js";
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
  // If the session closes during the start, the servers are returned at once, so that it can close them too.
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
  /** Each server's latest report, as JSON, so that only a change is reported. */
  readonly #reported = new Map<string, string>();
  /** The last entry of the history at the latest step. If that entry is gone, a rewind may have dropped reports too. */
  #lastEntrySeen: unknown;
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
    // A stand-in tool is dropped once its call has ended. No event says when that is, so each step checks.
    if (this.#offers.some(({ standIns }) => standIns > 0)) this.#onChange();
    return this.#tools;
  }

  /** Splits the tools by server, so that a server with many does not put the others' behind tool search too. */
  arrange(offer: Offer): Offer {
    this.#lastEntrySeen = this.#session.history.at(-1)?.payload;
    const byServer = this.#offers.map(({ tools }) => tools);
    const sources = offer.sources?.flatMap((source) => (source === this.#tools ? byServer : [source]));
    return { ...offer, sources };
  }

  async start(): Promise<void> {
    await Promise.all(this.#all.map(({ server }) => server.refresh()));
    // Nothing is reported before this, so that the first reports come in the servers' order, whichever replied first.
    this.#started = true;
    this.#onChange();
  }

  async refresh(signal: AbortSignal): Promise<void> {
    for (const [index, named] of this.#all.entries()) {
      if (!mustLeave(named.config, named.server, this.#session)) continue;
      this.#all[index] = this.#join(named.name, named.config);
      await this.#leave(named, true);
    }
    const seen = this.#lastEntrySeen;
    const wasRewound = seen && !this.#session.history.findLast(({ payload }) => payload === seen);
    if (wasRewound) {
      this.#reported.clear();
      this.#onChange();
    }
    const refreshes = this.#all.map(({ server }) => {
      // A server that hung last time is tried in the background, so that it does not hold up every turn.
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
