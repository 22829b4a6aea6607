/** Tools: the context that they get, how they are defined, and how they are declared to a model. */

import type { ApprovalRequest } from "../protocol/events.js";
import type { Annotations, HistoryEntry, Prompt, TaskOutput, Usage } from "../protocol/record.js";
import type { RunContext } from "../protocol/session.js";
import type { ToolResult } from "../protocol/tool-result.js";
import type { MaybePromise } from "../support/async.js";
import { recogniseAcrossCopies } from "../support/errors.js";
import type { Json, JsonObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../support/options.js";
import type { Secrets } from "../support/secrets.js";
import type { Workspace } from "../workspace/workspace.js";
import type { Assessment, Decision, PermissionChecks, PermissionRequest } from "./assessment.js";
import { type Infer, type InferInput, SCHEMA, type Schema, toJsonSchema } from "./schemas/schema.js";

/** What tools, hooks and permission checks all know. */
export interface SessionContext {
  readonly sessionId: string;
  /** What this run was given as its `context`, or an empty object. */
  readonly context: RunContext;
  /** Aborts when the turn is cancelled or out of time, and for a tool when its own timeout passes. */
  readonly signal: AbortSignal;
  /** The conversation so far. Read it; do not keep or change it. */
  readonly history: readonly HistoryEntry[];
  /** The session's sandbox, if the agent has one. */
  readonly workspace: Workspace | undefined;
  /** Hides the agent's keys in text. A tool that cuts text must do that first. */
  readonly secrets: Secrets;
  /** Asks the permissions about what a tool meets as it runs, such as a redirect. */
  readonly permissions: PermissionChecks;
  /** Reads a session input. List it under `inputs` too, so that a missing one fails at the start. */
  input<Value>(input: SessionInput<Value>): Value;
}

/** What a tool asks of your program with `context.ask`. */
export interface Question {
  name: string;
  input: Json;
  /** Finds the question again when the tool runs again. By default it is found by name and input. */
  key?: string | undefined;
  /** An answer that does not fit is refused, and the callback stays open. */
  answerSchema?: Schema | undefined;
  /**
   * Whether the tool may run again from its start to collect the answer, which lets the turn park.
   * Defaults to the tool's `idempotent`. Otherwise a question that no handler answers fails with a `ToolError`.
   */
  replay?: boolean | undefined;
}

/** The second argument of a tool's `execute`. */
export interface ToolContext extends SessionContext {
  /**
   * Unique, and the same when a call runs again after a crash: a good idempotency key. It holds quotes and colons, so
   * hash it for an API that wants a plain one.
   */
  readonly callId: string;
  /** What the approver saw, if this call needed approval. `by` is their id, if they were named. */
  readonly approved: (ApprovalRequest & { by?: string }) | undefined;
  /** Shows the host how the call is going. Each update replaces the last, and none is stored. */
  progress(update: unknown): void;
  /**
   * Reports all that this call has used elsewhere so far, earlier attempts included.
   * It counts towards the turn's limits, and throws a `ToolError` past one.
   */
  spent(total: Usage): void;
  /** Opens a callback and waits for its answer. If the turn parks, this rejects: let the error pass. */
  ask(question: Question): Promise<Json>;
  /**
   * Gets permission for a further action of the running call, under a tool name of its own: by the rules, a grant or an
   * approval. Throws a `ToolError` if it is denied. `replay` is as for `ask`.
   */
  permit(action: PermissionRequest, options?: Pick<Question, "replay">): Promise<void>;
  /** Keeps facts for the host on the call's result entry. Unlike those of a `ToolResult`, no hook replaces them. */
  annotate(annotations: Annotations): void;
  /** Calls other tools, or runs an agent, inside this call. */
  readonly nested: NestedWork;
}

/**
 * Work that is recorded inside a call, and passes the same hooks, permissions and limits as the model's own calls.
 * The tool must be `idempotent`: after a park or a crash it runs again from its start, and finds its earlier work.
 *
 * If the outer call fails or is cancelled, the model reads which of its calls ran. A capability whose tool runs an
 * agent names it in `agents`, as `{ agents: { toolName: agent }, open }`, so that a reopened session knows that agent's
 * tools.
 *
 * @example
 * ```ts
 * import { tool } from "vibe-sdk";
 * import { z } from "zod";
 *
 * const remindAll = tool({
 *   name: "remind_all",
 *   description: "Reminds each customer.",
 *   inputSchema: z.object({ ids: z.array(z.string()) }),
 *   idempotent: true,
 *   execute: ({ ids }, { nested }) => Promise.all(ids.map((id) => nested.call("remind", { id }).run())),
 * });
 * ```
 */
export interface NestedWork {
  /** All that has been nested in the call, by earlier attempts too. */
  readonly history: readonly HistoryEntry[];
  /** Adds a `state` entry that the model does not see. `usage` counts towards the turn's. Any tool may do this. */
  note(type: string, content: Json, usage?: Usage): void;
  /**
   * Records a call, or finds it among an earlier attempt's, which must have made the same calls in the same order.
   * It does not start until `run`. `tools` are by default those that the model may call. With a `refusal`, the call
   * is recorded as failing for that reason.
   */
  call(name: string, args: Json, options?: { tools?: readonly Tool[]; refusal?: string | undefined }): NestedCall;
  /** Runs one turn of `agent`, or goes on with the earlier attempt's. A call can nest one agent, and then no calls. */
  runAgent(agent: NestableAgent, prompt: Prompt): Promise<TaskOutput>;
}

/** An `Agent`. */
export type NestableAgent = { readonly options: { readonly model: unknown } };

/** A tool call inside another, as `context.nested.call` gives it. */
export interface NestedCall {
  /**
   * Runs the call, unless it has already ended, and then does as `result`. If it waits for an answer and no other
   * nested call is running, this rejects with `Parked`: let that error pass.
   */
  run(signal?: AbortSignal): Promise<Json>;
  /** The value of a call that has ended. Throws a `ToolError` with what a model would read if it has none. */
  result(): Json;
  readonly output: TaskOutput;
  /** Whether the tool's own code is running, or has run to its end. */
  readonly hasStarted: boolean;
}

/** A value fixed when a session starts. Tools and hooks read it; the model neither sees nor sets it. */
export interface SessionInput<Value = unknown, Name extends string = string, Given = unknown> {
  readonly name: Name;
  readonly schema: Schema | undefined;
  /** These carry only the types: of what is read, and of what the host gives. */
  readonly _value?: Value;
  readonly _given?: Given;
}

/**
 * Declares a value, such as a customer's id, that each session is given and that the model cannot see or set.
 *
 * @example
 * ```ts
 * import { Agent, sessionInput } from "vibe-sdk";
 *
 * const customer = sessionInput({ name: "customer" });
 * const agent = new Agent({
 *   model: "mistral-large-4",
 *   inputs: [customer],
 *   instructions: (context) => `You help ${context.input(customer)}.`,
 * });
 * await agent.run("Who am I?", { inputs: { customer: "Ada" } });
 * ```
 */
export function sessionInput<S extends Schema, const Name extends string = string>(options: {
  name: Name;
  schema: S;
}): SessionInput<Infer<S>, Name, InferInput<S>>;
export function sessionInput<Value = string, const Name extends string = string>(options: {
  name: Name;
}): SessionInput<NoInfer<Value>, Name, NoInfer<Value>>;
export function sessionInput(options: { name: string; schema?: Schema }): SessionInput {
  checkOptions("sessionInput()", options, { name: is.TEXT, schema: SCHEMA }, { required: ["name"] });
  return { name: options.name, schema: options.schema };
}

export const SESSION_INPUTS: is.Rule = is.listOf(
  is.rule("made by sessionInput()", (input) => is.TEXT.accepts((input as SessionInput | null)?.name)),
);

/** Unwinds a call that waits on callbacks, leaving it open in the record. */
export class Parked extends Error {
  override name = "Parked";
  readonly callbackIds: readonly string[];

  constructor(callbackIds: readonly string[]) {
    super("The call waits for an answer. Let this error pass, and the call will run again once there is one.");
    this.callbackIds = callbackIds;
  }

  static {
    recogniseAcrossCopies(Parked, "Parked");
  }
}

/** The options of `tool`, beside its `inputSchema` and `outputSchema`. */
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
  /**
   * When the model calls it and it succeeds, its result is the turn's answer, and the model is not asked again. The
   * result passes `afterModel`, with `source: "tool"`, `outputSchema` and `afterTurn` as any answer does.
   */
  endsTurn?: boolean | undefined;
  /** Its latest result survives compaction word for word: right for a plan or a to-do list. */
  pinned?: boolean | undefined;
  /**
   * Rarely needed, so the model is told only its name, and loads it with `search_tools`. The `process_*` tools are, and
   * in the `vibe` command also `todo` and the web tools.
   */
  deferred?: boolean | undefined;
  /**
   * The text that the model reads in place of the result's JSON. Programs, hooks and the record keep the value. A hook
   * may have changed the value: return undefined, and the model gets JSON. It gets JSON too if this throws. The file,
   * command and to-do tools and `web_fetch` have one.
   */
  formatResult?(value: Json, annotations: Annotations): string | undefined;
  /**
   * Its result is a log, as that of `bash` is. A function decides for each call, and `"start"` folds only a test run
   * with which the result starts.
   *
   * A log loses colour codes and what a carriage return wrote over. If it saves 300 characters, these go too:
   *
   * - passing tests, with their titles and TAP details;
   * - downloads, progress bars and "Compiling" lines;
   * - stack frames inside Node, the JVM, Go, Rust or the test runner;
   * - a line's third and later repeats in a row, and node:test's second report of a failure.
   *
   * Failures, skipped tests and summaries stay. What is left is cut at 12,000 characters. The rules are tested on the
   * output of node:test, Vitest, Jest, pytest, `go test`, Cargo and Maven.
   *
   * A command that prints or searches files, such as `cat`, `sed -n`, `grep` or `git diff`, is not a log. In a command
   * that includes one, only a test run that comes before it is folded, up to its summary.
   *
   * The model can still read all of it with `read_output`, which is then declared from the start, and otherwise once
   * something has been left out. That reads what hooks have passed, with keys hidden, so permissions do not apply to
   * it.
   */
  foldNoise?: boolean | ((args: JsonObject) => boolean | "start") | undefined;
  /**
   * In a long session, its old results and long arguments give way to pointers, by which the model can read them. A
   * function decides for each result. The file tools, commands and `web_fetch` have it.
   * - A result goes with the next batch once it is 8 steps old, or the same call has given another result.
   * - A long argument, such as a file's content, goes at that age too, and keeps the start of its first line. So does
   *   thinking, unless the provider signed it. A call that copies the pointer is refused.
   * - A result of 1,000 characters or more that the same call gave before points at once to the earlier one, which
   *   counts as new again.
   */
  expires?: boolean | ((value: Json) => boolean) | undefined;
  /** Who may call it when the agent has `programmaticTools`. Default: `both`. */
  access?: "direct" | "programmatic" | "both" | undefined;
  /** The session inputs that it reads. */
  inputs?: readonly SessionInput[] | undefined;
  /**
   * Variables that hold its keys. Their values are kept out of tool results and commands. A value of under 12
   * characters would match ordinary text, so it is left in results.
   */
  secretEnvVars?: readonly string[] | undefined;
  /** Whether a call runs, asks first or is refused. Default: it runs. */
  permission?:
    | Decision
    | {
        check(args: Args, context: SessionContext): MaybePromise<Decision | Assessment>;
      }["check"]
    | undefined;
  /** The role that whoever approves a call must have. With it, `permission` defaults to `ask`. */
  approver?: string | undefined;
  /** Called when a call that is still open, such as a parked one, is cancelled or rewound: work elsewhere can stop. */
  onAbandon?(call: { sessionId: string; callId: string }): MaybePromise<void>;
  /** A string reaches the model as it is, and anything else as JSON. */
  execute(args: Args, context: ToolContext): MaybePromise<Result | ToolResult<Result>>;
}

/** A tool, as `tool()` gives it. `Args` are what `execute` gets, and `Given` what the model writes. */
export interface Tool<
  Args = unknown,
  Result = unknown,
  Name extends string = string,
  Given = unknown,
  Inputs extends SessionInput = SessionInput,
> extends Readonly<ToolOptions<Args, Result>> {
  readonly name: Name;
  readonly inputs?: readonly Inputs[] | undefined;
  /** Carries the type only. */
  readonly _given?: Given;
  readonly inputSchema: Schema;
  readonly outputSchema?: Schema | undefined;
  /** Each call is a callback of the same name. */
  readonly answeredByHost?: true;
  /** Once the model's call of it has succeeded, this agent has the conversation. */
  readonly handsTo?: { agent: string } | "back";
  /** It only gives the model what was held back to save tokens, so no rule asks about it or denies it. */
  readonly isExemptFromPermissions?: true;
  /** A shorter form of `inputSchema` to declare to the model. Calls are still checked against the whole. */
  readonly declaredSchema?: JsonObject;
}

export const TOOL_NAME = /^[\w-]{1,64}$/;

type DeepReadonly<T> = unknown extends T ? T : { readonly [Key in keyof T]: DeepReadonly<T[Key]> };

const RULES: Rules<Omit<Tool, "_given" | "answeredByHost" | "handsTo" | "isExemptFromPermissions" | "declaredSchema">> =
  {
    name: is.rule(
      "1 to 64 letters, digits, underscores and dashes",
      (name) => typeof name === "string" && TOOL_NAME.test(name),
    ),
    description: is.STRING,
    inputSchema: SCHEMA,
    outputSchema: SCHEMA,
    execute: is.rule("a function; use clientTool() if the host answers it", is.FUNCTION.accepts),
    permission: is.either(is.oneOf("allow", "ask", "deny"), is.FUNCTION),
    approver: is.TEXT,
    aliases: is.STRINGS,
    repairArguments: is.FUNCTION,
    timeoutMs: is.DURATION,
    idempotent: is.FLAG,
    endsTurn: is.FLAG,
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

/**
 * Defines a tool. With plain JSON Schema, annotate the first parameter of `execute` to type the arguments.
 *
 * `inputSchema` is an object schema: any Standard Schema that can describe itself as JSON Schema, or plain JSON Schema.
 * Valibot also needs `@valibot/to-json-schema` installed. With plain JSON Schema, annotate the first parameter of
 * `execute`. A date, such as `z.date()`, is declared as an ISO string and arrives as a `Date`. `outputSchema` checks
 * the result, and types it for programs.
 *
 * A slip that has one meaning is repaired, at any depth, before hooks and permissions see the call:
 * - `null` for a field that cannot be null is left out;
 * - `"12"`, `"true"`, or a list or object as a JSON string becomes the value;
 * - one item becomes a list of it, and `"FAST"` the choice `"fast"`;
 * - `filePath` or `path` stands for `file_path`, and the reverse;
 * - `ReadFile`, `functions.read_file` or an alias calls `read_file`.
 *
 * A call that was cut off at the output limit, or nests over 200 deep, does not run, and its raw arguments are
 * recorded.
 *
 * @example
 * ```ts
 * import { tool } from "vibe-sdk";
 * import { z } from "zod";
 *
 * const getWeather = tool({
 *   name: "get_weather",
 *   description: "Weather for a city.",
 *   inputSchema: z.object({ city: z.string() }),
 *   execute: ({ city }) => `sunny in ${city}`,
 * });
 * ```
 */
export function tool<
  Input extends Schema,
  Output extends Schema | undefined = undefined,
  Args = JsonObject,
  // As a constant, "a" in a result stays "a" and fits an enum.
  const Result extends DeepReadonly<InferInput<Output>> = DeepReadonly<InferInput<Output>>,
  const Name extends string = string,
  Inputs extends SessionInput = SessionInput,
>(
  options: ToolOptions<Infer<Input, Args>, unknown extends InferInput<Output> ? unknown : Result> & {
    name: Name;
    inputSchema: Input;
    outputSchema?: Output;
    inputs?: readonly Inputs[] | undefined;
  },
): Tool<Infer<Input, Args>, InferInput<Output>, Name, InferInput<Input>, Inputs> {
  const owner = typeof options?.name === "string" ? `Tool ${JSON.stringify(options.name)}` : "tool()";
  checkOptions(owner, options, RULES, DEMANDS);
  if (options.execute.constructor.name.includes("Generator")) {
    throw invalidConfig(`${owner} must return its result; report on the way with context.progress().`);
  }
  return { ...options } as Tool<Infer<Input, Args>, InferInput<Output>, Name, InferInput<Input>, Inputs>;
}

export type ClientToolOptions<Args, Result> = Pick<
  ToolOptions<Args, Result>,
  "name" | "description" | "access" | "endsTurn"
> & {
  /** Answers in this process. Without it, each call is a callback that the host answers. */
  handler?: ToolOptions<Args, Result>["execute"] | undefined;
};

/**
 * A tool that the host carries out, such as asking the user something.
 *
 * @example
 * ```ts
 * import { clientTool } from "vibe-sdk";
 * import { z } from "zod";
 *
 * const getTimeZone = clientTool({
 *   name: "get_time_zone",
 *   description: "The user's time zone.",
 *   inputSchema: z.object({}),
 *   outputSchema: z.string(),
 * });
 * ```
 */
export function clientTool<
  Input extends Schema,
  Output extends Schema | undefined = undefined,
  Args = JsonObject,
  const Name extends string = string,
>(
  options: ClientToolOptions<Infer<Input, Args>, InferInput<Output>> & {
    name: Name;
    inputSchema: Input;
    outputSchema?: Output;
  },
): Tool<Infer<Input, Args>, InferInput<Output>, Name, InferInput<Input>> {
  const { handler, ...declaration } = options;
  if (handler) return { ...tool<Input, Output, Args>({ ...declaration, execute: handler }), name: options.name };
  // By its key, the question stays the same one although a default, such as an id, is made afresh at each attempt.
  const question = { name: options.name, key: "call", answerSchema: options.outputSchema };
  const asking = tool<Input, Output, Args>({
    ...declaration,
    idempotent: true,
    execute: (args, context) => context.ask({ ...question, input: args as Json }) as Promise<InferInput<Output>>,
  });
  return { ...asking, name: options.name, answeredByHost: true };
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
    declarations = Promise.all(
      tools.map((tool) => {
        const { name, description, declaredSchema: parameters } = tool;
        return parameters ? { name, description, parameters } : declarationOf(tool);
      }),
    );
    declarationsOfList.set(tools, declarations);
  }
  return declarations;
}

export function declarationOf(tool: Tool): Promise<Declaration> {
  const declaration = declarationOfTool.get(tool) ?? declareOne(tool);
  declarationOfTool.set(tool, declaration);
  return declaration;
}

async function declareOne({ name, description, inputSchema }: Tool): Promise<Declaration> {
  const parameters = await toJsonSchema(inputSchema, "input", `tool "${name}"`);
  if (parameters.type === "object") return { name, description, parameters };
  if (parameters.type === undefined) return { name, description, parameters: { type: "object", ...parameters } };
  throw invalidConfig(`The inputSchema of tool "${name}" must describe an object. Wrap the value in one.`);
}

const BOUND = /^(?:min|max)(?:imum|Length|Items)$/;

/**
 * For a built-in tool that is in every request: declares it without its bounds, which an error names when one is
 * passed. Every argument is declared, since a server that constrains its model to the schema allows no other.
 */
export function declaredBriefly(whole: Tool): Tool {
  const json = JSON.stringify(whole.inputSchema, (key, value) => (BOUND.test(key) ? undefined : value));
  return { ...whole, declaredSchema: JSON.parse(json) };
}
