import { handoffRoute, openCalls, openResults, opensTurn } from "../protocol/history.js";
import type { HistoryEntry, TaskResultEntry } from "../protocol/record.js";
import { NOTE_TYPES } from "../protocol/record.js";
import type { RunContext } from "../protocol/session.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { Redactor, readSecrets } from "../support/secrets.js";
import type { SessionContext, SessionInput, Tool } from "../tools/tool.js";
import type { Provision } from "./capability.js";
import { ContextWindow } from "./context/context-window.js";
import type { ResultStyle } from "./context/transcript.js";
import { type Permissions, permissionChecks } from "./permissions/permissions.js";
import type { Setup } from "./setup.js";
import { newId } from "./task-record.js";
import { closeEach, Toolbox } from "./toolbox.js";

interface ConversationOptions {
  id: string;
  sessionId: string;
  inputs: ReadonlyMap<string, unknown>;
  setup: Setup;
  history: readonly HistoryEntry[];
  parent?: Conversation | undefined;
}

/** The conversation of a nested agent, and whether the call that runs that agent is still open. */
type Child = { conversation: Conversation; isCallOpen(): boolean };

const NO_CONTEXT: RunContext = Object.freeze({});

/**
 * What is kept in memory for one history between turns: the session's, or a nested agent's. All of it can be made again
 * from the record.
 */
export class Conversation implements ResultStyle {
  readonly sessionId: string;
  readonly inputs: ReadonlyMap<string, unknown>;
  /** One list for the whole session, shared with the conversations that are nested in it. */
  readonly secretEnvVars: string[];
  /** Hides the values of `secretEnvVars`, and is shared in the same way. */
  readonly #secrets: Redactor;
  readonly history: readonly HistoryEntry[];
  readonly window: ContextWindow;
  /** Notes that capabilities have left, and that the next step will record. */
  readonly notes: [type: string, content: Json][] = [];
  /** The conversations that are nested in open calls, by call id. They close with this one. */
  readonly #children = new Map<string, Child>();
  readonly #parent: Conversation | undefined;
  /** The first agent's setup, and then that of each specialist on the way to the one that has the conversation. */
  #setups: readonly Setup[];
  /** A toolbox for each of `#setups`. */
  #toolboxes: readonly Toolbox[] = [];
  /** The toolboxes of all agents that have had the conversation, by handoff route. They stay open until it closes. */
  readonly #allToolboxes = new Map<string, Toolbox>();
  #runContext = NO_CONTEXT;

  constructor({ id, sessionId, inputs, setup, history, parent }: ConversationOptions) {
    this.sessionId = sessionId;
    this.inputs = inputs;
    this.secretEnvVars = parent?.secretEnvVars ?? [...setup.secretEnvVars];
    this.#secrets = parent ? parent.#secrets : new Redactor();
    this.#setups = [setup];
    this.history = history;
    this.#parent = parent;
    this.window = new ContextWindow(id, history, this);
    this.#use(this.#setups);
    this.followHandoffs();
  }

  get setups(): readonly Setup[] {
    return this.#setups;
  }

  /** The setup of the agent that has the conversation now. */
  get setup(): Setup {
    return this.#setups.at(-1) as Setup;
  }

  get toolbox(): Toolbox {
    return this.#toolboxes.at(-1) as Toolbox;
  }

  /** The name that replies are recorded under. Only an agent with handoffs needs one. */
  get speaker(): string | undefined {
    return this.#setups[0]?.successors.size ? this.setup.name : undefined;
  }

  /** If `tool` is a handoff: what `handoffRoute` will give once its call has succeeded. */
  routeAfter({ handsTo }: Tool): string[] | undefined {
    if (!handsTo) return undefined;
    const route = this.#setups.slice(1).map(({ name }) => name as string);
    return handsTo === "back" ? route.slice(0, -1) : [...route, handsTo.agent];
  }

  /** Switches to the agent that has the conversation according to the record. Call `ready` before that agent works. */
  followHandoffs(): void {
    const [first] = this.#setups as [Setup];
    if (first.successors.size === 0) return;
    const setups = [first];
    for (const name of handoffRoute(this.history)) {
      const from = setups.at(-1) as Setup;
      const next = from.successors.get(name)?.(from);
      // A stored conversation whose specialist no longer exists falls back to the agent that handed it over.
      if (!next) break;
      setups.push(next);
    }
    if (setups.at(-1) !== this.setup) this.#use(setups);
  }

  /** Every change of agent goes through here, whether by a handoff, by `configure` or by a run's settings. */
  #use(setups: readonly Setup[]): void {
    const wasAutomatic = this.setup.compaction.automatic;
    this.#setups = setups;
    this.window.forgetSize();
    if (this.setup.compaction.automatic !== wasAutomatic) this.window.forget();
    const context = {
      sessionId: this.sessionId,
      history: this.history,
      input: this.input,
      secretEnvVars: this.secretEnvVars,
      runContext: () => this.runContext,
      note: (type: string, content: Json) => void this.notes.push([type, content]),
    };
    let above = this.#parent?.toolbox;
    let route = "";
    this.#toolboxes = setups.map((setup, depth) => {
      if (depth > 0) route += `/${setup.name}`;
      const toolbox = this.#allToolboxes.get(route) ?? new Toolbox(setup, context, above);
      toolbox.reconfigure(setup);
      this.#allToolboxes.set(route, toolbox);
      above = toolbox;
      return toolbox;
    });
  }

  /** Also finds the tools of agents that had the conversation earlier, so that their results are formatted as before. */
  readonly toolNamed = (name: string): Tool | undefined => {
    const own = this.toolbox.find(name);
    if (own || this.#setups[0]?.successors.size === 0) return own;
    const found = Array.from(this.#allToolboxes.values(), (toolbox) => toolbox.find(name)).find(Boolean);
    return found ?? this.setup.familyTools.find((tool) => tool.name === name);
  };

  get maxChars(): number {
    return this.setup.limits.maxToolResultChars;
  }

  get mayExpire(): boolean {
    return this.setup.compaction.automatic;
  }

  /** The open capabilities that have a `watchCall`, from the root agent's down to this one's. */
  get watchers(): Provision[] {
    // This runs for every tool call, and `flatMap` is several times slower.
    const watchers = this.#parent?.watchers ?? [];
    for (const toolbox of this.#toolboxes) if (toolbox.hasCapabilities) watchers.push(...toolbox.watchers);
    return watchers;
  }

  /** The `context` option of the session's latest run. */
  get runContext(): RunContext {
    return this.#parent?.runContext ?? this.#runContext;
  }

  /** Call it on the root conversation as each run starts. */
  useContext(context: RunContext = NO_CONTEXT): void {
    this.#runContext = context;
  }

  /** The permissions of each agent, from the root down to this one. */
  get policies(): (readonly Permissions[])[] {
    const own = this.#setups.map(({ permissions }) => permissions);
    return this.#parent ? [...this.#parent.policies, ...own] : own;
  }

  /** Opens or refreshes the capabilities, and closes the nested conversations whose calls have ended. */
  async ready(signal: AbortSignal): Promise<void> {
    for (const [callId, { isCallOpen }] of this.#children) if (!isCallOpen()) await this.closeChild(callId);
    for (const toolbox of this.#toolboxes) if (toolbox.hasCapabilities) await toolbox.ready(signal);
  }

  /** Closes the nested conversations, and then every agent's capabilities, the specialists' first. */
  close(): Promise<void> {
    if (!this.#parent) this.window.close();
    const children = [...this.#children.values()].map(({ conversation }) => conversation);
    const toolboxes = [...this.#allToolboxes.values()].filter(({ hasCapabilities }) => hasCapabilities);
    return closeEach([...children, ...toolboxes.reverse()], (part) => part.close());
  }

  /** The conversation that is nested in a call. It stays open while the call is parked, and keeps its capabilities. */
  child(
    callId: string,
    { setup, history, isCallOpen }: Pick<ConversationOptions, "setup" | "history"> & Pick<Child, "isCallOpen">,
  ): Conversation {
    const { sessionId, inputs } = this;
    const conversation =
      this.#children.get(callId)?.conversation ??
      new Conversation({ id: newId(), sessionId, inputs, setup, history, parent: this });
    this.#children.set(callId, { conversation, isCallOpen });
    this.hideKeysOf([setup]);
    return conversation;
  }

  /**
   * The conversation whose tools run the calls inside `entry`: a nested agent's, or this one for a program's calls.
   * After a reopen, a nested agent's is made again. That gives undefined if no capability has declared the agent.
   */
  inside(entry: TaskResultEntry, siblings: readonly HistoryEntry[]): Conversation | undefined {
    const { id, name, state } = entry.payload;
    if (!state.history.some(opensTurn)) return this;
    const open = this.#children.get(id)?.conversation;
    const setup = this.setup.nestedAgents.get(name);
    if (open || !setup) return open;
    const isCallOpen = (): boolean => entry.generation_status === "generating" && siblings.includes(entry);
    return this.child(id, { setup, history: state.history, isCallOpen });
  }

  /** The open call that a path of call ids leads to, and its tool. Finding the tool may open the capabilities. */
  async callAt(
    [id, ...rest]: readonly string[],
    history = this.history,
  ): Promise<{ input: Json; tool: Tool | undefined } | undefined> {
    const entry = openCalls(history).find(({ result }) => result.payload.id === id)?.result;
    if (!entry) return undefined;
    const { name, state } = entry.payload;
    if (rest.length > 0) return this.inside(entry, history)?.callAt(rest, state.history);
    if (!this.toolbox.find(name)) await this.toolbox.openEarly();
    return { input: state.input, tool: this.toolbox.find(name) };
  }

  /** A failed clean-up is noted, and does not undo the child's answer. */
  async closeChild(callId: string): Promise<void> {
    const child = this.#children.get(callId);
    this.#children.delete(callId);
    await child?.conversation.close().catch((error: unknown) => {
      this.notes.push([NOTE_TYPES.cleanupFailed, { call_id: callId, error: messageOf(error) }]);
    });
  }

  /** Replaces the first agent's setup with one that has the same capabilities. Call it between runs. */
  reconfigure(setup: Setup): void {
    if (setup !== this.#setups[0]) {
      this.#use([setup]);
      this.hideKeysOf([setup]);
    }
    this.followHandoffs();
  }

  /** The redactor, after reading the environment again, since a key may have been replaced. */
  currentSecrets(): Redactor {
    this.#secrets.add(readSecrets(this.secretEnvVars));
    return this.#secrets;
  }

  /** Adds to the keys that are hidden. The agent's options do not name them all: a capability's tools may have more. */
  hideKeysOf(owners: readonly Pick<Tool, "secretEnvVars">[]): void {
    for (const { secretEnvVars } of owners) {
      const added = secretEnvVars?.filter((name) => !this.secretEnvVars.includes(name));
      if (!added?.length) continue;
      this.secretEnvVars.push(...added);
      this.#secrets.add(readSecrets(added));
    }
  }

  readonly input = <Value>({ name }: SessionInput<Value>): Value => {
    if (this.inputs.has(name)) return this.inputs.get(name) as Value;
    throw missingInput(name);
  };

  context(signal: AbortSignal, given = this.runContext): TurnContext {
    if (given.keys) this.#secrets.add(readSecrets(Object.keys(given.keys), given.keys));
    return new TurnContext(this, signal, given, this.currentSecrets());
  }
}

/** What hooks, permissions and instructions are given. A tool's context extends it. */
export class TurnContext implements SessionContext {
  readonly sessionId: string;
  readonly context: RunContext;
  signal: AbortSignal;
  readonly history: readonly HistoryEntry[];
  readonly input: SessionContext["input"];
  readonly secrets: Redactor;
  readonly #conversation: Conversation;

  constructor(conversation: Conversation, signal: AbortSignal, context: RunContext, secrets: Redactor) {
    this.sessionId = conversation.sessionId;
    this.context = context;
    this.signal = signal;
    this.history = conversation.history;
    this.input = conversation.input;
    this.secrets = secrets;
    this.#conversation = conversation;
  }

  get workspace(): SessionContext["workspace"] {
    return this.#conversation.toolbox.workspace;
  }

  get permissions(): SessionContext["permissions"] {
    return permissionChecks(this.#conversation.policies, this);
  }
}

export function missingInput(name: string): VibeError {
  return new VibeError(
    "invalid_input",
    `The session input "${name}" is missing. Pass it as { inputs: { ${name}: ... } }.`,
  );
}

/** Calls `onAbandon` on the tool of each open call in `history`, at any depth, since those calls will never go on. */
export function abandonCalls(history: readonly HistoryEntry[], conversation: Conversation): void {
  const { toolbox, sessionId } = conversation;
  for (const { result: entry } of openCalls(history)) {
    const { id: callId, name, state } = entry.payload;
    toolbox.abandon(name, { sessionId, callId }, entry.annotations?.abandonable === true);
    if (openResults(state.history).length > 0)
      abandonCalls(state.history, conversation.inside(entry, history) ?? conversation);
  }
}
