import { handoffRoute, openResults, opensTurn } from "../protocol/history.js";
import { NOTE_TYPES } from "../protocol/notes.js";
import type { HistoryEntry, TaskResultEntry } from "../protocol/record.js";
import type { RunContext } from "../protocol/session.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { Redactor, readSecrets } from "../support/secrets.js";
import type { SessionContext, SessionInput, Tool } from "../tools/tool.js";
import type { Workspace } from "../workspace/workspace.js";
import type { CapabilityContext, Offer, Provision } from "./capability.js";
import { ContextWindow } from "./context/context-window.js";
import { readOutputTool } from "./context/read-output.js";
import { READ_OUTPUT } from "./context/shorten.js";
import type { ResultStyle } from "./context/transcript.js";
import { setupsAlong } from "./handoffs.js";
import { type Permissions, permissionChecks } from "./permissions/permissions.js";
import type { Setup } from "./setup.js";
import { newId } from "./task-record.js";

interface ConversationOptions {
  id: string;
  sessionId: string;
  inputs: ReadonlyMap<string, unknown>;
  setup: Setup;
  history: readonly HistoryEntry[];
  parent?: Conversation | undefined;
}

/** A nested conversation, and whether the call that it is nested in is still open. */
type Child = { conversation: Conversation; isWanted(): boolean };

const NO_CONTEXT: RunContext = Object.freeze({});

/** What is kept in memory for one history, between turns. All of it can be made again from the record. */
export class Conversation {
  readonly id: string;
  readonly sessionId: string;
  readonly inputs: ReadonlyMap<string, unknown>;
  /** One list for the whole session, shared with the conversations that are nested in it. */
  readonly secretEnvVars: string[];
  /** Hides the values of `secretEnvVars`, and is shared in the same way. */
  readonly #secrets: Redactor;
  readonly window: ContextWindow;
  readonly #history: readonly HistoryEntry[];
  readonly #parent: Conversation | undefined;
  /** The first agent's setup, and then that of each specialist on the way to the one that has the conversation. */
  #setups: readonly Setup[];
  /** Those of `setups`. */
  #toolboxes: readonly Toolbox[];
  /** Of every agent that has had the conversation, by its route. They stay open until the conversation closes. */
  readonly #allToolboxes = new Map<string, Toolbox>();
  #runContext = NO_CONTEXT;

  constructor({ id, sessionId, inputs, setup, history, parent }: ConversationOptions) {
    this.id = id;
    this.sessionId = sessionId;
    this.inputs = inputs;
    this.secretEnvVars = parent?.secretEnvVars ?? [...setup.secretEnvVars];
    this.#secrets = parent ? parent.#secrets : new Redactor();
    this.#setups = [setup];
    this.#history = history;
    this.#parent = parent;
    this.window = new ContextWindow(history, new CurrentStyle(this, (name) => this.#toolNamed(name)));
    this.#toolboxes = this.#toolboxesOf(this.#setups);
    this.followHandoffs();
  }

  get setups(): readonly Setup[] {
    return this.#setups;
  }

  /** That of the agent that has the conversation, like `toolbox`. */
  get setup(): Setup {
    return this.#setups.at(-1) as Setup;
  }

  get toolbox(): Toolbox {
    return this.#toolboxes.at(-1) as Toolbox;
  }

  /** The name that replies are recorded under. Only an agent with handoffs needs one. */
  get speaker(): string | undefined {
    return this.#setups[0]?.handoffs.length ? this.setup.name : undefined;
  }

  /** The route that a call of `tool` leaves the conversation on, if it is a handoff. */
  routeAfter({ handsTo }: Tool): string[] | undefined {
    if (!handsTo) return undefined;
    const route = this.#setups.slice(1).map(({ name }) => name as string);
    return handsTo === "back" ? route.slice(0, -1) : [...route, handsTo.agent];
  }

  /** Turns to the agent that the record says has the conversation. Call `ready` before that agent works. */
  followHandoffs(): void {
    const [first] = this.#setups as [Setup];
    if (first.handoffs.length === 0) return;
    const setups = setupsAlong(first, handoffRoute(this.#history));
    if (setups.at(-1) === this.setup) return;
    this.#setups = setups;
    this.#toolboxes = this.#toolboxesOf(setups);
    this.window.forgetSize();
  }

  #toolboxesOf(setups: readonly Setup[]): Toolbox[] {
    const { sessionId, input, secretEnvVars } = this;
    const runContext = (): RunContext => this.runContext;
    const toolboxes: Toolbox[] = [];
    let route = "";
    for (const setup of setups) {
      const above = toolboxes.at(-1) ?? this.#parent?.toolbox;
      if (toolboxes.length > 0) route += `/${setup.name}`;
      const toolbox =
        this.#allToolboxes.get(route) ??
        new Toolbox(setup, { sessionId, history: this.#history, input, secretEnvVars, runContext }, above);
      toolbox.reconfigure(setup);
      this.#allToolboxes.set(route, toolbox);
      toolboxes.push(toolbox);
    }
    return toolboxes;
  }

  /** Results of an agent that had the conversation earlier must read as they did. */
  #toolNamed(name: string): Tool | undefined {
    const own = this.toolbox.find(name);
    if (own || this.#setups[0]?.handoffs.length === 0) return own;
    const found = Array.from(this.#allToolboxes.values(), (toolbox) => toolbox.find(name)).find(Boolean);
    return found ?? this.setup.familyTools.find((tool) => tool.name === name);
  }

  /** The open capabilities that have a `watchCall`, those of the agents that handed the conversation over too. */
  get watchers(): Provision[] {
    return this.#toolboxes.flatMap(({ watchers }) => watchers);
  }

  /** That of the session's latest run. */
  get runContext(): RunContext {
    return this.#parent?.runContext ?? this.#runContext;
  }

  /** Call it on the root conversation as each run starts. */
  useContext(context: RunContext = NO_CONTEXT): void {
    this.#runContext = context;
  }

  /** The permissions of each agent, from the root down to this one. */
  get policies(): (readonly Permissions[])[] {
    return [...(this.#parent?.policies ?? []), ...this.#setups.map(({ permissions }) => permissions)];
  }

  /** Opens or refreshes the capabilities, and closes the children whose calls have been dropped. */
  async ready(signal: AbortSignal): Promise<void> {
    for (const [callId, { isWanted }] of this.toolbox.children) if (!isWanted()) await this.closeChild(callId);
    for (const toolbox of this.#toolboxes) await toolbox.ready(signal);
  }

  /** Closes every agent's capabilities, the specialists' first, and then throws the first failure. */
  async close(): Promise<void> {
    const failures: unknown[] = [];
    for (const toolbox of [...this.#allToolboxes.values()].reverse())
      await toolbox.close().catch((error: unknown) => failures.push(error));
    if (failures.length > 0) throw failures[0];
  }

  /** The conversation that is nested in a call. It stays open while the call is parked, and keeps its capabilities. */
  child(
    callId: string,
    { setup, history, isWanted }: Pick<ConversationOptions, "setup" | "history"> & Pick<Child, "isWanted">,
  ): Conversation {
    const { sessionId, inputs, toolbox } = this;
    const conversation =
      toolbox.children.get(callId)?.conversation ??
      new Conversation({ id: newId(), sessionId, inputs, setup, history, parent: this });
    toolbox.children.set(callId, { conversation, isWanted });
    this.learnKeysOf([setup]);
    return conversation;
  }

  /** The conversation that the calls nested in an open call belong to. After a reopen, a subagent's is made again. */
  inside(entry: TaskResultEntry, siblings: readonly HistoryEntry[]): Conversation {
    const { id, name, state } = entry.payload;
    const open = this.toolbox.children.get(id)?.conversation;
    const setup = this.setup.subagents.find((subagent) => subagent.name === name);
    if (open || !setup || !state.history.some(opensTurn)) return open ?? this;
    const isWanted = (): boolean => entry.generation_status === "generating" && siblings.includes(entry);
    return this.child(id, { setup, history: state.history, isWanted });
  }

  /** The open call that a path of call ids leads to, and its tool. It may have to open capabilities to find that. */
  async callAt(
    [id, ...rest]: readonly string[],
    history = this.#history,
  ): Promise<{ input: Json; tool: Tool | undefined } | undefined> {
    const entries = openResults(history).map((index) => history[index] as TaskResultEntry);
    const entry = entries.find(({ payload }) => payload.id === id);
    if (!entry) return undefined;
    const { name, state } = entry.payload;
    if (rest.length > 0) return this.inside(entry, history).callAt(rest, state.history);
    if (!this.toolbox.find(name)) await this.toolbox.openEarly();
    return { input: state.input, tool: this.toolbox.find(name) };
  }

  /** A failed clean-up is noted, and does not undo the child's answer. */
  async closeChild(callId: string): Promise<void> {
    const { children, notes } = this.toolbox;
    const child = children.get(callId);
    children.delete(callId);
    await child?.conversation.close().catch((error: unknown) => {
      notes.push([NOTE_TYPES.cleanupFailed, { call_id: callId, error: messageOf(error) }]);
    });
  }

  /** Takes a setup that keeps the capabilities. Call it between runs. */
  reconfigure(setup: Setup): void {
    if (setup !== this.#setups[0]) {
      this.window.forgetSize();
      this.#setups = [setup];
      this.#toolboxes = this.#toolboxesOf(this.#setups);
      this.learnKeysOf([setup]);
    }
    this.followHandoffs();
  }

  /** Reads the variables again, since one may have been given another key. */
  currentSecrets(): Redactor {
    this.#secrets.add(readSecrets(this.secretEnvVars));
    return this.#secrets;
  }

  /** For keys that the agent's options do not name, such as those of a capability's tools. */
  learnKeysOf(users: readonly Pick<Tool, "secretEnvVars">[]): void {
    for (const { secretEnvVars } of users) {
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

  context(signal: AbortSignal, given = this.runContext): SessionContext & { readonly secrets: Redactor } {
    if (given.keys) this.#secrets.add(readSecrets(Object.keys(given.keys), given.keys));
    return new TurnContext(this, this.#history, signal, given);
  }
}

/** Follows the limits of whichever agent has the conversation. */
class CurrentStyle implements ResultStyle {
  readonly mayExpire: boolean;
  readonly toolNamed: ResultStyle["toolNamed"];
  readonly #conversation: Conversation;

  constructor(conversation: Conversation, toolNamed: ResultStyle["toolNamed"]) {
    this.mayExpire = conversation.setup.compaction.automatic;
    this.toolNamed = toolNamed;
    this.#conversation = conversation;
  }

  // On a class, since V8 keeps an object literal's getter, and so the whole session, until a full collection.
  get maxChars(): number {
    return this.#conversation.setup.limits.maxToolResultChars;
  }
}

class TurnContext implements SessionContext {
  readonly sessionId: string;
  readonly context: RunContext;
  readonly signal: AbortSignal;
  readonly history: readonly HistoryEntry[];
  readonly input: SessionContext["input"];
  readonly secrets: Redactor;
  readonly #conversation: Conversation;

  constructor(conversation: Conversation, history: readonly HistoryEntry[], signal: AbortSignal, context: RunContext) {
    const { sessionId, input } = conversation;
    this.sessionId = sessionId;
    this.context = context;
    this.signal = signal;
    this.history = history;
    this.input = input;
    this.secrets = conversation.currentSecrets();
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

/** One session's open capabilities, and the tools that they add up to. */
export class Toolbox {
  /** Notes from capabilities that the loop has yet to record. */
  readonly notes: [type: string, content: Json][] = [];
  /** The conversations that are nested in open calls, by call id. They close with this one. */
  readonly children = new Map<string, Child>();
  /** Set once `openEarly` has had to open the capabilities. */
  #earlyOpening: Promise<void> | undefined;
  #setup: Setup;
  readonly #context: Omit<CapabilityContext, "signal" | "note" | "inherited">;
  /** That of the agent whose call this one runs in, or that handed it the conversation. */
  readonly #above: Toolbox | undefined;
  #closing: AbortController | undefined;
  #opening: (Promise<Provision> | undefined)[] = [];
  #provisions: Provision[] = [];
  #sources: (readonly Tool[] | undefined)[] | undefined;
  #tools: readonly Tool[] = [];
  #needsReadOutput = false;
  #madeReadOutput: Tool | undefined;

  constructor(setup: Setup, context: Omit<CapabilityContext, "signal" | "note" | "inherited">, above?: Toolbox) {
    this.#above = above;
    this.#setup = setup;
    this.#context = context;
  }

  /** Takes other tools or another filter. The capabilities must start with those that it has. */
  reconfigure(setup: Setup): void {
    if (setup === this.#setup) return;
    this.#setup = setup;
    this.#sources = undefined;
  }

  get workspace(): Workspace | undefined {
    return this.#provisions.find((provision) => provision.workspace)?.workspace ?? this.#above?.workspace;
  }

  /** The open capabilities that have a `watchCall`. */
  get watchers(): Provision[] {
    return this.#provisions.filter(({ watchCall }) => watchCall);
  }

  /** Opens each capability that is not open yet, and refreshes the rest. */
  async ready(signal: AbortSignal): Promise<void> {
    if (this.#earlyOpening) await this.#earlyOpening;
    if (this.#setup.capabilities.length > 0) await this.#open(signal);
  }

  /** Calls the `onAbandon` of the tool of that name. If the record says that it has one, finds it even in a reopened session. */
  abandon(name: string, call: { sessionId: string; callId: string }, hasHandler: boolean): void {
    const find = (): Tool | undefined =>
      [...this.tools, ...this.#setup.familyTools].find((tool) => tool.name === name && tool.onAbandon);
    // The call is over whether or not the tool can be told.
    const tell = (): void => void (async () => find()?.onAbandon?.(call))().catch(() => {});
    if (hasHandler && !find()) this.#earlyOpening = this.openEarly().then(tell);
    else tell();
  }

  /** Opens the capabilities of a reopened session before any turn has, to find a tool. The next turn reports a failure. */
  async openEarly(): Promise<void> {
    if (this.#opening.length === 0) {
      // The agent above comes first, since this one may share its workspace.
      this.#earlyOpening ??= Promise.resolve(this.#above?.openEarly())
        .then(() => this.#open(new AbortController().signal))
        .catch(() => {});
    }
    await this.#earlyOpening;
  }

  async #open(signal: AbortSignal): Promise<void> {
    const { capabilities } = this.#setup;
    this.#closing ??= new AbortController();
    const context: CapabilityContext = {
      ...this.#context,
      inherited: this.#above?.workspace,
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
    const expectsLogs = [...byName.values()].some((tool) => tool.foldNoise) && (toolFilter?.(READ_OUTPUT) ?? true);
    if ((expectsLogs || this.#needsReadOutput) && !byName.has(READ_OUTPUT)) byName.set(READ_OUTPUT, this.#readOutput);
    // Keeping the agent's own array lets all its sessions share one encoding of it.
    this.#tools = !toolFilter && byName.size === own.length ? own : [...byName.values()];
    return this.#tools;
  }

  /** Finds a tool that the filter hides too, so that its earlier results read as they did. */
  find(name: string): Tool | undefined {
    const isCalled = (tool: Tool): boolean => tool.name === name || tool.aliases?.includes(name) === true;
    for (const tools of [this.#setup.tools, ...this.#provisions.map(({ tools }) => tools)]) {
      const found = tools?.find(isCalled);
      if (found) return found;
    }
    return name === READ_OUTPUT ? this.#readOutput : undefined;
  }

  get #readOutput(): Tool {
    this.#madeReadOutput ??= readOutputTool(this.#setup.limits.maxToolResultChars, (name) => this.find(name));
    return this.#madeReadOutput;
  }

  /** Call once a result has been shortened. Returns whether that is news. */
  addReadOutput(): boolean {
    if (this.#needsReadOutput) return false;
    this.#needsReadOutput = true;
    if (!this.#tools.includes(this.#readOutput)) this.#sources = undefined;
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

  /** Closes the children, then every capability, last first, and then throws the first failure. */
  async close(): Promise<void> {
    if (this.#earlyOpening) await this.#earlyOpening;
    this.#closing?.abort(new VibeError("session_closed", "The session was closed."));
    const failures: unknown[] = [];
    for (const { conversation } of this.children.values())
      await conversation.close().catch((error: unknown) => failures.push(error));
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
  const { toolbox, sessionId } = conversation;
  for (const index of openResults(history)) {
    const entry = history[index] as TaskResultEntry;
    const { id: callId, name, state } = entry.payload;
    toolbox.abandon(name, { sessionId, callId }, entry.annotations?.abandonable === true);
    if (openResults(state.history).length > 0) abandonCalls(state.history, conversation.inside(entry, history));
  }
}
