import { createHash } from "node:crypto";
import type { SessionOptions } from "../agent/claim.js";
import { answerOf, type RemoteAnswer } from "../protocol/errors.js";
import type { Prompt } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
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

  constructor(options: TemporalAgentOptions) {
    checkOptions("temporalAgent", options, RULES, { required: ["store", "name"] });
    const { name, timeoutMs = 120_000 } = options;
    this.#dispatcher = new Dispatcher(name, settingsOf(options), timeoutMs);
    this.backend = workflowBackend(this.#dispatcher);
  }

  /** Opens a new session, or reopens the one that `id` names. Any number of processes can have one open. */
  session(options: SessionOptions = {}): RemoteSession {
    return new RemoteSession(new WorkflowLink(this.#dispatcher, options));
  }

  /**
   * Runs one turn in a new session, or in the one that `id` names or that an `idempotencyKey` stands for.
   * Resolves only with a real answer; otherwise rejects with a `RunError`.
   */
  async run(prompt: Prompt, options: RunOptions & SessionOptions = {}): Promise<RemoteAnswer> {
    const { idempotencyKey: key } = options;
    const { id = this.#sessionIdFor(key), inputs, metadata, history, ...runOptions } = options;
    const isRepeat = id && key && history && (await this.backend.find(id));
    const session = this.session({ id, inputs, metadata, history: isRepeat ? undefined : history });
    return answerOf(await session.runToCompletion(prompt, runOptions), session.id);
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

  /** A repeated key must find the first run's session, among those of every agent in the store. */
  #sessionIdFor(key: string | undefined): string | undefined {
    if (!key) return undefined;
    return `run-${createHash("sha256").update(`${this.#dispatcher.agent} ${key}`).digest("hex")}`;
  }
}

/** It connects on first use. */
export function temporalAgent(options: TemporalAgentOptions): TemporalAgent {
  return new TemporalAgent(options);
}
