import type { ToolDeclaration } from "../models/model.js";
import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { invalidConfig } from "../support/options.js";
import { toJsonSchema } from "../tools/schemas/schema.js";
import type { Tool } from "../tools/tool.js";
import type { Workspace } from "../workspace/workspace.js";
import type { CapabilityContext, Offer, Provision } from "./capability.js";
import type { Setup } from "./setup.js";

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
    // Keeping the agent's own array lets all its sessions share one encoding of it.
    this.#tools = !toolFilter && byName.size === own.length ? own : [...byName.values()];
    return this.#tools;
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

const declarationOfTool = new WeakMap<Tool, Promise<ToolDeclaration>>();
const declarationsOfList = new WeakMap<readonly Tool[], Promise<readonly ToolDeclaration[]>>();

/** The same array for the same array, and the same declaration for the same tool. */
export function declare(tools: readonly Tool[]): Promise<readonly ToolDeclaration[]> {
  let declarations = declarationsOfList.get(tools);
  if (!declarations) {
    for (const tool of tools) if (!declarationOfTool.has(tool)) declarationOfTool.set(tool, declareOne(tool));
    declarations = Promise.all(tools.map((tool) => declarationOfTool.get(tool) as Promise<ToolDeclaration>));
    declarationsOfList.set(tools, declarations);
  }
  return declarations;
}

async function declareOne({ name, description, inputSchema }: Tool): Promise<ToolDeclaration> {
  const parameters = await toJsonSchema(inputSchema, "input", `tool "${name}"`);
  if (parameters.type === "object") return { name, description, parameters };
  if (parameters.type === undefined) return { name, description, parameters: { type: "object", ...parameters } };
  throw invalidConfig(`The inputSchema of tool "${name}" must describe an object. Wrap the value in one.`);
}
