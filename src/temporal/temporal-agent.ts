import { createHash } from "node:crypto";
import type { RemoteAnswer } from "../protocol/errors.js";
import type { Prompt } from "../protocol/record.js";
import type { RunOptions, SessionOptions } from "../protocol/session.js";
import { agentRun } from "../session/agent-run.js";
import type { Backend } from "../session/backend.js";
import { RemoteSession } from "../session/remote-session.js";
import { TIMER_MS } from "../stores/postgres/database.js";
import { checkOptions, type Rules } from "../support/options.js";
import { workflowBackend } from "./backend.js";
import { Dispatcher } from "./dispatcher.js";
import { AGENT_NAME, settingsOf, TEMPORAL_RULES, type TemporalOptions } from "./options.js";
import { WorkflowLink } from "./workflow-link.js";

export interface TemporalAgentOptions extends TemporalOptions {
  /** The agent's name on the workers. */
  name: string;
  /** How long a prompt, an answer or a cancellation waits for a worker to take it. Default: 2 minutes. */
  timeoutMs?: number | undefined;
}

const RULES: Rules<TemporalAgentOptions> = { ...TEMPORAL_RULES, name: AGENT_NAME, timeoutMs: TIMER_MS };

/** An agent that workers run. */
export class TemporalAgent implements AsyncDisposable {
  /** Give this to `serve` or `agentHandler` in place of an agent. */
  readonly backend: Backend;
  readonly #dispatcher: Dispatcher;
  readonly #run = agentRun({
    // The store holds the sessions of every agent, so the id has this one's name in it.
    idFor: (key) => `run-${createHash("sha256").update(`${this.#dispatcher.agent} ${key}`).digest("hex")}`,
    open: (options) => this.session(options),
    read: (id) => this.#dispatcher.settings.table.read(id),
  });

  constructor(options: TemporalAgentOptions) {
    checkOptions("temporalAgent", options, RULES, { required: ["store", "name"] });
    const { name, timeoutMs = 120_000 } = options;
    this.#dispatcher = new Dispatcher(name, settingsOf(options), timeoutMs);
    this.backend = workflowBackend(this.#dispatcher);
  }

  /** Opens a new session, or reopens the one that `id` names. Any number of processes can have one open. */
  session(options: SessionOptions = {}): RemoteSession {
    return new RemoteSession(new WorkflowLink(this.#dispatcher, options), options);
  }

  /**
   * Runs one turn in a new session, or in the one that `id` names or that an `idempotencyKey` stands for.
   * Resolves only with a real answer; otherwise rejects with a `RunError`.
   */
  run(prompt: Prompt, options: RunOptions & SessionOptions = {}): Promise<RemoteAnswer> {
    return this.#run(prompt, options);
  }

  /** Cancels and deletes a session. One that does not exist is no error. */
  delete(id: string): Promise<void> {
    return this.backend.delete(id);
  }

  /** Closes the connection to Temporal. Turns go on, and the store stays open. */
  close(): Promise<void> {
    return this.#dispatcher.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** It connects on first use. */
export function temporalAgent(options: TemporalAgentOptions): TemporalAgent {
  return new TemporalAgent(options);
}
