/** Makes tools and session inputs from their options, and declares tools to a model. */

import { type Json, type JsonObject, memoized } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../support/options.js";
import { type Infer, type InferInput, SCHEMA, type Schema, toJsonSchema } from "./schema.js";

import type { SessionInput, Tool, ToolOptions } from "./tool.js";

export const TOOL_NAME = /^[\w-]{1,64}$/;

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

type DeepReadonly<T> = unknown extends T ? T : { readonly [Key in keyof T]: DeepReadonly<T[Key]> };

const RULES: Rules<ToolOptions<unknown, unknown> & Pick<Tool, "inputSchema" | "outputSchema">> = {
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
  changesFiles: is.FLAG,
  endsTurn: is.FLAG,
  runsApart: is.FLAG,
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
 * Valibot also needs `@valibot/to-json-schema` installed. A date, such as `z.date()`, is declared as an ISO string and
 * arrives as a `Date`. `outputSchema` checks the result, and types it for programs.
 *
 * A mistake that can be read in only one way is repaired, at any depth, before hooks and permissions see the call:
 * - `null` for a field that cannot be null is left out;
 * - `"12"`, `"true"`, or a list or object as a JSON string becomes the value;
 * - one item becomes a list of it, and `"FAST"` the choice `"fast"`;
 * - `filePath` or `path` stands for `file_path`, and the reverse;
 * - `ReadFile`, `functions.read_file` or an alias calls `read_file`.
 *
 * A call fails if it has an argument that the tool would never see: one that the schema does not list, or one that the
 * matching member of a union would strip.
 *
 * A call that was cut off at the output limit, or nests over 200 deep, does not run, and its raw arguments are
 * recorded.
 *
 * A result that JSON cannot hold, such as a cycle, a `Response` or a promise that was not awaited, fails the call. In a
 * result, the values of the agent's key variables are replaced by their names.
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
  // `const` keeps the type of a literal such as "a" in a result, so that it fits an enum.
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

/** The options of `clientTool`, beside its `inputSchema` and `outputSchema`. */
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
  if ("execute" in options) throw invalidConfig('clientTool() has no option "execute". Use handler, or tool().');
  const { handler, ...declaration } = options;
  if (handler) return { ...tool<Input, Output, Args>({ ...declaration, execute: handler }), name: options.name };
  // A call that runs again finds its question by key. Its input may have changed, since a default can be a new id.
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

type Declaration = Awaited<ReturnType<typeof declarationOf>>;

/** The declarations of these tools. The same list always gives the same array, so a model can cache its encoding. */
export const declare: (tools: readonly Tool[]) => Promise<readonly Declaration[]> = memoized((tools) =>
  Promise.all(
    tools.map((tool) => {
      const { name, description, declaredSchema: parameters } = tool;
      return parameters ? { name, description, parameters } : declarationOf(tool);
    }),
  ),
);

/**
 * A tool's name and description, with its whole `inputSchema` as JSON Schema, whichever library that is written in. Use
 * it in a capability's `arrange` to measure, search or describe tools. The same tool always gives the same object, so
 * do not change it.
 *
 * @example
 * ```ts
 * import { type Capability, declarationOf } from "vibe-sdk";
 *
 * const logSizes: Capability = {
 *   open: () => ({
 *     async arrange(offer) {
 *       for (const tool of offer.shown) console.log(tool.name, JSON.stringify(await declarationOf(tool)).length);
 *       return offer;
 *     },
 *   }),
 * };
 * ```
 */
export const declarationOf: (tool: Tool) => Promise<{ name: string; description: string; parameters: JsonObject }> =
  memoized(async ({ name, description, inputSchema }) => {
    const parameters = await toJsonSchema(inputSchema, "input", `tool "${name}"`);
    if (parameters.type === "object") return { name, description, parameters };
    if (parameters.type === undefined) return { name, description, parameters: { type: "object", ...parameters } };
    throw invalidConfig(`The inputSchema of tool "${name}" must describe an object. Wrap the value in one.`);
  });

/**
 * A tool as a method in TypeScript, such as `weather(args: { city: string }): Promise<string>;`, for a model that calls
 * tools from code. With `documented`, the descriptions of the tool and its arguments are added as comments.
 */
export async function signatureOf(tool: Tool, { documented = false } = {}): Promise<string> {
  const { comment, key, typeOf } = await import("./type-writer.js");
  const { name, description, parameters } = await declarationOf(tool);
  // A result that JSON Schema cannot describe, such as a transformed one, is still a result.
  const output = tool.outputSchema && (await toJsonSchema(tool.outputSchema, "output", name).catch(() => undefined));
  const args = typeOf(parameters, documented);
  const result = typeOf(output, true);
  return `${documented ? comment(description) : ""}${key(name)}(${args === "{}" ? "" : `args: ${args}`}): Promise<${result}>;`;
}

const BOUND = /^(?:min|max)(?:imum|Length|Items)$/;

/**
 * Saves tokens on a built-in tool by declaring it without bounds such as `minimum`. A call that breaks a bound still
 * gets an error that names the bound. Every argument stays in the declaration, since some servers let a model write
 * only the arguments that are declared.
 */
export function declaredBriefly(whole: Tool): Tool {
  const json = JSON.stringify(whole.inputSchema, (key, value) => (BOUND.test(key) ? undefined : value));
  return { ...whole, declaredSchema: JSON.parse(json) };
}
