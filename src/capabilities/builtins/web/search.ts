import { knownModel } from "../../../models/catalog.js";
import { Endpoint, readKey, sendWhole } from "../../../models/http.js";
import { type ModelError, pricedUsage } from "../../../models/model.js";
import { refusalError } from "../../../models/provider-errors.js";
import { mistralBaseUrl } from "../../../models/providers.js";
import { NOTE_TYPES } from "../../../protocol/record.js";
import { ToolError } from "../../../protocol/tool-result.js";
import { messageOf } from "../../../support/errors.js";
import type { ToolContext } from "../../../tools/tool.js";
import type { SearchAnswer, WebSearchOptions } from "./web-tools.js";

type Chunk = { type?: string; text?: string; title?: string; url?: string | null };
type Reply = {
  outputs?: { type?: string; content?: string | Chunk[] }[];
  usage?: {
    prompt_tokens?: number;
    completion_tokens?: number;
    connector_tokens?: number | null;
    connectors?: { web_search?: number } | null;
  };
};

/** An estimate, not confirmed against Mistral's price list. One call can make several searches. */
const USD_PER_SEARCH = 0.03;
/** Tried in turn. Free and Pro plans lack the second, which Mistral's own command searches with. */
const DEFAULT_MODELS = ["mistral-large-4-0", "mistral-medium-latest"];
/** A model whose price is unknown is priced as this one. */
const PRICED_AS = "mistral-medium-latest";
const INSTRUCTIONS = "Always search the web before you answer, never answer from memory, and cite your sources.";

export async function search(
  query: string,
  options: WebSearchOptions & { apiKeyEnvVar: string },
  context: ToolContext,
): Promise<SearchAnswer> {
  try {
    const { reply, model } = await converse(query, options, context);
    const outputs = reply.outputs ?? [];
    const firstSearch = outputs.findIndex(({ type }) => type === "tool.execution");
    const searches =
      reply.usage?.connectors?.web_search ?? outputs.filter(({ type }) => type === "tool.execution").length;
    chargeFor(reply, model, searches, context);
    if (firstSearch < 0 && searches === 0)
      throw new Error("no search was made, so there is no answer from the web. Try a more specific query.");
    return readAnswer(outputs.slice(firstSearch + 1));
  } catch (error) {
    throw new ToolError(`The search failed: ${messageOf(error)}`);
  }
}

/** Sends the query to each model in turn, until the service accepts one. */
async function converse(
  query: string,
  { apiKeyEnvVar, baseUrl, model: chosen }: WebSearchOptions & { apiKeyEnvVar: string },
  { signal, context }: ToolContext,
): Promise<{ reply: Reply; model: string }> {
  const endpoint = new Endpoint(mistralBaseUrl(baseUrl), "conversations");
  const key = readKey(apiKeyEnvVar, false, context.keys);
  if (!key) throw new Error(`it needs a Mistral API key in ${apiKeyEnvVar}.`);
  const headers = ["authorization", `Bearer ${key}`, "content-type", "application/json"];
  let refusal: ModelError | undefined;
  for (const model of chosen ? [chosen] : DEFAULT_MODELS) {
    const json = {
      model,
      instructions: INSTRUCTIONS,
      inputs: query,
      tools: [{ type: "web_search" }],
      store: false,
      stream: false,
    };
    const answer = await sendWhole(endpoint, { headers, json, signal });
    if (answer.status === 200) return { reply: JSON.parse(answer.body.replaceAll(key, `[${apiKeyEnvVar}]`)), model };
    refusal = refusalError(answer, { host: endpoint.url.host, model, apiKeyEnvVar, secrets: [key] });
    if (refusal.code !== "invalid_model" && refusal.code !== "invalid_request") break;
  }
  throw refusal;
}

function chargeFor({ usage: counts }: Reply, model: string, searches: number, context: ToolContext): void {
  const input = (counts?.prompt_tokens ?? 0) + (counts?.connector_tokens ?? 0);
  const { price } = knownModel(model) ?? knownModel(PRICED_AS) ?? {};
  const tokens = pricedUsage({ input, output: counts?.completion_tokens ?? 0 }, price);
  const usage = { ...tokens, cost_usd: (tokens.cost_usd ?? 0) + searches * USD_PER_SEARCH };
  context.nested.note(NOTE_TYPES.webSearch, { model, searches }, usage);
}

function readAnswer(outputs: NonNullable<Reply["outputs"]>): SearchAnswer {
  const messages = outputs
    .filter(({ type = "message.output" }) => type === "message.output")
    .map(({ content = [] }): Chunk[] => (typeof content === "string" ? [{ text: content }] : content));
  const answer = messages
    .map((chunks) => chunks.map(({ text }) => text ?? "").join(""))
    .join("\n\n")
    .trim();
  if (!answer) throw new Error("the reply held no answer.");
  const sources = new Map<string, { title: string; url: string }>();
  for (const { type, title = "", url } of messages.flat()) {
    if (type === "tool_reference" && url && !sources.has(url)) sources.set(url, { title, url });
  }
  return { answer, sources: [...sources.values()] };
}
