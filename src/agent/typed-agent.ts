/** `Agent` as users see it: the same class, with a constructor that infers what its tools and inputs are. */

import type { Capability } from "../loop/capability.js";
import type { Hooks } from "../loop/hooks.js";
import type { Prompt, TaskState } from "../protocol/record.js";
import type { SessionOptions } from "../protocol/session.js";
import type {
  AgentTypes,
  CallOf,
  CallType,
  InputValues,
  NamedCall,
  TypedRuns,
  TypesOf,
  WithApprovals,
} from "../tools/agent-types.js";
import type { SessionInput, Tool } from "../tools/tool.js";
import { Agent as AgentClass, type AgentRunOptions, type Answer, type OutputOf, type ValueOf } from "./agent.js";
import type { AgentOptions } from "./agent-options.js";
import type { LocalRunOptions, Session } from "./session.js";

/** Any agent. Annotate a `TypedAgent` as this to turn off the type checks of its inputs and its tools' names. */
export type Agent<OutputSchema = unknown> = AgentClass<OutputSchema>;
/**
 * A model with instructions and tools. It holds no conversation, so one agent serves any number of sessions.
 * `new Agent(options)` takes {@link AgentOptions}, and gives a {@link TypedAgent}.
 *
 * @example
 * ```ts
 * import { Agent } from "vibe-sdk";
 *
 * const agent = new Agent({ model: "mistral-large-4", instructions: "Answer in one sentence." });
 * const { text, usage } = await agent.run("Why is the sky blue?");
 * console.log(text, usage.total_tokens);
 * ```
 */
export const Agent = AgentClass as unknown as AgentConstructor;

/**
 * What `new Agent()` gives.
 *
 * - `run` and `session` need the session inputs that the agent, its tools, capabilities, subagents and specialists
 *   list, unless an `id` reopens a session. Those that only a harness, a sandbox or a hook lists are checked when the
 *   session starts.
 * - In `beforeTool`, `afterTool` and `onApproval`, the tool's name narrows `arguments`, and a name that the agent
 *   cannot have does not compile. With a `harness`, `capabilities`, `connectors` or a tool whose name is any `string`,
 *   names stay `string`.
 * - `remoteAgent<typeof agent>({ url })` gives a `TypedRemoteAgent`, which types `output`, `inputs`, approvals and
 *   `tools`. Import only the agent's type.
 *
 * Annotate the agent as `Agent`, or hooks as `Hooks`, where names are known only at run time, as after
 * `session.configure({ tools })`.
 */
export interface TypedAgent<OutputSchema, Types extends AgentTypes> extends Agent<OutputSchema> {
  /** Never set. It only carries the types. */
  readonly _types?: Types;
  /** Opens a new session, or reopens the one that `id` names in the agent's store. */
  session(
    ...options: WithInputs<SessionOptions, Types>
  ): TypedRuns<WithApprovals<LocalRunOptions, Types["calls"]>, TaskState<ValueOf<OutputSchema>>> &
    Session<ValueOf<OutputSchema>>;
  /**
   * Runs one turn in a new session, or in the one that `id` names or that an `idempotencyKey` stands for.
   * Resolves only with a real answer; otherwise rejects with a `RunError`.
   */
  run<RunSchema = OutputSchema>(
    prompt: Prompt,
    ...options: WithInputs<WithApprovals<AgentRunOptions<RunSchema>, Types["calls"]>, Types>
  ): Promise<Answer<OutputOf<RunSchema>>>;
}

/** A session needs all its inputs, unless its `id` may name one that has them already. */
type WithInputs<Options, Types extends AgentTypes> = keyof InputValues<Types["inputs"]> extends never
  ? [options?: Options]
  : [options: Options & ({ inputs: InputValues<Types["inputs"]> } | { id: string; inputs?: undefined })];

type Option = keyof AgentOptions;

/** The names of the tools that each option adds. `string` means that they are known only at run time. */
interface AddedTools {
  sandbox: FileTool | "bash" | `process_${"start" | "output" | "write" | "stop" | "list"}`;
  skills: "skill";
  mcps: `${string}__${string}`;
  programmaticTools: "run_typescript";
  connectors: string;
  harness: string;
  capabilities: string;
}
type FileTool = "read_file" | "write_file" | "search_replace" | "grep" | "glob";
type AlwaysPossible = "read_output" | "search_tools";

/** `Value` if the option `Name` is among the `Given` options, and otherwise `never`. */
type If<Given, Name extends Option, Value> = Name extends Given ? Value : never;

type Calls<Given extends Option, Tools, Subagents, Specialists> =
  | If<Given, "tools", CallOf<Tools>>
  | If<Given, "subagents", TypesOf<Subagents>["calls"] | CallType<TypesOf<Subagents>["name"], { task: string }>>
  | If<Given, "handoffs", TypesOf<Specialists>["calls"] | CallType<`transfer_${string}`>>
  | CallType<AddedTools[Given & keyof AddedTools] | AlwaysPossible>;

type InputsOf<Part> = Part extends { readonly inputs?: readonly (infer Input extends SessionInput)[] | undefined }
  ? Input
  : never;

type HooksFor<Known extends AgentTypes["calls"]> = Hooks<NamedCall<Known>> | readonly Hooks<NamedCall<Known>>[];

interface AgentConstructor {
  readonly prototype: Agent;
  /** Makes an agent, and infers from the options what tools and session inputs it has. */
  new <
    OutputSchema = unknown,
    Name extends string = string,
    Given extends Option = Option,
    Tools extends Tool = Tool,
    Inputs extends SessionInput = SessionInput,
    Capabilities extends Capability = Capability,
    Subagents extends Agent = Agent,
    Specialists extends Agent = Agent,
  >(
    options: Omit<AgentOptions<OutputSchema>, "hooks"> & { [Key in Given]?: unknown } & {
      name?: Name | undefined;
      outputSchema?: OutputSchema | undefined;
      tools?: readonly Tools[] | undefined;
      inputs?: readonly Inputs[] | undefined;
      capabilities?: readonly Capabilities[] | undefined;
      subagents?: readonly Subagents[] | undefined;
      handoffs?: readonly Specialists[] | undefined;
      hooks?: NoInfer<HooksFor<Calls<Given, Tools, Subagents, Specialists>>> | undefined;
    },
  ): TypedAgent<
    OutputSchema,
    {
      name: Name;
      output: ValueOf<OutputSchema>["output"];
      calls: Calls<Given, Tools, Subagents, Specialists>;
      inputs: Inputs | InputsOf<Tools | Capabilities> | TypesOf<Subagents | Specialists>["inputs"];
    }
  >;
}
