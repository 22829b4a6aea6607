/** One server as its sessions see it. It keeps one link open, and opens another when needed after that link is lost. */
import { isDeepStrictEqual } from "node:util";
import type { JsonObject } from "../../support/json.js";
import { type Call, Calls } from "./calls.js";
import { type McpConfig, timeoutsOf } from "./config.js";
import { Deadline, unlessAborted } from "./deadline.js";
import { asFailure, Failure, SignInNeeded } from "./failure.js";
import { connectFor } from "./links/connect.js";
import type { Link, LinkHost } from "./links/link.js";
import { type Listing, readList } from "./listing.js";

export interface Catalog {
  tools: Listing;
  hasResources: boolean;
  instructions: string | undefined;
}

/** The tool call that a request serves, and what its session calls the server. */
export type Caller = Pick<Call, "context" | "serverName">;

export class Server {
  /**
   * What the server offered when it last answered. It is kept when the link is lost, so that the model's tools stay the
   * same.
   */
  catalog: Catalog | undefined;
  /** Why the server cannot be used now, if it cannot. */
  failure: Failure | undefined;
  /** Told when `catalog` or `failure` changes. */
  readonly listeners = new Set<() => void>();
  readonly #config: McpConfig;
  /** Whose sign-in and keys its links use. */
  readonly #user: Pick<LinkHost, "owner" | "keys">;
  readonly #timeouts: ReturnType<typeof timeoutsOf>;
  readonly #closing = new AbortController();
  readonly #calls = new Calls((link) => {
    if (link === this.#link) this.#retire(link);
  });
  /** Every link that has yet to finish closing. */
  readonly #links = new Set<Link>();
  #link: Link | undefined;
  #stale = false;
  /** The connecting and listing that is under way, which every caller shares. */
  #updating: Promise<Link> | undefined;

  constructor(config: McpConfig, user: Pick<LinkHost, "owner" | "keys">) {
    this.#config = config;
    this.#user = user;
    this.#timeouts = timeoutsOf(config);
  }

  /** Connects if it is not connected, and lists the tools if they changed. A failure goes to `failure`. */
  async refresh(): Promise<void> {
    if (!this.#link || this.#stale || this.failure || this.#updating) await this.#update().catch(() => {});
  }

  /** Whether the server has said that its tools changed. */
  get stale(): boolean {
    return this.#stale && this.#link !== undefined;
  }

  get lastQuestion(): Calls["lastQuestion"] {
    return this.#calls.lastQuestion;
  }

  /** Connects, signing in if the server asks. */
  connect(caller: Caller): Promise<unknown> {
    return this.#withLink(caller, async () => undefined);
  }

  async request(method: string, params: JsonObject, caller: Caller, inputSchema?: JsonObject): Promise<unknown> {
    const result = await this.#withLink(caller, (link) =>
      this.#calls.run(link, caller, this.#timeouts.callMs, ({ signal, onProgress }) =>
        link.request(method, params, { signal, onProgress, inputSchema }),
      ),
    );
    // If the call changed the server's tools, they are listed now, so that the model has them at its next step.
    if (this.stale) await this.refresh();
    return result;
  }

  /**
   * Runs `use` on a link, connecting first if need be. `use` is repeated only after a failure which shows that its
   * request did not run: once after a sign-in, and once after the server has forgotten the link.
   */
  async #withLink<T>(caller: Caller, use: (link: Link) => Promise<T>): Promise<T> {
    const { context, serverName } = caller;
    let hasReconnected = false;
    let hasSignedIn = false;
    for (;;) {
      let link = this.#link;
      try {
        link ??= await unlessAborted(this.#update(), context.signal);
        return await use(link);
      } catch (error) {
        if (!(error instanceof Failure) || context.signal.aborted) throw error;
        if (link && error.endsLink) this.#lose(link, error);
        if (error instanceof SignInNeeded && !hasSignedIn) {
          hasSignedIn = true;
          await error.signIn(serverName, context);
        } else if (error.kind === "expired" && !hasReconnected) {
          hasReconnected = true;
        } else {
          const mayHaveRun = link && (error.kind === "connection" || error.kind === "timeout");
          throw mayHaveRun ? outcomeUnknown(error) : error;
        }
      }
    }
  }

  #update(): Promise<Link> {
    this.#updating ??= this.#connectAndList()
      .catch((error) => (error.kind === "expired" ? this.#connectAndList() : Promise.reject(error)))
      .finally(() => {
        this.#updating = undefined;
      });
    return this.#updating;
  }

  async #connectAndList(): Promise<Link> {
    let link = this.#link;
    const wasInUse = link !== undefined;
    let deadline: Deadline | undefined;
    try {
      const connect = await connectFor(this.#config);
      deadline = new Deadline(this.#timeouts.startupMs, this.#closing.signal);
      const { signal } = deadline;
      link ??= await connect({
        signal,
        ...this.#user,
        onToolsChanged: () => {
          this.#stale = true;
        },
        onLost: (failure) => link && this.#lose(link, failure),
        elicit: async (question) =>
          link ? this.#calls.elicit(link, question, Boolean(this.#config.shared)) : { action: "cancel" },
      });
      this.#links.add(link);
      let catalog = await this.#list(link, signal);
      // Many servers add tools just after the handshake.
      if (this.#stale) catalog = await this.#list(link, signal);
      this.#link = link;
      this.#set(isDeepStrictEqual(catalog, this.catalog) ? this.catalog : catalog, undefined);
      return link;
    } catch (error) {
      const failure = asFailure(error);
      if (wasInUse) this.#withholdOutput(failure);
      // A link that was in use stays open if only the listing failed, so the server keeps its state and its old tools.
      if (link && (link !== this.#link || failure.endsLink)) this.#retire(link);
      this.#set(this.catalog, failure);
      throw failure;
    } finally {
      deadline?.clear();
    }
  }

  async #list(link: Link, signal: AbortSignal): Promise<Catalog> {
    this.#stale = false;
    const { hasTools, hasResources, instructions } = link;
    const fetchPage = (params: JsonObject): Promise<unknown> => link.request("tools/list", params, { signal });
    const tools = hasTools ? await readList(fetchPage, "tools", "name") : { items: [], invalid: 0 };
    tools.items.sort((a, b) => (String(a.name) < String(b.name) ? -1 : 1));
    return { tools, hasResources, instructions };
  }

  #lose(link: Link, failure: Failure): void {
    if (link !== this.#link) return;
    this.#retire(link);
    this.#withholdOutput(failure);
    if (failure.kind !== "expired") this.#set(this.catalog, failure);
  }

  /** A shared server's output may quote any session's calls, and its failure is recorded in every session. */
  #withholdOutput(failure: Failure): void {
    if (this.#config.shared && failure.output) failure.output = "What it printed is left out, since it is shared.";
  }

  /** Takes a link out of use, and closes it once the calls that are still running on it have ended. */
  #retire(link: Link): void {
    if (link === this.#link) this.#link = undefined;
    void this.#calls
      .settled(link)
      .then(() => link.close())
      .then(() => this.#links.delete(link));
  }

  #set(catalog: Catalog | undefined, failure: Failure | undefined): void {
    if (catalog === this.catalog && failure === this.failure) return;
    this.catalog = catalog;
    this.failure = failure;
    for (const listener of this.listeners) listener();
  }

  async close(): Promise<void> {
    this.#closing.abort(new Failure("connection", "the session was closed"));
    await this.#updating?.catch(() => {});
    this.#link = undefined;
    await Promise.all(Array.from(this.#links, (link) => link.close()));
  }
}

function outcomeUnknown({ kind, message }: Failure): Failure {
  return new Failure(kind, `${message}. The call may have run, and was not repeated`);
}
