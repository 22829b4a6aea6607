import type { Annotations } from "../protocol/record.js";
import type { ToolResult } from "../protocol/tool-result.js";
import type { MaybePromise } from "../support/async.js";
import type { Json, JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../support/options.js";
import type { Assessment, Decision } from "./assessment.js";
import { SESSION_INPUTS, type SessionContext, type SessionInput, type ToolContext } from "./context.js";
import { type Infer, type InferInput, SCHEMA, type Schema, toJsonSchema } from "./schemas/schema.js";

export interface ToolOptions<Args, Result> {
  /** Up to 64 letters, digits, underscores and dashes. */
  name: string;
  description: string;
  /** Other names that models call it by. They are not declared; hooks, rules and the host see `name`. */
  aliases?: readonly string[] | undefined;
  /** Turns a shape that models often send into that of `inputSchema`. It sees every call first, before any other repair. */
  repairArguments?(given: JsonObject): JsonObject;
  /** The call fails, and its signal aborts, after this long. No limit by default. */
  timeoutMs?: number | undefined;
  /** Safe to run again if a crash left its outcome unknown. */
  idempotent?: boolean | undefined;
  /** Its latest result survives compaction word for word: right for a plan or a to-do list. */
  pinned?: boolean | undefined;
  /** Rarely needed, so the model is told only its name, and loads it with `search_tools`. */
  deferred?: boolean | undefined;
  /**
   * The text that the model reads in place of the result's JSON. Programs, hooks and the record keep the value.
   * A hook may have changed the value: return undefined, and the model gets JSON.
   */
  formatResult?(value: Json, annotations: Annotations): string | undefined;
  /** Its result is a log, so passing tests, progress and the like are folded. The model can still read all of it. */
  foldNoise?: boolean | ((args: JsonObject) => boolean) | undefined;
  /** In a long session, its old results give way to a pointer with which the model can read them again. */
  expires?: boolean | ((value: Json) => boolean) | undefined;
  /** Who may call it when the agent has `programmaticTools`. Default: `both`. */
  access?: "direct" | "programmatic" | "both" | undefined;
  inputs?: readonly SessionInput[] | undefined;
  /** Variables that hold its keys. Their values are kept out of tool results and commands. */
  secretEnvVars?: readonly string[] | undefined;
  /** Whether a call runs, asks first or is refused. Default: it runs. */
  permission?:
    | Decision
    | {
        check(args: Args, context: SessionContext): MaybePromise<Decision | Assessment>;
      }["check"]
    | undefined;
  /** Called when a call that is still open, such as a parked one, is cancelled or rewound: work elsewhere can stop. */
  onAbandon?(call: { sessionId: string; callId: string }): MaybePromise<void>;
  /** A string reaches the model as it is, and anything else as JSON. */
  execute(args: Args, context: ToolContext): MaybePromise<Result | ToolResult<Result>>;
}

export interface Tool<Args = unknown, Result = unknown> extends Readonly<ToolOptions<Args, Result>> {
  readonly inputSchema: Schema;
  readonly outputSchema?: Schema | undefined;
  /** Each call is a callback of the same name. */
  readonly answeredByHost?: true;
  /** It only gives the model what was held back to save tokens, so no rule asks about it or denies it. */
  readonly isExemptFromPermissions?: true;
}

export const TOOL_NAME = /^[\w-]{1,64}$/;

type DeepReadonly<T> = unknown extends T ? T : { readonly [Key in keyof T]: DeepReadonly<T[Key]> };

const RULES: Rules<Omit<Tool, "answeredByHost" | "isExemptFromPermissions">> = {
  name: is.rule(
    "1 to 64 letters, digits, underscores and dashes",
    (name) => typeof name === "string" && TOOL_NAME.test(name),
  ),
  description: is.STRING,
  inputSchema: SCHEMA,
  outputSchema: SCHEMA,
  execute: is.rule("a function; use clientTool() if the host answers it", is.FUNCTION.accepts),
  permission: is.either(is.oneOf("allow", "ask", "deny"), is.FUNCTION),
  aliases: is.STRINGS,
  repairArguments: is.FUNCTION,
  timeoutMs: is.DURATION,
  idempotent: is.FLAG,
  pinned: is.FLAG,
  deferred: is.FLAG,
  formatResult: is.FUNCTION,
  foldNoise: is.either(is.FLAG, is.FUNCTION),
  expires: is.either(is.FLAG, is.FUNCTION),
  access: is.oneOf("direct", "programmatic", "both"),
  inputs: SESSION_INPUTS,
  secretEnvVars: is.VARIABLES,
  onAbandon: is.FUNCTION,
};

const DEMANDS = {
  required: ["name", "description", "inputSchema", "execute"],
  elsewhere: { parameters: "inputSchema", needsApproval: 'permission: "ask"' },
};

/** Defines a tool. With plain JSON Schema, annotate the first parameter of `execute` to type the arguments. */
export function tool<
  Input extends Schema,
  Output extends Schema | undefined = undefined,
  Args = JsonObject,
  // As a constant, "a" in a result stays "a" and fits an enum.
  const Result extends DeepReadonly<InferInput<Output>> = DeepReadonly<InferInput<Output>>,
>(
  options: ToolOptions<Infer<Input, Args>, unknown extends InferInput<Output> ? unknown : Result> & {
    inputSchema: Input;
    outputSchema?: Output;
  },
): Tool<Infer<Input, Args>, InferInput<Output>> {
  const owner = typeof options?.name === "string" ? `Tool ${JSON.stringify(options.name)}` : "tool()";
  checkOptions(owner, options, RULES, DEMANDS);
  if (options.execute.constructor.name.includes("Generator")) {
    throw invalidConfig(`${owner} must return its result; report on the way with context.progress().`);
  }
  return { ...options } as Tool<Infer<Input, Args>, InferInput<Output>>;
}

export type ClientToolOptions<Args, Result> = Pick<ToolOptions<Args, Result>, "name" | "description" | "access"> & {
  /** Answers in this process. Without it, each call is a callback that the host answers. */
  handler?: ToolOptions<Args, Result>["execute"] | undefined;
};

/** A tool that the host carries out, such as asking the user something. */
export function clientTool<Input extends Schema, Output extends Schema | undefined = undefined, Args = JsonObject>(
  options: ClientToolOptions<Infer<Input, Args>, InferInput<Output>> & { inputSchema: Input; outputSchema?: Output },
): Tool<Infer<Input, Args>, InferInput<Output>> {
  const { handler, ...declaration } = options;
  if (handler) return tool<Input, Output, Args>({ ...declaration, execute: handler });
  // By its key, the question stays the same one although a default, such as an id, is made afresh at each attempt.
  const question = { name: options.name, key: "call", answerSchema: options.outputSchema };
  const asking = tool<Input, Output, Args>({
    ...declaration,
    idempotent: true,
    execute: (args, context) => context.ask({ ...question, input: args as Json }) as Promise<InferInput<Output>>,
  });
  return { ...asking, answeredByHost: true };
}

/** The arguments of an agent that serves as a tool, local or remote. */
export const TASK_SCHEMA = {
  type: "object",
  properties: { task: { type: "string", minLength: 1, description: "The whole task. The agent sees nothing else." } },
  required: ["task"],
};

/** A tool as a model is told of it. */
type Declaration = { name: string; description: string; parameters: JsonObject };

const declarationOfTool = new WeakMap<Tool, Promise<Declaration>>();
const declarationsOfList = new WeakMap<readonly Tool[], Promise<readonly Declaration[]>>();

/** Cached: the same list of tools gives the same array, so that a model can reuse its encoding of it. */
export function declare(tools: readonly Tool[]): Promise<readonly Declaration[]> {
  let declarations = declarationsOfList.get(tools);
  if (!declarations) {
    for (const tool of tools) if (!declarationOfTool.has(tool)) declarationOfTool.set(tool, declareOne(tool));
    declarations = Promise.all(tools.map((tool) => declarationOfTool.get(tool) as Promise<Declaration>));
    declarationsOfList.set(tools, declarations);
  }
  return declarations;
}

async function declareOne({ name, description, inputSchema }: Tool): Promise<Declaration> {
  const parameters = await toJsonSchema(inputSchema, "input", `tool "${name}"`);
  if (parameters.type === "object") return { name, description, parameters };
  if (parameters.type === undefined) return { name, description, parameters: { type: "object", ...parameters } };
  throw invalidConfig(`The inputSchema of tool "${name}" must describe an object. Wrap the value in one.`);
}
