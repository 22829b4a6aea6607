/** The rules that Mistral's API applies to a well-formed request, with its own error messages. */
import { knownModel } from "../models/catalog.js";
import { isObject } from "../support/json.js";
import { ApiRefusal, apiError, type ChatBody, type ChatChunk, type ChatMessage } from "./chat-request.js";

export interface RequestRules {
  /** Allows what only some models refuse: any call id, a user message after a tool result, and any model id. */
  lenient?: boolean | undefined;
  /** Model ids to accept beside Mistral's own. */
  models?: readonly string[] | undefined;
  /** In tokens. Default: the model's. */
  contextWindow?: number | undefined;
  /** Per request. Default: 8. */
  maxImages?: number | undefined;
  /** `false` refuses documents, as the API does for some models and keys. */
  documents?: boolean | undefined;
  /** Adds the rule of llama.cpp's chat templates: one leading system message, then user and assistant in turn. */
  alternateRoles?: boolean | undefined;
}

const SUCCESSORS = {
  system: ["system", "user", "assistant"],
  user: ["system", "user", "assistant"],
  assistant: ["assistant", "user", "tool"],
  tool: ["tool", "assistant", "user"],
};
const JSON_TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];

const badOrder = (message: string): ApiRefusal => apiError("invalid_request_message_order", "3230", message);
const badArgs = (message: string): ApiRefusal => apiError("invalid_request_invalid_args", "3051", message);
const badCall = (message: string): ApiRefusal => apiError("invalid_function_call", "3280", message);

export function checkRules(body: ChatBody, promptTokens: number, rules: RequestRules): void {
  checkModel(body, rules);
  checkOptions(body);
  if (rules.alternateRoles) checkAlternation(body.messages);
  checkOrder(body.messages, rules);
  for (const message of body.messages) if (message.role === "assistant") checkAssistant(message, rules);
  const window = rules.contextWindow ?? knownModel(body.model)?.contextWindow ?? Infinity;
  if (promptTokens > window) {
    throw apiError(
      "invalid_request_prompt_too_long",
      "3059",
      `Prompt ${promptTokens} > ${window} maximum context length`,
    );
  }
}

function chunksOf({ content }: ChatMessage, type: string): ChatChunk[] {
  return Array.isArray(content) ? content.filter((chunk) => chunk.type === type) : [];
}

function checkModel({ model, messages, reasoning_effort: effort }: ChatBody, rules: RequestRules): void {
  const { lenient, models, maxImages = 8 } = rules;
  const known = knownModel(model);
  if (!known && !lenient && !models?.includes(model))
    throw apiError("invalid_model", "1500", `Invalid model: ${model}`);

  const images = messages.flatMap((message) => chunksOf(message, "image_url"));
  if (images.length > 0 && (known?.vision === false || maxImages === 0))
    throw badArgs("Image input is not enabled for this model");
  if (images.length > maxImages) throw badArgs(`Total number of images exceeds the maximum allowed of ${maxImages}.`);
  if (!lenient && messages.some((message) => message.role !== "user" && chunksOf(message, "image_url").length > 0)) {
    throw badArgs("Image input is only supported in user messages");
  }

  for (const { document_url: url } of messages.flatMap((message) => chunksOf(message, "document_url"))) {
    if (rules.documents === false) {
      throw apiError("model_not_found", "3040", "The model `mistral-ocr-2411` does not exist for router `ocr`.", 404);
    }
    if (!/^(https:|data:application\/[^;,]+;base64,)/.test(url as string)) {
      const forms = "a URL (starting with 'https') or base64 encoded document (starting with 'data:application/')";
      throw apiError("invalid_request_error", null, `Document content must be ${forms}`, 422);
    }
  }

  if (known?.efforts?.length === 0) {
    if (effort) throw badArgs("reasoning_effort is not enabled for this model");
    if (messages.some((message) => chunksOf(message, "thinking").length > 0)) {
      throw badArgs("Reasoning input is not enabled for this model");
    }
  } else if (known?.efforts && effort && !known.efforts.includes(effort as string)) {
    throw badArgs(`reasoning_effort ${effort} is not supported for this model, supported values: ${known.efforts}`);
  }
}

function checkOptions({ tools, temperature, top_p, reasoning_effort, response_format, tool_choice }: ChatBody): void {
  const defaultTopP = reasoning_effort && reasoning_effort !== "none" ? 0.95 : 1;
  if (temperature === 0 && (top_p ?? defaultTopP) !== 1) {
    throw apiError("invalid_request_greedy_sampling", "3054", "top_p must be 1 when using greedy sampling.");
  }
  if (
    tools?.length &&
    isObject(response_format) &&
    response_format.type === "json_schema" &&
    (tool_choice ?? "auto") !== "auto"
  ) {
    throw badArgs("`json_schema` response type with tools is only compatible with `tool_choice: auto`");
  }
  const named = isObject(tool_choice) && isObject(tool_choice.function) ? tool_choice.function.name : undefined;
  const isForced = named !== undefined || tool_choice === "any" || tool_choice === "required";
  if (isForced && !tools?.some((tool) => named === undefined || tool.function.name === named)) {
    throw badArgs("`tool_choice` asks for a tool that is not in `tools`");
  }
  for (const { function: declared } of tools ?? []) {
    checkName(declared.name);
    checkSchema(declared.parameters);
  }
}

/** The common ways in which a schema breaks Draft 7. */
function checkSchema(schema: unknown): void {
  const expect = (holds: boolean, value: unknown, kind: string): void => {
    if (holds) return;
    throw apiError("invalid_request_tool_schema", null, `Invalid tool schema: ${JSON.stringify(value)} is not ${kind}`);
  };
  if (typeof schema === "boolean") return;
  expect(isObject(schema), schema, "of type 'object'");
  const {
    type = [],
    properties = {},
    required = [],
    items = [],
    anyOf = [],
    oneOf = [],
    allOf = [],
  } = schema as Record<string, unknown>;
  expect(
    [type].flat().every((name) => JSON_TYPES.includes(name as string)),
    type,
    "a valid type",
  );
  expect(isObject(properties), properties, "of type 'object'");
  expect(Array.isArray(required), required, "of type 'array'");
  for (const child of [Object.values(properties as object), items, anyOf, oneOf, allOf].flat()) checkSchema(child);
}

function checkName(name: string): void {
  if (/^[\w-]{1,64}$/.test(name)) return;
  throw badCall(
    `Function name was ${name} but must be a-z, A-Z, 0-9, or contain underscores and dashes, with a maximum length of 64.`,
  );
}

function checkAssistant(message: ChatMessage, { lenient }: RequestRules): void {
  const calls = message.tool_calls ?? [];
  if (!message.content?.length && calls.length === 0) {
    const text = "Assistant message must have either content or tool_calls, but not none.";
    throw apiError("invalid_request_assistant_message", "3240", text);
  }
  const thinking = chunksOf(message, "thinking");
  if (thinking.length > 1 || (thinking.length === 1 && thinking[0] !== message.content?.[0])) {
    throw badArgs(`Invalid request payload: Expected at most one leading ThinkChunk, got ${thinking.length}`);
  }
  for (const { id, function: called } of calls) {
    checkName(called.name);
    if (!lenient && !/^[a-zA-Z0-9]{9}$/.test(id ?? "")) {
      throw badCall(`Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9.`);
    }
  }
}

function checkOrder(messages: readonly ChatMessage[], { lenient }: RequestRules): void {
  const unanswered = new Set<string | undefined>();
  const checkAnswered = (): void => {
    if (unanswered.size > 0) throw badOrder("Not the same number of function calls and responses");
  };
  for (const [index, { role, tool_calls, tool_call_id, prefix }] of messages.entries()) {
    const before = messages[index - 1]?.role ?? "system";
    if (!SUCCESSORS[before].includes(role) || (!lenient && before === "tool" && role === "user")) {
      throw badOrder(`Unexpected role '${role}' after role '${before}'`);
    }
    if (prefix && index < messages.length - 1)
      throw badOrder("Assistant message with prefix True must be last message");
    if (role !== "tool") checkAnswered();
    else if (!unanswered.delete(tool_call_id))
      throw badOrder(`Unexpected tool call id ${tool_call_id} in tool results`);
    for (const { id } of tool_calls ?? []) {
      if (unanswered.has(id)) throw badOrder(`Duplicate tool call id ${id} in assistant message`);
      unanswered.add(id);
    }
  }
  const last = messages.at(-1);
  if (last?.role !== "user" && last?.role !== "tool" && !last?.prefix) {
    throw badOrder(`Expected last role User or Tool (or Assistant with prefix True) for serving but got ${last?.role}`);
  }
  checkAnswered();
}

function checkAlternation(messages: readonly ChatMessage[]): void {
  const turns = messages
    .slice(messages[0]?.role === "system" ? 1 : 0)
    .filter(({ role, tool_calls }) => role !== "tool" && !tool_calls?.length);
  if (turns.every(({ role }, index) => role === (index % 2 ? "assistant" : "user"))) return;
  const message =
    "After the optional system message, conversation roles must alternate user and assistant roles except for tool calls and results.";
  throw new ApiRefusal(500, message, { error: { code: 500, message, type: "server_error" } });
}
