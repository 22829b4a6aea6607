/** Tools that were written for Vercel's AI SDK, versions 5 to 7. Nothing of that package is imported. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { callAt, isReply, isToolCall, toolCallsIn } from "../protocol/history.js";
import { type HistoryEntry, type ImageBlock, textOf } from "../protocol/record.js";
import { ToolError, ToolResult } from "../protocol/tool-result.js";
import { isObject, type JsonObject, sameJson } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig } from "../support/options.js";
import { clientTool, tool } from "./define.js";
import { type Schema, validate } from "./schema.js";
import type { SessionContext, Tool, ToolContext } from "./tool.js";

/** A tool that the AI SDK's `tool()` or `dynamicTool()` made. */
export type AiSdkTool = { readonly inputSchema: unknown };

/** The options of `fromAiSdkTools`. */
export interface AiSdkToolOptions {
  /** Given to each tool as `context`, and as `experimental_context`. Default: the run's `context`. */
  context?: unknown;
  /**
   * The version of the AI SDK that the tools were written for. Set it for version 5, whose `toModelOutput` takes a
   * different argument.
   */
  version?: 5 | 6 | 7 | undefined;
}

type CallOptions = {
  toolCallId: string;
  messages: object[];
  abortSignal: AbortSignal;
  context: unknown;
  experimental_context: unknown;
};
type Part = { type: string; text?: string; url?: string; mediaType?: string; data?: unknown };
type ModelOutput = { type: string; value?: unknown; reason?: string };

interface Definition {
  type?: string;
  description?: string | ((options: { context: unknown }) => string);
  inputSchema: unknown;
  outputSchema?: unknown;
  inputExamples?: { input: unknown }[];
  deferLoading?: boolean;
  replay?: "never" | "safe";
  needsApproval?: boolean | ((input: unknown, options: CallOptions) => boolean | PromiseLike<boolean>);
  onInputStart?(options: CallOptions): unknown;
  onInputDelta?(options: CallOptions & { inputTextDelta: string }): unknown;
  onInputAvailable?(options: CallOptions & { input: unknown }): unknown;
  execute?(input: unknown, options: CallOptions): unknown;
  toModelOutput?(call: unknown): ModelOutput | PromiseLike<ModelOutput>;
}

/**
 * Converts the AI SDK's `tools` object to a list of tools for an agent.
 *
 * - `needsApproval` becomes an approval, and a tool with no `execute` a client tool.
 * - A generator gives progress, with its last value as the result.
 * - `toModelOutput` makes the result. The tool's own output is in the annotation `output`.
 * - `inputExamples` join the description. `deferLoading` becomes `deferred`, and `replay: "safe"` `idempotent`.
 * - `onInputStart`, `onInputDelta` and `onInputAvailable` are each called once, just before `execute`.
 * - `strict`, `providerOptions`, `title` and `metadata` are not sent.
 *
 * A provider's own tools are refused. Wrap a zod 3 schema in the AI SDK's `zodSchema()`.
 */
export function fromAiSdkTools(tools: Readonly<Record<string, AiSdkTool>>, options: AiSdkToolOptions = {}): Tool[] {
  checkOptions("fromAiSdkTools()", options, {
    context: is.ANYTHING,
    version: is.rule("5, 6 or 7", (version) => [5, 6, 7].includes(version as number)),
  });
  if (!isObject(tools) || !Object.values(tools).every((each) => isObject(each) && each.inputSchema))
    throw invalidConfig("fromAiSdkTools() takes tools of AI SDK 5 to 7 by name, such as { weather: tool({ ... }) }.");
  return Object.entries(tools).map(([name, each]) => convert(name, each as Definition, options));
}

function convert(name: string, given: Definition, { context: shared, version }: AiSdkToolOptions): Tool {
  if (given.type?.startsWith("provider"))
    throw invalidConfig(`The tool "${name}" belongs to a model's provider, so an agent cannot offer it. Leave it out.`);
  const { description = "", inputExamples = [], needsApproval, execute } = given;
  const declaration = {
    name,
    description: [
      typeof description === "function" ? description({ context: shared }) : description,
      ...inputExamples.map(({ input }) => `Example: ${JSON.stringify(input)}`),
    ].join("\n"),
    inputSchema: schemaOf(given.inputSchema),
  };
  const optionsOf = (toolCallId: string, { signal, history, context }: SessionContext): CallOptions => ({
    toolCallId,
    abortSignal: signal,
    context: shared ?? context,
    experimental_context: shared ?? context,
    get messages() {
      return messagesOf(history);
    },
  });
  const asked = execute
    ? undefined
    : clientTool({ ...declaration, outputSchema: given.outputSchema ? schemaOf(given.outputSchema) : undefined });

  const converted = tool({
    ...declaration,
    deferred: given.deferLoading,
    idempotent: !execute || given.replay === "safe",
    async permission(input, context) {
      if (typeof needsApproval !== "function") return needsApproval ? "ask" : "allow";
      return (await needsApproval(input, optionsOf(idOfCall(name, input, context), context))) ? "ask" : "allow";
    },
    async execute(input, context) {
      const options = optionsOf(context.callId, context);
      await given.onInputStart?.(options);
      await given.onInputDelta?.({ ...options, inputTextDelta: JSON.stringify(input) });
      await given.onInputAvailable?.({ ...options, input });
      const output = await (asked ? asked.execute(input, context) : lastOf(given.execute?.(input, options), context));
      if (!given.toModelOutput) return output;
      const call = version === 5 ? output : { toolCallId: context.callId, input, output };
      return resultOf(await given.toModelOutput(call), output);
    },
  }) as Tool;
  return asked ? { ...converted, answeredByHost: true } : converted;
}

/** What the AI SDK's `jsonSchema()` and `zodSchema()` make. */
interface WrappedSchema {
  jsonSchema: JsonObject | PromiseLike<JsonObject>;
  validate?(value: unknown): Checked | PromiseLike<Checked>;
}
type Checked = { success: true; value: unknown } | { success: false; error: Error };

function schemaOf(given: unknown): Schema {
  if ("~standard" in Object(given)) return given as Schema;
  const wrapped = (typeof given === "function" ? given() : given) as WrappedSchema;
  if (!("jsonSchema" in wrapped)) return given as Schema;
  const check = async (value: unknown): Promise<StandardSchemaV1.Result<unknown>> => {
    if (wrapped.validate) {
      const checked = await wrapped.validate(value);
      return checked.success ? { value: checked.value } : { issues: [{ message: checked.error.message }] };
    }
    const checked = await validate(await wrapped.jsonSchema, value);
    return checked.problem === undefined ? { value } : { issues: [{ message: checked.problem }] };
  };
  const jsonSchema = { input: () => wrapped.jsonSchema, output: () => wrapped.jsonSchema };
  const standard = { version: 1 as const, vendor: "ai", validate: check, jsonSchema };
  return { "~standard": standard };
}

/**
 * Runs a generator to its end. Each value is reported as progress, and the last is the result. Any other result is
 * returned as it is.
 */
async function lastOf(result: unknown, context: ToolContext): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>) {
    context.signal.throwIfAborted();
    context.progress(last);
  }
  return last;
}

/** The model gets what `toModelOutput` made, and the host finds the tool's own output in the annotations. */
function resultOf({ type, value, reason }: ModelOutput, output: unknown): ToolResult {
  const annotations = { output };
  if (type.startsWith("error") || type === "execution-denied") {
    const message = typeof value === "string" ? value : (JSON.stringify(value) ?? reason ?? "The call was denied.");
    throw new ToolError(message, { annotations });
  }
  if (type !== "content") return new ToolResult({ value, annotations });
  const images: ImageBlock[] = [];
  const texts = (value as Part[]).flatMap((part) => {
    const image_url = imageUrlOf(part);
    if (image_url) images.push({ type: "image", image_url });
    return image_url ? [] : (part.text ?? `[A ${part.mediaType ?? part.type} result, which cannot be shown.]`);
  });
  return new ToolResult({ value: texts.join("\n"), images, annotations });
}

function imageUrlOf({ type, url, mediaType, data }: Part): string | undefined {
  if (!type.startsWith("image") && !mediaType?.startsWith("image")) return undefined;
  // Version 7 wraps the bytes or the address in an object.
  const source = isObject(data) && "type" in data ? data : { data, url };
  if (source.url) return String(source.url);
  const base64 = source.data instanceof Uint8Array ? Buffer.from(source.data).toString("base64") : source.data;
  return typeof base64 === "string" ? `data:${mediaType};base64,${base64}` : undefined;
}

/** A permission check is not given its call's id, so this finds the call among those of the latest step. */
function idOfCall(name: string, input: unknown, { history }: SessionContext): string {
  const calls = toolCallsIn(history, Math.max(0, history.findLastIndex(isReply)))
    .map(({ call }) => call.payload)
    .filter((call) => call.name === name);
  return (calls.find((call) => sameJson(call.input, input)) ?? calls[0])?.id ?? "";
}

/** The text, calls and results before the latest step, as the AI SDK's `ModelMessage`s. */
function messagesOf(history: readonly HistoryEntry[]): object[] {
  return history.slice(0, Math.max(0, history.findLastIndex(isReply))).flatMap((entry, index): object[] => {
    if (entry.type === "message") {
      const content = textOf(entry.payload.content);
      return content ? [{ role: entry.payload.role, content }] : [];
    }
    const output = isToolCall(entry) && callAt(history, index + 1)?.result.payload.state.output;
    if (!output || entry.type !== "task_call") return [];
    const call = { toolCallId: entry.payload.id, toolName: entry.payload.name };
    const result =
      output.status === "completed"
        ? { type: "json", value: output.value }
        : { type: "error-text", value: output.status };
    return [
      { role: "assistant", content: [{ type: "tool-call", ...call, input: entry.payload.input }] },
      { role: "tool", content: [{ type: "tool-result", ...call, output: result }] },
    ];
  });
}
