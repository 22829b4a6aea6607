/** The checks that Mistral's API answers with 422: unknown, missing and mistyped fields, at any depth. */
import { isObject } from "../support/json.js";
import { ApiRefusal } from "./chat-request.js";

type Path = readonly (string | number)[];
type Check = (value: unknown, path: Path) => void;

function refuse(type: string, loc: Path, msg: string): never {
  const body = { object: "error", message: { detail: [{ type, loc, msg }] }, type: "invalid_request_error" };
  throw new ApiRefusal(422, `${loc.join(".")}: ${msg}`, { ...body, param: null, code: null });
}

function is(expected: string, accepts: (value: unknown) => boolean): Check {
  return (value, path) => accepts(value) || refuse("value_error", path, `Input should be ${expected}`);
}

const anything: Check = () => {};
const string = is("a valid string", (value) => typeof value === "string" && value.isWellFormed());
const boolean = is("a valid boolean", (value) => typeof value === "boolean");
const dictionary = is("a valid dictionary", isObject);
const count = is("a valid integer, 0 or more", (value) => Number.isInteger(value) && (value as number) >= 0);
const oneOf = (...values: string[]): Check => is(values.join(" or "), (value) => values.includes(value as string));
const between = (low: number, high: number): Check =>
  is(`between ${low} and ${high}`, (value) => typeof value === "number" && value >= low && value <= high);
const stringOr =
  (other: Check): Check =>
  (value, path) =>
    (typeof value === "string" ? string : other)(value, path);

function list(item: Check, maxLength = Infinity): Check {
  return (value, path) => {
    if (!Array.isArray(value)) refuse("list_type", path, "Input should be a valid list");
    if (value.length > maxLength) refuse("too_long", path, `List should have at most ${maxLength} items`);
    for (const [index, element] of value.entries()) item(element, [...path, index]);
  };
}

function object(required: Record<string, Check>, optional: Record<string, Check> = {}): Check {
  const checks = new Map(Object.entries({ ...required, ...optional }));
  return (value, path) => {
    dictionary(value, path);
    const fields = value as Record<string, unknown>;
    for (const name in required) if (fields[name] == null) refuse("missing", [...path, name], "Field required");
    for (const [name, field] of Object.entries(fields)) {
      const check = checks.get(name) ?? refuse("extra_forbidden", [...path, name], "Extra inputs are not permitted");
      if (field !== null) check(field, [...path, name]);
    }
  };
}

function tagged(tag: string, kinds: Record<string, Check>): Check {
  return (value, path) => {
    dictionary(value, path);
    const { [tag]: kind, ...fields } = value as Record<string, unknown>;
    oneOf(...Object.keys(kinds))(kind, [...path, tag]);
    kinds[kind as string]?.(fields, [...path, kind as string]);
  };
}

const plainChunks = { text: object({ text: string }), reference: object({ reference_ids: list(anything) }) };
const content = stringOr(
  list(
    tagged("type", {
      ...plainChunks,
      image_url: object({ image_url: stringOr(object({ url: string }, { detail: string })) }),
      thinking: object({ thinking: list(tagged("type", plainChunks)) }, { closed: boolean, signature: string }),
      document_url: object({ document_url: string }, { document_name: string }),
      file: object({ file_id: string }),
      input_audio: anything,
    }),
  ),
);
const toolCall = object(
  { function: object({ name: string, arguments: stringOr(dictionary) }) },
  { id: string, type: oneOf("function"), index: count },
);
const message = tagged("role", {
  system: object({ content }),
  user: object({ content }),
  assistant: object({}, { content, tool_calls: list(toolCall), prefix: boolean }),
  tool: object({}, { content, tool_call_id: string, name: string }),
});
const tool = object(
  { function: object({ name: string, parameters: dictionary }, { description: string, strict: boolean }) },
  { type: oneOf("function") },
);
const namedTool = object({ function: object({ name: string }) }, { type: oneOf("function") });
const jsonSchema = object({ name: string, schema: dictionary }, { description: string, strict: boolean });

const UNCHECKED = ["prediction", "prompt_mode", "guardrails", "service_tier", "stream_options", "top_logprobs"];

const request = object(
  { model: string, messages: list(message) },
  {
    ...Object.fromEntries(UNCHECKED.map((name) => [name, anything])),
    temperature: between(0, 1.5),
    top_p: between(Number.MIN_VALUE, 1),
    top_k: count,
    max_tokens: count,
    min_tokens: count,
    n: count,
    random_seed: count,
    stream: boolean,
    stop: stringOr(list(string)),
    metadata: dictionary,
    response_format: object({ type: oneOf("text", "json_object", "json_schema") }, { json_schema: jsonSchema }),
    tools: list(tool, 128),
    tool_choice: (value, path) => (isObject(value) ? namedTool : oneOf("auto", "none", "any", "required"))(value, path),
    parallel_tool_calls: boolean,
    presence_penalty: between(-2, 2),
    frequency_penalty: between(-2, 2),
    repetition_penalty: between(0, Infinity),
    logprobs: boolean,
    reasoning_effort: string,
    prompt_cache_key: string,
    safe_prompt: boolean,
  },
);

export function checkShape(body: unknown): void {
  request(body, ["body"]);
}
