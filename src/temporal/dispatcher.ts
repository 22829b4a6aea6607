import type { Client } from "@temporalio/client";
import { errorFrom } from "../models/model.js";
import { noSuchSession } from "../protocol/errors.js";
import type { Command } from "../session/backend.js";
import { VibeError } from "../support/errors.js";
import { Outbox, type Posted, type Reply, Wakeup } from "./commands.js";
import { missingPackage, type Settings, scopedQueue, unreachable } from "./options.js";
import { type Keeper, queueOf, type Target } from "./workflow-types.js";

/**
 * How long to wait for a reply before the workflow is signalled again. Signalling sooner would overload a Temporal that
 * is already behind.
 */
const SIGNAL_MS = 30_000;
/** The pause before a signal is repeated. */
const RETRY_MS = 2000;
/** How long a worker that is already running the session has to reply, before the workflow is signalled. */
const ATTENDED_MS = 5000;
/**
 * The time-out of a workflow task. A task takes milliseconds, but if it goes to a worker that is stopping, it is
 * retried only after this long.
 */
const WORKFLOW_TASK_MS = 4000;
/** gRPC's invalid argument, permission denied, unimplemented and unauthenticated. */
const PERMANENT_CODES = [3, 7, 12, 16];
const NOT_FOUND = 5;

type Link = { client: Client; taskQueue: string };
type SignalFailure = { error: VibeError; isPermanent: boolean };

/** No worker can open the session: its agent is unknown, its inputs are refused, or its record is damaged. */
export class Unopened extends VibeError {}

/** Gets one agent's commands to a worker, and their replies back. */
export class Dispatcher {
  readonly agent: string;
  readonly settings: Settings;
  readonly outbox: Outbox;
  readonly #timeoutMs: number;
  #link: Promise<Link> | undefined;
  #agentFound = false;
  #namespaceFound = false;
  #closed = false;

  constructor(agent: string, settings: Settings, timeoutMs: number) {
    this.agent = agent;
    this.settings = settings;
    this.outbox = new Outbox(settings.table);
    this.#timeoutMs = timeoutMs;
  }

  /** Resolves with what the worker's session gave, or rejects as it did. */
  async ask(sessionId: string, command: Command): Promise<unknown> {
    const { database } = this.settings.table;
    this.#refuseIfClosed();
    if (!this.#agentFound) await this.#checkAgent();
    const id = crypto.randomUUID();
    const target = this.#targetOf(sessionId);
    const wakeup = new Wakeup();
    const stopListening = await database.channels.listen(
      database.channel(sessionId),
      (delta) => delta || wakeup.send(),
    );
    let posted: Posted | undefined;
    try {
      posted = await this.outbox.post(target, id, command, this.#timeoutMs);
      const { value, error, unopened } = await this.#awaitReply(target, posted, id, wakeup);
      if (error) throw unopened ? new Unopened(error.code, error.message) : errorFrom(error);
      return value;
    } finally {
      stopListening();
      if (posted) await this.outbox.withdraw(posted, id);
    }
  }

  /** Lets the workflow of a deleted session end now. If the signal fails, it ends within a week. */
  async dismiss(sessionId: string): Promise<void> {
    await this.#wake(await this.#connected(), this.#targetOf(sessionId), null);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#link?.then(({ client }) => client.connection.close()).catch(() => {});
  }

  #targetOf(sessionId: string): Target {
    return { agent: this.agent, sessionId, leaseMs: this.settings.table.database.leaseMs };
  }

  /**
   * Catches a misspelt agent name. A queue that has had no worker yet passes, since its first worker may be about to
   * start.
   */
  async #checkAgent(): Promise<void> {
    const { taskQueue } = this.settings;
    const names = [...(await this.outbox.cards(taskQueue)).keys()];
    this.#agentFound = names.includes(this.agent);
    if (this.#agentFound || names.length === 0) return;
    const problem = `No worker on the task queue ${JSON.stringify(taskQueue)} has an agent named "${this.agent}"`;
    throw new Unopened("not_found", `${problem}. They have: ${names.join(", ")}.`);
  }

  async #awaitReply(target: Target, posted: Posted, id: string, wakeup: Wakeup): Promise<Reply> {
    const giveUpAt = Date.now() + this.#timeoutMs;
    let wakeAt = posted.attended ? Date.now() + ATTENDED_MS : 0;
    let failed: SignalFailure | undefined;
    const signalled = (failure: SignalFailure | undefined): void => {
      failed = failure;
      if (failure) {
        wakeAt = Date.now() + RETRY_MS;
        wakeup.send();
      } else if (posted.keeper) void this.outbox.askForHeadStart(posted.keeper, target.sessionId);
    };
    for (;;) {
      if (Date.now() >= wakeAt) {
        // A reply may come before Temporal has acknowledged the signal.
        void this.#wake(await this.#connected(), target, posted.keeper).then(signalled);
        wakeAt = Date.now() + SIGNAL_MS + RETRY_MS;
      }
      await wakeup.wait(Math.max(0, Math.min(wakeAt, giveUpAt) - Date.now()));
      const reply = await this.outbox.replyTo(posted, id);
      if (reply) return reply;
      if (failed?.isPermanent || Date.now() >= giveUpAt) throw failed?.error ?? this.#unanswered(target);
      if (reply === undefined) throw noSuchSession(target.sessionId);
    }
  }

  /** Starts the session's workflow, or tells it to look again. It never rejects. */
  async #wake({ client, taskQueue }: Link, target: Target, keeper: Keeper): Promise<SignalFailure | undefined> {
    const workflowId = `${queueOf(taskQueue, target.agent)}/${target.sessionId}`;
    const options = { taskQueue, workflowId, args: [target], signal: "wake", signalArgs: [keeper] };
    try {
      await client.withDeadline(Date.now() + SIGNAL_MS, () =>
        client.workflow.signalWithStart("vibeSession", { ...options, workflowTaskTimeout: WORKFLOW_TASK_MS }),
      );
      this.#namespaceFound = true;
      return undefined;
    } catch (error) {
      const { name, cause } = error as { name: string; cause?: { code?: number } };
      const code = name === "NamespaceNotFoundError" ? NOT_FOUND : (cause?.code ?? 0);
      // Temporal also says that a namespace is missing when its own database is slow to find it.
      const isPermanent = code === NOT_FOUND ? !this.#namespaceFound : PERMANENT_CODES.includes(code);
      return { error: unreachable(this.settings, error), isPermanent };
    }
  }

  #unanswered({ sessionId }: Target): VibeError {
    const where = `Start one on the task queue ${JSON.stringify(this.settings.taskQueue)} with the same database`;
    return new VibeError(
      "unavailable",
      `No worker answered for session ${sessionId} in ${this.#timeoutMs} ms. ${where}, or raise timeoutMs.`,
    );
  }

  #refuseIfClosed(): void {
    if (this.#closed)
      throw new VibeError("session_closed", "This client is closed. Make another with temporalAgent().");
  }

  #connected(): Promise<Link> {
    this.#refuseIfClosed();
    this.#link ??= this.#connect().catch((error: unknown) => {
      this.#link = undefined;
      throw error;
    });
    return this.#link;
  }

  async #connect(): Promise<Link> {
    const taskQueue = await scopedQueue(this.settings);
    const { Client, Connection } = await import(/* webpackIgnore: true */ "@temporalio/client").catch(
      missingPackage("@temporalio/client"),
    );
    // Without Temporal's own retries, since one that fires on a closed connection throws where nothing can catch it.
    const connection = await Connection.connect({ ...this.settings.connection, interceptors: [] }).catch(
      (cause: unknown) => {
        throw unreachable(this.settings, cause);
      },
    );
    return { client: new Client({ connection, namespace: this.settings.namespace }), taskQueue };
  }
}
