import type { MaybePromise } from "../../support/async.js";
import type { JsonObject } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import { tool } from "../../tools/define.js";
import type { Infer, InferInput, Schema } from "../../tools/schema.js";
import type { SessionInput, Tool, ToolOptions } from "../../tools/tool.js";

/** The second argument of a `sandboxTool`'s `execute`. */
export interface SandboxToolContext {
  /** The workspace's root, which is also the working folder. */
  readonly root: string;
  /** The values of the tool's `inputs`, by name. */
  readonly inputs: Readonly<Record<string, unknown>>;
  /** Fails the call with a message for the model, as a `ToolError` does. */
  fail(message: string): never;
}

/** The options of `sandboxTool`. */
export interface SandboxToolOptions<Args, Result> extends Omit<ToolOptions<Args, Result>, "execute"> {
  /** Its source runs in a new Node process, so it cannot use anything declared outside it. `import()` works. */
  execute(args: Args, context: SandboxToolContext): MaybePromise<Result>;
}

/**
 * Defines a tool whose function runs inside the session's sandbox. Arguments and result cross as JSON.
 *
 * `import()` finds Node's modules and the workspace's packages. The result can have 10 million characters. The second
 * parameter has `root`, `inputs` (the tool's session inputs, by name) and `fail`, which does what throwing a
 * `ToolError` does.
 *
 * @example
 * ```ts
 * import { sandboxTool } from "vibe-sdk";
 * import { z } from "zod";
 *
 * const countRows = sandboxTool({
 *   name: "count_rows",
 *   description: "Count the rows of a CSV file.",
 *   inputSchema: z.object({ path: z.string() }),
 *   outputSchema: z.number(),
 *   async execute({ path }, { fail }) {
 *     const { existsSync, readFileSync } = await import("node:fs");
 *     if (!existsSync(path)) fail(`There is no ${path}.`);
 *     return readFileSync(path, "utf8").trim().split("\n").length - 1;
 *   },
 * });
 * ```
 */
export function sandboxTool<
  Input extends Schema,
  Output extends Schema | undefined = undefined,
  Args = JsonObject,
  const Name extends string = string,
  Inputs extends SessionInput = SessionInput,
>(
  options: SandboxToolOptions<Infer<Input, Args>, InferInput<Output>> & {
    name: Name;
    inputSchema: Input;
    outputSchema?: Output;
    inputs?: readonly Inputs[] | undefined;
  },
): Tool<Infer<Input, Args>, InferInput<Output>, Name, InferInput<Input>, Inputs> {
  const source = String(options.execute);
  if (typeof options.execute !== "function" || /\{\s*\[native code\]\s*\}$/.test(source)) {
    throw invalidConfig(`Tool "${options.name}" needs an execute function that is not bound or native.`);
  }
  return tool<Input, Output, Args, never, Name, Inputs>({
    ...options,
    async execute(args, context) {
      const { runFunction } = await import("./run-function.js");
      const inputs = Object.fromEntries((options.inputs ?? []).map((input) => [input.name, context.input(input)]));
      return (await runFunction(source, args, inputs, context)) as never;
    },
  });
}
