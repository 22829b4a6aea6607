import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { Redactor, readSecrets } from "../support/secrets.js";
import type { SessionContext, SessionInput } from "../tools/context.js";
import type { Tool } from "../tools/tool.js";
import { ContextWindow } from "./context/context-window.js";
import type { Setup } from "./setup.js";
import { Toolbox } from "./toolbox.js";

interface ConversationOptions {
  id: string;
  sessionId: string;
  inputs: ReadonlyMap<string, unknown>;
  setup: Setup;
  history: readonly HistoryEntry[];
  parent?: Conversation | undefined;
}

/** What one agent keeps in memory for one history, between turns. All of it can be made again from the record. */
export class Conversation {
  readonly id: string;
  readonly sessionId: string;
  readonly inputs: ReadonlyMap<string, unknown>;
  /** The root agent's, which include its subagents'. */
  readonly secretEnvVars: string[];
  /** Hides the values of `secretEnvVars`, and is shared in the same way. */
  readonly secrets: Redactor;
  readonly toolbox: Toolbox;
  readonly window: ContextWindow;
  readonly #history: readonly HistoryEntry[];
  #setup: Setup;

  constructor({ id, sessionId, inputs, setup, history, parent }: ConversationOptions) {
    this.id = id;
    this.sessionId = sessionId;
    this.inputs = inputs;
    this.secretEnvVars = parent?.secretEnvVars ?? [...setup.secretEnvVars];
    this.secrets = parent?.secrets ?? new Redactor(readSecrets(this.secretEnvVars));
    this.#setup = setup;
    this.#history = history;
    this.window = new ContextWindow(history, setup.limits.maxToolResultChars);
    const { input, secretEnvVars } = this;
    this.toolbox = new Toolbox(setup, {
      sessionId,
      history,
      input,
      secretEnvVars,
      inherited: parent?.toolbox.workspace,
    });
  }

  get setup(): Setup {
    return this.#setup;
  }

  /** Takes a setup that keeps the capabilities. Call it between runs. */
  reconfigure(setup: Setup): void {
    if (setup === this.#setup) return;
    this.window.forgetSize();
    this.#setup = setup;
    this.toolbox.reconfigure(setup);
    this.learnKeysOf([setup]);
  }

  /** A variable may have been given another key since the last turn. */
  readKeys(): void {
    this.secrets.add(readSecrets(this.secretEnvVars));
  }

  /** For keys that the agent's options do not name, such as those of a capability's tools. */
  learnKeysOf(users: readonly Pick<Tool, "secretEnvVars">[]): void {
    for (const { secretEnvVars } of users) {
      const added = secretEnvVars?.filter((name) => !this.secretEnvVars.includes(name));
      if (!added?.length) continue;
      this.secretEnvVars.push(...added);
      this.secrets.add(readSecrets(added));
    }
  }

  readonly input = <Value>({ name }: SessionInput<Value>): Value => {
    if (this.inputs.has(name)) return this.inputs.get(name) as Value;
    throw missingInput(name);
  };

  context(signal: AbortSignal): SessionContext {
    return new TurnContext(this, this.#history, signal);
  }
}

class TurnContext implements SessionContext {
  readonly sessionId: string;
  readonly signal: AbortSignal;
  readonly history: readonly HistoryEntry[];
  readonly input: SessionContext["input"];
  readonly secrets: Redactor;
  readonly #toolbox: Toolbox;

  constructor(
    { sessionId, input, secrets, toolbox }: Conversation,
    history: readonly HistoryEntry[],
    signal: AbortSignal,
  ) {
    this.sessionId = sessionId;
    this.signal = signal;
    this.history = history;
    this.input = input;
    this.secrets = secrets;
    this.#toolbox = toolbox;
  }

  get workspace(): SessionContext["workspace"] {
    return this.#toolbox.workspace;
  }
}

export function missingInput(name: string): VibeError {
  return new VibeError(
    "invalid_input",
    `The session input "${name}" is missing. Pass it as { inputs: { ${name}: ... } }.`,
  );
}
