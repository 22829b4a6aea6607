/** Tool calls that a model wrote in its text. A few formats are read, and the rest are only recognised. */
import { asText, isObject, parseJson, parseModelJson } from "../support/json.js";
import type { ModelRequest, ToolCall, ToolDeclaration } from "./model.js";

/** What a request lets the model reply with. */
export type Offer = Pick<ModelRequest, "tools" | "outputSchema">;

/** These start the formats that `callsIn` reads. */
export const CALL_OPENERS = ["[TOOL_CALLS]", "<tool_call>", "<function=", "<|python_tag|>"];
/** What follows a tag in a call, and not in prose about the tag. */
const CALL_BODY = /^\s*(?:$|[[{<]|[\w.:-]+\s*(?:$|[[{<>("]))/;

const anyOf = (...patterns: RegExp[]): string => patterns.map(({ source }) => source).join("|");
/** Markdown's ways to quote: a fence, a code span, and an indented or `>` line. */
const QUOTE = anyOf(
  /^[ \t]*(?<fence>`{3,}(?!`)|~{3,}(?!~))[^`\n]*$[\s\S]*?(?:^[ \t]*\k<fence>[`~]*[ \t]*$|(?![\s\S]))/,
  /(?<!`)(?<ticks>`+)[^`]+\k<ticks>(?!`)/,
  /^(?: {4}|\t|>).*/,
);
/** Tags that mark a call. They are matched by their words, since each family of models has its own spelling. */
const TAG = anyOf(
  /<[\w:|｜]{0,20}(?:(?:tool|function)[_▁]?(?:call|use)|python_tag|start_action)[\w▁|｜]{0,20}>/,
  /<function=|<[\w:｜]{0,20}invoke name="|<tools>(?=\s*[[{])|\[TOOL_(?:CALLS|REQUEST)\]|^```tool_(?:code|call)$/,
);
/** Calls with no tag: JSON, Python, and what is left of Mistral's and Harmony's without special tokens. */
const UNTAGGED = anyOf(
  /^(?:\[\s*)?\{\s*(?:"type": ?"function",\s*)?"name": ?"(?<json>[\w-]+)",\s*"(?:arguments|parameters)":(?!\s*\{\s*"type": ?"object")/,
  /^\[(?<listed>[\w-]+)\((?=\s*\w+=|\)(?!\]\())/,
  /(?<![\s\S])(?<python>[\w-]+)\((?=\s*\w+=|\))(?=(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^()"'])*\)(?: *$|,\s*[\w-]+\())/,
  /(?<![\w-])(?<mistral>[\w-]+)(?:\[ARGS\])?\{(?=\s*["}])/,
  /to=functions\.(?<harmony>[\w-]+)(?=[^{]{0,100}\{)/,
);
const TAG_QUOTE_OR_CALL = new RegExp(`(?<tag>${TAG})|${QUOTE}|${UNTAGGED}`, "gim");
/** The end of a line on which a sentence goes on after the markup. */
const SENTENCE_END = /(?:[})]|\w>)["”*]{0,2}(?:\.|,? [a-z])[^<>{})"]*$/;
/** A word that stands where markup has the name of a tool or of an argument. */
const NAME = /(?<=^|["'=>\].:[(\n] ?)(?!(?:name|type|id|arguments|parameters)\b)[\w-]+/g;
/** How far past its tag a call is read. The bound keeps the search linear. */
const CALL_HEAD_CHARS = 300;

/** Whether `text` starts as a call that `callsIn` may read once it is whole. */
export function opensCall(text: string): boolean {
  return CALL_OPENERS.some((opener) => text.startsWith(opener) && CALL_BODY.test(text.slice(opener.length)));
}

/**
 * Whether the trimmed text of a reply has a call in it, in any format. Markup is no call if it is quoted, is part of a
 * sentence, or is an example that names nothing on offer.
 */
export function holdsCall(reply: string, { tools, outputSchema }: Offer): boolean {
  // Qwen2.5-Coder puts its calls in a fence, so JSON is not quoted by a fence that is the whole reply.
  const fenced = /^```(?:json)?\r?\n(\s*[[{].*)```$/s.exec(reply)?.[1]?.trim();
  const text = fenced && !/^```/m.test(fenced) ? fenced : reply;
  // Markup inside data is quoted, so only the data as a whole can be a call.
  const isData = text !== reply || parseJson(text) !== undefined;
  const fields = outputSchema?.properties;
  const mayAnswerWithName = outputSchema && (!isObject(fields) || "name" in fields);
  // A tool that is called by an alias is known by its arguments.
  const offered = new Set(tools.flatMap(({ name, parameters }) => [name, ...Object.keys(parameters.properties ?? {})]));
  const endsInMarkup = /[>}\]]/.test(text.slice(-1));
  let line = { end: -1, isSentence: false };

  for (const { 0: found, index, groups = {} } of text.matchAll(TAG_QUOTE_OR_CALL)) {
    const { tag, json, listed, python, mistral, harmony } = groups;
    if (isData && (index > 0 || !json)) return false;
    if (json && mayAnswerWithName) continue;
    // No model's tag is in mixed case, as the type in `Vec<ToolCall>` is.
    if (tag && /[a-z]/.test(tag) && /^<[A-Z]/.test(tag)) continue;
    const head = text.slice(index + found.length, index + found.length + CALL_HEAD_CHARS);
    const before = text.charAt(index - 1);
    // An example has a space before it. Markup that has none was meant as a call, even if it names an unknown tool.
    const isUnspaced = /^[\w.!?:]?$/.test(before);
    const looksLikeCall = tag
      ? CALL_BODY.test(head) && (isUnspaced || head.match(NAME)?.some((name) => offered.has(name)))
      : tools.some(({ name }) => name === (json ?? listed ?? python ?? mistral ?? harmony));
    if (!looksLikeCall) continue;
    if (index > line.end) {
      const rest = /.*/.exec(text.slice(index))?.[0] ?? "";
      line = { end: index + rest.length, isSentence: SENTENCE_END.test(rest) };
    }
    // A call is set off from the prose, is no part of a sentence, and ends the reply. It may lack one of these signs.
    const signs = [isUnspaced || before === "\n" || head.startsWith("\n"), !line.isSentence, endsInMarkup];
    if (signs.filter(Boolean).length >= 2) return true;
  }
  return false;
}

/** The calls in `markup`, which `opensCall`, if all of it reads as calls. */
export function callsIn(markup: string, tools: readonly ToolDeclaration[]): ToolCall[] | undefined {
  const opener = CALL_OPENERS.find((each) => markup.startsWith(each)) as string;
  const calls = markup
    .split(opener)
    .slice(1)
    .flatMap((piece): unknown => {
      const body = (opener === "<function=" ? opener + piece : piece)
        .trim()
        .replace(/<\/tool_call>$/, "")
        .trim();
      return parseModelJson(body) ?? namedCall(body) ?? taggedCall(body, tools);
    })
    .map((call) => {
      if (!isObject(call) || typeof call.name !== "string") return undefined;
      const { name, id: _id, type: _type, arguments: given, parameters, ...strays } = call;
      const args = given ?? parameters ?? {};
      const input = typeof args === "string" ? parseModelJson(args) : args;
      if (!isObject(input) || Object.keys(strays).length > 0) return undefined;
      return { id: "", name, arguments: asText(args) };
    });
  return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
}

/** Mistral's `name[ARGS]{...}`, whose `[ARGS]` a server may have stripped, and Llama's `<function=name>{...}`. */
function namedCall(body: string): object | undefined {
  const match =
    /^([\w-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(\{.*)$/s.exec(body) ??
    /^<function=([\w-]+)>\s*(\{.*)<\/function>$/s.exec(body);
  return match ? { name: match[1], arguments: match[2] } : undefined;
}

/** Qwen's `<function=name><parameter=key>value</parameter></function>`. */
function taggedCall(body: string, tools: readonly ToolDeclaration[]): object | undefined {
  const [, name, inside = ""] = /^<function=([\w-]+)>(.*)<\/function>$/s.exec(body) ?? [];
  const fields = inside.split("</parameter>");
  if (!name || fields.pop()?.trim()) return undefined;
  const properties = tools.find((tool) => tool.name === name)?.parameters.properties;
  const entries: [string, unknown][] = [];
  for (const field of fields) {
    const [, key, value = ""] = /^\s*<parameter=([\w-]+)>\n?(.*?)\n?$/s.exec(field) ?? [];
    if (!key) return undefined;
    const schema = isObject(properties) ? properties[key] : undefined;
    entries.push([key, mayBeText(schema) ? value : (parseModelJson(value) ?? value)]);
  }
  return { name, arguments: Object.fromEntries(entries) };
}

/** Only the schema tells "1" from 1. A value in doubt stays text, which the repair of arguments can still convert. */
function mayBeText(schema: unknown): boolean {
  if (!isObject(schema)) return true;
  return /"(?:string|enum|const|\$ref)"/.test(JSON.stringify(schema.type ?? schema));
}
