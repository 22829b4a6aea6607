import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import { isObject } from "../support/json.js";
import { meantName } from "../support/matching.js";
import { invalidConfig } from "../support/options.js";
import type { Tool } from "../tools/tool.js";
import type { Workspace } from "../workspace/workspace.js";
import type { CapabilityContext, Offer, Provision } from "./capability.js";
import { READ_OUTPUT } from "./context/pointers.js";
import { readOutputTool } from "./context/read-output.js";
import type { Setup } from "./setup.js";

/** The open capabilities of one agent in a conversation, and the tools that they add up to. */
export class Toolbox {
  /** Set once `openEarly` has had to open the capabilities. */
  #earlyOpening: Promise<void> | undefined;
  #setup: Setup;
  readonly #context: Omit<CapabilityContext, "signal" | "inherited">;
  /** The toolbox of the agent that called this agent, or that handed it the conversation. */
  readonly #above: Toolbox | undefined;
  #closing: AbortController | undefined;
  #opening: (Promise<Provision> | undefined)[] = [];
  #provisions: Provision[] = [];
  /** The provisions' tool arrays that `#tools` was built from. It is built again when one of them is replaced. */
  #sources: (readonly Tool[] | undefined)[] | undefined;
  #tools: readonly Tool[] = [];
  #needsReadOutput = false;
  #madeReadOutput: Tool | undefined;

  constructor(setup: Setup, context: Omit<CapabilityContext, "signal" | "inherited">, above?: Toolbox) {
    this.#above = above;
    this.#setup = setup;
    this.#context = context;
  }

  /** Takes other tools or another filter. The new list of capabilities must start with the old one. */
  reconfigure(setup: Setup): void {
    if (setup === this.#setup) return;
    this.#setup = setup;
    this.#sources = this.#madeReadOutput = undefined;
  }

  get workspace(): Workspace | undefined {
    return this.#provisions.find((provision) => provision.workspace)?.workspace ?? this.#above?.workspace;
  }

  /** The open capabilities that have a `watchCall`. */
  get watchers(): Provision[] {
    return this.#provisions.filter(({ watchCall }) => watchCall);
  }

  /** False while it has only the agent's own tools, and so nothing to open or close. */
  get hasCapabilities(): boolean {
    return this.#setup.capabilities.length > 0 || (this.#closing ?? this.#earlyOpening) !== undefined;
  }

  /** Opens each capability that is not open yet, and refreshes the rest. */
  async ready(signal: AbortSignal): Promise<void> {
    if (this.#earlyOpening) await this.#earlyOpening;
    if (this.#setup.capabilities.length > 0) await this.#open(signal);
  }

  /** Calls the tool's `onAbandon`. `hasHandler` says that the tool has one, so capabilities are opened to find it. */
  abandon(name: string, call: { sessionId: string; callId: string }, hasHandler: boolean): void {
    const find = (): Tool | undefined =>
      [...this.tools, ...this.#setup.familyTools].find((tool) => tool.name === name && tool.onAbandon);
    // The call is over whether or not the tool can be told.
    const tell = (): void => void (async () => find()?.onAbandon?.(call))().catch(() => {});
    if (hasHandler && !find()) this.#earlyOpening = this.openEarly().then(tell);
    else tell();
  }

  /**
   * Opens the capabilities of a reopened session before any turn has, in order to find a tool. If that fails, the next
   * turn tries again and reports it.
   */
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
    };
    const readied = capabilities.map(async (capability, index) => {
      const opened = await this.#opening[index]?.catch(() => undefined);
      if (opened) await opened.refresh?.(signal);
      else {
        context.signal.throwIfAborted();
        this.#opening[index] = (async () => checkedProvision(await capability.open(context)))();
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
    const isOffered = toolFilter ?? (() => true);
    const byName = new Map<string, Tool>();
    for (const tool of own.concat(...sources.map((tools) => tools ?? []))) {
      if (!byName.has(tool.name) && isOffered(tool.name)) byName.set(tool.name, tool);
    }
    // A tool that folds logs will need `read_output`. Adding it only later would cost the provider's cache.
    const expectsLogs = [...byName.values()].some((tool) => tool.foldNoise) && isOffered(READ_OUTPUT);
    if ((expectsLogs || this.#needsReadOutput) && !byName.has(READ_OUTPUT)) byName.set(READ_OUTPUT, this.#readOutput);
    // If nothing was added or filtered, the agent's own array is kept, so that its sessions share one encoding of it.
    this.#tools = !toolFilter && byName.size === own.length ? own : [...byName.values()];
    return this.#tools;
  }

  /** Finds a tool even if `toolFilter` hides it, so that its earlier results are still formatted as before. */
  find(name: string): Tool | undefined {
    const isCalled = (tool: Tool): boolean => tool.name === name || tool.aliases?.includes(name) === true;
    let found = this.#setup.tools.find(isCalled);
    for (const { tools } of this.#provisions) found ??= tools?.find(isCalled);
    if (found) return found;
    return name === READ_OUTPUT ? this.#readOutput : undefined;
  }

  get #readOutput(): Tool {
    this.#madeReadOutput ??= readOutputTool(this.#setup.limits.maxToolResultChars, (name) => this.find(name));
    return this.#madeReadOutput;
  }

  /** Offers `read_output` from now on. Call it once a result has been shortened. Returns true the first time. */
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

  /** Closes every capability, last first. */
  async close(): Promise<void> {
    if (this.#earlyOpening) await this.#earlyOpening;
    this.#closing?.abort(new VibeError("session_closed", "The session was closed."));
    await closeEach(this.#opening.splice(0).reverse(), async (opening) => {
      const provision = await opening?.catch(() => undefined);
      await provision?.close?.();
    });
  }
}

const PROVIDED = ["tools", "instructions", "workspace", "refresh", "arrange", "watchCall", "close"];

/** A provision may have fields of its own, so an unknown field is refused only if it looks like a misspelling. */
function checkedProvision(provision: Provision): Provision {
  if (!isObject(provision))
    throw invalidConfig("A capability's open() must return an object, such as { tools, instructions, close }.");
  for (const name of Object.keys(provision)) {
    const meant = meantName(name, PROVIDED);
    if (meant && !(meant in provision))
      throw invalidConfig(`A capability's open() gave "${name}". Name it "${meant}".`);
  }
  return provision;
}

/** Closes `parts` in order, going on after a failure, and then throws the first failure. */
export async function closeEach<Part>(parts: readonly Part[], close: (part: Part) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  for (const part of parts) await close(part).catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}
