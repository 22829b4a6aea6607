import { openResults } from "../protocol/history.js";
import type { HistoryEntry, TaskResultEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { Redactor, readSecrets } from "../support/secrets.js";
import type { SessionContext, SessionInput } from "../tools/context.js";
import type { Tool } from "../tools/tool.js";
import type { Workspace } from "../workspace/workspace.js";
import type { CapabilityContext, Offer, Provision } from "./capability.js";
import { ContextWindow } from "./context/context-window.js";
import { readOutput } from "./context/read-output.js";
import type { Setup } from "./setup.js";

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
    this.window = new ContextWindow(history, {
      maxChars: setup.limits.maxToolResultChars,
      mayExpire: setup.compaction.automatic,
      toolNamed: (name) => this.toolbox.find(name),
    });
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

/** One session's open capabilities, and the tools that they add up to. */
export class Toolbox {
  /** Notes from capabilities that the loop has yet to record. */
  readonly notes: [type: string, content: Json][] = [];
  #setup: Setup;
  readonly #context: Omit<CapabilityContext, "signal" | "note">;
  #closing: AbortController | undefined;
  #opening: (Promise<Provision> | undefined)[] = [];
  #provisions: Provision[] = [];
  #sources: (readonly Tool[] | undefined)[] | undefined;
  #tools: readonly Tool[] = [];
  #needsReadOutput = false;

  constructor(setup: Setup, context: Omit<CapabilityContext, "signal" | "note">) {
    this.#setup = setup;
    this.#context = context;
  }

  /** Takes other tools or another filter. The capabilities must start with those that it has. */
  reconfigure(setup: Setup): void {
    this.#setup = setup;
    this.#sources = undefined;
  }

  get workspace(): Workspace | undefined {
    return this.#provisions.find((provision) => provision.workspace)?.workspace ?? this.#context.inherited;
  }

  /** Opens each capability that is not open yet, and refreshes the rest. */
  async ready(signal: AbortSignal): Promise<void> {
    const { capabilities } = this.#setup;
    if (capabilities.length === 0) return;
    this.#closing ??= new AbortController();
    const context: CapabilityContext = {
      ...this.#context,
      signal: this.#closing.signal,
      note: (type, content) => void this.notes.push([type, content]),
    };
    const readied = capabilities.map(async (capability, index) => {
      const opened = await this.#opening[index]?.catch(() => undefined);
      if (opened) await opened.refresh?.(signal);
      else {
        context.signal.throwIfAborted();
        this.#opening[index] = (async () => capability.open(context))();
      }
      return opened ?? (this.#opening[index] as Promise<Provision>);
    });
    this.#provisions = await Promise.all(readied);
  }

  /** Every tool, shown or not. The agent's own win over a capability's of the same name. */
  get tools(): readonly Tool[] {
    const sources = this.#provisions.map((provision) => provision.tools);
    if (this.#sources?.length === sources.length && sources.every((tools, index) => tools === this.#sources?.[index]))
      return this.#tools;
    this.#sources = sources;
    const { tools: own, toolFilter } = this.#setup;
    const byName = new Map<string, Tool>();
    for (const tool of own.concat(...sources.map((tools) => tools ?? []))) {
      if (!byName.has(tool.name) && (toolFilter?.(tool.name) ?? true)) byName.set(tool.name, tool);
    }
    // Logs are sure to be folded, and adding a tool later would cost the provider's cache.
    const expectsLogs = [...byName.values()].some((tool) => tool.foldNoise) && (toolFilter?.(readOutput.name) ?? true);
    if ((expectsLogs || this.#needsReadOutput) && !byName.has(readOutput.name)) byName.set(readOutput.name, readOutput);
    // Keeping the agent's own array lets all its sessions share one encoding of it.
    this.#tools = !toolFilter && byName.size === own.length ? own : [...byName.values()];
    return this.#tools;
  }

  /** Finds a tool that the filter hides too, so that its earlier results read as they did. */
  find(name: string): Tool | undefined {
    const isCalled = (tool: Tool): boolean => tool.name === name || tool.aliases?.includes(name) === true;
    for (const tools of [this.#setup.tools, ...this.#provisions.map(({ tools }) => tools), [readOutput]]) {
      const found = tools?.find(isCalled);
      if (found) return found;
    }
    return undefined;
  }

  /** Call once a result has been shortened. Returns whether that is news. */
  addReadOutput(): boolean {
    if (this.#needsReadOutput) return false;
    this.#needsReadOutput = true;
    if (!this.#tools.includes(readOutput)) this.#sources = undefined;
    return true;
  }

  async offer(instructions: string, history: readonly HistoryEntry[]): Promise<Offer> {
    for (const { instructions: more } of this.#provisions) {
      if (more) instructions = instructions ? `${instructions}\n\n${more}` : more;
    }
    const { tools } = this;
    let offer: Offer = {
      callable: tools,
      shown: tools,
      instructions,
      sources: [this.#setup.tools, ...(this.#sources ?? [])],
    };
    for (const provision of this.#provisions) if (provision.arrange) offer = await provision.arrange(offer, history);
    return offer;
  }

  /** Closes every capability, last first, and then throws the first failure. */
  async close(): Promise<void> {
    this.#closing?.abort(new VibeError("session_closed", "The session was closed."));
    const failures: unknown[] = [];
    for (const opening of this.#opening.splice(0).reverse()) {
      const provision = await opening?.catch(() => undefined);
      try {
        await provision?.close?.();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }
}

/** Tells the tools of the open calls in `history`, at any depth, that these will never go on. */
export function abandonCalls(history: readonly HistoryEntry[], conversation: Conversation): void {
  const { setup, sessionId } = conversation;
  for (const index of openResults(history)) {
    const { id: callId, name, state } = (history[index] as TaskResultEntry).payload;
    const tool = setup.familyTools.find((each) => each.name === name && each.onAbandon);
    // The call is over whether or not the tool can be told.
    (async () => tool?.onAbandon?.({ sessionId, callId }))().catch(() => {});
    abandonCalls(state.history, conversation);
  }
}
